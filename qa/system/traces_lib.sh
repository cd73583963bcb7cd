# shellcheck shell=bash
# Makes the traces that the tests and the benchmark of import and export read.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# little BYTES NUMBER... and big BYTES NUMBER...: binary numbers.
little() {
    local size=$1 number i byte bytes=
    for number in "${@:2}"; do
        for ((i = 0; i < size; i++)); do
            printf -v byte '\\x%02x' $((number >> 8 * i & 255))
            bytes+=$byte
        done
    done
    printf '%b' "$bytes"
}

big() {
    local size=$1 number i
    for number in "${@:2}"; do
        for ((i = size - 1; i >= 0; i--)); do
            little 1 $((number >> 8 * i))
        done
    done
}

# make_ctf DIR HOST DOMAIN: a synthetic CTF 1.8 trace from lines of "NANOSECONDS NAME KEY=VALUE...".
# Values are integers or words; a name's first line decides which.
make_ctf() {
    local time name rest pair fields first='' last
    local -A ids=()
    mkdir -p "$1"
    cat >"$1/metadata" <<EOF
/* CTF 1.8 */
typealias integer { size = 64; align = 8; signed = true; } := number;
trace { major = 1; minor = 8; byte_order = le; };
env { hostname = "$2"; domain = "$3"; };
clock { name = wall; freq = 1000000000; absolute = true; };
typealias integer { size = 64; align = 8; map = clock.wall.value; } := stamp;
stream {
    packet.context := struct { stamp timestamp_begin; stamp timestamp_end; };
    event.header := struct { integer { size = 32; align = 8; } id; stamp timestamp; };
};
EOF
    while read -r time name rest; do
        fields='' first=${first:-$time} last=$time
        little 4 "${ids[$name]:-${#ids[@]}}"
        little 8 "$time"
        for pair in $rest; do
            if [[ ${pair#*=} =~ ^-?[0-9]+$ ]]; then
                fields+="number _${pair%%=*}; " && little 8 "${pair#*=}"
            else
                fields+="string _${pair%%=*}; " && printf '%s\0' "${pair#*=}"
            fi
        done
        [[ ${ids[$name]-} ]] && continue
        ids[$name]=${#ids[@]}
        echo "event { name = \"$name\"; id = ${ids[$name]}; fields := struct { $fields}; };" \
            >>"$1/metadata"
    done >"$1/events"
    little 8 "$first" "$last" | cat - "$1/events" >"$1/stream"
    rm "$1/events"
}

# tcp_frame FROM TO SEQUENCE ACKNOWLEDGED FLAGS PAYLOAD: 54 bytes of headers, between 192.0.2.x.
tcp_frame() {
    big 6 2 1 && big 2 0x800
    big 2 0x4500 $((40 + $6)) 0 0x4000 0x4006 0 && big 1 192 0 2 "$1" 192 0 2 "$2"
    big 2 $((4000 + $1)) $((4000 + $2)) && big 4 "$3" "$4" && big 2 $((0x5000 | $5)) 512 0 0
}

# make_capture FILE pcap|pcapng: a synthetic one, as if made on 192.0.2.9, which answers quickly.
make_capture() {
    local nanoseconds packet time
    if [[ $2 == pcap ]]; then
        little 4 0xa1b23c4d 0x40002 0 0 65535 1
    else
        little 4 0x0a0d0d0a 28 0x1a2b3c4d 1 -1 -1 28 1 32 1 65535 0x10009 9 0 32
    fi >"$1"
    while read -r nanoseconds packet; do
        time=$((1700000000 * 1000000000 + nanoseconds))
        if [[ $2 == pcap ]]; then
            little 4 1700000000 "$nanoseconds" 54 $((54 + ${packet##* }))
        else
            little 4 6 88 0 $((time >> 32)) "$time" 54 $((54 + ${packet##* }))
        fi
        # shellcheck disable=SC2086 # its words are the arguments
        tcp_frame $packet
        [[ $2 == pcap ]] || { little 2 0 && little 4 88; }
    done >>"$1" <<'EOF'
100000001 9 1 100 0 2 0
102000002 1 9 4000000000 101 18 0
102020003 9 1 101 4000000001 16 0
103000004 9 1 101 4000000001 24 1400
105000005 1 9 4000000001 1501 16 0
EOF
}

# dlm_at NODE MICROSECONDS EVENT FIELD...: node 2's clock is 3 s behind.
dlm_at() {
    echo "$((1700000000000000000 + $2 * 1000 - ($1 - 1) * 3000000000)) dlm_${*:3}" >>"node$1.txt"
}

# dlm_message FROM MICROSECONDS SEQUENCE: it takes 50 us.
dlm_message() {
    local fields="dst=$((3 - $1)) h_seq=$3 h_lockspace=9 h_nodeid=$1 m_type=REQUEST m_lkid=1 m_remid=0"
    dlm_at "$1" "$2" send_message "$fields"
    dlm_at $((3 - $1)) $(($2 + 50)) recv_message "$fields"
}

# dlm_lock NODE RESOURCE MODE ASKED GRANTED RELEASED
dlm_lock() {
    local which="ls_id=9 lkb_id=$4 res_name=$2"
    dlm_at "$1" "$4" lock_start "$which mode=$3 flags="
    dlm_at "$1" "$5" ast "$which sb_flags= sb_status=0"
    dlm_at "$1" "$6" unlock_start "$which flags="
    dlm_at "$1" $(($6 + 5)) ast "$which sb_flags= sb_status=-65538"
}

# SYNTHETIC: no real DLM grants the holds of "split" and "close".
make_two_nodes() {
    local time
    for time in 0 2000 4000 6000 8000 10000; do
        dlm_message 1 "$time" "$time"
        dlm_message 2 $((time + 100)) "$time"
    done
    dlm_lock 1 orderly EX 300 400 1000
    dlm_lock 2 orderly EX 500 1200 1800
    dlm_lock 1 shared PR 2300 2400 3500
    dlm_lock 2 shared PR 2500 2600 3600
    dlm_lock 1 split EX 4300 4400 5500
    dlm_lock 2 split PR 4500 4600 5900
    dlm_lock 2 close PW 6300 6400 7000
    dlm_lock 1 close PW 6500 6980 7500
    sort -n node1.txt | make_ctf node1 node1 kernel
    sort -n node2.txt | make_ctf node2 node2 kernel
}

# in_own_mounts FUNCTION ARGUMENT...: runs a function of this file, or one that is exported, in a
# mount namespace of its own.
in_own_mounts() {
    need_root "to mount file systems"
    unshare -m true || skip "cannot make a mount namespace"
    # shellcheck disable=SC2016 # for the inner shell to expand
    unshare -m bash -euc '. "$0"; trap run_cleanups EXIT; "$@"' "${BASH_SOURCE[0]}" "$@" || exit
}

# record_lttng DIR SUBBUFFER_SIZE COMMAND...: the command's calls of malloc, as LTTng-UST sees them.
record_lttng() {
    in_own_mounts run_lttng "$@"
}

# For in_own_mounts.
start_lttng() {
    mount -t tmpfs none /run
    mount -t tmpfs none /dev/shm
    export LTTNG_HOME=$PWD
    background lttng-sessiond --no-kernel --quiet
    wait_until lttng --no-sessiond list >/dev/null 2>&1
}

run_lttng() {
    start_lttng
    {
        lttng create test --output "$PWD/$1"
        lttng enable-channel -u calls --subbuf-size "$2" --num-subbuf 2
        lttng enable-event -u -c calls 'lttng_ust_libc:*'
        lttng add-context -u -t vpid -t vtid -t procname
        lttng start
        LTTNG_UST_REGISTER_TIMEOUT=-1 LD_PRELOAD=liblttng-ust-libc-wrapper.so.1 "${@:3}"
        lttng destroy
    } >/dev/null 2>>lttng.log
}

# record_ftrace DIR BUFFER_KB 'SYSTEM/EVENT...' COMMAND...: traces the command in a tracefs instance
# of its own, and leaves the formats and each CPU's pages in DIR. $MARKER takes lines of text.
# $TRACE_CLOCK may choose the clock.
record_ftrace() {
    in_own_mounts run_ftrace "$@"
}

run_ftrace() {
    local root=$PWD/tracefs instance event cpu
    mkdir -p "$root" "$1"
    need_true_pids
    mount -t tracefs none "$root" || skip "cannot mount tracefs"
    instance=$root/instances/weave-import-test-$$
    mkdir "$instance" || skip "cannot make a tracefs instance"
    at_exit rmdir "$instance"
    echo 0 >"$instance/tracing_on"
    echo "$2" >"$instance/buffer_size_kb"
    echo 1 >"$instance/options/event-fork"
    echo "${TRACE_CLOCK:-local}" >"$instance/trace_clock" || skip "this kernel lacks that clock"
    sed -E 's/.*(\[.*\]).*/\1/' "$instance/trace_clock" | tr -d '\n' >"$1/clock"
    echo $$ >"$instance/set_event_pid"
    for event in $3 ftrace/print ftrace/kernel_stack; do
        [[ -d $root/events/$event ]] || skip "this kernel has no $event"
        [[ $event == ftrace/* ]] || echo 1 >"$instance/events/$event/enable"
        install -D -m 644 "$root/events/$event/format" "$1/events/$event"
    done
    echo 1 >"$instance/tracing_on"
    MARKER=$instance/trace_marker "${@:4}"
    echo 0 >"$instance/tracing_on"
    : >"$1/symbols"
    cat "$root/events/header_page" >"$1/header_page"
    cat "$root/events/header_event" >"$1/header_event"
    for cpu in "$instance"/per_cpu/cpu*; do
        cat "$cpu/stats" >"$1/stats${cpu##*cpu}"
        # It ends by failing, when no page is left.
        dd if="$cpu/trace_pipe_raw" of="$1/cpu${cpu##*cpu}" bs="$(getconf PAGESIZE)" \
            iflag=nonblock conv=sync 2>/dev/null || true
    done
}

with_size() {
    little "$1" "$(stat -c %s "$2")"
    cat "$2"
}

dat_option() {
    little 2 "$1"
    little 4 $((${#2} + 1))
    printf '%s\0' "$2"
}

dat_formats() {
    local system format systems=("$1"/events/*) formats
    printf 'header_page\0' && with_size 8 "$1/header_page"
    printf 'header_event\0' && with_size 8 "$1/header_event"
    little 4 2 && with_size 8 "$1/events/ftrace/print" && with_size 8 "$1/events/ftrace/kernel_stack"
    little 4 $((${#systems[@]} - 1))
    for system in "${systems[@]}"; do
        [[ $system == */ftrace ]] && continue
        formats=("$system"/*)
        printf '%s\0' "${system##*/}" && little 4 ${#formats[@]}
        for format in "${formats[@]}"; do
            with_size 8 "$format"
        done
    done
}

# make_dat FILE OFFSET_NS DIR [DIR]: a little-endian trace.dat of version 6 from what record_ftrace
# left, as if from $HOST or "tracer". A second DIR, with the same events, becomes an instance.
# DIR/options may hold more options.
make_dat() {
    local file=$1 room=$((1 << 20)) cpus=("$3"/cpu*) cpu directory table
    {
        printf '\027\010Dtracing6\0\0\010' && little 4 "$(getconf PAGESIZE)"
        dat_formats "$3"
        with_size 4 "$3/symbols"
        little 4 0 && little 8 0 # no printk formats or names of processes
        little 4 ${#cpus[@]}
        printf 'options  \0'
        dat_option 5 "Linux ${HOST:-tracer} 6.1.0 x86_64"
        dat_option 7 "$2"
        dat_option 4 "$(<"$3/clock")"
        [[ ! -e $3/options ]] || cat "$3/options"
        for directory in "${@:3}"; do
            [[ $directory == "$3" ]] || dat_option 2 $'\nBuffer: '"$directory"$'\n\n'
            for cpu in "${!cpus[@]}"; do
                dat_option 2 "CPU: $cpu"$'\n'"$(<"$directory/stats$cpu")"
            done
        done
        if (($# > 3)); then
            little 2 3 && little 4 $((8 + ${#4} + 1)) && little 8 $((room / 2))
            printf '%s\0' "$4"
        fi
        little 2 0
    } >"$file"
    table=$(stat -c %s "$file")
    truncate -s $room "$file"
    for directory in "${@:3}"; do
        {
            printf 'flyrecord\0'
            for cpu in "${!cpus[@]}"; do
                little 8 "$(stat -c %s "$file")" "$(stat -c %s "$directory/cpu$cpu")"
                cat "$directory/cpu$cpu" >>"$file"
            done
            with_size 8 "$directory/clock"
        } >table
        dd if=table of="$file" seek="$table" oflag=seek_bytes conv=notrunc status=none
        table=$((room / 2))
    done
}

# dump_exact FILE [OPTION]...: JSON lines, with time_ns as a string for jq.
dump_exact() {
    pmweave dump --json -a "$@" | sed -E 's/"time_ns":(-?[0-9]+)/"time_ns":"\1"/'
}

points() {
    dump_exact "$@" | jq -c 'select(.type == "point")'
}

spans() {
    dump_exact "$@" | jq -c 'select(.type == "span")'
}

# assert_same_lines EXPECTED_FILE ACTUAL_FILE: in any order, and not none.
assert_same_lines() {
    [[ -s $1 ]] || fail "line ${BASH_LINENO[0]}: $1 is empty"
    diff <(sort "$1") <(sort "$2") >difference ||
        fail "line ${BASH_LINENO[0]}: $1 and $2 differ: $(head -n 12 difference)"
}
