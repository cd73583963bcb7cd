#include "pmda/ring/rules.h"

#include "pmda/ring/format.h"

#include <string.h>

const char *marker_mode_name(enum marker_mode mode)
{
    return mode == MARKER_OFF ? "off" : mode == MARKER_COUNT ? "count" : "on";
}

/* If the element that starts `pattern` matches `c`: where the next one starts. Else NULL. */
static const char *match_one(const char *pattern, const char *end, unsigned char c)
{
    const char *set = pattern + 1;
    bool negated = set < end && (*set == '!' || *set == '^');
    set += negated;
    const char *close = *pattern == '[' && set < end ? memchr(set + 1, ']', end - set - 1) : NULL;
    if (!close)
        return *pattern == '?' || (unsigned char)*pattern == c ? pattern + 1 : NULL;

    bool found = false;
    while (set < close) {
        bool is_range = close - set > 2 && set[1] == '-';
        found |= c >= (unsigned char)set[0] && c <= (unsigned char)set[is_range ? 2 : 0];
        set += is_range ? 3 : 1;
    }
    return found != negated ? close + 1 : NULL;
}

bool pattern_matches(const char *pattern, size_t pattern_length, const char *name, size_t length)
{
    const char *end = pattern + pattern_length, *after_star = NULL;
    size_t at = 0, star_at = 0;
    while (at < length) {
        if (pattern < end && *pattern == '*') {
            after_star = ++pattern;
            star_at = at;
            continue;
        }
        const char *next = pattern < end ? match_one(pattern, end, name[at]) : NULL;
        if (!next && !after_star)
            return false;
        pattern = next ? next : after_star;
        at = next ? at + 1 : ++star_at;
    }
    while (pattern < end && *pattern == '*')
        pattern++;
    return pattern == end;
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

bool rules_next(const char **rules, struct rule *rule)
{
    for (const char *end; (end = strchr(*rules, '\n'));) {
        const char *line = *rules;
        *rules = end + 1;
        for (rule->mode = 0; rule->mode < MARKER_MODES; rule->mode++) {
            uint32_t pid;
            const char *rest = after_setting(line, marker_mode_name(rule->mode), &pid);
            if (rest && *rest == ' ' && pid <= INT32_MAX) {
                rule->pid = (int32_t)pid;
                rule->pattern = rest + 1;
                rule->length = end - rule->pattern;
                return true;
            }
        }
    }
    return false;
}

enum marker_mode rules_mode(const char *rules, const char *name, size_t length, int32_t pid)
{
    enum marker_mode mode = MARKER_ON;
    for (struct rule rule; rules_next(&rules, &rule);)
        if ((rule.pid == 0 || rule.pid == pid) &&
            pattern_matches(rule.pattern, rule.length, name, length))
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
