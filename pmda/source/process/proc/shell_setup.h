/* Whether a shell's options and environment let it be traced, and by which agent. */
#pragma once

#include "metrics/util/base.h"

enum shell_setup {
    SETUP_UNKNOWN,   /* it runs no shell now */
    SETUP_SOUND,     /* it can be traced here, or is not meant to be */
    SETUP_CUT_OFF,   /* a bash whose environment was cleared, or that does not read BASH_ENV */
    SETUP_ELSEWHERE, /* its WEAVE_DIR is another agent's */
};

/* `rings` is this agent's directory. */
enum shell_setup shell_setup_read(int32_t pid, const char *rings);
