#include "client/dashboard/model/row_node.h"

enum {
    MALLOC_OVERHEAD = 12
};

struct entry entry_in_raw_time(const struct store *store, struct entry entry)
{
    const struct clock_tag *tag = &store_origin(store, entry.ref)->clock;
    int64_t length = entry.end == TIME_OPEN ? 0 : entry.end - entry.start;
    /* At the wall clock's own rate, or children would stick out of their parents. */
    int64_t drift = (int64_t)((double)length * clamp_i64(tag->rate_ppb, -SECOND, SECOND) / SECOND);

    entry.start = time_clamp(clock_tag_raw_time(tag, entry.start));
    if (entry.end != TIME_OPEN)
        entry.end =
            entry.start + clamp_i64(wrapping_sub(length, drift), 0, TIME_LATEST - entry.start);
    return entry;
}

static void digest_add(struct digest *sum, const struct digest *part)
{
    if (sum->count == 0) {
        *sum = *part;
        return;
    }
    sum->extent = range_union(sum->extent, part->extent);
    sum->busy = wrapping_add(sum->busy, part->busy);
    if (part->length > sum->length) {
        sum->length = part->length;
        sum->longest = part->longest;
    }
    if (store_is_older(part->oldest, sum->oldest))
        sum->oldest = part->oldest;
    sum->count += part->count;
    sum->failures += part->failures;
}

static void digest_again(struct subtree *tree, int height, const struct timebase *timebase)
{
    const struct leaf *leaf = tree->node;
    const struct branch *branch = tree->node;

    tree->digest = (struct digest){0};
    if (height > 0) {
        for (uint32_t i = 0; i < branch->count; i++)
            digest_add(&tree->digest, &branch->children[i].digest);
        return;
    }
    for (uint32_t i = 0; i < leaf->count; i++) {
        struct entry entry = entry_of(timebase, leaf->refs[i]);
        struct digest digest = digest_of(&entry);
        digest_add(&tree->digest, &digest);
    }
}

static size_t node_size(int height)
{
    return height ? sizeof(struct branch) : sizeof(struct leaf);
}

static void *node_new(struct row *row, int height)
{
    row->bytes += node_size(height) + MALLOC_OVERHEAD;
    return must_calloc(1, node_size(height));
}

static void node_free(struct row *row, void *node, int height)
{
    const struct branch *branch = node;

    for (uint32_t i = 0; height && i < branch->count; i++)
        node_free(row, branch->children[i].node, height - 1);
    row->bytes -= node_size(height) + MALLOC_OVERHEAD;
    free(node);
}

void row_clear(struct row *row)
{
    if (row->root.node)
        node_free(row, row->root.node, row->height);
    *row = (struct row){0};
}

/* The items of a node of either kind. */
struct slots {
    uint32_t *count;
    char *items;
    size_t size;
    uint32_t most;
};

static struct slots slots_of(void *node, int height)
{
    struct leaf *leaf = node;
    struct branch *branch = node;

    if (height)
        return (struct slots){&branch->count, (char *)branch->children, sizeof(struct subtree),
                              BRANCH_MAX};
    return (struct slots){&leaf->count, (char *)leaf->refs, sizeof(record_ref), LEAF_MAX};
}

static void slots_insert(struct slots slots, uint32_t at, const void *item)
{
    char *place = slots.items + at * slots.size;

    if (at < *slots.count)
        memmove(place + slots.size, place, (*slots.count - at) * slots.size);
    memcpy(place, item, slots.size);
    ++*slots.count;
}

struct insertion {
    struct row *row;
    const struct timebase *timebase;
    struct digest digest;
    bool is_last;
};

/* Returns the new right half if the node was full, and else one without a node. */
static struct subtree put(const struct insertion *new, struct subtree *tree, int height,
                          uint32_t at, const void *item)
{
    struct slots left = slots_of(tree->node, height);

    if (*left.count < left.most) {
        slots_insert(left, at, item);
        digest_add(&tree->digest, &new->digest);
        return (struct subtree){0};
    }

    /* Rows nearly always grow at the end, and then every node is left full. */
    uint32_t kept = new->is_last ? left.most : left.most / 2;
    struct subtree half = {.node = node_new(new->row, height)};
    struct slots right = slots_of(half.node, height);
    *right.count = left.most - kept;
    memcpy(right.items, left.items + kept * left.size, *right.count * left.size);
    *left.count = kept;
    if (at < kept)
        slots_insert(left, at, item);
    else
        slots_insert(right, at - kept, item);
    if (!new->is_last)
        digest_again(tree, height, new->timebase);
    digest_again(&half, height, new->timebase);
    return half;
}

static struct subtree insert(const struct insertion *new, struct subtree *tree, int height)
{
    int64_t start = new->digest.extent.start;

    if (height == 0) {
        const struct leaf *leaf = tree->node;
        uint32_t at = leaf->count;
        while (!new->is_last && at > 0 && entry_of(new->timebase, leaf->refs[at - 1]).start > start)
            at--;
        return put(new, tree, 0, at, &new->digest.longest);
    }

    struct branch *branch = tree->node;
    uint32_t at = branch->count - 1;
    while (at > 0 && branch->children[at].digest.extent.start > start)
        at--;
    struct subtree half = insert(new, &branch->children[at], height - 1);
    if (half.node)
        return put(new, tree, height, at + 1, &half);
    digest_add(&tree->digest, &new->digest);
    return half;
}

void row_insert(struct row *row, const struct timebase *timebase, const struct entry *entry)
{
    struct insertion new = {row, timebase, digest_of(entry),
                            row_count(row) == 0 || entry->start >= row->last.start};

    if (!row->root.node)
        row->root.node = node_new(row, 0);
    if (new.is_last)
        row->last = *entry;

    struct subtree half = insert(&new, &row->root, row->height);
    if (!half.node)
        return;
    struct branch *top = node_new(row, ++row->height);
    *top = (struct branch){2, {row->root, half}};
    row->root.node = top;
    digest_again(&row->root, row->height, timebase);
}

/* Which entries to remove: the evicted, or else those that match all the rest. */
struct cut {
    struct row *row;
    const struct timebase *timebase;
    bool evicted;
    struct time_range starts;
    int64_t latest_end;
    record_ref only;
    struct entry_list *taken;
};

static bool cut_takes(const struct cut *cut, record_ref ref)
{
    if (cut->evicted)
        return !store_holds(cut->timebase->store, ref);
    if (cut->only)
        return ref == cut->only;

    struct entry entry = entry_of(cut->timebase, ref);
    if (!range_holds(cut->starts, entry.start) || entry.end > cut->latest_end)
        return false;
    *ARRAY_PUSH(*cut->taken) = entry;
    return true;
}

/* Nodes are not merged again: one that is left empty goes, and that is all. */
static bool cut_tree(const struct cut *cut, struct subtree *tree, int height)
{
    struct leaf *leaf = tree->node;
    struct branch *branch = tree->node;
    uint32_t kept = 0;
    bool changed = false;

    if (cut->evicted ? store_holds(cut->timebase->store, tree->digest.oldest)
                     : !ranges_meet(tree->digest.extent, cut->starts))
        return false;
    if (height == 0) {
        for (uint32_t i = 0; i < leaf->count; i++)
            if (!cut_takes(cut, leaf->refs[i]))
                leaf->refs[kept++] = leaf->refs[i];
        changed = kept < leaf->count;
        leaf->count = kept;
    } else {
        for (uint32_t i = 0; i < branch->count; i++) {
            changed |= cut_tree(cut, &branch->children[i], height - 1);
            if (branch->children[i].digest.count)
                branch->children[kept++] = branch->children[i];
            else
                node_free(cut->row, branch->children[i].node, height - 1);
        }
        branch->count = kept;
    }
    if (changed)
        digest_again(tree, height, cut->timebase);
    return changed;
}

static bool cut_row(const struct cut *cut)
{
    struct row *row = cut->row;

    if (!row_count(row) || !cut_tree(cut, &row->root, row->height))
        return false;
    if (!row_count(row)) {
        row_clear(row);
        return true;
    }

    const void *node = row->root.node;
    for (int height = row->height; height > 0; height--) {
        const struct branch *branch = node;
        node = branch->children[branch->count - 1].node;
    }
    const struct leaf *leaf = node;
    row->last = entry_of(cut->timebase, leaf->refs[leaf->count - 1]);
    return true;
}

bool row_remove(struct row *row, const struct timebase *timebase, const struct entry *entry)
{
    return cut_row(
        &(struct cut){row, timebase, .starts = {entry->start, entry->start}, .only = entry->ref});
}

void row_take(struct row *row, const struct timebase *timebase, struct time_range range,
              struct entry_list *taken)
{
    cut_row(&(struct cut){row, timebase, .starts = range, .latest_end = range.end, .taken = taken});
}

void row_purge(struct row *row, const struct timebase *timebase)
{
    cut_row(&(struct cut){row, timebase, .evicted = true});
}

static bool walk_tree(const struct subtree *tree, int height, const struct timebase *timebase,
                      struct row_walk *walk)
{
    const struct leaf *leaf = tree->node;
    const struct branch *branch = tree->node;

    if (!ranges_meet(tree->digest.extent, walk->range) ||
        (walk->only_failures && !tree->digest.failures))
        return true;

    uint32_t count = height ? branch->count : leaf->count;
    for (uint32_t step = 0; step < count; step++) {
        uint32_t i = walk->backwards ? count - 1 - step : step;
        if (height) {
            if (!walk_tree(&branch->children[i], height - 1, timebase, walk))
                return false;
            continue;
        }
        struct entry entry = entry_of(timebase, leaf->refs[i]);
        if (ranges_meet((struct time_range){entry.start, entry.end}, walk->range) &&
            (entry.has_failed || !walk->only_failures) && !walk->visit(walk, &entry))
            return false;
    }
    return true;
}

bool row_walk(const struct row *row, const struct timebase *timebase, struct row_walk *walk)
{
    return !row_count(row) || walk_tree(&row->root, row->height, timebase, walk);
}

static bool stop_at_once(struct row_walk *walk, const struct entry *entry)
{
    (void)walk, (void)entry;
    return false;
}

bool row_meets(const struct row *row, const struct timebase *timebase, struct time_range range)
{
    struct time_range extent = row_extent(row);

    if (row_count(row) && (range_holds(range, extent.start) || range_holds(range, extent.end)))
        return true;
    return !row_walk(row, timebase, &(struct row_walk){.range = range, .visit = stop_at_once});
}
