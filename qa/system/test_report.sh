# shellcheck shell=bash
# pmweave report and pmweave demo, on real scripts.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

record_job() {
    cat >job.sh <<'END'
branch() {
    sleep "$1"
}
branch 0.01 &
branch 1 &
wait
grep -q missing /dev/null || true
sh -c 'exit 3' $'\e[2J' || true
END
    pmweave record -q -o "$1" bash job.sh
}

test_text_json_and_folded_stacks_agree() {
    record_job run
    pmweave report -a run --json >report.json
    assert_equal '["sleep",2,2]' "$(jq -c '.lines[0] | [.name, .line, .count]' report.json)"
    assert_equal sleep "$(jq -r '.critical_path | max_by(.critical_ns).name' report.json)"
    assert_equal "[1,3]" "$(jq -c '[.other_failures[].status] | sort' report.json)"
    jq -e '.commands[] | select(.name == "wait") | .self_ns < .total_ns / 2' report.json
    jq -e '.lines[0] | has("cpu") and .own_cpu < 0.1 and .doing != "cpu"' report.json
    jq -e '([.critical_path[].critical_ns] | add) == .duration_ns' report.json

    pmweave report -a run >report.txt
    assert_contains "$(<report.txt)" "job.sh:2  sleep"
    assert_lacks "$(<report.txt)" $'\e'
    local folded
    folded=$(pmweave report -a run --folded | awk '/;branch;sleep / { total += $NF } END { print total }')
    jq -e ".lines[0].self_ns / 1000 - $folded | fabs < 2" report.json
}

test_the_dashboard_gives_a_wait_the_same_self_time() {
    local in_report
    pmweave record -q -o run bash -c 'work() { sleep 1 & wait; }; work'
    pmweave report -a run --json >report.json
    jq -e '.commands[] | select(.name == "wait") | .self_ns < .total_ns / 2' report.json
    in_report=$(pmweave report -a run | awk '$NF == "wait" { times = $2 " " $1 } END { print times }')
    pmweave -a run --screenshot 120x60 --command 'pane stats' >screen.txt
    assert_equal "$in_report" "$(awk '$1 ~ /^>?wait$/ && $2 == 1 && NF > 7 { print $3, $4 }' screen.txt)"
}

# The lock is held until the job is seen to wait for it.
record_sh_job() {
    cat >job.sh <<'END'
#!/bin/sh
sleep 0.5
flock lock sh -c ': >held; until grep -q -- "->.*:$(stat -c %i lock) " /proc/locks; do sleep 0.1; done; sleep 1' &
until [ -e held ]; do sleep 0.1; done
flock lock true
exit 9
END
    chmod +x job.sh
    pmweave record -q -o run ./job.sh || assert_equal 9 $?
}

test_programs_are_commands_and_their_waits_are_not() {
    record_sh_job
    pmweave report -a run --json >report.json
    jq -e '.failures | any(.name == "job.sh" and .status == 9)' report.json
    jq -e '.commands[] | select(.name == "sleep") | .self_ns >= 1.5e9 and .doing == "sleep"' report.json
    jq -e '.commands[] | select(.name == "flock") | .doing == "lock"' report.json
    jq -e '.commands[] | select(.name == "job.sh") | .self_ns < .total_ns / 2' report.json
    assert_lacks "$(<report.json)$(pmweave report -a run --folded)" wait:
    assert_contains "$(pmweave -a run --screenshot 200x60 --command 'find wait:lock')" 'held by'
}

test_exports_keep_waits_apart_and_under_their_programs() {
    record_sh_job
    pmweave export -a run --format chrome -o - | jq -e '[.traceEvents[] | select(.ph == "X")] |
        any(.name == "wait:lock") and (group_by(.tid) |
            all(map(.name | test("^(wait|thread):")) | unique | length == 1))'
    pmweave export -a run --format otlp -o - | jq -se '[.[].resourceSpans[]?.scopeSpans[].spans[]] |
        map(.traceId + .spanId) as $ids | map(select(.name | startswith("wait:"))) |
        length > 0 and all(.traceId + .parentSpanId | IN($ids[]))'
}

test_loss_shows_in_text_and_beside_folded_stacks() {
    "$WEAVE_BUILD/system/span_archive" spans 100000
    truncate -s $(($(stat -c %s spans.0) / 2)) spans.0
    pmweave report -a spans >text 2>errors && fail "status 0 for a damaged archive"
    assert_contains "$(<text)" 'LOST: an unknown number of records'
    pmweave report -a spans --folded >folded 2>errors && fail "status 0 for a damaged archive"
    assert_contains "$(<folded)" 'request;db.query;disk.read '
    assert_contains "$(<errors)" 'LOST: an unknown number of records'
}

test_mistakes_get_one_line() {
    assert_refused 1 missing pmweave report -a missing
    assert_refused 2 "--top takes a number" pmweave report -a missing --top 0
    assert_refused 2 "--folded goes with neither" pmweave report -a missing --folded --json
    pmweave record -q -o run true
    assert_refused 1 missing pmweave report -a run --diff missing
}

test_the_demo_without_a_terminal_prints_a_report() {
    pmweave demo >summary
    assert_contains "$(<summary)" "on etl db1 db2"
    assert_contains "$(<summary)" "Critical path"
    assert_contains "$(<summary)" "load.sh"
    assert_lacks "$(<summary)" LOST
}

test_the_demo_in_a_terminal_is_live_and_cleans_up() {
    at_exit terminal kill-server
    terminal new-session -d -x 160 -y 90 'pmweave demo; echo "status $?"; read -r _'
    wait_until shows load.sh
    wait_until shows "offset -2.50s"
    terminal send-keys q
    wait_until shows "status 0"
}
