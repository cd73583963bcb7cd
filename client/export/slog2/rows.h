/*
 * SLOG2's rows, and the maps by which Jumpshot nests them. A map gives each row a path of integers,
 * so a name is numbered, and the column's heading spells out the first few.
 */
#pragma once

#include "client/export/tracks.h"

/* All zeros has a row for each thread, kernel lane and log. */
struct slog2_rows {
    char *group; /* attributes with commas between, or NULL */
    struct export_tracks tracks;
    ARRAY_OF(struct slog2_column) columns;
    struct buffer key, scratch;
};

/* Returns the number of the event's row. Rows are numbered from 0 as they appear. */
int32_t slog2_rows_place(struct slog2_rows *rows, size_t host, struct text host_name,
                         const struct event *event);
/* Names in `warning` those of the group's attributes that no event had. */
void slog2_rows_check(const struct slog2_rows *rows, struct error *warning);
/* Adds the list of maps, each with `subtitle` after its title, and frees `rows`. */
void slog2_rows_finish(struct slog2_rows *rows, struct buffer *out, const char *subtitle);
