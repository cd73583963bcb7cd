/* Moving the axis, the cursor and the selection. Whatever moves in time pauses a live view. */
#pragma once

#include "client/dashboard/state/view.h"

/* The least step of the series 1, 2, 5, 10... at which `length` fits in `columns`. */
int64_t navigate_step_for(int64_t length, int columns);
/* The least step with two significant digits that is no less. */
int64_t navigate_fine_step(int64_t least);
/* Keeps the cursor where it is in time, and puts it in `column`. */
void navigate_set_axis(struct view_state *view, int64_t step, int column);

/* In for a positive `steps`, about the cursor. */
void navigate_zoom(struct view_state *view, int steps);
/* The cursor keeps its column. */
void navigate_pan(struct view_state *view, int columns);
void navigate_fit(struct view_state *view, struct time_range range);
void navigate_fit_all(struct view_state *view);
/* Moves the cursor, and the axis if it has to. */
void navigate_to_time(struct view_state *view, int64_t time);
void navigate_pause(struct view_state *view);

/* NO_RECORD clears the selection. */
void navigate_select(struct view_state *view, record_ref ref);
/* The selected span's wait at the cursor, or else its longest; or NO_RECORD. */
record_ref navigate_selected_wait(const struct view_state *view);
/* Selects what is under the cursor, or nothing. */
void navigate_select_at_cursor(struct view_state *view);
/* Selects an event, and brings the cursor to it. */
void navigate_to_place(struct view_state *view, const struct event_place *place);
/* The same; it says why and returns false if the event is not shown. */
bool navigate_to_record(struct view_state *view, record_ref ref);
/* A query that starts at the selection, or else at the cursor. */
struct event_query navigate_query(const struct view_state *view, bool backwards);

/* Looks for the selection's relatives again, after some were added to the model. */
void navigate_find_relatives(struct view_state *view);

/* For view_update(): these keep up with the model and with time. */
void navigate_carry_selection(struct view_state *view, const struct store *old);
void navigate_keep_selection(struct view_state *view);
void navigate_after_layout(struct view_state *view);
void navigate_tick(struct view_state *view, int64_t elapsed);
