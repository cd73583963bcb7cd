#include "client/dashboard/model/nesting.h"

#include "client/trace/search.h"

enum {
    TRIES_FOR_A_NAME = 256,
    TRIES_MAX = 8192,
    CHAIN_MAX = 16,
};

struct nested_name {
    uint32_t outer; /* plus 1 */
    uint32_t tries;
};

void nesting_clear(struct nesting *nesting)
{
    free(nesting->names.items);
    table_clear(&nesting->placed);
}

static uint32_t outer_name(const struct nesting *nesting, uint32_t name)
{
    return name < nesting->names.count ? nesting->names.items[name].outer - 1 : TABLE_NONE;
}

static bool lies_in(const struct nesting *nesting, uint32_t name, uint32_t outer)
{
    while (name != TABLE_NONE && name != outer)
        name = outer_name(nesting, name);
    return name == outer;
}

void nesting_learn(struct nesting *nesting, const struct lane *lane,
                   const struct timebase *timebase, record_ref ref)
{
    const struct store *store = timebase->store;
    const struct store_record *record = store_record(store, ref);
    const uint32_t place[] = {lane->number, record->name};

    table_add(&nesting->placed, KEY_OF(place), NULL);
    if (!record->parent || record->type != EVENT_SPAN || nesting->tries == TRIES_MAX)
        return;
    while (nesting->names.count <= record->name)
        *ARRAY_PUSH(nesting->names) = (struct nested_name){0};

    struct nested_name *name = &nesting->names.items[record->name];
    if (name->outer || name->tries == TRIES_FOR_A_NAME)
        return;
    name->tries++;
    nesting->tries++;

    record_ref parent = store_find(store, store_parent_id(store, ref), ref, record_extent(record));
    if (parent && may_be_folded(timebase, parent) &&
        (store_origin(store, parent)->thread == store_origin(store, ref)->thread ||
         store_thread(store, store_origin(store, ref)->thread)->is_inline) &&
        !lies_in(nesting, store_record(store, parent)->name, record->name))
        name->outer = store_record(store, parent)->name + 1;
}

struct holder_search {
    const struct timebase *timebase;
    int64_t end;
    record_ref holder;
};

static bool keep_holder(struct row_walk *walk, const struct row_entry *entry)
{
    struct holder_search *search = walk->context;

    if (entry->end >= search->end && !may_be_folded(search->timebase, entry->ref))
        search->holder = entry->ref;
    return !search->holder;
}

size_t nesting_depth(const struct nesting *nesting, const struct lane *lane,
                     const struct timebase *timebase, record_ref ref)
{
    struct row_entry own = record_entry(timebase, ref);
    uint32_t name = store_record(timebase->store, ref)->name, holder = TABLE_NONE;
    size_t depth = 0;

    for (; depth < lane->rows.count; depth++) {
        const struct row *row = &lane->rows.items[depth];
        struct holder_search search = {timebase, own.end, NO_RECORD};
        if (row->root.summary.length > timebase->folds->stretch || row_extent(row).end == TIME_OPEN)
            row_walk(row, timebase,
                     &(struct row_walk){
                         {own.start, own.start}, .visit = keep_holder, .context = &search});
        if (!search.holder)
            break;
        holder = store_record(timebase->store, search.holder)->name;
    }
    for (int i = 0;
         i < CHAIN_MAX && (name = outer_name(nesting, name)) != TABLE_NONE && name != holder; i++) {
        const uint32_t place[] = {lane->number, name};
        depth += table_has(&nesting->placed, KEY_OF(place));
    }
    return depth;
}
