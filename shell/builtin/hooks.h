/*
 * Tells the tracer what bash is doing, without a trap, an option or a variable that a script could
 * see or disturb.
 *
 * bash offers no such interface, but calls the C library at the right moments. Before each command
 * it copies the command's text for BASH_COMMAND (strlen), and after it drops a named frame from its
 * unwind stack (strcmp). Processes show in fork, waitpid, execve, exit and kill. These calls are
 * redirected (imports.h), and then a few commands are run to prove that this build of bash behaves
 * as expected. If it does not, the hooks stay idle, and pcp.sh takes the slower way.
 */
#pragma once

#include <stdbool.h>

/* Once, from within a builtin. */
bool hooks_install(void);

/* Runs `action` when the builtin that calls this has ended, and bash has set $_. */
void hooks_after_builtin(void (*action)(void));
