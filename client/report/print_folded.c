/* A span's self time is split further, into its waits and the stacks that were sampled in it. */
#include "client/analysis/self_time.h"
#include "client/report/print.h"
#include "client/trace/wait.h"

/* A stack is the one below it, and one more name. */
struct folded_frame {
    uint32_t below, name, host;
};

struct sampled_stacks {
    ARRAY_OF(record_ref) points;
    double cpu;
};

struct folding {
    const struct tree *tree;
    struct table stacks; /* the time in each */
    struct table names;
    struct table samples; /* sampled_stacks, by the id of their span */
    /* Of the span that is being folded. */
    uint32_t stack, host;
    int64_t left;
};

static uint32_t stack_above(struct folding *folding, uint32_t below, struct text name)
{
    struct folded_frame frame = {below, table_add(&folding->names, name, NULL), folding->host};

    return table_add(&folding->stacks, KEY_OF(frame), NULL);
}

/* Moves time from the span to `stack`. */
static void charge(struct folding *folding, uint32_t stack, int64_t time)
{
    int64_t *total = table_value(&folding->stacks, stack);

    *total = wrapping_add(*total, time);
    folding->left = wrapping_sub(folding->left, time);
}

static int64_t cpu_of(const struct store *store, record_ref point)
{
    struct field cpu;

    return fields_find(store_fields(store, point), TEXT("cpu_ns"), &cpu) && cpu.type == FIELD_INT
               ? max_i64(time_clamp(cpu.integer), 0)
               : 0;
}

static void add_sample(struct folding *folding, uint64_t span_id, record_ref point)
{
    struct sampled_stacks *samples =
        table_value(&folding->samples, table_add(&folding->samples, KEY_OF(span_id), NULL));

    *ARRAY_PUSH(samples->points) = point;
    samples->cpu += (double)cpu_of(folding->tree->store, point);
}

static void collect_sample(void *context, record_ref ref)
{
    struct folding *folding = context;
    const struct store *store = folding->tree->store;

    if (store_record(store, ref)->type == EVENT_POINT && store_record(store, ref)->is_state)
        add_sample(folding, store_parent_id(store, ref), ref);
}

/* Gives the span's successor the samples from its start on. */
static void hand_on_samples(struct folding *folding, uint32_t span, struct sampled_stacks *samples)
{
    const struct tree *tree = folding->tree;
    uint32_t next = span_successor(tree, span);
    struct sampled_stacks all = *samples;

    if (next == NO_SPAN)
        return;
    *samples = (struct sampled_stacks){0};

    int64_t start = store_record(tree->store, tree->spans.items[next].ref)->time;
    for (size_t i = 0; i < all.points.count; i++) {
        record_ref point = all.points.items[i];
        bool is_later = store_record(tree->store, point)->time >= start;
        add_sample(folding, tree_id(tree, is_later ? next : span), point);
    }
    free(all.points.items);
}

/* Threads may together use more CPU than the time that is left, and then share it. */
static void fold_samples(struct folding *folding, const struct sampled_stacks *samples)
{
    const struct store *store = folding->tree->store;
    double left = (double)max_i64(folding->left, 0);
    double scale = samples->cpu > left ? left / samples->cpu : 1;

    for (size_t i = 0; i < samples->points.count; i++) {
        record_ref point = samples->points.items[i];
        struct text rest = string_field(store_fields(store, point), TEXT("stack"));
        uint32_t stack = folding->stack;
        while (rest.length > 0) {
            const char *end = memchr(rest.data, ';', rest.length);
            size_t length = end ? (size_t)(end - rest.data) : rest.length;
            stack = stack_above(folding, stack, (struct text){rest.data, length});
            rest = text_after(rest, length + (end != NULL));
        }
        charge(folding, stack, (int64_t)(scale * (double)cpu_of(store, point)));
    }
}

static void fold_stretch(void *context, uint32_t span, int64_t from, int64_t to)
{
    struct folding *folding = context;
    const struct tree *tree = folding->tree;
    struct time_range range = {from - tree_shift(tree, span), to - tree_shift(tree, span)};
    struct wait_list waits = tree_waits(tree, span, range);

    folding->left = wrapping_add(folding->left, to - from);
    for (const struct tree_wait *wait = waits.first; wait != waits.end; wait++) {
        if (wait->is_inferred)
            continue;
        struct text object = wait_details_of(tree->store, wait->ref).object;
        uint32_t stack = stack_above(folding, folding->stack, store_name(tree->store, wait->ref));
        /* The name of a pipe or a futex is another one in every run. */
        if (object.length && wait->kind != WAITS_PIPE && wait->kind != WAITS_FUTEX)
            stack = stack_above(folding, stack, object);
        charge(folding, stack,
               min_i64((int64_t)(wait->share * (double)wait_overlap(wait, range)), folding->left));
    }
}

static void fold_span(struct folding *folding, uint32_t number)
{
    uint64_t id = tree_id(folding->tree, number);
    struct sampled_stacks *samples =
        table_value(&folding->samples, table_find(&folding->samples, KEY_OF(id)));

    folding->left = 0;
    self_time_visit(folding->tree, number, fold_stretch, folding);
    if (samples) {
        hand_on_samples(folding, number, samples);
        fold_samples(folding, samples);
    }
    charge(folding, folding->stack, max_i64(folding->left, 0));
}

static void add_name(struct buffer *out, struct text name)
{
    size_t start = out->length;

    buffer_add_printable(out, name);
    for (size_t i = start; i < out->length; i++)
        if (out->data[i] == ';')
            out->data[i] = ':';
}

static void add_stack(struct buffer *out, const struct folding *folding, uint32_t top)
{
    const struct store *store = folding->tree->store;
    ARRAY_OF(struct folded_frame) frames = {0};

    for (uint32_t at = top; at != TABLE_NONE; at = ARRAY_LAST(frames).below)
        memcpy(ARRAY_PUSH(frames), table_key(&folding->stacks, at).data,
               sizeof(struct folded_frame));
    for (size_t i = frames.count; i-- > 0;) {
        const struct folded_frame *frame = &frames.items[i];
        if (store->host_names.count > 1 &&
            (i == frames.count - 1 || frame->host != frame[1].host)) {
            add_name(out, text_of(store_host_name(store, frame->host)));
            buffer_add_char(out, ';');
        }
        add_name(out, table_key(&folding->names, frame->name));
        buffer_add_char(out, i ? ';' : ' ');
    }
    free(frames.items);
}

void report_as_folded(struct buffer *out, const struct profiled_run *run)
{
    const struct tree *tree = &run->profile.tree;
    struct folding folding = {tree, .stacks.value_size = sizeof(int64_t),
                              .samples.value_size = sizeof(struct sampled_stacks)};
    struct store_scan scan = store_scan_all(run->store, ALL_TIME);
    uint32_t *stack_of = must_calloc(tree->spans.count, sizeof *stack_of);
    bool is_all_system = run->profile.rankings[BY_COMMAND].entries.count == 0 &&
                         run->profile.rankings[BY_FUNCTION].entries.count == 0;

    while (store_scan_step(run->store, &scan, collect_sample, &folding))
        continue;
    for (size_t i = 0; i < tree->spans.count; i++) {
        uint32_t number = tree->top_down[i];
        const struct tree_span *span = &tree->spans.items[number];
        folding.host = store_origin(run->store, span->ref)->host;
        folding.stack = stack_of[number] =
            stack_above(&folding, span->parent == NO_SPAN ? TABLE_NONE : stack_of[span->parent],
                        span_real_name(run->store, span->ref));
        /* The kernel's spans would count a job's time again. */
        if (!span->is_repeat && (is_all_system || !store_traits(run->store, span->ref)->is_system))
            fold_span(&folding, number);
    }
    for (uint32_t i = 0; i < table_limit(&folding.stacks); i++) {
        int64_t microseconds =
            wrapping_add(*(int64_t *)table_value(&folding.stacks, i), MICROSECOND / 2) /
            MICROSECOND;
        if (microseconds == 0)
            continue;
        add_stack(out, &folding, i);
        buffer_format(out, "%lld\n", (long long)microseconds);
    }
    for (uint32_t i = 0; i < table_limit(&folding.samples); i++)
        free(((struct sampled_stacks *)table_value(&folding.samples, i))->points.items);
    table_clear(&folding.samples);
    table_clear(&folding.stacks);
    table_clear(&folding.names);
    free(stack_of);
}
