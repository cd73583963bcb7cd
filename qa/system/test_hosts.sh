# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# pmweave dump and record with several hosts: one axis, and hosts in trouble.

# shellcheck source=feed.sh
. "$(dirname "${BASH_SOURCE[0]}")/feed.sh"

# Two hosts whose clocks are wrong, and which know nothing of each other.
start_wrong_hosts() {
    host_with a '[clock]\nsimulate = +2.5s +50ppm'
    host_with b '[clock]\nsimulate = -40s'
    hosts=(-h "$(address_of a)" -h "$(address_of b)")
}

# take_turns HOST...: numbered points on each in turn, each between two readings of the true time.
take_turns() {
    local n name names=("$@")
    for n in {1..12}; do
        name=${names[n % $#]}
        WEAVE_DIR=$PWD/$name/rings bash -c '. "$PCP_TRACE_SH"; before=${EPOCHREALTIME/./}
            pcp_trace mark turn "n=$1"; echo "$1 $before ${EPOCHREALTIME/./}" >>truth' - "$n"
    done
}

# assert_truth_in_bounds FILE [SHIFT]: the axis is SHIFT ns ahead of the true time.
assert_truth_in_bounds() {
    local n before after time bound
    while read -r n before after; do
        read -r time bound < <(grep -F "\"n\":$n}" "$1" |
            sed -E 's/.*"time_ns":([0-9]+),"bound_ns":([0-9]+),.*/\1 \2/')
        time=$((time - ${2:-0}))
        ((time + bound >= before * 1000 && time - bound <= (after + 1) * 1000)) ||
            fail "turn $n is at $time +- $bound, not in $before..$after us"
        ((bound < 1000000000)) || fail "turn $n has the useless bound $bound"
    done <truth
}

test_probes_through_pmcd_correct_events_and_counters() {
    start_wrong_hosts
    follow out "${hosts[@]}"
    take_turns a b
    stop_following
    assert_truth_in_bounds out
    jq -es --argjson now "$EPOCHSECONDS" 'map(select(.type == "sample")) | length > 2 and
        all(.time_ns / 1e9 - $now | . > -30 and . < 1.5) and all(has("bound_ns"))' out

    pmweave dump "${hosts[@]}" --recent --json >recent.json
    assert_truth_in_bounds recent.json
    jq -r .time recent.json | sort -c
    assert_equal "1 3 5 7 9 11 2 4 6 8 10 12" \
        "$(pmweave dump "${hosts[@]}" --recent --json --raw | numbers turn)"
    use_host a
    assert_equal "$(recent | jq .time)" \
        "$(pmweave dump "${hosts[@]}" --recent --json --raw | jq 'select(.host == "a").time')"
}

test_the_axis_is_the_reference_where_there_is_one() {
    host_with a '[clock]\nsimulate = -40s'
    host_with b '[clock]\nreference = yes\nsimulate = +7s'
    follow out -h "$(address_of a)" -h "$(address_of b)"
    take_turns a b
    stop_following
    grep -F '"host":"a"' out >a.json
    sed -i -n '2~2p' truth
    assert_truth_in_bounds a.json 7000000000
    assert_equal 6 "$(count '.name == "turn" and .clock == "reference"' <out)"
}

# start_recorder DIR ARGUMENT...: returns once the hosts a and b are being recorded.
start_recorder() {
    background pmweave record -q -t 50ms -o "$@"
    follower=$!
    wait_until test -s "$1/a.0" -a -s "$1/b.0"
}

test_recorded_hosts_keep_their_probes() {
    start_wrong_hosts
    start_recorder both "${hosts[@]}"
    take_turns a b
    stop_following
    assert_equal "700 600" "$(stat -c %a both both/a.0 | paste -sd ' ')"
    assert_refused 1 "already holds archives" pmweave record -o both "${hosts[@]}"
    pmweave host stop a
    pmweave host stop b

    pmweave dump -a both --json >first
    assert_truth_in_bounds first
    pmweave dump -a both --json --raw >raw
    assert_equal "1 3 5 7 9 11 2 4 6 8 10 12" "$(numbers turn <raw)"
    assert_equal "$(<first)" "$(pmweave dump -a both/a -a both/b --json)"
    pmweave dump -a both --json --no-events kernel.all.cpu.idle |
        jq -es '(.[-1].time_ns - .[0].time_ns < 37e9) and (map(.host) | unique) == ["a", "b"]'

    assert_equal "" "$(pmlogcheck both/a 2>&1)"
    assert_contains "$(pmevent -a both/a weave.events)" 'weave.param.name "turn"'
    assert_contains "$(pminfo -a both/a -t kernel.all.load)" "load average"
    pmlogextract both/a copy
    assert_equal "$(grep -F '"host":"a"' first)" "$(pmweave dump -a copy --json)"
    assert_contains "$(pmevent -a copy weave.events)" 'weave.param.name "turn"'
}

test_hosts_are_recorded_while_a_command_runs() {
    local status=0
    start_wrong_hosts
    export -f take_turns
    pmweave record -q -o both "${hosts[@]}" -- bash -c 'take_turns a b; exit 3' || status=$?
    assert_equal 3 "$status"
    pmweave dump -a both --json >out
    assert_truth_in_bounds out
    assert_refused 127 "cannot run" pmweave record -o none "${hosts[@]}" no-such-command
    assert_refused 1 "cannot connect" pmweave record -o none -h "unix:$PWD/nobody" touch none
    [[ ! -e none ]]
}

test_a_step_of_the_reference_gets_a_notice() {
    local listen notice="b: a clock was stepped: the bounds of events from 2"
    listen=127.0.0.1:$(free_port)
    head -c 32 /dev/urandom >key
    chmod 600 key
    host_with a "[clock]\nkey = $PWD/key\nreference = yes\nlisten = $listen"
    host_with b "[clock]\nkey = $PWD/key\npeer = $listen"
    wait_until metric_is locked weave.clock.state
    start_recorder stepped -h "$(address_of a)" -h "$WEAVE_HOST" 2>err
    use_host a
    echo 'simulate = -1h' >>a.conf
    kill -HUP "$(metric weave.agent.pid)"
    wait_until eval "pmweave dump -a stepped 2>&1 | grep -q '$notice'"
    stop_following
    assert_contains "$(<err)" "$notice"
    use_host b
    assert_equal "" "$(recent 2>&1)"
}

test_archives_without_probes_are_unbounded() {
    pmweave record -q -o runs/one bash -c 'pcp_trace mark m n=1'
    pmweave record -q -o runs/two --packed bash -c 'pcp_trace mark m n=2'
    assert_equal 2 "$(pmweave dump -a runs/one -a runs/two -x 'name == "m"' | grep -c ' unbounded ')"
    pmweave dump -a runs --json >all.json
    assert_equal "1 2" "$(numbers m <all.json)"
    assert_equal 0 "$(count 'has("bound_ns") or .clock != "unsynchronised"' <all.json)"
}

test_hosts_of_one_name_get_an_archive_each() {
    local name
    for name in a b; do
        at_exit pmweave host stop "$PWD/$name"
        pmweave host start "$name" --name ..twin.1
        (use_host "$name" && marks "$name" 1 2)
    done
    pmweave record -q -o both --packed --recent -T 0.3 -h "$(address_of a)" -h "$(address_of b)"
    assert_equal 2 "$(find both -name '*.meta' | wc -l)"
    assert_equal "a a b b" "$(pmweave dump -a both --json | jq -r .name | sort | paste -sd ' ')"
}

# Events come before, during and after each kind of trouble with the host b.
trouble_host_b() {
    use_host b
    marks m 1 3
    pmweave host stop b
    marks m 4 6
    (use_host a && marks other 1 1)
    "$@"
    start_host b
    marks m 7 9
    kill_agent
    marks m 10 12
    signal_pmcd HUP b
    wait_until metric_is 12 weave.agent.events
}

test_a_restarted_host_is_resumed() {
    start_host a
    start_host b
    follow out -h "$(address_of a)" -h "$(address_of b)"
    trouble_host_b wait_until has_line out '"name":"other"'
    wait_until has_line out '"n":12'
    stop_following
    assert_equal "$(seq -s ' ' 1 12)" "$(numbers m <out)"
    assert_equal 0 "$(count '.type == "loss"' <out)"
    assert_contains "$(<out.err)" "b: lost the connection"
    assert_contains "$(<out.err)" "b: connected"
}

test_a_metric_comes_back_with_its_agent() {
    start_host h
    follow out -h "$WEAVE_HOST" weave.agent.pid
    # pmcd restarts it at once the first time, and then not for a minute.
    kill_agent
    wait_until has_line out.err "h: connected"
    kill_agent
    wait_until has_line out.err "weave.agent.pid: "
    signal_pmcd HUP h
    wait_until metric_is 0 weave.agent.events
    wait_until has_line out "\"value\":$(metric weave.agent.pid)[,}]"
    stop_following
}

test_many_hosts_fit_or_are_refused() {
    local hosts=() archives=() i
    for i in {1..1001}; do hosts+=(-h "unix:$PWD/$i"); done
    assert_refused 1 "follows at most 1000" pmweave dump "${hosts[@]}"
    assert_refused 1 "records at most 250" pmweave record -o all "${hosts[@]:0:502}"

    pmweave record -q -o job bash -c 'pcp_trace mark m n=1'
    for i in {1..20}; do
        mkdir "$i" && cp job.* "$i"
        archives+=(-a "$i/job")
    done
    (ulimit -Sn 32 && pmweave dump --json "${archives[@]}" hinv.ncpu) >out
    assert_equal 20 "$(count '.name == "m"' <out)"
    assert_refused 1 "ulimit -n" prlimit --nofile=32 pmweave dump "${archives[@]}"
}

test_a_restarted_host_is_recorded_whole() {
    start_host a
    start_host b
    start_recorder both -h "$(address_of a)" -h "$(address_of b)" -x 'n != 8'
    trouble_host_b true
    stop_following
    pmweave dump -a both --json >out
    assert_equal "1 2 3 4 5 6 7 9 10 11 12" "$(numbers m <out)"
    assert_equal 0 "$(count '.type == "loss"' <out)"
    assert_equal "" "$(pmlogcheck both/b 2>&1)"
}

test_a_host_that_starts_late_gives_all_since_the_dump_began() {
    start_host late
    marks m 1 1
    wait_until metric_is 1 weave.agent.events # or it would be news when the host comes back
    pmweave host stop late
    start_host a
    background dump_into out --json -h "$WEAVE_HOST" -h "$(address_of late)"
    follower=$!
    wait_until has_line out.err "cannot connect"
    use_host late
    marks m 2 2
    start_host late
    marks m 3 3
    wait_until has_line out '"n":3'
    stop_following
    assert_equal "2 3" "$(numbers m <out)"
}

test_a_history_that_is_gone_is_a_loss() {
    start_host h
    follow out -h "$WEAVE_HOST"
    pmweave host stop h
    rm -r h/state
    start_host h
    marks m 1 1
    wait_until has_line out '"n":1'
    stop_following
    assert_equal 1 "$(count '.type == "loss"' <out)"
}

test_a_hung_or_dead_host_delays_no_other() {
    local status=0
    start_host b
    start_host a
    follow out -h "$WEAVE_HOST" -h "$(address_of b)"
    signal_pmcd STOP b
    marks m 1 3
    (use_host b && marks late 1 2)
    wait_until has_line out '"n":3'
    wait_until has_line out.err "b is not answering"
    signal_pmcd CONT b
    wait_until has_line out '"name":"late".*"n":2'
    stop_following
    assert_equal "1 2" "$(numbers late <out)"

    recent -h "unix:$PWD/nobody" >rest 2>err || status=$?
    assert_equal "1: 1 2 3" "$status: $(numbers m <rest)"
    assert_contains "$(<err)" "cannot connect to pmcd on unix:$PWD/nobody"
}

test_hosts_are_reached_through_pmproxy() {
    local port proxy
    port=$(free_port)
    host_with h '[access]\nremote = all\npcp = all' --port "$port"
    proxy=$(free_port)
    mkdir proxy
    printf '[pmproxy]\nredis.enabled = false\nresp.enabled = false\n[discover]\nenabled = false\n' >proxy/conf
    background env PCP_RUN_DIR="$PWD/proxy" PCP_TMP_DIR="$PWD/proxy" pmproxy -f -A -d -c proxy/conf \
        -i 127.0.0.1 -p "$proxy" -s "$PWD/proxy/socket" -l proxy/log -U "$(id -un)"
    WEAVE_HOST=127.0.0.1:$port@127.0.0.1:$proxy
    wait_until pminfo -h "$WEAVE_HOST" hinv.ncpu
    marks m 1 3
    assert_equal "2 3" "$(recent -x 'n > 1' | numbers m)"
    pmweave record -q -o out --recent -T 0 -h "$WEAVE_HOST"
    assert_equal "1 2 3" "$(pmweave dump -a out --json | numbers m)"
}
