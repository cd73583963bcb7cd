/* Turns a stream of events into a PCP archive, which appears under its name only when whole. */
#pragma once

#include "metrics/batch/batch.h"

struct recorder;

/* False, with `error`, if there is an archive of that name: none is ever replaced. */
bool recorder_name_is_free(const char *base, struct error *error);

/* `start` is no later than the first event, as far as that is known. */
struct recorder *recorder_open(const char *base, const char *host, int64_t start,
                               enum batch_format format, struct error *error);
bool recorder_add(struct recorder *recorder, const struct event *event, struct error *error);
/* Each frees the recorder. After a failure nothing is left on disk. */
bool recorder_commit(struct recorder *recorder, struct error *error);
void recorder_abandon(struct recorder *recorder);
