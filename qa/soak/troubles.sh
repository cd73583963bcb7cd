# shellcheck shell=bash
# What goes wrong. The agent lives through each trouble_*, and through no crash_*. Each waits for
# proof that it has had its effect, and so fails if it has none.
# shellcheck disable=SC2154 # breakage.sh starts the processes

is_stopped() {
    [[ $(ps -o stat= -p "${1#-}") == T* ]]
}

# while_stopped PID|-GROUP COMMAND...
while_stopped() {
    kill -STOP -- "$1"
    wait_until is_stopped "$1"
    "${@:2}"
    kill -CONT -- "$1"
}

a_while() {
    sleep "$((RANDOM % 2)).$((RANDOM % 10))"
}

# while_full DIRECTORY COMMAND...
while_full() {
    local size used
    read -r size used < <(df -k --output=size,used "$1" | tail -n 1)
    mount -o "remount,size=$((used + 16384))k" "$1"
    cat /dev/zero >"$1/filler" 2>/dev/null || true
    "${@:2}"
    mount -o "remount,size=${size}k" "$1"
    rm "$1/filler"
}

# causing CAUSE COMMAND...: the agent must come to count a loss of that cause.
causing() {
    local before
    before=$(metric weave.lost.records "$1")
    "${@:2}"
    wait_until metric_exceeds "$before" weave.lost.records "$1"
}

set_memory() {
    write_config "$1"
    kill -HUP "$agent"
    wait_until metric_is $(($1 << 20)) weave.agent.memory.limit
}

trouble_stop_agent() { while_stopped "$agent" a_while; }
trouble_stop_pmcd() { while_stopped "$(<host/pmcd.pid)" a_while; }
trouble_stop_logger() { while_stopped "$logger" a_while; }
trouble_stop_client() { while_stopped "$(any_of "${clients[@]}")" a_while; }
trouble_stop_producer() { while_stopped "-$(any_of "${producers[@]}")" a_while; }

trouble_overflow_ring() {
    causing ring_full while_stopped "$agent" from_markers "burst-$turn" burst 50000
}

burst_of_calls() {
    local goal=$(($(calls_made) + 20000))
    from_kernel "burst-$turn" 20000
    wait_until has_made_calls $goal
}

trouble_overflow_kernel_buffer() {
    causing kernel_overrun while_stopped "$agent" burst_of_calls
    settle
}

send_bulk() {
    from_bulk "bulk-$turn"
    settle
}

# The others must lose nothing by it, though the history turns over.
trouble_outrun_client() {
    causing client_too_slow while_stopped "$slow_client" send_bulk
    rename_log logs/bulk.log old
    rm logs/bulk.log.old
    # An agent that dies with a deleted file open must report that lines may be lost.
    wait_until metric_is 1 weave.log.files bulk
    wait_for_clients
}

# For a user who has no ring yet.
trouble_fill_rings() {
    causing no_ring while_full host/rings from_shell "ringless-$turn" $((USER_ID + turn))
}

refusals_of_disk() {
    matching -c 'cannot make .*No space left' host/log/weave.log
}

trouble_fill_state() {
    local before
    before=$(refusals_of_disk)
    while_full host/state set_memory $((MEMORY + 4))
    (($(refusals_of_disk) > before)) || fail "the agent did not notice its full disk"
    set_memory "$MEMORY"
}

trouble_fill_archives() {
    while_full archives wait_until is_gone "$logger"
    restart_logger
}

# While it waits for a batch.
trouble_kill_logger() {
    while_stopped "$agent" kill_logger
    restart_logger
}

kill_logger() {
    sleep 0.2
    kill -KILL "$logger"
    dying wait "$logger"
}

has_recorded() {
    pmweave dump -a "$1" --unsorted | grep -F "$2" >/dev/null
}

# What it wrote must be readable, and must not look whole.
trouble_kill_recorder() {
    local archive=killed-$turn
    background pmweave record -q -o "$archive" -h "$WEAVE_HOST" -x "$WANTED" 2>>complaints
    wait_until has_recorded "$archive" soak.mark 2>/dev/null
    kill -KILL $!
    dying wait $!
    dump "$archive" --unsorted | make_ledger >killed
    assert_equal 1 "$(matching -c '^loss .* recording_cut_short ' killed)" "reports of the kill"
    assert_no_repeats killed
    rm -r "$archive"
}

# The link carries the remote client and the clock's probes.
trouble_drop_link() {
    ip link set lo down
    wait_until metric_is holdover weave.clock.state
    ip link set lo up
    wait_until metric_is locked weave.clock.state
}

trouble_vacuum_journal() {
    local files
    wait_until journal_has_rotated
    files=(journal/*.journal)
    settle
    rm "${files[@]:0:${#files[@]}-1}"
}

journal_has_rotated() {
    local files=(journal/*.journal)
    ((${#files[@]} > 1))
}

replace_agent() {
    "$@"
    wait_until is_gone "$agent"
    a_while
    is_child "$caller" || fail "the process that the kernel traces has ended"
    revive_agent
    note_agent
}

crash_agent() {
    replace_agent kill -KILL "$agent"
    wait_for_clients
}

crash_agent_while_a_client_is_stopped() {
    while_stopped "$(any_of "${clients[@]}")" replace_agent kill -KILL "$agent"
    wait_for_clients
}

kill_in_a_moment() {
    sleep "0.00$((RANDOM % 10))"
    kill -KILL "$agent"
}

# While it reads rings and kernel buffers that have overflowed.
crash_agent_under_load() {
    while_stopped "$agent" overflow_both
    replace_agent kill_in_a_moment
    wait_for_clients
}

overflow_both() {
    from_markers "burst-$turn" burst 50000
    burst_of_calls
}

crash_agent_while_it_resizes() {
    write_config $((MEMORY + 4))
    kill -HUP "$agent"
    replace_agent kill_in_a_moment
    set_memory "$MEMORY"
    wait_for_clients
}

crash_agent_gently() {
    replace_agent kill -TERM "$agent"
    wait_for_clients
}

pmcd_has_dropped_agent() {
    [[ $(metric pmcd.agent.status weave) == [1-9]* ]]
}

crash_agent_by_pmcds_timeout() {
    kill -STOP "$agent"
    wait_until pmcd_has_dropped_agent
    replace_agent wake_agent
    wait_for_clients
}

# Unless pmcd has killed it.
wake_agent() {
    is_gone "$agent" || kill -CONT "$agent"
}

crash_pmcd() {
    kill -KILL "$(<host/pmcd.pid)"
    wait_until is_gone "$agent"
    a_while
    start_pmcd
    restart_logger
    wait_for_clients
}

any_of() {
    echo "${@:1 + pick % $#:1}"
}
