# shellcheck shell=bash disable=SC2016
# The examples of the pages for kernel events, clocks and foreign traces.

# shellcheck source=example_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/example_lib.sh"
# shellcheck source=traces_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/traces_lib.sh"
# shellcheck source=kernel_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/kernel_lib.sh"

# captured SECOND MICROSECOND FRAME...: a packet of a pcap file.
captured() {
    little 4 "$1" "$2" 54 64
    tcp_frame "${@:3}" 24 10
}

# make_captures CLIENT SERVER: synthetic captures of both ends. The server's clock is 3 s ahead.
make_captures() {
    local i
    little 4 0xa1b2c3d4 0x40002 0 0 65535 1 | tee "$1" >"$2"
    for i in {0..5}; do
        captured $((1700000000 + i)) 100 9 1 $((i * 10)) $((i * 10)) >>"$1"
        captured $((1700000003 + i)) 200 9 1 $((i * 10)) $((i * 10)) >>"$2"
        captured $((1700000003 + i)) 210 1 9 $((i * 10)) $((i * 10 + 10)) >>"$2"
        captured $((1700000000 + i)) 310 1 9 $((i * 10)) $((i * 10 + 10)) >>"$1"
    done
}

test_pmweave_import_of_lttng() {
    read_examples pmweave-import.1 4
    make_ctf lttng-traces/web-20260301-101500/kernel web kernel <<-'END'
		1000 sched_switch prev_tid=0 prev_state=0 next_tid=7
		2000 syscall_entry_read fd=3
		3000 syscall_exit_read ret=1
		4000 syscall_entry_fsync fd=3
		2004000 syscall_exit_fsync ret=0
	END
    run_example 3
    assert_equal syscall:fsync "$(dump_exact slow | jq -r .name)"
}

test_pmweave_import_of_ftrace() {
    read_examples pmweave-import.1 4
    record_ftrace pages 64 sched/sched_process_exec /bin/true
    make_dat trace.dat 0 pages
    run_example 1
    assert_printed tracer
    HOST=web make_dat web.dat 1700000000000000000 pages
    HOST=db make_dat db.dat 1700000003000000000 pages
    make_captures web.pcap db.pcap
    run_example 4
    assert_printed 'web kernel sched:sched_process_exec' 'db kernel sched:sched_process_exec'
    # One recording, whose copy was 3 s ahead, is now at one time.
    pmweave dump -a both -a web.dat -a db.dat --json -x 'name ~ "sched:*"' >events
    assert_equal true "$(query 'map(.time_ns) | max - min < 1e8')"
}

test_pmweave_import_of_a_compilers_trace() {
    read_examples pmweave-import.1 4
    echo 'int parse(void) { return 1; }' >parse.c
    run_example 2
    assert_printed ExecuteCompiler
}

test_pmweave_sync_of_captures() {
    make_captures client.pcap server.pcap
    read_examples pmweave-sync.1 2
    run_example 1
    assert_printed 'by messages: fitted' '6 raw, 0 corrected'
}

test_pmweave_export_of_captures() {
    make_captures client.pcap server.pcap
    read_examples pmweave-export.1 4
    if [[ $(babeltrace2 --version) == *' 2.0.'* ]]; then
        # That release cannot read CTF 2, so only the export is tried.
        (example_shell "$(example 4 | head -n 1)")
        grep -rq packet:tcp both
        return
    fi
    run_example 4
    assert_equal 24 "$(grep -c packet:tcp output)"
}

test_weave_clock_and_pmweave_sync_of_hosts() {
    local port
    port=$(free_port)
    SECTION='SETTING UP' read_examples weave-clock.7 3 /etc/pcp/weave "$PWD" \
        '[::]:44330' "127.0.0.1:$port" db1.example.org:44330 "127.0.0.1:$port"
    run_example 1
    example 2 >db1.conf
    example 3 >web1.conf
    start_host db1 --config "$PWD/db1.conf"
    start_host web1 --config "$PWD/web1.conf"
    wait_until metric_is locked weave.clock.state
    read_examples pmweave-sync.1 2
    wait_until run_example 2
}

test_pmweave_locks() {
    read_examples pmweave-locks.7 1 .dat ''
    make_two_nodes
    start_host live1
    start_host live2
    examples[0]=${examples[0]//-h node1 -h node2/-h live1 -h live2}
    run_example 1
    assert_printed split true
    read_examples pmweave-export.1 4 .dat ''
    run_example 3
    assert_contains "$(head -c 16 locks.slog2 | tr -d '\0')" SLOG
}

test_the_kernel_synopses_are_accepted() {
    local page
    for page in weave-kernel.5 weave-pairing.5; do
        SECTION=SYNOPSIS read_examples "$page" 1
        example 1 >example.conf
        "$WEAVE_PREFIX/lib/weave/pmdaweave" -C -c example.conf
    done
}

test_weave_kernel() {
    need_tracefs
    read_examples weave-kernel.5 4
    script_of job.sh 'sleep 0.2'
    run_example 1
    assert_printed blocked
    printf 'all:\n\t@cat absent 2>/dev/null || true\n' >Makefile
    MAKEFLAGS='' run_example 2
    pmweave dump -a build --json >events
    assert_equal true "$(query 'any(.name == "syscall:openat" and .status == 2 and .fields.process == "cat")')"
    # The third traces completions on the whole system, so qa/vm runs it. The fourth is in
    # test_uprobes.sh.
}
