/* The dashboard and `report` give the same numbers, and they are those of a slow and plain method.
 */
#include "client/dashboard/state/background.h"
#include "client/report/run.h"
#include "qa/unit/scene.h"
#include "qa/unit/unit.h"

#include <inttypes.h>

/* Times are whole milliseconds from the scene's start, so the oracle can try every one. */
enum {
    SPANS_MAX = 48,
    TICKS = 400,
    NAMES = 6,
    NONE = -1,
};

struct model_span {
    int start, end; /* as its host reports them */
    int parent, waited[2];
    int name, host, trace;
    bool is_background, is_bounded;
    bool is_program; /* of the source `process`, in a process of its own or `is_exec` */
    bool is_exec;
    bool was_running; /* it comes as running first */
    bool never_ends;
};

static struct model_span spans[SPANS_MAX];
static int span_count, host_count;
static unsigned seed;

static int below(int limit)
{
    return rand_r(&seed) % limit;
}

static bool is_within(int span, int ancestor)
{
    return span != NONE && (span == ancestor || is_within(spans[span].parent, ancestor));
}

/* Children may stick out, overlap, tie and be on another clock. If `may_recurse` is false, no span
 * has an ancestor of its own name. */
static void make_spans(bool may_recurse)
{
    bool are_bounded = below(2), has_programs = below(3);

    host_count = 1 + below(SCENE_HOSTS_MAX);
    span_count = 1 + below(SPANS_MAX);
    for (int i = 0; i < span_count; i++) {
        int parent = i && below(8) ? below(i) : NONE;
        if (!may_recurse && parent != NONE && spans[parent].name == NAMES - 1)
            parent = NONE;
        struct model_span above =
            parent == NONE ? (struct model_span){100, 200, .name = -1} : spans[parent];
        struct model_span *span = &spans[i];
        *span = (struct model_span){
            .start = above.start + below(above.end - above.start + 1),
            .parent = parent,
            .waited = {NONE, NONE},
            .name = may_recurse ? below(NAMES) : above.name + 1,
            .host = parent != NONE && below(4) ? above.host : below(host_count),
            .trace = parent == NONE ? below(3) : above.trace,
            .is_background = parent != NONE && below(4) == 0,
            .is_bounded = are_bounded || below(4) == 0,
            .was_running = below(3) == 0,
            .never_ends = below(30) == 0,
        };
        span->is_program = has_programs && !span->is_background && below(2);
        span->is_exec = span->is_program && parent != NONE && below(4) == 0;
        span->end = span->start +
                    below(above.end - span->start +
                          (span->is_background || (span->is_program && below(4) == 0) ? 30 : 3));
        if (span->host != above.host && !are_bounded) {
            int error = below(60) - 30;
            span->start += error, span->end += error;
        }
        span->start = clamp_i64(span->start, 0, TICKS);
        span->end = clamp_i64(span->end, span->start, TICKS);
        for (int j = 0, tries = span->is_program ? 0 : below(3) * 2; i && tries-- > 0 && j < 2;) {
            int job = below(i);
            if (spans[job].is_background && spans[job].start <= span->start &&
                spans[job].trace == span->trace && !is_within(i, job))
                span->waited[j++] = job;
        }
    }
}

static uint64_t id_of(int span)
{
    return span == NONE ? 0 : (uint64_t)span + 1;
}

static struct short_text name_of(int name)
{
    return format_short("name%d", name);
}

static int pid_of(int index)
{
    return spans[index].is_exec ? pid_of(spans[index].parent) : 1 + index;
}

static void give_event(struct profiled_run *run, int host, const struct event *event)
{
    struct feed_item item = {FEED_EVENT, host, .event = event};

    if (run)
        run_add(run, &item);
    else
        model_take(scene.model, &item);
}

/* The oracle knows nothing of these, so they must change no figure. */
static void give_states(struct profiled_run *run, int index, struct event event)
{
    static const char *const names[] = {"wait:lock", "wait:starved", "thread:life", "stack"};

    event.fields = TEXT("");
    event.head.source = SOURCE_PROCESS;
    event.head.parent = event.head.id;
    event.head.tid = event.head.pid;
    for (int i = below(3); i > 0; i--) {
        int kind = below(COUNT_OF(names));
        event.name = text_of(names[kind]);
        event.head.type = kind == 3 ? EVENT_POINT : EVENT_SPAN;
        event.head.state = below(4) ? SPAN_DONE : SPAN_UNFINISHED;
        event.head.id += SPANS_MAX;
        event.head.duration = kind == 3 ? 0 : event.head.duration / (1 + below(2));
        give_event(run, spans[index].host, &event);
    }
}

static void give(struct profiled_run *run, int index, enum span_state state)
{
    const struct model_span *span = &spans[index];
    struct short_text name = name_of(span->name), waited = {""};
    struct buffer fields = {0};

    for (size_t i = 0; i < COUNT_OF(span->waited) && span->waited[i] != NONE; i++)
        waited = format_short("%s %" PRIx64, waited.text, id_of(span->waited[i]));
    fields_add_bool(&fields, TEXT("background"), span->is_background);
    if (*waited.text)
        fields_add_string(&fields, TEXT("waited"), text_of(waited.text));

    struct event event = {
        {.time = scene_time(span->start),
         .duration = state == SPAN_RUNNING && !span->never_ends
                         ? 0
                         : (span->end - span->start) * MILLISECOND,
         .id = id_of(index),
         .parent = id_of(span->parent),
         .trace = {span->trace},
         .clock.quality = span->is_bounded ? CLOCK_LOCKED : CLOCK_UNSYNCHRONISED,
         .pid = pid_of(index),
         .type = EVENT_SPAN,
         .source = span->is_program ? SOURCE_PROCESS : SOURCE_SHELL,
         .state = state},
        text_of(name.text),
        buffer_text(&fields),
    };
    give_event(run, span->host, &event);
    if (state == SPAN_DONE)
        give_states(run, index, event);
    buffer_free(&fields);
}

/* To the report or, with no `run`, to the dashboard; each time in a new order. */
static void give_all(struct profiled_run *run)
{
    int given[SPANS_MAX] = {0};

    for (int left = span_count; left > 0;) {
        int i = below(span_count), records = spans[i].was_running && !spans[i].never_ends ? 2 : 1;
        if (given[i] == records)
            continue;
        bool is_last = ++given[i] == records;
        give(run, i, is_last && !spans[i].never_ends ? SPAN_DONE : SPAN_RUNNING);
        left -= is_last;
        if (!run && below(20) == 0)
            scene_settle();
    }
}

/* The oracle follows pmweave-report(1), a span and a millisecond at a time. */

static int reported_end(int index)
{
    int end = spans[index].end;

    for (int i = 0; spans[index].never_ends && i < span_count; i++)
        if (spans[i].host == spans[index].host && spans[i].end > end)
            end = spans[i].end;
    return end;
}

static int shifts[SPANS_MAX], starts[SPANS_MAX], ends[SPANS_MAX];

static void move_remote_spans(void)
{
    for (int i = 0; i < span_count; i++) {
        const struct model_span *span = &spans[i];
        int parent = span->parent, end = reported_end(i), shift = 0;
        if (parent != NONE && spans[parent].host == span->host) {
            shift = shifts[parent];
        } else if (parent != NONE && !span->is_background &&
                   !(span->is_bounded && spans[parent].is_bounded) &&
                   end - span->start <= ends[parent] - starts[parent]) {
            while (span->start + shift < starts[parent])
                shift++;
            while (end + shift > ends[parent])
                shift--;
        }
        shifts[i] = shift, starts[i] = span->start + shift, ends[i] = end + shift;
    }
}

/* Only a program is known to end exactly when it says. */
static bool is_in_background(int index)
{
    const struct model_span *span = &spans[index], *parent = &spans[span->parent];

    if (span->is_background)
        return true;
    if (span->host != parent->host || span->is_exec || ends[index] <= ends[span->parent])
        return false;
    return span->is_program || (parent->is_program && (ends[index] - ends[span->parent] > 100 ||
                                                       (span->never_ends && !parent->never_ends)));
}

static int last_job(int index, int limit)
{
    int last = NONE;

    for (size_t i = 0; i < COUNT_OF(spans->waited); i++) {
        int job = spans[index].waited[i];
        if (job != NONE && starts[job] < limit && (last == NONE || ends[job] > ends[last]))
            last = job;
    }
    return last;
}

static bool is_own_time(int index, int tick)
{
    int job = last_job(index, ends[index]);

    for (int i = 0; i < span_count; i++)
        if (spans[i].parent == index && !is_in_background(i) && starts[i] <= tick && tick < ends[i])
            return false;
    return starts[index] <= tick && tick < ends[index] && (job == NONE || tick >= ends[job]);
}

static int outermost_of_name(int index)
{
    int outermost = index;

    for (int at = index; at != NONE; at = spans[at].parent)
        outermost = spans[at].name == spans[index].name ? at : outermost;
    return outermost;
}

struct figures {
    int64_t count, total, self;
};

static struct figures figures_of(int name, int from, int to)
{
    static bool is_counted[SPANS_MAX][SCENE_HOSTS_MAX][TICKS];
    struct figures sum = {0};

    memset(is_counted, 0, sizeof is_counted);
    for (int i = 0; i < span_count; i++) {
        if (spans[i].name != name || spans[i].start > to || reported_end(i) < from)
            continue;
        sum.count++;
        for (int tick = max_i64(from, spans[i].start); tick < min_i64(to, reported_end(i));
             tick++) {
            bool *counted = &is_counted[outermost_of_name(i)][spans[i].host][tick];
            sum.total += outermost_of_name(i) == i ? MILLISECOND : 0;
            sum.self += !*counted && is_own_time(i, tick + shifts[i]) ? MILLISECOND : 0;
            *counted |= is_own_time(i, tick + shifts[i]);
        }
    }
    return sum;
}

static bool ends_later(int a, int b)
{
    return ends[a] != ends[b]       ? ends[a] > ends[b]
           : starts[a] != starts[b] ? starts[a] < starts[b]
                                    : a > b;
}

static bool is_critical[SPANS_MAX][TICKS];
static int left_at[SPANS_MAX]; /* the time at which the path went from the span to a job */

static int next_on_path(int at, int time, bool is_from_above)
{
    int next = last_job(at, time);

    if (next != NONE && ends[next] > starts[at] && (ends[next] < time || left_at[at] != time)) {
        left_at[at] = ends[next] < time ? left_at[at] : time;
        return next;
    }
    next = NONE;
    for (int i = 0; i < span_count; i++)
        if (spans[i].parent == at && !is_in_background(i) && starts[i] < time &&
            ends[i] > starts[at] && (ends[i] <= time || time >= ends[at] || is_from_above) &&
            (next == NONE || ends_later(i, next)))
            next = i;
    return next;
}

/* Returns the time that the walk has reached. */
static int walk_back(int at, int time, int limit)
{
    time = min_i64(time, ends[at]);
    for (bool is_from_above = true; at != NONE && time > limit;) {
        int next = starts[at] < time ? next_on_path(at, time, is_from_above) : NONE;
        if (starts[at] >= time) {
            at = spans[at].parent, is_from_above = false;
        } else if (next != NONE && ends[next] >= time) {
            at = next, is_from_above = true;
        } else {
            time--;
            is_critical[at][time - shifts[at]] = true;
        }
    }
    return time;
}

static bool is_likelier_run(int a, int b)
{
    int longer = (ends[a] - starts[a]) - (ends[b] - starts[b]);

    if (spans[a].never_ends != spans[b].never_ends)
        return spans[a].never_ends;
    return longer > 0 || (longer == 0 && ends_later(b, a));
}

/* Returns the length of the run, which has gaps if it has several roots. */
static int find_critical_path(void)
{
    bool is_of_run[SPANS_MAX] = {0};
    int chosen = 0, start = INT32_MAX, time = INT32_MIN;

    memset(is_critical, 0, sizeof is_critical);
    memset(left_at, NONE, sizeof left_at);
    for (int i = 0; i < span_count; i++)
        chosen = spans[i].parent == NONE && is_likelier_run(i, chosen) ? i : chosen;
    for (int i = 0; i < span_count; i++) {
        is_of_run[i] = i == chosen || (spans[i].parent == NONE && spans[i].trace &&
                                       spans[i].trace == spans[chosen].trace &&
                                       (ends[i] <= starts[chosen] || starts[i] >= ends[chosen]));
        start = is_of_run[i] ? min_i64(start, starts[i]) : start;
        time = is_of_run[i] ? max_i64(time, ends[i]) : time;
    }
    int length = time - start;
    while (time > start) {
        int last = NONE;
        for (int i = 0; i < span_count; i++)
            last = is_of_run[i] && starts[i] < time && (last == NONE || ends_later(i, last)) ? i
                                                                                             : last;
        time = walk_back(last, time, start);
    }
    return length;
}

static int64_t critical_time_of(int name)
{
    int64_t time = 0;

    for (int i = 0; i < span_count; i++)
        for (int tick = 0; tick < TICKS; tick++)
            time +=
                (name == NONE || spans[i].name == name) && is_critical[i][tick] ? MILLISECOND : 0;
    return time;
}

static void assert_figures(const char *where, int round, const struct profile_entry *entry,
                           struct figures expected)
{
    static const struct profile_entry absent;

    entry = entry ? entry : &absent;
    ck_assert_msg((int64_t)entry->count == expected.count && entry->total == expected.total &&
                      entry->self == expected.self,
                  "round %d, %s: count, total and self are %ju %jd %jd, not %jd %jd %jd", round,
                  where, entry->count, entry->total, entry->self, expected.count, expected.total,
                  expected.self);
}

static const struct profile_entry *reported(const struct profiled_run *run, const char *name)
{
    const struct ranking *commands = &run->profile.rankings[BY_COMMAND];

    for (size_t i = 0; i < commands->entries.count; i++)
        if (text_equal(store_name(run->store, commands->entries.items[i]->example), text_of(name)))
            return commands->entries.items[i];
    return NULL;
}

static const struct profile_entry *in_stats_pane(const char *name)
{
    return (const void *)profile_find_name(&scene.view->stats->profile, name, false);
}

static void show_stats(int round, int from, int to)
{
    scene_open((struct scene_options){.hosts = host_count, .is_live = round % 2});
    scene.view->pane = PANE_STATS;
    scene.view->mark_a = scene_time(from);
    scene.view->mark_b = scene_time(to);
    give_all(NULL);
    scene_settle();
}

static struct profiled_run *make_report(void)
{
    struct profiled_run *run = run_new(host_count);

    for (int host = 0; host < host_count; host++)
        run_name_host(run, host, scene.hosts[host].name);
    give_all(run);
    run_finish(run);
    return run;
}

static void assert_marks(int round)
{
    for (int i = 0; i < span_count; i++) {
        for (int tick = 0; tick < TICKS; tick++) {
            struct time_range middle = {scene_time(tick + 0.4), scene_time(tick + 0.6)};
            if (path_marks_meet(&scene.view->critical, id_of(i), middle) != is_critical[i][tick])
                ck_abort_msg("round %d: span %d is marked wrongly at %d", round, i, tick);
        }
    }
}

START_TEST(totals_self_times_and_the_critical_path_are_the_same_in_every_view)
{
    for (int round = 0; round < 300; round++) {
        seed = round;
        make_spans(true);
        move_remote_spans();
        int length = find_critical_path();
        show_stats(round, 0, TICKS);
        scene_type("C");
        ck_assert_int_eq(scene.view->critical.length, length * MILLISECOND);
        scene.view->pane = PANE_STATS;
        scene_settle();
        assert_marks(round);

        struct profiled_run *run = make_report();
        ck_assert_int_eq(run->profile.path_length, critical_time_of(NONE));
        ck_assert_uint_eq(run->profile.tree.spans.count, span_count);
        ck_assert_uint_eq(run->profile.rankings[BY_FAILURE].entries.count, 0);
        ck_assert_uint_eq(scene.view->stats->profile.rankings[BY_NAME].entries.count,
                          run->profile.rankings[BY_COMMAND].entries.count);
        for (int name = 0; name < NAMES; name++) {
            struct figures expected = figures_of(name, 0, TICKS);
            const struct profile_entry *entry = reported(run, name_of(name).text);
            assert_figures("report", round, entry, expected);
            assert_figures("dashboard", round, in_stats_pane(name_of(name).text), expected);
            ck_assert_int_eq(entry ? entry->critical : 0, critical_time_of(name));
        }
        run_free(run);
        scene_close();
    }
}

START_TEST(the_stats_of_a_range_count_only_what_lies_in_it)
{
    for (int round = 0; round < 300; round++) {
        seed = round;
        make_spans(false);
        move_remote_spans();

        int from = 80 + below(120), to = from + below(60);
        show_stats(round, from, to);
        for (int name = 0; name < NAMES; name++)
            assert_figures("dashboard", round, in_stats_pane(name_of(name).text),
                           figures_of(name, from, to));
        scene_close();
    }
}

/* work() { sleep 0.3 & wait; }; work */
START_TEST(a_wait_is_not_charged_for_its_job)
{
    const struct figures wait = {1, 300 * MILLISECOND, MILLISECOND},
                         work = {1, 303 * MILLISECOND, 3 * MILLISECOND};

    host_count = 1, span_count = 3;
    spans[0] = (struct model_span){0, 303, NONE, {NONE, NONE}, .name = 0};
    spans[1] = (struct model_span){1, 301, 0, {NONE, NONE}, .name = 1, .is_background = true};
    spans[2] = (struct model_span){2, 302, 0, {1, NONE}, .name = 2};
    show_stats(0, 0, TICKS);
    ASSERT_SHOWS("1   300ms  1.00ms");

    struct profiled_run *run = make_report();
    assert_figures("report", 0, reported(run, "name2"), wait);
    assert_figures("report", 0, reported(run, "name0"), work);
    assert_figures("dashboard", 0, in_stats_pane("name0"), work);
    run_free(run);
    scene_close();
}

/* Each step sees a store that has grown, ended running spans and evicted its oldest. */
START_TEST(stats_and_the_path_are_made_while_the_store_changes)
{
    int given = 0;

    scene_open((struct scene_options){.is_live = true, .memory = 2 * MEBIBYTE});
    scene_span((struct sketch){"job", 0, 0, .id = 1, .state = SPAN_RUNNING});
    scene.view->pane = PANE_STATS;
    scene.view->mark_a = scene_time(0);
    scene.view->mark_b = scene_time(1e6);
    scene_type("C");
    scene_type("C");
    for (int step = 0; step < 300; step++) {
        for (int i = 0; i < 300; i++, given++) {
            scene_span(
                (struct sketch){"step", given + 1, given + 1, given + 3, 1, .state = SPAN_RUNNING});
            if (given)
                scene_span((struct sketch){"step", given, given + 0.5, given + 2, .parent = 1});
        }
        scene.view->clock += SECOND;
        if (step % 50 == 0)
            keys_handle(scene.view, &(struct user_input){.key = 'C'});
        scene.view->pane = PANE_STATS;
        view_advance(scene.view);
    }
    scene.clock = scene.view->clock;
    scene_settle(); /* which ends a count that began earlier */
    scene_settle();
    ck_assert_uint_lt(scene.model->store->count, given / 2);
    ck_assert_uint_eq(in_stats_pane("step")->count, scene.model->store->count - 1);
    ck_assert_int_eq(in_stats_pane("job")->self + in_stats_pane("step")->total,
                     given * MILLISECOND);
    scene_close();
}

UNIT_SUITE("analyses", totals_self_times_and_the_critical_path_are_the_same_in_every_view,
           the_stats_of_a_range_count_only_what_lies_in_it, a_wait_is_not_charged_for_its_job,
           stats_and_the_path_are_made_while_the_store_changes)
