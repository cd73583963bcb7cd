# shellcheck shell=bash disable=SC2016 # jq has variables of its own
# What the tests and the benchmark of the process source share.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# use_level exact|sampled: moves to a new directory. ORDINARY is then the start of a command that
# runs without root, and at that level.
use_level() {
    [[ $1 == sampled ]] || (($(</proc/sys/kernel/perf_event_paranoid) <= 2)) ||
        skip "this kernel refuses perf events to users"
    cp -u "$WEAVE_BUILD"/{process_load,refuse_perf} "$SOURCE_ROOT/qa/system/process_waits.py" \
        "$WEAVE_PREFIX/bin"
    mkdir -m 777 "$WEAVE_TEST/$1"
    cd "$WEAVE_TEST/$1" || exit
    ORDINARY=(env "PATH=$WEAVE_PREFIX/bin:/usr/bin:/bin" "HOME=$PWD")
    ((EUID != 0)) || ORDINARY+=(setpriv --reuid 4321 --regid 4321 --clear-groups)
    [[ $1 == exact ]] || ORDINARY+=(refuse_perf)
}

# watch_job ARGUMENT...: into the archive `job`, whose events are then in job.json.
watch_job() {
    "${ORDINARY[@]}" pmweave record -q -f -o job "$@"
    dump job >job.json
}

# of_job [OPTION]... PROGRAM: runs jq on an array of the events. `programs` are the spans that the
# process source made for programs, and `path` gives the names from the root down to an event.
of_job() {
    jq -crs "${@:1:$#-1}" "$JQ_INDEX"'INDEX(.id) as $by |
        def path: (if .parent then ($by[.parent] // {name: "?"} | path + "/") else "" end) + .name;
        def programs: map(select(.source == "process" and .type == "span" and
            (.name | test("^(wait|thread):") | not)));
        '"${!#}" job.json
}

# One root, no dangling parent, nothing lost and nothing left running.
assert_whole_tree() {
    assert_equal '[1,[]]' "$(of_job '[(map(select(.parent | not)) | length), map(select(
        .type == "loss" or (.type == "span" and .state != "done") or
        (.parent and ($by[.parent] | not))))]')" "roots and faults"
}

start_ordinary_host() {
    at_exit "${ORDINARY[@]}" pmweave host stop "$PWD/host"
    "${ORDINARY[@]}" pmweave host start "$PWD/host" >/dev/null
    eval "$("${ORDINARY[@]}" pmweave host env "$PWD/host")"
}

# has_event CONDITION: on the current host.
has_event() {
    [[ $(events "any($1)") == true ]]
}

# Prints those of the waits in the file `expected` that the current host has not seen.
missing_waits() {
    events --slurpfile expected expected '. as $all | $expected[] | . as [$pid, $name, $object, $by] |
        select($all | any(.pid == $pid and .name == $name and .state == "running" and
            ($object // .fields.object) == .fields.object and
            ($by // .fields.holder_pid) == .fields.holder_pid) | not)'
}

# Starts process_waits.py under ORDINARY, and has the current host watch it.
check_every_wait() {
    "${ORDINARY[@]}" setsid python3 "$WEAVE_PREFIX/bin/process_waits.py" >expected &
    at_exit kill -KILL -- "-$!"
    wait_until grep -q wait:child expected
    ctl enable process:tree --pid "$!"
    (wait_until prints_nothing missing_waits) || fail "not seen: $(missing_waits)
seen: $(events '.[] | select(.name | test("^wait:")) | [.pid, .name, .state, .fields]')"
}
