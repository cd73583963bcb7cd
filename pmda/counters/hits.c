#include "pmda/counters/hits.h"

#include "metrics/util/hash_table.h"

#include "metrics/util/histogram.h"
#include "pmda/counters/user_slot.h"

/* The recent window moves on by one of its parts at a time. */
enum {
    RECENT_PARTS = 4
};

/* Of the runs of one job, or the sum or the most of several jobs. */
struct job_counters {
    bool has_run;
    uint32_t failing;
    uint64_t failures, length, age;
};

/* A gauge is one of these with no source. */
struct hit_counter {
    struct hash_link link;
    struct counter_owner owner;
    struct text name; /* the end of `instance` */
    uint64_t count, errors, time;
    struct histogram lengths, recent[RECENT_PARTS]; /* the latest part first */
    struct job_counters job;
    double value;
    char *instance;
    int number;
    uint32_t running;
};

struct name_limit {
    size_t total, by_user[USER_SLOT_COUNT];
};

struct hits {
    struct hash_table table;
    struct table numbers;
    ARRAY_OF(struct hit_counter *) all;
    struct hit_counter *last;                    /* events come in runs of one name */
    struct hit_counter *of_nobody[SOURCE_COUNT]; /* for users who find no room at all */
    struct name_limit counters, overflows, gauges;
    uint64_t lost[LOSS_CAUSE_COUNT], uncounted[LOSS_CAUSE_COUNT], lost_values;
    int64_t part_began; /* raw time */
};

#define OTHER TEXT("(other)")

static struct hit_counter *add(struct hits *hits, struct counter_owner owner)
{
    struct hit_counter *hit = must_calloc(1, sizeof *hit);
    struct buffer instance = {0};

    if (owner.uid == UID_UNKNOWN)
        buffer_add_text(&instance, TEXT("*:"));
    else
        buffer_format(&instance, "%u:", owner.uid);
    if (owner.source != SOURCE_NONE)
        buffer_format(&instance, "%s:", event_source_name(owner.source));
    buffer_add_text(&instance, owner.name);
    hit->number = instance_take_number(&hits->numbers, buffer_string(&instance));
    hit->instance = instance.data;
    hit->name = owner.name =
        text_after(buffer_text(&instance), instance.length - owner.name.length);
    hit->owner = owner;
    return *ARRAY_PUSH(hits->all) = hit;
}

struct hits *hits_new(void)
{
    struct hits *hits = must_calloc(1, sizeof *hits);

    for (enum event_source source = SOURCE_NONE + 1; source < SOURCE_COUNT; source++)
        hits->of_nobody[source] = add(hits, (struct counter_owner){source, UID_UNKNOWN, 0, OTHER});
    hits_post_losses(hits);
    return hits;
}

void hits_free(struct hits *hits)
{
    for (size_t i = 0; i < hits->all.count; i++) {
        free(hits->all.items[i]->instance);
        histogram_clear(&hits->all.items[i]->lengths);
        for (size_t part = 0; part < RECENT_PARTS; part++)
            histogram_clear(&hits->all.items[i]->recent[part]);
        free(hits->all.items[i]);
    }
    free(hits->all.items);
    table_clear(&hits->numbers);
    hash_table_free(&hits->table);
    free(hits);
}

/* A name without arguments, assigned value or directories, which may be secret and vary a lot. */
static struct text first_word(struct text name, char word[static HIT_NAME_LENGTH_MAX])
{
    /* The bytes that end the word, end a directory, and trouble PCP's tools. */
    static const char roles[256] = {
        [' '] = ' ', ['='] = ' ', ['/'] = '/', ['"'] = '_', ['\\'] = '_', [','] = '_'};
    size_t start = 0, end = 0;
    bool is_clean = true;

    for (; end < name.length; end++) {
        char role = roles[(uint8_t)name.data[end]];
        if (!role)
            continue;
        if (role == ' ')
            break;
        if (role == '/')
            start = end + 1;
        else
            is_clean = false;
    }
    /* The word may be half of a directory's name. */
    if (start == end || (start > 0 && memchr(name.data + end, '/', name.length - end)))
        return TEXT("_");
    name = text_cut((struct text){name.data + start, end - start}, HIT_NAME_LENGTH_MAX);
    if (is_clean)
        return name;
    for (size_t i = 0; i < name.length; i++)
        word[i] = roles[(uint8_t)name.data[i]] ? '_' : name.data[i];
    return (struct text){word, name.length};
}

static bool is_for(const struct hit_counter *hit, const struct event_head *head, struct text name)
{
    return hit->owner.uid == head->uid && hit->owner.source == head->source &&
           text_equal(hit->name, name);
}

/* Root is always let in, so that other users cannot use up the total first. */
static bool take_name(struct name_limit *limit, uint32_t uid)
{
    size_t *held = &limit->by_user[user_slot(uid)];

    if (*held >= HIT_NAMES_PER_USER || (uid != 0 && limit->total >= HIT_NAMES_MAX))
        return false;
    ++*held;
    limit->total++;
    return true;
}

/* NULL if the name is new, and `limit` has no room for it. */
static struct hit_counter *find(struct hits *hits, const struct event_head *head, struct text name,
                                struct name_limit *limit)
{
    uint64_t hash = text_hash(name) + head->uid * UINT64_C(7) + head->source;
    struct hit_counter *hit = NULL;

    while ((hit = hash_table_find(&hits->table, hash, hit)))
        if (is_for(hit, head, name))
            return hit;
    if (!take_name(limit, head->uid))
        return NULL;
    hit = add(hits, (struct counter_owner){head->source, head->uid, head->audience, name});
    hash_table_insert(&hits->table, &hit->link, hash);
    return hit;
}

static struct hit_counter *look_up(struct hits *hits, const struct event *event)
{
    char word[HIT_NAME_LENGTH_MAX];
    const struct event_head *head = &event->head;
    struct hit_counter *hit = find(hits, head, first_word(event->name, word), &hits->counters);

    if (!hit && !(hit = find(hits, head, OTHER, &hits->overflows)))
        hit = hits->of_nobody[head->source];
    /* An access rule must not be tested against a name that only some of the events had. */
    if (!text_equal(hit->name, event->name))
        hit->owner.name.length = 0;
    return hit;
}

struct hit_counter *hits_find(struct hits *hits, const struct event *event)
{
    if (!hits->last || !is_for(hits->last, &event->head, event->name))
        hits->last = look_up(hits, event);
    /* Two logs may give their events one name, and then neither's readers may see the sum. */
    if (hits->last->owner.audience != event->head.audience)
        hits->last->owner.audience = 0;
    return hits->last;
}

void hit_count_event(struct hit_counter *hit, const struct event_head *head)
{
    bool has_failed = (head->has_status && head->status != 0) || head->state == SPAN_UNFINISHED;

    hit->count++;
    hit->errors += has_failed;
    if (head->type != EVENT_SPAN)
        return;
    hit->time += (uint64_t)head->duration;
    histogram_add(&hit->lengths, (uint64_t)head->duration);
    histogram_add(hit->recent, (uint64_t)head->duration);
    if (span_is_job(head))
        hit->job = (struct job_counters){.has_run = true,
                                         .failing = has_failed,
                                         .failures = hit->job.failures + has_failed,
                                         .length = (uint64_t)head->duration};
}

void hit_set_job_age(struct hit_counter *hit, int64_t age)
{
    hit->job.has_run = true;
    hit->job.age = (uint64_t)age;
}

void hits_move_window(struct hits *hits, int64_t now, int64_t window)
{
    int64_t part = window / RECENT_PARTS;

    if (now - hits->part_began < part)
        return;
    int64_t steps = (now - hits->part_began) / part;
    hits->part_began += steps * part;
    for (size_t i = 0; i < hits->all.count; i++) {
        struct histogram *recent = hits->all.items[i]->recent;
        for (int64_t step = 0; step < min_i64(steps, RECENT_PARTS); step++) {
            histogram_clear(&recent[RECENT_PARTS - 1]);
            memmove(recent + 1, recent, (RECENT_PARTS - 1) * sizeof *recent);
            recent[0] = (struct histogram){0};
        }
    }
}

void hit_count(struct hit_counter *hit, uint64_t count)
{
    hit->count += count;
}

void hit_count_running(struct hit_counter *hit, int change)
{
    hit->running += (uint32_t)change;
}

void hits_count_loss(struct hits *hits, enum loss_cause cause, int64_t count)
{
    if (count < 0)
        hits->uncounted[cause]++;
    else
        hits->lost[cause] += (uint64_t)count;
}

void hits_set_value(struct hits *hits, uint32_t uid, struct text name, double value)
{
    char word[HIT_NAME_LENGTH_MAX], marked[HIT_NAME_LENGTH_MAX + 8];
    struct text shown = first_word(name, word);
    bool is_shortened = !text_equal(shown, name);

    /* Counts may be summed, but one gauge must not overwrite another. */
    if (is_shortened) {
        snprintf(marked, sizeof marked, "%.*s~%06x", TEXT_ARGS(shown),
                 (unsigned)(text_hash(name) & 0xffffff));
        shown = text_of(marked);
    }
    struct hit_counter *gauge = find(hits, &(struct event_head){.uid = uid}, shown, &hits->gauges);

    if (!gauge) {
        hits->lost_values++;
        return;
    }
    gauge->value = value;
    if (is_shortened)
        gauge->owner.name.length = 0;
}

/* False if there are none. A `percent` of 0 asks for the longest. */
static bool read_lengths(const struct histogram *parts, size_t count, unsigned percent,
                         pmAtomValue *value)
{
    struct histogram sum = {0};

    for (size_t i = 0; i < count; i++)
        histogram_merge(&sum, &parts[i]);
    bool has_any = sum.count > 0;
    value->ull = percent ? histogram_percentile(&sum, percent) : sum.longest;
    histogram_clear(&sum);
    return has_any;
}

/* False if the counter has no value of the metric. */
static bool read_value(const struct hit_counter *hit, enum metric_id metric, pmAtomValue *value)
{
    static const unsigned char percents[METRIC_COUNT] = {
        [METRIC_HITS_P50] = 50,        [METRIC_HITS_P90] = 90,        [METRIC_HITS_P99] = 99,
        [METRIC_HITS_RECENT_P50] = 50, [METRIC_HITS_RECENT_P90] = 90, [METRIC_HITS_RECENT_P99] = 99,
    };

    switch (metric) {
    case METRIC_VALUE:
        value->d = hit->value;
        return true;
    case METRIC_HITS_COUNT:
        value->ull = hit->count;
        return true;
    case METRIC_HITS_ERRORS:
        value->ull = hit->errors;
        return true;
    case METRIC_HITS_TIME:
        value->ull = hit->time;
        return true;
    case METRIC_HITS_RUNNING:
        value->ul = hit->running;
        return true;
    case METRIC_JOB_FAILING:
        value->ul = hit->job.failing;
        return hit->job.has_run;
    case METRIC_JOB_FAILURES:
        value->ull = hit->job.failures;
        return hit->job.has_run;
    case METRIC_JOB_LENGTH:
        value->ull = hit->job.length;
        return hit->job.has_run;
    case METRIC_JOB_AGE:
        value->ull = hit->job.age;
        return hit->job.has_run;
    case METRIC_HITS_P50 ... METRIC_HITS_MAX:
        return read_lengths(&hit->lengths, 1, percents[metric], value);
    default:
        return read_lengths(hit->recent, RECENT_PARTS, percents[metric], value);
    }
}

static void visit(const struct hit_counter *hit, const struct counter_query *query)
{
    struct metric_instance instance = {hit->number, hit->instance, {0}};

    if (read_value(hit, query->metric ? catalog_id(query->metric) : METRIC_HITS_COUNT,
                   &instance.value))
        query->visit(query->context, &instance);
}

static void add_hidden(struct hit_counter *total, const struct hit_counter *hit)
{
    total->count += hit->count;
    total->errors += hit->errors;
    total->time += hit->time;
    total->running += hit->running;
    total->job.has_run |= hit->job.has_run;
    total->job.failing += hit->job.failing;
    total->job.failures += hit->job.failures;
    total->job.length = hit->job.length > total->job.length ? hit->job.length : total->job.length;
    total->job.age = hit->job.age > total->job.age ? hit->job.age : total->job.age;
}

void hits_visit(const struct hits *hits, const struct counter_query *query)
{
    struct hit_counter hidden[SOURCE_COUNT] = {0};

    for (size_t i = 0; i < hits->all.count; i++) {
        const struct hit_counter *hit = hits->all.items[i];
        enum event_source source = hit->owner.source;
        if ((source == SOURCE_NONE) != (query->indom == INDOM_VALUE))
            continue;
        if (hit != hits->of_nobody[source] && query->may_see(query->client, &hit->owner))
            visit(hit, query);
        else
            add_hidden(&hidden[source], hit);
    }
    for (enum event_source source = SOURCE_NONE + 1; source < SOURCE_COUNT; source++) {
        hidden[source].number = hits->of_nobody[source]->number;
        hidden[source].instance = hits->of_nobody[source]->instance;
        if (hidden[source].count > 0 || hidden[source].running > 0)
            visit(&hidden[source], query);
    }
}

void hits_post_losses(const struct hits *hits)
{
    uint64_t total = 0;

    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        char instance[32];
        /* Some causes are found only by clients, so these are listed once they have occurred. */
        if ((cause == LOSS_GAP || cause >= LOSS_ARCHIVE_DAMAGED) && !hits->lost[cause] &&
            !hits->uncounted[cause])
            continue;
        snprintf(instance, sizeof instance, "%s", loss_cause_name(cause));
        for (char *space; (space = strchr(instance, ' '));)
            *space = '_';
        registry_post_int(METRIC_LOST_RECORDS, instance, (int64_t)hits->lost[cause]);
        registry_post_int(METRIC_LOST_UNCOUNTED, instance, (int64_t)hits->uncounted[cause]);
        total += hits->lost[cause];
    }
    registry_post_int(METRIC_LOST_TOTAL, NULL, (int64_t)total);
    registry_post_int(METRIC_LOST_VALUES, NULL, (int64_t)hits->lost_values);
}
