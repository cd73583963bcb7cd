# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# What watching processes costs a build and a loop of short programs, and what it costs when idle.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=../system/recording_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/recording_lib.sh"

# job_seconds SCRIPT [COMMAND]...: timed from inside, so without the recorder's start and end.
job_seconds() {
    "${@:2}" dash -c "start=\$(date +%s%N); $1; echo \$((\$(date +%s%N) - start)) >took" >/dev/null
    calculate "$(<took) / 1e9"
}

# compare_rounds COUNT SCRIPT WAY...: the ways take turns. Each one's times go to a file of its name.
compare_rounds() {
    local round way
    rm -f "${@:3}"
    for ((round = 0; round < $1; round++)); do
        for way in "${@:3}"; do
            case $way in
            plain) job_seconds "$2" ;;
            exact) job_seconds "$2" pmweave record -q -f -o job ;;
            sampled) job_seconds "$2" "$WEAVE_BUILD/refuse_perf" pmweave record -q -f -o job ;;
            strace) job_seconds "$2" strace -f --seccomp-bpf -e trace=process -o /dev/null ;;
            esac >>"$way"
        done
    done
}

# A part of Weave itself, with as many compilers at once as there are CPUs.
watched_build() {
    local level
    mkdir tree
    cp -r "$SOURCE_ROOT/metrics" tree
    printf '%s\n' 'all: $(patsubst %.c,%.o,$(wildcard metrics/util/*.c metrics/event/*.c))' \
        'CC = /usr/bin/cc' 'CFLAGS = -O2 -g -w -I. -D_GNU_SOURCE' >tree/Makefile
    compare_rounds 9 "make -sB -j$(nproc) -C tree" plain exact sampled
    for level in exact sampled; do
        figure "a build, $level" s "$(median <"$level")" untraced "$(median <plain)" at_most 1.02
    done
}

watched_loop() {
    local level base count=3000
    compare_rounds 9 "n=0; while [ \$((n += 1)) -le $count ]; do /bin/true; done" \
        plain exact sampled strace
    base=$(median <plain)
    for level in exact sampled; do
        figure "added to a /bin/true, $level" us \
            "$(calculate "($(median <"$level") - $base) * 1e6 / $count")" strace \
            "$(calculate "($(median <strace) - $base) * 1e6 / $count")" at_most 0.1
    done
}

# Beside the same job unwatched, whose archive grows by the host's counters alone.
watched_sleepers() {
    local job='for n in $(seq 100); do sleep 1000 & all="$all $!"; done; cat "$0"; kill $all'
    local seconds=20 name agent cpu recorders=()
    local -A size
    mkfifo watched.go bare.go
    pmweave record -q -t 5s -o bare --no-processes dash -c "$job" bare.go &
    recorders+=($!)
    pmweave record -q -t 5s -o watched dash -c "$job" watched.go &
    recorders+=($!)
    sleep 5
    agent=$(pgrep -x -P "$(pgrep -x -P $! pmcd)" pmdaweave)
    cpu=$(cpu_of "$agent")
    for name in watched bare; do
        size[$name]=$(size_of "$name")
    done
    sleep "$seconds"
    limit "100 sleepers: the agent" "% CPU" \
        "$(calculate "($(cpu_of "$agent") - $cpu) / 1e7 / $seconds")" 1
    for name in watched bare; do
        size[$name]=$(($(size_of "$name") - size[$name]))
    done
    : >watched.go
    : >bare.go
    wait "${recorders[@]}"
    # The spans themselves are written once, and growth goes on for the hour.
    limit "100 sleepers: added in an hour" MB "$(calculate "($(size_of watched) - $(size_of bare) + \
        (${size[watched]} - ${size[bare]}) * 3600 / $seconds) / 1e6")" 1
}

bench() {
    watched_build
    watched_loop
    watched_sleepers
}
