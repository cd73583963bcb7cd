/*
 * Applies the rules. All steps see the spans that were open before the point came, so the order of
 * the rules does not matter; within a rule, the first step that acts on a key has the last word.
 */
#include "metrics/pairing/pairing.h"

#include "metrics/pairing/open_spans.h"
#include "metrics/pairing/tasks.h"
#include "metrics/util/table.h"

#include <stdlib.h>

/* A step that is for events of some name. */
struct event_binding {
    const struct pairing_rule *rule;
    const struct step *step;
    uint64_t bit;
    struct text star;
};

typedef ARRAY_OF(struct event_binding) bindings;

struct pairing {
    const struct pairing_rules *rules;
    struct tasks *tasks;
    struct pairing_options options;
    struct table kinds; /* the bindings for each name */
    struct open_spans open;
    struct interrupts interrupts;
    uint64_t serial, span_count;
    uint64_t rules_with_ends;
    struct buffer key, scratch, added, merged;
};

/* One step being tried on one point. */
struct attempt {
    const struct pairing_rule *rule;
    const struct step *step;
    struct template_scope scope;
    uint64_t hash;
    struct open_span *first; /* with that hash */
};

struct pairing *pairing_new(const struct pairing_rules *rules, struct tasks *tasks,
                            const struct pairing_options *options)
{
    struct pairing *pairing = must_calloc(1, sizeof *pairing);

    pairing->rules = rules;
    pairing->tasks = tasks;
    pairing->kinds.value_size = sizeof(bindings);
    pairing->options = *options;
    pairing->rules_with_ends = options->ends_are_traced ? EVERY_RULE : 0;
    return pairing;
}

void pairing_free(struct pairing *pairing)
{
    if (!pairing)
        return;
    open_spans_free(&pairing->open);
    table_clear(&pairing->interrupts.by_cpu);
    for (uint32_t i = 0; i < table_limit(&pairing->kinds); i++)
        free(((bindings *)table_value(&pairing->kinds, i))->items);
    table_clear(&pairing->kinds);
    buffer_free(&pairing->key);
    buffer_free(&pairing->scratch);
    buffer_free(&pairing->added);
    buffer_free(&pairing->merged);
    free(pairing);
}

static uint64_t bit_of(const struct pairing *pairing, const struct pairing_rule *rule)
{
    return UINT64_C(1) << (rule - pairing->rules->all);
}

static const bindings *bindings_for(struct pairing *pairing, struct text name)
{
    const struct pairing_rules *rules = pairing->rules;
    bool is_new;
    uint32_t id = table_add(&pairing->kinds, name, &is_new);
    bindings *found = table_value(&pairing->kinds, id);

    for (const struct pairing_rule *rule = rules->all; is_new && rule < rules->all + rules->count;
         rule++) {
        for (size_t i = 0; i < rule->step_count; i++) {
            struct event_binding binding = {rule, &rule->steps[i], bit_of(pairing, rule), {0}};
            if (step_matches(binding.step, table_key(&pairing->kinds, id), &binding.star))
                *ARRAY_PUSH(*found) = binding;
        }
    }
    return found;
}

static void end_span(struct pairing *pairing, struct open_span *span, int64_t time,
                     enum span_state state)
{
    struct event_head *head = &span->event.head;

    open_spans_end(&pairing->open, span);
    span->touched_by = pairing->serial;
    head->duration = max_i64(0, wrapping_sub(time, head->time));
    head->state = state;
    if (state == SPAN_DONE || span->shown ||
        (pairing->rules_with_ends & bit_of(pairing, span->rule)))
        pairing->options.take(pairing->options.context, &span->event, span->shown);
}

static bool has_name_in(const struct open_span *span, const char *names)
{
    struct text name = span->event.name;

    /* The end of every system call asks, and list_take() would cost a tenth of the pairing. */
    for (const char *end; *names; names = end + (*end == ',')) {
        end = strchrnul(names, ',');
        if ((size_t)(end - names) == name.length && !memcmp(names, name.data, name.length))
            return true;
    }
    return false;
}

static enum span_state state_after(const struct step *step, const struct open_span *span)
{
    return !step->finishes || has_name_in(span, step->finishes) ? SPAN_DONE : SPAN_UNFINISHED;
}

/* A span of any rule that was open under the key before this point, and has one of the names. */
static const struct open_span *find_named(const struct pairing *pairing,
                                          const struct attempt *attempt, const char *names)
{
    for (const struct open_span *span = attempt->first; span;
         span = open_spans_next(&pairing->open, span))
        if (span->started_by != pairing->serial && open_span_has_key(span, attempt->scope.key) &&
            has_name_in(span, names))
            return span;
    return NULL;
}

/* The rule's span under the key: one that this point has touched, or else the next to end. */
static struct open_span *find_own(const struct pairing *pairing, struct open_span *span,
                                  const struct pairing_rule *rule, struct text key)
{
    struct open_span *found = NULL;

    for (; span; span = open_spans_next(&pairing->open, span)) {
        if (span->rule != rule || !open_span_has_key(span, key))
            continue;
        if (span->touched_by == pairing->serial || rule->overlap != OVERLAP_QUEUE)
            return span;
        found = span;
    }
    return found;
}

/* In a stack, the newest span of the rule under the key that has not ended, and has that name if
 * one is given. */
static struct open_span *find_stacked(const struct pairing *pairing, const struct attempt *attempt,
                                      struct text name)
{
    struct open_span *span = attempt->first;

    while (span && (span->ended || span->rule != attempt->rule ||
                    !open_span_has_key(span, attempt->scope.key) ||
                    (name.length && !text_equal(name, span->event.name))))
        span = open_spans_next(&pairing->open, span);
    return span;
}

/* What was started inside `outer`, or with NULL anything, has been left without its end. */
static void unwind(struct pairing *pairing, const struct attempt *attempt,
                   const struct open_span *outer)
{
    for (struct open_span *span; (span = find_stacked(pairing, attempt, TEXT(""))) != outer;)
        end_span(pairing, span, attempt->scope.point->head.time, SPAN_UNFINISHED);
}

static bool meets_condition(struct pairing *pairing, const struct attempt *attempt)
{
    struct event point = *attempt->scope.point;

    if (attempt->scope.open) {
        struct field field;
        pairing->merged.length = 0;
        buffer_add_text(&pairing->merged, point.fields);
        for (struct text rest = attempt->scope.open->fields; fields_next(&rest, &field);) {
            pairing->scratch.length = 0;
            buffer_add_text(&pairing->scratch, TEXT("open."));
            buffer_add_text(&pairing->scratch, field.key);
            field.key = buffer_text(&pairing->scratch);
            fields_add(&pairing->merged, &field);
        }
        point.fields = buffer_text(&pairing->merged);
    }
    return filter_test(attempt->step->condition, &point, TEXT("")) == VERDICT_YES;
}

static const struct template *setting(const struct attempt *attempt, enum setting which)
{
    return attempt->step->settings[which] ?: attempt->rule->settings[which];
}

static bool number_setting(struct pairing *pairing, const struct attempt *attempt,
                           enum setting which, int32_t *number)
{
    const struct template *template = setting(attempt, which);
    struct field value;

    if (!template || !template_value(template, &attempt->scope, &pairing->scratch, &value) ||
        value.type != FIELD_INT)
        return false;
    *number = (int32_t)value.integer;
    return true;
}

static void add_unless_there(struct buffer *fields, const struct field *field)
{
    struct field earlier;

    if (!fields_find(buffer_text(fields), field->key, &earlier))
        fields_add(fields, field);
}

static void assign(struct pairing *pairing, const struct attempt *attempt,
                   const struct assignment *assignment, struct buffer *fields)
{
    for (struct field value; assignment; assignment = assignment->next) {
        if (!template_value(assignment->value, &attempt->scope, &pairing->scratch, &value))
            continue;
        value.key = text_of(assignment->key);
        add_unless_there(fields, &value);
    }
}

static uint64_t bit_of_key(struct text key)
{
    return UINT64_C(1) << (key.length ? (key.length * 7 + (uint8_t)key.data[0]) % 64 : 0);
}

static void copy_fields(const struct attempt *attempt, struct buffer *fields)
{
    uint64_t keys = 0; /* most are then known to be new without a search */
    struct field field;

    if (!attempt->rule->copies_fields || attempt->step->incidental)
        return;
    for (struct text rest = buffer_text(fields); fields_next(&rest, &field);)
        keys |= bit_of_key(field.key);
    for (struct text rest = attempt->scope.point->fields; fields_next(&rest, &field);)
        (keys & bit_of_key(field.key) ? add_unless_there : fields_add)(fields, &field);
}

static uint64_t parent_of(struct pairing *pairing, const struct attempt *attempt,
                          const struct open_span *outer)
{
    const struct template *template = setting(attempt, SETTING_PARENT);
    struct buffer *key = &pairing->scratch;

    key->length = 0;
    if (template && template_expand(template, &attempt->scope, key))
        outer = find_own(pairing, open_spans_with_hash(&pairing->open, text_hash(buffer_text(key))),
                         attempt->rule, buffer_text(key));
    else if (attempt->rule->overlap == OVERLAP_STACK)
        outer = find_stacked(pairing, attempt, TEXT(""));
    else if (attempt->rule->overlap != OVERLAP_NEST)
        return 0;
    return outer ? outer->event.head.id : 0;
}

static uint64_t next_id(struct pairing *pairing)
{
    /* An odd factor gives each count an id of its own. */
    uint64_t id = pairing->options.seed + ++pairing->span_count * UINT64_C(0x9e3779b97f4a7c15);

    return id ? id : next_id(pairing);
}

static void describe(struct pairing *pairing, const struct attempt *attempt, struct open_span *span,
                     const struct task *task)
{
    struct field lane = {.key = TEXT("lane"), .type = FIELD_STRING}, earlier;

    template_expand(setting(attempt, SETTING_NAME), &attempt->scope, &span->name);
    assign(pairing, attempt, attempt->step->assignments, &span->fields);
    assign(pairing, attempt, attempt->rule->assignments, &span->fields);
    pairing->scratch.length = 0;
    template_expand(setting(attempt, SETTING_LANE), &attempt->scope, &pairing->scratch);
    lane.string = buffer_text(&pairing->scratch);
    add_unless_there(&span->fields, &lane);
    if (*task->name && !fields_find(buffer_text(&span->fields), TEXT("process"), &earlier))
        fields_add_string(&span->fields, TEXT("process"), text_of(task->name));
    copy_fields(attempt, &span->fields);

    struct text name = event_clean_name(buffer_text(&span->name), &pairing->scratch);
    if (name.data != span->name.data) {
        span->name.length = 0;
        buffer_add_text(&span->name, name);
    }
    span->event.name = buffer_text(&span->name);
    span->event.fields = buffer_text(&span->fields);
}

static bool may_start(struct pairing *pairing, const struct pairing_rule *rule, int32_t tid)
{
    return tid == 0 || (tasks_is_of_interest(pairing->tasks, tid) &&
                        (rule->threads || tasks_get(pairing->tasks, tid)->pid == tid));
}

static bool start_span(struct pairing *pairing, const struct attempt *attempt,
                       struct open_span *own)
{
    const struct event_head *point = &attempt->scope.point->head;
    enum overlap overlap = attempt->rule->overlap;
    int32_t tid = 0;

    number_setting(pairing, attempt, SETTING_TID, &tid);
    if (own && (overlap == OVERLAP_FOLLOW || overlap == OVERLAP_REPLACE))
        end_span(pairing, own, point->time,
                 overlap == OVERLAP_FOLLOW ? state_after(attempt->step, own) : SPAN_UNFINISHED);
    if (!may_start(pairing, attempt->rule, tid))
        return own && own->ended;

    uint64_t parent = parent_of(pairing, attempt, own);
    const struct task *task = tasks_get(pairing->tasks, tid);
    struct open_span *span = open_spans_add(&pairing->open, attempt->scope.key, attempt->hash);
    span->rule = attempt->rule;
    span->started_by = span->touched_by = pairing->serial;
    span->shown = false;
    span->event.head = (struct event_head){
        .time = point->time,
        .id = next_id(pairing),
        .parent = parent,
        .clock = point->clock,
        .pid = task->pid,
        .tid = tid,
        .uid = point->uid,
        .audience = point->audience,
        .type = EVENT_SPAN,
        .source = point->source,
        .state = SPAN_RUNNING,
    };
    describe(pairing, attempt, span, task);
    return true;
}

/* What a step assigns replaces what the span has; what it only copies does not. */
static void amend_span(struct pairing *pairing, const struct attempt *attempt,
                       struct open_span *span)
{
    if (attempt->step->assignments) {
        struct buffer old = span->fields;
        pairing->added.length = pairing->merged.length = 0;
        assign(pairing, attempt, attempt->step->assignments, &pairing->added);
        fields_merge(&pairing->merged, buffer_text(&old), buffer_text(&pairing->added));
        span->fields = pairing->merged;
        pairing->merged = old;
    }
    copy_fields(attempt, &span->fields);
    span->event.fields = buffer_text(&span->fields);
    span->touched_by = pairing->serial;
    if (number_setting(pairing, attempt, SETTING_STATUS, &span->event.head.status))
        span->event.head.has_status = true;
}

/* Empty if the step gives none. */
static struct text name_in_stack(struct pairing *pairing, const struct attempt *attempt)
{
    pairing->added.length = 0;
    if (!template_expand(setting(attempt, SETTING_NAME), &attempt->scope, &pairing->added))
        return TEXT("");
    return event_clean_name(buffer_text(&pairing->added), &pairing->scratch);
}

static bool end_in_stack(struct pairing *pairing, const struct attempt *attempt)
{
    struct text name = name_in_stack(pairing, attempt);
    struct open_span *own = name.length ? find_stacked(pairing, attempt, name) : NULL;

    if (name.length && !own)
        return false;
    if (attempt->step->unwinds)
        unwind(pairing, attempt, own);
    if (own) {
        amend_span(pairing, attempt, own);
        end_span(pairing, own, attempt->scope.point->head.time, state_after(attempt->step, own));
    }
    return own || attempt->step->unwinds;
}

static bool try_step(struct pairing *pairing, struct attempt *attempt)
{
    const struct step *step = attempt->step;

    pairing->key.length = 0;
    if (!template_expand(setting(attempt, SETTING_KEY), &attempt->scope, &pairing->key))
        return false;
    attempt->scope.key = buffer_text(&pairing->key);
    attempt->hash = text_hash(attempt->scope.key);
    attempt->first = open_spans_with_hash(&pairing->open, attempt->hash);

    struct open_span *own = find_own(pairing, attempt->first, attempt->rule, attempt->scope.key);
    if (own ? own->touched_by == pairing->serial : step->action != STEP_START)
        return false;
    if (step->during) {
        const struct open_span *open = find_named(pairing, attempt, step->during);
        if (!open)
            return false;
        attempt->scope.open = &open->event;
    }
    if ((step->unless && find_named(pairing, attempt, step->unless)) ||
        (step->condition && !meets_condition(pairing, attempt)))
        return false;

    if (attempt->rule->overlap == OVERLAP_STACK && step->action == STEP_END)
        return end_in_stack(pairing, attempt);
    if (step->action == STEP_START)
        return start_span(pairing, attempt, own);
    amend_span(pairing, attempt, own);
    if (step->action == STEP_END)
        end_span(pairing, own, attempt->scope.point->head.time, state_after(step, own));
    return true;
}

bool pairing_add(struct pairing *pairing, const struct event *point, int cpu, uint64_t rules)
{
    const bindings *steps = bindings_for(pairing, point->name);
    bool acted = false;

    interrupts_learn(&pairing->interrupts, point, cpu);
    if (steps->count == 0)
        return false;
    pairing->serial++;
    struct text process = text_of(tasks_get(pairing->tasks, point->head.tid)->name);
    for (const struct event_binding *at = steps->items; at < steps->items + steps->count; at++) {
        if (!(rules & at->bit))
            continue;
        struct attempt attempt = {
            .rule = at->rule,
            .step = at->step,
            .scope = {.point = point,
                      .cpu = cpu,
                      .process = process,
                      .star = at->star,
                      .interrupts = &pairing->interrupts},
        };
        if (at->step->action == STEP_END && !at->step->incidental)
            pairing->rules_with_ends |= at->bit;
        acted |= try_step(pairing, &attempt);
    }
    open_spans_sweep(&pairing->open);
    while (pairing->open.by_hash.count > PAIRING_OPEN_MAX) {
        end_span(pairing, pairing->open.oldest, point->head.time, SPAN_UNFINISHED);
        open_spans_sweep(&pairing->open);
    }
    return acted;
}

void pairing_finish(struct pairing *pairing, int64_t time, uint64_t rules)
{
    for (struct open_span *span = pairing->open.oldest; span; span = span->newer)
        if (rules & bit_of(pairing, span->rule))
            end_span(pairing, span, time, SPAN_UNFINISHED);
    open_spans_sweep(&pairing->open);
}

void pairing_break(struct pairing *pairing, int64_t time)
{
    uint64_t rules = 0;

    for (size_t i = 0; i < pairing->rules->count; i++)
        if (!pairing->rules->all[i].lasting)
            rules |= UINT64_C(1) << i;
    pairing_finish(pairing, time, rules);
}

void pairing_show_running(struct pairing *pairing, int64_t time,
                          bool (*show)(void *context, const struct event *span))
{
    for (struct open_span *span;
         (span = pairing->open.first_unoffered) && span->event.head.time <= time;) {
        span->shown = show(pairing->options.context, &span->event);
        pairing->open.first_unoffered = span->newer;
    }
}
