# shellcheck shell=bash
# One user floods everything that a user can reach. Another must notice nothing, and the agent must
# stay within its memory.
# shellcheck disable=SC2016 # quoted commands are for other shells

# shellcheck source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# These two uids meet in the agent's table of users.
readonly FLOODER=4001 VICTIM=5024 MEMORY=16 ROUNDS=3
readonly MARKS=300000 NAMES=5000 SPANS=20000 FILES=3000 CONNECTIONS=8 REQUESTS=16

# Each takes all events, through a pattern, and is never fetched again.
flood_subscriptions() {
    local connection request
    for ((connection = 0; connection < CONNECTIONS; connection++)); do
        AS=$FLOODER connect "greedy$connection" weave.filtered "?name=~'.|0'"
        for ((request = 1; request < REQUESTS; request++)); do
            assert_equal '' "$(ask "greedy$connection" "request ?name=~'.|$request'")"
        done
        ask "greedy$connection" fetch >/dev/null
    done
    assert_contains "$(ask greedy0 'request ?one==1')" "only $REQUESTS filters"
    assert_contains "$(ask greedy0 "store name=~'.|more'")" "only 128 regular expressions"
    assert_contains "$(AS=$FLOODER once weave.events)" "only $((CONNECTIONS * REQUESTS)) subscriptions"
}

# Their process lives on, and so they stay running.
flood_spans() {
    mkfifo held.in
    background setpriv --reuid $FLOODER --regid $FLOODER --clear-groups \
        sh -c 'exec ./producer spans held "$0" <&3' $SPANS 3<>held.in >held.out
    wait_until test -s held.out
    wait_until metric_exceeds 0 weave.lost.records agent_limit
}

flood_names() {
    as_user $FLOODER bash -c '. "$PCP_TRACE_SH"; for ((n = 0; n < $1; n++)); do
        pcp_trace begin "name$0.$n"; pcp_trace end 0; pcp_trace value "gauge$0.$n" $n; done' "$1" $NAMES
}

# Rings and counts of losses that seem to be from other boots, and files of no meaning.
flood_files() {
    local format
    for format in "$FLOODER.%032g.v1.ring" "$FLOODER.%032g.v1.shell.lost" junk%g; do
        seq -f "host/rings/$format" $(($1 * FILES + 1)) $((($1 + 1) * FILES)) |
            as_user $FLOODER xargs touch -d @0
    done
}

flood_events() {
    dying as_user $FLOODER ./producer burst "flood-$1" $MARKS
}

# live_normally ROUND: a span, a mark and a gauge, all with new names.
live_normally() {
    as_user $VICTIM bash -c '. "$PCP_TRACE_SH"; pcp_trace begin "span$0"; pcp_trace mark "mark$0"
        pcp_trace value "gauge$0" 17; sleep 0.3; pcp_trace end 0' "$1"
    expected+=("mark$1" "span$1")
}

check_victims_counters() {
    wait_until metric_is 1 weave.hits.count "$VICTIM:shell:span$1"
    assert_equal 1 "$(metric weave.hits.count "$VICTIM:shell:mark$1")" "the victim's hits"
    assert_equal 17 "$(metric weave.value "$VICTIM:gauge$1")" "the victim's gauge"
}

flood_once() {
    local flood floods=()
    for flood in flood_files flood_names flood_events; do
        background $flood "$1"
        floods+=("$!")
    done
    live_normally "$1"
    assert_equal '' "$(AS=$VICTIM once weave.filtered "?round==$1")" "a new subscription"
    check_victims_counters "$1"
    for flood in "${floods[@]}"; do
        wait "$flood"
    done
    settle
}

instances_of_flooder() {
    pminfo -h "$WEAVE_HOST" -f "$1" | grep -vF '(other)' | grep -c "\"$FLOODER:"
}

# The flooder has met every limit.
check_that_it_bit() {
    assert_equal 512 "$(instances_of_flooder weave.hits.count)" "the flooder's names"
    assert_equal 512 "$(instances_of_flooder weave.value)" "its gauges"
    metric_exceeds 0 weave.lost.values
    metric_exceeds 0 weave.lost.records client_too_slow
    grep -q 'too many rings' host/log/weave.log
}

# The agent has a few of them open at any time.
remove_floods_files() {
    find host/rings -ignore_readdir_race -user $FLOODER -empty -delete
    wait_until metric_is '' weave.ring.error
    settle
}

# Subscriptions and bookmarks have 5 MiB of their own.
check_state_size() {
    local size
    size=$(du -sm host/state | cut -f 1)
    echo "the state: $size MiB, for memory = ${MEMORY}M"
    ((size <= MEMORY + 5)) || fail "the state is too large"
}

main() {
    local round agent idle flooded expected=()
    prepare_host
    printf '[agent]\nmemory = %sM\n[process]\nscripts = no\n' $MEMORY >weave.conf
    start_host host --config weave.conf
    agent=$(metric weave.agent.pid)
    idle=$(footprint "$agent")
    # It fetches nothing during the flood, so its events have to be kept for it.
    AS=$VICTIM connect patient weave.filtered '?name!="none"'
    ask patient fetch

    flood_subscriptions
    flood_spans
    # Its true ring must be open before the false ones take all of its places.
    flood_names first
    settle
    flood_once 0
    flooded=$(footprint "$agent")
    for ((round = 1; round < ROUNDS; round++)); do
        flood_once $round
    done
    live_normally last
    check_victims_counters last

    assert_equal "${expected[*]}" "$(ask patient fetch | names)" "the victim's events"
    check_that_it_bit
    check_state_size
    remove_floods_files
    check_growth "the agent, from idle" "$idle" $((MEMORY << 10))
    check_growth "the agent, from the first flood" "$flooded" 2048
}
