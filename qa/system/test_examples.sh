# shellcheck shell=bash disable=SC2016
# The examples of the pages for pmweave, the agent, the shell helper, filters and logs.

# shellcheck source=example_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/example_lib.sh"

readonly FAILURE='pcp_trace begin broken; pcp_trace end 3; pcp_trace begin sound; pcp_trace end 0'
readonly SLOW='pcp_trace begin quick; pcp_trace end; pcp_trace begin slow; sleep 1.1; pcp_trace end'

record_nightly() {
    script_of nightly.sh 'fsync() { sleep 0.1; }' fsync 'ls absent 2>/dev/null' true
    pmweave record -q -o "$1" ./nightly.sh
}

test_pmweave() {
    read_examples pmweave.1 1
    script_of nightly.sh 'uname >/dev/null' 'sleep 1.1'
    run_example 1
    assert_printed '─' 'command="sleep 1.1"'
    assert_lacks "$(<output)" 'command="uname'
}

test_pmweave_dashboard() {
    read_examples pmweave-dashboard.1 2
    start_host web1
    start_host db1
    run_example 1
    assert_printed web1 db1
    record_nightly nightly
    run_example 2
    assert_printed fsync avactive
}

test_pmweave_dump() {
    read_examples pmweave-dump.1 2
    start_host web1
    start_host db1
    follow_example 1 'db1 shell bad' emit 'pcp_trace mark good level=info; pcp_trace mark bad level=error'
    assert_lacks "$(<output)" good
    follow_example 1 'web1 sample kernel.all.load["1 minute"]' true
    record_nightly job
    run_example 2
    assert_equal 'ls absent' "$(cut -c 1-9 output)"
}

test_pmweave_export() {
    read_examples pmweave-export.1 4
    record_nightly nightly
    run_example 1
    jq -e '.traceEvents | any(.name == "fsync") and any(.ph == "C")' nightly.json
    start_host web1
    emit "$FAILURE"
    run_example 2
    assert_equal broken "$(jq -r '.resourceSpans[].scopeSpans[].spans[].name' failed.json)"
}

test_pmweave_host() {
    read_examples pmweave-host.1 2 /weave /host
    at_exit pmweave host stop "$PWD/host"
    run_example 1
    assert_printed 'laptop shell sleep'
    start_host host
    kill_agent
    run_example 2
    signal_at=$((SECONDS + 3600))
    wait_until agent_answers
}

# mode_is MODE PID: of that process's marker for malloc().
mode_is() {
    metric_is "$1" weave.marker.mode "$EUID:$2:malloc.malloc"
}

test_pmweave_ctl() {
    local -r allocator=(env LD_PRELOAD="$WEAVE_PREFIX/lib/weave/preload/malloc.so" sleep 3600)
    start_host host
    background "${allocator[@]}"
    local -r chosen=$!
    background "${allocator[@]}"
    local -r other=$!
    wait_until mode_is on "$chosen"
    wait_until mode_is on "$other"
    read_examples pmweave-ctl.1 2 4711 "$chosen"
    run_example 1
    wait_until mode_is count "$other"
    mode_is on "$chosen"
    pmweave ctl -h "$WEAVE_HOST" disable '*'
    wait_until mode_is off "$chosen"
    run_example 2
    assert_printed "$chosen:malloc.malloc"
    wait_until mode_is on "$chosen"
}

test_pmweave_record() {
    start_host web1
    start_host db1
    read_examples pmweave-record.1 3 /var/log/app.log app.log 10min 1s '0 2 * * * ' '' '\%' %
    : >app.log
    script_of nightly.sh 'echo loaded >>app.log'
    printf 'SHELL = /bin/bash\nall:\n\t@uname; sleep 0.2\n' >Makefile
    : >app.py
    run_example 1
    assert_contains "$(pmweave dump -a job)" message=loaded
    assert_contains "$(archived slow)" sleep
    assert_contains "$(archived heap)" malloc
    assert_equal 'db1 web1' "$(pmweave dump -a fleet --json kernel.all.load | jq -r .host | sort -u | xargs)"
    run_example 2
    assert_contains "$(pmweave dump -a runs/20??-??-??.meta)" nightly.sh
    background example_shell "exec $(example 3)" 2>said
    wait_until grep -q 'waiting for a match' said
}

test_pmweave_report() {
    read_examples pmweave-report.1 1 flamegraph.pl cat
    script_of import.sh 'sleep "${PAUSE:-0.3}"'
    PAUSE=0 pmweave record -q -o monday ./import.sh
    run_example 1
    assert_printed import.sh:2
    grep -qE 'import.sh;sleep.* [0-9]+$' tuesday.svg
}

test_pmweave_runs() {
    read_examples pmweave-runs.1 1
    "$WEAVE_BUILD/system/night_archives" nights 30
    run_example 1
    assert_printed 'FAILED 3' 'held by pg_dump'
}

test_pcp_trace() {
    start_host host
    read_examples pcp_trace.1 1 /etc/pcp.sh "$PCP_TRACE_SH"
    # These two would leave the machine; test_shell_remote.sh has a real sshd.
    mkdir bin
    script_of bin/ssh 'echo "ssh $*"'
    script_of bin/curl 'echo "curl $*"'
    PATH=$PWD/bin:$PATH run_example 1
    assert_printed './load.sh orders' 'curl -H traceparent: 00-'
    settle
    assert_contains "$(pmweave dump -h "$WEAVE_HOST" --recent -x 'name == "load"')" table=orders
    assert_contains "$(pmweave dump -h "$WEAVE_HOST" --recent -x 'rows == 1200')" checkpoint
    metric_is 17 weave.value "$EUID:queue.depth"
}

test_pmdaweave() {
    start_host host
    read_examples pmdaweave.1 2
    follow_example 1 '"broken"' emit "$FAILURE"
    assert_lacks "$(<output)" sound
    example 2 >slow.config
    run_logger slow slow.config
    emit "$SLOW"
    wait_until dump_has slow slow
    assert_lacks "$(archived slow)" quick
}

dump_has() {
    [[ $(pmweave dump -a "$1" 2>/dev/null) == *"$2"* ]]
}

test_weave_filter() {
    printf '[log app]\npath = %s\n' "$PWD/app.log" >weave.conf
    : >app.log
    start_host web1 --config weave.conf
    read_examples weave-filter.7 2
    mapfile -t -O 2 examples <<<"${examples[0]}"
    follow_example 3 bad emit 'pcp_trace mark bad level=error'
    follow_example 4 '"slow"' emit "$SLOW"
    start_logger kept "$(example 2)"
    printf '%s\n' 'it went well' 'it timed out' >>app.log
    wait_until dump_has kept 'it timed out'
    assert_equal app "$(archived kept)"
}

test_weave_log() {
    read_examples weave-log.5 3 /var/log/nginx "$PWD" /srv/batch "$PWD/batch" alice "$(id -un)"
    printf '%s\n' "${examples[@]}" >weave.conf
    mkdir -p batch/night
    touch access.log batch/night/jobs.log
    start_host host --config weave.conf
    wait_until metric_is following weave.log.state web
    wait_until metric_is following weave.log.state jobs
    printf '::1 - - [01/Mar/2026:10:00:00 +0000] "GET %s HTTP/1.1" %s 12\n' /good 200 /bad 503 >>access.log
    printf '%s\n' '2026-03-01T10:00:00Z job 7 started' '2026-03-01T10:00:01Z it broke' '  at load()' \
        '2026-03-01T10:00:02Z job 7 exited with 3' '2026-03-01T10:00:03Z idle' >>batch/night/jobs.log
    wait_until has_recent 'code >= 500' .fields.url /bad
    wait_until has_recent 'status == 3' .duration_ns 2000000000
    wait_until has_recent 'message =~ "broke\\s+at load"' .name jobs
    echo 'till 7 !! 20250304/1000 sum=3' >till.log
    { example 2 && printf '[log till]\npath = %s\n' "$PWD/till.log"; } >till.conf
    pmweave import -o till --config till.conf till.log
    assert_equal '["error",7,3]' "$(dump till | jq -c '.fields | [.level, .till, .sum]')"
}

# has_recent FILTER JQ EXPECTED
has_recent() {
    [[ $(recent -x "$1" | jq -r "$2") == "$3" ]]
}
