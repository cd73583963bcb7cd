/* Each file is read by itself, so that what it holds can be cached whatever it is read with. */
#include "client/runs/find.h"

#include "client/base/pcp.h"
#include "client/feed/file/stored.h"
#include "client/reading/reading.h"
#include "client/runs/cache.h"
#include "client/trace/store.h"
#include "metrics/util/format.h"

/* A file that has a part of a run. */
struct run_holding {
    const struct run_summary *run;
    uint32_t source;
};

static bool take_event(void *list, const struct feed_item *item)
{
    if (item && item->type == FEED_EVENT)
        run_list_add(list, item->host, item->event);
    return true;
}

static int find_live(const struct feed_options *sources, struct found_runs *found)
{
    struct feed_options history = {.hosts = sources->hosts,
                                   .start = sources->start,
                                   .finish = sources->finish,
                                   .host_zone = sources->host_zone,
                                   .recent = true,
                                   .until_now = !sources->finish};
    int status;
    struct feed *feed = command_open_feed(&history, &status);

    if (!feed)
        return status;
    found->window = feed_window(feed);
    status = command_read_feed(feed, take_event, &found->list);
    for (size_t i = 0; i < feed_host_count(feed); i++)
        *ARRAY_PUSH(found->sources) =
            (struct run_source){.host = must_strdup(feed_host(feed, i)->name)};
    feed_close(feed);
    run_list_finish(&found->list);
    return status;
}

/* False, with `damage`, unless all could be read. */
static bool read_files(struct string_list paths, struct run_list *list, struct error *damage)
{
    enum feed_failure failure;
    struct feed *feed = feed_open(&(struct feed_options){.archives = paths, .joins_archives = true},
                                  &failure, damage);
    struct feed_item item;
    bool is_whole = feed;

    for (enum feed_status status; feed && (status = feed_next(feed, &item, SECOND)) != FEED_END;) {
        if (status == FEED_IDLE)
            continue;
        if (is_whole && item.type == FEED_NOTICE && item.notice->kind == NOTICE_DAMAGE)
            is_whole = error_set(damage, "%s", item.notice->message);
        take_event(list, &item);
    }
    feed_close(feed);
    run_list_finish(list);
    return is_whole;
}

/* `archive` is NULL for a foreign trace, whose events depend on more than the file. */
static void add_file(struct found_runs *found, struct run_cache *cache, const struct stored *stored,
                     const struct archive *archive)
{
    uint32_t number = found->sources.count;
    struct run_source *source = ARRAY_PUSH(found->sources);
    struct buffer host = {0};
    struct run_list own = {0};
    struct error damage;

    buffer_add_printable(&host, text_of(archive ? archive->label.host : stored->info.host));
    buffer_string(&host);
    *source = (struct run_source){
        .host = host.data,
        .path = must_strdup(archive ? archive->base : stored->source),
        .range =
            archive ? (struct time_range){archive->label.start, archive->end} : stored->info.range,
    };
    if (archive && run_cache_load(cache, archive, &own)) {
        run_list_finish(&own);
    } else if (!read_files((struct string_list){(const char *const *)&source->path, 1}, &own,
                           &damage)) {
        if (!*found->damage.message)
            found->damage = damage;
    } else if (archive) {
        run_cache_save(cache, archive, &own);
    }
    for (size_t i = 0; i < own.runs.count; i++) {
        const struct run_summary *part = own.runs.items[i];
        *ARRAY_PUSH(found->holdings) = (struct run_holding){
            run_list_merge(&found->list, number, &part->root, part->extent), number};
        source->is_unsynchronised |= part->root.head.clock.quality == CLOCK_UNSYNCHRONISED;
    }
    found->list.lost.records = wrapping_add(found->list.lost.records, own.lost.records);
    found->list.lost.uncounted = wrapping_add(found->list.lost.uncounted, own.lost.uncounted);
    run_list_clear(&own);
}

/* What is usual for a name still rests on all its runs. */
static int keep_to_window(const struct feed_options *sources, struct found_runs *found)
{
    struct time_range range = NO_RANGE;
    struct run_list *list = &found->list;
    struct error error;
    size_t kept = 0;

    for (size_t i = 0; i < found->sources.count; i++)
        range = range_union(range, found->sources.items[i].range);
    if (!pcp_parse_window(sources->start, sources->finish, &range.start, &range.end, &error))
        return command_misuse("%s", error.message);
    range = (struct time_range){sources->start ? range.start : TIME_MIN,
                                sources->finish ? range.end : TIME_MAX};
    found->window = range;
    for (size_t i = 0; i < list->runs.count; i++)
        if (ranges_meet(range, event_extent(&list->runs.items[i]->root.head)))
            list->runs.items[kept++] = list->runs.items[i];
    list->runs.count = kept;
    return EXIT_OK;
}

static int find_stored(const struct feed_options *sources, struct found_runs *found)
{
    struct stored_list files = {0};
    struct run_cache cache = {0};
    struct error error;
    bool ok = stored_find(sources, &files, &error);

    if (ok && sources->host_zone && files.count && files.items[0].archives &&
        *files.items[0].archives[0].label.zone) {
        setenv("TZ", files.items[0].archives[0].label.zone, 1);
        tzset();
    }
    for (struct stored *stored = files.items; stored != files.items + files.count; stored++) {
        if (ok && stored->format)
            add_file(found, &cache, stored, NULL);
        for (size_t i = 0; ok && i < stored->archive_count; i++)
            add_file(found, &cache, stored, &stored->archives[i]);
        stored_free(stored);
    }
    stored_list_free(&files);
    run_cache_close(&cache);
    if (!ok)
        return command_fail("%s", error.message);
    run_list_finish(&found->list);
    return sources->start || sources->finish ? keep_to_window(sources, found) : EXIT_OK;
}

int runs_find(const struct feed_options *sources, struct found_runs *found)
{
    if (sources->archives.count > 0 && sources->hosts.count > 0)
        return command_misuse("give live hosts with -h or archives with -a, not both");
    return (sources->archives.count > 0 ? find_stored : find_live)(sources, found);
}

void found_runs_free(struct found_runs *found)
{
    for (size_t i = 0; i < found->sources.count; i++) {
        free(found->sources.items[i].host);
        free(found->sources.items[i].path);
    }
    free(found->sources.items);
    free(found->holdings.items);
    run_list_clear(&found->list);
}

/* The files that hold the run, and those of other hosts from the same time, for their logs and
 * counters. Returns whether the feed may move some of them to align them with the others. */
static bool choose_files(struct run_scope *scope, const struct found_runs *found,
                         const struct run_summary *run)
{
    const struct run_source *sources = found->sources.items;
    struct table hosts = {0};
    bool may_move = false;

    for (size_t i = 0; i < found->holdings.count; i++) {
        const struct run_source *source = &sources[found->holdings.items[i].source];
        if (found->holdings.items[i].run != run)
            continue;
        *ARRAY_PUSH(scope->paths) = source->path;
        table_add(&hosts, text_of(source->host), NULL);
        may_move |= source->is_unsynchronised;
    }
    for (size_t i = 0; i < found->sources.count; i++)
        if (sources[i].path && ranges_meet(sources[i].range, run->extent) &&
            !table_has(&hosts, text_of(sources[i].host)))
            *ARRAY_PUSH(scope->paths) = sources[i].path;
    table_clear(&hosts);
    scope->sources.archives = (struct string_list){scope->paths.items, scope->paths.count};
    return may_move && scope->paths.count > 1;
}

static struct time_range aligned_extent(struct string_list paths, const struct run_summary *run)
{
    struct run_list together = {0};
    struct error told_later;

    read_files(paths, &together, &told_later);

    struct time_range extent = (run_list_find(&together, run->root.head.trace) ?: run)->extent;
    run_list_clear(&together);
    return extent;
}

void run_scope_init(struct run_scope *scope, const struct found_runs *found,
                    const struct run_summary *run, const struct feed_options *sources)
{
    const char *given = sources->filter ? sources->filter + strspn(sources->filter, " \t\n") : "";
    bool is_live = sources->archives.count == 0;
    /* Live hosts are probed afresh, and so come out a little differently each time. */
    int64_t margin = is_live && sources->hosts.count > 1 ? 10 * MILLISECOND : 0;

    *scope = (struct run_scope){.sources = *sources};
    scope->sources.joins_archives = true;

    struct time_range extent = choose_files(scope, found, run)
                                   ? aligned_extent(scope->sources.archives, run)
                                   : run->extent;
    scope->sources.filter = scope->filter =
        must_format("%s%s%s(trace == \"%s\" || !(trace ~ \"*\"))", *given ? "(" : "", given,
                    *given ? ") && " : "", run_id_of(run->root.head.trace).text);
    extent.start -= margin;
    extent.end = run->root.head.state == SPAN_RUNNING ? TIME_MAX : extent.end + margin;
    if (sources->start)
        extent.start = clamp_i64(found->window.start, extent.start, extent.end);
    if (sources->finish)
        extent.end = clamp_i64(found->window.end, extent.start, extent.end);
    scope->sources.start = scope->start = must_strdup(format_exact_time(extent.start).text);
    if (extent.end != TIME_MAX)
        scope->finish = must_strdup(format_exact_time(extent.end).text);
    scope->sources.finish = scope->finish;
}

void run_scope_init_whole(struct run_scope *scope, const struct found_runs *found,
                          const struct run_summary *run, struct feed_options sources)
{
    sources.start = sources.finish = NULL;
    run_scope_init(scope, found, run, &sources);
}

void run_scope_free(struct run_scope *scope)
{
    free(scope->paths.items);
    free(scope->filter);
    free(scope->start);
    free(scope->finish);
}

int run_choose(struct chosen_run *chosen, const struct feed_options *sources, const char *choice)
{
    struct error error;

    if (!run_choice_is_valid(choice))
        return command_misuse("--run takes last, slowest, failed or a run's id, not '%s'", choice);

    int status = runs_find(sources, &chosen->found);
    if (status == EXIT_MISUSED || (status != EXIT_OK && chosen->found.list.runs.count == 0))
        return status;
    if (*chosen->found.damage.message)
        command_warn("runs may be missing: %s", chosen->found.damage.message);
    if (!(chosen->run = run_list_choose(&chosen->found.list, choice, &error)))
        return command_fail("%s", error.message);
    run_scope_init(&chosen->scope, &chosen->found, chosen->run, sources);
    return EXIT_OK;
}

void chosen_run_free(struct chosen_run *chosen)
{
    run_scope_free(&chosen->scope);
    found_runs_free(&chosen->found);
}
