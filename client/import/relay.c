#include "client/import/relay.h"

#include "metrics/util/array.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PIPE_DESCRIPTOR = 3, /* in the child */
    PIPE_SIZE = 1 << 20,
    TRANSFER_SIZE = 1 << 17,
    SILENT_CPU_SECONDS = 60,
    TIMEOUT_MS = 100, /* between asking whether the feed still wants events */
};

enum frame_kind {
    FRAME_INFO,  /* a struct trace_info */
    FRAME_EVENT, /* a struct event_head, the name and the fields */
    FRAME_END,   /* the cause of a failure, or nothing */
};

struct relay_frame {
    uint32_t size; /* of what follows */
    uint16_t kind;
    uint16_t name_length;
};

struct relay_output {
    struct buffer pending, name, fields;
    char complaint[256];
};

struct relay {
    const struct relay_reader *reader;
    ARRAY_OF(char *) paths;
    const char *path; /* the first, for messages */
    struct time_range range;
    pid_t child; /* 0 for none */
    int pipe;
    struct buffer received;
    size_t taken;
};

/* Damage can send a library into an endless loop: SIGPROF then ends the child. */
static void restart_watchdog(void)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = SILENT_CPU_SECONDS}, NULL);
}

static void flush(struct relay_output *output)
{
    restart_watchdog();
    for (struct text rest = buffer_text(&output->pending); rest.length > 0;) {
        ssize_t length = TEMP_FAILURE_RETRY(write(PIPE_DESCRIPTOR, rest.data, rest.length));
        if (length < 0)
            _exit(EXIT_FAILURE);
        rest = text_after(rest, length);
    }
    output->pending.length = 0;
}

static void send_frame(struct relay_output *output, enum frame_kind kind, const void *data,
                       size_t size)
{
    buffer_add(&output->pending, &(struct relay_frame){.size = size, .kind = kind},
               sizeof(struct relay_frame));
    buffer_add(&output->pending, data, size);
    flush(output);
}

void relay_describe(struct relay_output *output, const struct trace_info *info)
{
    send_frame(output, FRAME_INFO, info, sizeof *info);
}

void relay_put(struct relay_output *output, const struct event *event)
{
    struct text name = event_clean_name(event->name, &output->name), fields = event->fields;

    if (fields.length > EVENT_FIELDS_MAX) {
        output->fields.length = 0;
        fields_cut(&output->fields, fields, EVENT_FIELDS_MAX);
        fields = buffer_text(&output->fields);
    }
    struct relay_frame frame = {sizeof event->head + name.length + fields.length, FRAME_EVENT,
                                name.length};
    buffer_add(&output->pending, &frame, sizeof frame);
    buffer_add(&output->pending, &event->head, sizeof event->head);
    buffer_add_text(&output->pending, name);
    buffer_add_text(&output->pending, fields);
    if (output->pending.length >= TRANSFER_SIZE)
        flush(output);
}

const char *relay_take_complaint(struct relay_output *output)
{
    char *text = output->complaint;
    const off_t room = sizeof output->complaint - 1;

    fflush(stdout);
    off_t end = lseek(STDERR_FILENO, 0, SEEK_CUR);
    ssize_t length =
        pread(STDERR_FILENO, text, min_i64(max_i64(end, 0), room), max_i64(end - room, 0));
    lseek(STDERR_FILENO, 0, SEEK_SET);
    while (length > 0 && text[length - 1] == '\n')
        length--;
    text[max_i64(length, 0)] = '\0';
    const char *line = strrchr(text, '\n');
    line = line ? line + 1 : text;
    return line + strspn(line, " \t");
}

/* The parent decides what the terminal's signals mean, and its handlers must not run here. */
static void reset_signals(void)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGINT || number == SIGQUIT ? SIG_IGN : SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
}

static void run_child(const struct relay *relay, int pipe)
{
    struct relay_output output = {0};
    struct error error = {0};

    reset_signals();
    restart_watchdog();
    if (dup2(pipe, PIPE_DESCRIPTOR) < 0)
        _exit(EXIT_FAILURE);
    closefrom(PIPE_DESCRIPTOR + 1);
    int printed = memfd_create("printed", 0);
    if (printed < 0 || dup2(printed, STDOUT_FILENO) < 0 || dup2(printed, STDERR_FILENO) < 0)
        _exit(EXIT_FAILURE);
    relay_take_complaint(&output); /* what the parent had not yet flushed */

    /* Every stream of a trace is a file that stays open. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    bool ok = relay->reader->read(
        (struct string_list){(const char *const *)relay->paths.items, relay->paths.count}, &output,
        &error);
    send_frame(&output, FRAME_END, error.message, ok ? 0 : strlen(error.message));
    _exit(EXIT_SUCCESS);
}

static bool start_child(struct relay *relay, struct error *error)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(error, "cannot read %s: %s", relay->path, strerror(errno));
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_SIZE);
    pid_t child = fork();
    if (child == 0)
        run_child(relay, ends[1]);
    if (child < 0) {
        error_set(error, "cannot read %s: fork: %s", relay->path, strerror(errno));
        close(ends[0]);
    }
    close(ends[1]);
    relay->child = child < 0 ? 0 : child;
    relay->pipe = ends[0];
    relay->received.length = relay->taken = 0;
    return child > 0;
}

/* Returns its wait status. */
static int end_child(struct relay *relay)
{
    int status = 0;

    if (relay->child == 0)
        return 0;
    kill(relay->child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(relay->child, &status, 0));
    close(relay->pipe);
    relay->child = 0;
    return status;
}

static bool report_crash(struct relay *relay, struct error *error)
{
    int status = end_child(relay);

    if (!WIFSIGNALED(status))
        return error_set(error, "%s: %s gave up on it; it may be damaged", relay->path,
                         relay->reader->library);
    return error_set(
        error, "%s: %s failed on it (%s); it may be damaged", relay->path, relay->reader->library,
        WTERMSIG(status) == SIGPROF ? "it made no progress" : strsignal(WTERMSIG(status)));
}

/* False if no whole frame has come. `body` lasts until the next receive(). */
static bool take_frame(struct relay *relay, struct relay_frame *frame, const char **body)
{
    size_t available = relay->received.length - relay->taken;

    if (available < sizeof *frame)
        return false;
    memcpy(frame, relay->received.data + relay->taken, sizeof *frame);
    if (available - sizeof *frame < frame->size)
        return false;
    *body = relay->received.data + relay->taken + sizeof *frame;
    relay->taken += sizeof *frame + frame->size;
    return true;
}

/* Waits a short while for more. False if the child has gone. */
static bool receive(struct relay *relay)
{
    struct buffer *received = &relay->received;

    if (poll(&(struct pollfd){.fd = relay->pipe, .events = POLLIN}, 1, TIMEOUT_MS) <= 0)
        return true;
    received->length -= relay->taken;
    if (received->length > 0)
        memmove(received->data, received->data + relay->taken, received->length);
    relay->taken = 0;
    ssize_t length = TEMP_FAILURE_RETRY(
        read(relay->pipe, buffer_reserve(received, TRANSFER_SIZE), TRANSFER_SIZE));
    received->length += max_i64(length, 0);
    return length > 0;
}

static bool take_end(struct relay *relay, struct text cause, struct error *error)
{
    end_child(relay);
    return cause.length == 0 || error_set(error, "%s: %.*s", relay->path, TEXT_ARGS(cause));
}

static bool await_info(struct relay *relay, struct trace_info *info, struct error *error)
{
    struct relay_frame frame;
    const char *body;

    while (!take_frame(relay, &frame, &body))
        if (!receive(relay))
            return report_crash(relay, error);
    if (frame.kind != FRAME_INFO)
        return take_end(relay, (struct text){body, frame.size}, error);
    memcpy(info, body, sizeof *info);
    relay->range = info->range;
    return true;
}

bool relay_join(void *trace, const char *path, struct trace_info *info, struct error *error)
{
    struct relay *relay = trace;

    end_child(relay);
    *ARRAY_PUSH(relay->paths) = must_strdup(path);
    relay->path = relay->paths.items[0];
    /* Opening can take as long as reading, so this child goes on to serve the first pass. */
    return start_child(relay, error) && await_info(relay, info, error);
}

void *relay_open(const struct relay_reader *reader, const char *path, struct trace_info *info,
                 struct error *error)
{
    struct relay *relay = must_calloc(1, sizeof *relay);

    relay->reader = reader;
    if (relay_join(relay, path, info, error))
        return relay;
    relay_close(relay);
    return NULL;
}

static void unpack_event(const struct relay_frame *frame, const char *body, struct event *event)
{
    struct text rest = text_after((struct text){body, frame->size}, sizeof event->head);

    memcpy(&event->head, body, sizeof event->head);
    event->name = (struct text){rest.data, frame->name_length};
    event->fields = text_after(rest, frame->name_length);
}

static double fraction_at(struct time_range range, int64_t time)
{
    if (time >= range.end)
        return 1;
    return time <= range.start ? 0
                               : ((double)time - (double)range.start) /
                                     ((double)range.end - (double)range.start + 1);
}

bool relay_read(void *trace, struct time_range window, struct trace_output *output,
                struct error *error)
{
    struct relay *relay = trace;
    int64_t reached = TIME_MIN;
    bool wanted = true;

    (void)window; /* spans that overlap it can start and end anywhere */
    if (relay->child == 0 && !start_child(relay, error))
        return false;
    while (wanted) {
        struct relay_frame frame;
        struct event event;
        const char *body;

        if (!take_frame(relay, &frame, &body)) {
            if (!receive(relay))
                return report_crash(relay, error);
            wanted = trace_progress(output, fraction_at(relay->range, reached));
        } else if (frame.kind == FRAME_EVENT) {
            unpack_event(&frame, body, &event);
            reached = max_i64(reached, event.head.time);
            wanted = trace_emit(output, &event);
        } else if (frame.kind == FRAME_END) {
            return take_end(relay, (struct text){body, frame.size}, error);
        }
    }
    end_child(relay);
    return true;
}

void relay_close(void *trace)
{
    struct relay *relay = trace;

    end_child(relay);
    buffer_free(&relay->received);
    for (size_t i = 0; i < relay->paths.count; i++)
        free(relay->paths.items[i]);
    free(relay->paths.items);
    free(relay);
}
