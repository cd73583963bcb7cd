/*
 * PCRE2's match limit starts again at each starting place and does not count the bytes that a
 * repeat passes over, so under it \w+\d$ can still take seconds on a long word. We therefore have
 * PCRE2 call back before each item, and keep the account ourselves.
 */
#include "metrics/util/regex.h"

#include "metrics/util/search.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    STEP_BYTES = 8,
    COMPILED_SIZE_MAX = 32768,
    STACK_KIBIBYTES = 256
};

struct regex {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    bool has_machine_code;
    size_t unseen_max; /* the bytes that one item may read and then fail */
    uint32_t group_count;
    struct text *names;
    struct text start; /* what every match starts with */
    bool is_literal;   /* and that is all of it */

    /* The current match. Work is counted in bytes. */
    const char *subject;
    size_t position, item_cost;
    int64_t allowance;
};

static pthread_key_t stack_key;

static void free_stack(void *stack)
{
    pcre2_jit_stack_free(stack);
}

static void make_stack_key(void)
{
    pthread_key_create(&stack_key, free_stack);
}

/* A stack stays resident once it is used, so a thread's expressions share one. */
static pcre2_jit_stack *stack_of_thread(void *unused)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local pcre2_jit_stack *stack;
    (void)unused;
    if (!stack) {
        stack = pcre2_jit_stack_create(32 * KIBIBYTE, STACK_KIBIBYTES * KIBIBYTE, NULL);
        pthread_once(&once, make_stack_key);
        pthread_setspecific(stack_key, stack);
    }
    return stack;
}

static int charge_item(pcre2_callout_block *block, void *context)
{
    struct regex *regex = context;
    size_t from = regex->position, to = block->current_position;
    regex->position = to;
    regex->allowance -= (int64_t)(regex->item_cost + (to > from ? to - from : from - to));
    return regex->allowance < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

/* Only a back reference or a counted repeat can read far without getting to the next item. */
static size_t unseen_reach(const pcre2_code *code, struct text pattern)
{
    uint32_t references = 0;
    pcre2_pattern_info(code, PCRE2_INFO_BACKREFMAX, &references);
    if (references > 0)
        return SIZE_MAX;
    size_t reach = 0;
    for (size_t at = 0; at < pattern.length; at++) {
        if (pattern.data[at] != '{')
            continue;
        size_t count = 0;
        for (size_t i = at + 1; i < pattern.length && count <= UINT16_MAX; i++) {
            if (pattern.data[i] >= '0' && pattern.data[i] <= '9')
                count = count * 10 + (size_t)(pattern.data[i] - '0');
            else if (pattern.data[i] != ' ' && pattern.data[i] != '\t')
                break;
        }
        reach = count > reach ? count : reach;
    }
    return reach;
}

/* Most subjects can be ruled out by a plain search, without starting PCRE2. */
static void read_start(struct regex *regex, struct text pattern)
{
    size_t length = 0;
    while (length < pattern.length && !strchr("\\^$.[|()?*+{", pattern.data[length]))
        length++;
    regex->is_literal = length == pattern.length;
    if (!regex->is_literal && (length == 0 || memchr(pattern.data, '|', pattern.length)))
        return;
    /* The last character may be one that a repeat makes optional. */
    struct text start = regex->is_literal ? pattern : text_cut(pattern, length - 1);
    regex->start = (struct text){text_dup(start), start.length};
}

static void read_names(struct regex *regex)
{
    uint32_t count = 0, size = 0;
    PCRE2_SPTR entry = NULL;
    pcre2_pattern_info(regex->code, PCRE2_INFO_CAPTURECOUNT, &regex->group_count);
    pcre2_pattern_info(regex->code, PCRE2_INFO_NAMECOUNT, &count);
    pcre2_pattern_info(regex->code, PCRE2_INFO_NAMEENTRYSIZE, &size);
    pcre2_pattern_info(regex->code, PCRE2_INFO_NAMETABLE, &entry);
    regex->names = must_calloc(regex->group_count + 1, sizeof *regex->names);
    for (; count > 0; count--, entry += size)
        regex->names[entry[0] << 8 | entry[1]] = text_of((const char *)entry + 2);
}

static bool prepare(struct regex *regex, struct error *error)
{
    size_t size = 0, machine_size = 0;
    pcre2_pattern_info(regex->code, PCRE2_INFO_SIZE, &size);
    if (size > COMPILED_SIZE_MAX)
        return error_set(error, "regular expression is too large");

    regex->match = pcre2_match_data_create_from_pattern(regex->code, NULL);
    regex->context = pcre2_match_context_create(NULL);
    if (!regex->match || !regex->context)
        return error_set(error, "out of memory");
    pcre2_set_callout(regex->context, charge_item, regex);
    pcre2_set_heap_limit(regex->context, 4 * STACK_KIBIBYTES);

    pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE);
    pcre2_pattern_info(regex->code, PCRE2_INFO_JITSIZE, &machine_size);
    regex->has_machine_code = machine_size > 0;
    pcre2_jit_stack_assign(regex->context, stack_of_thread, NULL);
    read_names(regex);
    return true;
}

struct regex *regex_compile(struct text pattern, size_t *offset, struct error *error)
{
    const uint32_t options = PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_NEVER_BACKSLASH_C |
                             PCRE2_DUPNAMES | PCRE2_AUTO_CALLOUT;
    int cause;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)(pattern.length ? pattern.data : ""),
                                     pattern.length, options, &cause, offset, NULL);
    if (!code) {
        PCRE2_UCHAR message[200];
        pcre2_get_error_message(cause, message, sizeof message);
        error_set(error, "%s", (const char *)message);
        return NULL;
    }
    struct regex *regex = must_calloc(1, sizeof *regex);
    regex->code = code;
    regex->unseen_max = unseen_reach(code, pattern);
    read_start(regex, pattern);
    *offset = 0;
    if (prepare(regex, error))
        return regex;
    regex_free(regex);
    return NULL;
}

void regex_free(struct regex *regex)
{
    if (!regex)
        return;
    pcre2_match_context_free(regex->context);
    pcre2_match_data_free(regex->match);
    pcre2_code_free(regex->code);
    free(regex->names);
    free((char *)regex->start.data);
    free(regex);
}

enum regex_result regex_match(struct regex *regex, struct text subject)
{
    if (regex->start.length > 0 && !text_search(subject, regex->start))
        return REGEX_NO;
    if (regex->is_literal)
        return REGEX_YES;

    regex->subject = subject.length ? subject.data : "";
    regex->position = 0;
    regex->item_cost = STEP_BYTES + min_size(regex->unseen_max, subject.length);
    regex->allowance =
        STEP_BYTES * (REGEX_STEPS_BASE + REGEX_STEPS_PER_BYTE * (int64_t)subject.length);

    int result = (regex->has_machine_code ? pcre2_jit_match : pcre2_match)(
        regex->code, (PCRE2_SPTR)regex->subject, subject.length, 0, 0, regex->match,
        regex->context);
    return result >= 0 ? REGEX_YES : result == PCRE2_ERROR_NOMATCH ? REGEX_NO : REGEX_ABANDONED;
}

struct text regex_required_text(const struct regex *regex)
{
    return regex->start;
}

size_t regex_group_count(const struct regex *regex)
{
    return regex->group_count;
}

struct text regex_group_name(const struct regex *regex, size_t group)
{
    return regex->names[group];
}

bool regex_group(const struct regex *regex, size_t group, struct text *captured)
{
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(regex->match) + 2 * group;
    if (ends[0] == PCRE2_UNSET || ends[1] < ends[0])
        return false;
    *captured = (struct text){regex->subject + ends[0], ends[1] - ends[0]};
    return true;
}
