# shellcheck shell=bash
# Clients of the current host that fetch when they are told to: see fetcher.c.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

declare -A questions answers

# connect NAME METRIC [INSTANCE]: as the user $AS and through $VIA, where these are set.
connect() {
    local name=$1 to from
    [[ -e fetcher ]] || cp "$WEAVE_BUILD/fetcher" .
    mkfifo "$name.in" "$name.out"
    ${AS:+as_user "$AS"} ./fetcher "${VIA:-$WEAVE_HOST}" "${@:2}" <"$name.in" >"$name.out" &
    at_exit end_process $!
    exec {to}>"$name.in" {from}<"$name.out"
    questions[$name]=$to answers[$name]=$from
}

# ask NAME COMMAND: prints the answer, without its "ok".
ask() {
    echo "${*:2}" >&"${questions[$1]}"
    read_answer <&"${answers[$1]}"
}

# It fails if the client ends before it has answered.
read_answer() {
    sed -n '/^ok$/q 9; p; /^error:/q 9' && return 1
    (($? == 9))
}

# once METRIC [INSTANCE]: one fetch by a client of its own.
once() {
    [[ -e fetcher ]] || cp "$WEAVE_BUILD/fetcher" .
    { ${AS:+as_user "$AS"} ./fetcher "${VIA:-$WEAVE_HOST}" "$@" <<<fetch || (($? == 1)); } | read_answer
}

# has_fetched CLIENT COUNT: adds a fetch to CLIENT.txt, and says whether that has so many lines.
has_fetched() {
    ask "$1" fetch >>"$1.txt"
    (($(wc -l <"$1.txt") >= $2))
}

# The names in what a fetch gave, on one line.
names() {
    cut -d ' ' -f 2 | paste -s -d ' '
}

# emit COMMANDS: runs them in a bash that has pcp_trace, and returns when the agent has it all.
emit() {
    ${AS:+as_user "$AS"} bash -c ". \"\$PCP_TRACE_SH\"; $1"
    settle
}

# reconfigure: standard input becomes the weave.conf of ./host, and is read by the agent.
reconfigure() {
    local reloads
    reloads=$(metric weave.agent.reloads)
    { cat && printf '[process]\nscripts = no\n'; } >host/weave.conf
    kill -HUP "$(metric weave.agent.pid)"
    wait_until metric_is $((reloads + 1)) weave.agent.reloads
}

# A SIGHUP that reaches pmcd while it starts an agent makes it start another, whose counters begin
# again at zero. So this signals once, and again only after a long wait.
revive_agent() {
    signal_at=0
    wait_until agent_answers
}

agent_answers() {
    if ((SECONDS >= signal_at)); then
        kill -HUP "$(<host/pmcd.pid)"
        signal_at=$((SECONDS + 15))
    fi
    [[ $(metric weave.agent.pid 2>/dev/null) =~ ^[0-9]+$ ]]
}

# start_logger ARCHIVE SPECIFICATION: the stock pmlogger, whose pid is left in $logger.
start_logger() {
    printf 'log mandatory on 50 msec { weave.param %s }\n' "$2" >"$1.config"
    run_logger "$1" "$1.config"
}

# run_logger ARCHIVE CONFIGURATION
run_logger() {
    mkdir -p logger/pmlogger
    PCP_TMP_DIR=$PWD/logger PCP_RUN_DIR=$PWD/logger PMLOGGER_LOCAL=1 PMLOGGER_PORT=$(free_port) \
        background pmlogger -V3 -h "${VIA:-$WEAVE_HOST}" -c "$2" -l "$1.log" "$1"
    logger=$!
    wait_until has_logged_a_batch "$1"
}

has_logged_a_batch() {
    [[ $(pmdumplog "$1" 2>/dev/null) == *weave.param.stream* ]]
}

stop_logger() {
    kill "$logger"
    wait "$logger" || true
}

# archived ARCHIVE...: the names of the events there, or "loss", on one line.
archived() {
    local archive
    for archive; do
        pmweave dump -a "$archive" --json | jq -r 'select(.type != "sample") | .name // .type'
    done | paste -s -d ' '
}
