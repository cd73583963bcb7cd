# shellcheck shell=bash
# shellcheck disable=SC2034,SC2119,SC2120 # the tests use `served` and the optional arguments
# What the tests of rings and markers share.

# shellcheck source=fetcher.sh
. "$(dirname "${BASH_SOURCE[0]}")/fetcher.sh"

# start [CONFIGURATION]: a host in ./host, and ./cases from marker_cases.c.
start() {
    printf '%b\n[process]\nscripts = no\n' "${1-}" >weave.conf
    start_host host --config weave.conf
    cp "$WEAVE_BUILD/markers/marker_cases" cases
}

# hits NAME [UID]
hits() {
    local count
    count=$(metric weave.hits.count "${2:-$EUID}:marker:$1")
    echo "${count:-0}"
}

# accounted NAME...: the hits of these markers and all loss, once the agent has read everything.
accounted() {
    local name sum
    settle
    sum=$(metric weave.lost.total)
    for name; do
        sum=$((sum + $(hits "$name")))
    done
    echo "$sum"
}

# shared_ring [UID]
shared_ring() {
    echo "$WEAVE_DIR/${1:-$EUID}.$(tr -d - </proc/sys/kernel/random/boot_id).v2.ring"
}

# private_rings [UID]
private_rings() {
    find "$WEAVE_DIR/" -name "p*.${1:-$EUID}.*.v2.ring"
}

# shell_marks COUNT: a shell writes so many points named "step", to the shared ring.
shell_marks() {
    # shellcheck disable=SC2016 # for the traced shell
    bash -c '. "$PCP_TRACE_SH"; for ((n = 0; n < $0; n++)); do pcp_trace mark step; done' "$1"
}

pause_agent() {
    paused_agent=$(metric weave.agent.pid)
    at_exit kill -CONT "$paused_agent"
    kill -STOP "$paused_agent"
}

resume_agent() {
    kill -CONT "$paused_agent"
}

# serve NAME: starts `cases serves`, and leaves its pid in ${served[NAME]}.
declare -A served
serve() {
    local to from
    mkfifo "$1.in" "$1.out"
    ./cases serves <"$1.in" >"$1.out" &
    at_exit kill $!
    exec {to}>"$1.in" {from}<"$1.out"
    questions[$1]=$to answers[$1]=$from
    read -r "served[$1]" <&"$from"
}

# hit NAME COUNT: prints how often each of its two markers has evaluated its arguments so far.
hit() {
    local answer
    echo "$2" >&"${questions[$1]}"
    read -r answer <&"${answers[$1]}"
    echo "$answer"
}

# compile COMPILER ARGUMENT...: against the installed library, as its manual says to.
compile() {
    local flags
    read -ra flags <<<"$(PKG_CONFIG_PATH=$WEAVE_PREFIX/lib/pkgconfig pkg-config --cflags --libs libpcp_weave)"
    "$@" -Wall -Wextra -Werror "${flags[@]}"
}
