#include "client/feed/counters/expression.h"

#include "client/base/files.h"

#include <fts.h>
#include <pcp/pmapi.h>
#include <stdlib.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* A definition is a line NAME = EXPRESSION, which a backslash continues. */
static char *find_definition(const char *line, const char *name)
{
    for (const char *end; *line; line = end + (*end != '\0')) {
        for (end = strchrnul(line, '\n'); *end && end > line && end[-1] == '\\';)
            end = strchrnul(end + 1, '\n');
        line += strspn(line, " \t");
        if (strncmp(line, name, strlen(name)) != 0)
            continue;
        const char *sign = line + strlen(name) + strspn(line + strlen(name), " \t");
        if (*sign == '=')
            return text_dup((struct text){sign + 1, end - sign - 1});
    }
    return NULL;
}

static char *find_below(char *path, const char *name)
{
    FTS *tree = fts_open((char *[]){path, NULL}, FTS_LOGICAL, NULL);
    struct buffer contents = {0};
    struct error unreadable;
    char *found = NULL;

    for (const FTSENT *entry; tree && !found && (entry = fts_read(tree)); contents.length = 0)
        if (entry->fts_info == FTS_F && file_read(entry->fts_path, &contents, &unreadable))
            found = find_definition(buffer_string(&contents), name);
    if (tree)
        fts_close(tree);
    buffer_free(&contents);
    return found;
}

char *expression_of_predefined(const char *name)
{
    const char *chosen = getenv("PCP_DERIVED_CONFIG");
    char *paths =
        chosen ? must_strdup(chosen) : must_format("%s/config/derived", pmGetConfig("PCP_VAR_DIR"));
    char *found = NULL;

    for (char *rest = paths, *path; !found && (path = strsep(&rest, ":"));)
        found = find_below(path, name);
    free(paths);
    return found;
}

bool expression_next_name(const char **rest, struct text *name)
{
    *rest += strcspn(*rest, LETTERS);
    *name = (struct text){*rest, strspn(*rest, LETTERS "0123456789_.")};
    *rest += name->length;
    return name->length > 0;
}

static bool calls_any(const char *expression, const char *const *functions)
{
    for (struct text name; expression_next_name(&expression, &name);)
        for (const char *const *function = functions; *function; function++)
            if (text_equal(name, text_of(*function)))
                return true;
    return false;
}

bool expression_has_difference(const char *expression)
{
    return calls_any(expression, (const char *[]){"rate", "delta", NULL});
}

bool expression_has_aggregate(const char *expression)
{
    return calls_any(expression, (const char *[]){"sum", "avg", "min", "max", "scalar", NULL});
}
