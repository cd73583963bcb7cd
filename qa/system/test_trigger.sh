# shellcheck shell=bash disable=SC2016 # scripts and jq's programs in single quotes
# pmweave record --trigger. Where a test counts, --before is so long that the count is sure.

# shellcheck source=feed.sh
. "$(dirname "${BASH_SOURCE[0]}")/feed.sh"
# shellcheck source=recording_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/recording_lib.sh"

run_trigger() {
    exec pmweave record -o sets --trigger 'name == "alarm"' "$@" 2>messages
}

# arm OPTION...: returns once it is waiting, and sets $recorder.
arm() {
    rm -f messages
    background run_trigger "$@"
    recorder=$!
    wait_until has_line messages 'waiting for a match'
}

has_saved() {
    (($(grep -c '^pmweave.*: saved' messages) >= $1))
}

# fire N: one more match, which ends in the Nth message of saving.
fire() {
    marks alarm "$1" "$1"
    wait_until has_saved "$1"
}

disarm() {
    kill "$recorder"
    wait "$recorder"
}

has_passed() {
    ((${EPOCHREALTIME/./} > ${1/./} + $2 * 1000))
}

# let_pass MILLISECONDS: for what must be at least so far apart.
let_pass() {
    wait_until has_passed "$EPOCHREALTIME" "$1"
}

# Waits until the recorder has been sent all that has happened on the current host.
let_fetch() {
    settle
    wait_until metric_is 0 weave.agent.backlog
}

set_count() {
    find sets -mindepth 1 -maxdepth 1 -name '*Z*' | wc -l
}

test_a_match_saves_every_host_with_counters_on_one_axis() {
    host_with b '[clock]\nsimulate = -40s'
    marks early 1 3
    start_host a
    marks alarm 0 0
    let_pass 2000
    arm -h "$(address_of a)" -h "$(address_of b)" --before 10m --after 2s -x 'name != "noise"'
    marks noise 1 3
    (use_host b && marks step 1 50)
    assert_equal 0 "$(set_count)" "sets for a match from before the start"
    fire 1

    assert_equal "a.0 a.index a.meta b.0 b.index b.meta trigger.txt" "$(cd sets/* && echo *)"
    check_with_pcp sets/*/a.meta sets/*/b.meta
    dump sets/* kernel.all.cpu.user kernel.all.load >saved.json 2>errors
    assert_equal "" "$(<errors)"
    assert_equal "1 2 3/$(seq -s ' ' 50)/0 1//0" "$(numbers early <saved.json)/$(numbers step \
        <saved.json)/$(numbers alarm <saved.json)/$(numbers noise <saved.json)/$(count \
        '.type == "loss"' <saved.json)"
    assert_equal '["a","b"] ["1 minute","15 minute","5 minute"]' "$(jq -rs '
        [map(select(.metric == "kernel.all.cpu.user").host), map(.instance // empty)] |
        map(unique | tojson) | join(" ")' saved.json)"
    jq -es 'map(select(.name == "step"))[0] as $step | map(select(.name == "alarm")) |
        $step.time_ns + $step.bound_ns > .[0].time_ns - .[0].bound_ns' saved.json
    assert_contains "$(pmdumplog sets/*/b.meta weave.events)" '"step"'
    disarm
}

test_a_set_has_its_window_and_the_spans_that_were_running() {
    start_host quiet
    start_host host
    arm -h "$WEAVE_HOST" -h "$(address_of quiet)" --before 200ms --after 0
    mkfifo gate
    background bash -c '. "$PCP_TRACE_SH"; pcp_trace begin over; pcp_trace end
        pcp_trace begin job; pcp_trace mark old; : >begun; read -r <gate'
    wait_until test -e begun
    settle
    let_pass 3000
    fire 1
    assert_equal '[["job","running"],["alarm",null]]' \
        "$(dump sets/* 2>errors | jq -cs 'map([.name, .state])')"
    assert_equal "" "$(<errors)"
    echo >gate
    disarm
}

test_the_time_between_sets_is_no_loss() {
    start_host host
    arm -h "$WEAVE_HOST" --before 0 --after 0
    fire 1
    marks step 1 5
    let_fetch
    let_pass 1500
    fire 2
    disarm
    dump sets >saved.json
    assert_equal "2/1 2//0" "$(set_count)/$(numbers alarm <saved.json)/$(numbers step \
        <saved.json)/$(count '.type == "loss"' <saved.json)"
}

test_what_is_dropped_between_the_archives_of_a_set_is_counted_once() {
    start_host host
    arm -h "$WEAVE_HOST" --before 10m --after 0 --memory 64K
    fire 1
    echo | "$WEAVE_BUILD/markers/marker_loop" integers 1 50000 200000 >/dev/null
    let_fetch
    fire 2
    disarm
    read -r saved lost _ < <(tally sets bench.integers 2>/dev/null)
    ((lost > 0))
    assert_equal 50000 $((saved + lost))
}

test_matches_are_merged_and_no_event_comes_twice() {
    start_host host
    arm -h "$WEAVE_HOST" --before 10m --after 0 -x 'name == "step"'
    marks step 1 5
    fire 1
    marks step 6 9
    marks alarm 2 300
    settle
    disarm
    assert_equal 1 "$(set_count)"
    dump sets/* >saved.json
    assert_equal "$(seq -s ' ' 9)" "$(numbers step <saved.json)"
    assert_equal "$(seq -s ' ' 300)" "$(numbers alarm <saved.json)"
    assert_equal 0 "$(count '.type == "loss"' <saved.json)"
    assert_contains "$(<messages)" "around 300 matches"
}

test_the_rate_is_limited_and_only_its_own_oldest_sets_are_removed() {
    local n kept
    start_host host
    mkdir -p sets/20200101T000000Z sets/20200102T000000Z sets/kept
    pmweave record -q -o sets/20200101T000000Z/mine true
    pmweave record -q -o sets/20200102T000000Z/earlier true
    touch sets/20200102T000000Z/{trigger,notes}.txt sets/kept/trigger.txt
    arm -h "$WEAVE_HOST" --before 0 --after 0 --max-size 250K
    assert_refused 1 "another trigger" pmweave record -o sets -h "$WEAVE_HOST" --trigger 'status != 0'
    for n in {1..10}; do
        fire "$n"
    done
    marks alarm 11 13
    disarm
    assert_contains "$(<messages)" "the last 3 matches came too often"
    assert_equal notes.txt "$(ls sets/20200102T000000Z)"
    test -e sets/20200101T000000Z/mine.0 -a -e sets/kept/trigger.txt
    rm -r sets/2020010[12]T000000Z sets/kept
    kept=$(set_count)
    ((kept > 1 && kept < 10 && $(cat sets/*/host.* | wc -c) <= 250 * 1024)) || fail "$(ls -lR sets)"
    assert_equal "$(seq -s ' ' $((11 - kept)) 10)" "$(dump sets | numbers alarm)"
}

test_a_host_that_has_died_still_has_its_last_seconds_saved() {
    start_host dead
    start_host alive
    arm -h "$(address_of dead)" -h "$WEAVE_HOST" --before 10m --after 0
    (use_host dead && marks last 1 5)
    fire 1
    (use_host dead && marks last 6 6 && let_fetch)
    pmweave host stop "$PWD/dead"
    fire 2
    dump sets/* hinv.ncpu >saved.json 2>/dev/null
    assert_equal "1 2 3 4 5 6" "$(numbers last <saved.json)"
    assert_equal '[["dead","recording cut short"]]' \
        "$(jq -cs 'map(select(.type == "loss") | [.host, .cause])' saved.json)"
    assert_contains "$(<messages)" "lacks the last events of 1 host"
    disarm
}

# save_markers COUNT OPTION...: sets `saved` and `lost`. Markers wait for no one, so they come in portions,
# each once the recorder has had the one before.
save_markers() {
    local n
    start_host host
    arm -h "$WEAVE_HOST" --before 10m --after 0 "${@:2}"
    for ((n = 0; n < $1; n += 50000)); do
        echo | "$WEAVE_BUILD/markers/marker_loop" integers 1 50000 200000 >/dev/null
        let_fetch
    done
    fire 1
    disarm
    read -r saved lost < <(pmweave query -a sets --csv "SELECT
        (SELECT count(*) FROM points WHERE name = 'bench.integers'),
        (SELECT total(count) FROM losses)" 2>/dev/null | awk -F , 'END { printf "%d %d\n", $1, $2 }')
}

# As many as ten seconds bring at 100,000 a second, and four times what the agent's history holds.
test_a_million_events_fit_in_the_default_memory() {
    save_markers 1000000
    assert_equal 1000000 $((saved + lost))
    # On a busy machine the agent may be too slow for a ring, but the recorder has dropped nothing.
    assert_equal "$(metric weave.lost.total)" "$lost"
    assert_contains "$(<messages)" "they are packed"
}

test_what_the_memory_could_not_hold_is_counted_as_lost() {
    save_markers 300000 --memory 400K -t 1m
    assert_equal 300000 $((saved + lost))
    ((saved > 0)) || fail "nothing is saved"
    assert_contains "$(dump sets -x 'name == "alarm"')" "raise --memory"
    assert_contains "$(<messages)" "events were lost"
}

test_wrong_calls_are_refused() {
    local trigger=(pmweave record -o sets -h "unix:$PWD/absent" --trigger)
    assert_refused 2 "--trigger: column" "${trigger[@]}" 'name =='
    assert_refused 2 "takes one filter" "${trigger[@]}" ' '
    assert_refused 2 "--before takes a length" "${trigger[@]}" 'status != 0' --before soon
    assert_refused 2 "--after takes a length" "${trigger[@]}" 'status != 0' --after -1s
    assert_refused 2 "--memory takes a size" "${trigger[@]}" 'status != 0' --memory 1
    assert_refused 2 "--recent does not go with" "${trigger[@]}" 'status != 0' --recent
    assert_refused 2 "give -h, and no command" pmweave record -o sets --trigger 'status != 0' true
    assert_refused 2 "--after goes only with" pmweave record -o sets --after 1s true
    assert_refused 1 absent "${trigger[@]}" 'status != 0'
    assert_equal "" "$(ls)"
}
