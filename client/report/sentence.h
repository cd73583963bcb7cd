/* A cause in words, as the report, the end of a recording and the dashboard say it. */
#pragma once

#include "client/analysis/causes.h"

/* "db2 load.sh:14". The host is named only if the store has several, so it may add nothing. */
void cause_add_place(struct buffer *out, const struct store *store, const struct cause *cause);

/* "flock waited for the lock /srv/table.lock, held by pg_dump (812)". It is safe on a terminal. */
void cause_add_sentence(struct buffer *out, const struct cause *cause);

/* Its place and then its sentence. `host` may be empty. */
void cause_add_whole(struct buffer *out, struct text host, const struct cause *cause);

/* As "job.sh:3", or as "line 3" for the commands of `bash -c`, which have no file. */
void add_source_line(struct buffer *out, struct text file, int32_t line);
