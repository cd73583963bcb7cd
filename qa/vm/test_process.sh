# shellcheck shell=bash
# Watching processes on Debian's own kernel, and what needs a machine of our own: Yama and a quota.

# shellcheck source=../system/process_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/process_lib.sh"

# With no filter of ours: the kernel itself refuses perf.
use_stock_kernel() {
    [[ -d /later && $HOSTNAME == guest ]] || fail "this is for the guest of 'make check-vm'"
    use_level sampled
    unset 'ORDINARY[-1]'
}

test_a_user_gets_the_lower_level() {
    use_stock_kernel
    watch_job dash -c 'sleep 2 | cat; :'
    assert_whole_tree
    # A slow guest shows the shell's copies too, before they run their programs.
    assert_equal 'sampled ["cat","dash","sleep"]' "$(of_job '"\(.[] |
        select(.parent | not).fields.level) \(programs | map(.name) | unique)"')"
}

test_waits_are_explained_under_yama() {
    use_stock_kernel
    mountpoint -q /dev/pts || { mkdir -p /dev/pts && mount -t devpts none /dev/pts; }
    at_exit sysctl kernel.yama.ptrace_scope=0
    sysctl -q kernel.yama.ptrace_scope=1
    start_ordinary_host
    check_every_wait
}

test_a_quota_is_named() {
    use_stock_kernel
    mountpoint -q /sys/fs/cgroup || mount -t cgroup2 none /sys/fs/cgroup
    echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/small
    echo '20000 100000' >/sys/fs/cgroup/small/cpu.max
    start_ordinary_host
    background "${ORDINARY[@]}" process_load spin 600000
    echo $! >/sys/fs/cgroup/small/cgroup.procs
    wait_until grep -qx process_load "/proc/$!/comm"
    ctl enable process:tree --pid $!
    wait_until has_event '.name == "wait:starved" and .fields.object == "cgroup /small: 0.2 CPUs"'
}
