/*
 * One stretch of kernel tracing under the same settings: its instances, uprobes and what is
 * switched on. For the source's thread.
 */
#pragma once

#include "pmda/source/kernel/output.h"
#include "pmda/source/kernel/settings.h"

struct kernel_session;

/* Every event that the kernel has, a line each. Any thread, once tracefs has been reached. */
void session_list_events(struct buffer *names);

/* The arguments must outlive it. NULL on failure. */
struct kernel_session *session_open(struct output *output, const struct kernel_settings *settings,
                                    const char *host, struct error *error);
/* Delivers the last events, and leaves nothing in the kernel. */
void session_close(struct kernel_session *session);

/* Traces what it can of `requests`, and nothing else. False with the first thing that it cannot.
 * Whether there are any pids must be the same in every call. */
bool session_apply(struct kernel_session *session, const struct trace_requests *requests,
                   struct error *error);

/* False if events have gone off by themselves, as when their module is removed. The kernel then
 * empties the buffers, which is reported as a loss from `since` on. Apply the requests again. */
bool session_check(struct kernel_session *session, int64_t since);

/* Whether any of the requests could be met. */
bool session_is_tracing(const struct kernel_session *session);
/* Whether `pattern` is for a uprobe that could not be made. */
bool session_lacks_uprobe(const struct kernel_session *session, const char *pattern);
const char *session_notice(struct kernel_session *session);

/* Returns what a source's drain() does, and adds the number of records read to `*records`. */
int session_drain(struct kernel_session *session, bool flush, uint64_t *records);
