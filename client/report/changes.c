#include "client/report/changes.h"

#include "client/base/spill.h"

/* Scripts are edited between runs, so a line is known by its text if it has moved, and by its
 * number if it was rewritten. */
enum {
    SAME_NUMBER = 1,
    SAME_TEXT = 2,
    SAME_LINE = SAME_NUMBER | SAME_TEXT,
};

/* A cause's host and object are left out: the slower of two hosts, a pipe or a temporary file is
 * another one each night. */
static struct text identify(struct buffer *key, enum change_kind kind,
                            const struct entry_change *change, unsigned likeness)
{
    const struct subject *subject = &change->subject;

    if (kind == CHANGED_COMMAND || kind == CHANGED_FUNCTION)
        return subject->real_name;
    key->length = 0;
    if (kind == CHANGED_CAUSE)
        buffer_format(key, "%d/%.*s/", change->cause.why, TEXT_ARGS(subject->real_name));
    buffer_format(key, "%.*s/%d/", TEXT_ARGS(path_last_part(subject->file)),
                  likeness & SAME_NUMBER ? subject->line : 0);
    if (likeness & SAME_TEXT && subject->line > 0)
        buffer_add_text(key, subject->command);
    return buffer_text(key);
}

static struct entry_change change_of_cause(const struct profiled_run *run, size_t place)
{
    const struct cause *cause = &run->profile.causes.ranked.items[place];
    struct entry_change change = {
        .subject = {.host = text_of(store_host_name(run->store, cause->host)),
                    .real_name = cause->name,
                    .command = cause->command,
                    .file = cause->file,
                    .line = cause->line},
        .cause = *cause,
        .now = {.count = 1, .measure = cause->critical},
    };

    memset(&change.cause.callers, 0, sizeof change.cause.callers);
    memset(&change.cause.stretches, 0, sizeof change.cause.stretches);
    return change;
}

static struct entry_change change_of_entry(const struct profiled_run *run, enum change_kind kind,
                                           const struct profile_entry *entry)
{
    struct entry_change change = {
        .subject = subject_of_entry(run, entry),
        .now = {(int64_t)entry->count, entry->total, entry->self,
                kind == CHANGED_FUNCTION ? entry->total : entry->self},
    };

    for (size_t i = 0; entry->spread && i < entry->spread->hosts.count; i++) {
        const struct host_part *part = &entry->spread->hosts.items[i];
        if (part->host != store_origin(run->store, entry->example)->host)
            change.now.elsewhere = wrapping_add(
                change.now.elsewhere, kind == CHANGED_FUNCTION ? part->total : part->self);
    }
    return change;
}

/* The run's entries, with those that are the same added up. Their texts are still the run's. */
static void list_entries(struct change_list *list, enum change_kind kind,
                         const struct profiled_run *run)
{
    const struct ranking *ranking = &run->profile.rankings[compared_ranking(kind)];
    size_t count =
        kind == CHANGED_CAUSE ? run->profile.causes.ranked.count : ranking->entries.count;
    struct table places = {0};
    struct buffer key = {0};

    for (size_t i = 0; i < count; i++) {
        struct entry_change change = kind == CHANGED_CAUSE
                                         ? change_of_cause(run, i)
                                         : change_of_entry(run, kind, ranking->entries.items[i]);
        uint32_t place = table_add(&places, identify(&key, kind, &change, SAME_LINE), NULL);
        if (place >= list->all.count) {
            *ARRAY_PUSH(list->all) = change;
            continue;
        }
        struct change_figures *sum = &list->all.items[place].now;
        bool is_same_host = text_equal(list->all.items[place].subject.host, change.subject.host);
        int64_t elsewhere = is_same_host ? change.now.elsewhere : change.now.measure;
        *sum = (struct change_figures){sum->count + change.now.count,
                                       wrapping_add(sum->total, change.now.total),
                                       wrapping_add(sum->self, change.now.self),
                                       wrapping_add(sum->measure, change.now.measure),
                                       wrapping_add(sum->elsewhere, elsewhere)};
    }
    table_clear(&places);
    buffer_free(&key);
}

static void copy_texts(struct table *texts, struct entry_change *change)
{
    struct subject *subject = &change->subject;
    struct cause *cause = &change->cause;
    struct text *const all[] = {&subject->host,    &subject->name,    &subject->real_name,
                                &subject->command, &subject->program, &subject->file,
                                &cause->name,      &cause->command,   &cause->file,
                                &cause->object,    &cause->holder,    &cause->function};

    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i]->length)
            *all[i] = table_key(texts, table_add(texts, *all[i], NULL));
}

void comparison_begin(struct comparison *comparison, const struct profiled_run *now)
{
    MAY_SPILL();

    *comparison = (struct comparison){.length = now->range.end - now->range.start};
    for (enum change_kind kind = 0; kind < CHANGE_KIND_COUNT; kind++) {
        struct change_list *list = &comparison->changes[kind];
        list_entries(list, kind, now);
        list->current = list->all.count;
    }
}

/* Gives the current entries that are not yet `matched` the figures of their likes in `earlier`,
 * whose counts are then set to 0. */
static void match(struct change_list *list, enum change_kind kind, unsigned likeness,
                  struct change_list *earlier, bool *matched)
{
    struct table unmatched = {.value_size = sizeof(struct change_figures *)};
    struct buffer key = {0};

    for (size_t i = earlier->all.count; i-- > 0;) {
        struct entry_change *entry = &earlier->all.items[i];
        if (entry->now.count > 0)
            *(struct change_figures **)table_value(
                &unmatched, table_add(&unmatched, identify(&key, kind, entry, likeness), NULL)) =
                &entry->now;
    }
    for (size_t i = 0; i < list->current && unmatched.count > 0; i++) {
        struct entry_change *change = &list->all.items[i];
        if (matched[i])
            continue;
        struct change_figures **like =
            table_value(&unmatched, table_find(&unmatched, identify(&key, kind, change, likeness)));
        if (!like || (*like)->count == 0)
            continue;
        *ARRAY_PUSH(change->earlier) = **like;
        (*like)->count = 0;
        matched[i] = true;
    }
    table_clear(&unmatched);
    buffer_free(&key);
}

static void match_all(struct change_list *list, enum change_kind kind, struct change_list *earlier,
                      bool *matched)
{
    for (unsigned likeness = SAME_LINE; likeness > 0; likeness--)
        match(list, kind, likeness, earlier, matched);
}

static struct text identify_place(struct buffer *key, const struct entry_change *change)
{
    return change->subject.line > 0 ? identify(key, CHANGED_LINE, change, SAME_NUMBER)
                                    : change->subject.real_name;
}

/* Earlier time without evidence, as in a recording without processes, may have had any cause. So
 * it goes to the new causes of its line, to each as far as that reaches. */
static void match_unknown(struct change_list *list, struct change_list *earlier,
                          const bool *matched)
{
    struct table unknown = {.value_size = sizeof(struct change_figures *)};
    struct buffer key = {0};

    for (size_t i = 0; i < earlier->all.count; i++) {
        struct entry_change *entry = &earlier->all.items[i];
        if (entry->now.count > 0 && entry->cause.why == WHY_UNKNOWN)
            *(struct change_figures **)table_value(
                &unknown, table_add(&unknown, identify_place(&key, entry), NULL)) = &entry->now;
    }
    for (size_t i = 0; i < list->current && unknown.count > 0; i++) {
        struct entry_change *change = &list->all.items[i];
        struct change_figures **like =
            table_value(&unknown, table_find(&unknown, identify_place(&key, change)));
        if (matched[i] || !like || (*like)->count == 0)
            continue;
        int64_t part = min_i64((*like)->measure, change->now.measure);
        *ARRAY_PUSH(change->earlier) = (struct change_figures){.count = 1, .measure = part};
        (*like)->measure -= part;
        (*like)->count = (*like)->measure > 0;
    }
    table_clear(&unknown);
    buffer_free(&key);
}

/* What is unknown now comes last, so that a little of it cannot stand for all that was. */
static void match_causes(struct change_list *list, struct change_list *earlier, bool *matched)
{
    for (size_t i = 0; i < list->current; i++)
        matched[i] = list->all.items[i].cause.why == WHY_UNKNOWN;
    match_all(list, CHANGED_CAUSE, earlier, matched);
    match_unknown(list, earlier, matched);
    for (size_t i = 0; i < list->current; i++)
        matched[i] = list->all.items[i].cause.why != WHY_UNKNOWN;
    match_all(list, CHANGED_CAUSE, earlier, matched);
}

static void add_gone(struct comparison *comparison, enum change_kind kind,
                     struct entry_change *entry, struct buffer *key)
{
    struct change_list *list = &comparison->changes[kind];
    struct change_figures figures = entry->now;
    bool added;
    size_t place =
        list->current + table_add(&list->gone, identify(key, kind, entry, SAME_LINE), &added);

    if (added) {
        copy_texts(&comparison->texts, entry);
        entry->now = (struct change_figures){0};
        *ARRAY_PUSH(list->all) = *entry;
    }
    *ARRAY_PUSH(list->all.items[place].earlier) = figures;
}

void comparison_add(struct comparison *comparison, const struct profiled_run *earlier,
                    int64_t length)
{
    struct buffer key = {0};
    MAY_SPILL();

    for (enum change_kind kind = 0; kind < CHANGE_KIND_COUNT; kind++) {
        struct change_list *list = &comparison->changes[kind], theirs = {0};
        bool *matched = must_calloc(list->current + 1, sizeof *matched);
        list_entries(&theirs, kind, earlier);
        if (kind == CHANGED_CAUSE)
            match_causes(list, &theirs, matched);
        else
            match_all(list, kind, &theirs, matched);
        for (size_t i = 0; i < theirs.all.count; i++)
            if (theirs.all.items[i].now.count > 0)
                add_gone(comparison, kind, &theirs.all.items[i], &key);
        free(theirs.all.items);
        free(matched);
    }
    buffer_free(&key);
    *ARRAY_PUSH(comparison->runs) =
        (struct earlier_run){earlier->range.start, length, earlier->profile.tree.spans.count};
    for (size_t i = 0; i < earlier->store->host_names.count; i++)
        table_add(&comparison->hosts, text_of(store_host_name(earlier->store, i)), NULL);
    comparison->lost.records = wrapping_add(comparison->lost.records, earlier->lost.records);
    comparison->lost.uncounted += earlier->lost.uncounted;
    comparison->is_sampled |= earlier->profile.is_sampled;
}

/* Three times the distance from their median that three quarters of the values keep within. That is
 * 3.5 standard deviations of normal noise, and a few odd nights do not widen it. */
static int64_t spread_of(int64_t *values, size_t count, int64_t median)
{
    for (size_t i = 0; i < count; i++)
        values[i] = llabs(time_clamp(wrapping_sub(values[i], median)));
    return 3 * min_i64(value_of_rank(values, count, (count - 1) * 3 / 4), TIME_MAX / 3);
}

/* Leaves one figure of each run in `values`. */
static int64_t median_figure(const struct entry_change *change, size_t offset, int64_t *values,
                             size_t runs)
{
    memset(values, 0, runs * sizeof *values);
    for (size_t i = 0; i < change->earlier.count; i++)
        memcpy(&values[i], (const char *)&change->earlier.items[i] + offset, sizeof *values);
    return median_of(values, runs);
}

#define MEDIAN(figure) median_figure(change, offsetof(struct change_figures, figure), values, runs)

static void judge(const struct comparison *comparison, struct entry_change *change, int64_t *values)
{
    size_t runs = comparison->runs.count;
    int64_t least = max_i64(comparison->usual, comparison->length) / 100;

    change->before.count = MEDIAN(count);
    change->before.total = MEDIAN(total);
    change->before.self = MEDIAN(self);
    change->before.elsewhere = MEDIAN(elsewhere);
    change->before.measure = MEDIAN(measure);
    change->spread = spread_of(values, runs, change->before.measure);
    change->growth = time_clamp(wrapping_sub(change->now.measure, change->before.measure));
    change->is_on_several_hosts =
        llabs(time_clamp(wrapping_sub(change->now.elsewhere, change->before.elsewhere))) >
        llabs(change->growth) / 4;
    change->is_noise = runs > 1 && llabs(change->growth) <= max_i64(change->spread, least);
}

static int by_size(const void *left, const void *right)
{
    const struct entry_change *a = left, *b = right;

    return ORDER(a->is_noise, b->is_noise) ?: ORDER(llabs(b->growth), llabs(a->growth));
}

void comparison_finish(struct comparison *comparison)
{
    size_t runs = comparison->runs.count;
    int64_t *values = must_calloc(runs, sizeof *values);
    MAY_SPILL();

    for (size_t i = 0; i < runs; i++)
        values[i] = comparison->runs.items[i].length;
    comparison->usual = median_of(values, runs);
    comparison->spread = spread_of(values, runs, comparison->usual);
    for (enum change_kind kind = 0; kind < CHANGE_KIND_COUNT; kind++) {
        struct change_list *list = &comparison->changes[kind];
        for (size_t i = 0; i < list->all.count; i++) {
            judge(comparison, &list->all.items[i], values);
            list->beyond_noise += !list->all.items[i].is_noise;
        }
        ARRAY_SORT(list->all, by_size);
    }
    free(values);
}

void comparison_free(struct comparison *comparison)
{
    for (enum change_kind kind = 0; kind < CHANGE_KIND_COUNT; kind++) {
        struct change_list *list = &comparison->changes[kind];
        for (size_t i = 0; i < list->all.count; i++)
            free(list->all.items[i].earlier.items);
        free(list->all.items);
        table_clear(&list->gone);
    }
    free(comparison->runs.items);
    table_clear(&comparison->hosts);
    table_clear(&comparison->texts);
}
