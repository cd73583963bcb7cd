/* The files in a private host's directory. */
#pragma once

#include "metrics/util/text.h"

#define HOST_CONFIG "weave.conf"
#define HOST_RINGS "rings"
#define HOST_PID "pmcd.pid"
#define HOST_SOCKET "pmcd.socket"
#define HOST_LOCK "pcp/lock"
#define HOST_PMNS "pcp/pmns"
#define HOST_PMCD_CONFIG "pcp/pmcd.conf"
#define HOST_PMCD_LOG "log/pmcd.log"
#define HOST_AGENT_LOG "log/weave.log"

/* Keeps PCP's programs, when run in the directory, from writing anywhere else. */
#define HOST_PCP_ENVIRONMENT \
    "PCP_RUN_DIR=/proc/self/cwd/pcp", "PCP_TMP_DIR=pcp", "PCP_TMPFILE_DIR=pcp", "PCP_VAR_DIR=pcp", \
        "PCP_LOG_DIR=log", "PCP_DERIVED_CONFIG=", KEEP_FREED_MEMORY

/* Writes all that pmcd needs into the directory, which exists. A bad configuration is refused.
 * The arguments are those of private_host_options. */
bool layout_write(const char *directory, const char *name, const char *config_file,
                  struct text config, struct error *error);

/*
 * A socket's path must be short and free of the characters that PCP gives a meaning. Where the
 * directory's is not, clients go through a symbolic link in /tmp, named after the directory.
 */
char *layout_address(const char *directory);
bool layout_link_address(const char *directory, struct error *error);
void layout_unlink_address(const char *directory);
