/*
 * A private host: a stock pmcd with the Linux agent and pmdaweave, which any user may run and
 * which keeps its files in one directory. For one thread at a time.
 */
#pragma once

#include "metrics/util/text.h"

#include <sys/types.h>

struct private_host_options {
    const char *name;        /* NULL for the machine's */
    int port;                /* on 127.0.0.1; 0 for the socket alone */
    const char *config_file; /* DIR/weave.conf becomes a link to it */
    struct text config;      /* or else, if not empty, the text of DIR/weave.conf */
    bool ends_with_caller;   /* with the calling thread, even if that is killed */
};

struct private_host {
    char *directory;   /* absolute */
    char *address;     /* for -h and pmNewContext() */
    char *rings;       /* for WEAVE_DIR */
    pid_t pmcd;        /* 0 if it is not running */
    bool is_temporary; /* it ends with its caller, who removes its logs */
};

/* Makes the directory if need be, and returns once the agent answers. */
bool private_host_start(struct private_host *host, const char *directory,
                        const struct private_host_options *options, struct error *error);
/* Finds a host that was started before, whether it still runs or not. */
bool private_host_find(struct private_host *host, const char *directory, struct error *error);

/* Returns when its processes are gone. Its directory stays. */
void private_host_stop(struct private_host *host);

/* After a start or a find that succeeded. The host goes on running. */
void private_host_free(struct private_host *host);
