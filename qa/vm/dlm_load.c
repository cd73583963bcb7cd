/*
 * Takes real locks in a lockspace of one node, doing for the kernel what dlm_controld would:
 * A gets EX; B is refused PR; B waits for PR until A lets go; B converts to EX and lets go.
 */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <libdlm.h>

#define CLUSTER "/sys/kernel/config/dlm/cluster"
#define SPACE "weave"
#define RESOURCE "orders"

struct lock {
    struct dlm_lksb status;
    int answers, blocks;
};

static dlm_lshandle_t space;

static void require(int condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "dlm_load: %s: %s\n", what, strerror(errno));
        exit(1);
    }
}

static void put_bytes(const char *path, const void *data, size_t size)
{
    int file = open(path, O_WRONLY);

    require(file >= 0 && write(file, data, size) == (ssize_t)size, path);
    close(file);
}

static void put(const char *path, const char *text)
{
    put_bytes(path, text, strlen(text));
}

static void make_directory(const char *path)
{
    require(mkdir(path, 0755) == 0, path);
}

static void configure_cluster(void)
{
    struct sockaddr_storage address = {0};
    struct sockaddr_in loopback = {.sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    memcpy(&address, &loopback, sizeof loopback);
    make_directory(CLUSTER);
    put(CLUSTER "/cluster_name", "test");
    make_directory(CLUSTER "/comms/1");
    put(CLUSTER "/comms/1/nodeid", "1");
    put_bytes(CLUSTER "/comms/1/addr", &address, sizeof address);
    put(CLUSTER "/comms/1/local", "1");
    make_directory(CLUSTER "/spaces/" SPACE);
    make_directory(CLUSTER "/spaces/" SPACE "/nodes/1");
    put(CLUSTER "/spaces/" SPACE "/nodes/1/nodeid", "1");

    make_directory("/dev/misc");
    require(symlink("../dlm-control", "/dev/misc/dlm-control") == 0 &&
                symlink("../dlm_" SPACE, "/dev/misc/dlm_" SPACE) == 0,
            "/dev/misc");
    require(open("/dev/dlm-monitor", O_RDONLY) >= 0, "/dev/dlm-monitor");
}

/* The making of a lockspace blocks until this is done. */
static void *admit_node(void *unused)
{
    while (access("/sys/kernel/dlm/" SPACE "/event_done", W_OK) != 0)
        usleep(10000);
    put("/sys/kernel/dlm/" SPACE "/id", "7");
    put("/sys/kernel/dlm/" SPACE "/control", "1");
    put("/sys/kernel/dlm/" SPACE "/event_done", "0");
    return unused;
}

static void note_answer(void *lock)
{
    ((struct lock *)lock)->answers++;
}

static void note_block(void *lock)
{
    ((struct lock *)lock)->blocks++;
}

static void await(int *count)
{
    while (*count == 0) {
        usleep(1000);
        dlm_dispatch(dlm_ls_get_fd(space));
    }
    --*count;
}

static void request(struct lock *lock, uint32_t mode, uint32_t flags)
{
    require(dlm_ls_lock(space, mode, &lock->status, flags, RESOURCE, strlen(RESOURCE), 0,
                        note_answer, lock, note_block, NULL) == 0,
            "dlm_ls_lock");
}

static void expect(struct lock *lock, int status)
{
    await(&lock->answers);
    errno = lock->status.sb_status;
    require(lock->status.sb_status == status, "unexpected answer");
}

static void release(struct lock *lock)
{
    require(dlm_ls_unlock(space, lock->status.sb_lkid, 0, &lock->status, lock) == 0,
            "dlm_ls_unlock");
    expect(lock, EUNLOCK);
}

int main(void)
{
    struct lock a = {0}, b = {0};
    pthread_t admitter;

    alarm(120); /* so that a lost answer fails here, and not at the test's time limit */
    configure_cluster();
    require((errno = pthread_create(&admitter, NULL, admit_node, NULL)) == 0, "pthread_create");
    require((space = dlm_create_lockspace(SPACE, 0600)) != NULL, "dlm_create_lockspace");
    pthread_join(admitter, NULL);

    request(&a, LKM_EXMODE, 0);
    expect(&a, 0);
    request(&b, LKM_PRMODE, LKF_NOQUEUE);
    expect(&b, EAGAIN);
    request(&b, LKM_PRMODE, 0);
    await(&a.blocks);
    usleep(100000);
    release(&a);
    expect(&b, 0);
    request(&b, LKM_EXMODE, LKF_CONVERT);
    expect(&b, 0);
    release(&b);
    return 0;
}
