#include "metrics/pairing/breakdown.h"
#include "qa/unit/unit.h"

#include <stdio.h>

#define OPEN (-1)

static struct breakdown *breakdown;

static void add(const char *name, int32_t pid, int32_t tid, int64_t start, int64_t end,
                int32_t ppid)
{
    struct buffer fields = {0};
    struct event_head head = {
        .time = start,
        .duration = end == OPEN ? 1 : end - start,
        .pid = pid,
        .tid = tid,
        .type = EVENT_SPAN,
        .source = SOURCE_KERNEL,
        .state = end == OPEN ? SPAN_RUNNING : SPAN_DONE,
    };

    fields_add_int(&fields, TEXT("ppid"), ppid);
    breakdown_add(breakdown, &(struct event){head, text_of(name), buffer_text(&fields)});
    buffer_free(&fields);
}

/* "RUNNING RUNNABLE BLOCKED UNKNOWN", or "" if nothing is known. */
static const char *split(enum event_source source, int32_t pid, int32_t tid, int start, int end)
{
    static char text[100];
    struct event_head span = {
        .time = start, .duration = end - start, .pid = pid, .tid = tid, .source = source};
    int64_t times[THREAD_STATE_COUNT];

    if (!breakdown_split(breakdown, &span, times))
        return "";
    snprintf(text, sizeof text, "%d %d %d %d", (int)times[0], (int)times[1], (int)times[2],
             (int)times[3]);
    return text;
}

START_TEST(a_marker_span_covers_its_thread)
{
    breakdown = breakdown_new();
    add("thread:blocked", 7, 8, 30, 70, 0);
    add("thread:running", 7, 8, 10, 30, 0);
    add("thread:runnable", 7, 8, 70, 75, 0);
    add("thread:running", 7, 7, 0, 100, 0);
    add("syscall:read", 7, 8, 0, 100, 0);
    ck_assert_str_eq(split(SOURCE_MARKER, 7, 8, 20, 80), "10 5 40 5");
    ck_assert_str_eq(split(SOURCE_MARKER, 7, 8, 0, 100), "20 5 40 35");
    ck_assert_str_eq(split(SOURCE_MARKER, 7, 8, 80, 90), "");
    ck_assert_str_eq(split(SOURCE_MARKER, 9, 9, 0, 100), "");
    breakdown_free(breakdown);
}
END_TEST

START_TEST(a_shell_span_covers_the_processes_that_it_starts)
{
    breakdown = breakdown_new();
    add("thread:blocked", 7, 7, 0, 100, 0);
    /* An earlier background job is none of the span's business. */
    add("process:life", 6, 6, 1, 100, 7);
    add("thread:running", 6, 6, 1, 100, 0);
    add("process:life", 8, 8, 20, 90, 7);
    add("thread:runnable", 8, 8, 20, 40, 0);
    add("process:life", 9, 9, 25, 90, 8);
    add("thread:running", 9, 9, 30, 50, 0);
    add("thread:running", 9, 10, 45, 60, 0);
    ck_assert_str_eq(split(SOURCE_SHELL, 7, 0, 10, 100), "30 10 50 0");
    ck_assert_str_eq(split(SOURCE_MARKER, 7, 7, 10, 100), "0 0 90 0");
    breakdown_free(breakdown);
}
END_TEST

START_TEST(a_final_record_replaces_a_running_one_and_the_past_is_forgotten)
{
    breakdown = breakdown_new();
    add("thread:running", 7, 7, 0, 10, 0);
    add("thread:blocked", 7, 7, 10, OPEN, 0);
    ck_assert_str_eq(split(SOURCE_MARKER, 7, 7, 0, 100), "10 0 90 0");
    add("thread:running", 7, 7, 60, 70, 0);
    add("thread:blocked", 7, 7, 10, 50, 0);
    ck_assert_str_eq(split(SOURCE_MARKER, 7, 7, 0, 100), "20 0 40 40");
    breakdown_forget(breakdown, 55);
    ck_assert_str_eq(split(SOURCE_MARKER, 7, 7, 0, 100), "10 0 0 90");
    breakdown_forget(breakdown, 80);
    ck_assert_str_eq(split(SOURCE_MARKER, 7, 7, 0, 100), "");
    breakdown_free(breakdown);
}
END_TEST

UNIT_SUITE("breakdown", a_marker_span_covers_its_thread,
           a_shell_span_covers_the_processes_that_it_starts,
           a_final_record_replaces_a_running_one_and_the_past_is_forgotten)
