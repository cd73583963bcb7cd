# shellcheck shell=bash
# Real programs under the wrappers.

# shellcheck source=marker_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/marker_lib.sh"

ALL=(--preload malloc --preload io --preload pthread)

# archive PROGRAM: runs jq on an array of the events in ./archive.
archive() {
    pmweave dump -a archive --json -x "$1" | jq -crs "map(select(.type != \"sample\")) | $2"
}

test_python_runs_unchanged() {
    cat >job.py <<'END'
import os, socket, subprocess, sys, threading
with open("made", "w") as file:
    file.write("x" * 1234)
try:
    open("missing")
except OSError as error:
    print(error.errno, oct(os.stat("made").st_mode))
server = socket.create_server(("127.0.0.1", 0))
thread = threading.Thread(target=lambda: server.accept()[0].sendall(b"hello"))
thread.start()
print(socket.create_connection(server.getsockname()).recv(5), len(bytearray(7654321)))
thread.join()
print(subprocess.run(["echo", "child"], capture_output=True).stdout)
sys.exit(3)
END
    local status=0 python=(/usr/bin/python3 -I job.py)
    "${python[@]}" >plain || true
    rm made
    pmweave record -q -o archive "${ALL[@]}" -- "${python[@]}" >wrapped || status=$?
    assert_equal 3 "$status"
    diff plain wrapped
    assert_equal '[["made",0],["missing",2]]' \
        "$(archive 'path == "made" || path == "missing"' 'map([.fields.path, .status])')"
    assert_equal 1 "$(archive 'name == "io.write" && bytes == 1234' length)"
    assert_equal '["127.0.0.1"]' "$(archive 'name == "io.connect" && port > 0' 'map(.fields.address)')"
    assert_equal 1 "$(archive 'name ~ "malloc.*" && size == 7654322' length)"
}

test_slapd_answers_searches() {
    start
    local port search
    port=$(free_port)
    search=(ldapsearch -x -LLL -H "ldap://127.0.0.1:$port" -b 'dc=example' '(cn=user7)')
    mkdir data
    cat >slapd.conf <<END
include $(unpacked /etc/ldap/schema/core.schema)
modulepath $(unpacked /usr/lib/ldap)
moduleload back_mdb
pidfile $PWD/slapd.pid
database mdb
suffix dc=example
directory $PWD/data
END
    {
        printf 'dn: dc=example\nobjectClass: dcObject\nobjectClass: organization\no: example\n\n'
        printf 'dn: cn=user%s,dc=example\nobjectClass: organizationalRole\n\n' {1..20}
    } | slapadd -f slapd.conf
    local preload=$WEAVE_PREFIX/lib/weave/preload
    # Without -d it detaches, as a daemon does.
    LD_PRELOAD="$preload/malloc.so $preload/io.so $preload/pthread.so" \
        slapd -f slapd.conf -h "ldap://127.0.0.1:$port"
    wait_until test -s slapd.pid
    at_exit kill "$(<slapd.pid)"
    for _ in {1..20}; do
        assert_contains "$("${search[@]}")" "dn: cn=user7,dc=example"
    done
    assert_contains "$(ctl list --pid "$(<slapd.pid)")" pthread.mutex
    settle
    (($(hits io.accept) >= 20 && $(hits io.read) >= 20 && $(hits malloc.free) > 1000))
    assert_equal 0 "$(metric weave.lost.total)"
}

test_a_wait_for_a_lock_is_a_span() {
    start
    cat >locks.c <<'END'
#include <pthread.h>
#include <stdio.h>
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *contend(void *unused) { pthread_mutex_lock(&mutex); return unused; }
int main(void)
{
    pthread_t thread;
    pthread_mutex_lock(&mutex);
    pthread_create(&thread, NULL, contend, NULL);
    getchar();
    pthread_mutex_unlock(&mutex);
    return pthread_join(thread, NULL);
}
END
    gcc -pthread locks.c -o locks
    mkfifo gate
    LD_PRELOAD=$WEAVE_PREFIX/lib/weave/preload/pthread.so ./locks <gate &
    exec {gate}>gate
    wait_until metric_is 1 weave.hits.running "$EUID:marker:pthread.mutex"
    exec {gate}>&-
    wait $!
    assert_equal '[["pthread.mutex",0,true]]' "$(events 'map(select(.name == "pthread.mutex") | [.name, .status, .fields.lock > 0])')"
}

test_a_wrapper_may_wrap_what_the_library_calls() {
    start '[rings]\nsize = 4M\n'
    cat >own.c <<'END'
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pcp/weave.h>
#define WRAP(function) \
    long function(long a, long b, long c, long d, long e, long f) \
    { \
        WEAVE_SCOPE("wrapped"); \
        return ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))(a, b, c, d, e, f); \
    }
WRAP(mmap) WRAP(madvise) WRAP(stat) WRAP(fstat) WRAP(fcntl) WRAP(getpid) WRAP(getresuid)
END
    printf '#include <pcp/weave.h>\n#include <sys/wait.h>\n#include <unistd.h>\nint main(void) {
        getpid(); fork(); for (int i = 0; i < 200000; i++) weave_mark("own"); wait(NULL); }' >main.c
    compile gcc -shared -fPIC own.c -o own.so
    compile gcc main.c -o main
    timeout -s KILL 60 env LD_PRELOAD="$PWD/own.so" ./main
    (ulimit -f 0 && exec timeout -s KILL 60 env LD_PRELOAD="$PWD/own.so" ./main)
    (($(accounted own) >= 800000 && $(hits wrapped) > 0))
}

test_wrappers_change_no_result() {
    start
    cat >results.c <<'END'
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static pthread_mutex_t mutex;
static void *die_holding(void *unused) { pthread_mutex_lock(&mutex); return unused; }
int main(void)
{
    dlopen("./missing.so", RTLD_NOW);
    fsync(-1);
    const char *why = dlerror();
    puts(why ? why : "no error");

    pthread_t thread;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &attributes);
    pthread_create(&thread, NULL, die_holding, NULL);
    pthread_join(thread, NULL);
    printf("%d\n", pthread_mutex_lock(&mutex) == EOWNERDEAD);
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < 2; i++)
        printf("%d\n", pthread_mutex_lock(&mutex) == ENOTRECOVERABLE);
}
END
    gcc -pthread results.c -o results -ldl
    local wrapper
    for wrapper in malloc io pthread; do
        assert_equal "$(./results)" \
            "$(timeout 60 env LD_PRELOAD="$WEAVE_PREFIX/lib/weave/preload/$wrapper.so" ./results)" "$wrapper"
    done
}

test_mpi_messages_and_collectives_are_matched() {
    command -v mpicc.openmpi >/dev/null || skip "needs Open MPI"
    cat >ranks.c <<'END'
#include <mpi.h>
#include <stdio.h>
int main(int count, char **words)
{
    int rank, in[2] = {0}, sum;
    MPI_Comm reversed;
    MPI_Request requests[2];
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    for (int i = 0; i < 5; i++) {
        if (rank == 0)
            MPI_Send(&i, 1, MPI_INT, 1, i % 2, MPI_COMM_WORLD);
        else
            MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(in + 1, 1, MPI_INT, MPI_ANY_SOURCE, 7, reversed, requests);
        MPI_Isend(&i, 1, MPI_INT, rank, 7, reversed, requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Send(in, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Allreduce(in + 1, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Barrier(reversed);
    if (rank == 1)
        printf("%d %d\n", in[0], sum);
    return MPI_Finalize();
}
END
    mpicc ranks.c -o ranks
    # Open MPI 5 uses loopback only where there is nothing else.
    local apart=()
    # shellcheck disable=SC2016 # for the inner shell
    unshare -n true && apart=(unshare -n sh -c 'ip link set lo up && exec "$@"' sh)
    assert_equal "4 8" "$(TMPDIR=$PWD "${apart[@]}" pmweave record -q -o archive --preload mpi -- \
        mpirun --allow-run-as-root \
        --oversubscribe -n 2 --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo \
        --mca plm_rsh_agent false ./ranks)"
    assert_equal '[15,[["mpi.sent","mpi.received",true]]]' \
        "$(archive 'tag >= 0' 'group_by(.fields | .send // .receive) | [length, (map(sort_by(.time) |
            map(.name) + [.[0].fields.peer == .[1].fields.rank]) | unique)]')"
    assert_equal '[["mpi.Allreduce",2],["mpi.Barrier",2],["mpi.Comm_split",2],["mpi.Finalize",2],["mpi.Init",2]]' \
        "$(archive 'collective ~ "*"' 'group_by(.fields.collective) | map([.[0].name, length]) | sort')"
}
