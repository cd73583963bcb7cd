#include "pmda/counters/hits.h"

#include "metrics/util/histogram.h"
#include "pmda/counters/user_slot.h"

/* A gauge is one of these with no source. */
struct hit_counter {
    struct hash_link link;
    struct counter_owner owner;
    struct text name; /* the end of `instance` */
    uint64_t count, errors, time;
    struct histogram lengths;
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
    hit->count++;
    hit->errors += (head->has_status && head->status != 0) || head->state == SPAN_UNFINISHED;
    if (head->type != EVENT_SPAN)
        return;
    hit->time += (uint64_t)head->duration;
    histogram_add(&hit->lengths, (uint64_t)head->duration);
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

static void visit(const struct hit_counter *hit, const struct counter_query *query)
{
    struct metric_instance instance = {hit->number, hit->instance, {0}};
    enum metric_id metric = query->metric ? catalog_id(query->metric) : METRIC_HITS_COUNT;

    if (metric == METRIC_VALUE)
        instance.value.d = hit->value;
    else if (metric == METRIC_HITS_COUNT)
        instance.value.ull = hit->count;
    else if (metric == METRIC_HITS_ERRORS)
        instance.value.ull = hit->errors;
    else if (metric == METRIC_HITS_TIME)
        instance.value.ull = hit->time;
    else if (metric == METRIC_HITS_RUNNING)
        instance.value.ul = hit->running;
    else if (hit->lengths.count == 0)
        return;
    else if (metric == METRIC_HITS_MAX)
        instance.value.ull = hit->lengths.longest;
    else
        instance.value.ull = histogram_percentile(&hit->lengths, metric == METRIC_HITS_P50   ? 50
                                                                 : metric == METRIC_HITS_P90 ? 90
                                                                                             : 99);
    query->visit(query->context, &instance);
}

void hits_visit(const struct hits *hits, const struct counter_query *query)
{
    struct hit_counter hidden[SOURCE_COUNT] = {0};

    for (size_t i = 0; i < hits->all.count; i++) {
        const struct hit_counter *hit = hits->all.items[i];
        enum event_source source = hit->owner.source;
        if ((source == SOURCE_NONE) != (query->indom == INDOM_VALUE))
            continue;
        if (hit != hits->of_nobody[source] && query->may_see(query->client, &hit->owner)) {
            visit(hit, query);
            continue;
        }
        hidden[source].count += hit->count;
        hidden[source].errors += hit->errors;
        hidden[source].time += hit->time;
        hidden[source].running += hit->running;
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
