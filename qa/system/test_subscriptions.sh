# shellcheck shell=bash
# Filters at the server, and positions that outlast restarts.
# shellcheck disable=SC2016 # quoted commands are for the traced shell

# shellcheck source=fetcher.sh
. "$(dirname "${BASH_SOURCE[0]}")/fetcher.sh"

fetched_numbers() {
    sed -n 's/^point .*"n":\([0-9]*\).*/\1/p'
}

test_clients_of_different_speeds_and_a_logger_each_get_exactly_their_events() {
    printf '[agent]\nmemory = 4M\n[subscription odd]\nfilter = name == "odd"\n' >weave.conf
    start_host host --config weave.conf
    connect quick weave.filtered '?name=="even"'
    connect choosy weave.events
    connect stalled weave.events
    ask choosy 'store n < 10 || n >= 39990'
    local client round
    for client in quick choosy stalled; do
        ask "$client" fetch
    done
    start_logger odd 'weave.filtered["odd"]'
    for round in {0..9}; do
        emit "for ((n = $round * 4000; n < ($round + 1) * 4000; n += 2)); do
                  pcp_trace mark even n=\$n; pcp_trace mark odd n=\$((n + 1)); done"
        ask quick fetch >>quick.txt
    done
    seq 0 2 39998 | cmp - <(fetched_numbers <quick.txt)
    { seq 0 9 && seq 39990 39999; } | cmp - <(ask choosy fetch | fetched_numbers)

    ask stalled fetch >stalled.txt
    local missed
    missed=$(sed -n 's/^loss \([0-9]*\) client too slow$/\1/p' stalled.txt)
    seq "$missed" 39999 | cmp - <(fetched_numbers <stalled.txt)
    assert_equal "$missed" "$(metric weave.lost.records client_too_slow)"

    wait_until metric_is 0 weave.agent.backlog
    stop_logger
    seq 1 2 39999 | cmp - <(pmweave dump -a odd --json | jq 'select(.type != "sample") | .fields.n')
}

test_a_durable_subscription_loses_nothing_while_pmlogger_restarts() {
    printf '[subscription kept]\nfilter = name != "noise"\ndurable = yes\n' >weave.conf
    start_host host --config weave.conf
    start_logger monday 'weave.filtered["kept"]'
    emit 'pcp_trace mark one'
    stop_logger
    emit 'pcp_trace mark two; pcp_trace mark noise'
    pminfo -h "$WEAVE_HOST" -f weave.filtered >/dev/null
    wait_until metric_is 1 weave.agent.subscriptions
    kill_agent
    revive_agent
    start_logger tuesday 'weave.filtered["kept"]'
    emit 'pcp_trace mark three'
    wait_until metric_is 0 weave.agent.backlog
    stop_logger
    assert_equal "one two three" "$(archived monday tuesday)"
}

test_a_durable_position_begins_with_a_reload_and_outlasts_a_bad_configuration() {
    printf '[agent]\nmemory = 8M\n[subscription kept]\n' >weave.conf
    start_host host --config weave.conf
    start_logger monday 'weave.filtered["kept"]'
    local good=$'[agent]\nmemory = 8M\n[subscription kept]\ndurable = yes'
    reconfigure <<<"$good"
    stop_logger
    emit 'pcp_trace mark one'
    echo "[subscrption kept]" >host/weave.conf
    kill_agent
    revive_agent
    assert_equal 1 "$(metric weave.agent.config.failed)"
    assert_equal $((8 << 20)) "$(metric weave.agent.memory.limit)"
    emit 'pcp_trace mark two'
    reconfigure <<<"$good"
    start_logger tuesday 'weave.filtered["kept"]'
    wait_until has_archived tuesday "one two"
}

test_a_remote_pmlogger_keeps_its_filter_across_a_restart_of_the_agent() {
    local port
    port=$(free_port)
    printf '[access]\nremote = all\n' >weave.conf
    start_host host --config weave.conf --port "$port"
    VIA=127.0.0.1:$port start_logger slow "weave.filtered[\"?name=~'^keep%5Cd'\"]"
    emit 'pcp_trace mark keep1; pcp_trace mark drop'
    wait_until metric_is 0 weave.agent.backlog
    kill_agent
    bash -c '. "$PCP_TRACE_SH"; pcp_trace mark keep2; pcp_trace mark drop'
    revive_agent
    emit 'pcp_trace mark keep3'
    wait_until has_archived slow "keep1 keep2 keep3"
    stop_logger
    pmlogcheck slow
}

has_archived() {
    [[ $(archived "$1" 2>/dev/null) == "$2" ]]
}

test_a_connection_keeps_its_place_and_its_filter_when_the_agent_is_killed() {
    start_host host
    connect client weave.events
    ask client 'store name != "noise"'
    ask client fetch
    emit 'pcp_trace mark one'
    assert_equal one "$(ask client fetch | names)"
    emit 'pcp_trace mark two'
    kill_agent
    bash -c '. "$PCP_TRACE_SH"; pcp_trace mark three; pcp_trace mark noise'
    revive_agent
    settle
    assert_equal "two three" "$(ask client fetch | names)"
}

test_a_slow_span_comes_while_it_runs_and_a_failed_one_at_its_end() {
    start_host host
    connect slow weave.filtered '?duration > 200ms'
    connect failed weave.filtered '?status != 0'
    ask slow fetch
    ask failed fetch
    mkfifo gate
    background bash -c '. "$PCP_TRACE_SH"; pcp_trace begin job; read -r <gate; pcp_trace end 2'
    wait_until gets slow "running job"
    assert_equal "" "$(ask failed fetch)"
    echo >gate
    wait_until gets slow "done job"
    wait_until gets failed "done job"
}

gets() {
    [[ $(ask "$1" fetch) == "$2 "* ]]
}

test_a_request_since_a_time_beyond_the_history_starts_with_a_loss() {
    printf '[agent]\nmemory = 4M\n' >weave.conf
    start_host host --config weave.conf
    local began
    began=$(metric weave.clock.now)
    emit 'pcp_trace mark first'
    assert_equal first "$(once weave.filtered "@since=$began?name!='noise'" | names)"
    emit 'for ((n = 0; n < 30000; n++)); do pcp_trace mark noise; done'
    assert_equal "loss -1 history gone" "$(once weave.filtered "@since=$began?name!='noise'")"
    assert_equal "" "$(once weave.filtered "@since=$(metric weave.clock.now)?name!='noise'")"
    assert_equal 0 "$(metric weave.lost.uncounted history_gone)"
}

test_with_wait_set_a_ring_keeps_what_the_history_cannot_until_a_client_comes() {
    printf '[agent]\nmemory = 4M\nwait = yes\n' >weave.conf
    start_host host --config weave.conf
    local step
    for step in {0..19}; do
        bash -c '. "$PCP_TRACE_SH"
                 for ((n = $1 * 2000; n < ($1 + 1) * 2000; n++)); do pcp_trace mark m n=$n; done' - "$step"
    done
    connect late weave.filtered '@recent?'
    wait_until has_fetched late 40000
    seq 0 39999 | cmp - <(fetched_numbers <late.txt)
}

test_bad_and_oversized_filters_are_refused_with_their_cause() {
    start_host host
    assert_contains "$(once weave.filtered '?name ==')" "column 8: expected"
    assert_contains "$(once weave.filtered '@soon?')" "expected ?FILTER"
    assert_contains "$(once weave.filtered "?$(printf 'x%.0s' {1..3000})==1")" "2048"
    assert_contains "$(once weave.filtered "?$(printf '%%20%.0s' {1..2000})")" "only 4095 bytes"
    connect client weave.events
    ask client 'store name == "kept"'
    assert_contains "$(ask client 'store name = = 1')" "column"
    ask client fetch
    emit 'pcp_trace mark kept; pcp_trace mark other'
    assert_equal kept "$(ask client fetch | names)"
}
