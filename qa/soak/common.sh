# shellcheck shell=bash
# What both parts of the soak share.

# shellcheck source=../system/fetcher.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/fetcher.sh"

# Makes ./host, which other users can reach, with its state and rings on filesystems of their own.
prepare_host() {
    ip link set lo up
    cp "$WEAVE_BUILD/soak_producer" producer
    mkdir -m 711 host host/state host/rings
    mount -t tmpfs -o mode=700 state host/state
    mount -t tmpfs -o mode=3733 rings host/rings
    at_exit pmweave host stop "$PWD/host"
}

# dying COMMAND...: runs one that ends by SIGKILL, without the shell's remark on that.
dying() {
    { "$@" || (($? == 137)); } 2>/dev/null
}

# metric_exceeds VALUE NAME [INSTANCE]
metric_exceeds() {
    (($(metric "${@:2}") + 0 > $1))
}

# footprint PID: prints the pid, its anonymous memory in kB, and its number of descriptors.
footprint() {
    local descriptors=("/proc/$1/fd"/*)
    echo "$1 $(awk '/^RssAnon/ { print $2 }' "/proc/$1/status") ${#descriptors[@]}"
}

# check_growth WHO FOOTPRINT KILOBYTES: it has grown by no more since then.
check_growth() {
    local pid memory descriptors later_memory later_descriptors
    read -r pid memory descriptors <<<"$2"
    if is_gone "$pid"; then fail "$1 has ended"; fi
    read -r pid later_memory later_descriptors < <(footprint "$pid")
    echo "$1: $memory kB and $descriptors descriptors, later $later_memory kB and $later_descriptors"
    ((later_memory <= memory + $3 && later_descriptors <= descriptors + 8)) || fail "$1 has grown"
}
