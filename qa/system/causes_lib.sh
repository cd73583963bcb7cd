# shellcheck shell=bash disable=SC2016 # jq has variables of its own
# What the tests and the benchmark of causes share.

# shellcheck source=process_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/process_lib.sh"

# As use_level, with the programs that play parts in jobs.
use_actors() {
    cp -u "$WEAVE_BUILD/actor" "$SOURCE_ROOT"/qa/system/causes/*.py "$WEAVE_PREFIX/bin"
    use_level "$1"
    # PostgreSQL needs a user who has a name.
    ORDINARY=("${ORDINARY[@]/#4321/65534}")
}

# explain ARGUMENT...: records into the archive `run`, whose report is then in report.json.
explain() {
    "${ORDINARY[@]}" pmweave record -q -f -o run "$@" >/dev/null
    pmweave report -a run --json >report.json
}

# beside COMMAND...: starts it outside the job, in a process group of its own, which $! names. In a
# session of its own, the scheduler might weigh it apart from the job.
beside() {
    "${ORDINARY[@]}" timeout 300 "$@" &
    at_exit dismiss $!
}

dismiss() {
    is_child "$1" || return 0
    kill -KILL -- "-$1"
    wait "$1" 2>/dev/null || true
}

# play_random_job SEED MILLISECONDS: in the current directory, which must be empty.
play_random_job() {
    local outside
    /usr/bin/python3 "$WEAVE_PREFIX/bin/random_job.py" "$1" "$2"
    chmod -R a+rwX .
    beside ./outside
    outside=$!
    wait_until test -e ready
    explain ./job
    dismiss "$outside"
}

# verdict CAUSE: "right", "unknown" or "wrong", for the cause that the jq program picks from the
# list. The file `planted` has the keys that it must have, and a choice of values for `why`.
verdict() {
    jq -r --slurpfile planted planted '$planted[0] as $right | .causes | '"$1"' | . as $cause |
        if .why == "unknown" then "unknown"
        elif (.why | IN($right.why[])) and
            ($right | del(.why, .shape) | to_entries | all(.value == $cause[.key])) then "right"
        else "wrong" end' report.json
}

first_causes() {
    jq -c '.causes[:4][] | del(.callers, .host)' report.json
}

# expect_cause NAME WHY... [KEY=VALUE]...: writes the file `planted`.
expect_cause() {
    jq -n '{name: $ARGS.positional[0], why: $ARGS.positional[1:] | map(select(test("=") | not))} +
        ($ARGS.positional | map(capture("(?<key>[a-z_]+)=(?<value>.*)") |
            .value = (.value | tonumber? // .)) | from_entries)' --args "$@" >planted
}

# expect_also CONDITION: in jq, of the report.
expect_also() {
    echo "$1" >condition
}

# On a busy machine any program may wait long for a CPU, so those waits are set aside.
is_as_planted() {
    [[ $(verdict 'map(select(.why != "starved" or $right.why == ["starved"]))[0]') == right ]] ||
        return 1
    [[ ! -e condition ]] || jq -e "[$(<condition)] | any" report.json >/dev/null
}

# until_right COMMAND...: the command plants a cause whose length it is given, in seconds and then in
# ms, and explains the job. A busy machine adds causes of its own, so the length grows till it leads.
until_right() {
    local length
    for length in 0.5:500 1:1000 2:2000 4:4000 8:8000; do
        "$@" "${length%:*}" "${length#*:}"
        is_as_planted && return
        first_causes
    done
    fail "the first cause is not $(jq -c . planted) $(cat condition 2>/dev/null)"
}

at_level() {
    use_actors "$1"
    until_right "${@:2}"
}

at_both_levels() {
    at_level sampled "$@"
    at_level exact "$@"
}
