/* What a recorded command and its agent are told. */
#pragma once

#include "client/record/record.h"

/* The command's NAME=VALUE settings, up to a NULL; free them and the array. NULL on failure. */
char **setup_environment(const struct recording *recording, const char *rings, struct error *error);

/* Adds the text of weave.conf. */
void setup_agent_config(const struct recording *recording, pid_t command, struct buffer *config);
