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

static void *find_in_mpi(const char *name)
{
    return find_loaded(name, "");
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

/* The back end's function `name`, or without a back end MPI's function `otherwise`. */
static mpi_function *find_traced(const char *name, const char *otherwise)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, open_back_end);
    return back_end ? dlsym(back_end, name) : find_in_mpi(otherwise);
}

static bool is_in_fortran_binding(void *address)
{
    static const char *const bindings[] = {"libmpi_mpifh", "libmpi_usempi", "libmpifort",
                                           "libmpichfort"};
    struct dl_find_object object;

    if (_dl_find_object(address, &object) != 0)
        return false;
    for (size_t i = 0; i < sizeof bindings / sizeof *bindings; i++)
        if (strncmp(basename(object.dlfo_link_map->l_name), bindings[i], strlen(bindings[i])) == 0)
            return true;
    return false;
}

/* One for calls that are not traced, and one for those that are. */
struct mpi_route {
    void *_Atomic caller; /* the last */
    mpi_function *_Atomic function;
};

/* An MPI's Fortran bindings convert the arguments, and call its C functions by their PMPI names. So
 * those calls are the program's, and are traced. MPI's own, and the back end's, are not. */
static mpi_function *route(struct mpi_route routes[2], const char *name, void *caller)
{
    bool is_traced =
        caller != routes[0].caller && (caller == routes[1].caller || is_in_fortran_binding(caller));
    struct mpi_route *own = &routes[is_traced];

    if (own->caller != caller)
        own->caller = caller;
    if (!own->function)
        own->function = is_traced ? find_traced(name + 1, name) : find_in_mpi(name);
    return own->function;
}

#define PASS(name) \
    WRAPPER mpi_function MPI_##name, PMPI_##name; \
    ONLY_AS(MPI_##name, "WEAVE_FIRST"); \
    ONLY_AS(PMPI_##name, "WEAVE_FIRST"); \
    int MPI_##name(PARAMETERS) \
    { \
        static mpi_function *_Atomic next; \
        if (!next) \
            next = find_traced("MPI_" #name, "MPI_" #name); \
        return next ? next(a, b, c, d, e, f, g, h, i, j, k, l) : NO_MPI; \
    } \
    int PMPI_##name(PARAMETERS) \
    { \
        static struct mpi_route routes[2]; \
        mpi_function *next = route(routes, "PMPI_" #name, __builtin_return_address(0)); \
        return next ? next(a, b, c, d, e, f, g, h, i, j, k, l) : NO_MPI; \
    }
#define BOTH(blocking, nonblocking) PASS(blocking) PASS(nonblocking)

/* clang-format off */
BOTH(Send, Isend) BOTH(Ssend, Issend) BOTH(Bsend, Ibsend) BOTH(Rsend, Irsend) BOTH(Recv, Irecv)
PASS(Sendrecv) PASS(Sendrecv_replace) BOTH(Probe, Iprobe) BOTH(Mprobe, Improbe) PASS(Mrecv)
PASS(Send_init) PASS(Ssend_init) PASS(Bsend_init) PASS(Rsend_init) PASS(Recv_init)
PASS(Start) PASS(Startall) PASS(Cancel) PASS(Request_free)
BOTH(Wait, Test) BOTH(Waitall, Testall) BOTH(Waitany, Testany) BOTH(Waitsome, Testsome)

PASS(Init) PASS(Init_thread) PASS(Finalize) PASS(Comm_free) PASS(Comm_disconnect)
BOTH(Comm_dup, Comm_idup) PASS(Comm_dup_with_info) PASS(Comm_split) PASS(Comm_split_type)
PASS(Comm_create) PASS(Comm_create_group) PASS(Intercomm_create) PASS(Intercomm_merge)
PASS(Cart_create) PASS(Cart_sub) PASS(Graph_create)
PASS(Dist_graph_create) PASS(Dist_graph_create_adjacent)

BOTH(Barrier, Ibarrier) BOTH(Bcast, Ibcast) BOTH(Reduce, Ireduce) BOTH(Allreduce, Iallreduce)
BOTH(Scan, Iscan) BOTH(Exscan, Iexscan)
BOTH(Reduce_scatter, Ireduce_scatter) BOTH(Reduce_scatter_block, Ireduce_scatter_block)
BOTH(Gather, Igather) BOTH(Gatherv, Igatherv) BOTH(Scatter, Iscatter) BOTH(Scatterv, Iscatterv)
BOTH(Allgather, Iallgather) BOTH(Allgatherv, Iallgatherv)
BOTH(Alltoall, Ialltoall) BOTH(Alltoallv, Ialltoallv) BOTH(Alltoallw, Ialltoallw)
BOTH(Neighbor_allgather, Ineighbor_allgather) BOTH(Neighbor_allgatherv, Ineighbor_allgatherv)
BOTH(Neighbor_alltoall, Ineighbor_alltoall) BOTH(Neighbor_alltoallv, Ineighbor_alltoallv)
BOTH(Neighbor_alltoallw, Ineighbor_alltoallw)
    /* clang-format on */
