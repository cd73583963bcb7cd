/* marker_limits CASE [NUMBER]: markers in a program that is confined, limited or huge. */
#include <pcp/weave.h>

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

enum {
    OTHER_USER = 4201
};

static long number;

static void flood(void)
{
    for (long i = 0; i < number; i++)
        weave_mark("flood", WEAVE_INT("n", i));
}

static void reap(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

#define IN_CHILD(...) \
    do { \
        pid_t child = fork(); \
        if (child == 0) { \
            __VA_ARGS__; \
            _exit(0); \
        } \
        reap(child); \
    } while (0)

/* A line of /proc/self/status, in KiB. */
static long status_of(const char *label)
{
    char text[8192] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
    const char *line = strstr(text, label);
    CHECK(line);
    return strtol(line + strlen(label), NULL, 10);
}

static void address_space(void)
{
    flood();
    printf("%ld\n", status_of("VmSize:"));
}

static void locks_memory(void)
{
    flood();
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    flood();
    printf("%ld\n", status_of("VmLck:"));
}

static void uses_up_descriptors(void)
{
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0);
    flood();
    IN_CHILD(flood());
}

/* Searches the whole of each ring that is mapped, as an intruder could after mremap(). */
static bool can_read(FILE *maps, const char *text)
{
    bool found = false;
    for (char line[1024]; fgets(line, sizeof line, maps);) {
        void *start;
        const size_t size = 1 << 20;
        if (!strstr(line, ".ring") || sscanf(line, "%p", &start) != 1)
            continue;
        char *all = mremap(start, 0, size, MREMAP_MAYMOVE);
        CHECK(all != MAP_FAILED);
        found |= memmem(all, strstr(line, "/losses.") ? 4096 : size, text, strlen(text)) != NULL;
    }
    rewind(maps);
    return found;
}

static void drop_root(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    weave_mark("flood", WEAVE_STR("text", "its own"));
    CHECK(maps && chroot("jail") == 0 && setuid(OTHER_USER) == 0);
    CHECK(can_read(maps, "its own") && !can_read(maps, "a secret"));
    flood();
    IN_CHILD(flood());
}

static void jails_a_child(void)
{
    weave_mark("parent", WEAVE_STR("text", "a secret"));
    IN_CHILD(drop_root());
}

static void forks_in_jail(void)
{
    FILE *maps;
    int directory = open("/proc", O_RDONLY);
    weave_mark("parent", WEAVE_STR("text", "a secret"));
    CHECK(chroot("jail") == 0);
    IN_CHILD(CHECK((maps = fdopen(openat(directory, "self/maps", O_RDONLY), "r"))),
             CHECK(setuid(OTHER_USER) == 0 && !can_read(maps, "a secret")), flood());
}

static pthread_barrier_t barrier;

static void *flood_when_told(void *unused)
{
    pthread_barrier_wait(&barrier);
    flood();
    return unused;
}

/* The filter kills for all but what the C library needs to fork, wait and end a thread. */
static void filters_calls(void)
{
#define ALLOW(call) \
    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  ALLOW(clone),
                                  ALLOW(set_robust_list),
                                  ALLOW(wait4),
                                  ALLOW(futex),
                                  ALLOW(clock_nanosleep),
                                  ALLOW(exit_group),
                                  BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0);
    IN_CHILD(weave_mark("child"));
    flood();
    usleep(150000);
    weave_mark("counted");
    flood();
}

static void goes_strict(void)
{
    weave_span_t span = weave_begin("span");
    flood();
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0, 0, 0) == 0);
    flood();
    weave_end(span, 0);
    syscall(SYS_exit, 0);
}

static void clones(void)
{
    for (long i = 0; i < number; i++) {
        pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (child == 0)
            _exit(weave_begin("cloned").id == 0);
        reap(child);
    }
}

static void *mark_and_exec(void *unused)
{
    weave_begin("cloned");
    execlp("true", "true", NULL);
    return unused;
}

static void execs_from_a_thread(void)
{
    CHECK(pthread_create(&(pthread_t){0}, NULL, mark_and_exec, NULL) == 0);
    pause();
}

static void reads_past_its_file(void)
{
    const volatile char *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("", 0), 0);
    exit(*page);
}

static char stack[1 << 16];
static volatile size_t stack_used;

static void flood_in_handler(int unused)
{
    (void)unused;
    flood();
    size_t untouched = strspn(stack, "x");
    stack_used = (char *)__builtin_frame_address(0) - (stack + untouched);
}

/* Prints the most stack that a marker takes. A bare child makes its ring at the first one. */
static void measures_stack(void)
{
    memset(stack, 'x', sizeof stack);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = flood_in_handler, .sa_flags = SA_ONSTACK},
              NULL);
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child) {
        reap(child);
        return;
    }
    kill(getpid(), SIGUSR1);
    printf("%zu\n", stack_used);
}

static double cpu_seconds(int who)
{
    struct rusage usage;
    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

/* Each ends the span that the next one began. */
static void *work(void *span)
{
    weave_span_t *spans = span;
    spans[0] = weave_begin("crowd");
    pthread_barrier_wait(&barrier);
    weave_end(spans[1], 0);
    weave_mark("crowd");
    return NULL;
}

/* All are alive at once. Prints the microseconds of CPU that each took. */
static void threads(void)
{
    pthread_t *all = calloc(number, sizeof *all);
    weave_span_t *spans = calloc(number + 1, sizeof *spans);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 16);
    pthread_barrier_init(&barrier, NULL, number);
    spans[number] = weave_begin("crowd");
    for (long i = 0; i < number; i++)
        CHECK(pthread_create(&all[i], &attributes, work, &spans[i]) == 0);
    for (long i = 0; i < number; i++)
        pthread_join(all[i], NULL);
    weave_end(spans[0], 0);
    printf("%.1f\n", cpu_seconds(RUSAGE_SELF) * 1e6 / (double)number);
    free(spans);
    free(all);
}

/* Prints the microseconds of CPU that a further child takes while they are all alive. */
static void processes(void)
{
    enum {
        FURTHER = 200
    };
    int gate[2], ready[2];
    char byte;
    CHECK(pipe(gate) == 0 && pipe(ready) == 0);
    for (long i = 0; i < number; i++) {
        if (fork() == 0) {
            close(gate[1]);
            weave_mark("crowd");
            _exit(write(ready[1], "", 1) != 1 || read(gate[0], &byte, 1) != 0);
        }
    }
    for (long i = 0; i < number; i++)
        CHECK(read(ready[0], &byte, 1) == 1);
    for (int i = 0; i < FURTHER; i++)
        IN_CHILD(weave_mark("further"));
    printf("%.1f\n", cpu_seconds(RUSAGE_CHILDREN) * 1e6 / FURTHER);
    close(gate[1]);
    while (wait(NULL) > 0)
        continue;
}

/* Prints the nanoseconds of CPU that a hit takes, on so many threads at once. */
static void shares_a_marker(void)
{
    pthread_t all[64];
    long count = atol(getenv("THREADS") ?: "1");
    CHECK(count <= 64 && pthread_barrier_init(&barrier, NULL, count) == 0);
    for (long i = 0; i < count; i++)
        CHECK(pthread_create(&all[i], NULL, flood_when_told, NULL) == 0);
    for (long i = 0; i < count; i++)
        pthread_join(all[i], NULL);
    printf("%.2f\n", cpu_seconds(RUSAGE_SELF) * 1e9 / (double)(count * number));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"address_space", address_space},
                 {"locks_memory", locks_memory},
                 {"uses_up_descriptors", uses_up_descriptors},
                 {"jails_a_child", jails_a_child},
                 {"forks_in_jail", forks_in_jail},
                 {"filters_calls", filters_calls},
                 {"goes_strict", goes_strict},
                 {"clones", clones},
                 {"execs_from_a_thread", execs_from_a_thread},
                 {"reads_past_its_file", reads_past_its_file},
                 {"measures_stack", measures_stack},
                 {"threads", threads},
                 {"processes", processes},
                 {"shares_a_marker", shares_a_marker}};
    number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
