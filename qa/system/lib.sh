# shellcheck shell=bash
# What system tests and benchmarks share. A test runs under `set -eu -o pipefail`, in an empty
# directory, with a copy of the staged tree first on its PATH.

SOURCE_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export SOURCE_ROOT
cleanups=()
# For a jq program that indexes thousands of events: jq 1.6's own INDEX takes quadratic time.
# shellcheck disable=SC2016,SC2034
JQ_INDEX='def INDEX(f): reduce .[] as $row ({}; .[$row | f | tostring] = $row);'

enter_test() {
    set -eEu -o pipefail
    trap 'note_failure "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND"' ERR
    trap run_cleanups EXIT
    trap 'exit 143' TERM INT
    # Other users take part in tests, and may not be able to reach the checkout.
    chmod 755 "$WEAVE_TEST"
    export WEAVE_PREFIX=$WEAVE_TEST/.prefix
    cp -al "$WEAVE_BUILD/stage" "$WEAVE_PREFIX" 2>/dev/null ||
        cp -aT --remove-destination "$WEAVE_BUILD/stage" "$WEAVE_PREFIX"
    sed -i "s|$WEAVE_BUILD/stage|$WEAVE_PREFIX|g" "$WEAVE_PREFIX"/lib/{weave/pcp.sh,pkgconfig/*.pc}
    export PATH=$WEAVE_PREFIX/bin:$WEAVE_BUILD/unpacked/bin:$PATH:/usr/lib/pcp/bin:/usr/sbin:/sbin
    # The other categories of C.UTF-8 are those of C, and take a small program longer than its work.
    unset "${!LC_@}" LANGUAGE
    export LANG=C LC_CTYPE=C.UTF-8 TZ=UTC XDG_CACHE_HOME=$WEAVE_TEST/.cache
    # LTTng looks for its own files by absolute paths.
    LTTNG_CONSUMERD64_BIN=$(unpacked '/usr/lib*/*/lttng/libexec/lttng-consumerd')
    LTTNG_SESSION_CONFIG_XSD_PATH=$(unpacked /usr/share/xml/lttng)
    export LTTNG_CONSUMERD64_BIN LTTNG_SESSION_CONFIG_XSD_PATH
    unset WEAVE_HOST WEAVE_DIR PCP_TRACE_SH TRACEPARENT BASH_ENV NO_COLOR TMUX MAKEFLAGS MAKELEVEL
    cd "$WEAVE_TEST"
}

# Bash ignores the status of a $(...) that is an argument, and turns -e off inside it. A command
# that fails there is noted in a file, which fails the test at its end.
note_failure() {
    if [[ $- == *e* ]]; then
        echo "$1" >&2
    elif [[ ! -v is_polling ]]; then
        echo "$1" >>"$WEAVE_TEST/.failures"
    fi
}

# unpacked PATTERN: where a file of UNPACKED_PACKAGES is, given its path in an installed package.
unpacked() {
    compgen -G "$WEAVE_BUILD/unpacked/root$1" || compgen -G "$1" || echo "$1"
}

# at_exit COMMAND...: runs when the test ends, the last one first.
at_exit() {
    cleanups=("$(printf '%q ' "$@")" "${cleanups[@]}")
}

run_cleanups() {
    local status=$? cleanup
    set +e
    trap - ERR
    if [[ -s $WEAVE_TEST/.failures ]]; then
        cat "$WEAVE_TEST/.failures" >&2
        status=1
    fi
    for cleanup in "${cleanups[@]}"; do
        eval "$cleanup" >/dev/null 2>&1
    done
    exit "$status"
}

fail() {
    note_failure "$*"
    exit 1
}

skip() {
    echo "$*"
    exit 77
}

need_root() {
    ((EUID == 0)) || skip "needs root, $*"
}

need_samples() {
    [[ -d ${WEAVE_SAMPLES-} ]] || skip "needs sample traces: WEAVE_SAMPLES does not name their directory"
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

# matching ARGUMENT...: grep, for when it may find nothing. It still fails on an error.
matching() {
    grep "$@" || (($? == 1))
}

# prints_nothing COMMAND...: a condition, which is false if the command fails.
prints_nothing() {
    local output
    output=$("$@") && [[ -z $output ]]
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
    local limit=$((SECONDS + 60)) milliseconds=50
    until poll "$@"; do
        ((SECONDS < limit)) || fail "line ${BASH_LINENO[0]}: gave up waiting for: $*"
        sleep "${milliseconds}e-3"
        # Each try takes a processor from what is waited for.
        ((milliseconds >= 250 || (milliseconds += 20)))
    done
}

poll() {
    # shellcheck disable=SC2034 # for note_failure
    local is_polling=yes
    "$@"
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
# Unless it has a configuration, it does not watch the processes of scripts.
start_host() {
    local unwatched=(--config "$WEAVE_TEST/.unwatched.${1//\//_}")
    printf '[process]\nscripts = no\n' >"${unwatched[1]}"
    [[ " $* " != *' --config '* && ! -e $1/weave.conf ]] || unwatched=()
    at_exit pmweave host stop "$PWD/$1"
    pmweave host start "$PWD/$1" --name "$@" "${unwatched[@]}" >/dev/null
    use_host "$1"
}

use_host() {
    eval "$(pmweave host env "$PWD/$1")"
}

address_of() {
    (use_host "$1" && echo "$WEAVE_HOST")
}

ctl() {
    pmweave ctl -h "$WEAVE_HOST" "$@"
}

# metric NAME [INSTANCE]: the current host's value, without quotes. It fails if the fetch does.
metric() {
    pminfo -h "$WEAVE_HOST" -f "$1" |
        awk -v instance="${2:+ or \"$2\"]}" 'match($0, /(^ +|\] )value /) &&
            (instance == "" || index($0, instance)) {
                value = substr($0, RSTART + RLENGTH); gsub(/^"|"$/, "", value); print value }
            /^Error: |^[a-z_.]+: pm[A-Za-z]+: / { print >"/dev/stderr"; exit 1 }'
}

# metric_is VALUE NAME [INSTANCE]
metric_is() {
    [[ $(metric "${@:2}") == "$1" ]]
}

# Waits until the agent has read all that has happened so far.
settle() {
    "$WEAVE_BUILD/settle" "$WEAVE_HOST" || fail "line ${BASH_LINENO[0]}: the host did not settle"
}

kill_agent() {
    local agent
    agent=$(metric weave.agent.pid)
    kill -KILL "$agent"
    wait_until is_gone "$agent"
}

# recent [OPTION]...: the current host's history, as JSON lines.
recent() {
    pmweave dump -h "$WEAVE_HOST" --recent --json "$@"
}

# events [OPTION]... PROGRAM: runs jq on an array of all that has happened on the current host.
events() {
    settle
    recent | jq -crs "$@"
}

# dump ARCHIVE [OPTION]...: as JSON lines.
dump() {
    pmweave dump --json -a "$@"
}

# terminal ARGUMENT...: tmux, with a server of this test's own.
terminal() {
    tmux -u -S "$WEAVE_TEST/tmux" -f /dev/null "$@"
}

screen() {
    terminal capture-pane -p "$@"
}

shows() {
    [[ $(screen) == *"$1"* ]]
}

lacks() {
    local text
    text=$(screen) && [[ $text != *"$1"* ]]
}

# A TCP and UDP port that nothing uses and no other test has claimed, below the range that the
# kernel hands out.
free_port() {
    local port claims
    while port=$((20000 + SRANDOM % 12000)); do
        claims=(/tmp/weave-*/".port.$port")
        [[ -e ${claims[0]} ]] && continue
        : >"$WEAVE_TEST/.port.$port"
        prints_nothing ss -Htuan "sport = :$port" && break
    done
    echo "$port"
}
