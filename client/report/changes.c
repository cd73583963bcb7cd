#include "client/report/changes.h"

/* Scripts are edited between runs, so a line is known by its text if it has moved, and by its
 * number if it was rewritten. */
enum {
    SAME_NUMBER = 1,
    SAME_TEXT = 2
};

static struct text identify(struct buffer *key, const struct profiled_run *run,
                            enum ranking_kind kind, const struct profile_entry *entry,
                            unsigned likeness)
{
    struct run_example example = run_example_of(run, entry);

    if (kind != BY_LINE)
        return example.real_name;
    key->length = 0;
    buffer_format(key, "%.*s/%d/", TEXT_ARGS(example.file_name),
                  likeness & SAME_NUMBER ? example.script.line : 0);
    if (likeness & SAME_TEXT)
        buffer_add_text(key, example.script.command);
    return buffer_text(key);
}

/* `unmatched` has the earlier run's entries, and NULL for those that are taken. */
static void match(struct comparison *comparison, enum ranking_kind kind, unsigned likeness,
                  const struct profile_entry **unmatched)
{
    struct table places = {.value_size = sizeof(const struct profile_entry **)};
    struct buffer key = {0};

    for (size_t i = comparison->before->profile.rankings[kind].entries.count; i-- > 0;) {
        if (!unmatched[i])
            continue;
        struct text name = identify(&key, comparison->before, kind, unmatched[i], likeness);
        *(const struct profile_entry ***)table_value(&places, table_add(&places, name, NULL)) =
            &unmatched[i];
    }
    for (size_t i = 0; i < comparison->changes[kind].count; i++) {
        struct entry_change *change = &comparison->changes[kind].items[i];
        struct text name = identify(&key, comparison->after, kind, change->after, likeness);
        if (change->before || !table_has(&places, name))
            continue;
        const struct profile_entry **place =
            *(const struct profile_entry ***)table_value(&places, table_find(&places, name));
        change->before = *place;
        *place = NULL;
    }
    table_clear(&places);
    buffer_free(&key);
}

static int64_t measure(enum ranking_kind kind, const struct profile_entry *entry)
{
    return !entry ? 0 : kind == BY_FUNCTION ? entry->total : entry->self;
}

static int by_size(const void *left, const void *right)
{
    return ORDER(llabs(((const struct entry_change *)right)->growth),
                 llabs(((const struct entry_change *)left)->growth));
}

static void compare_ranking(struct comparison *comparison, enum ranking_kind kind)
{
    const struct ranking *before = &comparison->before->profile.rankings[kind];
    const struct ranking *after = &comparison->after->profile.rankings[kind];
    const struct profile_entry **unmatched = must_calloc(before->entries.count, sizeof *unmatched);

    for (size_t i = 0; i < before->entries.count; i++)
        unmatched[i] = before->entries.items[i];
    for (size_t i = 0; i < after->entries.count; i++)
        *ARRAY_PUSH(comparison->changes[kind]) =
            (struct entry_change){.after = after->entries.items[i]};
    for (unsigned likeness = SAME_TEXT | SAME_NUMBER; likeness > 0; likeness--)
        match(comparison, kind, likeness, unmatched);
    for (size_t i = 0; i < before->entries.count; i++)
        if (unmatched[i])
            *ARRAY_PUSH(comparison->changes[kind]) = (struct entry_change){.before = unmatched[i]};
    for (size_t i = 0; i < comparison->changes[kind].count; i++) {
        struct entry_change *change = &comparison->changes[kind].items[i];
        change->growth = measure(kind, change->after) - measure(kind, change->before);
    }
    ARRAY_SORT(comparison->changes[kind], by_size);
    free(unmatched);
}

struct comparison compare_runs(const struct profiled_run *before, const struct profiled_run *after)
{
    struct comparison comparison = {.before = before, .after = after};

    for (enum ranking_kind kind = 0; kind < COUNT_OF(comparison.changes); kind++)
        compare_ranking(&comparison, kind);
    return comparison;
}

void comparison_free(struct comparison *comparison)
{
    for (enum ranking_kind kind = 0; kind < COUNT_OF(comparison->changes); kind++)
        free(comparison->changes[kind].items);
}
