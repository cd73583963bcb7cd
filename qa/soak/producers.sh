# shellcheck shell=bash
# The producers. Each from_* makes one run of records, which its argument and a number tell from
# all others, and adds "KIND COUNT" to ./produced.
# shellcheck disable=SC2016 # quoted commands are for other shells

readonly USER_ID=4001

# from_shell RUN [UID [KIND]]
from_shell() {
    local count=$((RANDOM % 200))
    dying as_user "${2:-0}" bash -c '. "$PCP_TRACE_SH"; pcp_trace begin job run="$0"
        for ((n = 0; n < $1; n++)); do pcp_trace mark step run="$0" n=$n; done; kill -9 $$' "$1" $count
    echo "${3:-shell} $((count + 1))" >>produced
}

from_user() {
    from_shell "$1" $USER_ID user
}

# from_markers RUN [WAY COUNT]
from_markers() {
    local count=${3:-$((RANDOM % 400))}
    dying ./producer "${2:-steady}" "$1" "$count"
    echo "marker $((count + 1))" >>produced
}

# rename_log LOG SUFFIX
rename_log() {
    mv "$1" "$1.$2"
    : >>"$1"
}

from_log() {
    seq -f "run=$1 n=%g" 100 >>logs/app.log
    ((${1##*-} % 20 < 19)) || rename_log logs/app.log "${1##*-}"
    echo "log 100" >>produced
}

from_journal() {
    local n now=${EPOCHREALTIME/./} file
    printf -v file 'journal/%08d.journal' $((${1##*-} / 20))
    for ((n = 0; n < 50; n++)); do
        printf '%s\n' "__REALTIME_TIMESTAMP=$((now + n))" "__MONOTONIC_TIMESTAMP=$((now + n))" \
            _BOOT_ID=0123456789abcdef0123456789abcdef "MESSAGE=run=$1 n=$n" ''
    done | systemd-journal-remote --split-mode=none --output="$file" - 2>/dev/null
    echo "log 50" >>produced
}

# Far more text than the agent's memory holds, which only the slow client asks for.
from_bulk() {
    seq -f "run=$1 n=%g text=$(printf '%016000d' 0)" 1500 >>logs/bulk.log
    echo "bulk 1500" >>produced
}

# One process makes all the system calls, and counts them itself.
from_kernel() {
    echo "${2:-100}" >calls.in
}

calls_made() {
    tail -n 1 calls.out
}

has_made_calls() {
    (($(calls_made) >= $1))
}

# Sets $caller to the only process that the kernel traces. Start it before the host, so that it
# ends after it: no agent may be given a pid that has become another process's.
# shellcheck disable=SC2034 # for breakage.sh
start_caller() {
    mkfifo calls.in
    echo 0 >calls.out
    background sh -c 'exec "$0" calls <>calls.in >>calls.out' "$WEAVE_BUILD/soak_producer"
    caller=$!
}

keep_producing() {
    local run=$((${turn:-0} * 100000))
    while [[ ! -e enough ]]; do
        "from_$1" "$1-$((run++))"
        sleep 0.3
    done
}

end_group() {
    is_child "$1" && kill -TERM -- "-$1" && kill -CONT -- "-$1"
}

# start_producers KIND...: each is a process group, whose id is left in `producers`.
start_producers() {
    local kind
    producers=()
    rm -f enough
    set -m
    for kind; do
        keep_producing "$kind" &
        producers+=("$!")
        at_exit end_group $!
    done
    set +m
}

stop_producers() {
    local producer
    touch enough
    for producer in "${producers[@]}"; do
        wait "$producer"
    done
}

# produced KIND...
produced() {
    awk -v kinds=" $* " 'index(kinds, " " $1 " ") { total += $2 } END { print total + 0 }' produced
}
