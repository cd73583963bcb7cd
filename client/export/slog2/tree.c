#include "client/export/slog2/tree.h"

#include "metrics/util/table.h"
#include "metrics/util/time_range.h"

/* A drawable or a preview, as it will be written. */
struct slog2_piece {
    struct time_range range;
    size_t offset, length;
    bool is_state;
};

struct slog2_pieces {
    ARRAY_OF(struct slog2_piece) list;
    struct buffer bytes;
};

struct preview_key {
    int32_t shape, rows[2];
};

/* All the drawables of one shape between two rows. */
struct slog2_preview {
    struct preview_key key;
    struct time_range range;
    double time_sums[2];
    int64_t count;
    struct table weights; /* by category */
};

struct slog2_node {
    int64_t start;
    int32_t position; /* among the nodes of its depth */
    struct slog2_pieces drawables;
    struct table previews;  /* of its own drawables and all below */
    struct buffer children; /* their places and previews, as they will be written */
    int32_t child_count;
};

static struct time_range range_of(const struct slog2_drawable *drawable)
{
    return (struct time_range){min_i64(drawable->times[0], drawable->times[1]),
                               slog2_end(drawable)};
}

void slog2_weight_add(struct slog2_weight *weight, const struct slog2_drawable *drawable)
{
    struct time_range range = range_of(drawable);

    weight->inclusive += (double)(range.end - range.start);
    weight->exclusive += (double)drawable->self;
    weight->count++;
}

void slog2_add_weight(struct buffer *out, const struct slog2_weight *weight, int64_t whole)
{
    slog2_add_ratio(out, weight->inclusive, (double)whole);
    slog2_add_ratio(out, weight->exclusive, (double)whole);
    slog2_add_integer(out, 8, weight->count);
}

static void add_range(struct buffer *out, struct time_range range)
{
    slog2_add_seconds(out, (double)range.start);
    slog2_add_seconds(out, (double)range.end);
}

static void add_vertices(struct buffer *out, struct preview_key key, const double times[2])
{
    int count = key.shape == SLOG2_EVENT ? 1 : 2;

    slog2_add_integer(out, 2, count);
    for (int i = 0; i < count; i++) {
        slog2_add_seconds(out, times[i]);
        slog2_add_integer(out, 4, key.rows[i]);
    }
}

/* It is all that was added to `bytes` since the last. */
static void close_piece(struct slog2_pieces *pieces, struct time_range range, int32_t shape)
{
    size_t offset =
        pieces->list.count ? ARRAY_LAST(pieces->list).offset + ARRAY_LAST(pieces->list).length : 0;

    *ARRAY_PUSH(pieces->list) =
        (struct slog2_piece){range, offset, pieces->bytes.length - offset, shape == SLOG2_STATE};
}

static int outermost_first(const void *left, const void *right)
{
    const struct slog2_piece *a = left, *b = right;

    return ORDER(a->is_state, b->is_state) ?: ORDER(a->range.start, b->range.start) ?: ORDER(b->range.end, a->range.end) ?: ORDER(b->offset, a->offset);
}

/* Two lists, the second of states. Frees `pieces`. */
static void add_pieces(struct buffer *out, struct slog2_pieces *pieces)
{
    size_t at = 0;

    ARRAY_SORT(pieces->list, outermost_first);
    for (int is_state = 0; is_state <= 1; is_state++) {
        size_t end = at;
        while (end < pieces->list.count && pieces->list.items[end].is_state == is_state)
            end++;
        slog2_add_integer(out, 4, (int64_t)(end - at));
        for (; at < end; at++)
            buffer_add(out, pieces->bytes.data + pieces->list.items[at].offset,
                       pieces->list.items[at].length);
    }
    free(pieces->list.items);
    buffer_free(&pieces->bytes);
    *pieces = (struct slog2_pieces){0};
}

static struct slog2_preview *preview_for(struct slog2_node *node, struct preview_key key)
{
    bool is_new;

    node->previews.value_size = sizeof(struct slog2_preview);
    struct slog2_preview *preview =
        table_value(&node->previews, table_add(&node->previews, KEY_OF(key), &is_new));
    if (is_new)
        *preview = (struct slog2_preview){key, NO_RANGE,
                                          .weights.value_size = sizeof(struct slog2_weight)};
    return preview;
}

static struct slog2_weight *weight_for(struct slog2_preview *preview, struct text category)
{
    return table_value(&preview->weights, table_add(&preview->weights, category, NULL));
}

static void merge_preview(struct slog2_node *node, const struct slog2_preview *part)
{
    struct slog2_preview *whole = preview_for(node, part->key);

    whole->range = range_union(whole->range, part->range);
    whole->time_sums[0] += part->time_sums[0];
    whole->time_sums[1] += part->time_sums[1];
    whole->count += part->count;
    for (uint32_t i = 0; i < table_limit(&part->weights); i++) {
        const struct slog2_weight *own = table_value(&part->weights, i);
        struct slog2_weight *sum = weight_for(whole, table_key(&part->weights, i));
        *sum = (struct slog2_weight){sum->inclusive + own->inclusive,
                                     sum->exclusive + own->exclusive, sum->count + own->count};
    }
}

struct ranked_weight {
    struct slog2_weight weight;
    int32_t category;
};

static int lightest_first(const void *left, const void *right)
{
    const struct ranked_weight *a = left, *b = right;

    return ORDER(a->weight.inclusive, b->weight.inclusive) ?: ORDER(a->category, b->category);
}

static void add_preview(struct slog2_pieces *pieces, const struct slog2_preview *preview)
{
    struct buffer *out = &pieces->bytes;
    size_t count = preview->weights.count;
    struct ranked_weight *ranked = must_calloc(count, sizeof *ranked);

    slog2_add_integer(out, 4, slog2_preview_category(preview->key.shape));
    slog2_add_integer(out, 2, 0);
    add_vertices(out, preview->key,
                 (double[]){preview->time_sums[0] / (double)preview->count,
                            preview->time_sums[1] / (double)preview->count});
    add_range(out, preview->range);
    slog2_add_integer(out, 8, preview->count);
    slog2_add_integer(out, 4, (int64_t)count);
    for (uint32_t i = 0; i < count; i++) {
        ranked[i].weight = *(struct slog2_weight *)table_value(&preview->weights, i);
        memcpy(&ranked[i].category, table_key(&preview->weights, i).data, sizeof(int32_t));
    }
    qsort(ranked, count, sizeof *ranked, lightest_first);
    for (size_t i = 0; i < count; i++) {
        slog2_add_integer(out, 4, ranked[i].category);
        slog2_add_weight(out, &ranked[i].weight, preview->range.end - preview->range.start);
    }
    free(ranked);
    close_piece(pieces, preview->range, preview->key.shape);
}

static void add_identity(struct buffer *out, const struct slog2_tree *tree, size_t depth)
{
    slog2_add_integer(out, 2, (int64_t)depth);
    slog2_add_integer(out, 4, tree->path.items[depth].position);
}

/* A node starts with this, and so does its preview. */
static void add_place(struct buffer *out, const struct slog2_tree *tree, size_t depth,
                      struct slog2_block block)
{
    add_range(out, (struct time_range){tree->path.items[depth].start, tree->end});
    add_identity(out, tree, depth);
    slog2_add_block(out, block);
}

static void write_node(struct slog2_tree *tree, size_t depth)
{
    struct slog2_node *node = &tree->path.items[depth];
    struct buffer body = {0};
    size_t before = tree->out->length;

    add_pieces(&body, &node->drawables);
    slog2_add_integer(&body, 4, node->child_count);
    buffer_add_text(&body, buffer_text(&node->children));
    /* Its size is in its own head. */
    add_place(tree->out, tree, depth, tree->root);
    tree->root =
        (struct slog2_block){tree->size, (int64_t)(tree->out->length - before + body.length)};
    tree->out->length = before;
    add_place(tree->out, tree, depth, tree->root);
    buffer_add_text(tree->out, buffer_text(&body));
    buffer_free(&body);
    tree->size += tree->root.size;
    tree->largest_node = max_i64(tree->largest_node, tree->root.size);

    add_identity(&tree->directory, tree, depth);
    add_range(&tree->directory, (struct time_range){node->start, tree->end});
    slog2_add_block(&tree->directory, tree->root);
    tree->node_count++;
}

/* Writes the node, tells its parent of it if it has one, and starts the next of that depth. */
static void close_node(struct slog2_tree *tree, size_t depth)
{
    struct slog2_node *node = &tree->path.items[depth];
    struct slog2_node *parent = depth + 1 < tree->path.count ? node + 1 : NULL;
    struct slog2_pieces previews = {0};

    write_node(tree, depth);
    for (uint32_t i = 0; i < table_limit(&node->previews); i++) {
        struct slog2_preview *preview = table_value(&node->previews, i);
        if (parent) {
            add_preview(&previews, preview);
            merge_preview(parent, preview);
        }
        table_clear(&preview->weights);
    }
    if (parent) {
        add_place(&parent->children, tree, depth, tree->root);
        add_pieces(&parent->children, &previews);
        parent->child_count++;
    }
    table_clear(&node->previews);
    buffer_free(&node->children);
    *node = (struct slog2_node){tree->end, .position = node->position + 1};
}

static void start_leaf(struct slog2_tree *tree)
{
    size_t depth = 0;

    do {
        if (depth + 1 == tree->path.count)
            *ARRAY_PUSH(tree->path) = (struct slog2_node){0};
        close_node(tree, depth++);
    } while (tree->path.items[depth].child_count == SLOG2_CHILDREN);
}

void slog2_tree_add(struct slog2_tree *tree, const struct slog2_drawable *drawable)
{
    const struct preview_key key = {drawable->shape, {drawable->rows[0], drawable->rows[1]}};
    const double times[] = {(double)drawable->times[0], (double)drawable->times[1]};
    struct time_range range = range_of(drawable);

    if (tree->path.count == 0)
        *ARRAY_PUSH(tree->path) = (struct slog2_node){0};
    /* Jumpshot cannot zoom to a node of no length. */
    if (tree->path.items[0].drawables.bytes.length >= SLOG2_LEAF_SIZE &&
        tree->path.items[0].start < tree->end && tree->end < range.end)
        start_leaf(tree);
    tree->end = range.end;
    struct slog2_node *node = tree->path.items;
    while (node->start > range.start)
        node++;

    struct buffer *out = &node->drawables.bytes;
    slog2_add_integer(out, 1, 0); /* a primitive, not a composite */
    slog2_add_integer(out, 4, drawable->category);
    slog2_add_integer(out, 2, 2 + (int64_t)drawable->info.length);
    slog2_add_string(out, drawable->info);
    add_vertices(out, key, times);
    close_piece(&node->drawables, range, key.shape);

    struct slog2_preview *preview = preview_for(node, key);
    preview->range = range_union(preview->range, range);
    preview->time_sums[0] += times[0];
    preview->time_sums[1] += times[1];
    preview->count++;
    slog2_weight_add(weight_for(preview, KEY_OF(drawable->category)), drawable);
}

size_t slog2_tree_finish(struct slog2_tree *tree)
{
    if (tree->path.count == 0)
        *ARRAY_PUSH(tree->path) = (struct slog2_node){0};
    tree->end++; /* readers leave out what stands at the root's very end */
    for (size_t depth = 0; depth < tree->path.count; depth++)
        close_node(tree, depth);
    free(tree->path.items);
    return tree->path.count - 1;
}
