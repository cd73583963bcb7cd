#include "shell/common/call.h"

#include "metrics/shell/mask.h"
#include "metrics/shell/patterns.h"
#include "metrics/shell/secrets.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define VERBS "on, off, begin, end, mark, value, context, ssh or sudo"

enum {
    USER_FIELDS_MAX = EMIT_FIELDS_MAX - 4,
    FIELD_TEXT_SIZE = 12000,
};

void complain(const char *format, ...)
{
    char message[400];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    for (char *at = message; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = '?';
    fprintf(stderr, "pcp_trace: %s\n", message);
}

/* Unlike the rest of this file, it runs for each command. */
__attribute__((hot)) void use_mask_patterns(const char *patterns)
{
    const char *cause = patterns_set(patterns);

    if (cause)
        complain("PCP_TRACE_MASK: %s; no arguments are recorded until it is mended", cause);
}

/* With a point, whatever the script's locale. */
static bool parse_number(const char *text, double *value)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    char *end = NULL;

    if (plain) {
        *value = strtod_l(text, &end, plain);
        freelocale(plain);
    }
    return end && end > text && !*end && isfinite(*value);
}

static int wrong_call(struct trace_call *call, const char *usage)
{
    complain("usage: pcp_trace %s", usage);
    call->verb = VERB_NOTHING;
    return WRONG_CALL;
}

static void check_fields(const char *verb, char *const *fields)
{
    for (; *fields; fields++)
        if (**fields == '=' || !strchr(*fields, '='))
            complain("%s: '%s' is not KEY=VALUE, and is left out", verb, *fields);
}

static int parse_named(char *const *arguments, struct trace_call *call, const char *usage)
{
    if (!arguments[1])
        return wrong_call(call, usage);
    call->name = *arguments[1] ? arguments[1] : arguments[0];
    call->fields = arguments + 2;
    check_fields(arguments[0], call->fields);
    return 0;
}

static int parse_end(char *const *arguments, struct trace_call *call)
{
    const char *status = arguments[1];

    call->fields = arguments + 1;
    if (status && !strchr(status, '=')) {
        char *end;
        errno = 0;
        long number = strtol(status, &end, 10);
        bool is_good = end > status && !*end && !errno && number >= 0 && number <= INT32_MAX;
        if (!is_good)
            complain("end: '%s' is not a status; the span ends without one", status);
        call->status = is_good ? (int)number : NO_STATUS;
        call->fields++;
    }
    check_fields("end", call->fields);
    return 0;
}

static int parse_value(char *const *arguments, struct trace_call *call)
{
    if (!arguments[1] || (arguments[2] && arguments[3]))
        return wrong_call(call, "value NAME NUMBER");
    call->name = arguments[1];
    /* An unquoted empty variable leaves no argument at all. */
    if (!parse_number(arguments[2] ?: "", &call->value)) {
        complain("value %s: '%s' is not a number", call->name, arguments[2] ?: "");
        call->verb = VERB_NOTHING;
    }
    return 0;
}

static bool find_verb(const char *word, enum verb *verb)
{
    static const struct {
        const char *word;
        enum verb verb;
    } verbs[] = {
        {"on", VERB_ON},       {"start", VERB_ON},        {"off", VERB_OFF},
        {"stop", VERB_OFF},    {"init", VERB_NOTHING},    {"setup", VERB_NOTHING},
        {"begin", VERB_BEGIN}, {"end", VERB_END},         {"mark", VERB_MARK},
        {"value", VERB_VALUE}, {"context", VERB_CONTEXT}, {"ssh", VERB_SSH},
        {"sudo", VERB_SUDO},
    };

    for (size_t i = 0; i < sizeof verbs / sizeof *verbs; i++) {
        if (strcmp(word, verbs[i].word) == 0) {
            *verb = verbs[i].verb;
            return true;
        }
    }
    return false;
}

int call_parse(char *const *arguments, struct trace_call *call)
{
    *call = (struct trace_call){.verb = VERB_NOTHING, .status = NO_STATUS};
    if (!arguments[0]) {
        complain("expected " VERBS "; see pcp_trace(1)");
        return WRONG_CALL;
    }
    if (!find_verb(arguments[0], &call->verb)) {
        complain("'%s' is not one of " VERBS "; see pcp_trace(1)", arguments[0]);
        return WRONG_CALL;
    }
    switch (call->verb) {
    case VERB_BEGIN:
        return parse_named(arguments, call, "begin NAME [KEY=VALUE]...");
    case VERB_MARK:
        return parse_named(arguments, call, "mark NAME [KEY=VALUE]...");
    case VERB_END:
        return parse_end(arguments, call);
    case VERB_VALUE:
        return parse_value(arguments, call);
    case VERB_SSH:
        return arguments[1] ? 0 : wrong_call(call, "ssh [OPTION]... HOST COMMAND...");
    case VERB_SUDO:
        return arguments[1] ? 0 : wrong_call(call, "sudo [OPTION]... COMMAND...");
    default:
        return 0;
    }
}

struct field_list {
    struct weave_field fields[EMIT_FIELDS_MAX];
    size_t count;
    char text[FIELD_TEXT_SIZE];
    size_t used;
};

/* Copies masked text into the list's own space, or returns NULL and sets `cut` if that is full. */
static const char *keep_masked(struct field_list *list, const char *text, bool *cut)
{
    char *kept = list->text + list->used;

    if (list->used + 2 > sizeof list->text) {
        *cut = true;
        return NULL;
    }
    *cut |= mask_text(text, kept, sizeof list->text - list->used).cut;
    list->used += strlen(kept) + 1;
    return kept;
}

static void add_user_fields(struct field_list *list, const struct trace_call *call)
{
    char *const *pairs = call->fields;
    bool cut = call->is_cut;

    for (size_t added = 0; *pairs; pairs++) {
        const char *sign = strchr(*pairs, '=');
        if (!sign || sign == *pairs)
            continue;
        char key[256];
        snprintf(key, sizeof key, "%.*s", (int)(sign - *pairs), *pairs);
        const char *kept_key = keep_masked(list, key, &cut);
        const char *value =
            is_secret_name(key, strlen(key)) ? MASK : keep_masked(list, sign + 1, &cut);
        if (!kept_key || !value || added++ == USER_FIELDS_MAX) {
            cut = true;
            break;
        }
        list->fields[list->count++] = emit_word(kept_key, value);
    }
    if (cut)
        list->fields[list->count++] = emit_bool("cut", true);
}

static struct emit_event event_of(const struct trace_call *call, const struct call_site *site,
                                  struct field_list *list)
{
    bool cut = false;
    const char *name = keep_masked(list, call->name, &cut);

    if (site->file && *site->file)
        list->fields[list->count++] = emit_string("file", site->file);
    if (site->line > 0)
        list->fields[list->count++] = emit_int("line", site->line);
    add_user_fields(list, call);
    return (struct emit_event){
        .source = EMIT_SHELL,
        .name = name,
        .parent = site->context.span,
        .trace = site->context.trace,
        .pid = site->pid,
        .time = site->time,
        .fields = list->fields,
        .field_count = list->count,
    };
}

/* The lists are too large to clear, or to keep on a stack that a script may have filled. */
static struct field_list *empty_list(void)
{
    static struct field_list list;

    list.count = list.used = 0;
    return &list;
}

void call_begin(const struct trace_call *call, const struct call_site *site, uint64_t id)
{
    struct field_list *list = empty_list();

    list->fields[list->count++] = emit_string("kind", "span");
    struct emit_event event = event_of(call, site, list);
    event.id = id;
    emit_start(&event);
}

void call_end(const struct trace_call *call, const struct call_site *site, uint64_t id)
{
    struct field_list *list = empty_list();

    add_user_fields(list, call);
    emit_end(id, &(struct emit_end){.time = site->time,
                                    .has_status = call->status != NO_STATUS,
                                    .status = call->status,
                                    .fields = list->fields,
                                    .field_count = list->count});
}

void call_mark(const struct trace_call *call, const struct call_site *site)
{
    struct emit_event event = event_of(call, site, empty_list());

    emit_point(&event);
}
