/*
 * Ends the spans of processes that have gone. A span is marked first, and ended only after its
 * rings have been read again, since its end may be waiting there. For the source's thread.
 */
#pragma once

#include "pmda/source/ring/file.h"
#include "pmda/source/source.h"

struct reaper;

struct reaper *reaper_new(const struct source_context *context);
void reaper_free(struct reaper *reaper);

/* Once, tells the process source of the shell spans that an earlier agent left running. Call it
 * before reading a ring, since the first span of a process stands for all of it. */
void reaper_resume_scripts(struct reaper *reaper);

/* Whether the writer's process ids mean the same to the agent. */
bool reaper_knows_pids(const struct reaper *reaper, const struct ring_context *writer,
                       enum stamp stamp);

/* The `owner` for a span that is about to start. */
uint64_t reaper_owner(struct reaper *reaper, const struct ring_context *writer, uint32_t flags,
                      enum stamp stamp);
/* Gives a running span SPAN_INFER_END. This is not kept across a restart. */
void reaper_infer(struct reaper *reaper, uint32_t uid, uint64_t id);

/* The process was alive at `time`, which is where its unfinished spans will end. */
void reaper_note_seen(struct reaper *reaper, uint32_t uid, uint32_t token, int64_t time);

/* Before each reaper_mark(), for every process that is known to be running. */
void reaper_note_alive(struct reaper *reaper, uint32_t uid, uint32_t token, int64_t now);

/* Returns whether any span is marked. */
bool reaper_mark(struct reaper *reaper);

/* Leaves out users with a backlog. False if there is more to do. */
bool reaper_end_marked(struct reaper *reaper, const struct ring_user *users);
