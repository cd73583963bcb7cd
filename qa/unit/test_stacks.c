/* Stack samples of real children, through real perf events. */
#include "pmda/source/process/stacks/perf_map.h"
#include "pmda/source/process/stacks/stacks.h"
#include "qa/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHAIN "outer;middle;work::spin<int>"

struct sampled_child {
    struct stack_sampler *sampler;
    pid_t pid, followed;
    int input, output;
    const char *wanted; /* a pattern of stacks */
    struct stack_sample match;
    int64_t cpu, matched_cpu, lost;
    int matches;
};

static void take(void *context, const struct stack_sample *sample)
{
    struct sampled_child *child = context;
    char *stack = text_dup(sample->lost ? TEXT("") : sample->stack);

    child->lost += sample->lost;
    child->cpu += sample->cpu;
    if (!sample->lost && fnmatch(child->wanted, stack, 0) == 0) {
        ck_assert(text_equal(sample->function, text_of(strrchr(stack, ';') + 1)));
        child->match = *sample;
        child->matched_cpu += sample->cpu;
        child->matches++;
    }
    free(stack);
}

/* Runs a shell command in a new folder that has copies of the programs. In it, `run` prints the pid
 * of its program, and holds that until release(). */
static struct sampled_child start(const char *command)
{
    char self[PATH_MAX];
    int input[2], output[2];

    ck_assert(realpath("/proc/self/exe", self));
    ck_assert(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
    char *script =
        must_format("folder=$(mktemp -d) && cd \"$folder\" && cp \"${0%%/*}\"/stacks/* . "
                    "&& run() { sh -c 'echo $$; read go; exec \"$@\"' sh \"$@\"; } "
                    "&& { %s; }; rm -r \"$folder\"",
                    command);
    pid_t pid = fork();
    if (pid == 0) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        execlp("sh", "sh", "-c", script, self, NULL);
        _exit(127);
    }
    free(script);
    close(input[0]);
    close(output[1]);
    return (struct sampled_child){.sampler = stack_sampler_new(),
                                  .pid = pid,
                                  .input = input[1],
                                  .output = output[0],
                                  .wanted = ""};
}

static void finish(struct sampled_child *child)
{
    close(child->input);
    waitpid(child->pid, NULL, 0);
    close(child->output);
    stack_sampler_free(child->sampler);
}

static void release(struct sampled_child *child)
{
    ck_assert(write(child->input, "\n", 1) == 1);
}

static void read_line(const struct sampled_child *child, char line[32])
{
    memset(line, 0, 32);
    for (int i = 0; i < 31 && !strchr(line, '\n'); i++)
        ck_assert(read(child->output, line + i, 1) == 1);
}

/* The process whose pid the command prints next. */
static bool follow(struct sampled_child *child)
{
    char line[32];

    read_line(child, line);
    child->followed = (pid_t)strtol(line, NULL, 10);
    if (stack_sampler_follow(child->sampler, child->followed, child->followed))
        return true;
    ck_assert(errno == EACCES || errno == EPERM || errno == ENOSYS || errno == ENOENT);
    printf("skipped: perf events are refused: %s\n", strerror(errno));
    finish(child);
    return false;
}

static void await_stack(struct sampled_child *child, const char *wanted)
{
    child->wanted = wanted;
    for (child->matches = 0; child->matches == 0; usleep(10000)) {
        ck_assert_msg(child->cpu < 5 * SECOND, "no stack is like %s", wanted);
        stack_sampler_read(child->sampler, true, take, child);
    }
}

START_TEST(each_kind_of_program_gives_its_chain)
{
    static const char *const cases[][2] = {
        {"run ./pie plain", "_start;*;main;" CHAIN},
        {"run ./static plain", "_start;*;main;" CHAIN},
        {"run ./stripped plain", "\\[stripped];*;outer;\\[stripped]"},
        {"run ./pie thread", "*;std::thread::*;" CHAIN},
        {"run ./pie signal", "_start;*;main;*raise;*;handler;" CHAIN},
        {"run ./pie dlopen ./plugin.so", "_start;*;main;" CHAIN},
        {"run ./pie delete", "_start;*;main;" CHAIN},
        {"run ./pie vdso", "_start;*;main;*clock_gettime*;*"},
        {"run ./pie deep", "\\[truncated];recurse;*;recurse;" CHAIN},
        {"run ./pie compiled", "*;JS:\\*hot a.js,1"},
        {"run ./pie brief; cat static >pie; run ./pie signal", "_start;*;handler;" CHAIN},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sampled_child child = start(cases[i][0]);
        for (const char *rest = cases[i][0]; (rest = strstr(rest, "run ")); rest++) {
            if (!follow(&child))
                return;
            release(&child);
        }
        await_stack(&child, cases[i][1]);
        ck_assert_int_eq(child.match.pid != child.match.tid, strstr(cases[i][0], "thread") != NULL);
        finish(&child);
    }
}

START_TEST(a_brief_program_is_given_in_sum_at_its_exit)
{
    int64_t before = clock_read(CLOCK_MONOTONIC_RAW);
    struct sampled_child child = start("run ./pie brief; echo ended; cat");
    char line[32];

    if (!follow(&child))
        return;
    release(&child);
    read_line(&child, line);
    child.wanted = "*;main;" CHAIN;
    stack_sampler_read(child.sampler, false, take, &child);
    stack_sampler_forget(child.sampler, child.followed, take, &child);
    ck_assert_int_ge(child.matched_cpu, 100 * MILLISECOND);
    ck_assert_int_gt(child.match.time, before);
    ck_assert_int_le(child.matched_cpu, clock_read(CLOCK_MONOTONIC_RAW) - before);
    ck_assert_int_le(child.matches, 1 + (clock_read(CLOCK_MONOTONIC_RAW) - before) / SECOND);
    finish(&child);
}

START_TEST(a_running_process_is_named_unless_its_library_was_replaced)
{
    static const char *const cases[][2] = {
        {"true", "_start;*;main;" CHAIN},
        {"cp plugin.so new; mv new plugin.so", "\\[truncated];\\[plugin.so (deleted)]"},
        {"rm plugin.so; mkfifo 'plugin.so (deleted)'", "\\[truncated];\\[plugin.so (deleted)]"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *command = must_format("sh -c 'echo $$; exec ./pie dlopen ./plugin.so' | "
                                    "{ read pid; read loaded; %s; echo $pid; }",
                                    cases[i][0]);
        struct sampled_child child = start(command);
        free(command);
        if (!follow(&child))
            return;
        await_stack(&child, cases[i][1]);
        finish(&child);
    }
}

START_TEST(samples_that_do_not_fit_are_counted)
{
    struct sampled_child child = start(
        "cpu=$(cut -d ' ' -f 39 /proc/self/stat); for mode in brief brief brief brief signal; "
        "do run taskset -c $cpu ./pie $mode; done");

    for (int i = 0; i < 5; i++) {
        if (!follow(&child))
            return;
        release(&child);
    }
    await_stack(&child, "_start;*;handler;" CHAIN);
    ck_assert_int_gt(child.lost, 0);
    finish(&child);
}

static const char *name_at(const struct code_ranges *functions, uint64_t address)
{
    const struct code_range *range = code_ranges_find(functions, address);

    return range ? range->name : "none";
}

START_TEST(later_lines_of_a_perf_map_replace_earlier_ones)
{
    struct text text =
        TEXT("100 100 old\nnonsense\n0x140 0x10 new one\n300 0 empty\n400 10 unfini");
    struct code_ranges functions = {0};

    ck_assert_uint_eq(perf_map_parse(&functions, text), text.length - strlen("400 10 unfini"));
    ck_assert_str_eq(name_at(&functions, 0x13f), "old");
    ck_assert_str_eq(name_at(&functions, 0x140), "new one");
    ck_assert_str_eq(name_at(&functions, 0x150), "old");
    ck_assert_str_eq(name_at(&functions, 0x200), "none");
    ck_assert_str_eq(name_at(&functions, 0x300), "none");
    ck_assert_str_eq(name_at(&functions, 0x400), "none");
    code_ranges_clear(&functions);
}

START_TEST(a_perf_map_must_be_the_users_own_and_new)
{
    char *path = must_format("/tmp/perf-%d.map", getpid());
    int64_t now = clock_read(CLOCK_REALTIME);
    struct perf_map map = {0};

    unlink(path);
    ck_assert(mkfifo(path, 0600) == 0);
    perf_map_update(&map, getpid(), getuid(), now);
    unlink(path);
    FILE *file = fopen(path, "wx");
    ck_assert(file && fputs("100 10 mine\n", file) >= 0 && fclose(file) == 0);
    perf_map_update(&map, getpid(), getuid() + 1, now);
    perf_map_update(&map, getpid(), getuid(), now + 3600 * SECOND);
    ck_assert_str_eq(name_at(&map.functions, 0x100), "none");
    perf_map_update(&map, getpid(), getuid(), now);
    ck_assert_str_eq(name_at(&map.functions, 0x100), "mine");
    code_ranges_clear(&map.functions);
    unlink(path);
    free(path);
}

UNIT_SUITE("stacks", each_kind_of_program_gives_its_chain,
           a_brief_program_is_given_in_sum_at_its_exit,
           a_running_process_is_named_unless_its_library_was_replaced,
           samples_that_do_not_fit_are_counted, later_lines_of_a_perf_map_replace_earlier_ones,
           a_perf_map_must_be_the_users_own_and_new)
