# shellcheck shell=bash
# What system tests and benchmarks share. A test runs under `set -eu -o pipefail`, in an empty
# directory, with a copy of the staged tree first on its PATH.

SOURCE_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export SOURCE_ROOT
cleanups=()

enter_test() {
    set -eEu -o pipefail
    trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
    trap run_cleanups EXIT
    trap 'exit 143' TERM INT
    # Other users take part in tests, and may not be able to reach the checkout.
    chmod 755 "$WEAVE_TEST"
    export WEAVE_PREFIX=$WEAVE_TEST/.prefix
    cp -al "$WEAVE_BUILD/stage" "$WEAVE_PREFIX" 2>/dev/null ||
        cp -aT --remove-destination "$WEAVE_BUILD/stage" "$WEAVE_PREFIX"
    grep -rlIF "$WEAVE_BUILD/stage" "$WEAVE_PREFIX" |
        xargs -r -d '\n' sed -i "s|$WEAVE_BUILD/stage|$WEAVE_PREFIX|g" || true
    export PATH=$WEAVE_PREFIX/bin:$PATH:/usr/lib/pcp/bin:/usr/sbin:/sbin LC_ALL=C.UTF-8 TZ=UTC
    unset WEAVE_HOST WEAVE_DIR PCP_TRACE_SH TRACEPARENT BASH_ENV NO_COLOR TMUX MAKEFLAGS MAKELEVEL
    cd "$WEAVE_TEST"
}

# at_exit COMMAND...: runs when the test ends, the last one first.
at_exit() {
    cleanups=("$(printf '%q ' "$@")" "${cleanups[@]}")
}

run_cleanups() {
    local status=$? cleanup
    set +e
    trap - ERR
    for cleanup in "${cleanups[@]}"; do
        eval "$cleanup" >/dev/null 2>&1
    done
    exit "$status"
}

fail() {
    echo "$*" >&2
    exit 1
}

skip() {
    echo "$*"
    exit 77
}

need_root() {
    ((EUID == 0)) || skip "needs root, $*"
}

# Elsewhere, a pid given to tracefs would be some other process's.
need_true_pids() {
    [[ $(readlink /proc/self/ns/pid) == 'pid:[4026531836]' ]] ||
        skip "tracefs cannot follow processes from inside a PID namespace"
}

# assert_equal EXPECTED ACTUAL [WHAT]
assert_equal() {
    [[ $1 == "$2" ]] || fail "line ${BASH_LINENO[0]}: ${3:-value}: expected <$1>, got <$2>"
}

# assert_contains TEXT PART
assert_contains() {
    [[ $1 == *"$2"* ]] || fail "line ${BASH_LINENO[0]}: <$2> is not in <$1>"
}

assert_lacks() {
    [[ $1 != *"$2"* ]] || fail "line ${BASH_LINENO[0]}: <$2> is in <$1>"
}

# assert_refused STATUS PART COMMAND...: it fails so, with one line on stderr that has PART.
assert_refused() {
    local expected=$1 part=$2 status=0 message
    shift 2
    message=$("$@" 2>&1 >/dev/null) || status=$?
    assert_equal "$expected" "$status" "status of $* ($message)"
    assert_contains "$message" "$part"
    assert_lacks "$message" $'\n'
}

# wait_until COMMAND...: tries it until it succeeds. The limit only ends a hang.
wait_until() {
    local limit=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < limit)) || fail "line ${BASH_LINENO[0]}: gave up waiting for: $*"
        sleep 0.05
    done
}

# background COMMAND...: starts it, sets $!, and ends it with the test.
background() {
    "$@" &
    at_exit end_process $!
}

# The id of one that has ended may be a stranger's by now.
is_child() {
    grep -qsxE "PPid:.($$|$BASHPID)" "/proc/$1/status"
}

end_process() {
    is_child "$1" || return 0
    kill -CONT "$1" && kill "$1" && wait "$1"
}

is_gone() {
    local state
    state=$(ps -o stat= -p "$1") || return 0
    [[ $state == Z* ]]
}

# as_user UID COMMAND...
as_user() {
    setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}

# start_host NAME [OPTION]...: a private host in ./NAME, which becomes the current one.
start_host() {
    at_exit pmweave host stop "$PWD/$1"
    pmweave host start "$PWD/$1" --name "$@" >/dev/null
    use_host "$1"
}

use_host() {
    eval "$(pmweave host env "$PWD/$1")"
}

# metric NAME [INSTANCE]: the current host's value, without quotes.
metric() {
    pminfo -h "$WEAVE_HOST" -f "$1" |
        awk -v instance="${2:+ or \"$2\"]}" 'match($0, /(^ +|\] )value /) &&
            (instance == "" || index($0, instance)) {
                value = substr($0, RSTART + RLENGTH); gsub(/^"|"$/, "", value); print value }'
}

# metric_is VALUE NAME [INSTANCE]
metric_is() {
    [[ $(metric "${@:2}") == "$1" ]]
}

# recent [OPTION]...: the current host's history, as JSON lines.
recent() {
    pmweave dump -h "$WEAVE_HOST" --recent --json "$@"
}

# A TCP and UDP port that nothing uses, below the range that the kernel hands out.
free_port() {
    local port
    while port=$((20000 + RANDOM % 12000)); do
        [[ -z $(ss -Htuan "sport = :$port") ]] && break
    done
    echo "$port"
}
