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

# run_way WAY COMMAND...
run_way() {
    case $1 in
    plain) "${@:2}" ;;
    exact) pmweave record -q -f -o "$1.job" "${@:2}" ;;
    sampled) "$WEAVE_BUILD/refuse_perf" pmweave record -q -f -o "$1.job" "${@:2}" ;;
    strace) strace -f --seccomp-bpf -e trace=process -o /dev/null "${@:2}" ;;
    esac
}

# compare_rounds SECONDS SCRIPT WAY...: each way's times go to a file of its name, a line a round.
# A machine's speed drifts, so rounds are short and many, and every other one runs backwards.
compare_rounds() {
    local end=$((SECONDS + $1)) ways=("${@:3}") way seconds
    rm -f "${ways[@]}"
    job_seconds "$2" >/dev/null # fills the caches
    while ((SECONDS < end)); do
        for way in "${ways[@]}"; do
            seconds=$(job_seconds "$2" run_way "$way")
            echo "$seconds" >>"$way"
        done
        mapfile -t ways < <(printf '%s\n' "${ways[@]}" | tac)
    done
}

# recorder_share LEVEL SCRIPT: the CPU time of the recorder, pmcd and the agent while the script
# runs, in percent of the script's. Unlike elapsed time, it is steady in a single run.
recorder_share() {
    run_way "$1" dash -c 'pmcd=$(pgrep -x -P $PPID pmcd)
        files=$(printf "/proc/%d/task/*/schedstat " $PPID $pmcd $(pgrep -P $pmcd))
        cat $files >before; /usr/bin/time -f "%U + %S" -o used '"$2"'; cat $files >after'
    calculate "$(paste before after | awk '{ ns += $4 - $1 } END { print ns }') / 1e7 / ($(<used))"
}

# A part of Weave itself, with as many compilers at once as there are CPUs.
watched_build() {
    local level build
    build="make -sB -j$(nproc) -C tree"
    mkdir tree
    cp -r "$SOURCE_ROOT/metrics" tree
    printf '%s\n' 'all: $(patsubst %.c,%.o,$(wildcard metrics/util/*.c metrics/event/*.c))' \
        'CC = /usr/bin/cc' 'CFLAGS = -O2 -g -w -I. -D_GNU_SOURCE' >tree/Makefile
    compare_rounds 150 "$build" exact plain sampled
    for level in exact sampled; do
        paste "$level" plain | awk '{ print $1 / $2 }' |
            paired "a build, $level, against untraced" times 1.02
        limit "a build, $level: Weave's CPU against its own" % "$(recorder_share "$level" "$build")" 2
    done
}

watched_loop() {
    local level
    compare_rounds 35 'n=0; while [ $((n += 1)) -le 400 ]; do /bin/true; done' \
        exact plain sampled strace
    for level in exact sampled; do
        paste "$level" plain strace | awk '{ print ($1 - $2) / ($3 - $2) }' |
            paired "added to /bin/true, $level, against strace" times 0.1
    done
}

# Beside the same job unwatched, whose archive grows by the host's counters alone.
watched_sleepers() {
    local job='for n in $(seq 100); do sleep 1000 & all="$all $!"; done; cat "$0"; kill $all'
    local seconds=20 name wrapper options
    local -A recorder agent cpu size
    for name in bare exact sampled; do
        wrapper=env options=(-q -t 5s -o "$name")
        [[ $name != bare ]] || options+=(--no-processes)
        [[ $name != sampled ]] || wrapper=$WEAVE_BUILD/refuse_perf
        mkfifo "$name.go"
        "$wrapper" pmweave record "${options[@]}" dash -c "$job" "$name.go" &
        recorder[$name]=$!
    done
    sleep 7.5 # between two samples, so that each archive gains as many
    for name in bare exact sampled; do
        agent[$name]=$(pgrep -x -P "$(pgrep -x -P "${recorder[$name]}" pmcd)" pmdaweave)
        cpu[$name]=$(cpu_of "${agent[$name]}")
        size[$name]=$(size_of "$name")
    done
    sleep "$seconds"
    for name in bare exact sampled; do
        cpu[$name]=$(($(cpu_of "${agent[$name]}") - cpu[$name]))
        size[$name]=$(($(size_of "$name") - size[$name]))
    done
    for name in bare exact sampled; do
        : >"$name.go"
    done
    wait "${recorder[@]}"
    for name in exact sampled; do
        limit "100 sleepers, $name: the agent" "% CPU" "$(calculate "${cpu[$name]} / 1e7 / $seconds")" 1
        # The spans themselves are written once, and growth goes on for the hour.
        limit "100 sleepers, $name: added in an hour" MB "$(calculate "($(size_of "$name") - \
            $(size_of bare) + (${size[$name]} - ${size[bare]}) * 3600 / $seconds) / 1e6")" 1
    done
}

bench() {
    watched_build
    watched_loop
    watched_sleepers
}
