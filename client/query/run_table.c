#include "client/query/run_table.h"

#include "metrics/event/attribute.h"
#include "metrics/filter/filter.h"

/* The ids of the other columns are those of the root's attributes. */
enum {
    RUN_TIME_TEXT = ATTRIBUTE_FIELD + 1,
    RUN_MEDIAN,
    RUN_ARCHIVE
};

static const struct query_column columns[] = {
    COLUMN("run", TEXT, MANY, ATTRIBUTE_TRACE),
    COLUMN("name", TEXT, SOME, ATTRIBUTE_NAME),
    COLUMN("host", TEXT, FEW, ATTRIBUTE_HOST),
    COLUMN("time", TEXT, MANY, RUN_TIME_TEXT),
    COLUMN("time_ns", INTEGER, MANY, ATTRIBUTE_TIME),
    COLUMN("duration_ns", INTEGER, MANY, ATTRIBUTE_DURATION),
    COLUMN("median_ns", INTEGER, SOME, RUN_MEDIAN),
    COLUMN("status", INTEGER, FEW, ATTRIBUTE_STATUS),
    COLUMN("state", TEXT, FEW, ATTRIBUTE_STATE),
    COLUMN("archive", TEXT, SOME, RUN_ARCHIVE),
};

static bool read_row(struct query_table *table, uint32_t row, int id, struct field *value,
                     struct buffer *scratch)
{
    struct run_table *runs = (struct run_table *)table;
    const struct run_summary *run = runs->found->list.runs.items[row];
    const struct run_source *source = &runs->found->sources.items[run->source];

    if (id == RUN_MEDIAN)
        return run->peers > 0 && give_integer(value, run->usual);
    if (id == RUN_ARCHIVE)
        return give_string(value, source->path);
    if (id == RUN_TIME_TEXT)
        return give_time(value, run->root.head.time, &runs->time_cache, scratch);
    return attribute_read((struct attribute){.id = id}, &run->root, text_of(source->host), value,
                          scratch);
}

void run_table_init(struct run_table *runs)
{
    *runs = (struct run_table){.table = QUERY_TABLE("runs", columns, read_row, NULL)};
}

void run_table_fill(struct run_table *runs, const struct found_runs *found,
                    const struct run_summary *only, const char *filter)
{
    struct error checked_before;
    struct filter *compiled = filter ? filter_compile(filter, &checked_before) : NULL;

    runs->found = found;
    for (uint32_t row = 0; row < found->list.runs.count; row++) {
        const struct run_summary *run = found->list.runs.items[row];
        struct text host = text_of(found->sources.items[run->source].host);
        if (only ? run == only : filter_passes(compiled, &run->root, host))
            *ARRAY_PUSH(runs->table.rows) = row;
    }
    filter_free(compiled);
}
