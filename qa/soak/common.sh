# shellcheck shell=bash
# What the parts of the soak share.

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

# make_trouble SECONDS FUNCTION...: deals them in random order, and all of them at least once.
# shellcheck disable=SC2034 # a trouble that has a choice makes it by `pick`
make_trouble() {
    local until=$((SECONDS + $1)) all=("${@:2}") deck=() dealt=0 index
    while ((SECONDS < until || dealt < ${#all[@]})); do
        ((${#deck[@]})) || deck=("${all[@]}")
        index=$((RANDOM % ${#deck[@]})) pick=$RANDOM dealt=$((dealt + 1)) turn=$((turn + 1))
        echo "$SECONDS ${deck[index]}" >>troubles
        "${deck[index]}"
        deck=("${deck[@]:0:index}" "${deck[@]:index+1}")
        sleep "0.$((RANDOM % 5))"
    done
}

tell_troubles() {
    echo "In $SECONDS s:$(cut -d ' ' -f 2 troubles | sort | uniq -c | tr -s ' \n' ' ')"
}
