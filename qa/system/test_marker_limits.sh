# shellcheck shell=bash
# Markers in programs that are confined, limited or huge, with the cases of marker_limits.c.

# shellcheck source=marker_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/marker_lib.sh"

start_limits() {
    start "${1-}"
    cp "$WEAVE_BUILD/markers/marker_limits" limits
    chmod 711 host
}

# assert_adds_at_most KIB COMMAND...: to the figure that it prints untraced.
assert_adds_at_most() {
    local untraced traced
    untraced=$(WEAVE_DIR=$PWD/none "${@:2}")
    traced=$("${@:2}")
    ((traced - untraced <= $1)) || fail "${*:2}: $untraced KiB untraced and $traced traced"
}

test_address_space_is_taken_as_it_is_used() {
    start_limits
    kill_agent
    assert_adds_at_most 1100 ./limits address_space 1000
    assert_adds_at_most 2100 ./limits address_space 1000000
    assert_adds_at_most 2048 prlimit --as=$((64 << 20)) ./limits address_space 500000
    assert_adds_at_most 1100 prlimit --as=$((16 << 20)) ./limits address_space 100000
    revive_agent
    assert_equal 1601000 "$(accounted flood)"
    (($(hits flood) > 1000000))
}

test_a_script_keeps_what_its_limit_leaves() {
    start_limits
    kill_agent
    # shellcheck disable=SC2016 # for the traced shell
    assert_adds_at_most 2500 bash -c '. "$PCP_TRACE_SH"; pcp_trace on
        for ((n = 0; n < 50000; n++)); do :; done; read -r pages _ </proc/self/statm
        echo $((pages * $(getconf PAGESIZE) / 1024))'
}

test_no_ring_is_locked_in_memory() {
    start_limits
    local run=(prlimit --memlock=$((8 << 20)))
    ((EUID)) || run+=(setpriv --reuid 4201 --regid 4201 --clear-groups)
    kill_agent
    assert_adds_at_most 64 "${run[@]}" ./limits locks_memory 500000
    revive_agent
    settle
    assert_equal 1000000 "$(hits flood $((EUID ? EUID : 4201)))"
}

test_no_ring_counts_against_the_limit_on_locked_memory() {
    start_limits
    local run=() size locked
    ((EUID)) || run=(setpriv --reuid 4201 --regid 4201 --clear-groups)
    size=$(WEAVE_DIR=$PWD/none ./limits address_space 1)
    locked=$(prlimit --memlock=$(((size + 64) << 10)) "${run[@]}" ./limits locks_memory 10)
    ((locked > size - 128)) || fail "$locked KiB of $size are locked"
    assert_contains "$(prlimit --memlock=$(((size - 64) << 10)) "${run[@]}" ./limits locks_memory 10 2>&1 || :)" mlockall
    settle
    assert_equal 30 "$(hits flood $((EUID ? EUID : 4201)))"
}

test_other_limits_cost_only_counted_records() {
    start_limits
    kill_agent
    ./limits uses_up_descriptors 50000
    prlimit --fsize=$((1 << 20)) ./cases flood 50000
    prlimit --fsize=8192 ./cases dies 9 || assert_equal 137 $?
    prlimit --data=$((1 << 20)) ./cases flood 50000
    revive_agent
    assert_equal 200002 "$(accounted flood)"
}

test_rings_are_bounded_while_no_agent_reads_them() {
    start_limits '[rings]\nsize = 4M\n'
    kill_agent
    local round
    for round in {1..5}; do
        ./cases flood 200000
    done
    (($(du -sk "$WEAVE_DIR/" | cut -f 1) < 8192))
    # As if 4090 rings were waiting: this is new_rings in their header.
    perl -e 'print pack "L", 4090' | dd of="$WEAVE_DIR/losses.$(basename "$(shared_ring)")" \
        bs=4 seek=12 conv=notrunc status=none
    ./cases processes 50
    assert_equal $((round + 6)) "$(private_rings | wc -l)"
    revive_agent
    assert_equal $((round * 200000 + 50)) "$(accounted flood short)"
}

test_a_process_that_drops_root_can_read_only_its_own_events() {
    need_root "to change user"
    start_limits
    mkdir jail
    bash -c '. "$PCP_TRACE_SH"; pcp_trace mark "a secret"'
    ./limits jails_a_child 100
    assert_equal "201 0" "$(accounted flood) $(metric weave.lost.total)"
    ./limits forks_in_jail 100
    assert_equal "301 100" "$(accounted flood) $(metric weave.lost.total)"
}

test_a_seccomp_filter_sees_no_call_of_ours() {
    start_limits '[markers]\ncount = counted\n'
    ./limits filters_calls 100000
    assert_equal 200002 "$(accounted flood child counted)"
    assert_equal "1 1" "$(hits child) $(hits counted)"
}

test_strict_seccomp_ends_the_trace_with_a_loss() {
    grep -qx 'Seccomp:.0' /proc/self/status || skip "a filter is in force, and rules out strict mode"
    start_limits
    ./limits goes_strict 1
    assert_equal '["flood","loss","unfinished"]' \
        "$(events 'map(if .type == "loss" then .type else .state // .name end) | sort')"
}

test_every_kind_of_process_gives_its_ring_back() {
    start_limits
    ./limits clones 20
    ./limits execs_from_a_thread
    wait_until prints_nothing private_rings
    assert_equal 21 "$(events 'map(select(.state == "unfinished")) | length')"
}

test_a_bus_error_of_the_programs_own_ends_it() {
    start_limits
    local status=0
    ./limits reads_past_its_file 2>/dev/null || status=$?
    assert_equal BUS "$(kill -l "$status")"
    serve one
    kill -BUS "${served[one]}"
    wait "${served[one]}" || status=$?
    assert_equal BUS "$(kill -l "$status")"
}

test_a_marker_needs_little_stack() {
    start_limits
    local used
    used=$(./limits measures_stack 50000)
    ((used > 0 && used < 1536)) || fail "a marker took $used bytes of stack"
    assert_equal 50000 "$(accounted flood)"
}

test_thousands_of_threads_lose_nothing() {
    start_limits
    ./limits threads 5000 >/dev/null
    settle
    assert_equal "10001 0" "$(hits crowd) $(metric weave.lost.total)"
    assert_equal 0 "$(events 'map(select(.state == "unfinished")) | length')"
}

test_a_thousand_processes_lose_nothing() {
    start_limits
    ./limits processes 1100 >/dev/null
    settle
    assert_equal "1100 200 0" "$(hits crowd) $(hits further) $(metric weave.lost.total)"
}

test_more_shells_than_a_ring_has_slots_lose_nothing() {
    start_limits
    mkfifo gate
    # shellcheck disable=SC2016 # for the traced shell
    background bash -c '. "$PCP_TRACE_SH"; exec 3<>gate; for n in {1..1050}; do
        (pcp_trace begin crowd; read -r -n 1 -u 3; pcp_trace end 0) & done; wait'
    wait_until metric_is 1050 weave.hits.running "$EUID:shell:crowd"
    printf 'x%.0s' {1..1050} >gate
    wait $!
    settle
    assert_equal "1050 0 0" "$(metric weave.hits.count "$EUID:shell:crowd") $(
        metric weave.hits.errors "$EUID:shell:crowd") $(metric weave.lost.total)"
}

test_threads_count_hits_exactly() {
    start_limits '[markers]\ncount = flood\n'
    THREADS=40 ./limits shares_a_marker 50000 >/dev/null
    assert_equal 2000000 "$(accounted flood)"
    assert_equal 0 "$(events length)"
}
