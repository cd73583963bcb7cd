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
    assert_equal 1390 "$(dump_exact archive -x 'tid == 1392' | jq .pid | sort -u)"
    assert_equal 'block:write' "$(spans archive -x 'name ~ "block:*"' | jq -r .name | sort -u | xargs)"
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
        $kept + ($losses | map(.count) | add) == 20000'
}

# page STAMP MARK [COUNT]: a time extension and then a marker's "hi", as if recorded in ./top. MARK
# has the bits that tell of loss.
page() {
    local id
    id=$(sed -n 's/^ID: //p' top/events/ftrace/print)
    {
        little 8 "$1" $((32 | $2)) && little 4 30 1 5 && little 2 "$id" 0 && little 4 7 && little 8 0
        printf 'hi\n\0' && little 8 "${3:-0}"
    } | dd bs="$(getconf PAGESIZE)" conv=sync iflag=fullblock status=none
}

losses() {
    dump_exact "$@" | jq -r 'select(.type == "loss") | "\(.count)@\(.time_ns)+\(.duration_ns)"' | xargs
}

test_an_overrun_is_counted_whatever_its_page_says() {
    local lost=$((1 << 31)) counted=$((3 << 30)) version
    record_ftrace top 8 syscalls/sys_enter_kill true
    truncate -s 0 top/cpu* top/stats*
    cp -r top other
    { page 0 0 && page 1000 "$counted" 40 && page 3000 "$lost" && page 7000 0; } >top/cpu0
    page 9000 0 >other/cpu0
    make_dat 6.dat -$((1 << 27)) top other
    assert_equal '40@0+1000 null@1000+2000' "$(losses 6.dat)"
    printf '%s\n' 'entries: 4' 'overrun: 100' 'commit overrun: 0' 'dropped events: 0' >top/stats0
    printf '%s\n' 'entries: 1' 'overrun: 5' 'commit overrun: 1' 'dropped events: 2' >other/stats0
    make_dat 6.dat -$((1 << 27)) top other
    trace-cmd convert -i 6.dat -o 7.dat --file-version 7 --compression zstd >/dev/null 2>&1
    for version in 6 7; do
        assert_equal '40@0+1000 8@0+9000 60@1000+2000' "$(losses $version.dat)"
    done
}

# gap FILE: from the first marker to the second.
gap() {
    pmweave dump --json -a "$1" -x 'name == "ftrace:print"' | jq -s '.[1].time_ns - .[0].time_ns'
}

test_ticks_are_never_taken_for_nanoseconds() {
    local before=${EPOCHREALTIME/./} version
    # shellcheck disable=SC2016 # for the traced shell to expand
    TRACE_CLOCK=uptime record_ftrace top 8 '' bash -c 'echo a >"$MARKER"; sleep 0.2; echo b >"$MARKER"'
    local elapsed=$(((${EPOCHREALTIME/./} - before) * 1000))
    make_dat 6.dat 5 top
    trace-cmd convert -i 6.dat -o 7.dat --file-version 7 >/dev/null 2>&1
    local length
    length=$(gap 6.dat)
    # The kernel's tick may be late.
    ((length >= 10000000 && length < 2 * elapsed && length % 10000000 == 0)) || fail "$length ns"
    assert_equal "$length" "$(gap 7.dat)"
    assert_equal 0000005 "$(points 6.dat | jq -r '.time_ns[-7:]' | uniq)"

    cp -r top other
    printf '[x86-tsc]' >other/clock
    make_dat both.dat 0 top other
    assert_refused 1 'both.dat: its clock is x86-tsc' pmweave dump -a both.dat
    printf '[counter]' >top/clock
    make_dat 6.dat 0 top
    trace-cmd convert -i 6.dat -o 7.dat --file-version 7 >/dev/null 2>&1
    for version in 6 7; do
        assert_refused 1 'its clock is counter, whose unit' pmweave dump -a $version.dat
        pmweave import --frequency 1e3 -o archive$version $version.dat
        assert_equal $((length / 10)) "$(gap archive$version)"
    done
    assert_refused 2 'ticks a second' pmweave import --frequency 0 -o none 6.dat

    printf '[x86-tsc]' >top/clock
    { little 2 14 && little 4 16 6000 1 && little 8 0; } >top/options # 3 us a tick
    make_dat converted.dat 0 top
    assert_equal $((length * 3000 / 10000000)) "$(gap converted.dat)"
}

# time_shift FLAGS: the option of a guest whose clock is 500 ns behind that of the trace 77.
time_shift() {
    local cpus=(top/cpu*)
    little 2 12 && little 4 $((16 + 36 * ${#cpus[@]})) && little 8 77 && little 4 "$1" ${#cpus[@]}
    for _ in "${cpus[@]}"; do
        little 4 1 && little 8 0 500 1
    done
    for _ in "${cpus[@]}"; do
        little 8 0
    done
}

test_a_guest_that_trace_cmd_synchronised_is_named_so() {
    record_ftrace top 8 syscalls/sys_enter_kill true
    truncate -s 0 top/cpu*
    page 0 0 >top/cpu0
    { little 2 11 && little 4 8 && little 8 77; } >top/options
    HOST=metal make_dat host.dat 0 top
    time_shift 0 >top/options
    HOST=guest make_dat 6.dat 0 top
    trace-cmd convert -i 6.dat -o guest.dat --file-version 7 >/dev/null 2>&1
    assert_equal 500 "$(pmweave dump --json -a host.dat -a guest.dat | jq -s '.[1].time_ns - .[0].time_ns')"
    local row='select(.type == "host") | .host, .state, .method, .reference, .detail'
    assert_equal 'metal reference none metal null guest synchronised kvm metal null' \
        "$(pmweave sync --json -a host.dat -a guest.dat | jq -r "$row" | xargs)"
    time_shift 1 >top/options
    HOST=guest make_dat guest.dat 0 top
    assert_contains "$(pmweave sync --json -a guest.dat | jq -r "$row" | xargs)" 'ptp null its tracer put it'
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

record_in_parts() {
    local mode part
    start_lttng
    for mode in snapshot rotate; do
        if [[ $mode == rotate ]]; then
            lttng create $mode --output "$PWD/$mode"
            lttng enable-channel -u calls --subbuf-size 4k --num-subbuf 2
        else
            lttng create $mode --output "$PWD/$mode" --snapshot
            lttng enable-channel -u calls --subbuf-size 64k --num-subbuf 64
        fi
        lttng enable-event -u -c calls 'lttng_ust_libc:*'
        lttng start
        for part in 1 2 3 4; do
            LTTNG_UST_REGISTER_TIMEOUT=-1 LD_PRELOAD=liblttng-ust-libc-wrapper.so.1 \
                bash -c "for ((i = 0; i < $([[ $mode$part == rotate1 ]] && echo 200 || echo 0); i++)); do :; done"
            if [[ $mode == rotate ]]; then lttng rotate; else lttng snapshot record; fi
        done
        lttng destroy
    done >/dev/null 2>>lttng.log
}

# assert_counted_as_by_babeltrace DIR [OPTION]...: events, discarded events, and gaps of packets.
assert_counted_as_by_babeltrace() {
    babeltrace2 "$1" 2>warnings | wc -l >kept
    (($# > 1)) || set -- "$1" -a "$1"
    assert_equal "$(<kept) $(awk '/discarded [0-9]+ event/ { n += $4 } /discarded.* packet/ { gaps++ }
            END { print n + 0, gaps + 0 }' warnings)" \
        "$(pmweave dump --json "${@:2}" | jq -rs 'map(select(.type == "loss").count) as $losses |
            [length - ($losses | length), ($losses | add // 0), ($losses | map(nulls) | length)] | join(" ")')"
}

test_snapshots_and_chunks_are_one_trace() {
    export -f record_in_parts
    in_own_mounts record_in_parts
    assert_counted_as_by_babeltrace snapshot
    local snapshots=(snapshot/*)
    (($(babeltrace2 "${snapshots[3]}" | wc -l) == $(<kept))) || fail "the snapshots do not overlap"
    assert_counted_as_by_babeltrace snapshot -a "${snapshots[3]}" -a "${snapshots[0]}"
    echo 'about these' >snapshot/notes
    assert_counted_as_by_babeltrace snapshot
    assert_counted_as_by_babeltrace rotate
    rm -r rotate/archives/*-2
    assert_counted_as_by_babeltrace rotate
    assert_contains "$(<warnings)" packet
}

record_functions() {
    start_lttng
    {
        lttng create test --output "$PWD/session"
        lttng enable-event -u 'lttng_ust_cyg_profile*'
        lttng add-context -u -t vpid -t vtid
        lttng start
        LTTNG_UST_REGISTER_TIMEOUT=-1 LD_PRELOAD=liblttng-ust-cyg-profile.so.1 ./program
        LTTNG_UST_REGISTER_TIMEOUT=-1 LD_PRELOAD=liblttng-ust-cyg-profile-fast.so.1 ./program
        lttng destroy
    } >/dev/null 2>>lttng.log
}

test_instrumented_functions_become_a_tree() {
    echo 'void down(int n) { if (n) down(n - 1); } int main(void) { down(1); down(0); return 0; }' |
        cc -x c -no-pie -finstrument-functions -o program -
    export -f record_functions
    in_own_mounts record_functions
    nm program | sed -nE 's/^0*([0-9a-f]+) T (main|down)$/s,function:0x\1,\2,g/p' >names.sed
    assert_equal 'main< down<main down<down down<main main< down<main down<down down<main' \
        "$(spans session | jq -rs "$JQ_INDEX"'INDEX(.id) as $all | .[] | select(.source == "marker" and .state == "done") |
            "\(.name)<\($all[.parent // ""].name // "")"' | sed -f names.sed | xargs)"
}

test_rules_apply_to_the_events_of_programs() {
    make_ctf trace box ust <<'EOF'
1000 shop:order_begin order=1
1100 enter_shop n=1
1200 exit_shop n=1
1500 shop:order_end order=1 code=4
EOF
    printf '%s\n' '[pair orders]' 'key = {order}' 'name = order' 'start = shop:order_begin' \
        'end = shop:order_end status={code}' >rules.conf
    pmweave import -o archive --config rules.conf trace
    assert_equal 'order marker 500 4' "$(spans archive | jq -r '.name, .source, .duration_ns, .status' | xargs)"
    assert_contains "$(pmweave report -a archive)" order
}

test_lttng_threads_requests_and_softirqs_are_known() {
    make_ctf trace box kernel <<'EOF'
100 sched_switch prev_comm=idle prev_tid=0 prev_state=0 next_comm=worker next_tid=8
200 block_rq_issue dev=1 sector=8 nr_sector=8 rwbs=12
210 block_rq_issue dev=1 sector=16 nr_sector=8 rwbs=1057
220 block_rq_issue dev=1 sector=24 nr_sector=8 rwbs=2
230 block_rq_issue dev=1 sector=0 nr_sector=0 rwbs=256
300 block_rq_complete dev=1 sector=8 nr_sector=8 rwbs=12
310 block_rq_complete dev=1 sector=16 nr_sector=8 rwbs=1057
320 block_rq_complete dev=1 sector=24 nr_sector=8 rwbs=2
330 block_rq_complete dev=1 sector=-1 nr_sector=0 rwbs=256
400 irq_softirq_entry vec=4
410 irq_softirq_exit vec=4
500 sched_switch prev_comm=worker prev_tid=8 prev_state=1 next_comm=idle next_tid=0
600 lttng_statedump_process_state tid=8 pid=7 name=worker
EOF
    assert_equal 'block:read block:write block:other block:flush softirq:BLOCK' \
        "$(spans trace -x 'state == "done" && (name ~ "block:*" || name ~ "softirq:*")' | jq -r .name | xargs)"
    assert_equal 7 "$(dump_exact trace -x 'tid == 8' | jq .pid | sort -u)"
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

# block TYPE: a block of pcapng with the standard input as its body, in the byte order $order.
block() {
    local size
    cat >body
    truncate -s %4 body
    size=$(($(stat -c %s body) + 12))
    $order 4 "$1" $size && cat body && $order 4 $size
}

# packet_block INTERFACE TICKS HEADER_SIZE [OPTION SIZE VALUE]: a TCP segment from 192.0.2.1.
packet_block() {
    {
        $order 4 "$1" $(($2 >> 32)) "$2" $((40 + $3)) $((40 + $3))
        { head -c 2 /dev/zero && tcp_frame 1 9 "$2" 0 16 0; } | tail -c $((40 + $3))
        head -c $((-$3 & 3)) /dev/zero
        (($# == 3)) || { $order 2 "$4" "$5" && $order "$5" "$6"; }
    } | block 6
}

# Two sections, of either byte order, and interfaces of four kinds with three units of time.
make_mixed_capture() {
    local order
    for order in little big; do
        { $order 4 0x1a2b3c4d && $order 2 1 0 && $order 8 -1; } | block 0x0a0d0d0a
        { $order 2 1 0 && $order 4 65535 && $order 2 2 4 && printf eth0; } | block 1
        { $order 2 101 0 && $order 4 100 && $order 2 9 1 && big 4 0x03000000; } | block 1
        { $order 2 101 0 && $order 4 0 && $order 2 9 1 && big 4 0x82000000 && $order 2 14 8 && $order 8 4; } | block 1
        { $order 2 147 0 && $order 4 0; } | block 1
        packet_block 0 1000000 14 2 4 2
        packet_block 1 2500 0 2 4 1
        echo 'a block of some later kind' | block 0x777
        packet_block 0 3000000 14 4 8 3
        packet_block 2 1 0
        packet_block 3 5000000 0
        { $order 4 0 0 6000 && $order 2 5 8 && $order 8 4 && $order 2 7 8 && $order 8 6; } | block 5
    done
}

test_a_pcapng_may_mix_interfaces_and_count_drops() {
    make_mixed_capture >capture
    assert_equal '1000000000 54 2500000000 40 3000000000 54 4250000000 40 5000000000 40' \
        "$(points capture | jq -r '"\(.time_ns) \(.fields.length)"' | uniq -d | xargs)"
    assert_equal 'eth0 send 1 receive' "$(points capture -T 1.6s |
        jq -r '.fields | [.interface, (keys[] | select(. == "send" or . == "receive"))] | join(" ")' | uniq | xargs)"
    assert_equal 147 "$(points capture -x 'name == "packet:other"' | jq .fields.link | uniq)"
    assert_equal '3@1000000000+2000000000 7@1000000000+4000000000' "$(losses capture | xargs -n 1 | sort -u | xargs)"
    gzip -k capture
    assert_equal "$(points capture | jq .fields)" "$(points capture.gz | jq .fields)"
    assert_imports_whole capture
    survives_damage capture capture 4 32 68 190 196 210
}

test_a_capture_of_an_unknown_link_is_refused() {
    make_capture capture pcap
    little 4 127 | dd of=capture bs=1 seek=20 conv=notrunc status=none
    assert_refused 1 'capture: its link type is 127' pmweave dump -a capture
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
    mkdir directory
    mkfifo fifo
    echo 'words without a time' >text
    cp /bin/true program
    gzip -k program
    for file in missing directory fifo text program program.gz; do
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
