/* bash's own headers, and what bash exports but leaves out of them. Include it last. */
#pragma once

#include <bash/builtins.h>
#include <bash/shell.h>

#include <bash/alias.h>
#include <bash/builtins/bashgetopt.h>
#include <bash/builtins/builtext.h>
#include <bash/builtins/common.h>
#include <bash/execute_cmd.h>

#include <bash/jobs.h>
#include <bash/version.h>

#define DEBUG_TRAP NSIG
#define RETURN_TRAP (NSIG + 2)

extern char *the_printed_command, *shell_script_filename;
extern HASH_TABLE *hashed_filenames;
extern char *trap_list[];
extern int echo_command_at_execute, echo_input_at_read, pipefail_opt;
extern int line_number, running_trap, trap_saved_exit_value, wait_intr_flag, waiting_for_child;
extern int bash_argv_initialized, debugging_mode, login_shell;
extern int pgrp_pipe[2];
extern struct fd_bitmap *current_fds_to_close;
extern void initialize_traps(void);
extern char *find_user_command(const char *name);
extern int executable_file(const char *path);
