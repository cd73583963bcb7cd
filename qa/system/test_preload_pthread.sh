# shellcheck shell=bash disable=SC2016
# The pthread wrapper's holds and waits, and what the reports make of them.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# await_blocked() lets a holder go on only when so many threads sleep on an address in a lock.
write_header() {
    cat >blocked.h <<'END'
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
static void await_blocked(void *lock, size_t size, int wanted)
{
    for (int count = 0; count < wanted; usleep(1000)) {
        glob_t threads;
        glob("/proc/self/task/*/syscall", 0, NULL, &threads);
        count = 0;
        for (size_t i = 0; i < threads.gl_pathc; i++) {
            FILE *file = fopen(threads.gl_pathv[i], "r");
            char *address;
            int call;
            count += file && fscanf(file, "%d %p", &call, &address) == 2 && call == SYS_futex &&
                     (size_t)(address - (char *)lock) < size;
            if (file)
                fclose(file);
        }
        globfree(&threads);
    }
}
END
}

# record_locks COMMAND...: records it into ./archive, and leaves its report of locks in ./locks.
record_locks() {
    pmweave record -q -f -o archive --preload io --preload pthread -- "$@" >output
    pmweave report --locks --json -a archive >locks
}

# The sites that delayed others by at least 20 ms.
holders() {
    jq -r '[.resources[].holders[] | select(.delaying_ns >= 2e7).site | sub("\\+0x[0-9a-f]+$"; "")] |
        unique | join(" ")' locks
}

test_the_holder_and_its_fsync_are_named() {
    write_header
    # A stand-in for a slow disk, which the io wrapper comes before.
    cat >disk.c <<'END'
#include "blocked.h"
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
int fsync(int fd)
{
    await_blocked(&mutex, sizeof mutex, 3);
    for (int i = 0; i < 250; i++) /* so that it looks like a timer thread */
        usleep(2000);
    return syscall(SYS_fsync, fd);
}
END
    cat >journal.c <<'END'
#define _GNU_SOURCE
#include "blocked.h"
extern pthread_mutex_t mutex;
static pthread_barrier_t taken;
static void *flush_journal(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_barrier_wait(&taken);
    fsync(1);
    pthread_mutex_unlock(&mutex);
    printf("%d %p\n", gettid(), (void *)&mutex);
    return unused;
}
static void *append(void *unused)
{
    pthread_barrier_wait(&taken);
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    return unused;
}
int main(void)
{
    pthread_t threads[4];
    pthread_barrier_init(&taken, NULL, 4);
    for (int i = 0; i < 4; i++)
        pthread_create(threads + i, NULL, i ? append : flush_journal, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}
END
    gcc -shared -fPIC disk.c -o libdisk.so
    gcc -pthread journal.c -o journal -L. -ldisk -Wl,-rpath,"$PWD"
    pmweave record -q -o archive --preload io --preload pthread ./journal >output
    rm journal
    local tid address
    read -r tid address <output
    pmweave report --locks --json -a archive >locks
    assert_equal "$address 3 $tid true true true" "$(jq -r '.resources[] | .resource, .waits,
        (.holders[] | select(.site | startswith("flush_journal+0x")) | .tid, .held_ns >= 1e8,
            .delaying_ns >= 3e8, any(.meanwhile[]; .name == "io.sync" and .total_ns >= 1e8))' locks | xargs)"
    pmweave report --locks -a archive >text
    assert_contains "$(<text)" "thread $tid at flush_journal+0x"
    assert_contains "$(<text)" "io.sync"
    assert_equal "[$((address))]" "$(pmweave dump -a archive --json | jq -cs 'map(.fields.lock // empty) | unique')"
    pmweave report --json -a archive >found
    assert_equal io.sync "$(jq -r 'first(.causes[] | select(.why != "starved")).name' found)" "$(<found)"
}

test_readers_writers_and_conditions() {
    write_header
    cat >kinds.c <<'END'
#define _GNU_SOURCE
#include "blocked.h"
#include <time.h>
#define DELAY(lock) await_blocked(&lock, sizeof lock, 1), usleep(20000)
static pthread_rwlock_t read_first = PTHREAD_RWLOCK_INITIALIZER, written_first = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t mutexes[3], recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_cond_t condition;
static pthread_t thread;
static _Atomic int stage;
static void *writer(void *lock) { pthread_rwlock_wrlock(lock); pthread_rwlock_unlock(lock); return 0; }
static void *reader(void *lock) { pthread_rwlock_rdlock(lock); pthread_rwlock_unlock(lock); return 0; }
static void *taker(void *lock)
{
    pthread_mutex_lock(lock);
    stage = 1;
    pthread_cond_signal(&condition);
    pthread_mutex_unlock(lock);
    return 0;
}
static void reading(void)
{
    pthread_rwlock_rdlock(&read_first);
    pthread_create(&thread, NULL, writer, &read_first);
    DELAY(read_first);
    pthread_rwlock_unlock(&read_first);
}
static void writing(void)
{
    pthread_rwlock_trywrlock(&written_first);
    pthread_create(&thread, NULL, reader, &written_first);
    DELAY(written_first);
    pthread_rwlock_unlock(&written_first);
}
static void inner(void) { pthread_mutex_lock(&recursive); DELAY(recursive); pthread_mutex_unlock(&recursive); }
static void outer(void)
{
    pthread_mutex_lock(&recursive);
    pthread_create(&thread, NULL, taker, &recursive);
    inner();
    pthread_mutex_unlock(&recursive);
}
static void released_by_sleeping(void)
{
    pthread_mutex_lock(mutexes);
    pthread_create(&thread, NULL, taker, mutexes);
    DELAY(mutexes[0]);
    for (stage = 0; !stage;)
        pthread_cond_wait(&condition, mutexes);
    pthread_mutex_unlock(mutexes);
}
static void *signalling(void *lock)
{
    while (pthread_mutex_trylock(lock))
        usleep(1000);
    pthread_cond_signal(&condition);
    DELAY(mutexes[1]);
    stage = 1;
    pthread_mutex_unlock(lock);
    return 0;
}
static void *past_the_limit(void *lock)
{
    while (pthread_mutex_trylock(lock))
        usleep(1000);
    DELAY(mutexes[2]);
    stage = 1;
    pthread_mutex_unlock(lock);
    return 0;
}
static void sleep_beside(void *(*holder)(void *), pthread_mutex_t *lock, int seconds)
{
    struct timespec limit;
    pthread_mutex_lock(lock);
    pthread_create(&thread, NULL, holder, lock);
    for (stage = 0; !stage;) {
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += seconds + (limit.tv_nsec += 5000000) / 1000000000;
        limit.tv_nsec %= 1000000000;
        pthread_cond_timedwait(&condition, lock, &limit);
    }
    pthread_mutex_unlock(lock);
}
int main(void)
{
    reading(), pthread_join(thread, NULL);
    writing(), pthread_join(thread, NULL);
    outer(), pthread_join(thread, NULL);
    released_by_sleeping(), pthread_join(thread, NULL);
    sleep_beside(signalling, mutexes + 1, 1000), pthread_join(thread, NULL);
    sleep_beside(past_the_limit, mutexes + 2, 0), pthread_join(thread, NULL);
}
END
    gcc -pthread kinds.c -o kinds
    record_locks ./kinds
    assert_equal 'outer past_the_limit reading released_by_sleeping signalling writing' "$(holders)" "$(<locks)"
}

test_unoptimised_cxx_is_named_by_its_own_functions() {
    write_header
    cat >table.cc <<'END'
#include "blocked.h"
#include <mutex>
#include <thread>
struct Table {
    std::mutex mutex;
    std::thread other;
    void find() { std::unique_lock<std::mutex> lock(mutex); }
    void rebuild()
    {
        std::lock_guard<std::mutex> guard(mutex);
        other = std::thread(&Table::find, this);
        await_blocked(&mutex, sizeof mutex, 1);
        usleep(20000);
    }
} table;
int main() { table.rebuild(), table.other.join(); }
END
    [[ $(uname -m) == x86_64 ]] || skip "frames are followed only on x86-64"
    g++ -pthread table.cc -o table
    record_locks ./table
    assert_equal Table::rebuild "$(holders)"
    strip table
    record_locks ./table
    assert_equal table "$(holders)"
}

test_a_holder_that_never_lets_go_is_named() {
    write_header
    cat >stuck.c <<'END'
#include "blocked.h"
static pthread_mutex_t mutex;
static void *contend(void *unused) { pthread_mutex_lock(&mutex); return unused; }
static void forget_to_unlock(void) { pthread_mutex_lock(&mutex); }
int main(void)
{
    pthread_t thread;
    forget_to_unlock();
    pthread_create(&thread, NULL, contend, NULL);
    await_blocked(&mutex, sizeof mutex, 1);
    usleep(20000);
    printf("%d", getpid());
}
END
    gcc -pthread stuck.c -o stuck
    record_locks ./stuck
    assert_contains "$(pmweave report --locks -a archive)" "thread $(<output) at forget_to_unlock+0x"
}

# It also nests deeper than the wrapper keeps track of, and cancels a sleeper.
test_locks_that_nobody_waits_for_leave_no_record() {
    cat >alone.c <<'END'
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static pthread_mutex_t mutexes[100];
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition;
static void *sleeper(void *unused)
{
    pthread_mutex_lock(mutexes);
    pthread_cleanup_push((void (*)(void *))pthread_mutex_unlock, mutexes);
    for (;;)
        pthread_cond_wait(&condition, mutexes);
    pthread_cleanup_pop(0);
}
static void *reader(void *unused)
{
    for (int i = 0; i < 100000; i++)
        pthread_rwlock_rdlock(&shared), pthread_rwlock_unlock(&shared);
    return unused;
}
int main(void)
{
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, sleeper, NULL);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    pthread_create(&thread, NULL, reader, NULL);
    for (int round = 0; round < 1000; round++) {
        for (int i = 0; i < 100; i++)
            pthread_mutex_lock(mutexes + i);
        if (round == 0)
            usleep(1000), reader(NULL);
        for (int i = 0; i < 100; i++)
            pthread_mutex_unlock(mutexes + (round % 2 ? i : 99 - i));
    }
    pthread_join(thread, NULL);
    puts(result == PTHREAD_CANCELED ? "fine" : "not cancelled");
}
END
    gcc -w -pthread alone.c -o alone
    record_locks ./alone
    assert_equal 'fine []' "$(<output) $(jq -c .resources locks)"
}
