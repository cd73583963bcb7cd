/* pcp_trace ssh and pcp_trace sudo: carry the trace past programs that clear the environment. */
#pragma once

/* Each takes the program's own arguments, from its name up to a NULL, and execs it. They return
 * only if that fails, with the status that a shell would give. */
int run_ssh(char **arguments);
int run_sudo(char **arguments);
