#include "pmda/source/kernel/plan.h"
#include "qa/unit/unit.h"

#include <stdlib.h>

static const char available[] =
    "sched:sched_switch\nsched:sched_wakeup\nsched:sched_waking\nsched:sched_process_exit\n"
    "syscalls:sys_enter_read\nsyscalls:sys_exit_read\nsyscalls:sys_enter_open\n"
    "syscalls:sys_exit_open\nblock:block_rq_issue\nblock:block_rq_complete\n"
    "pcp_weave_1_0/p0:p0\n";

/* Each event that is traced: + if it is kept, # if counted, * if paired, @ if needed anywhere. */
static char *planned(const char *lines)
{
    char *text = must_format("[kernel]\n%s", lines);
    struct buffer result = {0};
    struct error error;
    struct tracing_plan plan;
    struct config *config = config_parse("f", text_of(text), &error);
    struct kernel_settings *settings = kernel_settings_read(config, &error);

    ck_assert_msg(settings, "%s", error.message);
    plan_init(&plan, text_of(available));
    bool granted = plan_apply(&plan, settings, &settings->requests, &error);
    for (size_t i = 0; i < plan.count; i++)
        if (plan_traces(&plan, i))
            buffer_format(&result, "%s%s%s%s ", strchr(plan.needs[i].name, '_') + 1,
                          (const char *[]){"", "#", "+"}[plan.uses[i]],
                          plan.needs[i].rules ? "*" : "", plan.needs[i].anywhere ? "@" : "");
    buffer_format(&result, "%s", granted ? "" : error.message);
    buffer_string(&result);
    plan_free(&plan);
    kernel_settings_release(settings);
    config_free(config);
    free(text);
    return result.data;
}

static const char *const cases[][2] = {
    {"events = syscalls:sys_enter_read", "enter_read+ "},
    {"events = sys_enter_open, syscalls:*_read",
     "process_exit* enter_read+* exit_read+* enter_open+ "},
    {"events = *_read\npairing = no", "enter_read+ exit_read+ "},
    {"events = *_read !spans:syscall", "enter_read+ exit_read+ "},
    {"count = syscalls\nevents = !*_open", "enter_read# exit_read# "},
    {"events = sched_switch", "switch+* wakeup* process_exit* "},
    {"events = spans:thread sched_waking", "switch* wakeup* waking+* process_exit* "},
    {"events = spans:block\ncount = block_rq_issue", "rq_issue#* rq_complete*@ "},
    {"events = spans:cpu sched:* !*:*", ""},
    {"events = p0", "no kernel event matches 'p0'; is its module loaded? tracefs lists them in "
                    "available_events"},
    {"events = sched:sched_swithc sys_exit_read",
     "exit_read+ no kernel event matches 'sched:sched_swithc'; did you mean sched:sched_switch?"},
    {"events = syscalls:open", "no kernel event matches 'syscalls:open'; did you mean "
                               "syscalls:sys_enter_open or syscalls:sys_exit_open?"},
    {"events = blok:*",
     "no kernel event matches 'blok:*'; is its module loaded, or did you mean block:*?"},
    {"events = spans:dlm", "this kernel has no events for spans:dlm; is their module loaded?"},
    {"count = spans:cpu", "spans:cpu: spans cannot be counted without being kept"},
};

START_TEST(requests_become_events_and_rules)
{
    char *plan = planned(cases[_i][0]);

    ck_assert_str_eq(plan, cases[_i][1]);
    free(plan);
}
END_TEST

Suite *unit_suite(void)
{
    Suite *suite = suite_create("kernel plan");
    TCase *all = tcase_create("all");

    tcase_add_loop_test(all, requests_become_events_and_rules, 0, COUNT_OF(cases));
    tcase_set_timeout(all, 60);
    suite_add_tcase(suite, all);
    return suite;
}
