#include "shell/builtin/scope.h"

#include "shell/builtin/interpreter.h"
#include "metrics/shell/syntax.h"

#include <limits.h>
#include <string.h>
#include <stdlib.h>

static int64_t job_start;

struct text_scope scope_of_shell(struct text_origin origin)
{
    return (struct text_scope){.depth = INT_MAX,
                               .function_depth = bash_function_depth(),
                               .source_depth = bash_source_depth(),
                               .origin = origin,
                               .has_values = origin.has_values};
}

static bool script_is_own(const char *path)
{
    const char *string = bash_command_string(), *literal = bash_variable(LITERAL_VARIABLE);

    if (path)
        return is_own_script(path, job_start);
    if (string)
        return literal && *literal && strtoul(literal, NULL, 10) == name_hash(string);
    return bash_is_interactive();
}

void scope_set_job_start(int64_t since)
{
    job_start = since;
}

struct text_scope scope_of_script(const char *path)
{
    struct text_scope scope =
        scope_of_shell((struct text_origin){.has_values = !script_is_own(path)});

    scope.function_depth = scope.source_depth = 0;
    return scope;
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

static bool inner_text_has_values(struct text_scope *scope)
{
    if (scope_is_call(scope))
        return bash_function_has_values(bash_function());
    if (bash_source_depth() <= scope->source_depth)
        return scope->has_values;
    if (scope->file_depth != bash_source_depth()) {
        scope->file_depth = bash_source_depth();
        scope->file_has_values = !bash_file() || !is_own_script(bash_file(), job_start);
    }
    return scope->file_has_values;
}

/* Many builtins run their words, and there are many ways to name each. So whatever runs within a
 * command is taken to be made of its words, unless it is known to come from elsewhere. */
struct text_origin scope_origin_within(struct text_scope *scope, bool is_substitution)
{
    struct text_origin origin = scope->origin;
    bool is_in_its_text = (is_substitution && bash_depth() == scope->depth) ||
                          (bash_in_unforked_substitution() && bash_depth() - 1 == scope->depth);

    if (is_in_its_text)
        origin.is_secret |= scope->makes_secret;
    else
        origin.has_values = inner_text_has_values(scope);
    return origin;
}
