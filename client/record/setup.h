/* What a recorded command and its agent are told. */
#pragma once

#include "client/record/job.h"
#include "client/record/options.h"

/* Whether the agent can do what is asked. */
bool setup_check(const struct record_options *options, struct error *error);

/* The command's NAME=VALUE settings, up to a NULL; free them and the array. NULL on failure. */
char **setup_environment(const struct record_options *options, const char *rings,
                         struct watched_job *job, struct error *error);

/* Adds the text of weave.conf. */
void setup_agent_config(const struct record_options *options, pid_t command, struct buffer *config);
