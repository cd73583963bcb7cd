# shellcheck shell=bash
# Agents that probe each other: their states, and their times against the true time.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=clock_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/clock_lib.sh"

WRONG='simulate = +2.5s +50ppm'

# The reference a and the wrong host b, a wire apart. b is the current host.
start_pair() {
    make_namespaces a b
    wire a b 1
    clock_host a 'reference = yes' 'listen = 10.0.1.1'
    clock_host b 'peer = 10.0.1.1' "$WRONG"
    wait_until_settled 10.0.1.1
}

# assert_ticks SECONDS ERROR_US BOUND_US [LAUNCHER]...
assert_ticks() {
    local error bound outside count
    read -r error bound outside count < <(measure_ticks "$1" "${@:4}")
    assert_equal $(($1 * 500)) "$count" "ticks"
    assert_equal 0 "$outside" "ticks with the truth outside their bound"
    [[ $error == unknown ]] || ((error <= $2 * 1000)) || fail "the error is $error ns"
    ((bound <= $3 * 1000)) || fail "the bound is $bound ns"
}

test_nothing_listens_until_configured() {
    local pid port before after now
    start_host plain
    pid=$(metric weave.agent.pid)
    assert_lacks "$(ss -Huanp)" "pid=$pid,"
    assert_equal unsynchronised "$(metric weave.clock.state)"
    assert_equal '0 0 ' "$(metric weave.clock.offset) $(metric weave.clock.simulated) $(metric weave.clock.bound)"
    before=$(date +%s%N) now=$(metric weave.clock.now) after=$(date +%s%N)
    ((before <= now && now <= after)) || fail "$now is not between $before and $after"

    port=$(free_port)
    clock_host wrong "listen = 127.0.0.1:$port" 'simulate = -1h'
    assert_contains "$(ss -Huanp "sport = :$port")" "pid=$(metric weave.agent.pid),"
    assert_equal 1 "$(metric weave.clock.simulated)"
    before=$(date +%s%N) now=$(($(metric weave.clock.now) + 3600 * 10 ** 9)) after=$(date +%s%N)
    ((before <= now && now <= after)) || fail "$now is not between $before and $after"
    reconfigure_clock wrong
    wait_until prints_nothing ss -Huan "sport = :$port"
}

test_wrong_settings_give_clear_states() {
    local one two
    one=127.0.0.1:$(free_port) two=127.0.0.2:$(free_port)
    clock_host a "listen = $one" "peer = $two"
    wait_until metric_is unreachable weave.clock.peer.state "$two"
    assert_equal searching "$(metric weave.clock.state)"
    assert_contains "$(metric weave.clock.detail)" "peer $two cannot be reached: Connection refused"

    head -c 32 /dev/urandom >other.key
    clock_host b "listen = $one" "peer = $one" "key = $PWD/other.key"
    assert_equal 'cannot listen' "$(metric weave.clock.state)"
    assert_contains "$(metric weave.clock.detail)" 'Address already in use'

    reconfigure_clock b "listen = $two" "peer = $one" "key = $PWD/other.key"
    wait_for_state b 'wrong key'
    wait_for_state a 'wrong key'
    metric_holds weave.clock.rejected '> 0' wrong_key
    assert_equal 0 "$(metric weave.clock.answered)"

    reconfigure_clock b "listen = $two"
    wait_for_state a 'no reference'
    reconfigure_clock b "listen = $two" "peer = $one"
    wait_for_state a loop
    wait_for_state b loop

    reconfigure_clock a "listen = $one" "peer = $two" 'reference = yes'
    wait_for_state b locked
    reconfigure_clock b "listen = $two" 'reference = yes'
    wait_for_state a 'two references'
    wait_for_state b 'two references'
    assert_contains "$(metric weave.clock.detail)" 'both b and a are references'
    assert_contains "$(cat b/log/weave.log)" "clock: wrong key: peer $one refuses this host's key"
}

test_junk_and_an_unknown_name_disturb_nothing() {
    make_namespaces a b
    wire a b 1
    clock_host a 'reference = yes' 'listen = 10.0.1.1'
    background_inside b "$WORKLOAD" flood 10.0.1.1 44330 1000 0
    clock_host b 'peer = nowhere.invalid' 'peer = 10.0.1.1' "$WRONG"
    wait_until_settled 10.0.1.1
    wait_until metric_is unreachable weave.clock.peer.state nowhere.invalid
    reconfigure_clock b 'peer = 10.0.1.1' "$WRONG"
    wait_until metric_is '' weave.clock.peer.state nowhere.invalid
    assert_equal locked "$(metric weave.clock.state)"
    use_host a
    wait_until metric_holds weave.clock.rejected '> 1000' malformed
}

test_idle_and_loaded() {
    local i
    start_pair
    assert_equal 1 "$(metric weave.clock.peer.kernel_stamps 10.0.1.1)"
    assert_ticks 2 1 10
    for i in 1 2 3 4; do
        background bash -c "while :; do : $i; done"
    done
    assert_ticks 2 1 10
}

test_one_direction_congested() {
    start_congested_pair
    assert_ticks 3 20 50
}

test_three_hops_over_ipv4_and_ipv6() {
    [[ -d /proc/sys/net/ipv6 ]] || skip "this kernel has no IPv6"
    make_namespaces a b c d
    wire a b 1
    wire b c 2
    wire c d 3
    # An answer must come from the address that was asked, which here is not the first.
    inside c ip address add 10.0.3.7/24 dev to-d
    clock_host a 'reference = yes' 'listen = 0.0.0.0:123'
    clock_host b 'peer = 10.0.1.1:123' 'listen = [fd00:2::1]:123' "$WRONG"
    clock_host c 'peer = [fd00:2::1]:123' 'listen = [::]' 'simulate = -1d -80ppm'
    clock_host d 'peer = 10.0.3.7' 'simulate = +3ms +20ppm'
    wait_until_settled 10.0.3.7
    assert_equal 'a 3' "$(metric weave.clock.reference) $(metric weave.clock.hops)"
    assert_ticks 2 3 30
}

test_partition_holdover_and_recovery() {
    local epoch bound outside
    start_pair
    epoch=$(metric weave.clock.epoch)
    inside a nft 'add table inet cut
        add chain inet cut in { type filter hook input priority 0; policy drop; }' ||
        skip "this kernel has no nftables"
    wait_for_state b holdover
    assert_equal silent "$(metric weave.clock.peer.state 10.0.1.1)"
    bound=$(metric weave.clock.bound)
    read -r _ _ outside _ < <(measure_ticks 1)
    assert_equal 0 "$outside" "ticks with the truth outside their bound"
    metric_holds weave.clock.bound "> $bound + 3000"

    inside a nft delete table inet cut
    wait_for_state b locked
    wait_until metric_holds weave.clock.bound "< $bound"
    assert_ticks 1 1 10
    assert_equal "$epoch" "$(metric weave.clock.epoch)"
}

test_time_namespaces() {
    local shift=(unshare -T --monotonic 86400 --boottime 500)
    make_namespaces a b
    "${shift[@]}" true || skip "this kernel has no time namespaces"
    wire a b 1
    clock_host a 'reference = yes' 'listen = 10.0.1.1'
    LAUNCHER=${shift[*]} clock_host b 'peer = 10.0.1.1'
    wait_until_settled 10.0.1.1
    # Producers in the agent's time namespace, outside it, and in a third.
    assert_ticks 1 1 10 nsenter -t "$(metric weave.agent.pid)" -T
    assert_ticks 1 1 10
    assert_ticks 1 1 10 unshare -T --monotonic 7
}

test_a_step_changes_no_duration() {
    local port epoch started duration limit
    port=127.0.0.1:$(free_port)
    clock_host a 'reference = yes' "listen = $port"
    clock_host b "peer = $port" "$WRONG"
    wait_until_settled "$port"
    epoch=$(metric weave.clock.epoch)
    started=$(date +%s%N)
    mkfifo go
    for host in a b; do
        use_host "$host"
        # shellcheck disable=SC2016 # for the inner shell
        background bash -c '. "$PCP_TRACE_SH"; pcp_trace begin long; read -r <go; pcp_trace end 0'
        wait_until metric_is 1 weave.agent.running
    done

    reconfigure_clock a 'reference = yes' "listen = $port" 'simulate = -1h'
    use_host b
    wait_until metric_is $((epoch + 1)) weave.clock.epoch
    wait_until metric_holds weave.clock.gap.start "> $started - 10 ^ 10"
    metric_holds weave.clock.offset '< -3602 * 10 ^ 9'
    exec 3<>go
    printf '\n\n' >&3
    for host in a b; do
        use_host "$host"
        wait_until metric_is 0 weave.agent.running
        limit=$(($(date +%s%N) - started))
        duration=$(recent -x 'name == "long"' | jq .duration_ns)
        ((duration > 0 && duration < limit)) || fail "on $host the span took $duration ns"
    done
}

is_confirmed_since() {
    local now
    now=$(metric weave.clock.now)
    ((now - $(metric weave.clock.age) > $1))
}

# Of the marks in the history, once the agent has read them: [NAME,whether it has a bound].
bounds_of_marks() {
    recent | jq -c '[.name, has("bound_ns")]' | xargs
}

test_what_was_read_before_a_step_came_to_light_has_no_bound() {
    local port
    port=127.0.0.1:$(free_port)
    clock_host a 'reference = yes' "listen = $port"
    clock_host b "peer = $port" "$WRONG"
    wait_until_settled "$port"
    bash -c '. "$0"; pcp_trace mark early' "$PCP_TRACE_SH"
    wait_until is_confirmed_since "$(metric weave.clock.now)"
    pmweave host stop "$PWD/a"
    bash -c '. "$0"; pcp_trace mark late' "$PCP_TRACE_SH"
    assert_equal '[early,true] [late,true]' "$(bounds_of_marks)"
    clock_host a 'reference = yes' "listen = $port" 'simulate = -1h'
    use_host b
    wait_until metric_holds weave.clock.offset '< -3600 * 10 ^ 9'
    assert_equal '[early,true] [late,false]' "$(bounds_of_marks)"
}

# Prints the times of the named events, in the order of the names.
times_of() {
    local name lines
    lines=$(cat)
    for name; do
        grep "\"name\":\"$name\"" <<<"$lines" | grep -o '"time_ns":[0-9]*' | cut -d: -f2
    done | xargs
}

test_stock_tools_and_cut_archives_get_corrected_times() {
    local port before after parent child raw_child
    port=$(free_port)
    clock_host a 'reference = yes' "listen = localhost:$port"
    clock_host b "peer = localhost:$port" 'simulate = +1h' 'key = clock.key'
    wait_until metric_is locked weave.clock.state
    background pmevent -h "$WEAVE_HOST" -t 0.1 -z weave.events >stock
    background pmweave record -q -o recording -h "$WEAVE_HOST"
    wait_until metric_holds weave.agent.subscriptions '>= 2'
    mkfifo go
    before=$(date +%s%N)
    # shellcheck disable=SC2016 # for the inner shell
    bash -c '. "$PCP_TRACE_SH"; pcp_trace begin parent
             (read -r <go; pcp_trace mark child) & pcp_trace end 0'
    after=$(date +%s%N)
    echo >go
    wait_until grep -q '"child"' stock
    kill -INT $!
    wait $!

    pmlogextract -S +0.001 recording/*.meta cut
    read -r parent child < <(pmweave dump -a cut --json | times_of parent child)
    ((before < parent && parent < after)) || fail "the parent is at $parent, not after $before"
    ((after < child && child < $(date +%s%N))) || fail "the child was moved to $child"
    assert_contains "$(cat stock)" "$(date -d "@${child::-9}" +%T).${child: -9:3}"
    assert_contains "$(pmweave dump -a cut --json -x 'name == "child"')" '"bound_ns":'
    raw_child=$(pmweave dump -a cut --json --raw | times_of child)
    (((raw_child - child + 10 ** 7) / (2 * 10 ** 7) == 3600 * 50)) || fail "raw, it is at $raw_child"
}

test_a_killed_agent_carries_on_in_its_epoch() {
    local epoch pid outside count
    start_pair
    epoch=$(metric weave.clock.epoch) pid=$(metric weave.agent.pid)
    kill -KILL "$pid"
    wait_until is_gone "$pid"
    "$WORKLOAD" ticks 500 1000
    kill -HUP "$(cat b/pmcd.pid)"
    wait_until eval 'metric_is locked weave.clock.state 2>/dev/null'
    assert_equal "$epoch" "$(metric weave.clock.epoch)"
    read -r _ _ outside count < <(recent | judge_times)
    assert_equal '0 500' "$outside $count" "ticks outside their bound, and all"
}

# Prints how many messages there are in a dump, and how many arrived before they were sent.
count_inversions() {
    jq -rs 'map(select(.state == "done" and (.fields.send // .fields.receive))) |
            group_by(.fields.send // .fields.receive) | map(select(length == 2) | sort_by(.name)) |
            "\(length) \(map(select(.[0].time < .[1].time)) | length)"' "$1"
}

assert_exchanges() {
    local outside count
    assert_equal '20000 0' "$(count_inversions "$1")" "messages and inversions in $1"
    read -r _ _ outside count < <(judge_times <"$1")
    assert_equal '0 40000' "$outside $count" "events outside their bound in $1, and all"
}

has_lines() {
    (($(grep -c '"state":"done"' "$2") >= $1))
}

test_ten_thousand_exchanges_live_and_replayed() {
    local hosts recorder
    start_pair
    hosts=(-h "$(address_of a)" -h "$(address_of b)")
    background pmweave dump "${hosts[@]}" --json >live
    wait_until metric_holds weave.agent.subscriptions '>= 1'
    background pmweave record -q -o recording "${hosts[@]}"
    recorder=$!
    for host in a b; do
        use_host "$host"
        wait_until metric_holds weave.agent.subscriptions '>= 2'
    done

    use_host a
    background_inside a "$WORKLOAD" serve 10.0.1.1 80
    wait_until is_listening a 10.0.1.1:80
    use_host b
    inside b "$WORKLOAD" ask 10.0.1.1 80 10000 100
    wait_until has_lines 40000 live
    kill -INT "$recorder"
    wait "$recorder"

    assert_exchanges live
    pmweave dump -a recording --json >replayed
    assert_exchanges replayed
    pmweave dump -a recording --json --raw >raw
    assert_equal '20000 10000' "$(count_inversions raw)" "messages and inversions, raw"
    pmweave dump -a recording --json | cmp - replayed
    assert_equal '[20000,10000,0]' "$(pmweave sync -a recording --json |
        jq -c 'select(.method == "messages") | [.messages, .inverted_raw, .inverted_corrected]')"
}
