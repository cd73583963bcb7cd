# shellcheck shell=bash
# Following a busy log through a filter that keeps 1%, beside pmdalogger with a short interval and
# a large queue. Each run has a fresh private pmcd; log_load.c says what is measured.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

readonly REGEX='timed out'

start_weave() {
    printf '%s\n' '[log app]' "path = $PWD/app.log" >weave.conf
    start_host host --config weave.conf
    wait_until metric_is following weave.log.state app
    stream=weave.events grace=0
}

# start_pmdalogger INTERVAL
start_pmdalogger() {
    local agent
    agent=$(pmconfig PCP_PMDAS_DIR)
    agent=${agent#*=}/logger
    start_host host
    echo "app n $PWD/app.log" >logger.conf
    { printf '#define LOGGER 106\nroot {\n logger\n}\n' && cat "$agent/pmns"; } >root_logger
    PCP_TMPFILE_DIR=$PWD pmnsmerge host/pcp/pmns root_logger merged
    mv merged host/pcp/pmns
    echo "logger 106 pipe binary $agent/pmdalogger -d 106 -l $PWD/logger.log -U $(id -un)" \
        "-s $1 -m 256m $PWD/logger.conf" >>host/pcp/pmcd.conf
    kill -HUP "$(cat host/pmcd.pid)"
    wait_until logger_is_up
    # It reads each second's lines in the next, and is not held to account for that second.
    stream=logger.perfile.app.records grace=1
}

logger_is_up() {
    metric_is 1 logger.numlogfiles 2>/dev/null
}

# run FILTER EVERY RATE START...: sets lost, rate, median, worst and bytes.
run() {
    local result writing arriving
    : >app.log
    "${@:4}"
    result=$("$WEAVE_BUILD/bench/log_load" "$WEAVE_HOST" "$stream" "$1" "$2" app.log "$3")
    read -r lost writing arriving median worst bytes <<<"$result"
    rate=$(calculate "int($3 / ($arriving - $grace > $writing ? $arriving - $grace : $writing))")
    pmweave host stop "$PWD/host" >/dev/null
    rm -rf host app.log
}

# climb FILTER START...: raises `best` to the highest rate at which every kept line arrived.
climb() {
    local offered
    for offered in 250000 500000 1000000 1500000 2000000 3000000 4000000 6000000 8000000 \
        10000000 12000000 16000000; do
        run "$1" 100 "$offered" "${@:2}"
        ((lost > 0 || rate < best)) || best=$rate
        ((lost == 0 && rate > offered * 3 / 4)) || break
    done
}

bench() {
    local stream grace lost rate median worst bytes best=0 peers peers_median all_bytes
    climb "$REGEX" start_pmdalogger 0.1
    climb "$REGEX" start_pmdalogger 0.01
    peers=$best best=0
    ((peers > 0)) || fail "pmdalogger lost lines at every rate"
    climb "message =~ '$REGEX'" start_weave
    figure 'log lines followed without loss, 1% kept' 'M/s' "$(calculate "$best / 1e6")" \
        pmdalogger "$(calculate "$peers / 1e6")" at_least 3

    run "$REGEX" 100 100000 start_pmdalogger 0.01
    peers_median=$median
    run "message =~ '$REGEX'" 100 100000 start_weave
    ((lost == 0)) || fail "$lost lines were lost"
    figure 'median delay of a line, polling every 10 ms' ms "$median" pmdalogger "$peers_median"
    limit 'worst delay of a line, polling every 10 ms' ms "$worst" 100

    all_bytes=$(run '' 1 100000 start_weave && ((lost == 0)) && echo "$bytes")
    limit 'bytes sent with 1% kept, of those for all' % "$(calculate "100 * $bytes / $all_bytes")" 1.5
}
