/*
 * The state of the screen: what is looked at, selected and typed. The files in input/ change it,
 * and those in screen/ draw it. None of them touches a terminal or a feed, so tests need neither.
 */
#pragma once

#include "client/dashboard/analysis/tally.h"
#include "client/dashboard/model/columns.h"
#include "client/dashboard/analysis/links.h"
#include "client/dashboard/analysis/path_marks.h"
#include "client/dashboard/model/query.h"
#include "client/analysis/profile.h"
#include "client/dashboard/state/outline.h"
#include "client/dashboard/state/palette.h"
#include "client/dashboard/terminal/prompt.h"
#include "client/runs/print.h"

enum motion {
    MOTION_PAUSED,
    MOTION_FOLLOWING, /* the right edge is the present */
    MOTION_REPLAYING,
};

enum pane_id {
    PANE_DETAIL,
    PANE_TREE,
    PANE_STATS,
    PANE_EVENTS,
    PANE_LEGEND,
    PANE_CLOCKS,
    PANE_CAUSES,
    PANE_COUNT
};

enum pane_size {
    PANE_NORMAL,
    PANE_LARGE,
    PANE_HIDDEN,
    PANE_SIZE_COUNT
};

enum overlay {
    OVERLAY_NONE,
    OVERLAY_HELP,
    OVERLAY_METRICS,
    OVERLAY_RUNS,
};

/* Requests to the controller, which carries them out and clears the bits. */
enum {
    WANTS_QUIT = 1 << 0,
    WANTS_SERVER_FILTER = 1 << 1,
    WANTS_METRICS = 1 << 2,
    WANTS_METRIC_LIST = 1 << 3,
    WANTS_RUN_LIST = 1 << 4,
    WANTS_RUN = 1 << 5, /* the one that is chosen */
};

enum {
    ANCESTORS_MAX = 64,
    CHILDREN_MAX = 1000,
};

#define NO_MARK TIME_MIN
#define SPEED_MIN 1e-9
#define SPEED_MAX 1e6
#define GAUGES_METRIC "weave.value"

/* Where the parts of a frame go. */
struct geometry {
    int width, height;
    int label_width, value_width;
    int filters_y, history_y, ruler_y; /* -1 for a line that is left out */
    int lines_y, lines_height;
    int pane_y, pane_height; /* below the line of tabs */
    int status_y;
};

struct selection {
    record_ref ref; /* or NO_RECORD */
    struct event_place
        place;       /* where it is drawn, as of view_update(); without a lane if nowhere */
    uint64_t id;     /* finds a span again after files are read anew */
    uint64_t serial; /* changes with the event that is selected */
    record_ref ancestors[ANCESTORS_MAX]; /* its parent first */
    size_t ancestor_count;
    record_ref children[CHILDREN_MAX];
    size_t child_count;
    record_ref other_end; /* of its message, or NO_RECORD */
    bool has_states;      /* how its time was spent is known: */
    int64_t states[THREAD_STATE_COUNT];
    record_ref first, seen; /* the store's first and end when these were looked up */
    int64_t seen_at;
    bool has_kin, has_children; /* files that are not held whole have been read for them */
};

struct view_state;

/* What a key does. An argument that is a direction is -1 or 1. */
typedef void view_action(struct view_state *view, int argument);

enum seek_stage {
    SEEK_NONE,
    SEEK_WAITING,  /* for loading and counting to end */
    SEEK_READING,  /* files that are not held whole, for a match or a failure */
    SEEK_WIDENING, /* those files, ever further from the selection, for its relatives */
};

/* A move that could not be made at once. A key ends it. */
struct seek {
    enum seek_stage stage;
    uint64_t serial; /* changes with each */
    struct event_query query;
    view_action *retry; /* after each widening */
    bool wants_child;
    bool is_unmet;     /* it has asked for more */
    bool is_exhausted; /* while it is tried for the last time */
};

/* What is counted over all of the files, where they are not held whole. */
struct census {
    bool is_complete;
    double progress;
    uint64_t matches;
    struct density *match_starts; /* NULL until counting begins */
    struct table lengths;         /* a histogram for each census_key() */
};

/* The events of a range that is not held, for statistics and causes. Few of them are in memory. */
struct survey {
    struct time_range wanted; /* corrected; NO_RANGE if the panes have what they need */
    struct time_range range;  /* of `store` */
    struct store *store;      /* or NULL */
    bool is_complete, is_too_large;
    double progress;
};

/* The figures of a pane, for one range on the axis. */
struct pane_stats {
    struct profile profile;
    bool is_by_value; /* a legend of a field has these in place of the profile: */
    struct tally values;
    struct store_scan scan;
    struct time_range range;
    struct timebase timebase; /* of the model's store, or of the survey's */
    record_ref end;           /* of the store, when counting began */
};

/* Leaves NULL in its place. */
void pane_stats_free(struct pane_stats **stats);

struct view_runs {
    bool is_listed;
    struct found_runs found;
    struct run_columns columns;
    struct run_id choice; /* as --run takes it; empty for all runs */
    struct run_id shown;  /* the run that the sources are narrowed to, or empty */
    struct short_text shown_name;
};

struct view_state {
    struct model *model;
    int64_t clock; /* monotonic, as of the last view_update() */
    struct geometry geometry;
    unsigned wants;

    enum motion motion;
    struct axis axis;
    int64_t cursor;
    int64_t mark_a, mark_b;
    int64_t pressed_at; /* the time under the mouse while its button is down, or NO_MARK */
    double speed;       /* of a replay */

    struct view_runs runs;
    struct outline outline;
    struct selection selection;
    struct link_search links;
    struct path_marks critical;
    bool marks_path;                       /* of one run, whatever the pane and the selection */
    uint64_t source_serial, layout_serial; /* the model's, when last looked at */
    bool was_raw;                          /* likewise */
    bool is_fitted;                        /* the axis is kept on all that there is */

    /* What a saved view holds, besides the outline's settings. The strings are never NULL. */
    bool is_raw;
    enum pane_id pane;
    enum pane_size pane_size;
    char *group, *filter_text, *server_filter, *search;
    ARRAY_OF(char *) metrics;
    struct table hidden_names;
    struct palette palette;

    struct filter *filter;
    struct search_pattern pattern;
    struct match_count matches;
    bool is_counting;
    struct seek seek;
    struct census census;
    struct survey survey;

    bool pane_is_in_use; /* or else Detail gives way to lines that do not fit */
    bool pane_has_focus; /* the last move was in the pane, so Enter goes there */
    int pane_row, pane_scroll;
    enum pane_id stats_pane;
    struct pane_stats *stats, *next_stats; /* for that pane; either may be NULL */
    int64_t stats_due;

    enum overlay overlay;
    int overlay_row;
    struct prompt prompt;
    struct error message; /* shown until the next key */
    bool message_is_error;
};

/* With no metrics it charts some usual ones. */
struct view_state *view_state_new(struct string_list metrics, const char *server_filter);
/* Until this is done, only settings may be changed. The model stays the caller's. Another may take
 * its place; then the settings stay, and the position starts afresh. */
void view_attach(struct view_state *view, struct model *model);
void view_state_free(struct view_state *view);

/* These make background.h count again from the start. */
void view_count_matches(struct view_state *view);
void view_drop_stats(struct view_state *view);
void view_drop_census(struct view_state *view);
/* The statistics and the path, if they were found in that store. */
void view_drop_results(struct view_state *view, const struct store *store);
void view_drop_survey(struct view_state *view);

/* A function and a command of one name are counted apart. It points into `scratch`. */
struct text census_key(const struct event *event, struct buffer *scratch);

void view_inform(struct view_state *view, const char *format, ...) PRINTF_LIKE(2);
void view_error(struct view_state *view, const char *format, ...) PRINTF_LIKE(2);

/* Call it after changing is_raw. */
void view_lay_out(struct view_state *view);
bool view_set_filter(struct view_state *view, const char *text, struct error *error);
void view_set_group(struct view_state *view, const char *field);
void view_toggle_name(struct view_state *view, struct text name);
void view_show_all_names(struct view_state *view);
void view_set_search(struct view_state *view, const char *text);

/* Where it is in `metrics`, or -1. */
int view_metric_index(const struct view_state *view, const char *request);
void view_toggle_metric(struct view_state *view, const char *request);

/* Asks for the path of the selection's run; with no selection, for the one that `report` takes. */
void view_choose_path(struct view_state *view);
bool view_wants_path(const struct view_state *view);
/* Whether it is wanted and found. */
bool view_shows_path(const struct view_state *view);
struct link_subject view_link_subject(const struct view_state *view);

/* Between the marks, with the cursor standing in for B; NO_RANGE without marks. */
struct time_range view_marked_range(const struct view_state *view);
/* The marked range, or else the selected span's, or else all that is on the screen. */
struct time_range view_scope(const struct view_state *view);
/* The time that the cursor's column covers. */
struct time_range view_cursor_range(const struct view_state *view);
/* The time that a column of the history strip covers. */
struct time_range view_history_range(const struct view_state *view, int column);
