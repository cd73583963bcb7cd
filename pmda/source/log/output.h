/*
 * One log's way into the sink, for files and the journal alike: its parser, its running spans and
 * its metrics. Entries are parsed and staged first, so that the agent's lock is held only to copy
 * them. It belongs to the source's thread.
 */
#pragma once

#include "metrics/log/parser.h"
#include "metrics/log/spans.h"
#include "pmda/intake/sink.h"
#include "pmda/source/log/settings.h"

enum {
    STAGED_MAX = 1024
};

#define STATE_FOLLOWING "following"

struct log_counters {
    uint64_t files, backlog, bytes, lines, entries, untimed, unparsed, cut, rotations, losses;
};

struct log_output {
    struct sink *sink;
    const struct log_settings *settings;
    struct log_parser *parser;
    struct log_counters counters;
    bool is_waiting; /* for room, in this drain */

    /* The rest is private. */
    struct log_counters posted;
    const char *state;
    struct text name;
    uint32_t uid;
    struct log_spans spans;
    struct staged_entry *staged;
    struct point *points; /* one for each of those */
    size_t staged_count;
    char *fields; /* of the points */
    size_t fields_length;
    int64_t arrival;
};

void log_output_open(struct log_output *output, struct sink *sink,
                     const struct log_settings *settings);
void log_output_reconfigure(struct log_output *output, const struct log_settings *settings);
void log_output_close(struct log_output *output);

/* Ask before each read. While a client is behind, lines are safer in their file than in the agent.
 * After one refusal it refuses until the next drain, so that files keep their order. */
bool log_output_has_room(struct log_output *output);

/* Where in its log an entry ends. The output only hands it back. */
struct log_place {
    uint64_t offset;
    struct log_cursor cursor;
};

/* `offset` and `cursor` are its place. With a time of 0 it gets that of its arrival. Returns true
 * when it is time to commit, which is after STAGED_MAX entries at the latest. */
bool log_output_stage(struct log_output *output, const struct log_entry *entry, uint64_t offset,
                      struct log_cursor cursor);

/* Gives the bookmark for `place`. It runs under the agent's lock. */
typedef struct bookmark log_bookmarker(void *context, const struct log_place *place);

/* Sends all that is staged. */
void log_output_commit(struct log_output *output, log_bookmarker *bookmarker, void *context);

/* Reports that lines written after the wall time `since` are gone, and stores `bookmark`. */
void log_output_lose(struct log_output *output, int64_t since, int64_t count,
                     const struct bookmark *bookmark);

/* For the agent's log. */
void log_output_note(const struct log_output *output, const char *where, const char *what);

/* Passes on what the parser has to say about the lines of `where`. */
void log_output_tell_notices(const struct log_output *output, const char *where);

/* `state` goes to the metric, and must outlive the output. `where` goes to the agent's log only. */
void log_output_set_state(struct log_output *output, const char *state, const char *where);

/* The state for an errno. */
const char *log_state_of_error(int error);

/* Posts the counters if they have changed. */
void log_output_post(struct log_output *output);

/*
 * Given all of a source's outputs, it takes up their spans from before a restart, and ends those
 * that have timed out or whose section is gone. Call it before staging anything, and now and then.
 */
void log_outputs_sweep(struct sink *sink, struct log_output *const *outputs, size_t count);

struct bookmark log_bookmark(uint64_t key, struct text value);

/* A batch of nothing but `bookmark`. False if there is no room for it. */
bool log_store_bookmark(struct sink *sink, const struct bookmark *bookmark);

/* The wall clock as the kernel stamps files with it. */
int64_t log_wall_now(void);
