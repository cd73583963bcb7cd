#include "client/analysis/ranks.h"
#include "client/report/run.h"
#include "metrics/event/json.h"
#include "qa/unit/unit.h"

/* Times are in ms, and fields are the inside of a JSON object with ' for ". */
struct plan {
    enum event_source source;
    uint32_t id, parent;
    int32_t pid;
    int start, end;
    const char *name, *fields;
    size_t host;
    int32_t tid;
};

#define PLAN(from, ...) ((struct plan){.source = SOURCE_##from, __VA_ARGS__})

static void add_plan(struct profiled_run *run, const struct plan *plan)
{
    struct buffer json = {0}, fields = {0};

    buffer_format(&json, "{%s}", plan->fields);
    for (char *at = json.data; at < json.data + json.length; at++)
        if (*at == '\'')
            *at = '"';
    ck_assert(json_to_fields(buffer_text(&json), &fields));
    struct event event = {{.type = EVENT_SPAN,
                           .source = plan->source,
                           .id = plan->id,
                           .parent = plan->parent,
                           .pid = plan->pid,
                           .tid = plan->tid
                                      ?: strchr(plan->name, ':') ? plan->pid
                                                                 : 0,
                           .time = plan->start * MILLISECOND,
                           .duration = (plan->end - plan->start) * MILLISECOND},
                          text_of(plan->name),
                          buffer_text(&fields)};
    run_add(run, &(struct feed_item){.type = FEED_EVENT, .host = plan->host, .event = &event});
    buffer_free(&json);
    buffer_free(&fields);
}

/* Whatever the evidence, the path has no gap and the causes add up. */
static struct profiled_run *explained(const struct plan *plan)
{
    struct profiled_run *run = run_new(2);
    const struct causes *causes = &run->profile.causes;
    int64_t sum = 0;

    run_name_host(run, 0, "a");
    run_name_host(run, 1, "b");
    for (; plan->name; plan++)
        add_plan(run, plan);
    run_finish(run);
    for (size_t i = 0; i < causes->ranked.count; i++) {
        sum += causes->ranked.items[i].critical;
        ck_assert_int_gt(causes->ranked.items[i].critical, 0);
    }
    ck_assert_int_eq(sum, causes->range.end - causes->range.start);
    for (size_t i = 1; i < causes->path.count; i++)
        ck_assert_int_le(causes->path.items[i - 1].to, causes->path.items[i].from);
    return run;
}

/* As "MS WHY NAME@HOST OBJECT HOLDER;...", for those of at least 100 ms. */
static void assert_causes(const char *expected, const struct plan *plans)
{
    struct profiled_run *run = explained(plans);
    const struct causes *causes = &run->profile.causes;
    struct buffer found = {0};

    for (size_t i = 0; i < causes->ranked.count; i++) {
        const struct cause *cause = &causes->ranked.items[i];
        struct text extras[] = {cause->command, cause->object, cause->holder};
        if (cause->critical < 100 * MILLISECOND)
            break;
        buffer_format(&found, "%d %s %.*s@%s",
                      (int)((cause->critical + MILLISECOND / 2) / MILLISECOND),
                      cause_why_name(cause->why), (int)cause->name.length, cause->name.data,
                      store_host_name(run->store, cause->host));
        for (size_t j = 0; j < COUNT_OF(extras); j++)
            if (extras[j].length)
                buffer_format(&found, " %.*s", (int)extras[j].length, extras[j].data);
        if (cause->held_up.length)
            buffer_format(&found, " holding %.*s", TEXT_ARGS(cause->held_up));
        buffer_add_char(&found, ';');
    }
    ck_assert_str_eq(buffer_string(&found), expected);
    buffer_free(&found);
    run_free(run);
}

#define ASSERT_CAUSES(expected, ...) \
    assert_causes(expected, (const struct plan[]){__VA_ARGS__, {0}})

START_TEST(a_lock_on_another_host_is_reached_through_ssh)
{
    ASSERT_CAUSES(
        "4000 lock flock@b /srv/lock pg_dump;1000 socket ssh@a 10.0.0.2:22;",
        PLAN(SHELL, 1, 0, 1, 0, 5000, "job", "'kind':'script'", 0),
        PLAN(SHELL, 2, 1, 2, 0, 5000, "ssh", "'line':1,'cpu_ns':0,'runnable_ns':0", 0),
        PLAN(PROCESS, 3, 2, 2, 0, 5000, "wait:socket", "'object':'10.0.0.2:22'", 0),
        PLAN(SHELL, 4, 2, 2, 1000, 5000, "flock", "'line':1,'cpu_ns':0,'runnable_ns':0", 1),
        PLAN(PROCESS, 5, 4, 2, 1000, 5000, "wait:lock",
             "'object':'/srv/lock','holder':'pg_dump','holder_pid':1", 1));
}
END_TEST

START_TEST(a_receiver_leads_to_its_sender)
{
    ASSERT_CAUSES("2500 unknown prepare@b;500 unknown job@a;500 message get@a;",
                  PLAN(MARKER, 1, 0, 1, 0, 3500, "job", "", 0),
                  PLAN(MARKER, 2, 1, 1, 1000, 3500, "get", "'receive':'k'", 0),
                  PLAN(MARKER, 3, 0, 7, 500, 3000, "prepare", "", 1),
                  PLAN(MARKER, 4, 0, 7, 3000, 3010, "put", "'send':'k'", 1));
}
END_TEST

START_TEST(a_quota_is_the_object_of_starvation)
{
    ASSERT_CAUSES(
        "900 starved loop@a cgroup /batch: 0.1 CPUs;100 cpu loop@a;",
        PLAN(PROCESS, 1, 0, 1, 0, 1000, "loop", "'cpu_ns':100000000,'runnable_ns':900000000", 0),
        PLAN(PROCESS, 2, 1, 1, 0, 1000, "wait:starved",
             "'object':'cgroup /batch: 0.1 CPUs','cpu_ns':100000001", 0));
}
END_TEST

START_TEST(an_unwatched_pipeline_leads_to_its_busy_stage)
{
    ASSERT_CAUSES("1000 cpu hot@a;",
                  PLAN(SHELL, 1, 0, 2, 0, 1010, "pipeline", "'kind':'pipeline'", 0),
                  PLAN(SHELL, 2, 1, 2, 0, 1000, "hot", "'cpu_ns':990000000", 0),
                  PLAN(SHELL, 3, 1, 3, 0, 1010, "wc", "'cpu_ns':0", 0));
    ASSERT_CAUSES("3000 unknown nap@a;",
                  PLAN(SHELL, 1, 0, 2, 0, 3000, "pipeline", "'kind':'pipeline'", 0),
                  PLAN(SHELL, 2, 1, 2, 0, 1000, "hot", "'cpu_ns':990000000", 0),
                  PLAN(SHELL, 3, 1, 3, 0, 3000, "nap", "'cpu_ns':0", 0));
}
END_TEST

START_TEST(an_idle_worker_leads_to_the_busy_one)
{
    ASSERT_CAUSES("2000 sleep pool@a;", PLAN(PROCESS, 1, 0, 1, 0, 2050, "pool", "'cpu_ns':0", 0),
                  PLAN(PROCESS, 2, 1, 2, 0, 2050, "pool", "'forked':true,'cpu_ns':0", 0),
                  PLAN(PROCESS, 3, 1, 3, 0, 2020, "pool", "'forked':true,'cpu_ns':0", 0),
                  PLAN(PROCESS, 4, 2, 2, 0, 2050, "wait:futex", "", 0),
                  PLAN(PROCESS, 5, 3, 3, 0, 2000, "wait:sleep", "", 0));
}
END_TEST

START_TEST(a_program_that_seems_to_start_early_hides_no_script)
{
    ASSERT_CAUSES(
        "990 cpu script@a;200 cpu next@a;",
        PLAN(PROCESS, 1, 0, 1, 0, 1190, "sh", "'level':'sampled','cpu_ns':0", 0),
        PLAN(SHELL, 2, 1, 2, 0, 1000, "script", "'cpu_ns':1000000000,'runnable_ns':0", 0),
        PLAN(PROCESS, 3, 1, 3, 990, 1190, "next", "'sampled':true,'cpu_ns':200000000", 0));
}
END_TEST

START_TEST(a_helper_that_was_killed_after_the_work_is_no_cause)
{
    ASSERT_CAUSES("1000 cpu work@a;", PLAN(PROCESS, 1, 0, 1, 0, 1010, "sh", "'level':'sampled'", 0),
                  PLAN(PROCESS, 2, 1, 2, 0, 1000, "work", "'cpu_ns':1000000000", 0),
                  PLAN(PROCESS, 3, 1, 3, 0, 1010, "helper", "'signal':15,'cpu_ns':1000000000", 0));
    /* One look saw both ends, after the parent's. */
    ASSERT_CAUSES("1000 cpu work@a;", PLAN(PROCESS, 1, 0, 1, 0, 1000, "sh", "'level':'sampled'", 0),
                  PLAN(PROCESS, 2, 1, 2, 0, 1002, "work", "'sampled':true,'cpu_ns':1002000000", 0),
                  PLAN(PROCESS, 3, 1, 3, 0, 1001, "helper",
                       "'sampled':true,'signal':15,'cpu_ns':1000000000", 0));
}
END_TEST

#define PROGRAM(number, above, from, to, called, more) \
    PLAN(PROCESS, number, above, number, from, to, called, "'cpu_ns':0" more, 0)
#define THREAD_WAIT(number, process, thread, from, to, why, more) \
    PLAN(PROCESS, number, process, process, from, to, "wait:" why, more, 0, thread)
#define WAIT(number, process, ...) THREAD_WAIT(number, process, 0, __VA_ARGS__)

START_TEST(an_idle_child_that_is_killed_did_not_end_the_wait)
{
    static const char *const cases[][3] = {
        {"wait:futex", "", "2000 unknown main@a;"},
        {"wait:pipe", "'holder':'tail','holder_pid':2,'others':1", "2000 unknown main@a;"},
        {"wait:pipe", "'holder':'tail','holder_pid':2,'timeout':true", "2000 sleep main@a;"},
        {"wait:pipe", "'holder':'tail','holder_pid':2", "2000 sleep tail@a;"},
        {"wait:child", "'holder_pid':2", "2000 sleep tail@a;"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_CAUSES(cases[i][2], PROGRAM(1, 0, 0, 2000, "main", ""),
                      PROGRAM(2, 1, 0, 2000, "tail", ",'signal':15"),
                      WAIT(3, 2, 0, 2000, "sleep", ""),
                      PLAN(PROCESS, 4, 1, 1, 0, 2000, cases[i][0], cases[i][1], 0));
    /* Its end was seen late. */
    ASSERT_CAUSES("2000 unknown main@a;", PROGRAM(1, 0, 0, 2000, "main", ""),
                  PROGRAM(2, 1, 0, 2000, "tail", ",'signal':15"), WAIT(3, 2, 0, 2000, "sleep", ""),
                  WAIT(4, 1, 0, 1930, "futex", ""));
}
END_TEST

START_TEST(a_child_that_waits_for_input_leads_to_its_parent)
{
#define FED \
    PROGRAM(1, 0, 0, 2000, "main", ""), PROGRAM(2, 1, 0, 2000, "gzip", ""), \
        WAIT(3, 2, 0, 2000, "pipe", "'holder_pid':1")
    ASSERT_CAUSES("2000 sleep main@a;", FED, WAIT(4, 1, 0, 2000, "sleep", ""));
    ASSERT_CAUSES("1990 sleep nap@a;", FED, PROGRAM(4, 1, 0, 1990, "nap", ""),
                  WAIT(5, 4, 0, 1990, "sleep", ""));
    ASSERT_CAUSES("2000 unknown main@a;", FED,
                  WAIT(4, 1, 0, 2000, "pipe", "'holder':'gzip','holder_pid':2"));
    ASSERT_CAUSES("2000 sleep main@a;", FED,
                  WAIT(4, 1, 0, 2000, "pipe", "'holder_pid':2,'timeout':true"));
}
END_TEST

START_TEST(opening_a_named_pipe_leads_to_the_process_that_went_on)
{
#define OPENING \
    PROGRAM(1, 0, 0, 2010, "sh", ""), PROGRAM(2, 1, 0, 2010, "cat", ""), \
        WAIT(3, 2, 0, 2000, "pipe", "'object':'p'")
#define NAP(number, called) \
    PROGRAM(number, 1, 0, 2000, called, ""), WAIT((number) + 1, number, 0, 2000, "sleep", "")
    ASSERT_CAUSES("2000 pipe cat@a p;", OPENING);
    ASSERT_CAUSES("2000 sleep one@a;", OPENING, NAP(4, "one"));
    ASSERT_CAUSES("2010 unknown cat@a;", OPENING, NAP(4, "one"), NAP(6, "two"));
}
END_TEST

#define THREAD(id, tid, start, end) PLAN(PROCESS, id, 1, 1, start, end, "thread:life", "", 0, tid)
#define POLLS "'cpu_ns':1000000"

START_TEST(a_joined_thread_counts_from_its_birth)
{
    ASSERT_CAUSES(
        "3000 sleep main@a;", PROGRAM(1, 0, 0, 3010, "main", ""), WAIT(10, 1, 0, 2000, "futex", ""),
        WAIT(11, 1, 2000, 3000, "futex", ""), THREAD(12, 7, 0, 2000), THREAD(13, 8, 0, 3000),
        THREAD_WAIT(14, 1, 7, 0, 2000, "disk", ""), THREAD_WAIT(15, 1, 8, 0, 3000, "sleep", ""));
}
END_TEST

START_TEST(a_task_of_a_pool_counts_from_when_it_was_taken)
{
    /* Another thread computes all along, and the pool outlives the task. */
    ASSERT_CAUSES("3000 sleep main@a;2000 disk main@a;", PROGRAM(1, 0, 0, 5000, "main", ""),
                  WAIT(10, 1, 0, 1000, "disk", ""), WAIT(11, 1, 3000, 4000, "futex", ""),
                  WAIT(12, 1, 4000, 5000, "disk", ""), THREAD(13, 7, 0, 5000),
                  THREAD(14, 8, 0, 5000), THREAD_WAIT(15, 1, 8, 0, 1000, "futex", ""),
                  THREAD_WAIT(16, 1, 8, 1000, 4000, "sleep", ""),
                  THREAD_WAIT(17, 1, 8, 4000, 5000, "futex", ""));
}
END_TEST

START_TEST(a_producer_that_sleeps_often_ends_a_join)
{
    ASSERT_CAUSES("2000 sleep main@a;500 cpu main@a;", PROGRAM(1, 0, 0, 2500, "main", ""),
                  WAIT(10, 1, 0, 2000, "futex", ""), WAIT(11, 1, 2000, 2500, "futex", ""),
                  THREAD(12, 7, 0, 2005), THREAD(13, 8, 0, 2500),
                  THREAD_WAIT(14, 1, 7, 0, 2005, "sleep", "'cpu_ns':4000000"),
                  THREAD_WAIT(15, 1, 8, 0, 500, "futex", ""),
                  THREAD_WAIT(16, 1, 8, 1500, 2000, "futex", ""));
}
END_TEST

START_TEST(a_helper_that_is_stopped_at_the_end_is_no_cause)
{
    ASSERT_CAUSES("2000 disk main@a;150 sleep main@a;", PROGRAM(1, 0, 0, 2150, "main", ""),
                  WAIT(10, 1, 0, 2000, "disk", ""), WAIT(11, 1, 2000, 2150, "futex", ""),
                  THREAD(12, 7, 0, 2150), THREAD_WAIT(13, 1, 7, 0, 2150, "sleep", POLLS));
    ASSERT_CAUSES("2000 disk main@a;300 socket main@a;", PROGRAM(1, 0, 0, 2320, "main", ""),
                  WAIT(10, 1, 0, 2000, "disk", ""), WAIT(11, 1, 2000, 2300, "futex", ""),
                  THREAD(12, 7, 0, 2305), THREAD_WAIT(13, 1, 7, 0, 2300, "socket", ""));
    ASSERT_CAUSES("2000 sleep main@a;", PROGRAM(1, 0, 0, 2040, "main", ""),
                  WAIT(10, 1, 0, 2000, "sleep", "'expired':true"),
                  WAIT(11, 1, 2000, 2020, "futex", ""), THREAD(12, 7, 0, 2030));
}
END_TEST

START_TEST(a_thread_that_polls_leads_to_the_work_that_it_polled_for)
{
    ASSERT_CAUSES("2000 disk main@a;200 sleep main@a;", PROGRAM(1, 0, 0, 2200, "main", ""),
                  WAIT(10, 1, 0, 2200, "sleep", POLLS), THREAD(11, 7, 0, 2000),
                  THREAD_WAIT(12, 1, 7, 0, 2000, "disk", ""));
    ASSERT_CAUSES("2200 sleep main@a;", PROGRAM(1, 0, 0, 2200, "main", ""),
                  WAIT(10, 1, 0, 2200, "sleep", POLLS), THREAD(11, 7, 0, 1000),
                  THREAD_WAIT(12, 1, 7, 0, 1000, "disk", ""));
}
END_TEST

START_TEST(a_pool_whose_tasks_sleep_has_slept)
{
    ASSERT_CAUSES("2000 sleep main@a;", PROGRAM(1, 0, 0, 2000, "main", ""),
                  WAIT(10, 1, 0, 1500, "futex", ""), WAIT(11, 1, 1500, 2000, "futex", ""),
                  THREAD(12, 7, 0, 2000),
                  THREAD_WAIT(13, 1, 7, 0, 2000, "sleep", POLLS ",'timers':20"));
    ASSERT_CAUSES("2000 sleep main@a;", PROGRAM(1, 0, 0, 2000, "main", ""),
                  WAIT(10, 1, 0, 2000, "futex", ""), THREAD(11, 7, 0, 2000), THREAD(12, 8, 0, 2000),
                  THREAD_WAIT(13, 1, 7, 0, 2000, "sleep", "'cpu_ns':9000000"),
                  THREAD_WAIT(14, 1, 8, 0, 2000, "sleep", "'cpu_ns':9000000"));
}
END_TEST

START_TEST(a_heartbeat_thread_ends_no_wait)
{
    /* The last beat goes on for long, or is cut off with the recording. */
    for (int end = 2030; end < 4000; end += 1500)
        ASSERT_CAUSES("2000 sleep main@a;", PROGRAM(1, 0, 0, 2010, "main", ""),
                      WAIT(10, 1, 0, 2000, "futex", ""), THREAD(11, 7, 0, 2005),
                      THREAD(12, 8, 0, 2010), THREAD_WAIT(13, 1, 7, 0, 2000, "sleep", ""),
                      THREAD_WAIT(14, 1, 8, 0, 1800, "child", "'holder_pid':2"),
                      THREAD_WAIT(15, 1, 8, 1800, 2010, "child", "'holder_pid':3"),
                      PROGRAM(2, 1, 0, 1800, "beat", ""), PROGRAM(3, 1, 1800, end, "beat", ""));
}
END_TEST

START_TEST(a_cause_names_the_lock_that_it_held_up)
{
    ASSERT_CAUSES("2000 sleep nap@a holding /l;", PROGRAM(1, 0, 0, 2010, "sh", ""),
                  PROGRAM(2, 1, 0, 2000, "nap", ""), WAIT(4, 2, 0, 2000, "sleep", ""),
                  PROGRAM(3, 1, 0, 2010, "flock", ""),
                  WAIT(5, 3, 0, 2000, "lock", "'object':'/l','holder_pid':2"));
}
END_TEST

START_TEST(a_pipe_is_left_to_a_child)
{
    ASSERT_CAUSES("1950 sleep nap@a;", PROGRAM(1, 0, 0, 2010, "sh", ""),
                  PROGRAM(2, 1, 0, 60, "perl", ""), PROGRAM(3, 2, 50, 2000, "nap", ""),
                  WAIT(5, 3, 50, 2000, "sleep", ""), PROGRAM(4, 1, 0, 2010, "cat", ""),
                  WAIT(6, 4, 0, 2000, "pipe", "'holder':'perl','holder_pid':2"));
}
END_TEST

START_TEST(a_script_named_like_an_mpi_call_is_none)
{
    struct profiled_run *run =
        explained((const struct plan[]){PLAN(SHELL, 1, 0, 1, 0, 1000, "mpi.sh", "", 0), {0}});
    struct ranks ranks = ranks_find(&run->profile.tree);

    ck_assert_uint_eq(ranks.count, 0);
    ck_assert_int_eq(run->profile.causes.ranked.items[0].why, WHY_UNKNOWN);
    ranks_free(&ranks);
    run_free(run);
}
END_TEST

START_TEST(a_line_lasts_as_long_as_its_programs)
{
    struct profiled_run *run =
        explained((const struct plan[]){PLAN(SHELL, 1, 0, 1, 0, 40, "sh", "'line':1", 0),
                                        PROGRAM(2, 1, 0, 60, "sort", ",'sampled':true"),
                                        {0}});
    const struct profile_entry *line = run->profile.rankings[BY_LINE].entries.items[0];

    ck_assert_int_eq(line->self, 60 * MILLISECOND);
    ck_assert_int_eq(line->total, line->self);
    run_free(run);
}
END_TEST

START_TEST(a_probe_keeps_the_time_that_it_waited)
{
    struct profiled_run *run =
        explained((const struct plan[]){PROGRAM(1, 0, 0, 1000, "server", ""),
                                        PROGRAM(2, 1, 0, 1000, "peer", ""),
                                        WAIT(3, 1, 0, 1000, "pipe", "'holder_pid':2"),
                                        PLAN(KERNEL, 4, 0, 1, 0, 1000, "usdt:db:wait", "", 0),
                                        {0}});

    ck_assert_int_eq(run->profile.rankings[BY_SYSTEM].entries.items[0]->self, SECOND);
    run_free(run);
}
END_TEST

START_TEST(nothing_is_charged_for_cpu_time_that_it_did_not_use)
{
    ASSERT_CAUSES("2002 unknown sh@a;",
                  PLAN(PROCESS, 1, 0, 1, 0, 2010, "sh", "'cpu_ns':2000000,'own_cpu_ns':2000000", 0),
                  PLAN(PROCESS, 2, 1, 2, 2, 2009, "stage", "'cpu_ns':0", 0),
                  PLAN(PROCESS, 3, 2, 2, 2, 2002, "wait:pipe", "'holder_pid':1", 0));
}
END_TEST

START_TEST(a_long_program_is_told_apart_by_its_files)
{
    ASSERT_CAUSES(
        "700 cpu cc1@a cc1 c.c;300 cpu cc1@a cc1 b.c;",
        PLAN(PROCESS, 1, 0, 1, 0, 1000, "make", "", 0),
        PLAN(PROCESS, 2, 1, 2, 0, 150, "cc1", "'command':'cc1 a.c','cpu_ns':150000000", 0),
        PLAN(PROCESS, 3, 1, 3, 150, 300, "cc1", "'command':'cc1 b.c','cpu_ns':150000000", 0),
        PLAN(PROCESS, 4, 1, 4, 300, 1000, "cc1", "'command':'cc1 c.c','cpu_ns':700000000", 0));
}
END_TEST

START_TEST(a_kernel_trace_is_followed_through_wakers_up_to_an_interrupt)
{
    ASSERT_CAUSES(
        "600 sleep server@a;299 cpu server@a;100 starved client@a;",
        PLAN(KERNEL, 1, 0, 1, 0, 1000, "process:life", "'process':'client'", 0),
        PLAN(KERNEL, 2, 0, 1, 0, 900, "thread:blocked", "'process':'client'", 0),
        PLAN(KERNEL, 3, 0, 1, 900, 1000, "thread:runnable", "'process':'client','waker':2", 0),
        PLAN(KERNEL, 4, 0, 2, 0, 600, "thread:blocked", "'process':'server'", 0),
        PLAN(KERNEL, 5, 0, 2, 600, 601, "thread:runnable", "'process':'server','interrupt':'timer'",
             0),
        PLAN(KERNEL, 6, 0, 2, 601, 950, "thread:running", "'process':'server'", 0),
        PLAN(KERNEL, 7, 0, 3, 0, 601, "thread:running", "'process':'bystander'", 0));
}
END_TEST

START_TEST(any_evidence_gives_causes_that_add_up)
{
    const struct plan kinds[] = {
        PLAN(PROCESS, .name = "program", .fields = "'cpu_ns':9000000,'sampled':true,'x':%d"),
        PLAN(PROCESS, .name = "copy", .fields = "'forked':true,'signal':15,'cpu_ns':%d00000000"),
        PLAN(SHELL, .name = "pipeline", .fields = "'kind':'pipeline','line':%d"),
        PLAN(SHELL, .name = "wait", .fields = "'waited':'%d'"),
        PLAN(SHELL, .name = "command", .fields = "'cpu_ns':%d00000000"),
        PLAN(PROCESS, .name = "wait:pipe", .fields = "'holder_pid':%d"),
        PLAN(PROCESS, .name = "wait:lock", .fields = "'object':'f','holder_pid':%d"),
        PLAN(PROCESS, .name = "wait:socket", .fields = "'holder_pid':%d"),
        PLAN(PROCESS, .name = "wait:futex", .fields = "'cpu_ns':%d000000"),
        PLAN(MARKER, .name = "put", .fields = "'send':'%d'"),
        PLAN(MARKER, .name = "get", .fields = "'receive':'%d'"),
        PLAN(KERNEL, .name = "thread:blocked", .fields = "'x':%d"),
        PLAN(KERNEL, .name = "thread:runnable", .fields = "'waker':%d"),
    };
    enum {
        COUNT = 24
    };

    for (unsigned seed = 1; seed <= 1500; seed++) {
        struct plan plans[COUNT + 1] = {PLAN(PROCESS, 1, 0, 1, 0, 3000, "job", "", 0)};
        struct buffer fields[COUNT] = {0};
        unsigned state = seed;
        for (int i = 1; i < COUNT; i++) {
            struct plan *plan = &plans[i];
            *plan = kinds[rand_r(&state) % COUNT_OF(kinds)];
            size_t at = strcspn(plan->fields, "%");
            buffer_format(&fields[i], "%.*s%d%s", (int)at, plan->fields, 1 + rand_r(&state) % 4,
                          plan->fields + at + 2);
            plan->fields = buffer_string(&fields[i]);
            plan->id = i + 1;
            plan->parent = rand_r(&state) % (i + 1);
            plan->pid = 1 + rand_r(&state) % 4;
            plan->start = rand_r(&state) % 50 * 40;
            plan->end = plan->start + rand_r(&state) % 50 * 40;
            plan->host = rand_r(&state) % 8 == 0;
        }
        run_free(explained(plans));
        for (int i = 0; i < COUNT; i++)
            buffer_free(&fields[i]);
    }
}
END_TEST

UNIT_SUITE("causes", a_lock_on_another_host_is_reached_through_ssh, a_receiver_leads_to_its_sender,
           a_quota_is_the_object_of_starvation, an_unwatched_pipeline_leads_to_its_busy_stage,
           an_idle_worker_leads_to_the_busy_one,
           a_program_that_seems_to_start_early_hides_no_script,
           a_helper_that_was_killed_after_the_work_is_no_cause,
           an_idle_child_that_is_killed_did_not_end_the_wait,
           a_child_that_waits_for_input_leads_to_its_parent,
           opening_a_named_pipe_leads_to_the_process_that_went_on, a_heartbeat_thread_ends_no_wait,
           a_producer_that_sleeps_often_ends_a_join,
           a_helper_that_is_stopped_at_the_end_is_no_cause,
           a_thread_that_polls_leads_to_the_work_that_it_polled_for,
           a_pool_whose_tasks_sleep_has_slept, a_joined_thread_counts_from_its_birth,
           a_task_of_a_pool_counts_from_when_it_was_taken, a_cause_names_the_lock_that_it_held_up,
           a_pipe_is_left_to_a_child, a_script_named_like_an_mpi_call_is_none,
           a_line_lasts_as_long_as_its_programs, a_probe_keeps_the_time_that_it_waited,
           nothing_is_charged_for_cpu_time_that_it_did_not_use,
           a_long_program_is_told_apart_by_its_files,
           a_kernel_trace_is_followed_through_wakers_up_to_an_interrupt,
           any_evidence_gives_causes_that_add_up)
