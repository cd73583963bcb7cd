#include "client/dashboard/model/row.h"

enum {
    MALLOC_OVERHEAD = 12
};

struct row_entry row_entry_in_raw_time(const struct store *store, struct row_entry entry)
{
    struct clock_tag tag = store_clock(store, entry.ref);
    int64_t length = entry.end == TIME_OPEN ? 0 : entry.end - entry.start;
    /* At the wall clock's own rate, or children would stick out of their parents. */
    int64_t drift = (int64_t)((double)length * clamp_i64(tag.rate_ppb, -SECOND, SECOND) / SECOND);

    entry.start = time_clamp(clock_tag_raw_time(&tag, entry.start));
    if (entry.end != TIME_OPEN)
        entry.end =
            entry.start + clamp_i64(wrapping_sub(length, drift), 0, TIME_LATEST - entry.start);
    return entry;
}

static void summary_add(struct row_summary *sum, const struct row_summary *part)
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

static void summarise_again(struct subtree *tree, int height, const struct timebase *timebase)
{
    const struct row_leaf *leaf = tree->node;
    const struct row_branch *branch = tree->node;

    tree->summary = (struct row_summary){0};
    if (height > 0) {
        for (uint32_t i = 0; i < branch->count; i++)
            summary_add(&tree->summary, &branch->children[i].summary);
        return;
    }
    for (uint32_t i = 0; i < leaf->count; i++) {
        struct row_entry entry = row_entry_of(timebase, leaf->refs[i]);
        struct row_summary summary = summary_of(timebase, &entry);
        summary_add(&tree->summary, &summary);
    }
}

static size_t node_size(int height)
{
    return height ? sizeof(struct row_branch) : sizeof(struct row_leaf);
}

static void *node_new(struct row *row, int height)
{
    row->bytes += node_size(height) + MALLOC_OVERHEAD;
    return must_calloc(1, node_size(height));
}

static void node_free(struct row *row, void *node, int height)
{
    const struct row_branch *branch = node;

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
struct node_items {
    uint32_t *count;
    char *items;
    size_t size;
    uint32_t most;
};

static struct node_items items_of(void *node, int height)
{
    struct row_leaf *leaf = node;
    struct row_branch *branch = node;

    if (height)
        return (struct node_items){&branch->count, (char *)branch->children, sizeof(struct subtree),
                                   BRANCH_MAX};
    return (struct node_items){&leaf->count, (char *)leaf->refs, sizeof(record_ref), LEAF_MAX};
}

static void items_insert(struct node_items node, uint32_t at, const void *item)
{
    char *place = node.items + at * node.size;

    if (at < *node.count)
        memmove(place + node.size, place, (*node.count - at) * node.size);
    memcpy(place, item, node.size);
    ++*node.count;
}

struct insertion {
    struct row *row;
    const struct timebase *timebase;
    struct row_summary summary;
    bool is_last;
};

/* Returns the new right half if the node was full, and else one without a node. */
static struct subtree put(const struct insertion *new, struct subtree *tree, int height,
                          uint32_t at, const void *item)
{
    struct node_items left = items_of(tree->node, height);

    if (*left.count < left.most) {
        items_insert(left, at, item);
        summary_add(&tree->summary, &new->summary);
        return (struct subtree){0};
    }

    /* Rows nearly always grow at the end, and then every node is left full. */
    uint32_t kept = new->is_last ? left.most : left.most / 2;
    struct subtree half = {.node = node_new(new->row, height)};
    struct node_items right = items_of(half.node, height);
    *right.count = left.most - kept;
    memcpy(right.items, left.items + kept * left.size, *right.count * left.size);
    *left.count = kept;
    if (at < kept)
        items_insert(left, at, item);
    else
        items_insert(right, at - kept, item);
    if (!new->is_last)
        summarise_again(tree, height, new->timebase);
    summarise_again(&half, height, new->timebase);
    return half;
}

static struct subtree insert(const struct insertion *new, struct subtree *tree, int height)
{
    int64_t start = new->summary.extent.start;

    if (height == 0) {
        const struct row_leaf *leaf = tree->node;
        uint32_t at = leaf->count;
        while (!new->is_last && at > 0 &&
               row_entry_of(new->timebase, leaf->refs[at - 1]).start > start)
            at--;
        return put(new, tree, 0, at, &new->summary.longest);
    }

    struct row_branch *branch = tree->node;
    uint32_t at = branch->count - 1;
    while (at > 0 && branch->children[at].summary.extent.start > start)
        at--;
    struct subtree half = insert(new, &branch->children[at], height - 1);
    if (half.node)
        return put(new, tree, height, at + 1, &half);
    summary_add(&tree->summary, &new->summary);
    return half;
}

void row_insert(struct row *row, const struct timebase *timebase, const struct row_entry *entry)
{
    struct insertion new = {row, timebase, summary_of(timebase, entry),
                            row_count(row) == 0 || entry->start >= row->last.start};

    if (!row->root.node)
        row->root.node = node_new(row, 0);
    if (new.is_last)
        row->last = *entry;

    struct subtree half = insert(&new, &row->root, row->height);
    if (!half.node)
        return;
    struct row_branch *top = node_new(row, ++row->height);
    *top = (struct row_branch){2, {row->root, half}};
    row->root.node = top;
    summarise_again(&row->root, row->height, timebase);
}

/* Which entries to remove: the evicted, or else those that match all the rest. */
struct removal {
    struct row *row;
    const struct timebase *timebase;
    bool evicted;
    struct time_range starts;
    int64_t latest_end;
    record_ref only;
    struct row_entries *taken;
};

static bool is_removed(const struct removal *removal, record_ref ref)
{
    if (removal->evicted)
        return !store_holds(removal->timebase->store, ref);
    if (removal->only)
        return ref == removal->only;

    struct row_entry entry = row_entry_of(removal->timebase, ref);
    if (!range_holds(removal->starts, entry.start) || entry.end > removal->latest_end)
        return false;
    *ARRAY_PUSH(*removal->taken) = entry;
    return true;
}

/* Nodes are not merged again: one that is left empty goes, and that is all. */
static bool remove_from_tree(const struct removal *removal, struct subtree *tree, int height)
{
    struct row_leaf *leaf = tree->node;
    struct row_branch *branch = tree->node;
    uint32_t kept = 0;
    bool changed = false;

    if (removal->evicted ? store_holds(removal->timebase->store, tree->summary.oldest)
                         : !ranges_meet(tree->summary.extent, removal->starts))
        return false;
    if (height == 0) {
        for (uint32_t i = 0; i < leaf->count; i++)
            if (!is_removed(removal, leaf->refs[i]))
                leaf->refs[kept++] = leaf->refs[i];
        changed = kept < leaf->count;
        leaf->count = kept;
    } else {
        for (uint32_t i = 0; i < branch->count; i++) {
            changed |= remove_from_tree(removal, &branch->children[i], height - 1);
            if (branch->children[i].summary.count)
                branch->children[kept++] = branch->children[i];
            else
                node_free(removal->row, branch->children[i].node, height - 1);
        }
        branch->count = kept;
    }
    if (changed)
        summarise_again(tree, height, removal->timebase);
    return changed;
}

static bool remove_from_row(const struct removal *removal)
{
    struct row *row = removal->row;

    if (!row_count(row) || !remove_from_tree(removal, &row->root, row->height))
        return false;
    if (!row_count(row)) {
        row_clear(row);
        return true;
    }

    const void *node = row->root.node;
    for (int height = row->height; height > 0; height--) {
        const struct row_branch *branch = node;
        node = branch->children[branch->count - 1].node;
    }
    const struct row_leaf *leaf = node;
    row->last = row_entry_of(removal->timebase, leaf->refs[leaf->count - 1]);
    return true;
}

bool row_remove(struct row *row, const struct timebase *timebase, const struct row_entry *entry)
{
    return remove_from_row(&(struct removal){row, timebase, .starts = {entry->start, entry->start},
                                             .only = entry->ref});
}

void row_take(struct row *row, const struct timebase *timebase, struct time_range range,
              struct row_entries *taken)
{
    remove_from_row(
        &(struct removal){row, timebase, .starts = range, .latest_end = range.end, .taken = taken});
}

void row_purge(struct row *row, const struct timebase *timebase)
{
    remove_from_row(&(struct removal){row, timebase, .evicted = true});
}

static bool walk_tree(const struct subtree *tree, int height, const struct timebase *timebase,
                      struct row_walk *walk)
{
    const struct row_leaf *leaf = tree->node;
    const struct row_branch *branch = tree->node;

    if (!ranges_meet(tree->summary.extent, walk->range) ||
        (walk->only_failures && !tree->summary.failures))
        return true;

    uint32_t count = height ? branch->count : leaf->count;
    for (uint32_t step = 0; step < count; step++) {
        uint32_t i = walk->backwards ? count - 1 - step : step;
        if (height) {
            if (!walk_tree(&branch->children[i], height - 1, timebase, walk))
                return false;
            continue;
        }
        struct row_entry entry = row_entry_of(timebase, leaf->refs[i]);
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

static bool stop_at_once(struct row_walk *walk, const struct row_entry *entry)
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
