/*
 * Where a recording goes: one archive for a command, or a directory with one for each host. It
 * observes a feed, and so writes on the hosts' threads; its functions are for the main thread.
 */
#pragma once

#include "client/record/host_archive.h"
#include "client/record/options.h"

struct record_archives;

/* Checks the name and makes the directory. NULL on failure. */
struct record_archives *archives_open(const struct record_options *options, struct error *error);

/* The name of a host's archive within a directory, for the caller to free. */
char *archives_name_for(const char *host);

/* For the feed, once all else that takes room on disk is made. `root` is that of a command
 * with a private host, or NULL. */
struct feed_observer archives_observer(struct record_archives *archives, struct root_span *root);
const struct allowance *archives_allowance(const struct record_archives *archives);
/* Whether any has been made. */
bool archives_exist(const struct record_archives *archives);

/* After feed_close(). It removes the archives unless `keeps` and some host has given events. */
struct recorded_totals archives_close(struct record_archives *archives, bool keeps);
void archives_free(struct record_archives *archives);
