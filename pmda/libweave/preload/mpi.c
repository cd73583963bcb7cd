/*
 * Passes each MPI call to the back end (mpi/) that was built for the program's MPI, or without one
 * straight to that MPI. MPIs share the names of their functions, and no type or constant.
 */
#include "pmda/libweave/preload/wrap.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>

enum {
    NO_MPI = 1 /* every MPI's MPI_SUCCESS is 0 */
};

/* No call has more arguments, and each is an integer or a pointer. */
#define PARAMETERS \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l
typedef int mpi_function(PARAMETERS);

static void *back_end;

/* Like RTLD_NEXT, but it also sees libraries that were opened with RTLD_LOCAL, as Python's are. */
static void *find_in_mpi(const char *name)
{
    struct link_map *library = NULL;
    void *function = dlsym(RTLD_NEXT, name);

    if (!function)
        dladdr1(&back_end, &(Dl_info){0}, (void **)&library, RTLD_DL_LINKMAP);
    while (!function && library && (library = library->l_next)) {
        void *handle = dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
        function = handle ? dlsym(handle, name) : NULL;
        if (handle && !function)
            dlclose(handle);
    }
    return function;
}

static void open_back_end(void)
{
    char path[PATH_MAX];
    Dl_info self, mpi;

    if (!is_sanitized() && dladdr(&back_end, &self) && dladdr(find_in_mpi("MPI_Init"), &mpi)) {
        snprintf(path, sizeof path, "%.*smpi/%s", (int)(basename(self.dli_fname) - self.dli_fname),
                 self.dli_fname, basename(mpi.dli_fname));
        back_end = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    if (!back_end)
        weave_lost_(-1);
}

static mpi_function *find_function(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, open_back_end);
    return back_end ? dlsym(back_end, name) : find_in_mpi(name);
}

#define PASS(name) \
    WRAPPER mpi_function MPI_##name; \
    int MPI_##name(PARAMETERS) \
    { \
        static mpi_function *_Atomic next; \
        if (!next) \
            next = find_function("MPI_" #name); \
        return next ? next(a, b, c, d, e, f, g, h, i, j, k, l) : NO_MPI; \
    }

/* clang-format off */
PASS(Init) PASS(Init_thread) PASS(Finalize)
PASS(Send) PASS(Ssend) PASS(Bsend) PASS(Rsend) PASS(Isend) PASS(Issend) PASS(Ibsend) PASS(Irsend)
PASS(Recv) PASS(Irecv) PASS(Sendrecv) PASS(Sendrecv_replace) PASS(Probe) PASS(Mprobe) PASS(Improbe)
PASS(Send_init) PASS(Ssend_init) PASS(Bsend_init) PASS(Rsend_init) PASS(Recv_init)
PASS(Start) PASS(Startall) PASS(Request_free)
PASS(Wait) PASS(Waitall) PASS(Waitany) PASS(Waitsome)
PASS(Test) PASS(Testall) PASS(Testany) PASS(Testsome)
PASS(Barrier) PASS(Bcast) PASS(Reduce) PASS(Allreduce) PASS(Scan)
PASS(Gather) PASS(Scatter) PASS(Allgather) PASS(Alltoall)
PASS(Gatherv) PASS(Scatterv) PASS(Allgatherv) PASS(Alltoallv)
PASS(Comm_dup) PASS(Comm_split) PASS(Comm_split_type) PASS(Comm_create)
PASS(Cart_create) PASS(Cart_sub)
    /* clang-format on */
