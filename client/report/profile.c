#include "client/report/profile.h"

/* A span whose descendants are still being counted. */
struct open_span {
    const struct job_span *span;
    struct entry *entries[BY_PATH];
};

void profile_add_host(struct profile *profile, const char *name)
{
    *ARRAY_PUSH(profile->hosts) = must_strdup(name);
    *ARRAY_PUSH(profile->breakdowns) = NULL;
}

void profile_add(struct profile *profile, const struct feed_item *item)
{
    if (item->type == FEED_SAMPLE)
        usage_log_add(&profile->usage, item->sample);
    if (item->type != FEED_EVENT)
        return;
    const struct event_head *head = &item->event->head;

    if (head->type == EVENT_LOSS) {
        profile->lost = wrapping_add(profile->lost, max_i64(head->count, 0));
        profile->uncounted_losses += head->count < 0;
    }
    job_add(&profile->job, item->host, item->event);
    if (head->source == SOURCE_KERNEL) {
        struct breakdown **breakdown = &profile->breakdowns.items[item->host];
        *breakdown = *breakdown ? *breakdown : breakdown_new();
        breakdown_add(*breakdown, item->event);
    }
}

static bool span_has_failed(const struct job_span *span)
{
    return (span->has_status && span->status != 0) || span->state == SPAN_UNFINISHED;
}

const char *span_file_name(const struct profile *profile, const struct job_span *span)
{
    const char *path = job_text(&profile->job, span->file), *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static bool belongs_in(enum ranking_kind kind, const struct job_span *span)
{
    switch (kind) {
    case BY_LINE:
        return span->line > 0;
    case BY_COMMAND:
        return !span->is_container && !span->is_grouping;
    case BY_FUNCTION:
        return span->is_container;
    case BY_FAILURE:
        return span_has_failed(span);
    default:
        return true;
    }
}

/* NULL if the ranking has no place for the span. */
static struct entry *entry_for(struct profile *profile, enum ranking_kind kind,
                               const struct job_span *span)
{
    struct ranking *ranking = &profile->rankings[kind];
    bool by_name = kind == BY_COMMAND || kind == BY_FUNCTION, added;
    const uint32_t key[] = {
        kind == BY_LINE ? 0 : span->name,
        by_name ? 0 : span->file,
        by_name ? 0 : (uint32_t)span->line,
        kind == BY_FAILURE ? (uint32_t)span->status : 0,
        kind == BY_FAILURE || kind == BY_PATH ? span->host : 0,
    };

    if (!belongs_in(kind, span))
        return NULL;
    ranking->table.value_size = sizeof(struct entry);
    struct entry *entry =
        table_value(&ranking->table, table_add(&ranking->table, KEY_OF(key), &added));
    if (added) {
        *entry = (struct entry){.example = span, .example_self = -1, .first = TIME_MAX};
        *ARRAY_PUSH(ranking->entries) = entry;
    }
    return entry;
}

static struct stretch stretch_of(const struct job_span *span, int64_t from, int64_t to)
{
    /* With children, there is no telling whose the time was. */
    bool cpu_is_own = span->cpu >= 0 && span->child_count == 0;

    return (struct stretch){span->host, wrapping_sub(from, span->shift),
                            wrapping_sub(to, span->shift),
                            cpu_is_own ? (double)span->cpu / (double)job_span_length(span) : -1};
}

/* What comes after `new_to` has been counted for another span that ran beside this one. */
static void add_usage(struct profile *profile, struct entry *entry, struct stretch stretch,
                      int64_t new_to)
{
    struct usage *usage = &entry->usage;

    usage_add_stretch(usage, &profile->usage, stretch.host, stretch.from, new_to);
    profile->has_counters |= usage->seconds[RESOURCE_CPU] > 0;
    if (stretch.own_cpu < 0)
        return;
    usage->amount[RESOURCE_OWN_CPU] +=
        stretch.own_cpu * (double)(stretch.to - stretch.from) / SECOND;
    usage->seconds[RESOURCE_OWN_CPU] += (double)(new_to - stretch.from) / SECOND;
}

static void add_self(void *context, uint32_t index, int64_t from, int64_t to)
{
    const struct open_span *open = context;

    (void)index;
    for (enum ranking_kind kind = 0; kind < BY_PATH; kind++)
        if (open->entries[kind])
            *ARRAY_PUSH(open->entries[kind]->stretches) = stretch_of(open->span, from, to);
}

static void add_states(struct entry *entry, const struct profile *profile,
                       const struct job_span *span)
{
    struct breakdown *breakdown = profile->breakdowns.items[span->host];
    int64_t times[THREAD_STATE_COUNT] = {[THREAD_UNKNOWN] = job_span_length(span)};

    if (breakdown) {
        struct event_head head = {.time = wrapping_sub(span->start, span->shift),
                                  .duration = job_span_length(span),
                                  .pid = span->pid,
                                  .tid = span->tid,
                                  .type = EVENT_SPAN,
                                  .source = span->source};
        entry->has_states |= breakdown_split(breakdown, &head, times);
    }
    for (enum thread_state state = 0; state < THREAD_STATE_COUNT; state++)
        entry->states[state] += times[state];
}

static void enter(struct profile *profile, struct entry *entry, const struct job_span *span)
{
    bool is_part = entry->outermost &&
                   (span->is_grouping || profile->job.spans.items[span->parent].is_grouping);

    entry->count += !is_part;
    entry->failures += !is_part && span_has_failed(span);
    if (entry->outermost)
        return;
    entry->outermost = span;
    entry->total += span->end - span->start;
    entry->longest = max_i64(entry->longest, span->end - span->start);
    entry->first = min_i64(entry->first, span->start);
    add_states(entry, profile, span);
}

/* As job_visit_self() gives them. */
static int by_host_and_last_first(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;

    return a->host != b->host ? ORDER(a->host, b->host) : ORDER(b->to, a->to);
}

static void leave(struct profile *profile, struct entry *entry)
{
    struct stretch counted = {.host = UINT32_MAX};
    int64_t self = 0;

    ARRAY_SORT(entry->stretches, by_host_and_last_first);
    for (size_t i = 0; i < entry->stretches.count; i++) {
        struct stretch stretch = entry->stretches.items[i];
        int64_t new_to = stretch.host == counted.host
                             ? max_i64(min_i64(stretch.to, counted.from), stretch.from)
                             : stretch.to;
        self += new_to - stretch.from;
        add_usage(profile, entry, stretch, new_to);
        if (new_to > stretch.from)
            counted = stretch;
    }
    entry->self += self;
    if (self > entry->example_self) {
        entry->example = entry->outermost;
        entry->example_self = self;
    }
    entry->outermost = NULL;
    entry->stretches.count = 0;
}

static void close_span(struct profile *profile, const struct open_span *open)
{
    for (enum ranking_kind kind = 0; kind < BY_PATH; kind++)
        if (open->entries[kind] && open->entries[kind]->outermost == open->span)
            leave(profile, open->entries[kind]);
}

static void count_spans(struct profile *profile)
{
    const struct job *job = &profile->job;
    ARRAY_OF(struct open_span) stack = {0};

    for (size_t i = 0; i < job->spans.count; i++) {
        struct open_span open = {.span = &job->spans.items[job->top_down[i]]};
        while (stack.count > 0 && ARRAY_LAST(stack).span - job->spans.items != open.span->parent)
            close_span(profile, &stack.items[--stack.count]);
        for (enum ranking_kind kind = 0; kind < BY_PATH; kind++)
            if ((open.entries[kind] = entry_for(profile, kind, open.span)))
                enter(profile, open.entries[kind], open.span);
        job_visit_self(job, job->top_down[i], add_self, &open);
        *ARRAY_PUSH(stack) = open;
        profile->range.start =
            i ? min_i64(profile->range.start, open.span->start) : open.span->start;
        profile->range.end = i ? max_i64(profile->range.end, open.span->end) : open.span->end;
    }
    while (stack.count > 0)
        close_span(profile, &stack.items[--stack.count]);
    free(stack.items);
}

static void add_critical(void *context, uint32_t index, int64_t from, int64_t to)
{
    struct profile *profile = context;
    const struct job_span *span = &profile->job.spans.items[index];

    for (enum ranking_kind kind = 0; kind < RANKING_COUNT; kind++) {
        struct entry *entry = entry_for(profile, kind, span);
        if (entry)
            entry->critical += to - from;
        if (entry && kind == BY_PATH) {
            entry->first = from;
            struct stretch stretch = stretch_of(span, from, to);
            add_usage(profile, entry, stretch, stretch.to);
        }
    }
    profile->path_length += to - from;
}

static int by_self(const void *left, const void *right)
{
    const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;

    return a->self != b->self ? ORDER(b->self, a->self) : ORDER(a->first, b->first);
}

static int by_time(const void *left, const void *right)
{
    return ORDER((*(struct entry *const *)left)->first, (*(struct entry *const *)right)->first);
}

static int by_total(const void *left, const void *right)
{
    const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;

    return a->total != b->total ? ORDER(b->total, a->total) : ORDER(a->first, b->first);
}

void profile_finish(struct profile *profile)
{
    job_link(&profile->job);
    usage_log_finish(&profile->usage);
    count_spans(profile);
    job_visit_critical_path(&profile->job, NO_SPAN, add_critical, profile);
    ARRAY_SORT(profile->rankings[BY_LINE].entries, by_self);
    ARRAY_SORT(profile->rankings[BY_COMMAND].entries, by_self);
    ARRAY_SORT(profile->rankings[BY_FUNCTION].entries, by_total);
    ARRAY_SORT(profile->rankings[BY_FAILURE].entries, by_total);
    ARRAY_SORT(profile->rankings[BY_PATH].entries, by_time);
}

void profile_free(struct profile *profile)
{
    for (enum ranking_kind kind = 0; kind < RANKING_COUNT; kind++) {
        for (size_t i = 0; i < profile->rankings[kind].entries.count; i++)
            free(profile->rankings[kind].entries.items[i]->stretches.items);
        free(profile->rankings[kind].entries.items);
        table_clear(&profile->rankings[kind].table);
    }
    for (size_t i = 0; i < profile->hosts.count; i++) {
        free(profile->hosts.items[i]);
        if (profile->breakdowns.items[i])
            breakdown_free(profile->breakdowns.items[i]);
    }
    free(profile->hosts.items);
    free(profile->breakdowns.items);
    usage_log_free(&profile->usage);
    job_free(&profile->job);
}
