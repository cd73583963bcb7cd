#include "client/analysis/self_time.h"
#include "client/report/print.h"

/* A stack is the one below it, and one more name. */
struct folded_frame {
    uint32_t below, name, host;
};

static void add_name(struct buffer *out, struct text name)
{
    size_t start = out->length;

    buffer_add_printable(out, name);
    for (size_t i = start; i < out->length; i++)
        if (out->data[i] == ';')
            out->data[i] = ':';
}

static void add_stack(struct buffer *out, const struct store *store, const struct table *stacks,
                      const struct table *names, uint32_t top)
{
    ARRAY_OF(struct folded_frame) frames = {0};

    for (uint32_t at = top; at != TABLE_NONE; at = ARRAY_LAST(frames).below)
        memcpy(ARRAY_PUSH(frames), table_key(stacks, at).data, sizeof(struct folded_frame));
    for (size_t i = frames.count; i-- > 0;) {
        const struct folded_frame *frame = &frames.items[i];
        if (store->host_names.count > 1 &&
            (i == frames.count - 1 || frame->host != frame[1].host)) {
            add_name(out, text_of(store_host_name(store, frame->host)));
            buffer_add_char(out, ';');
        }
        add_name(out, table_key(names, frame->name));
        buffer_add_char(out, i ? ';' : ' ');
    }
    free(frames.items);
}

void report_as_folded(struct buffer *out, const struct profiled_run *run)
{
    const struct tree *tree = &run->profile.tree;
    struct table stacks = {.value_size = sizeof(int64_t)}, names = {0};
    uint32_t *stack_of = must_calloc(tree->spans.count, sizeof *stack_of);

    for (size_t i = 0; i < tree->spans.count; i++) {
        uint32_t number = tree->top_down[i];
        const struct tree_span *span = &tree->spans.items[number];
        struct folded_frame frame = {span->parent == NO_SPAN ? TABLE_NONE : stack_of[span->parent],
                                     table_add(&names, span_real_name(run->store, span->ref), NULL),
                                     store_origin(run->store, span->ref)->host};
        stack_of[number] = table_add(&stacks, KEY_OF(frame), NULL);
        int64_t *total = table_value(&stacks, stack_of[number]);
        *total = wrapping_add(*total, span->is_repeat ? 0 : self_time_of(tree, number));
    }
    for (uint32_t i = 0; i < table_limit(&stacks); i++) {
        int64_t microseconds =
            wrapping_add(*(int64_t *)table_value(&stacks, i), MICROSECOND / 2) / MICROSECOND;
        if (microseconds == 0)
            continue;
        add_stack(out, run->store, &stacks, &names, i);
        buffer_format(out, "%lld\n", (long long)microseconds);
    }
    table_clear(&stacks);
    table_clear(&names);
    free(stack_of);
}
