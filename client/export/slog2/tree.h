/*
 * SLOG2's binary tree of stretches of time. A drawable is in the lowest node that covers it. A node
 * also has a preview of all that is in and below each child, which Jumpshot draws when zoomed out.
 * Only the path to the latest leaf is in memory.
 */
#pragma once

#include "client/export/slog2/encoding.h"
#include "metrics/util/array.h"

enum {
    SLOG2_LEAF_SIZE = 65536,
    SLOG2_CHILDREN = 2,
    SLOG2_INFO_MAX = 4096,
};

enum slog2_shape {
    SLOG2_EVENT,
    SLOG2_STATE,
    SLOG2_ARROW,
    SLOG2_SHAPE_COUNT
};

/* The category of each shape's previews. */
static inline int32_t slog2_preview_category(enum slog2_shape shape)
{
    return shape == SLOG2_EVENT ? -1 : shape == SLOG2_ARROW ? -2 : -3;
}

/* Times are nanoseconds from 0. An event's two ends are equal, and an arrow may point back. */
struct slog2_drawable {
    enum slog2_shape shape;
    int32_t category;
    int32_t rows[2];
    int64_t times[2];
    int64_t self; /* of a state: its length, less that of the states in it */
    struct text info;
};

static inline int64_t slog2_end(const struct slog2_drawable *drawable)
{
    return max_i64(drawable->times[0], drawable->times[1]);
}

/* What a preview and the legend say of one category. */
struct slog2_weight {
    double inclusive, exclusive;
    int64_t count;
};

void slog2_weight_add(struct slog2_weight *weight, const struct slog2_drawable *drawable);
void slog2_add_weight(struct buffer *out, const struct slog2_weight *weight, int64_t whole);

/* Set `out`, to which nodes are added, and `size`, the file's so far. The rest starts as zeros. */
struct slog2_tree {
    struct buffer *out;
    int64_t size;
    int64_t end;
    int64_t largest_node;
    struct slog2_block root;
    struct buffer directory; /* an entry for each node */
    size_t node_count;
    ARRAY_OF(struct slog2_node) path; /* from the leaf up */
};

/* Drawables come in order of their end. */
void slog2_tree_add(struct slog2_tree *tree, const struct slog2_drawable *drawable);
/* Writes the path, and frees all but `directory`. Returns the root's depth. */
size_t slog2_tree_finish(struct slog2_tree *tree);
