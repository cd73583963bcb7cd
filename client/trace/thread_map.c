#include "client/trace/thread_map.h"

#include "client/trace/background.h"

enum {
    ENDED_THREADS_MAX = 1024 /* that one search passes over */
};

struct known_life {
    struct time_range range;
    uint64_t process;
    int32_t tid;
    bool is_told; /* by a span thread:life, and not guessed from its waits */
};

void thread_map_clear(struct thread_map *map)
{
    free(map->roots.items);
    free(map->kernel_lives.items);
    free(map->by_process.items);
    table_clear(&map->lives);
}

bool is_uprobe(const struct store *store, record_ref ref)
{
    return store_traits(store, ref)->is_system &&
           (text_starts_with(store_name(store, ref), TEXT("uprobe:")) ||
            text_starts_with(store_name(store, ref), TEXT("usdt:")));
}

static bool is_thread_root(const struct tree *tree, uint32_t span)
{
    const struct tree_span *own = &tree->spans.items[span];

    if (!store_is_marker(tree->store, own->ref))
        return own->parent == NO_SPAN && is_uprobe(tree->store, own->ref);
    return (own->parent == NO_SPAN ||
            !store_is_marker(tree->store, tree->spans.items[own->parent].ref) ||
            thread_key(tree_origin(tree, own->parent)) != thread_key(tree_origin(tree, span))) &&
           !is_lock_hold(tree->store, own->ref);
}

static void find_roots(struct thread_map *map)
{
    const struct tree *tree = map->tree;

    if (map->has_roots)
        return;
    map->has_roots = true;
    for (uint32_t span = 0; span < tree->spans.count; span++) {
        const struct tree_span *own = &tree->spans.items[span];
        struct indexed_span entry = {thread_key(tree_origin(tree, span)), own->start, span};
        if (is_thread_root(tree, span))
            *ARRAY_PUSH(map->roots) = entry;
        else if (text_equal(store_name(tree->store, own->ref), TEXT("process:life")))
            *ARRAY_PUSH(map->kernel_lives) = entry;
    }
    span_index_sort(&map->roots);
    span_index_sort(&map->kernel_lives);
}

uint32_t thread_root_before(struct thread_map *map, uint64_t thread, int64_t time)
{
    find_roots(map);

    const struct indexed_span *root = span_index_before(&map->roots, thread, time);
    return root ? root->span : NO_SPAN;
}

uint32_t kernel_life_of(struct thread_map *map, uint64_t process, int64_t time)
{
    find_roots(map);

    const struct indexed_span *life = span_index_before(&map->kernel_lives, process, time);
    return life ? life->span : NO_SPAN;
}

/* A thread's life is told when it ends. Until then it is known from its first wait or stack on. */
static void note_life(void *context, record_ref ref)
{
    struct thread_map *map = context;
    const struct store *store = map->tree->store;
    bool added;

    if (!store_record(store, ref)->is_state)
        return;

    const struct store_origin *origin = store_origin(store, ref);
    uint64_t key = thread_key(origin);
    if (key == process_key(origin))
        return;

    struct known_life *life = table_value(&map->lives, table_add(&map->lives, KEY_OF(key), &added));
    struct time_range extent = record_extent(store_record(store, ref));
    if (text_equal(store_name(store, ref), TEXT("thread:life")))
        *life = (struct known_life){extent, process_key(origin), origin->tid, true};
    else if (added || (!life->is_told && extent.start < life->range.start))
        *life =
            (struct known_life){{extent.start, TIME_OPEN}, process_key(origin), origin->tid, false};
}

static void find_lives(struct thread_map *map)
{
    const struct store *store = map->tree->store;
    struct store_scan scan = store_scan_all(store, ALL_TIME);

    if (map->has_lives)
        return;
    map->has_lives = true;
    map->lives.value_size = sizeof(struct known_life);
    while (map->tree->waits.count && store_scan_step(store, &scan, note_life, map))
        continue;
    for (uint32_t id = 0; id < table_limit(&map->lives); id++) {
        const struct known_life *life = table_value(&map->lives, id);
        *ARRAY_PUSH(map->by_process) =
            (struct indexed_span){life->process, life->range.start, life->tid};
    }
    span_index_sort(&map->by_process);
}

struct time_range thread_life(struct thread_map *map, uint64_t thread)
{
    find_lives(map);

    const struct known_life *life =
        table_value(&map->lives, table_find(&map->lives, KEY_OF(thread)));
    return life ? life->range : NO_RANGE;
}

size_t threads_alive(struct thread_map *map, uint64_t process, int64_t time, int32_t *tids,
                     size_t limit, int64_t *last_end)
{
    size_t count = 0;

    find_lives(map);

    const struct indexed_span *thread = span_index_before(&map->by_process, process, time);
    for (int i = 0; thread && count < limit && i < ENDED_THREADS_MAX; i++) {
        int64_t end = thread_life(map, process >> 32 << 32 | thread->span).end;
        if (end >= time)
            tids[count++] = (int32_t)thread->span;
        else
            *last_end = max_i64(*last_end, end);
        thread = span_index_previous(&map->by_process, thread);
    }
    return count;
}
