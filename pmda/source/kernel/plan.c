#include "pmda/source/kernel/plan.h"

#include "metrics/elf/usdt.h"
#include "metrics/util/glob.h"

#include <stdlib.h>

enum {
    SUGGESTIONS_MAX = 3
};

const char *after_prefix(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0 ? string + strlen(prefix) : NULL;
}

void plan_init(struct tracing_plan *plan, struct text names)
{
    size_t most = 1;
    char *rest;

    for (size_t i = 0; i < names.length; i++)
        most += names.data[i] == '\n';
    *plan = (struct tracing_plan){
        .needs = must_calloc(most, sizeof *plan->needs),
        .uses = must_calloc(most, sizeof *plan->uses),
        .names = rest = text_dup(names),
    };
    for (const char *name; (name = strsep(&rest, "\n"));)
        if (strchr(name, ':') && !after_prefix(name, OWN_PREFIX))
            plan->needs[plan->count++].name = name;
}

void plan_free(struct tracing_plan *plan)
{
    free(plan->needs);
    free(plan->uses);
    free(plan->names);
}

static const char *event_part(const char *name)
{
    const char *colon = strchr(name, ':');

    return colon ? colon + 1 : name;
}

/* A pattern without a colon is an event of any system, or a whole system. */
static bool matches(const char *pattern, const char *name)
{
    if (strchr(pattern, ':'))
        return glob_match(text_of(pattern), text_of(name));
    const char *rest = after_prefix(name, pattern);
    return (rest && *rest == ':') || glob_match(text_of(pattern), text_of(event_part(name)));
}

struct suggestions {
    const char *names[SUGGESTIONS_MAX];
    size_t count;
};

static void suggest(struct suggestions *suggestions, const char *name)
{
    for (size_t i = 0; i < suggestions->count; i++)
        if (suggestions->names[i] == name)
            return;
    if (suggestions->count < SUGGESTIONS_MAX)
        suggestions->names[suggestions->count++] = name;
}

/* Events whose name is a slip away, and then those that contain what was written. */
static struct suggestions find_suggestions(const struct tracing_plan *plan, const char *pattern)
{
    const char **events = must_calloc(plan->count + 1, sizeof *events);
    char *word = text_dup((struct text){event_part(pattern), strcspn(event_part(pattern), "*?[")});
    struct suggestions suggestions = {0};

    for (size_t i = 0; i < plan->count; i++)
        events[i] = event_part(plan->needs[i].name);
    const char *nearest = config_nearest(word, events);
    for (size_t i = 0; nearest && i < plan->count; i++)
        if (strcmp(events[i], nearest) == 0)
            suggest(&suggestions, plan->needs[i].name);
    for (size_t i = 0; strlen(word) > 2 && i < plan->count; i++)
        if (strstr(events[i], word))
            suggest(&suggestions, plan->needs[i].name);
    free(word);
    free(events);
    return suggestions;
}

/* The system of some event that `pattern`'s is a slip for, for the caller to free; or NULL. */
static char *nearest_system(const struct tracing_plan *plan, const char *pattern)
{
    char **systems = must_calloc(plan->count + 2, sizeof *systems);
    char *word = text_dup((struct text){pattern, strcspn(pattern, ":")});

    for (size_t i = 0; i < plan->count; i++)
        systems[i] =
            text_dup((struct text){plan->needs[i].name, strcspn(plan->needs[i].name, ":")});
    systems[plan->count] = must_strdup("spans");
    const char *nearest = config_nearest(word, (const char *const *)systems);
    char *copy = nearest && strcmp(nearest, word) != 0 ? must_strdup(nearest) : NULL;
    for (char **system = systems; *system; system++)
        free(*system);
    free(systems);
    free(word);
    return copy;
}

static bool refuse_event(const struct tracing_plan *plan, const char *pattern, struct error *error)
{
    struct suggestions suggestions = find_suggestions(plan, pattern);
    char *system = nearest_system(plan, pattern);
    struct buffer advice = {0};

    for (size_t i = 0; i < suggestions.count; i++)
        buffer_format(&advice, "%s%s%s", i ? " or " : "did you mean ", suggestions.names[i],
                      i + 1 == suggestions.count ? "?" : "");
    if (suggestions.count == 0 && system)
        buffer_format(&advice, "is its module loaded, or did you mean %s:%s?", system,
                      strchr(pattern, ':') ? event_part(pattern) : "*");
    else if (suggestions.count == 0)
        buffer_format(&advice, "is its module loaded? tracefs lists them in available_events");
    error_set(error, "no kernel event matches '%.100s'; %s", pattern, buffer_string(&advice));
    buffer_free(&advice);
    free(system);
    return false;
}

static bool refuse_rule(const struct pairing_rules *rules, const char *pattern, struct error *error)
{
    struct buffer known = {0};
    const char *name;

    for (size_t i = 0; (name = pairing_rule_name(rules, i)); i++)
        buffer_format(&known, " %s", name);
    error_set(error, "no pairing rule matches '%.100s'; there are%s", pattern,
              buffer_string(&known));
    buffer_free(&known);
    return false;
}

bool plan_check(const struct tracing_plan *plan, const struct pairing_rules *rules,
                const char *pattern, struct error *error)
{
    const char *rule = after_prefix(pattern, SPANS_PREFIX);

    if (rule)
        return pairing_rules_named(rules, rule) || refuse_rule(rules, pattern, error);
    for (size_t i = 0; i < plan->count; i++)
        if (matches(pattern, plan->needs[i].name))
            return true;
    return refuse_event(plan, pattern, error);
}

static uint64_t rules_of(const struct kernel_settings *settings,
                         const struct trace_request *request)
{
    const char *glob = after_prefix(request->pattern, SPANS_PREFIX);

    if (strcmp(request->pattern, "*:*") == 0 && request->action == CONTROL_DISABLE)
        return EVERY_RULE;
    return glob ? pairing_rules_named(settings->rules, glob) : 0;
}

static void use_events(struct tracing_plan *plan, const struct trace_request *request)
{
    static const enum use uses[] = {
        [CONTROL_ENABLE] = USE_POINT, [CONTROL_DISABLE] = USE_NONE, [CONTROL_COUNT] = USE_COUNT};

    for (size_t i = 0; i < plan->count; i++)
        if (matches(request->pattern, plan->needs[i].name))
            plan->uses[i] = uses[request->action];
}

static void count_prerequisites(struct tracing_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        const char *needed = plan_traces(plan, i) ? usdt_prerequisite(plan->needs[i].name) : NULL;
        for (size_t j = 0; needed && j < plan->count; j++)
            if (strcmp(plan->needs[j].name, needed) == 0 && !plan_traces(plan, j))
                plan->uses[j] = USE_COUNT;
    }
}

static bool check_request(const struct tracing_plan *plan, const struct kernel_settings *settings,
                          const struct trace_request *request, uint64_t wanted, struct error *error)
{
    uint64_t rules = rules_of(settings, request);

    if (request->action == CONTROL_DISABLE)
        return true;
    if (rules && request->action == CONTROL_COUNT)
        return error_set(error, "%s: spans cannot be counted without being kept", request->pattern);
    if ((rules & wanted) && !(rules & plan->rules))
        return error_set(error, "this kernel has no events for %s; is their module loaded?",
                         request->pattern);
    return plan_check(plan, settings->rules, request->pattern, error);
}

bool plan_apply(struct tracing_plan *plan, const struct kernel_settings *settings,
                const struct trace_requests *requests, struct error *error)
{
    const struct trace_request *last = requests->all + requests->count;
    uint64_t wanted = 0, refused = 0;

    for (const struct trace_request *request = requests->all; request < last; request++) {
        uint64_t rules = rules_of(settings, request);
        bool enables = request->action == CONTROL_ENABLE;
        wanted = enables ? wanted | rules : wanted & ~rules;
        if (after_prefix(request->pattern, SPANS_PREFIX))
            refused = enables ? refused & ~rules : refused | rules;
        use_events(plan, request);
    }
    for (size_t i = 0; i < plan->count; i++)
        plan->needs[i].asked = plan->uses[i] == USE_POINT;
    plan->rules = pairing_select(settings->rules, wanted, settings->pairing ? ~refused : 0,
                                 plan->needs, plan->count);
    count_prerequisites(plan);
    for (const struct trace_request *request = requests->all; request < last; request++)
        if (!check_request(plan, settings, request, wanted, error))
            return false;
    return true;
}
