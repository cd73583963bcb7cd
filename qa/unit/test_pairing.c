#include "metrics/event/json.h"
#include "metrics/pairing/pairing.h"
#include "metrics/pairing/tasks.h"
#include "qa/unit/unit.h"

#include <stdlib.h>

static struct pairing_rules *rules;
static struct tasks *tasks;
static struct pairing *pairing;
static struct buffer spans; /* "NAME TID START-END[ STATE][ =STATUS][ FIELD=VALUE]...;" */
static const char *wanted_name, *wanted_fields;
static struct event_head last[2];

static void take(void *context, const struct event *span, bool shown)
{
    const struct event_head *head = &span->head;
    struct field field;

    (void)context;
    if (strncmp(span->name.data, wanted_name, min_size(strlen(wanted_name), span->name.length)) !=
        0)
        return;
    last[0] = last[1];
    last[1] = *head;
    buffer_format(&spans, "%.*s %d %ld-%ld%s%s", TEXT_ARGS(span->name), head->tid, (long)head->time,
                  (long)(head->time + head->duration), shown ? " shown" : "",
                  head->state == SPAN_DONE      ? ""
                  : head->state == SPAN_RUNNING ? "..."
                                                : " unfinished");
    if (head->has_status)
        buffer_format(&spans, " =%d", head->status);
    for (const char *key = wanted_fields; *key; key += strspn(key, " ")) {
        struct text name = {key, strcspn(key, " ")};
        key += name.length;
        if (fields_find(span->fields, name, &field)) {
            buffer_format(&spans, " %.*s=", TEXT_ARGS(name));
            field.type == FIELD_STRING ? buffer_add_text(&spans, field.string)
                                       : json_add_value(&spans, &field);
        }
    }
    buffer_add_char(&spans, ';');
}

static bool show(void *context, const struct event *span)
{
    take(context, span, false);
    return true;
}

static struct pairing_rules *read_rules(const char *text, struct error *error)
{
    struct config *config = config_parse("f", text_of(text), error);

    ck_assert_msg(config, "%s", error->message);
    struct pairing_rules *read = pairing_rules_read(config, error);
    config_free(config);
    return read;
}

static void begin(const char *config, const char *name, const char *fields)
{
    struct error error;

    rules = read_rules(config, &error);
    ck_assert_msg(rules, "%s", error.message);
    tasks = tasks_new(NULL, NULL);
    pairing = pairing_new(rules, tasks, &(struct pairing_options){.take = take});
    wanted_name = name;
    wanted_fields = fields;
}

/* `fields` are the members of a JSON object, with single quotes. */
static bool point(int64_t time, int cpu, int32_t tid, const char *name, const char *fields)
{
    char *json = must_format("{%s}", fields);
    struct buffer packed = {0};

    for (char *quote; (quote = strchr(json, '\''));)
        *quote = '"';
    ck_assert_msg(json_to_fields(text_of(json), &packed), "%s", json);
    struct event event = {{.time = time, .tid = tid}, text_of(name), buffer_text(&packed)};
    tasks_learn(tasks, &event, cpu);
    bool acted = pairing_add(pairing, &event, cpu, EVERY_RULE);
    buffer_free(&packed);
    free(json);
    return acted;
}

static void switched(int64_t time, int cpu, int previous, const char *state, int next)
{
    char *fields = must_format("'prev_pid':%d,'prev_state':'%s','next_pid':%d,'next_comm':'p%d'",
                               previous, state, next, next);

    point(time, cpu, previous, "sched:sched_switch", fields);
    free(fields);
}

static void end_with(const char *expected)
{
    pairing_finish(pairing, 99, EVERY_RULE);
    ck_assert_str_eq(buffer_string(&spans), expected);
    pairing_free(pairing);
    tasks_free(tasks);
    pairing_rules_free(rules);
    buffer_free(&spans);
}

START_TEST(a_thread_goes_through_its_states)
{
    begin("", "thread:", "reason cpu");
    point(1, 0, 5, "sched:sched_wakeup_new", "'pid':7");
    switched(2, 1, 0, "R", 7);
    switched(4, 1, 7, "R+", 0);
    switched(5, 0, 0, "R", 7);
    /* Woken before it has left the CPU. */
    point(6, 1, 5, "sched:sched_waking", "'pid':7");
    switched(7, 0, 7, "D", 0);
    point(10, 1, 5, "sched:sched_wakeup", "'pid':7");
    point(11, 1, 5, "sched:sched_wakeup", "'pid':7");
    switched(12, 0, 0, "R", 7);
    switched(15, 0, 7, "Z", 0);
    end_with("thread:runnable 7 1-2;thread:running 7 2-4 cpu=1;thread:runnable 7 4-5;"
             "thread:running 7 5-7 cpu=0;thread:blocked 7 7-10 reason=D;thread:runnable 7 10-12;"
             "thread:running 7 12-15 cpu=0;");
}
END_TEST

START_TEST(an_interrupt_wakes_nobody_on_behalf_of_the_thread_that_it_broke_into)
{
    begin("", "thread:runnable", "waker waker_name interrupt");
    switched(0, 0, 0, "R", 5);
    for (int tid = 6; tid <= 9; tid++)
        switched(1, 1, tid, "S", 0);
    point(2, 0, 5, "sched:sched_waking", "'pid':6");
    point(3, 0, 5, "sched:sched_waking", "'pid':7,'interrupt':'irq'");
    point(4, 0, 5, "timer:hrtimer_expire_entry", "");
    point(4, 0, 5, "sched:sched_waking", "'pid':8,'interrupt':'irq'");
    point(5, 0, 5, "timer:hrtimer_expire_exit", "");
    point(6, 0, 5, "sched:sched_wakeup", "'pid':9,'interrupt':'irq'");
    end_with(
        "thread:runnable 6 2-99 unfinished waker=5 waker_name=p5;"
        "thread:runnable 7 3-99 unfinished interrupt=irq;"
        "thread:runnable 8 4-99 unfinished interrupt=timer;thread:runnable 9 6-99 unfinished;");
}
END_TEST

START_TEST(lttng_names_a_waker_only_if_it_traces_interrupts)
{
    begin("", "thread:runnable", "waker interrupt");
    point(0, 0, 0, "sched_switch", "'prev_tid':0,'prev_state':0,'next_tid':5");
    point(1, 0, 0, "sched_wakeup", "'tid':6");
    point(2, 0, 0, "irq_softirq_entry", "'vec':3");
    point(3, 0, 0, "sched_wakeup", "'tid':7");
    point(4, 0, 0, "irq_softirq_exit", "'vec':3");
    point(5, 0, 0, "timer_hrtimer_expire_entry", "");
    point(6, 0, 0, "sched_wakeup", "'tid':8");
    point(7, 0, 0, "timer_hrtimer_expire_exit", "");
    point(8, 0, 0, "sched_wakeup", "'tid':9");
    end_with(
        "thread:runnable 6 1-99 unfinished;thread:runnable 7 3-99 unfinished interrupt=network;"
        "thread:runnable 8 6-99 unfinished interrupt=timer;"
        "thread:runnable 9 8-99 unfinished waker=5;");
}
END_TEST

START_TEST(a_wait_whose_end_the_kernel_left_out_is_unfinished)
{
    begin("", "thread:", "");
    switched(0, 1, 6, "X", 0);
    point(1, 0, 5, "sched:sched_wakeup", "'pid':7");
    switched(3, 1, 7, "R+", 0);
    switched(5, 1, 7, "S", 0);
    switched(7, 1, 7, "X", 0);
    end_with("thread:runnable 7 1-3 unfinished;thread:runnable 7 3-5 unfinished;"
             "thread:blocked 7 5-7 unfinished;");
}
END_TEST

START_TEST(a_thread_that_exits_is_running_though_no_switch_said_so)
{
    begin("", "", "cpu");
    tasks_follow(tasks, 7);
    switched(0, 1, 6, "X", 0);
    point(1, 0, 7, "task:task_newtask", "'pid':8,'clone_flags':65536");
    point(2, 0, 7, "sched:sched_wakeup_new", "'pid':8");
    point(4, 1, 8, "sched:sched_process_exit", "'pid':8");
    switched(5, 1, 8, "X", 0);
    end_with("thread:runnable 8 2-4 unfinished;cpu:busy 8 4-5 cpu=1;thread:running 8 4-5 cpu=1;");
}
END_TEST

START_TEST(each_cpu_shows_what_ran)
{
    begin("", "cpu:", "lane process");
    switched(1, 0, 0, "R", 7);
    switched(2, 1, 0, "R", 8);
    switched(3, 0, 7, "S", 9);
    switched(5, 0, 9, "S", 0);
    end_with("cpu:busy 7 1-3 lane=cpu 0 process=p7;cpu:busy 9 3-5 lane=cpu 0 process=p9;"
             "cpu:busy 8 2-99 unfinished lane=cpu 1 process=p8;");
}
END_TEST

START_TEST(only_followed_threads_get_spans)
{
    begin("", "", "");
    tasks_follow(tasks, 7);
    point(1, 0, 7, "task:task_newtask", "'pid':8,'clone_flags':0");
    point(1, 0, 5, "task:task_newtask", "'pid':6,'clone_flags':0");
    switched(2, 0, 6, "S", 8);
    point(3, 0, 8, "sched:sched_process_exit", "'pid':8");
    switched(3, 0, 8, "X", 6);
    /* Somebody else has that id by now. */
    switched(4, 0, 6, "S", 8);
    end_with("cpu:busy 8 2-3;thread:running 8 2-3;");
}
END_TEST

/* The first thread ends, and the one that called exec goes on under its id. */
START_TEST(a_process_is_still_followed_after_an_exec_by_another_thread)
{
    begin("", "syscall:", "");
    tasks_follow(tasks, 7);
    point(1, 0, 7, "task:task_newtask", "'pid':8,'clone_flags':65536");
    point(2, 0, 7, "sched:sched_process_exit", "'pid':7");
    switched(3, 0, 7, "Z", 8);
    point(4, 0, 7, "task:task_rename", "'newcomm':'ls'");
    point(5, 0, 7, "syscalls:sys_enter_read", "");
    point(6, 0, 7, "syscalls:sys_exit_read", "");
    end_with("syscall:read 7 5-6;");
}
END_TEST

static void count_look_up(void *count, struct task *task)
{
    *(int *)count += task->tid == 7 || task->tid == 8;
}

/* Their exits are not traced, so nothing else would ever remove them. */
START_TEST(threads_that_are_not_followed_are_forgotten)
{
    int look_ups = 0;

    tasks = tasks_new(count_look_up, &look_ups);
    tasks_follow(tasks, 7);
    for (int32_t tid = 7; tid < 100000; tid++)
        tasks_learn(tasks, &(struct event){{.tid = tid}, TEXT("a:b"), {0}}, 0);
    ck_assert(tasks_is_of_interest(tasks, 7));
    tasks_get(tasks, 7);
    tasks_get(tasks, 8);
    ck_assert_int_eq(look_ups, 3);
    tasks_free(tasks);
}
END_TEST

START_TEST(processes_make_a_tree_without_their_threads)
{
    begin("", "process:", "ppid filename process");
    point(1, 0, 7, "sched:sched_process_exec", "'pid':7,'filename':'/bin/sh'");
    point(2, 0, 7, "task:task_newtask", "'pid':8,'clone_flags':65536,'comm':'sh'");
    point(2, 0, 7, "sched:sched_process_fork", "'parent_pid':7,'child_pid':8");
    point(3, 0, 8, "sched:sched_process_fork", "'parent_pid':8,'child_pid':9,'child_comm':'sh'");
    point(4, 0, 9, "sched:sched_process_exec", "'pid':9,'filename':'/bin/ls'");
    pairing_break(pairing, 4);
    point(5, 0, 8, "sched:sched_process_exit", "'pid':8");
    point(6, 0, 9, "sched:sched_process_exit", "'pid':9");
    point(7, 0, 7, "sched:sched_process_exit", "'pid':7");
    ck_assert_uint_eq(last[0].parent, last[1].id);
    end_with("process:life 9 3-6 ppid=7 filename=/bin/ls process=ls;"
             "process:life 7 1-7 filename=/bin/sh process=sh;");
}
END_TEST

START_TEST(system_calls_have_arguments_and_errors)
{
    begin("", "syscall:", "fd ret");
    ck_assert(!point(1, 0, 7, "syscalls:sys_exit_read", "'ret':1"));
    ck_assert(point(2, 0, 7, "syscalls:sys_enter_read", "'fd':3"));
    point(3, 1, 8, "syscalls:sys_enter_close", "'fd':4");
    point(4, 1, 7, "syscalls:sys_exit_read", "'ret':10");
    point(5, 1, 8, "syscalls:sys_exit_close", "'ret':-9");
    point(6, 0, 7, "syscalls:sys_enter_read", "'fd':5");
    pairing_break(pairing, 7);
    point(8, 0, 7, "syscalls:sys_exit_read", "'ret':2");
    point(9, 0, 7, "syscalls:sys_enter_exit_group", "");
    point(10, 0, 7, "sched:sched_process_exit", "'pid':7,'fd':1");
    end_with("syscall:read 7 2-4 =0 fd=3 ret=10;syscall:close 8 3-5 =9 fd=4 ret=-9;"
             "syscall:read 7 6-7 unfinished fd=5;syscall:exit_group 7 9-10;");
}
END_TEST

START_TEST(a_wait_that_times_out_has_not_failed)
{
    begin("", "syscall:", "ret");
    point(1, 0, 7, "syscalls:sys_enter_futex", "");
    point(2, 0, 7, "syscalls:sys_exit_futex", "'ret':-110");
    point(3, 0, 7, "syscall_entry_futex", "");
    point(4, 0, 7, "exit_syscall", "'ret':-11");
    point(5, 0, 7, "syscalls:sys_enter_futex", "");
    point(6, 0, 7, "syscalls:sys_exit_futex", "'ret':-22");
    point(7, 0, 7, "syscalls:sys_enter_connect", "");
    point(8, 0, 7, "syscalls:sys_exit_connect", "'ret':-110");
    end_with("syscall:futex 7 1-2 =0 ret=-110;syscall:futex 7 3-4 =0 ret=-11;"
             "syscall:futex 7 5-6 =22 ret=-22;syscall:connect 7 7-8 =110 ret=-110;");
}
END_TEST

START_TEST(a_trace_of_starts_alone_gives_no_spans)
{
    begin("", "", "");
    point(1, 0, 7, "syscalls:sys_enter_read", "");
    point(2, 0, 7, "syscalls:sys_enter_read", "");
    end_with("");
}
END_TEST

START_TEST(lttng_events_take_their_thread_from_the_cpu)
{
    begin("", "", "");
    point(1, 2, 0, "sched_switch", "'prev_tid':0,'prev_state':0,'next_tid':7");
    point(2, 2, 0, "syscall_entry_read", "");
    point(3, 2, 0, "syscall_exit_read", "'ret':-11");
    point(4, 2, 0, "sys_write", "");
    point(5, 2, 0, "exit_syscall", "'ret':1");
    point(6, 2, 0, "sched_switch", "'prev_tid':7,'prev_state':1,'next_tid':0");
    point(7, 1, 0, "sched_waking", "'tid':7");
    end_with("syscall:read 7 2-3 =11;syscall:write 7 4-5 =0;cpu:busy 7 1-6;thread:running 7 1-6;"
             "thread:blocked 7 6-7;thread:runnable 7 7-99 unfinished;");
}
END_TEST

START_TEST(block_requests_and_interrupts)
{
    begin("", "", "lane");
    point(1, 0, 7, "block:block_rq_issue", "'dev':8388624,'sector':8,'nr_sector':8,'rwbs':'RA'");
    point(2, 0, 8, "block:block_rq_issue", "'dev':8388624,'sector':8,'nr_sector':8,'rwbs':'R'");
    point(3, 0, 8, "block:block_rq_issue", "'dev':8388624,'sector':0,'nr_sector':0,'rwbs':'FF'");
    point(4, 1, 9, "irq:irq_handler_entry", "'irq':11,'name':'ahci'");
    point(5, 1, 9, "irq:irq_handler_exit", "'irq':11");
    point(5, 1, 9, "irq:softirq_entry", "'vec':'BLOCK'");
    for (int error = 0; error >= -5; error -= 5)
        point(6, 1, 9, "block:block_rq_complete",
              error ? "'dev':8388624,'sector':8,'nr_sector':8,'error':-5"
                    : "'dev':8388624,'sector':8,'nr_sector':8,'error':0");
    point(7, 1, 9, "block:block_rq_complete",
          "'dev':8388624,'sector':18446744073709551615,'nr_sector':0,'rwbs':'FF'");
    point(8, 1, 9, "irq:softirq_exit", "'vec':'BLOCK'");
    end_with("irq:ahci 0 4-5 lane=irq 1;block:read 7 1-6 =0 lane=block 8,16;"
             "block:read 8 2-6 =5 lane=block 8,16;block:flush 8 3-7 lane=block 8,16;"
             "softirq:BLOCK 0 5-8 lane=softirq 1;");
}
END_TEST

static void dlm(int64_t time, const char *event, int lock, const char *more)
{
    char *name = must_format("dlm:dlm_%s", event);
    char *fields = must_format("'ls_id':1,'lkb_id':%d,'res_name':'72657331',%s", lock, more);

    point(time, 0, strstr(event, "ast") ? 130 : 122, name, fields);
    free(name);
    free(fields);
}

START_TEST(locks_are_waited_for_held_and_released)
{
    begin("", "dlm:", "mode convert blocking");
    dlm(1, "lock_start", 1, "'mode':'EX','flags':''");
    dlm(2, "lock_end", 1, "'error':0");
    dlm(3, "ast", 1, "'sb_status':0");
    dlm(4, "lock_start", 2, "'mode':'PR','flags':'NOQUEUE'");
    dlm(5, "ast", 2, "'sb_status':-11");
    dlm(6, "lock_start", 2, "'mode':'PR','flags':''");
    dlm(7, "bast", 1, "'mode':'PR'");
    dlm(8, "unlock_start", 1, "'flags':''");
    dlm(9, "ast", 1, "'sb_status':-65538");
    dlm(10, "ast", 2, "'sb_status':0");
    dlm(11, "lock_start", 2, "'mode':'EX','flags':'CONVERT'");
    dlm(12, "ast", 2, "'sb_status':0");
    dlm(13, "lock_start", 2, "'mode':'CR','flags':'CONVERT'");
    dlm(14, "ast", 2, "'sb_status':0");
    end_with("dlm:wait 122 1-3 =0 mode=EX;dlm:wait 122 4-5 =-11 mode=PR;"
             "dlm:hold 122 3-8 mode=EX blocking=PR;dlm:blocking 122 7-8 mode=PR;"
             "dlm:release 122 8-9 =0 mode=EX;dlm:wait 122 6-10 =0 mode=PR;"
             "dlm:wait 122 11-12 =0 mode=EX convert=true;dlm:hold 122 10-12 mode=PR;"
             "dlm:hold 122 12-13 mode=EX;dlm:wait 122 13-14 =0 mode=CR convert=true;"
             "dlm:hold 122 14-99 unfinished mode=CR;");
}
END_TEST

START_TEST(a_hold_outlives_a_refused_conversion_and_a_failed_unlock)
{
    begin("", "dlm:hold", "mode lane");
    dlm(1, "lock_start", 1, "'mode':'PR','flags':''");
    dlm(2, "ast", 1, "'sb_status':0");
    dlm(3, "lock_start", 1, "'mode':'EX','flags':'CONVERT'");
    dlm(4, "unlock_start", 1, "'flags':'CANCEL'");
    dlm(5, "ast", 1, "'sb_status':-65537");
    dlm(6, "unlock_start", 1, "'flags':''");
    dlm(7, "unlock_end", 1, "'error':-16");
    end_with("dlm:hold 122 2-6 mode=PR lane=dlm 1 res1;"
             "dlm:hold 122 7-99 unfinished mode=PR lane=dlm 1 res1;");
}
END_TEST

START_TEST(recursion_nests_and_running_spans_are_offered_once)
{
    begin("", "uprobe:", "");
    point(1, 0, 7, "uprobe:enter_f", "");
    point(5, 0, 7, "uprobe:enter_f", "");
    pairing_show_running(pairing, 2, show);
    pairing_show_running(pairing, 3, show);
    point(6, 0, 7, "uprobe:exit_f", "");
    point(7, 0, 7, "uprobe:exit_f", "");
    ck_assert_uint_eq(last[0].parent, last[1].id);
    end_with("uprobe:f 7 1-1...;uprobe:f 7 5-6;uprobe:f 7 1-7 shown;");
}
END_TEST

START_TEST(calls_nest_across_functions_and_a_jump_unwinds_them)
{
    begin("", "uprobe:", "");
    point(1, 0, 7, "uprobe:enter_main", "");
    point(2, 0, 7, "uprobe:enter_f", "");
    point(3, 0, 7, "uprobe:enter_g", "");
    point(4, 0, 8, "uprobe:exit_f", "");
    point(4, 0, 7, "uprobe:exit_h", "");
    point(5, 0, 7, "uprobe:exit_f", "");
    ck_assert_uint_eq(last[0].parent, last[1].id);
    point(6, 0, 7, "sched:sched_process_exit", "");
    ck_assert_uint_eq(last[0].parent, last[1].id);
    end_with("uprobe:g 7 3-5 unfinished;uprobe:f 7 2-5;uprobe:main 7 1-6 unfinished;");
}
END_TEST

START_TEST(static_probes_may_overlap_and_recurse)
{
    begin("", "usdt:", "");
    point(1, 0, 7, "usdt:p:run__start", "");
    point(2, 0, 7, "usdt:p:sort_begin", "");
    point(3, 0, 7, "usdt:p:run__done", "");
    point(4, 0, 7, "usdt:p:sort_end", "");
    ck_assert_uint_eq(last[1].parent, last[0].id);
    point(5, 0, 7, "usdt:p:run__start", "");
    point(6, 0, 7, "usdt:p:run__start", "");
    point(7, 0, 7, "usdt:p:run__done", "");
    point(8, 0, 7, "usdt:p:run__done", "");
    ck_assert_uint_eq(last[0].parent, last[1].id);
    point(9, 0, 7, "timer_start", "");
    end_with("usdt:p:run 7 1-3;usdt:p:sort 7 2-4;usdt:p:run 7 6-7;usdt:p:run 7 5-8;");
}
END_TEST

START_TEST(users_add_and_replace_rules)
{
    begin("[pair fsync]\nstart = ext4:ext4_sync_file_enter if datasync == 0\n"
          "end = ext4:ext4_sync_file_exit\nkey = {ino}\nlane = disk {dev:device}\nstatus = {ret}\n"
          "[pair syscall]\nstart = a:b\nend = a:c\n",
          "", "lane ino");
    point(1, 0, 7, "ext4:ext4_sync_file_enter", "'ino':3,'dev':1048578,'datasync':0");
    point(1, 0, 7, "ext4:ext4_sync_file_enter", "'ino':4,'datasync':1");
    point(1, 0, 7, "ext4:ext4_sync_file_enter", "'datasync':0");
    point(2, 0, 7, "syscalls:sys_enter_read", "");
    point(3, 0, 7, "syscalls:sys_exit_read", "");
    point(4, 0, 8, "ext4:ext4_sync_file_exit", "'ino':3,'ret':-5");
    end_with("pair:fsync 7 1-4 =-5 lane=disk 1,2 ino=3;");
}
END_TEST

START_TEST(bad_rules_name_their_line_and_cause)
{
    static const char *const cases[][2] = {
        {"[pair]\nstart=a:b\nend=a:c", "f:1: [pair NAME] needs a name"},
        {"[pair x]\nstart=a:b", "f:1: [pair x] needs a start and an end"},
        {"[pair x]\nstart=b\nend=a:c", "f:2: start: expected SYSTEM:EVENT"},
        {"[pair x]\nstart=\nend=a:c", "f:2: start: expected SYSTEM:EVENT"},
        {"[pair x]\nstart=a:*b*\nend=a:c", "at most one *"},
        {"[pair x]\nstart=a:b\nend=a:c oops", "f:3: end: expected NAME=VALUE"},
        {"[pair x]\nstart=a:b if x ==\nend=a:c", "after 'if', column"},
        {"[pair x]\nstart=a:b\nend=a:c\nkey={tid", "f:4: key: a { has no }"},
        {"[pair x]\nstart=a:b\nend=a:c\nkey={a|}", "expected a field's name"},
        {"[pair x]\nstart=a:b\nend=a:c\nlane={a:octal}", "unknown style"},
        {"[pair x]\nstart=a:b\nend=a:c\nlan=1", "did you mean 'lane'"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        ck_assert_ptr_null(read_rules(cases[i][0], &error));
        ck_assert_msg(strstr(error.message, cases[i][1]), "%s", error.message);
    }
}
END_TEST

START_TEST(open_spans_are_bounded)
{
    begin("[pair x]\nstart=a:b\nend=a:c\nkey={n}", "", "");
    point(0, 0, 7, "a:c", "'n':0");
    struct buffer fields = {0};
    for (int i = 0; i <= PAIRING_OPEN_MAX; i++) {
        fields.length = 0;
        fields_add_int(&fields, TEXT("n"), i);
        pairing_add(pairing, &(struct event){{.time = i}, TEXT("a:b"), buffer_text(&fields)}, 0,
                    EVERY_RULE);
    }
    buffer_free(&fields);
    wanted_name = "no more";
    end_with("pair:x 0 0-131072 unfinished;");
}
END_TEST

UNIT_SUITE("pairing", a_thread_goes_through_its_states,
           an_interrupt_wakes_nobody_on_behalf_of_the_thread_that_it_broke_into,
           lttng_names_a_waker_only_if_it_traces_interrupts,
           a_wait_whose_end_the_kernel_left_out_is_unfinished,
           a_thread_that_exits_is_running_though_no_switch_said_so, each_cpu_shows_what_ran,
           only_followed_threads_get_spans,
           a_process_is_still_followed_after_an_exec_by_another_thread,
           threads_that_are_not_followed_are_forgotten, processes_make_a_tree_without_their_threads,
           system_calls_have_arguments_and_errors, a_wait_that_times_out_has_not_failed,
           a_trace_of_starts_alone_gives_no_spans, lttng_events_take_their_thread_from_the_cpu,
           block_requests_and_interrupts, locks_are_waited_for_held_and_released,
           a_hold_outlives_a_refused_conversion_and_a_failed_unlock,
           recursion_nests_and_running_spans_are_offered_once,
           calls_nest_across_functions_and_a_jump_unwinds_them,
           static_probes_may_overlap_and_recurse, users_add_and_replace_rules,
           bad_rules_name_their_line_and_cause, open_spans_are_bounded)
