#include "pmda/counters/hits.h"

#include "pmda/counters/registry.h"
#include "metrics/util/histogram.h"
#include "pmda/access/shares.h"
#include "metrics/util/hash_table.h"

#include <stdlib.h>

/* Gauges are kept as hits of no source. */
struct hit {
    struct hash_link link;
    struct hit *next;
    uint32_t uid;
    enum event_source source;
    struct text name; /* the end of `instance` */
    char *instance;
    uint64_t count, errors, time;
    uint32_t running;
    struct histogram *lengths; /* NULL until a span ends */
};

struct name_limit {
    size_t total, by_user[SHARE_COUNT];
};

struct hits {
    struct hash_table table;
    struct hit *all;
    struct hit *last; /* events come in runs of one name */
    struct name_limit counters, overflows, gauges;
    uint64_t lost[LOSS_CAUSE_COUNT], uncounted[LOSS_CAUSE_COUNT], lost_values;
};

struct hits *hits_new(void)
{
    struct hits *hits = must_calloc(1, sizeof *hits);

    hits_post(hits, METRIC_LOST_RECORDS);
    return hits;
}

void hits_free(struct hits *hits)
{
    for (struct hit *hit = hits->all, *next; hit; hit = next) {
        next = hit->next;
        registry_remove(hit->source == SOURCE_NONE ? INDOM_VALUE : INDOM_HITS, hit->instance);
        free(hit->instance);
        free(hit->lengths);
        free(hit);
    }
    hash_table_free(&hits->table);
    free(hits);
}

/* What may be made public of a name: no arguments, no assigned value, no directories. */
static struct text public_name(struct text name, char word[static HIT_NAME_LENGTH_MAX])
{
    size_t start = 0, end = 0;

    for (; end < name.length && name.data[end] != ' ' && name.data[end] != '='; end++)
        if (name.data[end] == '/')
            start = end + 1;
    /* The word may be half of a directory's name. */
    if (start == end || (start > 0 && memchr(name.data + end, '/', name.length - end)))
        return TEXT("_");
    name = text_cut((struct text){name.data + start, end - start}, HIT_NAME_LENGTH_MAX);
    for (size_t i = 0; i < name.length; i++) {
        char c = name.data[i];
        word[i] = c == '"' || c == '\\' || c == ',' ? '_' : c;
    }
    return (struct text){word, name.length};
}

static bool is_for(const struct hit *hit, uint32_t uid, enum event_source source, struct text name)
{
    return hit->uid == uid && hit->source == source && text_equal(hit->name, name);
}

/* Root is always let in, so that other users cannot use up the total first. */
static bool take_name(struct name_limit *limit, uint32_t uid)
{
    size_t *held = &limit->by_user[share_of(uid)];

    if (*held >= HIT_NAMES_PER_USER || (uid != 0 && limit->total >= HIT_NAMES_MAX))
        return false;
    ++*held;
    limit->total++;
    return true;
}

static struct hit *add(struct hits *hits, uint32_t uid, enum event_source source, struct text name)
{
    struct hit *hit = must_calloc(1, sizeof *hit);
    struct buffer instance = {0};

    if (uid == UID_UNKNOWN)
        buffer_add_text(&instance, TEXT("*:"));
    else
        buffer_format(&instance, "%u:", uid);
    if (source != SOURCE_NONE)
        buffer_format(&instance, "%s:", event_source_name(source));
    buffer_add_text(&instance, name);
    buffer_string(&instance);
    *hit = (struct hit){
        .next = hits->all,
        .uid = uid,
        .source = source,
        .name = text_after(buffer_text(&instance), instance.length - name.length),
        .instance = instance.data,
    };
    if (source != SOURCE_NONE)
        registry_post_int(METRIC_HITS_COUNT, hit->instance, 0);
    hits->all = hit;
    return hit;
}

/* NULL if the name is new, and `limit` has no room for it. */
static struct hit *find(struct hits *hits, uint32_t uid, enum event_source source, struct text name,
                        struct name_limit *limit)
{
    uint64_t hash = text_hash(name) + uid * UINT64_C(7) + source;
    struct hit *hit = NULL;

    while ((hit = hash_table_find(&hits->table, hash, hit)))
        if (is_for(hit, uid, source, name))
            return hit;
    bool is_last_resort = uid == UID_UNKNOWN && limit == &hits->overflows;
    if (!take_name(limit, uid) && !is_last_resort)
        return NULL;
    hit = add(hits, uid, source, name);
    hash_table_insert(&hits->table, &hit->link, hash);
    return hit;
}

struct hit *hits_find(struct hits *hits, uint32_t uid, enum event_source source, struct text name)
{
    char word[HIT_NAME_LENGTH_MAX];

    if (hits->last && is_for(hits->last, uid, source, name))
        return hits->last;
    struct hit *hit = find(hits, uid, source, public_name(name, word), &hits->counters);
    if (!hit) {
        hit = find(hits, uid, source, TEXT("(other)"), &hits->overflows);
        if (!hit)
            hit = find(hits, UID_UNKNOWN, source, TEXT("(other)"), &hits->overflows);
    }
    return hits->last = hit;
}

void hit_count_event(struct hit *hit, const struct event_head *head)
{
    hit->count++;
    hit->errors += (head->has_status && head->status != 0) || head->state == SPAN_UNFINISHED;
    if (head->type != EVENT_SPAN)
        return;
    hit->time += (uint64_t)head->duration;
    if (!hit->lengths)
        hit->lengths = must_calloc(1, sizeof *hit->lengths);
    histogram_add(hit->lengths, (uint64_t)head->duration);
}

void hit_count(struct hit *hit, uint64_t count)
{
    hit->count += count;
}

void hit_count_running(struct hit *hit, int change)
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
    struct text shown = public_name(name, word);

    /* Counts may be summed, but one gauge must not overwrite another. */
    if (!text_equal(shown, name)) {
        snprintf(marked, sizeof marked, "%.*s~%06x", TEXT_ARGS(shown),
                 (unsigned)(text_hash(name) & 0xffffff));
        shown = text_of(marked);
    }
    struct hit *gauge = find(hits, uid, SOURCE_NONE, shown, &hits->gauges);

    if (gauge)
        registry_post_double(METRIC_VALUE, gauge->instance, value);
    else
        hits->lost_values++;
}

/* False if the hit has no such value. */
static bool value_of(const struct hit *hit, enum metric_id metric, uint64_t *value)
{
    switch (metric) {
    case METRIC_HITS_COUNT:
        *value = hit->count;
        return true;
    case METRIC_HITS_ERRORS:
        *value = hit->errors;
        return true;
    case METRIC_HITS_TIME:
        *value = hit->time;
        return true;
    case METRIC_HITS_RUNNING:
        *value = hit->running;
        return true;
    default:
        if (!hit->lengths)
            return false;
        *value = metric == METRIC_HITS_P50   ? histogram_percentile(hit->lengths, 50)
                 : metric == METRIC_HITS_P90 ? histogram_percentile(hit->lengths, 90)
                 : metric == METRIC_HITS_P99 ? histogram_percentile(hit->lengths, 99)
                                             : hit->lengths->longest;
        return true;
    }
}

static void post_losses(const struct hits *hits)
{
    uint64_t total = 0;

    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        char instance[32];
        if (cause == LOSS_GAP || cause == LOSS_ARCHIVE_DAMAGED)
            continue; /* only clients find these */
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

void hits_post(const struct hits *hits, enum metric_id metric)
{
    uint64_t value;

    if (catalog_metrics[metric].cluster == catalog_metrics[METRIC_LOST_TOTAL].cluster)
        post_losses(hits);
    if (catalog_metrics[metric].indom != INDOM_HITS)
        return;
    for (const struct hit *hit = hits->all; hit; hit = hit->next)
        if (hit->source != SOURCE_NONE && value_of(hit, metric, &value))
            registry_post_int(metric, hit->instance, (int64_t)value);
}
