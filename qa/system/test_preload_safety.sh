# shellcheck shell=bash disable=SC2016
# Programs in which a wrapper must hold back: they run as they do untraced, and a loss is reported.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

readonly WRAPPERS=(io malloc pthread mpi)

# wrapped WRAPPER COMMAND...: records it into ./archive.
wrapped() {
    pmweave record -q -f -o archive --preload "$1" -- "${@:2}"
}

# in_archive PROGRAM: runs jq on an array of its events.
in_archive() {
    pmweave dump -a archive --json | jq -cs "$1"
}

assert_loss_is_reported() {
    assert_equal true "$(dump archive | matching -F loss | jq -s 'any(.type == "loss")')" "a loss, $1"
}

# The library's constructor runs before those of the wrappers.
test_a_program_without_mpi_or_libside_finds_neither() {
    cat >look.c <<'END'
#include <dlfcn.h>
#include <stdio.h>
int MPI_Init(void) __attribute__((weak)), PMPI_Send(void) __attribute__((weak));
int side_call(void) __attribute__((weak));
static int (*volatile stored)(void) = MPI_Init;
__attribute__((constructor)) static void look(void)
{
    printf("%d%d%d%d%d", !!dlerror(), !!MPI_Init, !!PMPI_Send, !!side_call, !!stored);
    printf("%d%d ", !!dlsym(RTLD_DEFAULT, "MPI_Init"), !!dlsym(RTLD_DEFAULT, "side_call"));
    dlerror();
}
END
    local flags wrappers=$WEAVE_PREFIX/lib/weave/preload
    wrappers="$wrappers/mpi.so $wrappers/side.so"
    gcc -shared -fPIC -Wl,-z,now look.c -o liblook.so
    gcc -c -fPIC look.c
    gcc -c -x c - -o main.o <<<'int main(void) { return 0; }'
    for flags in -Wl,-z,norelro -no-pie -fsanitize=address -pie; do
        gcc "$flags" main.o look.o -o program -Wl,--no-as-needed "$PWD/liblook.so"
        assert_equal '0000000 0000000 ' "$(LD_PRELOAD=$wrappers ./program 2>&1)" "$flags"
    done
    gcc -shared -x c - -o libstand_in.so <<<'int MPI_Init(void) { return 0; }'
    assert_equal '0100110 0100110 ' "$(LD_PRELOAD="$wrappers $PWD/libstand_in.so" ./program 2>&1)"

    gcc -x c - -o opener <<<'#include <dlfcn.h>
        int main(int count, char **words) { return !dlopen(words[1], RTLD_NOW | RTLD_LOCAL); }'
    assert_equal '0000000 ' "$(LD_PRELOAD=$wrappers ./opener ./liblook.so 2>&1)" "opened later"
    gcc -shared -o libboth.so -Wl,--no-as-needed "$PWD"/lib{look,stand_in}.so
    assert_equal '0100110 ' "$(LD_PRELOAD=$wrappers ./opener ./libboth.so 2>&1)" "opened with MPI"
    gcc -pg main.o -o profiled
    LD_PRELOAD=$wrappers ./profiled
    test -s gmon.out
}

test_an_openssh_login() {
    need_root "for the /run and the accounts that sshd needs"
    unshare -nm true || skip "cannot make namespaces"
    ssh-keygen -q -t ed25519 -N '' -f host_key
    ssh-keygen -q -t ed25519 -N '' -f user_key
    printf '%s\n' "HostKey $PWD/host_key" "AuthorizedKeysFile $PWD/user_key.pub" 'StrictModes no' >sshd_config
    printf '%s\n' "root:*:0:0::$PWD:/bin/sh" 'sshd:*:990:65534::/run/sshd:/bin/false' >accounts
    echo "far $(<host_key.pub)" >known_hosts
    cat >login.sh <<END
mount -t tmpfs none /run && mkdir -m 755 /run/sshd && mount --bind accounts /etc/passwd
ssh -n -F none -i user_key -o BatchMode=yes -o UserKnownHostsFile=known_hosts \
    -o ProxyCommand='$(command -v sshd) -i -f $PWD/sshd_config -E $PWD/sshd.log' far echo welcome
END
    for wrapper in "${WRAPPERS[@]}"; do
        assert_equal welcome "$(wrapped "$wrapper" unshare -nm sh login.sh)" "$wrapper"
    done
}

test_a_filter_that_kills_for_any_other_call() {
    cat >sandbox.c <<'END'
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)
int main(int count, char **words)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), ALLOW(SYS_write),
        ALLOW(SYS_exit), ALLOW(SYS_clock_gettime), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    void *volatile memory = malloc(1);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (*words[1] == 'p' ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
        : *words[1] == 's' ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)
                           : prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT))
        return 77;
    for (int i = 0; i < 100000; i++) {
        free(memory);
        memory = malloc(1);
        write(1, "", 0);
    }
    syscall(SYS_exit, write(1, "fine", 4) != 4);
}
END
    gcc sandbox.c -o sandbox
    ./sandbox p >/dev/null || skip "cannot install a seccomp filter"
    for wrapper in io malloc; do
        for way in prctl seccomp mode1; do
            ./sandbox "$way" >/dev/null || continue # no strict mode within another filter
            assert_equal fine "$(wrapped "$wrapper" ./sandbox "$way")" "$wrapper, $way"
            assert_loss_is_reported "$wrapper, $way"
        done
    done
}

test_a_program_that_a_sandbox_runs_has_no_wrapper() {
    cat >launch.c <<'END'
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>
int main(int count, char **words)
{
    struct sock_filter allow = BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow});
    return execvp(words[1], words + 1);
}
END
    gcc launch.c -o launch
    assert_contains "$(wrapped io cat /proc/self/maps)" io.so
    assert_lacks "$(wrapped io ./launch cat /proc/self/maps 2>&1)" io.so
    assert_loss_is_reported "after the exec"
}

test_a_user_who_cannot_read_the_wrapper_sees_no_complaint() {
    need_root "to act as another user"
    mkdir -m 700 home && cp -a "$WEAVE_PREFIX" home/weave
    assert_equal fine "$(home/weave/bin/pmweave record -q -o archive --preload io -- \
        sh -c 'exec setpriv --reuid 4000 --regid 4000 --clear-groups /bin/echo fine 2>&1')"
    assert_loss_is_reported "as that user"
}

test_programs_with_sanitizers() {
    cat >threads.c <<'END'
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int total;
static void *work(void *unused)
{
    for (int i = 0; i < 1000; i++) {
        void *volatile memory = calloc(1, 9);
        pthread_mutex_lock(&mutex);
        total += write(1, "", 0) + 1;
        pthread_mutex_unlock(&mutex);
        free(memory);
    }
    return unused;
}
int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, work(NULL));
    return write(1, "fine", 4) != 4 || total != 2000;
}
END
    local options
    for options in address thread leak 'address -static-libasan' 'thread -static-libtsan'; do
        # shellcheck disable=SC2086
        gcc -pthread -fsanitize=$options threads.c -o threads
        ./threads >/dev/null || skip "-fsanitize=$options does not work here"
        for wrapper in "${WRAPPERS[@]}"; do
            assert_equal fine "$(LD_PRELOAD=$WEAVE_PREFIX/lib/weave/preload/$wrapper.so ./threads 2>&1)"
        done
        assert_equal fine "$(pmweave record -q -f -o archive --preload io --preload malloc \
            --preload pthread sh -c './threads 2>&1')" "$options"
        assert_equal true "$(in_archive 'any(.type == "loss" or .name == "io.write")')" "$options"
    done
}

test_a_program_that_locks_its_memory() {
    gcc -x c - -o locks <<'END'
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    unsigned long pages;
    if (fscanf(fopen("/proc/self/statm", "r"), "%lu", &pages) != 1)
        return 2;
    if (argc == 1)
        return printf("%lu\n", pages * getpagesize()) < 0;
    return write(1, "", 0) || (!geteuid() && seteuid(4201)) || mlockall(MCL_CURRENT | MCL_FUTURE);
}
END
    pmweave record -q -o archive --preload io -- prlimit --memlock=$(($(./locks) + (256 << 10))) ./locks now
    assert_equal true "$(in_archive 'any(.name == "io.write")')"
}

test_a_handler_with_little_stack_to_spare() {
    cat >handler.c <<'END'
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
static char *low;
static long spare;
static void handle(int signal)
{
    volatile char used[(char *)__builtin_frame_address(0) - low - spare];
    used[0] = signal;
    write(1, "fine", 4);
}
int main(int count, char **words)
{
    low = (char *)mmap(NULL, 1 << 17, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + (1 << 16);
    mprotect(low, 1 << 16, PROT_READ | PROT_WRITE);
    spare = atoi(words[1]);
    sigaltstack(&(stack_t){.ss_sp = low, .ss_size = 1 << 16}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
    return raise(SIGUSR1);
}
END
    gcc -Wl,-z,now handler.c -o handler
    for spare in 600 1200 2000 2150 2400 4096; do
        assert_equal fine "$(wrapped io ./handler "$spare")" "$spare bytes"
        assert_equal 1 "$(in_archive 'map(if .name == "io.write" then 1 else .count // 0 end) | add')"
    done
}
