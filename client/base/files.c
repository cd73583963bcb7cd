#include "client/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <pcp/pmapi.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

char *library_path(const char *name)
{
    char program[PATH_MAX] = "";

    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return must_format("/usr/lib/weave/%s", name);
    const char *prefix = dirname(dirname(program));
    return must_format("%s/lib/weave/%s", strcmp(prefix, "/") ? prefix : "", name);
}

char *pcp_program_path(const char *name)
{
    char *path = must_format("%s/%s", pmGetConfig("PCP_BINADM_DIR"), name);

    if (access(path, X_OK) == 0)
        return path;
    free(path);
    return must_format("%s/%s", pmGetConfig("PCP_BIN_DIR"), name);
}

char *absolute_path(const char *path)
{
    char here[PATH_MAX];

    if (*path == '/' || !getcwd(here, sizeof here))
        return must_strdup(path);
    while (!strncmp(path, "./", 2))
        path += 1 + strspn(path + 1, "/");
    return must_format("%s/%s", strcmp(here, "/") ? here : "", path);
}

bool file_is_same(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool file_read(const char *path, struct buffer *contents, struct error *error)
{
    enum {
        STEP = 16384
    };
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = -1;

    while (file >= 0 && (length = read(file, buffer_reserve(contents, STEP), STEP)) > 0)
        contents->length += length;
    if (length < 0)
        error_set(error, "cannot read %s: %s", path, strerror(errno));
    if (file >= 0)
        close(file);
    return length == 0;
}

bool descriptor_write(int descriptor, struct text data)
{
    while (data.length > 0) {
        ssize_t length = write(descriptor, data.data, data.length);
        if (length >= 0)
            data = text_after(data, length);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool file_write(const char *path, struct text contents, struct error *error)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    bool is_written = file >= 0 && descriptor_write(file, contents);

    if (file < 0 || close(file) < 0 || !is_written)
        return error_set(error, "cannot write %s: %s", path, strerror(errno));
    return true;
}

FILE *file_open_temporary(void)
{
    /* /tmp is often in memory, which is what these files are to spare. */
    char *path = must_format("%s/weave.XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
    int file = mkostemp(path, O_CLOEXEC);

    if (file >= 0)
        unlink(path);
    free(path);
    return file >= 0 ? fdopen(file, "w+") : NULL;
}

pid_t file_lock_holder(const char *path)
{
    struct flock holder = {.l_type = F_RDLCK};
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool held = file >= 0 && fcntl(file, F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;

    if (file >= 0)
        close(file);
    return !held ? 0 : holder.l_pid > 0 ? holder.l_pid : -1;
}

char *file_last_complaint(const char *path)
{
    struct buffer contents = {0};
    struct error ignored;
    const char *best = "";
    bool is_error = false;
    char *rest;

    file_read(path, &contents, &ignored);
    buffer_string(&contents);
    for (char *line = strtok_r(contents.data, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        bool says_error = strcasestr(line, "error") || strcasestr(line, "cannot");
        if (strncmp(line, "Log f", 5) != 0 && !strstr(line, "not started due to") &&
            !strstr(line, "invalid address") && (says_error || !is_error)) {
            best = line;
            is_error = says_error;
        }
    }
    char *complaint = must_strdup(best);
    buffer_free(&contents);
    return complaint;
}

struct directory_listing directory_list(const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, versionsort);

    return count < 0 ? (struct directory_listing){0} : (struct directory_listing){entries, count};
}

void directory_listing_free(struct directory_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
}

bool directory_make(const char *path, struct error *error)
{
    char *part = must_strdup(path);
    struct stat status;
    int failure = 0;

    for (char *slash = part; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(part, 0700) < 0 && errno != EEXIST && !failure)
            failure = errno;
        *slash = '/';
    }
    free(part);
    if (mkdir(path, 0700) == 0)
        return true;
    if (errno == EEXIST && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return true;
    return error_set(error, "cannot make the directory %s: %s", path,
                     strerror(failure ? failure : errno));
}

/* Rings and the agent's history are mapped files, which are faster where no disk is behind them. */
static const char *scratch_parent(void)
{
    const char *chosen = getenv("TMPDIR");
    struct statvfs room;

    if (chosen && *chosen)
        return chosen;
    if (access("/dev/shm", W_OK) == 0 && statvfs("/dev/shm", &room) == 0 &&
        (uint64_t)room.f_bavail * room.f_frsize >= (uint64_t)2048 * MEBIBYTE)
        return "/dev/shm";
    return "/tmp";
}

#define OWNER_FILE "scratch.lock"

/* The file gets its name only once it is locked, and stays locked for the life of the process. */
static void claim_scratch(const char *directory)
{
    char *early = must_format("%s/new.lock", directory);
    char *path = must_format("%s/" OWNER_FILE, directory);
    int lock = open(early, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (lock >= 0 && flock(lock, LOCK_EX) == 0)
        rename(early, path);
    free(path);
    free(early);
}

/* What a killed pmweave left would otherwise hold its memory until the next boot. */
static void sweep_scratch(const char *parent)
{
    DIR *entries = opendir(parent);
    struct stat status;

    for (struct dirent *entry; entries && (entry = readdir(entries));) {
        if (fnmatch("pmweave.??????", entry->d_name, 0) != 0)
            continue;
        char *directory = must_format("%s/%s", parent, entry->d_name);
        char *path = must_format("%s/" OWNER_FILE, directory);
        bool is_ours =
            lstat(directory, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
        int lock = is_ours ? open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC) : -1;
        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
            directory_remove(directory);
        if (lock >= 0)
            close(lock);
        free(path);
        free(directory);
    }
    if (entries)
        closedir(entries);
}

char *directory_make_scratch(struct error *error)
{
    const char *parent = scratch_parent();
    char *path = must_format("%s/pmweave.XXXXXX", parent), *absolute = NULL;

    sweep_scratch(parent);
    if (mkdtemp(path) && (absolute = realpath(path, NULL)))
        claim_scratch(absolute);
    else
        error_set(error, "cannot make a directory in %s: %s; set TMPDIR to another place", parent,
                  strerror(errno));
    free(path);
    return absolute;
}

enum {
    REMOVAL_DEPTH_MAX = 64
};

/* By descriptors, since a directory in a path could be swapped for a link meanwhile. */
static void remove_at(int parent, const char *name, dev_t device, int depth)
{
    struct stat status;

    if (unlinkat(parent, name, 0) == 0 || depth > REMOVAL_DEPTH_MAX)
        return;
    int directory = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries =
        directory >= 0 && fstat(directory, &status) == 0 && (depth == 0 || status.st_dev == device)
            ? fdopendir(directory)
            : NULL;
    for (struct dirent *entry; entries && (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_at(directory, entry->d_name, status.st_dev, depth + 1);
    if (entries)
        closedir(entries);
    else if (directory >= 0)
        close(directory);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void directory_remove(const char *path)
{
    remove_at(AT_FDCWD, path, 0, 0);
}
