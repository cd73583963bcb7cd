/* The spans of the commands that this process runs itself. */
#pragma once

#include "shell/builtin/scope.h"
#include "shell/common/span.h"

/* bash is about to run a command with this text. */
void commands_announce(const char *text);
/* The next is only how the current one gets its work done, and is no span of its own. */
void commands_delegate(bool is_delegating);
/* The current command's words are being expanded in this process. */
void commands_expanding(void);
/* It is `wait`, and has read its options. */
void commands_waiting(void);
/* Whatever ran at this depth or deeper is over. $? may not show that yet. */
void commands_done(bool has_set_status);

/* Fills in the span of a subshell that is about to be forked, and gives the origin of its text. */
struct text_origin commands_describe_subshell(struct shell_span *span, enum span_kind kind,
                                              const char *text, bool is_piped);

/* Whether the user asks for the expanded words of a command of that origin, and may have them. */
bool commands_want_arguments(struct text_origin origin);
