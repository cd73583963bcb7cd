#include "client/trace/hot_functions.h"

/* A shorter stretch is unlikely to have a sample of its own. */
#define SHORTEST_STRETCH (2 * MILLISECOND)
#define ANY_THREAD (UINT64_C(1) << 63)

struct hottest {
    struct text function;
    double cpu;
};

struct sample_count {
    struct hot_functions *hot;
    const struct tree *tree;
    struct table sums; /* by group and function */
};

void hot_functions_note(struct hot_functions *hot, const struct tree *tree, uint32_t span,
                        uint64_t thread, uint32_t group, struct time_range range)
{
    if (range.end - range.start < SHORTEST_STRETCH)
        return;

    struct indexed_span stretch = {thread ?: ANY_THREAD | process_key(tree_origin(tree, span)),
                                   wrapping_sub(range.start, tree_shift(tree, span)), group};
    if (hot->stretches.count && ARRAY_LAST(hot->stretches).key == stretch.key &&
        ARRAY_LAST(hot->stretches).span == group)
        hot->stretches.count--;
    *ARRAY_PUSH(hot->stretches) = stretch;
}

static const struct indexed_span *nearest(const struct span_index *stretches, uint64_t key,
                                          int64_t time)
{
    return span_index_before(stretches, key, time + 1) ?: span_index_from(stretches, key, time);
}

/* A point sums the samples of a second or more, so it goes to its thread's nearest stretch, unless
 * that is of a program which came later. */
static void count_sample(void *context, record_ref ref)
{
    struct sample_count *count = context;
    const struct store *store = count->tree->store;
    const struct store_record *record = store_record(store, ref);

    if (!record->is_state || record->type != EVENT_POINT)
        return;

    uint64_t process = process_key(store_origin(store, ref));
    const struct span_index *stretches = &count->hot->stretches;
    const struct indexed_span *stretch =
        nearest(stretches, thread_key(store_origin(store, ref)), record->time)
            ?: nearest(stretches, ANY_THREAD | process, record->time);
    struct text function = string_field(store_fields(store, ref), TEXT("function"));
    if (!stretch || !function.length ||
        tree_process_at(count->tree, process, stretch->time) !=
            tree_process_at(count->tree, process, record->time))
        return;

    uint64_t key[] = {stretch->span, text_hash(function)};
    struct table *all = &count->hot->hottest;
    struct hottest *hottest = table_value(all, table_add(all, KEY_OF(stretch->span), NULL));
    double *sum = table_value(&count->sums, table_add(&count->sums, KEY_OF(key), NULL));
    *sum += (double)number_field(store_fields(store, ref), TEXT("cpu_ns"));
    if (*sum > hottest->cpu)
        *hottest = (struct hottest){function, *sum};
}

void hot_functions_find(struct hot_functions *hot, const struct tree *tree)
{
    struct sample_count count = {hot, tree, .sums.value_size = sizeof(double)};
    struct store_scan scan =
        store_scan_all(tree->store, tree_scope_range(&tree->scope, tree->store));

    hot->hottest.value_size = sizeof(struct hottest);
    span_index_sort(&hot->stretches);
    while (hot->stretches.count && store_scan_step(tree->store, &scan, count_sample, &count))
        continue;
    table_clear(&count.sums);
}

/* Code without symbols is named after its file, as in [gzip]. */
struct text hot_function_of(const struct hot_functions *hot, uint32_t group, struct text program)
{
    const struct hottest *hottest =
        table_value(&hot->hottest, table_find(&hot->hottest, KEY_OF(group)));
    struct text function = hottest && hottest->cpu > 0 ? hottest->function : TEXT("");

    return text_starts_with(function, TEXT("[")) &&
                   memmem(function.data, function.length, program.data, program.length)
               ? TEXT("")
               : function;
}

void hot_functions_clear(struct hot_functions *hot)
{
    free(hot->stretches.items);
    table_clear(&hot->hottest);
}
