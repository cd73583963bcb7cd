# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# pmweave record with no options: its size when idle, what it keeps of a flood, and its fixed cost.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=../system/recording_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/recording_lib.sh"

# Nothing is extrapolated: the recorder goes through a whole day of its own schedule against a real
# pmcd, with its waits skipped (see skip_waits.c), and the archive is measured. The job first makes
# 100 kinds of event, since each has counters that are sampled for the rest of the day.
idle_day() {
    local samples
    SKIP_SECONDS=86400 LD_PRELOAD=$WEAVE_BUILD/bench/skip_waits.so pmweave record -q -o day \
        bash -c 'for n in {1..100}; do pcp_trace mark "kind$n"; done
            sh -c ": >idle; until [ -e skipped ]; do sleep 1; done"'
    samples=$(pmweave dump -a day --no-events hinv.ncpu | wc -l)
    ((samples >= 86400 / 30)) || fail "$samples samples do not cover a day"
    limit "an idle day ($samples samples)" MB "$(calculate "$(size_of day) / 1e6")" 50
}

# flood WHAT COUNT TEXT ARGUMENT...: events that are missing, whether reported or not.
flood() {
    local kept
    pmweave record -q -f -o flood "${@:4}"
    read -r kept _ < <(tally flood "$3")
    limit "$1: lost" events $(($2 - kept)) 0
    printf '%-46s %10.4g bytes\n' "$1: an event" "$(calculate "$(size_of flood) / $kept")"
    rm flood.*
}

seconds_for_true() {
    local start=$EPOCHREALTIME
    pmweave record -q -f -o job true
    calculate "$EPOCHREALTIME - $start"
}

bench() {
    limit "record of true" s "$(for _ in {1..9}; do seconds_for_true; done | median)" 0.15
    idle_day
    flood "a loop of 5 million commands" 5000000 'shell :' \
        bash -c 'for ((n = 0; n < 5000000; n++)); do :; done'
    flood "a burst of 2 million log lines" 2000000 'log app.log' --log app.log \
        sh -c 'seq -f "INFO request %.0f served from the cache in 3 ms" 2000000 >app.log'
}
