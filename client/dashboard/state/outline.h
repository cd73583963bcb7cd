/* The lines of the timeline, from top to bottom: hosts, their charts and their trees of lanes. */
#pragma once

#include "client/dashboard/model/model.h"

enum line_kind {
    LINE_HOST,   /* a heading; with NO_HOST, that of the lanes grouped by a field */
    LINE_HEALTH, /* loss, disconnection and clock trouble */
    LINE_CHART,
    LINE_LANE,
    LINE_BYSTANDERS, /* a heading for them, on a host that also has traced programs */
};

#define BYSTANDERS_PATH "bystanders"

/* Valid until the model next changes its layout. */
struct outline_line {
    enum line_kind kind;
    uint32_t host;
    const char *path; /* of its lane or chart */
    const struct lane *lane;
    const struct chart *chart;
    int row;        /* of the lane; or of the chart, from the top */
    int height;     /* of the chart */
    int idle;       /* a host's lanes that are left out, having nothing on the screen */
    int bystanders; /* how many trees of them there are */
    bool is_first, can_fold, is_folded, is_pinned;
};

enum lane_order {
    ORDER_START,
    ORDER_NAME,
    ORDER_BUSY,
    ORDER_COUNT,
    ORDER_KINDS
};

enum chart_mode {
    CHARTS_AUTO, /* all, unless they would crowd out the lanes */
    CHARTS_ALL,
    CHARTS_FIRST,
    CHARTS_NONE,
    CHART_MODES
};

extern const char *const lane_order_names[ORDER_KINDS];
extern const char *const chart_mode_names[CHART_MODES];

struct outline {
    const struct model *model;

    /* Settings. The keys are from outline_key(). For a chart, folding changes its usual height.
     * Bystanders start folded, so their key in `folded` unfolds them. */
    struct table folded, pinned;
    enum lane_order order;
    enum chart_mode charts;

    ARRAY_OF(struct outline_line) lines;
    size_t pinned_count; /* the first lines, which do not scroll */
    size_t current;      /* the cursor's line */
    size_t scroll;       /* how many of the others are above the screen */
    bool has_all_charts;

    /* What the cursor is on. It stays valid when the lines are rebuilt. */
    struct {
        bool is_set, is_pinned;
        uint32_t host;
        int row;
        struct buffer path;
    } place;
    struct buffer key;
};

void outline_free(struct outline *outline);
/* Finds the cursor's line among new lines, and scrolls to it. */
void outline_find_place(struct outline *outline, int height);
bool outline_is_place(const struct outline *outline, uint32_t host, const char *path);

/* Puts the cursor on a line, or on the row of a lane, unfolding what hides it. */
void outline_go_to_line(struct outline *outline, size_t index);
void outline_go_to_lane(struct outline *outline, const struct lane *lane, int row);

/* Whether the host has a traced program. Only then are bystanders set apart. */
bool outline_has_traced(const struct outline *outline, uint32_t host);

/* "HOST PATH", valid until the next call. */
struct text outline_key(struct outline *outline, uint32_t host, const char *path);
/* `set` is `folded` or `pinned`. */
bool outline_set_has(struct outline *outline, const struct table *set, uint32_t host,
                     const char *path);

static inline const struct outline_line *outline_current(const struct outline *outline)
{
    return &outline->lines.items[outline->current];
}

/* The index of the line on row `y` of the timeline; it may be past the last. */
size_t outline_index_at(const struct outline *outline, int y);
/* How many lines are drawn in `height` rows, the last of which may have to sum up the rest. */
int outline_rows_shown(const struct outline *outline, int height);

/* Whether a folded line stands for that lane. */
bool line_covers(const struct outline_line *line, const struct lane *lane);
