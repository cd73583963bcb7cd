# shellcheck shell=bash
# pmweave report gives the same result in any --memory.

# shellcheck source=process_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/process_lib.sh"

# same_in_little_memory ARGUMENT...: without a TMPDIR the first run cannot spill, and the last shows
# that the second did.
same_in_little_memory() {
    TMPDIR=$PWD/missing pmweave report "$@" >whole
    pmweave report "$@" --memory 2M >spilled
    [[ -s whole ]] || fail "report $* printed nothing"
    cmp whole spilled
    if TMPDIR=$PWD/missing pmweave report "$@" --memory 2M >part 2>errors; then
        fail "report $* did not spill"
    fi
    assert_equal '' "$(<part)"
    assert_contains "$(<errors)" 'raise --memory, or set TMPDIR'
}

test_every_shape() {
    local shape
    for shape in flat names deep jobs orphans; do
        "$WEAVE_BUILD/bench/shape_archive" $shape $shape 5000
        same_in_little_memory -a $shape --json
    done
    "$WEAVE_BUILD/system/span_archive" server 100000
    same_in_little_memory -a server
    same_in_little_memory -a server --run slowest --json
}

test_random_events() {
    local seed
    for seed in 1 2 3 4; do
        "$WEAVE_BUILD/system/random_archive" "host$seed" $seed
        same_in_little_memory -a "host$seed" --json
        same_in_little_memory -a "host$seed" --folded
    done
}

test_a_recording_with_pipes_locks_jobs_and_messages() {
    cat >job.sh <<'END'
. "$PCP_TRACE_SH"
flock table.lock sleep 0.3 &
flock table.lock sleep 0.1 &
wait
{ sleep 0.1; pcp_trace mark post send=7; echo; } |
    { pcp_trace begin await receive=7; read -r _; pcp_trace end 0; }
seq 100000 | gzip | wc -c
for n in {1..300}; do test "$n" -gt 100 || :; done
END
    pmweave record -q -o before bash job.sh >/dev/null
    pmweave record -q -o run bash job.sh >/dev/null
    same_in_little_memory -a run
    assert_contains "$(<spilled)" 'job.sh took'
    same_in_little_memory -a run --json
    same_in_little_memory -a run --folded
    same_in_little_memory -a run --diff before --json
}

test_the_locks_of_a_foreign_trace() {
    jq -n '[range(2000) | {ph: "X", name: "pthread.mutex", pid: 1, tid: (. % 3 + 1), ts: (10 * .),
        dur: 15, args: {lock: "lock\(. % 50)"}}]' >locks.json
    same_in_little_memory -a locks.json --json
    same_in_little_memory -a locks.json --locks --json
    assert_equal 50 "$(jq '.resources | length' spilled)"
}

test_a_file_that_cannot_grow_gives_no_partial_answer() {
    "$WEAVE_BUILD/system/span_archive" server 200000
    if (ulimit -f 9000 && pmweave report -a server --memory 2M >part 2>errors); then
        fail "it found room"
    fi
    assert_equal '' "$(<part)"
    assert_contains "$(<errors)" 'File too large'
}

test_dump_says_when_it_has_to_sort_in_memory() {
    "$WEAVE_BUILD/system/span_archive" server 600000
    TMPDIR=$PWD/absent pmweave dump -a server 2>errors | wc -l >count
    assert_equal 600000 "$(<count)"
    assert_contains "$(<errors)" 'sorting in memory'
}
