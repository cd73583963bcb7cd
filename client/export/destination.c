#include "client/export/destination.h"

#include "client/base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail(struct destination *destination)
{
    if (destination_is_well(destination))
        error_set(&destination->failure, "cannot write %s: %s", destination->path, strerror(errno));
    return false;
}

static bool is_empty_directory(const char *path)
{
    DIR *directory = opendir(path);
    size_t count = 0;

    if (!directory)
        return false;
    while (count <= 2 && readdir(directory))
        count++;
    closedir(directory);
    return count <= 2;
}

/* A symbolic link stays, and what it leads to is replaced. */
static char *resolve(const char *path)
{
    char *resolved = realpath(path, NULL) ?: must_strdup(path);

    for (size_t length = strlen(resolved); length > 1 && resolved[length - 1] == '/';)
        resolved[--length] = '\0';
    return resolved;
}

static bool open_stream(struct destination *destination, const char *path)
{
    bool is_standard = !strcmp(path, "-") || !strcmp(path, "/dev/stdout");

    destination->path = must_strdup(is_standard ? "to standard output" : path);
    destination->descriptor =
        is_standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_WRONLY | O_CLOEXEC);
    return destination->descriptor >= 0 || fail(destination);
}

bool destination_open(struct destination *destination, const char *path, bool is_directory)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;

    *destination = (struct destination){.descriptor = -1};
    if (is_directory && exists && !is_empty_directory(path))
        return error_set(&destination->failure, "%s exists; remove it or choose another name",
                         path);
    if (!is_directory && (!strcmp(path, "-") || !strcmp(path, "/dev/stdout") ||
                          (exists && !S_ISREG(status.st_mode))))
        return open_stream(destination, path);
    destination->path = resolve(path);
    char *temporary = must_format("%s.XXXXXX", destination->path);
    if (is_directory ? !mkdtemp(temporary)
                     : (destination->descriptor = mkostemp(temporary, O_CLOEXEC)) < 0) {
        fail(destination);
        free(temporary);
        return false;
    }
    destination->temporary = temporary;
    return true;
}

static void write_all(struct destination *destination, int descriptor, struct text data)
{
    if (destination_is_well(destination) && !descriptor_write(descriptor, data))
        fail(destination);
}

void destination_flush(struct destination *destination)
{
    write_all(destination, destination->descriptor, buffer_text(&destination->pending));
    destination->pending.length = 0;
}

void destination_rewrite_start(struct destination *destination, struct text data)
{
    destination_flush(destination);
    if (lseek(destination->descriptor, 0, SEEK_SET) < 0)
        fail(destination);
    write_all(destination, destination->descriptor, data);
}

void destination_append(struct destination *destination, const char *folder, const char *name,
                        struct text data)
{
    char *parent = must_format("%s/%s", destination->temporary, folder);
    char *path = must_format("%s/%s", parent, name);
    int descriptor = mkdir(parent, 0700) < 0 && errno != EEXIST
                         ? -1
                         : open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

    if (descriptor >= 0)
        write_all(destination, descriptor, data);
    if (descriptor < 0 || close(descriptor) < 0)
        fail(destination);
    free(path);
    free(parent);
}

void destination_close(struct destination *destination, bool keep)
{
    const char *temporary = destination->temporary;
    bool is_directory = destination->descriptor < 0;

    if (!is_directory) {
        destination_flush(destination);
        /* Else a crash could leave the new name on a file without its data. */
        if (keep && temporary && fdatasync(destination->descriptor) < 0)
            fail(destination);
        if (close(destination->descriptor) < 0)
            fail(destination);
    }
    bool is_kept = temporary && keep && destination_is_well(destination) &&
                   (rename(temporary, destination->path) == 0 || fail(destination));
    if (temporary && !is_kept && is_directory)
        directory_remove(temporary);
    else if (temporary && !is_kept)
        unlink(temporary);
    buffer_free(&destination->pending);
    free(destination->temporary);
    free(destination->path);
}
