#include "client/report/conclusion.h"
#include "client/report/ranks.h"
#include "client/report/sentence.h"
#include "metrics/util/format.h"

enum {
    TOP = 10,
    ROWS_ALWAYS_SHOWN = 3, /* beyond these, the default leaves out what took under 1% of the time */
    HOSTS_SHOWN = 4,
    SLOWEST_SHOWN = 5,
    SLOWEST_COMPARED = 100,
};

static int64_t one_percent(const struct report_view *view)
{
    return (view->run->range.end - view->run->range.start) / 100;
}

static struct short_text since_start(const struct report_view *view, int64_t time)
{
    return format_duration(time - view->run->range.start);
}

/* The subject ends the row, so that no column has to know how wide a user's text is. */
static void end_row(struct buffer *out, const struct report_view *view, struct subject subject)
{
    buffer_format(out, "  ");
    report_add_subject(out, view, &subject);
    report_end_line(out, view);
}

static struct subject by_name(struct subject subject)
{
    return (struct subject){.real_name = subject.real_name};
}

static void add_rest(struct buffer *out, size_t count, size_t shown)
{
    if (count > shown)
        buffer_format(out, "  and %zu more\n", count - shown);
}

static void add_percent(struct buffer *out, const struct usage *usage, enum resource resource)
{
    double mean;

    if (usage_mean(usage, resource, &mean))
        buffer_format(out, " %4.0f%%", 100 * mean);
    else
        buffer_format(out, " %5s", "-");
}

static void add_doing(struct buffer *out, enum ranking_kind kind, const struct profile_entry *entry)
{
    add_percent(out, &entry_details(entry)->usage, RESOURCE_OWN_CPU);
    buffer_format(out, " %-7s", entry_verdict(entry, kind) ?: "-");
}

static void add_host_counters(struct buffer *out, const struct usage *usage)
{
    double mean;

    add_percent(out, usage, RESOURCE_CPU);
    for (enum resource resource = RESOURCE_DISK; resource <= RESOURCE_NETWORK; resource++)
        buffer_format(out, " %6s",
                      usage_mean(usage, resource, &mean) ? format_count(mean).text : "-");
}

static void add_path(struct buffer *out, const struct report_view *view)
{
    const struct profile *profile = &view->run->profile;
    const struct ranking *path = &profile->rankings[BY_PATH];
    int64_t rest = 0;

    if (profile->path_length == 0)
        return;
    buffer_format(out, "\nCritical path, %s\n%8s %7s %5s doing%s\n",
                  format_duration(profile->path_length).text, "from", "time", "cpu",
                  profile->has_counters ? "    host disk/s  net/s" : "");
    for (size_t i = 0; i < path->entries.count; i++) {
        const struct profile_entry *entry = path->entries.items[i];
        if (entry->critical < profile->path_length / 100) {
            rest += entry->critical;
            continue;
        }
        buffer_format(out, "%8s %7s", since_start(view, entry->first).text,
                      format_duration(entry->critical).text);
        add_doing(out, BY_PATH, entry);
        if (profile->has_counters)
            add_host_counters(out, &entry_details(entry)->usage);
        end_row(out, view, subject_of_entry(view->run, entry));
    }
    if (rest > 0)
        buffer_format(out, "%8s %7s  in steps of under 1%%\n", "", format_duration(rest).text);
}

static void add_states(struct buffer *out, const struct profile_entry *entry)
{
    const char *separator = "";

    buffer_format(out, "%10s", "");
    for (enum thread_state state = 0; state < THREAD_STATE_COUNT; state++) {
        if (entry_details(entry)->states[state] == 0)
            continue;
        buffer_format(out, "%s%s %s", separator, thread_state_label(state),
                      format_duration(entry_details(entry)->states[state]).text);
        separator = ", ";
    }
    buffer_add_char(out, '\n');
}

/* `lengths` may be NULL. */
static void add_times(struct buffer *out, int64_t self, int64_t total, uint64_t count,
                      const struct histogram *lengths)
{
    buffer_format(out, "%8s %7s %6llu", format_duration(self).text, format_duration(total).text,
                  (unsigned long long)count);
    if (lengths && lengths->count > 1)
        buffer_format(out, " %7s %7s", format_duration(histogram_percentile(lengths, 50)).text,
                      format_duration(histogram_percentile(lengths, 99)).text);
    else
        buffer_format(out, " %7s %7s", "-", "-");
}

static int by_greatest_total(const void *left, const void *right)
{
    const struct host_part *a = left, *b = right;

    return ORDER(b->total, a->total) ?: ORDER(a->host, b->host);
}

/* Hosts differ if one took a tenth more than another, and that is 1% of the whole. */
static void add_hosts(struct buffer *out, const struct report_view *view,
                      const struct spread *spread)
{
    size_t count = spread->hosts.count;
    struct host_part *parts = must_calloc(count, sizeof *parts);

    memcpy(parts, spread->hosts.items, count * sizeof *parts);
    qsort(parts, count, sizeof *parts, by_greatest_total);

    int64_t least = parts[count - 1].total, gap = wrapping_sub(parts[0].total, least);
    size_t shown = gap > least / 10 && gap >= one_percent(view)
                       ? min_size(count, view->top ?: HOSTS_SHOWN)
                       : 0;
    for (size_t i = 0; i < shown; i++) {
        add_times(out, parts[i].self, parts[i].total, parts[i].lengths.count, &parts[i].lengths);
        buffer_format(out, "%18son %s\n", "", store_host_name(view->run->store, parts[i].host));
    }
    if (shown > 0 && shown < count)
        buffer_format(out, "%57sand %zu more\n", "", count - shown);
    free(parts);
}

static void add_entry(struct buffer *out, const struct report_view *view, enum ranking_kind kind,
                      const struct profile_entry *entry)
{
    const struct spread *spread = entry->spread;
    size_t hosts = spread ? spread->hosts.count : 0;
    struct subject subject = subject_of_entry(view->run, entry);
    struct buffer names = {0};

    if (hosts == 2)
        buffer_format(&names, "%s,%s",
                      store_host_name(view->run->store, spread->hosts.items[0].host),
                      store_host_name(view->run->store, spread->hosts.items[1].host));
    else if (hosts > 2)
        buffer_format(&names, "%zu hosts", hosts);
    if (hosts)
        subject.host = buffer_text(&names);
    add_times(out, entry->self, entry->total, entry->count, spread ? &spread->lengths : NULL);
    add_doing(out, kind, entry);
    end_row(out, view, kind == BY_LINE ? subject : by_name(subject));
    if (entry_details(entry)->has_states)
        add_states(out, entry);
    if (hosts)
        add_hosts(out, view, spread);
    buffer_free(&names);
}

static void add_ranking(struct buffer *out, const struct report_view *view, enum ranking_kind kind,
                        const char *title)
{
    const struct ranking *ranking = &view->run->profile.rankings[kind];
    size_t shown = 0;

    if (ranking->entries.count == 0)
        return;
    buffer_format(out, "\n%s\n%8s %7s %6s %7s %7s %5s doing\n", title, "self", "total", "count",
                  "p50", "p99", "cpu");
    for (; shown < min_size(ranking->entries.count, view->top ?: TOP); shown++) {
        const struct profile_entry *entry = ranking->entries.items[shown];
        if (!view->top && shown >= ROWS_ALWAYS_SHOWN &&
            (kind == BY_FUNCTION ? entry->total : entry->self) < one_percent(view))
            break;
        add_entry(out, view, kind, entry);
    }
    add_rest(out, ranking->entries.count, shown);
}

static void add_system(struct buffer *out, const struct report_view *view)
{
    const struct ranking *ranking = &view->run->profile.rankings[BY_SYSTEM];
    size_t shown = min_size(ranking->entries.count, view->top ?: TOP);

    if (shown > 0)
        buffer_format(out, "\nKernel spans and probes\n%8s %7s %6s %7s %7s %7s %6s\n", "self",
                      "total", "count", "p50", "p99", "max", "failed");
    for (size_t i = 0; i < shown; i++) {
        const struct profile_entry *entry = ranking->entries.items[i];
        add_times(out, entry->self, entry->total, entry->count,
                  entry->spread ? &entry->spread->lengths : NULL);
        buffer_format(out, " %7s %6llu", format_duration(entry->longest).text,
                      (unsigned long long)entry->failures);
        end_row(out, view, by_name(subject_of_entry(view->run, entry)));
        if (entry->spread && entry->spread->hosts.count)
            add_hosts(out, view, entry->spread);
    }
    add_rest(out, ranking->entries.count, shown);
}

struct slow_instance {
    struct timed_instance instance;
    int64_t median;
};

static int by_excess(const void *left, const void *right)
{
    const struct slow_instance *a = left, *b = right;

    return ORDER(b->instance.length - b->median, a->instance.length - a->median)
               ?: ORDER(a->instance.ref, b->instance.ref);
}

/* A shell's command is compared with its line, since one name does many things. The length of a
 * thread's state is no slowness. */
static bool has_likes(const struct store *store, enum ranking_kind kind,
                      const struct profile_entry *entry)
{
    struct event example;

    if (!entry->spread)
        return false;
    store_event(store, entry->example, &example);
    return (kind != BY_COMMAND || !source_traits(example.head.source)->is_script) &&
           thread_state_of(&example) == THREAD_UNKNOWN;
}

/* The functions and scripts round a slow command are slow too, by as much. */
static bool only_waited(const struct slow_instance *outer, const struct slow_instance *all,
                        size_t count)
{
    const struct timed_instance *ours = &outer->instance;
    int64_t half = (ours->length - outer->median) / 2;

    for (size_t i = 0; ours->self < half && i < min_size(count, SLOWEST_COMPARED); i++) {
        const struct timed_instance *other = &all[i].instance;
        int64_t middle = other->time + other->length / 2;
        if (other->self >= half && middle >= ours->time && middle - ours->time <= ours->length)
            return true;
    }
    return false;
}

/* Those that took twice the median of their likes, if that is a long time or they are many. */
static void add_slowest(struct buffer *out, const struct report_view *view)
{
    const struct store *store = view->run->store;
    ARRAY_OF(struct slow_instance) slow = {0};
    size_t shown = 0;

    for (enum ranking_kind kind = 0; kind <= BY_SYSTEM; kind++) {
        const struct ranking *ranking = &view->run->profile.rankings[kind];
        for (size_t i = 0; i < ranking->entries.count; i++) {
            const struct spread *spread = ranking->entries.items[i]->spread;
            if (!has_likes(store, kind, ranking->entries.items[i]))
                continue;
            int64_t median = (int64_t)histogram_percentile(&spread->lengths, 50);
            bool are_many = spread->lengths.count >= 100 &&
                            ranking->entries.items[i]->total >= 10 * one_percent(view);
            for (int n = 0; n < SLOWEST_KEPT && spread->slowest[n].ref; n++)
                if (spread->slowest[n].length / 2 >= median &&
                    (are_many || spread->slowest[n].length - median >= one_percent(view)))
                    *ARRAY_PUSH(slow) = (struct slow_instance){spread->slowest[n], median};
        }
    }
    ARRAY_SORT(slow, by_excess);
    if (slow.count > 0)
        buffer_format(out, "\nSlowest instances\n%8s %7s %7s\n", "from", "time", "p50");
    for (size_t i = 0; i < slow.count && shown < (view->top ?: SLOWEST_SHOWN); i++) {
        record_ref ref = slow.items[i].instance.ref;
        /* A function and the line that calls it have the same spans. */
        if ((i > 0 && ref == slow.items[i - 1].instance.ref) ||
            only_waited(&slow.items[i], slow.items, slow.count))
            continue;
        shown++;
        buffer_format(out, "%8s %7s %7s", since_start(view, slow.items[i].instance.time).text,
                      format_duration(slow.items[i].instance.length).text,
                      format_duration(slow.items[i].median).text);
        end_row(out, view, subject_of(store, ref, ref));
    }
    free(slow.items);
}

static void add_failures(struct buffer *out, const struct report_view *view)
{
    const struct ranking *failures = &view->run->profile.rankings[BY_FAILURE];
    size_t shown = min_size(failures->entries.count, view->top ?: TOP);

    if (shown > 0)
        buffer_format(out, "\nFailures\n%8s %7s %6s %10s\n", "first", "total", "count", "status");
    for (size_t i = 0; i < shown; i++) {
        const struct profile_entry *entry = failures->entries.items[i];
        struct event event;
        store_event(view->run->store, entry->example, &event);
        buffer_format(out, "%8s %7s %6llu", since_start(view, entry->first).text,
                      format_duration(entry->total).text, (unsigned long long)entry->count);
        if (event.head.has_status)
            buffer_format(out, " %10d", event.head.status);
        else
            buffer_format(out, " %10s",
                          event.head.state == SPAN_UNFINISHED ? span_state_name(SPAN_UNFINISHED)
                                                              : "error");
        end_row(out, view, subject_of_entry(view->run, entry));
    }
    add_rest(out, failures->entries.count, shown);
}

static void add_other_failures(struct buffer *out, const struct report_view *view)
{
    const struct profile *profile = &view->run->profile;
    const struct ranking *others = &profile->rankings[BY_OTHER_FAILURE];
    bool has_fatal = profile->rankings[BY_FAILURE].entries.count > 0;
    uint64_t count = 0;

    for (size_t i = 0; i < others->entries.count; i++)
        count += others->entries.items[i]->count;
    if (count > 0)
        buffer_format(out, "\n%sThe job went on after %llu nonzero status%s; --json has each.\n",
                      has_fatal ? "" : "No failures. ", (unsigned long long)count,
                      count == 1 ? "" : "es");
    else if (!has_fatal)
        buffer_format(out, "\nNo failures\n");
}

static void add_side(struct buffer *out, enum change_kind kind, const struct change_figures *side)
{
    buffer_format(out, " %7s",
                  side->count || side->measure ? format_duration(side->measure).text : "-");
    if (kind != CHANGED_CAUSE)
        buffer_format(out, " %6lld", (long long)side->count);
}

static void add_changes(struct buffer *out, const struct report_view *view, enum change_kind kind,
                        const char *title)
{
    const struct change_list *list = &view->comparison->changes[kind];
    const char *count = kind == CHANGED_CAUSE ? "" : "  count";
    bool has_many = view->comparison->runs.count > 1;
    size_t shown = min_size(list->beyond_noise, view->top ?: TOP);

    if (shown > 0)
        buffer_format(out, "\n%s\n%8s %7s%s %7s%s%s\n", title, "change",
                      has_many ? "usual" : "before", count, "now", count,
                      has_many ? "  spread" : "");
    for (size_t i = 0; i < shown; i++) {
        const struct entry_change *change = &list->all.items[i];
        struct subject subject = change->subject;
        buffer_format(out, "%8s", format_offset(change->growth).text);
        add_side(out, kind, &change->before);
        add_side(out, kind, &change->now);
        if (has_many)
            buffer_format(out, " %7s", format_duration(change->spread).text);
        if (change->is_on_several_hosts)
            subject.host = TEXT("several hosts");
        if (kind != CHANGED_CAUSE) {
            end_row(out, view, kind == CHANGED_LINE ? subject : by_name(subject));
            continue;
        }
        buffer_format(out, "  ");
        cause_add_whole(out, view->run->store->host_names.count > 1 ? subject.host : TEXT(""),
                        &change->cause);
        report_end_line(out, view);
    }
    add_rest(out, list->beyond_noise, shown);
}

static void add_comparison(struct buffer *out, const struct report_view *view)
{
    const struct comparison *comparison = view->comparison;
    size_t changes = 0;

    if (comparison->runs.count == 1)
        buffer_format(out, "Compared with a run of %s from %s.\n",
                      format_duration(comparison->usual).text,
                      format_date(comparison->runs.items[0].time, "%F %T %Z").text);
    else
        buffer_format(out, "Compared with %zu runs, whose median is %s and spread %s.\n",
                      comparison->runs.count, format_duration(comparison->usual).text,
                      format_duration(comparison->spread).text);
    if (report_add_loss(out, &comparison->lost))
        buffer_format(out, " for what it is compared with\n");
    add_failures(out, view);
    add_changes(out, view, CHANGED_CAUSE, "Changes in the causes");
    add_changes(out, view, CHANGED_LINE, "Changes in self time, by source line");
    add_changes(out, view, CHANGED_COMMAND, "Changes in self time, by command");
    add_changes(out, view, CHANGED_FUNCTION, "Changes in total time, by function and script");
    for (enum change_kind kind = 0; kind < CHANGE_KIND_COUNT; kind++)
        changes += comparison->changes[kind].beyond_noise;
    if (changes == 0)
        buffer_format(out, "\nNothing changed by more than it usually does.\n");
}

static void add_identity(struct buffer *out, const struct profiled_run *run)
{
    const struct event_head *root = run->summary ? &run->summary->root.head : NULL;
    struct time_range range = run->range;
    size_t spans = run->profile.tree.spans.count;

    if (root && run->has_other_runs)
        buffer_format(out,
                      "That is run %.*s of %s, one of several: 'pmweave runs' lists them,\n"
                      "and --run picks one. The tables cover them all, ",
                      RUN_ID_SHORT, run_id_of(root->trace).text,
                      format_date(root->time, "%F %T").text);
    else if (root && event_has_trace(root))
        buffer_format(out, "Run %.*s: ", RUN_ID_SHORT, run_id_of(root->trace).text);
    buffer_format(out, "%zu span%s over %s from %s, on", spans, spans == 1 ? "" : "s",
                  format_duration(range.end - range.start).text,
                  format_date(range.start, "%F %T %Z").text);
    for (size_t i = 0; i < run->store->host_names.count; i++) {
        /* Several sources may be of one host. */
        size_t first = 0;
        while (strcmp(store_host_name(run->store, first), store_host_name(run->store, i)) != 0)
            first++;
        if (first == i)
            buffer_format(out, " %s", store_host_name(run->store, i));
    }
    buffer_format(out, ".\n");
    if (run->profile.is_sampled)
        buffer_format(out,
                      "Processes were sampled, so the time of short ones is their parent's.\n");
}

void report_as_text(struct buffer *out, const struct report_view *view)
{
    if (view->run->summary) {
        report_add_conclusion(out, view);
        buffer_add_char(out, '\n');
    }
    add_identity(out, view->run);
    if (view->comparison) {
        add_comparison(out, view);
        return;
    }
    add_failures(out, view);
    add_path(out, view);
    report_add_ranks_text(out, &view->run->profile.tree, view->top ?: TOP);
    add_ranking(out, view, BY_LINE, "By source line");
    add_ranking(out, view, BY_COMMAND, "By command");
    add_ranking(out, view, BY_FUNCTION, "By function and script");
    add_system(out, view);
    add_slowest(out, view);
    add_other_failures(out, view);
}
