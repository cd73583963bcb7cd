#include "client/dashboard/analysis/tally.h"

#include "client/dashboard/model/columns.h"

enum {
    LABELS_MAX = 4096
};

void tally_add(struct tally *tally, struct text label, const struct model *model,
               const struct timebase *timebase, record_ref ref, struct time_range range)
{
    struct time_range own = model_range_in(model, timebase, ref);
    const struct record_fold *fold = fold_of(timebase, ref);
    uint64_t count = 1;
    int64_t length = max_i64(0, min_i64(own.end, range.end + 1) - max_i64(own.start, range.start));
    bool added;

    if (fold) {
        own = (struct time_range){own.start - fold->before, own.end + fold->after};
        count = max_i64(1, fold_share(own, (int64_t)fold->count, range));
        length = fold_share(own, fold->busy, range);
        tally->has_folds = true;
        label = fold->has_other_names ? TEXT("(various)") : label;
    }
    tally->by_label.value_size = sizeof(struct tally_entry);
    if (tally->by_label.count >= LABELS_MAX && !table_has(&tally->by_label, label))
        label = TEXT("(others)");

    uint32_t id = table_add(&tally->by_label, label, &added);
    struct tally_entry *entry = table_value(&tally->by_label, id);
    if (added) {
        entry->label = table_key(&tally->by_label, id);
        *ARRAY_PUSH(tally->ranked) = entry;
    }
    if (added || length > entry->most) {
        entry->most = length;
        entry->example = ref;
    }
    entry->count += count;
    entry->failures += count * store_record(timebase->store, ref)->has_failed;
    entry->total += (double)length;
    tally->count += count;
    tally->total += (double)length;
}

static int by_total(const void *left, const void *right)
{
    const struct tally_entry *a = *(struct tally_entry *const *)left,
                             *b = *(struct tally_entry *const *)right;

    return ORDER(b->total, a->total) ?: ORDER(b->count, a->count) ?: strcmp(a->label.data, b->label.data);
}

void tally_rank(struct tally *tally)
{
    ARRAY_SORT(tally->ranked, by_total);
}

void tally_clear(struct tally *tally)
{
    table_clear(&tally->by_label);
    free(tally->ranked.items);
    *tally = (struct tally){0};
}
