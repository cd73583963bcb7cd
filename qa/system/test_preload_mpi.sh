# shellcheck shell=bash disable=SC2016
# The mpi wrapper under Open MPI and MPICH.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

readonly BACK_ENDS=lib/weave/preload/mpi

# two_ranks MPI PROGRAM...: records it into ./archive.
two_ranks() {
    local apart=() launch=(mpirun.mpich -launcher fork -hosts 127.0.0.1 -iface lo)
    [[ $1 == mpich ]] || launch=(mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ob1
        --mca btl 'self,vader' --mca oob_tcp_if_include lo --mca plm_rsh_agent false)
    # Open MPI 5 uses loopback only where there is nothing else.
    if unshare -n true; then apart=(unshare -n sh -c 'ip link set lo up && exec "$@"' sh); fi
    UCX_TLS=self,sm TMPDIR=$PWD "${apart[@]}" pmweave record -q -f -o archive --preload mpi -- \
        "${launch[@]}" -n 2 "${@:2}"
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
        send(WORLD), send(WORLD), send(WORLD), send(WORLD), send(WORLD);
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
    }
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, twin);
    if (rank == 1)
        printf("sum %d\n", sum);
    return MPI_Finalize();
}
/* As Open MPI's Fortran does, with an argument it goes round the wrapper to start. */
int main(int count, char **words) { return (count > 1 ? PMPI_Init : MPI_Init)(NULL, NULL) || run(); }
int from_python(void) { return MPI_Init(NULL, NULL) || run(); }
END
}

assert_pairs_are_right() {
    assert_equal '[1,2,3,4,5,7,8,9,10,11,12,13,14,16]' "$(of_ranks 'map(select(.fields.tag == 0).fields) |
        group_by(.send // .receive) | map(select(length == 2 and .[0].bytes == .[1].bytes and
            .[0].rank + .[1].rank == 1)[0].bytes) - [15] | sort')" "$1"
    assert_equal '[[0,1]]' "$(of_ranks 'map(select(.name == "mpi.Allreduce").fields) |
        group_by(.collective) | map(map(.rank) | sort)')" "$1"
}

check_mpi() {
    command -v "mpicc.$1" >/dev/null || skip "needs $1"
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

test_the_wrapper_passes_on_all_that_a_back_end_defines() {
    local back_end
    [[ -d $WEAVE_PREFIX/$BACK_ENDS ]] || skip "built without any MPI"
    for back_end in "$WEAVE_PREFIX/$BACK_ENDS"/*; do
        assert_equal "$(nm -D --defined-only "$WEAVE_PREFIX/$BACK_ENDS.so" | grep -o ' T MPI_.*')" \
            "$(nm -D --defined-only "$back_end" | grep -o ' T MPI_.*')"
    done
}
