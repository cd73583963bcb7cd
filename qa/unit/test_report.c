#include "client/report/print.h"
#include "metrics/event/json.h"
#include "qa/unit/unit.h"

/* Times are in seconds. */
struct span_plan {
    uint64_t id, parent;
    int start, end;
    const char *name, *kind;
    int line;
    const char *waited;
    bool background;
    size_t host;
};

static void add_span(struct profiled_run *run, const struct span_plan *plan)
{
    struct buffer fields = {0};

    fields_add_string(&fields, TEXT("kind"), text_of(plan->kind));
    fields_add_string(&fields, TEXT("command"), text_of(plan->name));
    fields_add_string(&fields, TEXT("file"), TEXT("/opt/job.sh"));
    fields_add_int(&fields, TEXT("line"), plan->line);
    fields_add_bool(&fields, TEXT("background"), plan->background);
    if (plan->waited)
        fields_add_string(&fields, TEXT("waited"), text_of(plan->waited));
    struct event event = {{.type = EVENT_SPAN,
                           .source = SOURCE_SHELL,
                           .id = plan->id,
                           .parent = plan->parent,
                           .time = plan->start * SECOND,
                           .duration = (plan->end - plan->start) * SECOND},
                          text_of(plan->name),
                          buffer_text(&fields)};
    run_add(run, &(struct feed_item){.type = FEED_EVENT, .host = plan->host, .event = &event});
    buffer_free(&fields);
}

static struct profiled_run *profile_of(const struct span_plan *plans, size_t count)
{
    struct profiled_run *run = run_new(2);

    run_name_host(run, 0, "a");
    run_name_host(run, 1, "b");
    for (size_t i = count; i-- > 0;)
        add_span(run, &plans[i]);
    run_finish(run);
    return run;
}

#define PROFILE(...) \
    profile_of((const struct span_plan[]){__VA_ARGS__}, \
               COUNT_OF(((const struct span_plan[]){__VA_ARGS__})))

#define SPAN(...) \
    { \
        .id = __VA_ARGS__ \
    }

/* As "NAME=SECONDS ...": of critical time in BY_PATH, and else of self and total time. */
static void assert_ranking(const struct profiled_run *run, enum ranking_kind kind,
                           const char *expected)
{
    struct buffer found = {0};

    for (size_t i = 0; i < run->profile.rankings[kind].entries.count; i++) {
        const struct profile_entry *entry = run->profile.rankings[kind].entries.items[i];
        buffer_format(&found, "%s%s=%d", i ? " " : "", store_name(run->store, entry->example).data,
                      (int)((kind == BY_PATH ? entry->critical : entry->self) / SECOND));
        if (kind != BY_PATH)
            buffer_format(&found, "/%d", (int)(entry->total / SECOND));
    }
    ck_assert_str_eq(buffer_string(&found), expected);
    buffer_free(&found);
}

START_TEST(the_path_goes_from_a_wait_through_its_slowest_job_to_where_that_began)
{
    struct profiled_run *run = PROFILE(
        SPAN(1, 0, 0, 20, "job", "script", 0), SPAN(2, 1, 0, 3, "start", "function", 1),
        SPAN(3, 2, 0, 2, "prepare", "command", 2),
        SPAN(4, 2, 2, 9, "quick", "command", 3, NULL, true),
        SPAN(5, 2, 2, 15, "slow", "command", 4, NULL, true),
        SPAN(6, 1, 3, 7, "beside", "command", 5), SPAN(7, 1, 7, 16, "wait", "command", 6, "4 5"),
        SPAN(8, 1, 16, 20, "finish", "command", 7));

    assert_ranking(run, BY_PATH, "prepare=2 slow=13 wait=1 finish=4");
    assert_ranking(run, BY_COMMAND,
                   "slow=13/13 quick=7/7 beside=4/4 finish=4/4 prepare=2/2 wait=1/9");
    run_free(run);
}
END_TEST

START_TEST(a_job_that_kept_nobody_waiting_is_not_on_the_path)
{
    struct profiled_run *run = PROFILE(
        SPAN(1, 0, 0, 10, "job", "script", 0), SPAN(2, 1, 0, 4, "early", "command", 1, NULL, true),
        SPAN(3, 1, 0, 30, "daemon", "command", 2, NULL, true),
        SPAN(4, 1, 0, 9, "work", "command", 3), SPAN(5, 1, 9, 10, "wait", "command", 4, "2"));

    assert_ranking(run, BY_PATH, "work=9 wait=1");
    run_free(run);
}
END_TEST

START_TEST(recursion_and_pipeline_stages_count_once)
{
    struct profiled_run *run =
        PROFILE(SPAN(1, 0, 0, 10, "f", "function", 9), SPAN(2, 1, 1, 9, "f", "function", 1),
                SPAN(3, 2, 2, 8, "sort|gzip", "pipeline", 2),
                SPAN(4, 3, 2, 7, "sort", "command", 2), SPAN(5, 3, 2, 8, "gzip", "command", 2));

    assert_ranking(run, BY_FUNCTION, "f=4/10");
    assert_ranking(run, BY_COMMAND, "gzip=6/6 sort=5/5");
    ck_assert_int_eq(run->profile.rankings[BY_LINE].entries.items[0]->self, 6 * SECOND);
    ck_assert_uint_eq(run->profile.rankings[BY_LINE].entries.items[0]->count, 1);
    ck_assert_uint_eq(run->profile.rankings[BY_FUNCTION].entries.items[0]->count, 2);
    run_free(run);
}
END_TEST

START_TEST(a_function_that_calls_itself_in_a_substitution_counts_each_call)
{
    struct profiled_run *run =
        PROFILE(SPAN(1, 0, 0, 10, "f", "function", 9), SPAN(2, 1, 1, 9, "$(f)", "substitution", 1),
                SPAN(3, 2, 2, 8, "f", "function", 1));

    ck_assert_uint_eq(run->profile.rankings[BY_FUNCTION].entries.items[0]->count, 2);
    run_free(run);
}
END_TEST

START_TEST(a_remote_script_on_a_wrong_clock_still_explains_its_ssh)
{
    struct profiled_run *run =
        PROFILE(SPAN(1, 0, 0, 10, "ssh", "command", 1),
                SPAN(2, 1, 500, 508, "remote", "script", 0, NULL, false, 1),
                SPAN(3, 2, 501, 508, "dump;all", "command", 2, NULL, false, 1));
    struct buffer folded = {0};

    assert_ranking(run, BY_PATH, "ssh=2 remote=1 dump;all=7");
    report_as_folded(&folded, run);
    ck_assert_str_eq(buffer_string(&folded),
                     "a;ssh 2000000\na;ssh;b;remote 1000000\na;ssh;b;remote;dump:all 7000000\n");
    buffer_free(&folded);
    run_free(run);
}
END_TEST

START_TEST(spans_that_are_each_others_parents_are_still_counted)
{
    struct profiled_run *run =
        PROFILE(SPAN(1, 2, 0, 5, "x", "command", 1, "2"), SPAN(2, 1, 0, 5, "y", "command", 2, "1"),
                SPAN(3, 3, 0, 1, "z", "command", 3));

    ck_assert_uint_eq(run->profile.rankings[BY_COMMAND].entries.count, 3);
    ck_assert_int_eq(run->profile.path_length, 5 * SECOND);
    run_free(run);
}
END_TEST

/* Times are in ms. It is a shell's span if its fields have a line, and a state if it is a wait. */
struct process_plan {
    uint64_t id, parent;
    int32_t pid;
    int start, end;
    const char *name, *fields;
};

static struct profiled_run *profile_of_processes(const struct process_plan *plan)
{
    struct profiled_run *run = run_new(1);
    struct series disk = {.metric = "disk.all.write_bytes"};
    struct sample busy_disk = {&disk, 100 * SECOND, 100 * SECOND, .value = 1e8};

    run_name_host(run, 0, "a");
    run_add(run, &(struct feed_item){.type = FEED_SAMPLE, .sample = &busy_disk});
    for (; plan->id; plan++) {
        struct buffer fields = {0};
        ck_assert(json_to_fields(text_of(plan->fields), &fields));
        struct event event = {
            {.type = EVENT_SPAN,
             .source = strstr(plan->fields, "line") ? SOURCE_SHELL : SOURCE_PROCESS,
             .id = plan->id,
             .parent = plan->parent,
             .pid = plan->pid,
             .tid = strstr(plan->name, "wait:") ? plan->pid : 0,
             .time = plan->start * MILLISECOND,
             .duration = (plan->end - plan->start) * MILLISECOND},
            text_of(plan->name),
            buffer_text(&fields)};
        run_add(run, &(struct feed_item){.type = FEED_EVENT, .event = &event});
        buffer_free(&fields);
    }
    run_finish(run);
    return run;
}

#define PROCESSES(...) profile_of_processes((const struct process_plan[]){__VA_ARGS__, {0}})

static const struct profile_entry *command_named(const struct profiled_run *run, const char *name)
{
    const struct ranking *commands = &run->profile.rankings[BY_COMMAND];
    size_t i = 0;

    while (i < commands->entries.count &&
           !text_equal(subject_of_entry(run, commands->entries.items[i]).real_name, text_of(name)))
        i++;
    ck_assert_msg(i < commands->entries.count, "no command %s", name);
    return commands->entries.items[i];
}

static const char *doing(const struct profiled_run *run, const char *name)
{
    return entry_verdict(command_named(run, name), BY_COMMAND);
}

START_TEST(programs_take_the_line_above_them_and_a_daemon_is_on_no_path)
{
    struct profiled_run *run =
        PROCESSES({1, 0, 1, 0, 10000, "$@", "{\"line\":7,\"program\":\"make\"}"},
                  {2, 1, 2, 0, 4000, "first", "{}"}, {3, 1, 3, 0, 7000, "beside", "{}"},
                  {4, 1, 4, 4000, 9000, "second", "{}"}, {5, 1, 5, 1000, 30000, "daemon", "{}"},
                  {6, 1, 1, 0, 9000, "wait:child", "{}"});

    assert_ranking(run, BY_PATH, "first=4 second=5 $@=1");
    assert_ranking(run, BY_LINE, "$@=10/10");
    ck_assert_uint_eq(run->profile.rankings[BY_LINE].entries.items[0]->count, 1);
    ck_assert_int_eq(command_named(run, "make")->self, SECOND);
    ck_assert_int_eq(subject_of_entry(run, run->profile.rankings[BY_PATH].entries.items[0]).line,
                     7);
    run_free(run);
}
END_TEST

START_TEST(the_path_allows_for_the_late_ends_of_sampled_programs)
{
    struct profiled_run *run = PROCESSES({1, 0, 1, 0, 5000, "sh", "{\"level\":\"sampled\"}"},
                                         {2, 1, 2, 0, 2030, "first", "{\"sampled\":true}"},
                                         {3, 1, 3, 2000, 5030, "nice", "{\"sampled\":true}"},
                                         {4, 3, 3, 2000, 5030, "second", "{\"sampled\":true}"});

    assert_ranking(run, BY_PATH, "first=2 second=3");
    ck_assert(run->profile.is_sampled);
    run_free(run);
}
END_TEST

START_TEST(a_child_explains_its_parents_time_only_if_the_parent_waited)
{
    struct profiled_run *run = PROCESSES(
        {1, 0, 1, 0, 9000, "python", "{\"cpu_ns\":7000000000,\"own_cpu_ns\":7000000000}"},
        {2, 1, 2, 0, 7000, "helper", "{}"}, {3, 1, 3, 7000, 9000, "sleep", "{}"},
        {4, 1, 1, 6990, 7000, "wait:child", "{}"}, {5, 1, 1, 7000, 9000, "wait:child", "{}"});

    assert_ranking(run, BY_PATH, "python=7 sleep=2");
    ck_assert_str_eq(doing(run, "python"), "cpu");
    run_free(run);
}
END_TEST

START_TEST(programs_that_replace_each_other_count_their_cpu_once)
{
    struct profiled_run *run = PROCESSES({1, 0, 1, 0, 4000, "env", "{\"cpu_ns\":2000000000}"},
                                         {2, 1, 1, 3000, 4000, "gzip", "{\"cpu_ns\":2000000000}"});

    ck_assert_double_eq_tol(
        entry_details(command_named(run, "env"))->usage.amount[RESOURCE_OWN_CPU] +
            entry_details(command_named(run, "gzip"))->usage.amount[RESOURCE_OWN_CPU],
        2, 1e-3);
    run_free(run);
}
END_TEST

START_TEST(a_process_is_judged_by_its_own_evidence_beside_a_busy_disk)
{
    struct profiled_run *run = PROCESSES(
        {1, 0, 1, 0, 2000, "sleep", "{\"cpu_ns\":1}"}, {2, 1, 1, 0, 2000, "wait:sleep", "{}"},
        {3, 0, 2, 0, 2000, "loop", "{\"cpu_ns\":400000000}"},
        {4, 3, 2, 0, 2000, "wait:starved", "{\"cpu_ns\":400000000}"},
        {5, 0, 3, 0, 2000, "quiet", "{\"cpu_ns\":1}"}, {6, 0, 4, 0, 4000, "job", "{\"line\":1}"},
        {7, 6, 4, 0, 2000, "read", "{\"line\":2}"}, {8, 6, 4, 0, 2000, "wait:input", "{}"},
        {9, 6, 4, 2000, 4000, "flock", "{\"line\":3}"}, {10, 9, 5, 2000, 4000, "wait:lock", "{}"},
        {11, 0, 6, 0, 2000, "unwatched", "{\"line\":4}"});

    ck_assert_str_eq(doing(run, "sleep"), "sleep");
    ck_assert_str_eq(doing(run, "loop"), "starved");
    ck_assert_str_eq(doing(run, "quiet"), "unknown");
    ck_assert_str_eq(doing(run, "read"), "input");
    ck_assert_str_eq(doing(run, "flock"), "lock");
    ck_assert_str_eq(doing(run, "unwatched"), "unknown");
    run_free(run);
}
END_TEST

START_TEST(lines_are_followed_through_edits)
{
    struct profiled_run *before =
        PROFILE(SPAN(1, 0, 0, 9, "moved", "command", 1), SPAN(2, 0, 9, 10, "old", "command", 5),
                SPAN(3, 0, 10, 12, "gone", "command", 7));
    struct profiled_run *after =
        PROFILE(SPAN(1, 0, 0, 3, "added", "command", 1), SPAN(2, 0, 3, 12, "moved", "command", 2),
                SPAN(3, 0, 12, 20, "rewritten", "command", 5));
    struct comparison comparison;
    static const int growth[] = {7, 3, -2, 0};

    comparison_begin(&comparison, after);
    comparison_add(&comparison, before, 12 * SECOND);
    comparison_finish(&comparison);
    ck_assert_uint_eq(comparison.changes[CHANGED_LINE].all.count, COUNT_OF(growth));
    for (size_t i = 0; i < COUNT_OF(growth); i++)
        ck_assert_int_eq(comparison.changes[CHANGED_LINE].all.items[i].growth, growth[i] * SECOND);
    comparison_free(&comparison);
    run_free(before);
    run_free(after);
}
END_TEST

START_TEST(counters_are_averaged_over_a_stretch_and_gaps_left_out)
{
    struct series user = {.id = 0, .metric = "kernel.all.cpu.user"};
    struct series disk = {.id = 1, .metric = "disk.all.write_bytes"};
    struct usage_log log = {0};
    struct usage busy = {0}, idle = {0}, unknown = {0};
    double mean;

    usage_log_add(&log, &(struct sample){&user, 2 * SECOND, 2 * SECOND, .value = 2});
    usage_log_add(&log, &(struct sample){&user, 4 * SECOND, 2 * SECOND, .value = 0});
    usage_log_add(&log, &(struct sample){&user, 12 * SECOND, 2 * SECOND, .value = 0});
    usage_log_add(&log, &(struct sample){&disk, 12 * SECOND, 2 * SECOND, .value = 1e8});
    usage_log_finish(&log);
    usage_add_stretch(&busy, &log, 0, SECOND, 8 * SECOND);
    ck_assert(usage_mean(&busy, RESOURCE_CPU, &mean));
    ck_assert_double_eq_tol(mean, 2.0 / 3, 1e-9);
    usage_add_stretch(&idle, &log, 0, 10 * SECOND, 11 * SECOND);
    ck_assert(usage_mean(&idle, RESOURCE_DISK, &mean));
    ck_assert_double_eq_tol(mean, 1e8, 1);
    usage_add_stretch(&unknown, &log, 0, 5 * SECOND, 9 * SECOND);
    usage_add_stretch(&unknown, &log, 1, 0, 9 * SECOND);
    ck_assert(!usage_mean(&unknown, RESOURCE_CPU, &mean));
    usage_log_free(&log);
}
END_TEST

UNIT_SUITE("report", the_path_goes_from_a_wait_through_its_slowest_job_to_where_that_began,
           a_job_that_kept_nobody_waiting_is_not_on_the_path,
           recursion_and_pipeline_stages_count_once,
           a_function_that_calls_itself_in_a_substitution_counts_each_call,
           a_remote_script_on_a_wrong_clock_still_explains_its_ssh,
           spans_that_are_each_others_parents_are_still_counted,
           programs_take_the_line_above_them_and_a_daemon_is_on_no_path,
           the_path_allows_for_the_late_ends_of_sampled_programs,
           a_child_explains_its_parents_time_only_if_the_parent_waited,
           programs_that_replace_each_other_count_their_cpu_once,
           a_process_is_judged_by_its_own_evidence_beside_a_busy_disk,
           lines_are_followed_through_edits, counters_are_averaged_over_a_stretch_and_gaps_left_out)
