#include "shell/builtin/scope.h"

#include "shell/builtin/interpreter.h"
#include "shell/common/syntax.h"

#include <limits.h>
#include <string.h>

struct text_scope scope_of_shell(struct text_origin origin)
{
    return (struct text_scope){.depth = INT_MAX,
                               .function_depth = bash_function_depth(),
                               .source_depth = bash_source_depth(),
                               .origin = origin,
                               .has_values = origin.has_values};
}

struct text_scope scope_of_command(const char *text, struct text_origin origin)
{
    struct text_scope scope = scope_of_shell(origin);

    scope.depth = bash_depth();
    scope.has_values |= has_expansion(text);
    return scope;
}

bool scope_is_call(const struct text_scope *scope)
{
    return bash_function_depth() > scope->function_depth && bash_function();
}

/* Not so /dev/stdin or a process substitution, which hold what the command's words made. */
static bool sources_a_file(const struct text_scope *scope)
{
    return bash_source_depth() > scope->source_depth &&
           strncmp(bash_file() ?: "", "/dev/", strlen("/dev/")) != 0;
}

/* Many builtins run their words, and there are many ways to name each. So whatever runs within a
 * command is taken to be made of its words, unless it is known to come from elsewhere. */
struct text_origin scope_origin_within(const struct text_scope *scope, bool is_substitution)
{
    struct text_origin origin = scope->origin;
    bool is_in_its_text = (is_substitution && bash_depth() == scope->depth) ||
                          (bash_in_unforked_substitution() && bash_depth() - 1 == scope->depth);

    if (is_in_its_text)
        origin.is_secret |= scope->makes_secret;
    else
        origin.has_values = scope->has_values && !scope_is_call(scope) && !sources_a_file(scope);
    return origin;
}
