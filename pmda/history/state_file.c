#include "pmda/history/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pcp/pmapi.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

enum {
    BYTE_ORDER_MARK = 0x01020304,
    MIRROR_MAX = 1 << 20
};

static void check(bool succeeded, const char *what)
{
    if (!succeeded) {
        pmNotifyErr(LOG_CRIT, "cannot %s: %s", what, strerror(errno));
        exit(EXIT_FAILURE);
    }
}

static void map_at(const struct state_file *file, char *address, size_t offset, size_t length)
{
    check(mmap(address, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file->descriptor,
               (off_t)offset) != MAP_FAILED,
          "map the agent's state");
}

static void map(struct state_file *file)
{
    file->data = mmap(NULL, file->size + MIRROR_MAX, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(file->data != MAP_FAILED, "reserve addresses for the agent's state");
    map_at(file, file->data, 0, file->size);
}

static struct state_header header_of(const struct state_format *format)
{
    struct state_header header = {.version = format->version, .byte_order = BYTE_ORDER_MARK};

    memcpy(header.magic, format->magic, sizeof header.magic);
    return header;
}

static bool is_ours(int descriptor, const struct state_format *format, size_t least_size,
                    size_t *size)
{
    struct state_header expected = header_of(format), found;
    struct stat status;

    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid())
        return false;
    *size = status.st_size;
    if (*size < least_size || pread(descriptor, &found, sizeof found, 0) != sizeof found)
        return false;
    if (found.version >= format->oldest_version && found.version < format->version)
        found.version = format->version;
    /* A copy of the file may have holes, which a full disk would turn into SIGBUS. */
    return memcmp(&found, &expected, sizeof found) == 0 &&
           posix_fallocate(descriptor, 0, status.st_size) == 0;
}

bool state_file_try(struct state_file *file, const char *directory,
                    const struct state_format *format, size_t least_size)
{
    char *path = must_format("%s/%s", directory, format->name);

    *file = (struct state_file){.descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW),
                                .on_disk = true};
    free(path);
    if (file->descriptor < 0)
        return false;
    if (!is_ours(file->descriptor, format, least_size, &file->size)) {
        close(file->descriptor);
        return false;
    }
    map(file);
    *(struct state_header *)file->data = header_of(format);
    return true;
}

enum state_found state_file_open(struct state_file *file, const char *directory,
                                 const struct state_format *format, size_t least_size)
{
    if (state_file_try(file, directory, format, least_size))
        return STATE_OPENED;
    char *path = must_format("%s/%s", directory, format->name);
    char *aside = must_format("%s.unread", path);
    bool exists = access(path, F_OK) == 0;

    if (exists)
        pmNotifyErr(LOG_WARNING, "%s is damaged or not of version %u; starting a new one and %s",
                    path, format->version,
                    rename(path, aside) == 0 ? "keeping it as .unread" : "replacing it");
    free(aside);
    free(path);
    return exists ? STATE_UNREADABLE : STATE_MISSING;
}

void state_file_create(struct state_file *file, const char *directory,
                       const struct state_format *format, size_t size)
{
    char *path = must_format("%s/%s.new", directory, format->name);

    unlink(path);
    *file = (struct state_file){
        .descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600), .size = size};
    int failure = file->descriptor < 0 ? errno : posix_fallocate(file->descriptor, 0, (off_t)size);
    file->on_disk = failure == 0;
    if (!file->on_disk) {
        pmNotifyErr(LOG_WARNING, "cannot make %s: %s; a restart of the agent will lose its %s",
                    path, strerror(failure), format->name);
        if (file->descriptor >= 0)
            close(file->descriptor);
        unlink(path);
        file->descriptor = memfd_create(format->name, MFD_CLOEXEC);
        check(file->descriptor >= 0 && ftruncate(file->descriptor, (off_t)size) == 0,
              "keep the agent's state in memory");
    }
    free(path);
    map(file);
    *(struct state_header *)file->data = header_of(format);
}

void state_file_publish(const struct state_file *file, const char *directory,
                        const struct state_format *format)
{
    char *path = must_format("%s/%s", directory, format->name);
    char *draft = must_format("%s.new", path);

    /* An older file must not outlive this one: its events would be delivered again. */
    if (!file->on_disk)
        unlink(path);
    else
        check(rename(draft, path) == 0, "rename the agent's state");
    free(draft);
    free(path);
}

void state_file_mirror(struct state_file *file, size_t offset, size_t length)
{
    map_at(file, file->data + file->size, offset, min_size(length, MIRROR_MAX));
}

void state_file_close(struct state_file *file)
{
    munmap(file->data, file->size + MIRROR_MAX);
    close(file->descriptor);
}

uint64_t random_id(void)
{
    uint64_t name = 0;

    while (name == 0)
        check(getrandom(&name, sizeof name, 0) == sizeof name || errno == EINTR,
              "get random numbers");
    return name;
}
