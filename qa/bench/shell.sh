# shellcheck shell=bash disable=SC2016
# What pcp_trace adds to a command, to a job of programs and to a script's start.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

readonly ROUNDS=5 COMMANDS=100000 SLOW_COMMANDS=5000 PROGRAMS=50 JOB_SECONDS=30

# The stock agent, on a pmcd of its own. It reads only when its timer fires, and by default would
# hold the script up for a second at a time; a short interval shows it at its best.
start_pmdabash() {
    local stock port
    stock=$(. /etc/pcp.conf && echo "$PCP_PMDAS_DIR/bash")
    port=$(free_port)
    mkdir -p stock/bash
    echo "bash 112 pipe binary $stock/pmdabash -d 112 -s 2msec -U $(id -un) -l $PWD/stock/bash.log" >stock/conf
    { echo 'root { bash }' && sed 's/BASH:/112:/' "$stock/pmns"; } >stock/pmns
    background env PCP_TMP_DIR="$PWD/stock" PCP_RUN_DIR="$PWD/stock" PCP_LOG_DIR="$PWD/stock" \
        PMCD_PORT="$port" PMCD_ROOT_AGENT=0 pmcd -f -A -U "$(id -un)" -i 127.0.0.1 \
        -s "$PWD/stock/socket" -c "$PWD/stock/conf" -n "$PWD/stock/pmns" \
        -l "$PWD/stock/log" -x "$PWD/stock/log"
    wait_until pminfo -h "unix:$PWD/stock/socket" -f bash.xtrace.numclients &>/dev/null
}

# microseconds START BODY [SHELL]: how long BODY takes, in a script that begins with START.
microseconds() {
    printf '%s\n' "$1" 'started=$EPOCHREALTIME' "$2" 'echo "$started $EPOCHREALTIME"' >timed.sh
    timeout 60 "${3:-bash}" timed.sh | awk '{ printf "%.1f\n", ($2 - $1) * 1e6 }'
}

# added_per_command COUNT START [SHELL [ALWAYS]]: from one pair of runs.
added_per_command() {
    local loop="for i in {1..$1}; do : \"\$i\"; done" traced
    traced=$(microseconds "${4-}$2" "$loop" "${3-}")
    calculate "($traced - $(microseconds "${4-}" "$loop" "${3-}")) / $1"
}

# A second script can hang the stock agent, so each has a new one.
added_by_pmdabash() {
    start_pmdabash
    local pmcd=$! helper
    helper=$(. /etc/pcp.conf && echo "$PCP_SHARE_DIR/lib/bashproc.sh")
    added_per_command $((COMMANDS / 4)) "PCP_TMP_DIR=$PWD/stock; . $helper; pcp_trace on"
    end_process "$pmcd" || :
    rm -r stock
}

# rounds COMMAND...: the median of what it prints.
rounds() {
    local round
    for ((round = 0; round < ROUNDS; round++)); do "$@"; done >rounds
    median <rounds
}

# slowdowns BODY: in per cent, a line for each pair of runs. A machine's speed drifts, so the runs are
# short and many, and every other pair runs backwards. Which pages bash dirties after a fork depends
# on the layout of its heap, so each pair has an environment of another size.
slowdowns() {
    local loop="for i in {1..$PROGRAMS}; do $1; done" end=$((SECONDS + JOB_SECONDS)) round plain traced
    local -x PADDING
    for ((round = 0; SECONDS < end; round++)); do
        printf -v PADDING '%*s' $((round * 97 % 512)) ''
        ((round % 2)) || plain=$(microseconds '' "$loop")
        traced=$(microseconds "$ON" "$loop")
        ((round % 2 == 0)) || plain=$(microseconds '' "$loop")
        calculate "100 * ($traced / $plain - 1)"
    done
}

# slowed_jobs HOW [MOST]
slowed_jobs() {
    slowdowns /bin/true | paired "/bin/true, $1, slowed by" % "${2-}"
    slowdowns 'x=$(/bin/echo a); /bin/echo "$x" | cat >/dev/null' |
        paired "pipelines, $1, slowed by" % "${2-}"
}

readonly ON='. "$PCP_TRACE_SH"; pcp_trace on'

bench() {
    start_host host
    local stock ours
    stock=$(rounds added_by_pmdabash)
    ours=$(rounds added_per_command "$COMMANDS" "$ON")
    wait_until metric_is $((ROUNDS * COMMANDS)) weave.hits.count "$EUID:shell::"
    figure "added to a bash command" us "$ours" pmdabash "$stock" at_most 0.25

    slowed_jobs "processes not watched" 5
    limit "sourcing pcp.sh and pcp_trace on" ms \
        "$(for _ in {1..51}; do calculate "$(microseconds '' "$ON") / 1000"; done | median)" 2

    figure "added to a command without the builtin" us \
        "$(rounds added_per_command "$SLOW_COMMANDS" "PCP_TRACE_BUILTIN=no; $ON")" pmdabash "$stock"
    figure "added to a zsh command" us \
        "$(rounds added_per_command "$SLOW_COMMANDS" "$ON" zsh 'zmodload zsh/datetime; ')" pmdabash "$stock"

    : >watching.conf
    start_host watching --config "$PWD/watching.conf"
    slowed_jobs "processes watched"
}
