#include "metrics/event/level.h"

enum {
    WORD_MAX = sizeof "informational"
};

struct text level_name(enum level level)
{
    static const struct text names[LEVEL_COUNT] = {
        TEXT(""),       TEXT("trace"),     TEXT("debug"), TEXT("info"),
        TEXT("notice"), TEXT("warning"),   TEXT("error"), TEXT("critical"),
        TEXT("alert"),  TEXT("emergency"), TEXT("fatal"),
    };
    return names[level];
}

enum level level_of_word(struct text word)
{
    /* The commonest come first. */
    static const struct {
        char word[WORD_MAX];
        uint8_t level;
    } spellings[] = {
        {"info", LEVEL_INFO},
        {"debug", LEVEL_DEBUG},
        {"error", LEVEL_ERROR},
        {"warn", LEVEL_WARNING},
        {"warning", LEVEL_WARNING},
        {"trace", LEVEL_TRACE},
        {"notice", LEVEL_NOTICE},
        {"fatal", LEVEL_FATAL},
        {"critical", LEVEL_CRITICAL},
        {"i", LEVEL_INFO},
        {"d", LEVEL_DEBUG},
        {"e", LEVEL_ERROR},
        {"w", LEVEL_WARNING},
        {"t", LEVEL_TRACE},
        {"v", LEVEL_TRACE},
        {"f", LEVEL_FATAL},
        {"inf", LEVEL_INFO},
        {"information", LEVEL_INFO},
        {"informational", LEVEL_INFO},
        {"note", LEVEL_INFO},
        {"config", LEVEL_INFO},
        {"dbg", LEVEL_DEBUG},
        {"dbug", LEVEL_DEBUG},
        {"debu", LEVEL_DEBUG},
        {"fine", LEVEL_DEBUG},
        {"finer", LEVEL_TRACE},
        {"finest", LEVEL_TRACE},
        {"trc", LEVEL_TRACE},
        {"trce", LEVEL_TRACE},
        {"trac", LEVEL_TRACE},
        {"verbose", LEVEL_TRACE},
        {"vrb", LEVEL_TRACE},
        {"silly", LEVEL_TRACE},
        {"wrn", LEVEL_WARNING},
        {"err", LEVEL_ERROR},
        {"erro", LEVEL_ERROR},
        {"eror", LEVEL_ERROR},
        {"severe", LEVEL_ERROR},
        {"crit", LEVEL_CRITICAL},
        {"dpanic", LEVEL_CRITICAL},
        {"alert", LEVEL_ALERT},
        {"emerg", LEVEL_EMERGENCY},
        {"emergency", LEVEL_EMERGENCY},
        {"ftl", LEVEL_FATAL},
        {"fata", LEVEL_FATAL},
        {"panic", LEVEL_FATAL},
        {"pani", LEVEL_FATAL},
        {"pnc", LEVEL_FATAL},
    };
    char lower[WORD_MAX] = {0};
    size_t length = 0;

    for (; length < word.length && (uint8_t)((word.data[length] | 0x20) - 'a') < 26; length++) {
        if (length == WORD_MAX - 1)
            return LEVEL_NONE;
        lower[length] = (char)(word.data[length] | 0x20);
    }
    /* Loggers number the steps within a level: trace3, D2, ERROR+4. */
    struct text step = text_after(word, length);
    if (step.length == 2 && (step.data[0] == '+' || step.data[0] == '-'))
        step = text_after(step, 1);
    if (step.length > 1 || (step.length == 1 && (uint8_t)(step.data[0] - '0') > 9))
        return LEVEL_NONE;
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (memcmp(spellings[i].word, lower, WORD_MAX) == 0)
            return spellings[i].level;
    return LEVEL_NONE;
}

enum level level_of_value(const struct field *value)
{
    static const uint8_t by_tens[] = {LEVEL_NONE,    LEVEL_TRACE, LEVEL_DEBUG, LEVEL_INFO,
                                      LEVEL_WARNING, LEVEL_ERROR, LEVEL_FATAL};
    if (value->type == FIELD_STRING)
        return level_of_word(value->string);
    bool is_step = value->type == FIELD_INT && value->integer % 10 == 0 &&
                   value->unsigned_integer / 10 < COUNT_OF(by_tens);
    return is_step ? by_tens[value->integer / 10] : LEVEL_NONE;
}

enum level level_of_fields(struct text fields)
{
    struct field field;
    return fields_find(fields, LEVEL_KEY, &field) ? level_of_value(&field) : LEVEL_NONE;
}
