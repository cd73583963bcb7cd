# shellcheck shell=bash disable=SC2016
# The mpi wrapper under Open MPI and MPICH.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

readonly BACK_ENDS=lib/weave/preload/mpi

# run_ranks COUNT MPI PROGRAM...: records it into ./archive.
run_ranks() {
    local apart=() launch=(mpirun.mpich -launcher fork -hosts 127.0.0.1 -iface lo)
    [[ $2 == mpich ]] || launch=(mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ob1
        --mca btl 'self,vader' --mca oob_tcp_if_include lo --mca plm_rsh_agent false)
    # Open MPI 5 uses loopback only where there is nothing else.
    if unshare -n true; then apart=(unshare -n sh -c 'ip link set lo up && exec "$@"' sh); fi
    UCX_TLS=self,sm TMPDIR=$PWD "${apart[@]}" pmweave record -q -f -o archive --preload mpi -- \
        "${launch[@]}" -n "$1" "${@:3}"
}

two_ranks() {
    run_ranks 2 "$@"
}

need_mpi() {
    command -v "mpicc.$1" >/dev/null || skip "needs $1"
}

of_ranks() {
    pmweave dump -a archive --json | jq -cs "$1"
}

# Each message has a size of its own, so a wrong pair shows.
write_program() {
    cat >ranks.c <<'END'
#include <mpi.h>
#include <stdio.h>
#define WORLD MPI_COMM_WORLD
static char data[8][64];
static int size;
static void send(MPI_Comm comm) { MPI_Send(data, ++size, MPI_CHAR, 1, 0, comm); }
static void receive(MPI_Comm comm) { MPI_Recv(data[7], 64, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE); }
static void post(int i, int from, MPI_Request *request)
{
    MPI_Irecv(data[i], 64, MPI_CHAR, from, 0, WORLD, request + i);
}
int run(void)
{
    int rank, sum;
    MPI_Comm twin;
    MPI_Message message;
    MPI_Request r[3];
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_dup(WORLD, &twin);
    if (rank == 0) {
        for (int i = 0; i < 7; i++)
            send(WORLD);
        send(twin), send(WORLD);
        for (int i = 0; i < 2; i++) {
            MPI_Send_init(data, ++size, MPI_CHAR, 1, 0, WORLD, r);
            MPI_Start(r), MPI_Wait(r, MPI_STATUS_IGNORE), MPI_Request_free(r);
        }
        for (int i = 0; i < 9; i++)
            send(WORLD);
        MPI_Barrier(WORLD);
        send(WORLD), send(WORLD), send(WORLD);
    } else {
        post(0, 0, r), post(1, MPI_ANY_SOURCE, r), post(2, 0, r); /* completed backwards */
        for (int i = 2; i >= 0; i--)
            MPI_Wait(r + i, MPI_STATUS_IGNORE);
        post(1, MPI_ANY_SOURCE, r), post(0, MPI_ANY_SOURCE, r);
        MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
        post(0, 0, r), MPI_Request_free(r), receive(WORLD); /* 6 bytes go unseen */
        receive(WORLD), receive(twin);
        MPI_Recv_init(data, 64, MPI_CHAR, 0, 0, WORLD, r);
        for (int i = 0; i < 3; i++)
            MPI_Startall(1, r), MPI_Wait(r, MPI_STATUS_IGNORE);
        MPI_Wait(r, MPI_STATUS_IGNORE), MPI_Request_free(r);
        MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(data, 64, MPI_CHAR, &message, MPI_STATUS_IGNORE);
        receive(WORLD);
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Recv(data, 1, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE); /* 15 bytes are too many */
        receive(WORLD);
        MPI_Irecv(data, 1, MPI_CHAR, 0, 0, WORLD, r), post(1, 0, r); /* and so are 17 */
        MPI_Waitall(2, r, MPI_STATUSES_IGNORE), MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
        MPI_Irecv(data, 1, MPI_CHAR, 0, 0, WORLD, r), MPI_Wait(r, MPI_STATUS_IGNORE); /* and 19 */
        receive(WORLD);
        post(0, 0, r), MPI_Cancel(r), MPI_Barrier(WORLD); /* it gets nothing */
        post(1, MPI_ANY_SOURCE, r), receive(WORLD);       /* these get 21 and 22 */
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE), receive(WORLD);
        MPI_Wait(r + 1, MPI_STATUS_IGNORE), MPI_Wait(r, MPI_STATUS_IGNORE);
    }
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, twin);
    if (rank == 1)
        printf("sum %d\n", sum);
    return MPI_Finalize();
}
/* With an argument it goes round the wrapper to start. */
int main(int count, char **words) { return (count > 1 ? PMPI_Init : MPI_Init)(NULL, NULL) || run(); }
int from_python(void) { return MPI_Init(NULL, NULL) || run(); }
END
}

assert_pairs_are_right() {
    assert_equal '[1,2,3,4,5,7,8,9,10,11,12,13,14,16,18,20,21,22,23]' "$(of_ranks 'map(select(.fields.tag == 0).fields) |
        group_by(.send // .receive) | map(select(length == 2 and .[0].bytes == .[1].bytes and
            .[0].rank + .[1].rank == 1)[0].bytes) - [15, 17, 19] | sort')" "$1"
    assert_equal '[[0,1]]' "$(of_ranks 'map(select(.name == "mpi.Allreduce").fields) |
        group_by(.collective) | map(map(.rank) | sort)')" "$1"
}

check_mpi() {
    need_mpi "$1"
    write_program
    "mpicc.$1" -w ranks.c -o ranks
    assert_equal 'sum 1' "$(two_ranks "$1" ./ranks)"
    assert_pairs_are_right "from C"
    assert_equal 'sum 1' "$(two_ranks "$1" ./ranks unseen)"
    assert_pairs_are_right "started unseen"

    "mpicc.$1" -w -shared -fPIC ranks.c -o ranks.so
    local python=(/usr/bin/python3 -c 'import ctypes; exit(ctypes.CDLL("./ranks.so").from_python())')
    assert_equal 'sum 1' "$(two_ranks "$1" "${python[@]}")"
    assert_pairs_are_right "from Python"

    rm -r "${WEAVE_PREFIX:?}/$BACK_ENDS"
    assert_equal 'sum 1' "$(two_ranks "$1" ./ranks)"
    assert_equal '[true,false]' "$(of_ranks '[any(.type == "loss"), any(.name == "mpi.Init")]')"
    assert_equal 'sum 1' "$(two_ranks "$1" "${python[@]}")"
}

test_open_mpi() {
    check_mpi openmpi
}

test_mpich() {
    check_mpi mpich
}

# Rank 1 is late with a message for rank 0, and then rank 2 for a collective call. Each sleeps only
# when all the others are inside their calls, which their timers tell from the current span.
write_late_program() {
    cat >late.c <<'END'
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#define WORLD MPI_COMM_WORLD
static char *(*get_span)(char *), outside[56], flag[32];
static volatile int is_waiting;
static int rank;
static void tick(int signal)
{
    char span[56];
    if (is_waiting && get_span(span) && strcmp(span, outside))
        is_waiting = close(creat(flag, 0644));
}
static void late(int late_rank)
{
    for (int other = 0; other < 4; other++) {
        sprintf(flag, "%d.waits.for.%d", rank == late_rank ? other : rank, late_rank);
        while (rank == late_rank && other != rank && access(flag, F_OK))
            usleep(1000);
    }
    is_waiting = rank != late_rank;
    ualarm(is_waiting * 2000, 2000);
    if (rank == late_rank)
        usleep(100000);
}
int main(void)
{
    char data[1000];
    int sum;
    MPI_Comm half;
    MPI_Request request;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    (get_span = dlsym(RTLD_DEFAULT, "weave_get_traceparent"))(outside);
    signal(SIGALRM, tick);
    late(1);
    if (rank == 1)
        MPI_Send(data, 1000, MPI_CHAR, 0, 0, WORLD);
    if (rank == 0) {
        MPI_Probe(1, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(data, 1000, MPI_CHAR, 1, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    if (rank == 2)
        late(2);
    MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank != 2)
        late(2);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    ualarm(0, 0);
    if (rank == 3)
        printf("sum %d\n", sum);
    return MPI_Finalize();
}
END
}

test_the_late_ranks_are_the_causes() {
    need_mpi openmpi
    write_late_program
    mpicc.openmpi late.c -o late
    assert_equal 'sum 6' "$(run_ranks 4 openmpi ./late)"
    assert_equal '["mpi.Comm_split 2","mpi.Comm_split 3","mpi.Probe 0","mpi.Wait 0","mpi.Wait 1","mpi.Wait 3"]' \
        "$(of_ranks 'map(select(.duration_ns >= 1e8) | "\(.name) \(.fields.rank)") as $long |
            ["mpi.Comm_split \(2, 3)", "mpi.Probe 0", "mpi.Wait \(0, 1, 3)"] | map(select(IN($long[])))')"
    assert_equal '[[0,1,2,3]]' "$(of_ranks 'map(select(.name == "mpi.Iallreduce").fields) |
        group_by(.collective) | map(map(.rank) | sort)')"

    pmweave report -a archive --json >found
    assert_equal '[[true,true,true,true],[true,true],[[1,0,1,1000]]]' "$(jq -c '.ranks | [
        [.[0, 3].waiting_ns >= 2e8, .[1, 2].waiting_ns >= 1e8],
        [.[1, 2] | .delaying_ns >= 3e8 and .computing_ns >= 1e8],
        map([.rank] + (.sent[] | [.to, .messages, .bytes]))]' found)" "$(<found)"
    # The ends of each 100 ms sleep are sampled.
    assert_equal '[true,true]' "$(jq -c '[.causes | map(select(.name == "late")) | (1, 2) as $rank |
        map(select(.rank == $rank).critical_ns) | add >= 5e7]' found)" "$(<found)"
    pmweave report -a archive >found
    assert_contains "$(<found)" 'made others wait'
    assert_contains "$(tr -s ' ' <found)" ' 1 0 1 1'
}

# Each communicator has the same two members, and the receives are in the opposite order.
test_communicators_are_told_apart() {
    need_mpi mpich
    cat >twins.c <<'END'
#include <mpi.h>
#define WORLD MPI_COMM_WORLD
int main(void)
{
    int rank, other, is_done = 0;
    char data[8][8];
    MPI_Comm comms[7] = {WORLD};
    MPI_Group group;
    MPI_Request r[7];
    MPI_Init_thread(0, 0, MPI_THREAD_MULTIPLE, &other);
    MPI_Comm_rank(WORLD, &rank);
    other = !rank;
    MPI_Comm_group(WORLD, &group);
    MPI_Comm_idup(WORLD, comms + 1, r), MPI_Comm_idup(WORLD, comms + 2, r + 1);
    MPI_Wait(r + rank, MPI_STATUS_IGNORE);
    while (!is_done)
        MPI_Test(r + other, &is_done, MPI_STATUS_IGNORE);
    MPI_Comm_create_group(WORLD, group, 0, comms + 3);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &other, MPI_UNWEIGHTED, 1, &other, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, comms + 4);
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, other, 9, comms + 5);
    MPI_Intercomm_merge(comms[5], rank, comms + 6);
    for (int i = 0; i < 7; i++) {
        if (rank == 0)
            MPI_Isend(data[i], i + 1, MPI_CHAR, i != 5, 0, comms[i], r + i);
        else
            MPI_Irecv(data[i], 8, MPI_CHAR, 0, 0, comms[6 - i], r + i);
    }
    MPI_Waitall(7, r, MPI_STATUSES_IGNORE);
    MPI_Neighbor_allgather(data[0], 1, MPI_CHAR, data[1], 1, MPI_CHAR, comms[4]);
    return MPI_Finalize();
}
END
    mpicc.mpich -w twins.c -o twins
    two_ranks mpich ./twins
    assert_equal '[[1,1],[2,2],[3,3],[4,4],[5,5],[6,6],[7,7]]' "$(of_ranks 'map(select(.fields.tag == 0).fields) |
        group_by(.send // .receive) | map(map(.bytes)) | sort')"
    assert_equal '[9,[[0,1]]]' "$(of_ranks 'map(select(.type == "span" and .fields.collective).fields) |
        group_by(.collective) | [length, (map(map(.rank) | sort) | unique)]')"
}

# fortran_part NAME USE INCLUDE REQUEST: a subroutine with one of MPI's three interfaces.
fortran_part() {
    cat <<END
subroutine $1(bytes)
  $2
  implicit none
  $3
  $4 :: request
  integer :: bytes, rank, total, error
  character :: data(8)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 0) then
    call MPI_Send(data, bytes, MPI_CHARACTER, 1, 0, MPI_COMM_WORLD, error)
  else
    call MPI_Irecv(data, 8, MPI_CHARACTER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  end if
  total = rank + bytes
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  if (rank == 1) print '(i0)', total
end subroutine
END
}

check_fortran() {
    need_mpi "$1"
    command -v gfortran >/dev/null || skip "needs gfortran"
    {
        fortran_part with_header '' "include 'mpif.h'" integer
        fortran_part with_module 'use mpi' '' integer
        fortran_part with_f08 'use mpi_f08' '' 'type(MPI_Request)'
        printf '%s\n' 'use mpi_f08' 'call MPI_Init()' 'call with_header(1)' 'call with_module(2)' \
            'call with_f08(3)' 'call MPI_Finalize()' end
    } >ranks.f90
    "mpif90.$1" -w -fallow-argument-mismatch ranks.f90 -o ranks
    assert_equal '3 5 7' "$(two_ranks "$1" ./ranks | xargs)"
    assert_equal 'Init Send Allreduce Send Allreduce Send Allreduce Finalize,Init Irecv Wait Allreduce Irecv Wait Allreduce Irecv Wait Allreduce Finalize' \
        "$(of_ranks 'map(select(.type == "span" and (.name | startswith("mpi.")))) | group_by(.fields.rank) |
            map(sort_by(.time) | map(.name[4:]) | join(" ")) | join(",")' | tr -d '"')"
    assert_equal '[[[0,1],[1,1]],[[0,2],[1,2]],[[0,3],[1,3]]]' "$(of_ranks 'map(select(.fields.tag == 0).fields) |
        group_by(.send // .receive) | map(map([.rank, .bytes]) | sort)')"
}

test_fortran_with_open_mpi() {
    check_fortran openmpi
}

test_fortran_with_mpich() {
    check_fortran mpich
}

test_the_wrapper_passes_on_all_that_a_back_end_defines() {
    local back_end
    [[ -d $WEAVE_PREFIX/$BACK_ENDS ]] || skip "built without any MPI"
    for back_end in "$WEAVE_PREFIX/$BACK_ENDS"/*; do
        assert_equal "$(nm -D --defined-only "$WEAVE_PREFIX/$BACK_ENDS.so" | grep -o ' T MPI_[^@]*')" \
            "$(nm -D --defined-only "$back_end" | grep -o ' T MPI_[^@]*')"
    done
}
