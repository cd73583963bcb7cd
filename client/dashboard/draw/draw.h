/* Turns a view into a frame. The view must be fresh from view_update(). */
#pragma once

#include "client/dashboard/state/view.h"
#include "metrics/util/format.h"

void draw_frame(struct view *view, struct grid *grid);

/* The parts of a frame, and what they share. */

struct frame {
    struct view *view;
    const struct model *model;
    const struct store *store;
    const struct axis *axis;
    struct grid *grid;
    struct column *columns; /* scratch, one for each of the axis */
};

/* A line that lies along the axis. */
struct strip {
    struct pen label, track, value;
};

/* Also draws the rules between the three. */
struct strip strip_at(const struct frame *frame, int y);
/* The part of a track from one column on. */
struct pen track_part(struct pen track, int column, int width);
/* From a block of one eighth to a full one. */
uint32_t block_glyph(int eighths);
/* The same in every run. */
unsigned name_style(struct text name);
/* Its name; for what ran on a CPU, the program's. */
struct text record_label(const struct store *store, record_ref ref);
unsigned label_style(const struct store *store, record_ref ref);
/* Its label's colour, or that of failure. */
unsigned record_style(const struct store *store, record_ref ref);
/* "httpd 812", "sleep x40". */
struct short_text lane_title(const struct lane *lane);
struct short_text chart_title(const struct chart *chart);
/* "offset +3.21ms ±0.18ms", "clock reference". */
struct short_text format_clock(const struct model *model, size_t host, int64_t corrected);
/* "312", "312+" where some could not be counted. */
struct short_text format_lost(const struct health *health);
/* "312 events", or "events" if the count is not known. */
struct short_text format_loss_count(const struct record *loss);
bool host_is_troubled(enum host_state state);

/* While the view follows the present, the last reading. */
struct level chart_at_cursor(const struct view *view, const struct chart *chart);
/* The time that a column of the history strip stands for. */
struct time_range history_range(const struct view *view, int column);

void draw_header(const struct frame *frame);
void draw_timeline(const struct frame *frame);
void draw_chart(const struct frame *frame, const struct line *line, struct strip *strip);
void draw_lane(const struct frame *frame, const struct line *line, struct strip *strip);
/* What happens in the lanes that `covers` chooses, merged into one track. */
void draw_activity(const struct frame *frame, struct pen track,
                   bool (*covers)(const void *context, const struct lane *lane),
                   const void *context);
void draw_footer(const struct frame *frame);
