#include "client/feed/index/follower.h"

#include "client/archive/archive.h"
#include "client/base/pcp.h"
#include "client/feed/index/indexer.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>

#define STEP_SIZE (4 * MEBIBYTE)
#define HOLD (100 * MILLISECOND)
#define STOP_TIMEOUT (200 * MILLISECOND)

struct index_follower {
    char *base;
    int domain;
    uint64_t size, notified;
    uint64_t events; /* that are indexed */
    struct indexer *indexer;
    pthread_t thread;
    bool has_thread;
    sem_t grown;
    atomic_bool is_told_to_stop;
    _Atomic int64_t held_until;
    atomic_int users;
};

static void release(struct index_follower *follower)
{
    if (--follower->users > 0)
        return;
    indexer_free(follower->indexer);
    sem_destroy(&follower->grown);
    free(follower->base);
    free(follower);
}

/* A low priority is not enough, since the agent is scheduled in a group of its own. */
static bool may_go_on(const struct index_follower *follower)
{
    while (!follower->is_told_to_stop && clock_read(CLOCK_MONOTONIC) < follower->held_until)
        sleep_for(HOLD / 10);
    return !follower->is_told_to_stop;
}

static void extend(struct index_follower *follower, struct archive_index *index,
                   const struct archive *archive)
{
    struct archive_reader *reader = archive_reader_new(archive);
    struct archive_record record;
    struct error left_to_readers;
    int got = 1;

    archive_reader_seek(reader, index->root.head.end);
    while (may_go_on(follower) && !index->has_failed &&
           (got = archive_reader_next(reader, &record, &left_to_readers)) > 0)
        indexer_read_record(follower->indexer, &record, archive_reader_tell(reader));
    indexer_finish(follower->indexer, got == 0);
    archive_reader_free(reader);
    follower->events = 0;
    for (size_t i = 0; i < index->root.trees.count; i++)
        follower->events += index->root.trees.items[i].events;
}

static void catch_up(struct index_follower *follower)
{
    struct archive archive;
    struct error left_to_readers;

    if (archive_find(follower->base, NULL, &archive, &left_to_readers) <= 0)
        return;
    struct archive_index *index =
        follower->is_told_to_stop ? NULL : index_open_beside(&archive, follower->domain);
    follower->indexer = follower->indexer ?: indexer_new();
    if (index && indexer_start(follower->indexer, index, &archive))
        extend(follower, index, &archive);
    index_close(index);
    archive_free(&archive);
}

/* One works at a time, since a recorder of many hosts has few descriptors to spare. */
static void *follow(void *argument)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    struct index_follower *follower = argument;

    setpriority(PRIO_PROCESS, gettid(), PRIO_MAX - 1);
    while (sem_wait(&follower->grown) == 0 && !follower->is_told_to_stop) {
        if (pthread_mutex_trylock(&turn) != 0)
            continue;
        while (sem_trywait(&follower->grown) == 0) {
        }
        catch_up(follower);
        pthread_mutex_unlock(&turn);
        if (follower->is_told_to_stop)
            break;
    }
    release(follower);
    return NULL;
}

struct index_follower *follower_new(const char *base, int domain)
{
    struct index_follower *follower = must_calloc(1, sizeof *follower);

    follower->base = must_strdup(base);
    follower->domain = domain;
    follower->users = 1;
    sem_init(&follower->grown, 0, 0);
    return follower;
}

static bool start_thread(struct index_follower *follower)
{
    pthread_attr_t attributes;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    follower->users++;
    int code = pthread_create(&follower->thread, &attributes, follow, follower);
    follower->users -= code != 0;
    pthread_attr_destroy(&attributes);
    return code == 0;
}

void follower_notify(struct index_follower *follower, uint64_t size)
{
    follower->size = size;
    if (size - follower->notified < STEP_SIZE)
        return;
    follower->notified = size;
    follower->has_thread = follower->has_thread || start_thread(follower);
    sem_post(&follower->grown);
}

void follower_hold(struct index_follower *follower)
{
    follower->held_until = clock_read(CLOCK_MONOTONIC) + HOLD;
}

/* On a busy machine, the thread may not get to run for seconds. */
static bool stop_thread(struct index_follower *follower, bool waits)
{
    struct timespec until = timespec_of(clock_read(CLOCK_REALTIME) + STOP_TIMEOUT);

    follower->is_told_to_stop = true;
    sem_post(&follower->grown);
    if (pthread_timedjoin_np(follower->thread, NULL, waits ? NULL : &until) != 0) {
        pthread_detach(follower->thread);
        return false;
    }
    follower->is_told_to_stop = false;
    return true;
}

void follower_finish(struct index_follower *follower, uint64_t events, uint64_t patience)
{
    follower->held_until = 0;
    if (!follower->has_thread || stop_thread(follower, patience == UINT64_MAX)) {
        if (follower->size >= LEAF_SIZE && events - min_size(events, follower->events) <= patience)
            catch_up(follower);
    } else if (events <= patience) {
        struct index_follower *anew = follower_new(follower->base, follower->domain);
        char *path = must_format("%s" TIME_INDEX_ENDING, follower->base);
        unlink(path); /* which the thread may still be writing */
        free(path);
        catch_up(anew);
        release(anew);
    }
    release(follower);
}
