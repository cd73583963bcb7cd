#include "client/report/print.h"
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

START_TEST(lines_are_followed_through_edits)
{
    struct profiled_run *before =
        PROFILE(SPAN(1, 0, 0, 9, "moved", "command", 1), SPAN(2, 0, 9, 10, "old", "command", 5),
                SPAN(3, 0, 10, 12, "gone", "command", 7));
    struct profiled_run *after =
        PROFILE(SPAN(1, 0, 0, 3, "added", "command", 1), SPAN(2, 0, 3, 12, "moved", "command", 2),
                SPAN(3, 0, 12, 20, "rewritten", "command", 5));
    struct comparison comparison = compare_runs(before, after);
    static const int growth[] = {7, 3, -2, 0};

    ck_assert_uint_eq(comparison.changes[BY_LINE].count, COUNT_OF(growth));
    for (size_t i = 0; i < COUNT_OF(growth); i++)
        ck_assert_int_eq(comparison.changes[BY_LINE].items[i].growth, growth[i] * SECOND);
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
    ck_assert_str_eq(usage_verdict(&busy), "cpu");
    busy.seconds[RESOURCE_OWN_CPU] = 7; /* and none of it used */
    ck_assert_str_eq(usage_verdict(&busy), "waiting");
    usage_add_stretch(&idle, &log, 0, 2 * SECOND, 4 * SECOND);
    ck_assert_str_eq(usage_verdict(&idle), "waiting");
    usage_add_stretch(&idle, &log, 0, 10 * SECOND, 11 * SECOND);
    ck_assert_str_eq(usage_verdict(&idle), "disk");
    usage_add_stretch(&unknown, &log, 0, 5 * SECOND, 9 * SECOND);
    usage_add_stretch(&unknown, &log, 1, 0, 9 * SECOND);
    ck_assert_ptr_null(usage_verdict(&unknown));
    usage_log_free(&log);
}
END_TEST

UNIT_SUITE("report", the_path_goes_from_a_wait_through_its_slowest_job_to_where_that_began,
           a_job_that_kept_nobody_waiting_is_not_on_the_path,
           recursion_and_pipeline_stages_count_once,
           a_function_that_calls_itself_in_a_substitution_counts_each_call,
           a_remote_script_on_a_wrong_clock_still_explains_its_ssh,
           spans_that_are_each_others_parents_are_still_counted, lines_are_followed_through_edits,
           counters_are_averaged_over_a_stretch_and_gaps_left_out)
