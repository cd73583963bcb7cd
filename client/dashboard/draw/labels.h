/* The words and colours that stand for events, lanes, charts, clocks and loss. */
#pragma once

#include "client/dashboard/draw/canvas.h"
#include "metrics/util/format.h"

/* The event's name; for time on a CPU, the program's name. */
struct text record_label(const struct store *store, record_ref ref);
/* What gives the event its colour: that label, or a field's value. It lasts until the next call. */
struct text colour_label(const struct canvas *canvas, record_ref ref);
unsigned colour_style(const struct canvas *canvas, struct text label);
/* Both at once. */
unsigned label_style(const struct canvas *canvas, record_ref ref);
/* The colour of the event's label, or of failure. */
unsigned record_style(const struct canvas *canvas, record_ref ref);
/* A name that is wider than `room` loses prefixes such as "mpi.", which many names share. */
struct text name_within(const struct grid *grid, struct text name, int room);
/* The same, and then its middle goes if it has to. */
void draw_name(struct area *area, unsigned style, struct text name);
/* The field `message`; of a log's line, without its own time. False if there is none. */
bool draw_message(struct area *area, unsigned style, const struct store *store, record_ref ref);
/* "lock /srv/table.lock, held by pg_dump 812". */
void add_wait_text(struct buffer *out, const struct wait_details *wait);

/* "httpd 812", "sleep x40". */
struct short_text lane_title(const struct lane *lane);
struct short_text chart_title(const struct chart *chart);
/* "312", or "312+" if some could not be counted. */
struct short_text format_lost(const struct loss_total *lost);
/* "312 events", or "events" if the count is not known. */
struct short_text format_loss_count(const struct store_record *loss);
bool host_is_troubled(enum host_state state);
