# shellcheck shell=bash
# What may be traced only on a machine of our own: every process, a disk, and the lock manager.
# shellcheck disable=SC2016,SC2119 # jq has variables of its own; `recent` needs no arguments

# shellcheck source=../system/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/lib.sh"
# shellcheck source=../system/kernel_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/kernel_lib.sh"

need_guest() {
    [[ -d /later && $HOSTNAME == guest ]] || fail "this is for the guest of 'make check-vm'"
}

trace_everybody() {
    need_guest
    printf '%s\n' '[kernel]' "$@" >kernel.conf
    start_host host --config "$PWD/kernel.conf"
    settle
}

# Its events come back switched off and with new ids. The agent is kept from seeing them missing.
reload_dlm() {
    local agent instance
    agent=$(metric weave.agent.pid) instance=$(metric weave.kernel.instance)
    kill -STOP "$agent"
    rmmod dlm
    insmod "$(grep -l name=dlm /later/*)"
    kill -CONT "$agent"
    wait_until grep -q 1 "$instance/events/dlm/enable"
    settle
}

test_dlm_locks_are_spans() {
    trace_everybody 'events = dlm:*'
    assert_contains "$(metric weave.kernel.error)" 'is its module loaded'
    local module
    for module in /later/*; do
        insmod "$module" 2>/dev/null || true # some are loaded already
    done
    wait_until metric_is tracing weave.kernel.state
    reload_dlm
    "$WEAVE_BUILD/dlm_load"
    recent >events
    assert_equal '[null]' "$(query 'map(select(.type == "loss").count)')"
    assert_equal 19 "$(query 'map(select(.type == "point")) | length')"
    assert_equal '[["dlm 7 orders",7,"orders","done","dlm_load"]]' "$(query 'map(select(.type == "span") |
        [(.fields | .lane, .lockspace, .resource), .state, .fields.process]) | unique')"
    spans() {
        query "named(\"$1\") | sort_by(start) | map([$2])"
    }
    assert_equal '[["EX",0,null],["PR",-11,null],["PR",0,null],["EX",0,true]]' \
        "$(spans dlm:wait '.fields.mode, .status, .fields.convert')"
    assert_equal '[["EX","PR"],["PR",null],["EX",null]]' "$(spans dlm:hold '.fields | .mode, .blocking')"
    assert_equal '[["PR",true]]' "$(spans dlm:blocking '.fields.mode, .duration_ns > 1e8')"
    assert_equal '[["EX",0],["EX",0]]' "$(spans dlm:release '.fields.mode, .status')"
    assert_equal true "$(query 'named("dlm:hold") | sort_by(start) | (.[0] | finish) < (.[1] | start)')"
    assert_equal '4 1 3' "$(kernel_hits dlm:wait) $(kernel_hits dlm:wait errors) $(kernel_hits dlm:hold)"
    (($(kernel_hits dlm:wait max) > 100000000))
}

# Interrupts and switches come by the thousand and jq is slow here, so the window is kept short
# and each question gets only its own events.
test_the_whole_system_is_traced() {
    trace_everybody 'filter = !(name ~ "thread:*") || process == "dd"'
    local ctl=(pmweave ctl -h "$WEAVE_HOST")
    "${ctl[@]}" enable spans:{process,cpu,thread,irq,softirq,block} syscalls:sys_enter_pwrite64
    "$LOAD" write 50
    dd if=/dev/zero of=/dev/vda bs=4096 count=20 oflag=direct conv=fsync status=none
    assert_refused 1 'on for every process' "${ctl[@]}" enable spans:cpu --pid $$
    "${ctl[@]}" disable '*:*'
    recent >all
    assert_equal 0 "$(matching -c '"type":"loss"' all)" losses
    assert_equal 50 "$(grep -c 'sys_enter_pwrite64.*"process":"kernel_load"' all)"
    local expected
    for expected in irq:local_timer irq:virtio softirq:TIMER 'thread:blocked.*"reason":"D"' \
        'cpu:busy.*"process":"kworker' 'process:life.*"done".*"filename":"[^"]*/dd"' \
        'block:flush.*"done"'; do
        grep -q "\"name\":\"$expected" all || fail "no $expected"
    done
    grep '"name":"block:write"' all >events
    assert_equal '[20,[["block 254,0",4096,0]]]' \
        "$(query '[length, (map([.fields.lane, .fields.bytes, .status]) | unique)]')"
    # On each CPU one thing runs at a time.
    grep -m 500 '"name":"cpu:busy"' all >events
    assert_equal '[true,true]' "$(query 'group_by(.fields.lane) | map(map([start, finish]) | sort |
        flatten | . == sort)')"
}

test_a_followed_commands_disk_requests_end_on_any_thread() {
    need_guest
    background sh -c 'while dd if=/dev/vda of=/dev/null bs=8192 count=50 skip=100 iflag=direct status=none
        do sleep 1; done'
    pmweave record --no-processes -q -o archive -k block:block_rq_issue -k block:block_rq_complete -- \
        dd if=/dev/vda of=/dev/null bs=4096 count=30 iflag=direct status=none
    pmweave dump -a archive --json >events
    assert_equal '[["block:block_rq_complete",8,30],["block:block_rq_issue",8,30],["block:read",8,30]]' \
        "$(query 'group_by(.name) | map([.[0].name, (map(.fields.nr_sector) | max), length])')"
    assert_equal '[["done","dd"]]' "$(query 'named("block:read") | map([.state, .fields.process]) | unique')"
    assert_equal '' "$(matching tracefs /proc/mounts)" "mounts that the agent left"
}

sync_says() {
    [[ $(pmweave sync -h "$WEAVE_HOST" 2>&1) == *"$1"* ]]
}

test_a_kernel_without_vsock_is_named() {
    need_guest
    (umask 077 && echo 'a key for both machines' >clock.key)
    printf '%s\n' '[clock]' 'peer = vsock:2:44330' "key = $PWD/clock.key" >clock.conf
    start_host host --config "$PWD/clock.conf"
    wait_until sync_says 'cannot be reached: the kernel has no VSOCK; load the module'
}
