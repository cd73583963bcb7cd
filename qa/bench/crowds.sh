# shellcheck shell=bash
# Markers in 10,000 processes or threads, beside the same program untraced.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

CROWD=${CROWD:-10000}

bench() {
    local host limits=$WEAVE_BUILD/markers/marker_limits
    host=$(mktemp -d /dev/shm/weave-bench.XXXXXX)
    at_exit rm -rf "$host"
    at_exit pmweave host stop "$host"
    printf '[markers]\ncount = flood\n[process]\nscripts = no\n' >weave.conf
    pmweave host start "$host" --config weave.conf >/dev/null
    eval "$(pmweave host env "$host")"

    beside_untraced "CPU of a fork among 100 processes" 3 "$limits" processes 100
    beside_untraced "CPU of a fork among $CROWD processes" 3 "$limits" processes "$CROWD"
    beside_untraced "CPU of a thread among $CROWD" 3 "$limits" threads "$CROWD"
    settle
    limit "records that those lost" records "$(metric weave.lost.total)" 0
    for _ in {1..9}; do
        "$limits" shares_a_marker 10000000 >>one
        THREADS=2 "$limits" shares_a_marker 10000000 >>two
    done
    figure "a counted hit on two threads" ns "$(median <two)" "one thread" "$(median <one)" at_most 1.3
}

# beside_untraced WHAT RATIO COMMAND...
beside_untraced() {
    figure "$1" us "$("${@:3}")" untraced "$(WEAVE_DIR=$PWD/none "${@:3}")" at_most "$2"
}
