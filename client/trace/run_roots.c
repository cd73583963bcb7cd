#include "client/trace/run_roots.h"

#include "client/trace/thread_map.h"

static bool is_system(const struct tree *tree, uint32_t span)
{
    return store_traits(tree->store, tree->spans.items[span].ref)->is_system;
}

static bool is_named(const struct tree *tree, uint32_t span, struct text name)
{
    return text_equal(store_name(tree->store, tree->spans.items[span].ref), name);
}

static int64_t length_of(const struct tree *tree, uint32_t span)
{
    return tree->spans.items[span].end - tree->spans.items[span].start;
}

/* A job that is running, then one that has ended, then a process that the kernel saw from its start
 * to its end. The kernel's other spans are no run by themselves. */
static int rank_of(const struct tree *tree, uint32_t root)
{
    const struct store_record *record = store_record(tree->store, tree->spans.items[root].ref);

    if (!is_system(tree, root))
        return record->is_open ? 3 : 2;
    return record->state == SPAN_DONE && is_named(tree, root, TEXT("process:life"));
}

static uint32_t best_root(const struct tree *tree)
{
    struct span_list roots = tree_children(tree, NO_SPAN);
    uint32_t best = roots.items[0];
    int best_rank = rank_of(tree, best), top_rank = tree->store->open.count ? 3 : 2;

    for (uint32_t i = 1; i < roots.count; i++) {
        if (best_rank >= top_rank && length_of(tree, roots.items[i]) <= length_of(tree, best))
            continue;
        int rank = rank_of(tree, roots.items[i]);
        if (rank > best_rank ||
            (rank == best_rank && length_of(tree, roots.items[i]) > length_of(tree, best))) {
            best = roots.items[i];
            best_rank = rank;
        }
    }
    return best;
}

struct thread_work {
    double probed, running;
    struct time_range range;
    uint32_t span;
};

/* The thread with the most time in uprobes or, without those, on a CPU. */
static void choose_thread(struct run_roots *run, const struct tree *tree)
{
    struct table threads = {.value_size = sizeof(struct thread_work)};
    struct span_list roots = tree_children(tree, NO_SPAN);
    const struct thread_work *best = NULL;
    bool added;

    for (const uint32_t *root = roots.items; root < roots.items + roots.count; root++) {
        const struct tree_span *span = &tree->spans.items[*root];
        uint64_t key = thread_key(tree_origin(tree, *root));
        bool is_probe = is_uprobe(tree->store, span->ref);
        if (!is_probe && !is_named(tree, *root, TEXT("thread:running")))
            continue;
        struct thread_work *work = table_value(&threads, table_add(&threads, KEY_OF(key), &added));
        if (added || (is_probe && work->probed <= 0))
            *work = (struct thread_work){.range = NO_RANGE, .span = *root};
        if (!is_probe && work->probed > 0)
            continue;
        *(is_probe ? &work->probed : &work->running) += (double)length_of(tree, *root);
        work->range = range_union(work->range, (struct time_range){span->start, span->end});
        if (!best || (ORDER(work->probed, best->probed) ?: ORDER(work->running, best->running)) > 0)
            best = work;
    }
    if (best)
        *run = (struct run_roots){best->range, best->span, .is_thread = true};
    table_clear(&threads);
}

static bool is_of_run(const struct run_roots *run, const struct tree *tree, uint32_t root)
{
    const struct tree_span *own = &tree->spans.items[root],
                           *chosen = &tree->spans.items[run->chosen];

    return root == run->chosen || ((own->end <= chosen->start || own->start >= chosen->end) &&
                                   store_trace(tree->store, chosen->ref).length &&
                                   tree_is_same_trace(tree, root, run->chosen));
}

struct run_roots run_roots_choose(const struct tree *tree, uint32_t member, bool has_thread_states)
{
    struct span_list roots = tree_children(tree, NO_SPAN);
    struct run_roots run = {NO_RANGE, member == NO_SPAN ? best_root(tree) : member,
                            .left = roots.count};

    while (tree->spans.items[run.chosen].parent != NO_SPAN)
        run.chosen = tree->spans.items[run.chosen].parent;
    for (uint32_t i = 0; i < roots.count; i++) {
        const struct tree_span *root = &tree->spans.items[roots.items[i]];
        tree_prefetch(tree, roots, i);
        if (is_of_run(&run, tree, roots.items[i]))
            run.range = range_union(run.range, (struct time_range){root->start, root->end});
    }
    if (member == NO_SPAN && rank_of(tree, run.chosen) == 0)
        choose_thread(&run, tree);
    else
        run.is_thread = rank_of(tree, run.chosen) == 1 && has_thread_states;
    return run;
}

uint32_t run_root_before(struct run_roots *run, const struct tree *tree, int64_t time)
{
    const uint32_t *roots = tree_children(tree, NO_SPAN).items;

    if (run->is_thread)
        return run->chosen;
    while (tree->spans.items[roots[run->left - 1]].start >= time ||
           !is_of_run(run, tree, roots[run->left - 1]))
        run->left--;
    return roots[run->left - 1];
}
