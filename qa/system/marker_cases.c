/* marker_cases CASE [NUMBER]: a program with markers, for test_markers.sh and test_rings.sh. */
#include <pcp/weave.h>

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

static long number;

static void reap(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static int64_t wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void in_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    pthread_join(thread, NULL);
}

/* Everything is done twice, since a site's first hit takes another way than the later ones. */
static void fields(void)
{
    static char large[40000];
    memset(large, 'x', sizeof large - 1);
    for (int i = 0; i < 2; i++) {
        weave_mark("typed", WEAVE_INT("int", INT32_MIN), WEAVE_UINT("uint", 7),
                   WEAVE_DOUBLE("double", 0.5), WEAVE_BOOL("bool", 4),
                   WEAVE_STR("str", "caf\351\n"), WEAVE_STRN("part", "abcdef", 3),
                   WEAVE_BYTES("bytes", "\0\377", 2), WEAVE_STR("null", NULL),
                   WEAVE_INT("twice", 1), WEAVE_INT("twice", 2));
        weave_mark("bare");
        for (int value = -1; value <= 1; value += 2)
            weave_mark("integers", WEAVE_INT("i", value), WEAVE_UINT("caf\351", value));
        weave_mark("large", WEAVE_STR("text", large), WEAVE_STR("small", "kept"));
        weave_mark("either", i ? WEAVE_INT("a", 1) : WEAVE_STR("b", "two"));
        weave_send("out", "key 1", WEAVE_INT("n", i));
        weave_receive("in", "key 1");
        weave_value("depth", 16 + i);
    }
}

#define BOTH(...) (errno = ENOENT, weave_markf("text", __VA_ARGS__), printf(__VA_ARGS__), puts(""))

static void formats(void)
{
    /* Not terminated, and followed by a page that cannot be read. */
    long page = sysconf(_SC_PAGESIZE);
    char *edge = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(edge != MAP_FAILED && mprotect(edge + page, page, PROT_NONE) == 0);
    edge = memcpy(edge + page - 3, "abc", 3);
    for (int i = 0; i < 2; i++) {
        BOTH("nothing but 100%%");
        BOTH("%d %i %u %x %#o %X", -1, i, -1, 255, 8, -2);
        BOTH("%hhd %hhu %hd %ld %lld %zu %jd %td", (char)-3, (unsigned char)200, (short)-300,
             -5000000000L, -6000000000LL, SIZE_MAX, INTMAX_MIN, (ptrdiff_t)-7);
        BOTH("[%5d] [%-5d] [%05d] [%+d] [% d] [%.3d] [%*d] [%-*.*d]", 1, 2, 3, 4, 5, 6, -4, 7, 6, 3,
             8);
        BOTH("%f %.2f %10.3e %g %a %lf", 1.5, 2.345, 12345.678, 1e-10, 1.0, -0.0);
        BOTH("[%s] [%8s] [%-8s] [%.3s] [%.*s] [%.0s] [%c] [%3c]", "DN", "r", "l", edge, 2, edge,
             "x", 'c', 'd');
        BOTH("%p %p %m", (void *)edge, NULL);
        BOTH("%2$s %1$d %3$Lf %4$ls", 1, "numbered", 2.5L, L"wide");
        BOTH("%d %d %d %d %d %d %d %d %d %d %d %d %d %d %d %d %d", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
             11, 12, 13, 14, 15, 16, 17);
    }
}

static void *end_span(void *span)
{
    weave_end(*(weave_span_t *)span, 5);
    return NULL;
}

static void *begin_span(void *span)
{
    *(weave_span_t *)span = weave_begin("from thread");
    return NULL;
}

static void spans(void)
{
    char text[WEAVE_TRACEPARENT_SIZE];
    weave_span_t outer = weave_begin("outer", WEAVE_INT("rows", 1), WEAVE_INT("kept", 2)), span;
    puts(weave_get_traceparent(text));
    {
        WEAVE_SCOPE("scope");
        weave_mark("in scope");
    }
    weave_span_t first = weave_begin("first"), second = weave_begin("second");
    weave_end(first, 0);
    weave_end(second, 0);
    span = weave_begin("to thread");
    weave_leave(span);
    weave_mark("in outer");
    in_thread(end_span, &span);
    in_thread(begin_span, &span);
    weave_end(span, 6);
    weave_end(outer, 3, WEAVE_INT("rows", 9));

    CHECK(weave_set_traceparent("00-00000000000000000000000000000000-00f067aa0ba902b7-01") == -1);
    CHECK(weave_set_traceparent("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01") == 0);
    weave_mark("remote");
    CHECK(weave_set_traceparent(NULL) == 0);
    weave_mark("after");
}

static void forks(void)
{
    weave_mark("a");
    pid_t child = number ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
    weave_mark("b");
    if (child == 0)
        _exit(0);
    reap(child);
}

static void dies(void)
{
    weave_begin("w");
    weave_mark("last");
    if (number)
        raise((int)number);
    _exit(4);
}

static void execs(void)
{
    weave_begin("w");
    execlp("cat", "cat", NULL);
}

static volatile sig_atomic_t handled;
static sigjmp_buf escape;

static void mark_tick(int unused)
{
    (void)unused;
    weave_mark("tick", WEAVE_INT("n", handled));
    handled++;
}

static void jump_out(int unused)
{
    (void)unused;
    handled++;
    siglongjmp(escape, 1);
}

static void set_timer(void (*handler)(int), long microseconds)
{
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

/* Prints how many records it made. */
static void timer(void)
{
    long made = 0;
    set_timer(mark_tick, 1000);
    for (; handled < number; made++)
        weave_mark("loop", WEAVE_INT("n", made));
    set_timer(SIG_IGN, 0);
    printf("%ld\n", made + handled);
}

static void jumps(void)
{
    if (!sigsetjmp(escape, 1))
        set_timer(jump_out, 100);
    while (handled < number)
        weave_mark("loop");
    set_timer(SIG_IGN, 0);
}

static void flood(void)
{
    for (long i = 0; i < number || number == 0; i++)
        weave_mark("flood", WEAVE_INT("n", i));
}

static void nested_flood(void)
{
    weave_span_t outer = weave_begin("outer");
    for (long i = 0; i < number; i++) {
        WEAVE_SCOPE("inner");
        weave_mark("flood");
    }
    weave_end(outer, 0);
}

static void *mark_once(void *unused)
{
    weave_mark("short");
    return unused;
}

static void threads(void)
{
    for (long i = 0; i < number; i++)
        in_thread(mark_once, NULL);
}

static void processes(void)
{
    for (long i = 0; i < number; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(mark_once(NULL) != NULL);
        reap(child);
    }
}

/* Hits two markers for each line of input, and prints how often their arguments were evaluated. */
static void serves(void)
{
    long queries = 0, retries = 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%d\n", getpid());
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        for (long i = strtol(line, NULL, 10); i > 0; i--) {
            weave_mark("db.query", WEAVE_INT("n", ++queries));
            weave_mark("db.retry", WEAVE_INT("n", ++retries));
        }
        printf("%ld %ld\n", queries, retries);
    }
}

static void daemonises(void)
{
    if (fork())
        _exit(0);
    CHECK(setsid() > 0 && chdir("/") == 0);
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    CHECK(number == 0 || setuid((uid_t)number) == 0);
    weave_mark("daemon");
}

static bool maps_roots_ring(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    bool found = false;
    CHECK(maps);
    for (char line[1024]; fgets(line, sizeof line, maps);)
        found |= strstr(line, "/rings/") && strstr(strstr(line, "/rings/"), ".0.");
    fclose(maps);
    return found;
}

/* The one marker, which is never a first hit again, until a time that is past the next look. */
static long keep_marking(void)
{
    long made = 0;
    for (int64_t until = wall_clock() + 300000000; made < 2 || wall_clock() < until; made++) {
        weave_mark("again");
        usleep(1000);
    }
    return made;
}

static pthread_barrier_t barrier;
static pthread_mutex_t robust;

static void *outlive_root(void *unused)
{
    pthread_mutex_lock(&robust);
    weave_mark("before");
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    weave_mark("after");
    CHECK(!maps_roots_ring());
    return unused;
}

/* A second thread has written too, and dies with a robust mutex of the program's own. */
static void drops_root(void)
{
    pthread_t thread;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &attributes);
    pthread_barrier_init(&barrier, NULL, 2);
    CHECK(pthread_create(&thread, NULL, outlive_root, NULL) == 0);
    weave_mark("before");
    pthread_barrier_wait(&barrier);
    CHECK(maps_roots_ring() && setuid((uid_t)number) == 0);
    weave_mark("after");
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    CHECK(pthread_mutex_trylock(&robust) == EOWNERDEAD);
}

/* Prints how many records it made. */
static void drops_root_in_a_loop(void)
{
    long made = keep_marking();
    CHECK(setuid((uid_t)number) == 0);
    printf("%ld\n", made + keep_marking());
    CHECK(!maps_roots_ring());
}

/* None of this gives up root. */
static void stays_root(void)
{
    CHECK(seteuid((uid_t)number) == 0);
    weave_mark("acting");
    CHECK(seteuid(0) == 0);
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    pid_t child = vfork();
    if (child == 0) {
        syscall(SYS_setuid, number);
        weave_mark("borrowed");
        _exit(0);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
    reap(child);
    weave_mark("returned");
    unshare(CLONE_NEWUSER);
    weave_mark("renumbered");
}

static int keep_slow(struct weave_hit *hit, void *limit)
{
    weave_mark("query.probed");
    if (hit->fields[0].type == WEAVE_TYPE_INT && hit->fields[0].value.integer < *(int *)limit)
        return 0;
    hit->fields[1] = WEAVE_BOOL("redacted", true);
    hit->field_count = 2;
    return 1;
}

static void probes(void)
{
    int limit = 2;
    for (int i = 0; i < 4; i++) {
        if (i == 1 || i == 3)
            CHECK(weave_set_probe("query*", i == 1 ? keep_slow : NULL, &limit) == 0);
        weave_mark("query", WEAVE_INT("ms", i), WEAVE_STR("sql", "secret"));
        if (i == 2)
            weave_markf("query.text", "took %d", i);
    }
}

static int count_entries(const char *path)
{
    DIR *directory = opendir(path);
    int count = 0;
    CHECK(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

/* Prints what markers might disturb, to be compared with a run that has no ring directory. */
static void effects(void)
{
    sigset_t blocked;
    struct sigaction action;
    for (long i = 0; i < number; i++) {
        errno = EDOM;
        WEAVE_SCOPE("scope");
        weave_markf("text", "%ld", i);
        CHECK(errno == EDOM);
    }
    printf("%d descriptors, %d threads, random %ld\n", count_entries("/proc/self/fd"),
           count_entries("/proc/self/task"), random());
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int i = 1; i < SIGRTMAX; i++)
        if (i != SIGBUS && sigaction(i, NULL, &action) == 0)
            printf("%d%d", sigismember(&blocked, i), action.sa_handler != SIG_DFL);
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "WEAVE_DIR=", strlen("WEAVE_DIR=")) != 0)
            puts(*variable);
}

/* Each stamp lies between `before` and the next one's. With a number: in a new time namespace. */
static void stamps(void)
{
    if (number) {
        FILE *offsets;
        CHECK(unshare(0x80) == 0 && (offsets = fopen("/proc/self/timens_offsets", "w")));
        CHECK(fprintf(offsets, "monotonic %ld 0\n", number) > 0 && fclose(offsets) == 0);
        pid_t child = fork();
        if (child) {
            reap(child);
            return;
        }
    }
    for (int i = 0; i < 20; i++) {
        char before[24];
        snprintf(before, sizeof before, "%" PRId64, wall_clock());
        weave_mark("stamp", WEAVE_STR("before", before));
        usleep(3000);
    }
}

int main(int argc, char **argv)
{
#define CASE(function) \
    { \
#function, function \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(fields),
                 CASE(formats),
                 CASE(spans),
                 CASE(forks),
                 CASE(dies),
                 CASE(execs),
                 CASE(timer),
                 CASE(jumps),
                 CASE(flood),
                 CASE(nested_flood),
                 CASE(threads),
                 CASE(processes),
                 CASE(serves),
                 CASE(daemonises),
                 CASE(probes),
                 CASE(effects),
                 CASE(stamps),
                 CASE(drops_root),
                 CASE(drops_root_in_a_loop),
                 CASE(stays_root)};
    number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
