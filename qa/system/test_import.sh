# shellcheck shell=bash
# Other tools' traces, opened with -a and imported, against what those tools say of them.

# shellcheck source=traces_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/traces_lib.sh"

FTRACE_EVENTS='sched/sched_process_exec sched/sched_process_fork sched/sched_process_exit
    syscalls/sys_enter_kill syscalls/sys_exit_kill'

# assert_imports_whole FILE [OPTION]...: as ./archive, which PCP accepts and which has every event.
assert_imports_whole() {
    pmweave import -o archive "${@:2}" "$1"
    assert_equal '' "$(pmlogcheck archive 2>&1)" pmlogcheck
    pmweave dump -a "$1" --json >direct
    pmweave dump -a archive --json >imported
    assert_same_lines direct imported
}

record_some_processes() {
    # shellcheck disable=SC2016 # for the traced shell to expand
    record_ftrace "$1" 256 "$FTRACE_EVENTS" bash -c \
        'for i in 1 2 3; do /bin/true; kill -0 $$; done; echo "caf$0 $i" >"$MARKER"' é
}

test_lttng_kernel_traces_give_every_event() {
    need_samples
    local traces=$WEAVE_SAMPLES/tracecompass/synctraces
    assert_equal '110771 VM1 85729 VM3' "$(pmweave dump -a "$traces" --json |
        grep -o '^{"type":"point","host":"[^"]*' | cut -d'"' -f8 | sort | uniq -c | xargs)"
    assert_imports_whole "$traces/scp_dest"
    awk -F, 'NR > 1 { print $3, $1 == "dest_to_src" }' "$traces"_matches.csv >expected
    points archive -x 'send ~ "tcp:*" || receive ~ "tcp:*"' |
        jq -r '"\(.time_ns) \(if .fields.send then 1 else 0 end)"' | grep -Fxf expected >actual
    assert_same_lines expected actual
    assert_contains "$(spans archive -x 'name == "irq:eth0"')" '"state":"done"'
}

test_small_ctf_traces_give_every_event() {
    need_samples
    assert_equal 2 "$(points "$WEAVE_SAMPLES/babeltrace/2packets" | wc -l)"
    assert_equal 4000 "$(points "$WEAVE_SAMPLES/babeltrace/trace-with-index/metadata" | wc -l)"
}

test_dlm_trace_gives_its_events_and_lock_spans() {
    need_samples
    local trace=$WEAVE_SAMPLES/dlm/dlm.dat
    sed -n 's/^[^#].*: \(dlm_.*\)/\1/p' "$WEAVE_SAMPLES/dlm/trace.txt" >expected
    points "$trace" | jq -r '"\(.name[4:]): " +
        (.fields | del(.cpu, .process) | to_entries | map("\(.key)=\(.value)") | join(" "))' >actual
    assert_equal 19 "$(wc -l <actual)"
    diff expected actual
    assert_equal '1 EX 104377153,2 PR 102210961,2 EX 191508' "$(spans "$trace" -x 'name == "dlm:hold"' |
        jq -rs 'map("\(.fields.lkb_id) \(.fields.mode) \(.duration_ns)") | join(",")')"
    assert_equal '[0,-11,0,0]' "$(spans "$trace" -x 'name == "dlm:wait"' | jq -cs 'map(.status)')"
    assert_imports_whole "$trace" --packed
}

test_ftrace_agrees_with_trace_cmd() {
    record_some_processes top
    record_some_processes other
    make_dat trace.dat 1700000000000000000 top other
    trace-cmd report -t -R trace.dat | sed -nE 's/=0x0+([0-9])/=\1/g; s/=0x0$/=0/; s/ +/ /g
        s/\][^:]* ([0-9]+\.[0-9]{9}:)/] \1/; s/ip= \(([^)]*)\)/ip=\1/
        s/ __syscall_nr=[0-9]+//; s/ buf=/ message=/; s/ group_dead=.//; s/(kill: )pid=[^ ]+ /\1/
        s/^(other)?:? <...>-([0-9]+) \[0*([0-9]+)\] ([0-9]+)\.([0-9]+): /\1 \2 \3 \4\5 /p' >expected
    points trace.dat | jq -r '"\(.fields.instance // "") \(.tid) \(.fields.cpu) \(.time_ns) " +
        "\(.name | sub(".*:"; "")): " + (.fields | del(.cpu, .process, .instance, .group_dead) |
        if has("sig") then del(.pid) else . end | to_entries | map("\(.key)=\(.value)") | join(" "))' >actual
    assert_same_lines expected actual
    assert_equal 6 "$(spans trace.dat -x 'name == "syscall:kill" && status == 0' | wc -l)"
    assert_equal 6 "$(spans trace.dat -x 'name == "process:life" && filename == "/bin/true"' | wc -l)"
    assert_equal tracer "$(points trace.dat | jq -r .host | uniq)"
    assert_imports_whole trace.dat
}

test_both_versions_of_trace_dat_give_identical_events() {
    record_some_processes top
    record_some_processes other
    make_dat 6.dat 1700000000000000000 top other
    trace-cmd convert -i 6.dat -o 7.dat --file-version 7 --compression zstd >/dev/null 2>&1
    assert_contains "$(trace-cmd dump -i 7.dat | xargs)" '7 [Version]'
    dump_exact 6.dat >old
    dump_exact 7.dat >new
    assert_same_lines old new
}

test_code_addresses_get_the_files_symbols() {
    # shellcheck disable=SC2016 # for the traced shell to expand
    record_ftrace top 256 syscalls/sys_enter_kill bash -c \
        'echo 1 >"${MARKER%/*}/options/stacktrace"; kill -0 $$; echo hello >"$MARKER"'
    printf '%s\n' 'ff00000000000000 T all_of_it' 'ffffffffffffff00 T the_end' >top/symbols
    make_dat trace.dat 0 top
    assert_equal 'all_of_it hello' "$(points trace.dat -x 'name == "ftrace:print"' |
        jq -r '.fields | .ip_symbol, .message' | xargs)"
    assert_contains "$(points trace.dat -x 'name == "ftrace:kernel_stack"' | jq -r .fields.message)" \
        '=> all_of_it'
}

test_an_event_in_two_instances_makes_one_span() {
    record_some_processes top
    cp -r top copy
    make_dat trace.dat 0 top copy
    assert_equal 6 "$(points trace.dat -x 'name == "syscalls:sys_exit_kill"' | wc -l)"
    assert_equal 'done done done' "$(spans trace.dat -x 'name == "syscall:kill"' | jq -r .state | xargs)"
}

test_what_ftrace_overwrote_is_reported() {
    # shellcheck disable=SC2016 # for the traced shell to expand
    record_ftrace top 8 syscalls/sys_enter_kill bash -c 'for ((i = 0; i < 20000; i++)); do kill -0 $$; done'
    make_dat trace.dat 0 top
    dump_exact trace.dat | jq -es 'map(select(.type == "loss")) as $losses |
        (map(select(.type == "point")) | length) as $kept |
        $kept < 20000 and ($losses | length > 0 and all(.cause == "kernel overrun")) and
        (($losses | any(has("count") | not)) or $kept + ($losses | map(.count) | add) == 20000)'
}

test_lttng_agrees_with_babeltrace() {
    record_lttng session 1M ls -l /usr
    babeltrace2 --clock-seconds --no-delta session | sed -E 's/^\[([0-9]+)\.([0-9]+)\]/\1\2/
        s/[{},"]//g; s/ = /=/g; s/: / /; s/cpu_id=/cpu=/; s/procname=/process=/' |
        while read -ra words; do
            for i in "${!words[@]}"; do
                [[ ${words[i]} == *=0x* ]] && words[i]=${words[i]%=*}=$((${words[i]#*=}))
            done
            echo "${words[*]}"
        done >expected
    points session | jq -r '"\(.time_ns) \(.host) \(.name) " + (.fields |
        {cpu, vpid, vtid, process} + . | to_entries | map("\(.key)=\(.value)") | join(" "))' >actual
    assert_same_lines expected actual
    points session | jq -es 'all(.pid == .fields.vpid and .source == "marker")'
    assert_imports_whole session
}

test_what_lttng_discarded_is_reported() {
    record_lttng session 4k bash -c 'for ((i = 0; i < 3000; i++)); do :; done'
    babeltrace2 session 2>warnings | wc -l >kept
    grep -q discarded warnings || skip "LTTng kept up, and discarded nothing"
    assert_equal "$(<kept) $(awk '/discarded [0-9]+ event/ { n += $4 } END { print n + 0 }' warnings)" \
        "$(dump_exact session | jq -rs '[(map(select(.type == "point")) | length),
            (map(select(.type == "loss") | .count) | add // 0)] | join(" ")')"
}

test_rules_apply_to_lttng_names_and_can_be_added_to() {
    make_ctf trace box kernel <<'EOF'
1000 sched_switch prev_comm=swapper prev_tid=0 prev_prio=20 prev_state=0 next_comm=cat next_tid=7 next_prio=20
2000 syscall_entry_read fd=3 count=100
2500 syscall_exit_read ret=-2
3000 job_begin job=1
3700 job_end job=1
4000 sched_switch prev_comm=cat prev_tid=7 prev_prio=20 prev_state=1 next_comm=swapper next_tid=0 next_prio=20
EOF
    printf '%s\n' '[pair jobs]' 'key = {job}' 'name = job' 'start = jobs:job_begin' \
        'end = jobs:job_end' >rules.conf
    pmweave import -o archive --config rules.conf trace
    assert_equal 'cpu:busy 7 3000,job 7 700,syscall:read 7 500,thread:running 7 3000' "$(spans archive |
        jq -rs 'map(select(.state == "done") | "\(.name) \(.tid) \(.duration_ns)") | sort | join(",")')"
}

# libbabeltrace2 uses its fields again, and 2.0.4 leaves an earlier text in an empty one.
test_an_empty_string_stays_empty() {
    { seq -f '%.0f say word=secret' 1 40 && seq -f '%.0f say word=' 41 80; } | make_ctf ctf box ust
    assert_equal '40 secret 40' "$(points ctf | jq -r .fields.word | uniq -c | xargs)"
}

test_packets_without_times_still_give_a_range() {
    ! pkg-config --atleast-version=2.1 babeltrace2 || skip "libbabeltrace2 2.1 aborts on such packets"
    seq -f '%.0f000000000 tick n=1' 11 15 | make_ctf ctf box ust
    sed -i /packet.context/d ctf/metadata
    tail -c +17 ctf/stream >bare
    mv bare ctf/stream
    assert_equal '12000000000 13000000000' "$(points ctf -S 1s -T -2s | jq -r .time_ns | xargs)"
}

test_captures_agree_with_tcpdump() {
    local format
    for format in pcap pcapng; do
        make_capture capture "$format"
        tcpdump -r - -nnS -tt --nano <capture 2>/dev/null |
            sed -E 's/\.([0-9]{9}) IP/\1/; s/: Flags.*length//' >expected
        points capture | jq -r '.time_ns + (.fields |
            " \(.src).\(.sport) > \(.dst).\(.dport) \(.payload)")' >actual
        assert_same_lines expected actual
    done
    assert_equal 'tcp:100:0:2 null tcp:101:4000000001:16 tcp:101:4000000001:24 null' \
        "$(points capture -x guessed==true | jq -r .fields.send | xargs)"
    assert_imports_whole capture
}

test_a_capture_can_be_told_its_host() {
    make_capture capture pcap
    pmweave import -o archive --local 192.0.2.1 --name far capture
    assert_equal 'far tcp:4000000000:101:18 null far tcp:4000000001:1501:16 null' \
        "$(points archive -x 'send ~ "*"' | jq -r '.host, .fields.send, .fields.guessed' | xargs)"
    assert_refused 2 'IPv4 or IPv6 address' pmweave import -o other --local far capture
}

test_logs_are_imported_through_a_filter() {
    printf '%b\n' 'started' '2025-01-15 12:00:00 ERROR caf\351 \033[2J\0' '  at frame' \
        '2025-07-15 12:00:00 INFO fine' >app.log
    printf '2025-07-15 12:00:01 ERROR no newline' >>app.log
    gzip -k app.log
    assert_equal "$(points app.log | jq -c .fields)" "$(points app.log.gz | jq -c .fields)"
    assert_equal 5 "$(points app.log | wc -l)"
    pmweave import -o errors -Z CET-1CEST,M3.5.0,M10.5.0/3 -x 'message ~ "*ERROR*"' app.log
    assert_equal '2025-01-15T11:00:00 2025-07-15T10:00:01' \
        "$(points errors | jq -r '.time[:19]' | xargs)"
    assert_imports_whole app.log
}

test_a_long_log_keeps_every_line_and_can_be_cut() {
    seq 0 59999 | awk '{ printf "{\"time\":%d.%03d,\"n\":%d}\n", 1700000000 + $1 / 1000, $1 % 1000, $1 }' >a.log
    assert_imports_whole a.log
    assert_equal 60000 "$(wc -l <imported)"
    pmweave import -o last -S -1s a.log
    assert_equal '58999 59999' "$(points last | jq -rs 'map(.fields.n) | "\(min) \(max)"')"
}

test_a_log_section_makes_spans() {
    printf '2025-01-01T00:00:0%dZ %s\n' 1 'begin a' 2 'begin b' 4 'end a' 5 'end c' >jobs.log
    printf '%s\n' '[log other]' '[log jobs]' 'start_pattern = begin (?<job>\w+)' \
        'end_pattern = end (?<job>\w+)' 'span_key = job' >weave.conf
    assert_refused 1 'no [log none]' pmweave import -o archive --config weave.conf --section none jobs.log
    assert_refused 1 --section pmweave import -o archive --config weave.conf jobs.log
    pmweave import -o archive --config weave.conf --section jobs jobs.log
    assert_equal 'jobs a done 3 jobs b unfinished 3 jobs c null 0' \
        "$(dump_exact archive | jq -r '.name, .fields.job, .state, (.duration_ns // 0) / 1e9' | xargs)"
}

test_stock_tools_read_an_import() {
    make_capture capture pcap
    pmweave import -o archive capture
    assert_equal 600 "$(stat -c %a archive.* | sort -u)"
    pmlogextract archive merged
    assert_equal "$(dump_exact archive)" "$(dump_exact merged)"
    assert_equal 5 "$(pmdumplog merged weave.events | grep -c 'weave.param.name.*packet:tcp')"
}

test_an_import_without_events_is_an_archive() {
    make_capture capture pcap
    pmweave import -o archive -x 'length == 1' capture
    assert_equal '' "$(pmlogcheck archive 2>&1)$(dump_exact archive)"
    truncate -s 24 capture
    pmweave import -o none capture
    assert_equal '' "$(pmlogcheck none 2>&1)$(dump_exact none)"
}

test_the_dashboard_opens_a_trace() {
    need_samples
    at_exit terminal kill-server
    terminal new-session -d -x 120 -y 30 pmweave -a "$WEAVE_SAMPLES/dlm/dlm.dat"
    wait_until shows dlm:hold
}

test_foreign_files_are_refused() {
    local file
    : >empty
    mkdir directory
    mkfifo fifo
    echo 'words without a time' >text
    cp /bin/true program
    gzip -k program
    for file in missing empty directory fifo text program program.gz; do
        assert_refused 1 "$file" pmweave import -o archive "$file"
    done
    assert_equal '' "$(find . -name 'archive*')"
    assert_refused 2 ' -o' pmweave import text
    assert_refused 2 'one file' pmweave import -o archive text text
}

test_a_truncated_trace_makes_no_archive_unless_asked() {
    make_capture capture pcap
    truncate -s -10 capture
    assert_refused 1 'capture: packet 5: truncated' pmweave import -o archive capture
    seq -f '%.0f tick n=1' 1 20 | make_ctf ctf box ust
    truncate -s -3 ctf/stream
    assert_refused 1 'ctf: this CTF trace is cut short' pmweave import -o archive ctf
    assert_equal '' "$(find . -name 'archive*')"
    assert_refused 1 truncated pmweave import -o archive --partial capture
    assert_equal '4 point 1 loss' "$(dump_exact archive | jq -r .type | uniq -c | xargs)"
}

test_an_archive_is_never_replaced() {
    make_capture capture pcap
    pmweave import -o archive capture
    cksum archive* >before
    assert_refused 1 'exists' pmweave import -o archive capture
    assert_equal "$(<before)" "$(cksum archive*)"
    assert_refused 1 'PCP archive already' pmweave import -o copy archive
    assert_refused 1 'nowhere/archive' pmweave import -o nowhere/archive capture
    seq -f '2025-01-01 00:00:00 line %.0f' 1 5000 >a.log
    assert_refused 1 'File too large' prlimit --fsize=20000 pmweave import -o big a.log
    assert_equal '' "$(find . -name 'big*')"
}

# survives_damage TRACE FILE OFFSET...: cut there, and overwritten there, it is read or explained.
survives_damage() {
    local trace=$1 file=$2 offset how status refused=0
    cp "$file" intact
    for offset in "${@:3}"; do
        for how in cut overwrite; do
            cp intact "$file"
            if [[ $how == cut ]]; then
                truncate -s "$offset" "$file"
            else
                little 8 -1 -1 | dd of="$file" seek="$offset" bs=1 conv=notrunc status=none
            fi
            status=0
            pmweave dump -a "$trace" >/dev/null 2>message || status=$?
            ((status == 0)) && continue
            assert_equal '1 1' "$status $(wc -l <message)" "$how at $offset: $(<message)"
            assert_contains "$(<message)" "$trace"
            assert_lacks "$(<message)" "$trace: $trace"
            refused=$((refused + 1))
        done
    done
    cp intact "$file"
    ((refused >= $# - 3)) || fail "only $refused kinds of damage to $file were noticed"
}

test_damaged_files_get_a_message() {
    need_samples
    cp -r --no-preserve=mode "$WEAVE_SAMPLES"/{dlm/dlm.dat,babeltrace/trace-with-index} .
    survives_damage dlm.dat dlm.dat 12 20 40 60 330 3000 973540 973600 974852 974900 975150
    survives_damage trace-with-index trace-with-index/metadata 24 40 700 5000
    survives_damage trace-with-index trace-with-index/ust_channel_1 2 40 50 90 4140 10000
}

test_a_crash_in_a_library_becomes_a_message() {
    local child status=0
    echo '1 tick n=1' | make_ctf ctf box ust
    # So many copies that the reader is still at work when the pipes are full.
    for _ in {1..20}; do
        tail -c +17 ctf/stream >copies
        cat copies >>ctf/stream
    done
    mkfifo output
    pmweave dump --unsorted -a ctf >output 2>message &
    exec 3<output
    read -r _ <&3
    child=$(pgrep -P $!)
    kill -SEGV "$child"
    cat <&3 >/dev/null
    wait $! || status=$?
    assert_equal 1 "$status"
    assert_contains "$(<message)" 'ctf: libbabeltrace2 failed on it (Segmentation fault)'
}
