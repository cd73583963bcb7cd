#include "client/query/query.h"

#include "client/base/spill.h"
#include "client/query/event_tables.h"
#include "client/query/run_table.h"
#include "client/query/sample_table.h"
#include "client/query/statement.h"
#include "client/reading/reading.h"

#include <signal.h>

struct query_state {
    const struct query_options *options;
    struct event_tables *events;
    struct query_table *samples;
    struct run_table runs;
    struct found_runs found;
    struct feed *feed; /* which owns the names of hosts and series */
    struct string_list named_metrics;
    struct loss_total lost;
    int status;
};

static bool is_full(const struct query_state *query)
{
    return event_tables_are_full(query->events) || query->samples->rows.count >= TABLE_ROWS_MAX;
}

static bool take_item(void *context, const struct feed_item *item)
{
    MAY_SPILL();
    struct query_state *query = context;

    if (!item)
        return true;
    const char *host = feed_host(query->feed, item->host)->name;
    if (item->type == FEED_EVENT)
        event_tables_add(query->events, item->host, host, item->event);
    if (item->type == FEED_SAMPLE) {
        event_tables_hear_of(query->events, item->host, host, item->sample->time);
        sample_table_add(query->samples, host, item->sample);
    }
    return !is_full(query);
}

static void choose_metrics(struct query_state *query, struct feed_options *sources)
{
    if (!row_demand_is_any(&query->samples->demand))
        return;
    bool names_all = sample_table_metrics(query->samples, &query->named_metrics);
    if (sources->metrics.count > 0)
        return;
    sources->metrics = query->named_metrics;
    sources->metrics_optional = true;
    sources->every_metric = !names_all;
    if (!names_all && sources->archives.count == 0)
        command_warn("a live host gives only the metrics of -m, or of metric = 'NAME'");
}

/* Returns whether there is anything to answer from. Part of the sources may have failed. */
static bool read_feed(struct query_state *query)
{
    struct feed_options sources = query->options->sources;

    sources.recent = true;
    sources.until_now = !sources.finish;
    sources.no_fields =
        !event_tables_begin(query->events, sources.archives.count == 0 && !sources.until_now);
    choose_metrics(query, &sources);
    if (!(query->feed = command_open_feed(&sources, &query->status)))
        return false;
    int status = command_read_feed(query->feed, take_item, query);
    query->status = query->status ?: status;
    if (is_full(query)) {
        query->status = command_fail("the statement needs too many rows; narrow it with WHERE, "
                                     "-x, or -S and -T");
        return false;
    }
    query->lost = event_tables_finish(query->events, feed_window(query->feed));
    for (size_t i = 0; i < query->named_metrics.count; i++)
        if (!sample_table_has_seen(query->samples, query->named_metrics.items[i]))
            command_warn("there are no samples of %s; %s", query->named_metrics.items[i],
                         feed_is_live(query->feed) ? "pminfo lists the metrics"
                                                   : "SELECT DISTINCT metric FROM samples lists "
                                                     "the metrics");
    return status == EXIT_OK || event_tables_have_heard(query->events);
}

static bool read_runs(struct query_state *query)
{
    const struct query_options *options = query->options;
    const struct found_runs *found = options->chosen->run ? &options->chosen->found : &query->found;

    if (!options->chosen->run)
        query->status = runs_find(&options->sources, &query->found);
    run_table_fill(&query->runs, found, options->chosen->run, options->sources.filter);
    query->lost = found->list.lost;
    return query->status == EXIT_OK || (query->status == EXIT_FAILED && found->list.runs.count > 0);
}

/* The runs of archives are remembered, so a statement about those alone need read nothing. */
static bool read_sources(struct query_state *query, struct query_table *const *tables, size_t count)
{
    bool needs_runs = row_demand_is_any(&query->runs.table.demand), needs_feed = !needs_runs;

    for (size_t i = 0; i < count; i++)
        needs_feed |= tables[i] != &query->runs.table && row_demand_is_any(&tables[i]->demand);
    if (needs_runs && !read_runs(query))
        return false;
    if (!needs_feed && *query->found.damage.message)
        query->status = command_fail("%s", query->found.damage.message);
    return !needs_feed || read_feed(query);
}

static void tell_of_loss(const struct loss_total *lost)
{
    if (!loss_total_is_any(lost))
        return;
    command_warn("%s%s event%s lost, so the answer may be incomplete; see the table losses",
                 lost->records && lost->uncounted ? "at least " : "",
                 lost->records ? format_short("%lld", (long long)lost->records).text
                               : "an unknown number of",
                 lost->records == 1 ? " was" : "s were");
}

static void answer(struct query_state *query, sqlite3_stmt *statement)
{
    MAY_SPILL(); /* for our indexes and percentiles; SQLite has temporary files of its own */
    struct error error;

    tzset();
    /* libpcp ignores SIGPIPE, by which a reader that has had enough expects us to end. So that
     * such a reader is told too, loss comes first. */
    tell_of_loss(&query->lost);
    signal(SIGPIPE, SIG_DFL);
    bool ok = results_print(statement, query->options->format, stdout, &error);
    fflush(stdout);
    signal(SIGPIPE, SIG_IGN);
    if (!ok)
        query->status = command_fail("%s", error.message);
}

int query_answer(const struct query_options *options)
{
    struct query_state query = {
        .options = options, .events = event_tables_new(), .samples = sample_table_new()};
    struct query_table *const tables[] = {
        event_tables_get(query.events, EVENT_SPAN), event_tables_get(query.events, EVENT_POINT),
        query.samples, event_tables_get(query.events, EVENT_LOSS), &query.runs.table};
    struct buffer mistake = {0};

    run_table_init(&query.runs);
    sqlite3_stmt *statement =
        statement_prepare(options->sql, tables, COUNT_OF(tables), options->memory, &mistake);
    if (!statement)
        query.status = command_misuse("%s", buffer_string(&mistake));
    else if (read_sources(&query, tables, COUNT_OF(tables)))
        answer(&query, statement);
    statement_free(statement);
    buffer_free(&mistake);
    feed_close(query.feed);
    event_tables_free(query.events);
    sample_table_free(query.samples);
    query_table_clear(&query.runs.table);
    found_runs_free(&query.found);
    return query.status;
}
