# shellcheck shell=bash disable=SC2016 # jq has variables of its own
# pmweave runs, --run and --diff. The nights are those of night_archives.c.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

make_nights() {
    "$WEAVE_BUILD/system/night_archives" nights "$1"
}

# of_runs PROGRAM OPTION...
of_runs() {
    pmweave runs --json "${@:2}" | jq -crs "$1"
}

# of_report PROGRAM OPTION...
of_report() {
    pmweave report --json "${@:2}" | jq -cr "$1"
}

test_one_command_finds_the_slow_night_and_another_explains_it() {
    local id
    make_nights 30
    pmweave runs -a nights >list
    assert_equal 31 "$(wc -l <list)"
    assert_equal '2026-11-17 29.9s 3.0x ▃▃▃▃▃▃▃█' "$(awk '$5 ~ /x$/ { print $2, $4, $5, $6 }' list)"
    id=$(awk '$5 ~ /x$/ { print $1 }' list)
    pmweave report -a nights --run "$id" >text
    assert_equal "$(<text)" "$(pmweave report -a nights --run slowest)"
    assert_equal "import.sh took 29.9s on 3 hosts, 19.9s more than usual.
  67%   20.0s  db2 load.sh:14  flock waited for the lock /srv/table.lock, held by pg_dump (812)
               02:00:10.943 db2 postgres warning: the backup is late" "$(head -n 3 text)"
    assert_contains "$(<text)" "Run $id: "
    assert_lacks "$(<text)" routine
    pmweave report -a nights >all
    assert_equal "$(head -n 3 text)" "$(head -n 3 all)"
    assert_contains "$(<all)" "That is run $id of 2026-11-17"
}

test_one_command_finds_the_failed_night_and_another_explains_it() {
    make_nights 30
    assert_equal '2026-11-23 3' "$(pmweave runs -a nights | awk '/FAILED/ { print $2, $8 }')"
    assert_equal '[["2026-11-23",3,"etl","import.sh","nights/023/etl"]]' \
        "$(of_runs 'map([.time[:10], .status, .host, .name, .archive])' -a nights -x 'status != 0')"
    pmweave report -a nights --run failed >text
    assert_contains "$(head -n 1 text)" 'and failed with status 3.'
    assert_contains "$(<text)" 'The failure began with status 3 from db1 load.sh:15  psql'
    assert_equal '["import.sh","load.sh","psql","ssh"]' \
        "$(of_report '[.failures[].name] | sort' -a nights --run failed)"
}

test_a_line_on_two_hosts_names_both() {
    make_nights 17
    pmweave report -a nights/017 >text
    grep -A 2 ' db1,db2 load.sh:14  flock 9$' text >rows
    assert_equal $'20.0s db2\n0ns db1' "$(awk 'NR > 1 { print $1, $NF }' rows)"
    grep -A 1 ' db1,db2 load.sh:15  psql$' text >rows
    assert_lacks "$(<rows)" ' on db'
    assert_equal '   5.94s   20.0s     0ns  db2 load.sh:14  flock 9' \
        "$(sed -n '/^Slowest instances/,/^$/p' text | sed 1,2d)"
    assert_equal '[["db1",0],["db2",20]]' \
        "$(of_report '.lines[0].by_host | map([.host, .total_ns / 1e9])' -a nights/017)"
}

test_a_folded_wait_has_its_object() {
    make_nights 17
    pmweave report -a nights/017 --folded >folded
    grep -qxF 'etl;import.sh;ssh;db2;load.sh;flock;wait:lock;/srv/table.lock 20000000' folded
}

test_percentiles_are_of_all_instances() {
    make_nights 30
    # The extract's lengths are known, and a histogram's buckets are under 4% wide.
    pmweave report -a nights --json | jq -e '.commands[] | select(.name == "awk") |
        ([range(1; 31) | (1500 + . * 379 % 1000) * 1e6] | sort) as $all |
        .count == 30 and (.p50_ns / $all[14] - 1 | fabs) < 0.04 and
        (.p99_ns / $all[29] - 1 | fabs) < 0.04 and [.slowest[].duration_ns] == ($all | reverse[:3])'
}

test_a_diff_ranks_changes_and_not_noise() {
    make_nights 30
    pmweave report -a nights --run slowest --diff nights --json >slow.json
    assert_equal '[16,[["lock","db2",14,20]],["flock"]]' "$(jq -c '.diff | [.runs,
        (.causes | map(select(.noise | not) | [.why, .host, .line, .change_ns / 1e9])),
        (.lines | map(select(.noise | not).name))]' slow.json)"
    # Neither the slow night nor the failed one makes the last look changed.
    pmweave report -a nights --diff nights >text
    assert_contains "$(<text)" 'about as usual.'
    assert_contains "$(<text)" 'Compared with 28 runs'
    assert_contains "$(<text)" 'Nothing changed by more than it usually does.'
    # Against one run, nothing says what is noise.
    assert_equal '["awk",379]' \
        "$(of_report '.diff.lines[0] | [.name, .change_ns / 1e6]' -a nights/002 --diff nights/001)"
    assert_contains "$(pmweave report -a nights --run failed --diff nights)" 'several hosts load.sh:15'
}

test_fail_if_slower_is_a_gate() {
    local -r slow=(pmweave report -a nights/017 --diff nights)
    make_nights 17
    assert_refused 3 'is 20.0s slower, and only 1.99s is allowed' "${slow[@]}" --fail-if-slower 20%
    assert_refused 3 'only 19.0s is allowed' "${slow[@]}" --json --fail-if-slower 19s
    "${slow[@]}" --fail-if-slower 21s
    "${slow[@]}" --fail-if-slower 210%
    pmweave report -a nights/016 --diff nights --fail-if-slower 0
    assert_refused 1 'no other run of import.sh' \
        pmweave report -a nights/001 --diff nights/001 --fail-if-slower 20%
}

test_real_runs_are_compared_with_their_median() {
    local night
    echo 'sleep "$1"' >job.sh
    for night in 1 2 3 4 5; do
        pmweave record -q -o "earlier/$night" bash job.sh 0.2
    done
    pmweave record -q -o today bash job.sh 0.6
    pmweave report -a today --diff earlier --json | jq -e \
        --argjson earlier "$(of_runs 'map(.duration_ns) | sort' -a earlier)" \
        --argjson today "$(of_runs '.[0].duration_ns' -a today)" \
        '.diff | .runs == 5 and .duration_ns == $earlier[2] and .change_ns == $today - $earlier[2]'
}

test_a_diff_charges_the_stage_that_computed() {
    cat >job.sh <<'END'
awk -v n="$1" 'BEGIN { for (i = 0; i < n; i++) s += i; print s }' | cat | gzip >/dev/null
END
    pmweave record -q -o before bash job.sh 1
    pmweave record -q -o after bash job.sh 10000000
    assert_equal '["awk","awk"]' "$(of_report '[.diff | (.causes, .commands) | max_by(.change_ns).name]' \
        -a after --diff before)"
}

test_a_diff_takes_new_evidence_for_no_change() {
    echo 'sleep 1' >job.sh
    pmweave record -q --no-processes -o before bash job.sh
    pmweave record -q -o after bash job.sh
    assert_equal true "$(of_report '.diff.causes[] | select(.why == "sleep") |
        .before_critical_ns > .critical_ns / 2' -a after --diff before)"
}

test_run_narrows_every_subcommand() {
    local id
    make_nights 23
    id=$(of_runs '.[16].run' -a nights)
    assert_equal "[null,\"$id\"]" "$(dump nights --run slowest | jq -cs 'map(.trace) | unique')"
    assert_equal "[\"$id\"]" "$(pmweave export -a nights --run "${id:0:6}" --format otlp -o - |
        jq -cs '[.[].resourceSpans[]?.scopeSpans[].spans[].traceId] | unique')"
    assert_contains "$(pmweave -a nights --run slowest --screenshot 120x40)" flock
    assert_equal 3 "$(of_report .status -a nights --run last)"
    assert_equal 0 "$(of_report .status -a nights --run last -T '@2026-11-22 12:00:00')"
    assert_refused 1 'no run has failed' pmweave report -a nights/001 --run failed
    assert_refused 1 'there is no run 000000' pmweave dump -a nights --run 000000
    assert_refused 2 '--run takes' pmweave report -a nights --run yesterday
}

test_live_runs_are_listed_and_explained() {
    start_host host
    printf '%s\n' '. "$PCP_TRACE_SH"; pcp_trace on' 'cat "$1"' >job.sh
    bash job.sh /dev/null
    bash job.sh missing 2>/dev/null || assert_equal 1 $?
    mkfifo never
    background bash job.sh never
    at_exit bash -c ': <>never'
    wait_until has_three_runs
    assert_equal '[["done",0],["done",1],["running",null]]' \
        "$(of_runs 'map([.state, .status])' -h "$WEAVE_HOST")"
    assert_contains "$(pmweave report -h "$WEAVE_HOST" --run failed)" 'status 1 from job.sh:2  cat'
    assert_contains "$(pmweave report -h "$WEAVE_HOST" --run last)" 'job.sh has been running for'
}

test_a_run_in_two_archives_of_a_host_is_on_one_host() {
    start_host host
    printf '%s\n' '. "$PCP_TRACE_SH"; pcp_trace on' 'uname' ': >begun' 'cat gate' 'id' \
        'echo >ended' >job.sh
    mkfifo gate
    at_exit bash -c ': <>gate'
    pmweave record -q -o days/1 -h "$WEAVE_HOST" -- \
        sh -c 'bash job.sh & until [ -e begun ]; do sleep 0.05; done'
    pmweave record -q -o days/2 -h "$WEAVE_HOST" -- \
        sh -c ': >gate; until [ -s ended ]; do sleep 0.05; done'
    assert_equal '[["host"],["cat","id","uname"]]' "$(of_report \
        '[.hosts, ([.commands[].name | select(IN("uname", "cat", "id"))] | sort)]' \
        -a days --run "$(of_runs 'map(select(.name == "job.sh"))[0].run' -a days)")"
}

has_three_runs() {
    [[ $(of_runs length -h "$WEAVE_HOST") == 3 ]]
}

test_the_cache_never_changes_the_answer() {
    local entry
    make_nights 3
    pmweave runs -a nights --json >first
    assert_equal 9 "$(find "$XDG_CACHE_HOME/weave/runs" -type f | wc -l)"
    assert_equal "$(<first)" "$(pmweave runs -a nights --json)"
    for entry in "$XDG_CACHE_HOME"/weave/runs/*; do
        truncate -s -5 "$entry"
    done
    assert_equal "$(<first)" "$(pmweave runs -a nights --json)"
    rm -r nights/001
    mv nights/003 nights/001
    assert_equal '["2026-11-02","2026-11-03"]' "$(of_runs 'map(.time[:10])' -a nights)"
    assert_equal 2 "$(XDG_CACHE_HOME=/dev/null/none of_runs length -a nights)"
}
