#include "client/record/allowance.h"

#include "metrics/util/format.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define GIBIBYTE (1024 * MEBIBYTE)
#define ENDING_SIZE (8 * KIBIBYTE) /* an archive's labels, reports of loss and last mark */

/* Some file systems do not say. */
static uint64_t free_space(int directory)
{
    struct statvfs disk;

    if (fstatvfs(directory, &disk) < 0 || disk.f_blocks == 0)
        return UINT64_MAX;
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

void allowance_init(struct allowance *allowance, const char *directory, uint64_t max_size,
                    size_t archives)
{
    *allowance = (struct allowance){.lock = PTHREAD_MUTEX_INITIALIZER,
                                    .directory = open(directory, O_PATH | O_CLOEXEC),
                                    .max_size = max_size,
                                    .used = archives * ENDING_SIZE};
    allowance->kept_free = min_size(GIBIBYTE, free_space(allowance->directory) / 2);
}

void allowance_free(struct allowance *allowance)
{
    close(allowance->directory);
}

static void stop(struct allowance *allowance, enum stop_reason reason, const struct error *cause)
{
    if (!allowance->stopped) {
        allowance->cause = *cause;
        allowance->stopped = reason;
    }
}

bool allowance_take(void *context, size_t bytes, struct error *error)
{
    struct allowance *allowance = context;
    uint64_t room = free_space(allowance->directory);

    pthread_mutex_lock(&allowance->lock);
    allowance->used += bytes;
    if (allowance->max_size && allowance->used > allowance->max_size) {
        error_set(error, "--max-size is reached");
        stop(allowance, STOPPED_AT_MAX_SIZE, error);
    } else if (room < allowance->kept_free + bytes) {
        error_set(error, "the disk is nearly full, with %s free",
                  format_scaled((double)room, 1024, "B").text);
        stop(allowance, STOPPED_BY_TROUBLE, error);
    }
    bool ok = !allowance->stopped;
    if (!ok)
        *error = allowance->cause;
    pthread_mutex_unlock(&allowance->lock);
    return ok;
}

size_t allowance_room(struct allowance *allowance)
{
    if (!allowance->max_size || allowance->stopped)
        return SIZE_MAX;
    pthread_mutex_lock(&allowance->lock);
    size_t room = allowance->max_size - min_size(allowance->used, allowance->max_size);
    pthread_mutex_unlock(&allowance->lock);
    return room;
}

void allowance_stop(struct allowance *allowance, const struct error *cause)
{
    pthread_mutex_lock(&allowance->lock);
    stop(allowance, STOPPED_BY_TROUBLE, cause);
    pthread_mutex_unlock(&allowance->lock);
}

uint64_t largest_file_size(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? min_size(limit.rlim_cur, GIBIBYTE) : GIBIBYTE;
}
