/*
 * PCRE2's match limit starts again at each starting place and does not count the bytes that a
 * repeat passes over, so under it \w+\d$ can still take seconds on a long word. We therefore have
 * PCRE2 call back before each item, and keep the account ourselves.
 *
 * Backtracking runs out of its allowance on expressions as ordinary as a.*b.*c. PCRE2's other
 * matcher, which follows all paths at once, then answers in one pass, but it finds no groups.
 */
#include "metrics/util/regex.h"

#include "metrics/util/search.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <err.h>
#include <pcre2.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    STEP_BYTES = 8,
    COMPILED_SIZE_MAX = 32768,
    STACK_KIBIBYTES = 256,
    ONE_PASS_FACTOR = 2,     /* of the allowance */
    ONE_PASS_COUNT_MAX = 32, /* in a counted repeat, each of whose steps is a path of its own */
    ONE_PASS_SPACE = 1536    /* ints, of which a path takes six */
};

struct regex {
    pcre2_code *code;
    pcre2_code *one_pass; /* or NULL */
    pcre2_match_data *match;
    const PCRE2_SIZE *ends; /* of its groups */
    pcre2_match_context *context;
    bool has_machine_code, has_names, is_trusted;
    size_t unseen_max; /* the bytes that one item may read and then fail */
    uint32_t group_count;
    struct text *names;
    const uint8_t *first_bytes; /* a bit for each that a trusted one may start with; or NULL */
    struct text start;          /* what every match starts with */
    bool is_literal;            /* and that is all of it */

    /* The current match. Work is counted in bytes. */
    const char *subject;
    struct buffer spelled; /* a subject that is not valid UTF-8 */
    size_t position, item_cost;
    int64_t allowance;
};

struct rewriting {
    struct text pattern;
    size_t *lengths; /* at each + that repeats one character: of that character's item */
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
    regex->has_names = count > 0;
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
    regex->ends = pcre2_get_ovector_pointer(regex->match);
    pcre2_set_callout(regex->context, charge_item, regex);
    pcre2_set_heap_limit(regex->context, 4 * STACK_KIBIBYTES);

    pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE);
    pcre2_pattern_info(regex->code, PCRE2_INFO_JITSIZE, &machine_size);
    regex->has_machine_code = machine_size > 0;
    pcre2_jit_stack_assign(regex->context, stack_of_thread, NULL);
    read_names(regex);
    return true;
}

/* Before 10.43, PCRE2_MATCH_INVALID_UTF makes \S miss letters; so subjects are made valid instead.
 */
#define OPTIONS \
    (PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C | PCRE2_DUPNAMES | PCRE2_AUTO_CALLOUT)

static int note_plus(pcre2_callout_enumerate_block *block, void *context)
{
    struct rewriting *rewriting = context;
    struct text item = {rewriting->pattern.data + block->pattern_position, block->next_item_length};
    item.length -= item.length > 2 && item.data[item.length - 1] == '?';
    if (item.length < 2 || item.data[--item.length] != '+' || strchr("()", item.data[0]))
        return 0;
    bool is_escape = item.data[0] == '\\';
    if (is_escape ? item.length == 2 ||
                        (item.length > 2 && item.data[item.length - 1] == '}' &&
                         strchr("pPx", item.data[1]) &&
                         memchr(item.data, '}', item.length) == item.data + item.length - 1)
                  : !strchr("*+?}", item.data[item.length - 1]))
        rewriting->lengths[block->pattern_position + item.length] = item.length;
    return 0;
}

/* NULL if the other matcher would be slow, or could answer otherwise: it has its own atomic groups.
 */
static pcre2_code *compile_one_pass(const struct regex *regex, struct text pattern)
{
    static const char *const obstacles[] = {"(?>", "(*",  ")*+", ")++",  ")?+", "}+",  "\\Q",
                                            "\\c", "(?R", "(?&", "(?P>", "\\g", "(?(", "(?#"};
    for (size_t i = 0; i < COUNT_OF(obstacles); i++)
        if (text_search(pattern, text_of(obstacles[i])))
            return NULL;
    /* Calls of groups by number, and the option x, under which items are not as they look. */
    for (size_t at = 2; at < pattern.length; at++)
        if (pattern.data[at - 2] == '(' && pattern.data[at - 1] == '?')
            for (size_t i = at; i < pattern.length && !strchr(":)=!<P'|", pattern.data[i]); i++)
                if (!strchr("ims-", pattern.data[i]))
                    return NULL;
    if (regex->unseen_max > ONE_PASS_COUNT_MAX)
        return NULL;

    /* It takes each count of x+ for a path of its own, and so gets xx* instead. */
    struct rewriting rewriting = {pattern, must_calloc(pattern.length + 1, sizeof(size_t))};
    struct buffer whole = {0};
    pcre2_callout_enumerate(regex->code, note_plus, &rewriting);
    buffer_add_text(&whole, TEXT("(?s:.*)(?:"));
    for (size_t at = 0; at < pattern.length; at++) {
        size_t length = rewriting.lengths[at];
        buffer_add(&whole, pattern.data + at - length, length);
        buffer_add_char(&whole, length > 0 ? '*' : pattern.data[at]);
    }
    buffer_add_char(&whole, ')');
    int cause;
    size_t offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)whole.data, whole.length,
                      OPTIONS | PCRE2_ANCHORED | PCRE2_NO_AUTO_POSSESS, &cause, &offset, NULL);
    buffer_free(&whole);
    free(rewriting.lengths);
    return code;
}

static struct regex *compile(struct text pattern, uint32_t options, size_t *offset,
                             struct error *error)
{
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
    *offset = 0;
    if (prepare(regex, error))
        return regex;
    regex_free(regex);
    return NULL;
}

struct regex *regex_compile(struct text pattern, size_t *offset, struct error *error)
{
    struct regex *regex = compile(pattern, OPTIONS, offset, error);
    if (!regex)
        return NULL;
    regex->unseen_max = unseen_reach(regex->code, pattern);
    read_start(regex, pattern);
    regex->one_pass = regex->is_literal ? NULL : compile_one_pass(regex, pattern);
    return regex;
}

struct regex *regex_compile_trusted(const char *pattern)
{
    struct error error;
    size_t offset;
    struct regex *regex = compile(text_of(pattern), PCRE2_DOTALL | PCRE2_ANCHORED, &offset, &error);
    if (!regex)
        errx(EXIT_FAILURE, "%s: column %zu: %s", pattern, offset + 1, error.message);
    regex->is_trusted = true;
    pcre2_pattern_info(regex->code, PCRE2_INFO_FIRSTBITMAP, &regex->first_bytes);
    return regex;
}

void regex_free(struct regex *regex)
{
    if (!regex)
        return;
    pcre2_match_context_free(regex->context);
    pcre2_match_data_free(regex->match);
    pcre2_code_free(regex->code);
    pcre2_code_free(regex->one_pass);
    buffer_free(&regex->spelled);
    free(regex->names);
    free((char *)regex->start.data);
    free(regex);
}

static enum regex_result result_of(int code)
{
    return code >= 0 ? REGEX_YES : code == PCRE2_ERROR_NOMATCH ? REGEX_NO : REGEX_ABANDONED;
}

static enum regex_result backtrack(struct regex *regex, struct text subject)
{
    regex->subject = subject.length ? subject.data : "";
    return result_of((regex->has_machine_code ? pcre2_jit_match : pcre2_match)(
        regex->code, (PCRE2_SPTR)regex->subject, subject.length, 0, PCRE2_NO_UTF_CHECK,
        regex->match, regex->context));
}

static void set_allowance(struct regex *regex, size_t length, int64_t factor)
{
    regex->position = 0;
    regex->item_cost = STEP_BYTES + min_size(regex->unseen_max, length);
    regex->allowance =
        factor * STEP_BYTES * (REGEX_STEPS_BASE + REGEX_STEPS_PER_BYTE * (int64_t)length);
}

static __attribute__((noinline)) enum regex_result match_in_one_pass(struct regex *regex,
                                                                     size_t length)
{
    int space[ONE_PASS_SPACE];
    set_allowance(regex, length, ONE_PASS_FACTOR);
    enum regex_result result =
        result_of(pcre2_dfa_match(regex->one_pass, (PCRE2_SPTR)regex->subject, length, 0,
                                  PCRE2_NO_UTF_CHECK | PCRE2_DFA_SHORTEST, regex->match,
                                  regex->context, space, COUNT_OF(space)));
    /* Whoever names groups wants them. */
    return result == REGEX_YES && regex->has_names ? REGEX_ABANDONED : result;
}

static bool is_ascii(struct text text)
{
    uint64_t seen = 0;
    size_t at = 0;
    for (; at + sizeof seen <= text.length; at += sizeof seen)
        seen |= word_at(text.data + at);
    for (; at < text.length; at++)
        seen |= (uint8_t)text.data[at];
    return !(seen & EVERY_BYTE(0x80));
}

static bool may_start(const struct regex *regex, struct text subject)
{
    uint8_t first = subject.length > 0 ? (uint8_t)subject.data[0] : 0;
    return !regex->first_bytes || regex->first_bytes[first / 8] >> first % 8 & 1;
}

enum regex_result regex_match(struct regex *regex, struct text subject)
{
    if (regex->is_trusted)
        return may_start(regex, subject) ? backtrack(regex, subject) : REGEX_NO;
    if (regex->start.length > 0 && !text_search(subject, regex->start))
        return REGEX_NO;
    if (regex->is_literal)
        return REGEX_YES;
    if (!is_ascii(subject)) {
        regex->spelled.length = 0;
        buffer_add_utf8(&regex->spelled, subject);
        subject = buffer_text(&regex->spelled);
    }
    set_allowance(regex, subject.length, 1);
    enum regex_result result = backtrack(regex, subject);
    return result == REGEX_ABANDONED && regex->one_pass ? match_in_one_pass(regex, subject.length)
                                                        : result;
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

bool regex_has_group(const struct regex *regex, struct text name)
{
    for (size_t group = 1; group <= regex->group_count; group++)
        if (text_equal(regex->names[group], name))
            return true;
    return false;
}

bool regex_group(const struct regex *regex, size_t group, struct text *captured)
{
    const PCRE2_SIZE *ends = regex->ends + 2 * group;
    if (ends[0] == PCRE2_UNSET || ends[1] < ends[0])
        return false;
    *captured = (struct text){regex->subject + ends[0], ends[1] - ends[0]};
    return true;
}
