#include "shell/helper/relay.h"

#include "shell/common/call.h"
#include "shell/helper/replay.h"
#include "shell/helper/shell.h"
#include "shell/helper/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The shell's hooks know this name. The relay holds a lock on the file, and keeps in `progress`
 * how much of it is in the ring. */
#define SPOOL "spool"
#define PROGRESS "progress"

enum {
    BUSY_POLL_MS = 2,
    IDLE_POLL_MS = 20,
    FINISH_LIMIT_MS = 2000,
    BUFFER_SIZE = 1 << 16,
};

struct spool_relay {
    char path[PATH_MAX];
    int directory, spool, progress;
    pid_t shell;
    off_t offset;
};

static void remove_spool(int directory, const char *path)
{
    unlinkat(directory, PROGRESS, 0);
    /* A shell that appends just now makes the file anew. */
    do
        unlinkat(directory, SPOOL, 0);
    while (rmdir(path) < 0 && errno == ENOTEMPTY && faccessat(directory, SPOOL, F_OK, 0) == 0);
}

/* Memory first: the spool holds source text that has not been masked yet. */
static bool make_spool(struct spool_relay *relay)
{
    const char *const places[] = {"/dev/shm", getenv("TMPDIR"), "/tmp"};
    bool is_made = false;

    umask(077);
    for (size_t i = 0; !is_made && i < sizeof places / sizeof *places; i++) {
        snprintf(relay->path, sizeof relay->path, "%s/pcp_trace.XXXXXX", places[i] ?: "");
        is_made = places[i] && places[i][0] == '/' && mkdtemp(relay->path);
    }
    if (!is_made)
        return false;
    relay->directory = open(relay->path, O_RDONLY | O_DIRECTORY);
    relay->spool = openat(relay->directory, SPOOL, O_RDWR | O_CREAT, 0600);
    relay->progress = openat(relay->directory, PROGRESS, O_RDWR | O_CREAT, 0600);
    if (relay->spool >= 0 && relay->progress >= 0 && flock(relay->spool, LOCK_EX) == 0)
        return true;
    remove_spool(relay->directory, relay->path);
    return false;
}

/* The shell stamps its lines by the wall clock. */
static int64_t raw_less_wall(void)
{
    struct timespec wall;

    clock_gettime(CLOCK_REALTIME, &wall);
    return emit_now() - (wall.tv_sec * INT64_C(1000000000) + wall.tv_nsec);
}

/* Replays the whole lines that are waiting, and says whether there were any. */
static bool read_lines(struct spool_relay *relay)
{
    static char buffer[BUFFER_SIZE];
    off_t start = relay->offset;
    ssize_t length;

    while ((length = pread(relay->spool, buffer, sizeof buffer, relay->offset)) > 0) {
        int64_t clock_offset = raw_less_wall();
        char *line = buffer, *end;

        for (; (end = memchr(line, '\n', buffer + length - line)); line = end + 1) {
            struct spool_note note;
            *end = '\0';
            if (note_parse(line, clock_offset, &note))
                replay_note(&note);
            else
                emit_loss(EMIT_SHELL, 1);
        }
        if (line == buffer && length < BUFFER_SIZE)
            break;
        relay->offset += line == buffer ? length : line - buffer;
        fallocate(relay->spool, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, relay->offset);
    }
    return relay->offset > start;
}

/* Nothing of the script's may be kept open, and no signal meant for the script ends the relay. */
static void detach(const struct spool_relay *relay)
{
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXFSZ};
    int last = relay->progress;

    setsid();
    for (size_t i = 0; i < sizeof ignored / sizeof *ignored; i++)
        signal(ignored[i], SIG_IGN);
    for (int descriptor = 0; descriptor < last; descriptor++)
        if (descriptor != relay->directory && descriptor != relay->spool)
            close(descriptor);
    closefrom(last + 1);
    /* So that a complaint does not land in a file that is opened later. */
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        if (open("/dev/null", O_RDWR) < 0)
            break;
    if (chdir("/") < 0)
        return;
}

static void run(struct spool_relay *relay)
{
    struct pollfd shell = {.fd = (int)syscall(SYS_pidfd_open, relay->shell, 0), .events = POLLIN};
    bool is_needed = true;

    while (is_needed) {
        /* Who has gone is found first, so that their last lines are read before they are missed. */
        bool shell_lives = process_lives(relay->shell);
        replay_find_gone();
        bool was_busy = read_lines(relay);
        is_needed = replay_settle() || shell_lives;
        if (was_busy && pwrite(relay->progress, &relay->offset, sizeof relay->offset, 0) < 0)
            was_busy = false;
        if (is_needed && poll(&shell, 1, was_busy ? BUSY_POLL_MS : IDLE_POLL_MS) > 0)
            shell.fd = -1;
    }
    remove_spool(relay->directory, relay->path);
    if (read_lines(relay))
        emit_loss(EMIT_SHELL, -1); /* a script joined at the last moment, and will go unheard */
}

bool relay_start(void)
{
    static struct spool_relay relay;
    struct traceparent context = context_from(getenv("TRACEPARENT"));
    char traceparent[EMIT_TRACEPARENT_SIZE];
    struct rlimit file_size;

    /* A shell that wrote past such a limit would be killed. */
    bool is_limited =
        getrlimit(RLIMIT_FSIZE, &file_size) < 0 || file_size.rlim_cur != RLIM_INFINITY;
    if (is_limited || !make_spool(&relay)) {
        emit_loss(EMIT_SHELL, -1);
        return false;
    }
    relay.shell = getppid();
    sources_start(job_start_time(getenv(SINCE_VARIABLE)));
    use_mask_patterns(getenv("PCP_TRACE_MASK"));
    pid_t child = fork();
    if (child == 0) {
        detach(&relay);
        run(&relay);
        _exit(0);
    }
    if (child < 0) {
        remove_spool(relay.directory, relay.path);
        emit_loss(EMIT_SHELL, -1);
        return false;
    }
    context.span = emit_new_id();
    traceparent_write(traceparent, &context);
    printf("%s %s\n", traceparent, relay.path);
    return true;
}

void relay_finish(const char *path)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    int spool = openat(directory, SPOOL, O_RDONLY);
    int progress = openat(directory, PROGRESS, O_RDONLY);
    struct stat written;
    off_t done = 0;

    if (progress < 0 || fstat(spool, &written) < 0 || written.st_uid != geteuid())
        return;
    for (int waited = 0; waited < FINISH_LIMIT_MS; waited++) {
        bool relay_has_gone = flock(spool, LOCK_EX | LOCK_NB) == 0;
        if (pread(progress, &done, sizeof done, 0) < 0 || done >= written.st_size)
            return;
        if (relay_has_gone) {
            emit_loss(EMIT_SHELL, -1);
            remove_spool(directory, path);
            return;
        }
        poll(NULL, 0, 1);
    }
}
