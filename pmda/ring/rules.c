#include "pmda/ring/rules.h"

#include "metrics/util/glob.h"
#include "pmda/ring/format.h"

#include <string.h>

const char *marker_mode_name(enum marker_mode mode)
{
    return mode == MARKER_OFF ? "off" : mode == MARKER_COUNT ? "count" : "on";
}

/* Reads "WORD NUMBER", and returns what follows, or NULL. */
static const char *after_setting(const char *line, const char *word, uint32_t *number)
{
    size_t length = strlen(word);
    if (strncmp(line, word, length) != 0 || line[length] != ' ')
        return NULL;
    int64_t value = 0;
    for (line += length + 1; *line >= '0' && *line <= '9'; line++)
        if ((value = value * 10 + (*line - '0')) > UINT32_MAX)
            return NULL;
    *number = (uint32_t)value;
    return line;
}

bool rules_next(const char **rules, struct marker_rule *rule)
{
    for (const char *end; (end = strchr(*rules, '\n'));) {
        const char *line = *rules;
        *rules = end + 1;
        for (rule->mode = 0; rule->mode < MARKER_MODES; rule->mode++) {
            uint32_t pid;
            const char *rest = after_setting(line, marker_mode_name(rule->mode), &pid);
            if (rest && *rest == ' ' && pid <= INT32_MAX) {
                rule->pid = (int32_t)pid;
                rule->pattern = (struct text){rest + 1, end - rest - 1};
                return true;
            }
        }
    }
    return false;
}

enum marker_mode rules_mode(const char *rules, struct text name, int32_t pid)
{
    enum marker_mode mode = MARKER_ON;
    for (struct marker_rule rule; rules_next(&rules, &rule);)
        if ((rule.pid == 0 || rule.pid == pid) && glob_match(rule.pattern, name))
            mode = rule.mode;
    return mode;
}

/* The number in the line that `heading`, "\nWORD", starts; or 0. */
static uint32_t find_setting(const char *rules, const char *heading)
{
    const char *line = strstr(rules, heading);
    uint32_t number;
    return line && after_setting(line, heading, &number) ? number : 0;
}

uint32_t rules_capacity(const char *rules)
{
    uint32_t chunks = find_setting(rules, "\nchunks");
    return chunks >= RING_CHUNKS_MIN && chunks <= RING_CHUNKS_MAX ? chunks : RING_CHUNKS_DEFAULT;
}

uint32_t rules_user_namespace(const char *rules)
{
    return find_setting(rules, "\nusers");
}
