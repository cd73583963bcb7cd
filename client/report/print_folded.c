#include "client/report/print.h"

/* A stack is the one below it, and one more name. */
struct frame {
    uint32_t below, name, host;
};

static void add_time(void *total, uint32_t span, int64_t from, int64_t to)
{
    (void)span;
    *(int64_t *)total += to - from;
}

static void add_name(struct buffer *out, const char *name)
{
    size_t start = out->length;

    buffer_add_printable(out, text_of(name));
    for (size_t i = start; i < out->length; i++)
        if (out->data[i] == ';')
            out->data[i] = ':';
}

static void add_stack(struct buffer *out, const struct profile *profile, const struct table *stacks,
                      uint32_t top)
{
    ARRAY_OF(struct frame) frames = {0};

    for (uint32_t at = top; at != TABLE_NONE; at = ARRAY_LAST(frames).below)
        memcpy(ARRAY_PUSH(frames), table_key(stacks, at).data, sizeof(struct frame));
    for (size_t i = frames.count; i-- > 0;) {
        const struct frame *frame = &frames.items[i];
        if (profile->hosts.count > 1 && (i == frames.count - 1 || frame->host != frame[1].host)) {
            add_name(out, profile->hosts.items[frame->host]);
            buffer_add_char(out, ';');
        }
        add_name(out, job_text(&profile->job, frame->name));
        buffer_add_char(out, i ? ';' : ' ');
    }
    free(frames.items);
}

void report_as_folded(struct buffer *out, const struct profile *profile)
{
    const struct job *job = &profile->job;
    struct table stacks = {.value_size = sizeof(int64_t)};
    uint32_t *stack_of = must_calloc(job->spans.count, sizeof *stack_of);

    for (size_t i = 0; i < job->spans.count; i++) {
        uint32_t index = job->top_down[i];
        const struct job_span *span = &job->spans.items[index];
        struct frame frame = {span->parent == NO_SPAN ? TABLE_NONE : stack_of[span->parent],
                              span->name, span->host};
        stack_of[index] = table_add(&stacks, KEY_OF(frame), NULL);
        job_visit_self(job, index, add_time, table_value(&stacks, stack_of[index]));
    }
    for (uint32_t i = 0; i < table_limit(&stacks); i++) {
        int64_t microseconds =
            (*(int64_t *)table_value(&stacks, i) + MICROSECOND / 2) / MICROSECOND;
        if (microseconds == 0)
            continue;
        add_stack(out, profile, &stacks, i);
        buffer_format(out, "%lld\n", (long long)microseconds);
    }
    table_clear(&stacks);
    free(stack_of);
}
