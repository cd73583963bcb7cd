# shellcheck shell=bash
# pmweave report and pmweave demo, on real scripts.

# shellcheck source=process_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/process_lib.sh"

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
    folded=$(pmweave report -a run --folded | awk '/;branch;sleep[; ]/ { total += $NF } END { print total }')
    jq -e ".lines[0].self_ns / 1000 - $folded | fabs < 10" report.json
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
    jq -e '.commands[] | select(.name == "flock") | .self_ns < .total_ns / 2' report.json
    jq -e '.commands[] | select(.name == "job.sh") | .self_ns < .total_ns / 2' report.json
    assert_lacks "$(<report.json)" wait:
    assert_contains "$(pmweave report -a run --folded)" "job.sh;flock;sh;sleep;wait:sleep "
    assert_contains "$(pmweave -a run --screenshot 200x60 --command 'find wait:lock')" 'held by'
}

test_a_recording_ends_with_the_conclusion_that_opens_its_report() {
    pmweave record -o run sh -c 'sleep 1; echo out; exit 9' >out 2>errors || assert_equal 9 $?
    assert_equal out "$(<out)"
    grep -qE '^sh took .*s, and failed with status 9\.$' errors
    grep -qE '^ +[0-9]+% +[0-9.]+m?s  sleep slept$' errors
    assert_equal "$(sed 1d errors)" "$(pmweave report -a run --top 3 | sed '/^$/,$d')"
    assert_equal "" "$(pmweave record -q -o quiet true 2>&1)"
}

test_failures_are_what_failed_the_job() {
    cat >job.sh <<'END'
check() { grep -q "$1" /dev/null; }
for word in a b c; do if check $word; then echo found; fi; done
false || true
[[ ${1-} ]] || exit 0
copy() { cat missing | sort; }
set -e -o pipefail
copy
echo never
END
    pmweave record -q -o good bash job.sh
    assert_equal '[]' "$(pmweave report -a good --json | jq -c .failures)"
    assert_contains "$(pmweave report -a good)" 'No failures. The job went on after'
    pmweave record -q -o bad bash job.sh fail 2>/dev/null || assert_equal 1 $?
    assert_equal '[5,7]' "$(pmweave report -a bad --json |
        jq -c '[.failures[] | select(.name != "job.sh").line] | unique')"
    assert_contains "$(pmweave report -a bad)" 'began with status 1 from job.sh:5  cat missing'
}

test_a_status_that_was_kept_leads_back_to_its_command() {
    # shellcheck disable=SC2016 # the job's own
    printf '%s\n' 'cat missing || status=$?' 'true' '[ "$status" = 0 ] || exit "$status"' >job.sh
    pmweave record -q -o run bash job.sh 2>/dev/null || assert_equal 1 $?
    assert_contains "$(pmweave report -a run)" 'began with status 1 from job.sh:1  cat missing'
}

test_a_failed_sh_script_has_a_lead() {
    printf '%s\n' '#!/bin/sh -e' 'sleep 0.3' 'timeout 0.5 sleep 60' 'echo never' >job.sh
    chmod +x job.sh
    pmweave record -q -o run ./job.sh || assert_equal 124 $?
    pmweave report -a run >text
    grep -qE '^The (last program to end in it|failure began).* timeout' text
}

test_a_wrapper_is_told_by_its_program_and_its_caller() {
    # shellcheck disable=SC2016 # the job's own
    printf '%s\n' 'run() { "$@"; }' 'run true' 'run sleep 1' >job.sh
    pmweave record -q -o run bash job.sh
    assert_contains "$(pmweave report -a run)" 'job.sh:1  sleep slept (in run, called from job.sh:3)'
}

test_peak_memory_is_told_where_it_stands_out() {
    printf '%s\n' 'import time' 'held = b"x" * 300_000_000' 'time.sleep(0.5)' >hog.py
    printf '%s\n' 'sleep 0.01' 'exec /usr/bin/python3 hog.py' >shim.sh
    pmweave record -q -o run bash -c 'bash shim.sh | cat'
    pmweave report -a run --json | jq -e '.peak_memory | .max_rss_bytes > 3e8 and .line == 2'
    grep -qE '^Memory peaked at 3[0-9]+MB in .*python3 hog.py' <(pmweave report -a run)
    pmweave record -q -o small true
    assert_lacks "$(pmweave report -a small)" Memory
}

test_folded_stacks_go_on_into_sampled_functions() {
    use_level exact
    echo 'exec process_load spin 300' >shim.sh
    watch_job bash shim.sh
    grep -qE '^shim.sh;[^;]+;.*main;spin [0-9]+$' <(pmweave report -a job --folded)
}

test_rows_are_cut_only_in_a_terminal() {
    echo "sleep 0.2 $(printf '0 %.0s' {1..60})0.01" >job.sh
    pmweave record -q -o run bash job.sh
    assert_contains "$(pmweave report -a run)" ' 0 0 0.01'
    at_exit terminal kill-server
    terminal new-session -d -x 90 -y 90 'pmweave report -a run; echo "status $?"; read -r _'
    wait_until shows "status 0"
    shows '...'
    lacks ' 0 0.01'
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
    assert_refused 2 "needs --diff" pmweave report -a missing --fail-if-slower 20%
    assert_refused 2 "takes a share" pmweave report -a missing --diff old --fail-if-slower 20
    pmweave record -q -o run true
    assert_refused 1 missing pmweave report -a run --diff missing
}

test_the_demo_without_a_terminal_prints_a_report() {
    pmweave demo >summary
    assert_contains "$(<summary)" "on etl db1 db2"
    assert_contains "$(<summary)" "Critical path"
    grep -qE 'db2 load.sh:14  flock waited for the lock /.*/db2.table.lock, held by backup.py' summary
    assert_contains "$(<summary)" extract.py
    assert_lacks "$(<summary)" LOST
}

test_the_demo_in_a_terminal_is_live_and_cleans_up() {
    at_exit terminal kill-server
    terminal new-session -d -x 160 -y 90 'pmweave demo; echo "status $?"; read -r _'
    wait_until shows load.sh
    wait_until shows "offset -2.50s"
    wait_until shows " events, 0%"
    terminal send-keys C
    wait_until shows "[Causes]"
    terminal send-keys q
    wait_until shows "status 0"
}
