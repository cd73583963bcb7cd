#include "client/archive/input.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    READ_MIN = 4096,
    READ_MAX = 256 * 1024
};

/* A program of its own also decompresses on another core. */
static const struct compression {
    const char *suffix, *program;
} compressions[] = {
    {".xz", "xz"},    {".lzma", "xz"}, {".zst", "zstd"}, {".bz2", "bzip2"},
    {".bz", "bzip2"}, {".gz", "gzip"}, {".Z", "gzip"},   {".z", "gzip"},
};

struct input {
    int file;
    const char *program; /* that decompresses it, or NULL */
    int pipe;
    pid_t decompressor;
    struct buffer bytes;
    size_t used;  /* of `bytes` */
    off_t offset; /* of the first byte that is not used */
    size_t read_size;
    bool at_end;
    struct error failure;
};

static const struct compression *compression_of(const char *path)
{
    const char *suffix = strrchr(path, '.');

    for (size_t i = 0; suffix && i < COUNT_OF(compressions); i++)
        if (!strcmp(suffix, compressions[i].suffix))
            return &compressions[i];
    return NULL;
}

size_t input_suffix_length(const char *path)
{
    const struct compression *compression = compression_of(path);

    return compression ? strlen(compression->suffix) : 0;
}

char *input_locate(const char *path)
{
    for (size_t i = 0; i <= COUNT_OF(compressions); i++) {
        char *name = must_format("%s%s", path, i ? compressions[i - 1].suffix : "");
        if (access(name, F_OK) == 0)
            return name;
        free(name);
    }
    return NULL;
}

static void start_decompressor(struct input *input)
{
    char *arguments[] = {(char *)input->program, "-dc", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int ends[2] = {-1, -1};
    int code = lseek(input->file, 0, SEEK_SET) < 0 || pipe2(ends, O_CLOEXEC) < 0 ? errno : 0;

    if (code == 0) {
        fcntl(ends[0], F_SETPIPE_SZ, (int)MEBIBYTE);
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, input->file, STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
        posix_spawnattr_init(&attributes);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP); /* away from Ctrl-C */
        code = posix_spawnp(&input->decompressor, *arguments, &actions, &attributes, arguments,
                            environ);
        posix_spawnattr_destroy(&attributes);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
    }
    input->pipe = ends[0];
    input->at_end = code != 0;
    if (code != 0) {
        input->decompressor = 0;
        error_set(&input->failure, "cannot run %s to decompress it: %s", *arguments,
                  strerror(code));
    }
}

/* Returns whether it had succeeded. */
static bool stop_decompressor(struct input *input, bool by_force)
{
    int status = 0;

    if (input->decompressor && by_force)
        kill(input->decompressor, SIGKILL);
    if (input->decompressor)
        TEMP_FAILURE_RETRY(waitpid(input->decompressor, &status, 0));
    if (input->pipe >= 0)
        close(input->pipe);
    input->decompressor = 0;
    input->pipe = -1;
    return status == 0;
}

struct input *input_open(const char *path, struct error *error)
{
    const struct compression *compression = compression_of(path);

    return input_open_with(path, compression ? compression->program : NULL, error);
}

struct input *input_open_with(const char *path, const char *program, struct error *error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (file < 0) {
        error_set(error, "cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    struct input *input = must_calloc(1, sizeof *input);
    *input = (struct input){.file = file, .program = program, .pipe = -1, .read_size = READ_MIN};
    if (input->program)
        start_decompressor(input);
    return input;
}

void input_close(struct input *input)
{
    if (!input)
        return;
    stop_decompressor(input, true);
    close(input->file);
    buffer_free(&input->bytes);
    free(input);
}

static void move_to_front(struct input *input)
{
    input->bytes.length -= input->used;
    if (input->used > 0)
        memmove(input->bytes.data, input->bytes.data + input->used, input->bytes.length);
    input->used = 0;
}

/* Reads little at first, for callers that want only a label. */
static void read_more(struct input *input)
{
    char *place = buffer_reserve(&input->bytes, input->read_size);
    ssize_t length = TEMP_FAILURE_RETRY(
        read(input->program ? input->pipe : input->file, place, input->read_size));

    input->read_size = min_size(2 * input->read_size, READ_MAX);
    if (length > 0) {
        input->bytes.length += length;
        return;
    }
    input->at_end = true;
    if (length < 0)
        error_set(&input->failure, "%s", strerror(errno));
    else if (input->program && !stop_decompressor(input, false))
        error_set(&input->failure, "%s cannot decompress the rest", input->program);
}

char *input_peek_unaligned(struct input *input, size_t length)
{
    bool is_short = input->bytes.length - input->used < length;

    if (is_short && !input->at_end) {
        move_to_front(input);
        while (input->bytes.length < length && !input->at_end)
            read_more(input);
    }
    return input->bytes.length - input->used < length ? NULL : input->bytes.data + input->used;
}

char *input_peek(struct input *input, size_t length)
{
    if (!input_peek_unaligned(input, length))
        return NULL;
    if (input->used % sizeof(uint32_t) != 0)
        move_to_front(input);
    return input->bytes.data + input->used;
}

struct text input_peek_some(struct input *input, size_t most)
{
    input_peek_unaligned(input, most);
    size_t length = min_size(most, input->bytes.length - input->used);
    return (struct text){length ? input->bytes.data + input->used : "", length};
}

void input_skip(struct input *input, size_t length)
{
    input->used += length;
    input->offset += (off_t)length;
}

void input_seek(struct input *input, off_t offset)
{
    if (!input->program || offset < input->offset) {
        input->bytes.length = input->used = 0;
        input->failure.message[0] = '\0';
        input->offset = input->program ? 0 : offset;
        if (input->program) {
            stop_decompressor(input, true);
            start_decompressor(input);
        } else {
            input->at_end = lseek(input->file, offset, SEEK_SET) < 0;
        }
    }
    while (input->offset < offset && input_peek(input, 1))
        input_skip(input, min_size(offset - input->offset, input->bytes.length - input->used));
}

off_t input_offset(const struct input *input)
{
    return input->offset;
}

const char *input_failure(const struct input *input)
{
    return input->failure.message[0] ? input->failure.message : NULL;
}
