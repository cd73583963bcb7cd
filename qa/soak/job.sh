# shellcheck shell=bash
# A job under `pmweave record` with its logs and no process events, while the private host breaks at
# random. The archive must account for every record exactly once.
# shellcheck disable=SC2016 # quoted commands are for other shells

# shellcheck source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=producers.sh
. "$SOURCE_ROOT/qa/soak/producers.sh"
# shellcheck source=job_troubles.sh
. "$SOURCE_ROOT/qa/soak/job_troubles.sh"
# shellcheck source=accounts.sh
. "$SOURCE_ROOT/qa/soak/accounts.sh"

readonly LENGTH=${SOAK_SECONDS:-180} KINDS=(shell user markers log)
# shellcheck disable=SC2034 # for trouble_logrotate
readonly ROTATED_SECTION=file2
turn=0

# The command only waits. The producers join it by taking its variables.
start_recording() {
    mkfifo gate
    TMPDIR=$PWD/scratch background pmweave record -o job --no-processes \
        --log logs/app.log --log logs/rotated.log \
        sh -c 'echo "$WEAVE_DIR" "$PCP_TRACE_SH" >variables; read -r _ <gate' 2>complaints
    recorder=$!
    wait_until test -s variables
    read -r WEAVE_DIR PCP_TRACE_SH <variables
    host=$(echo "$PWD"/scratch/*/host)
    export WEAVE_DIR PCP_TRACE_SH WEAVE_HOST=unix:$host/pmcd.socket
}

has_other_agent() {
    local pid
    pid=$(metric weave.agent.pid 2>/dev/null) && [[ $pid && $pid != "$1" ]]
}

# The recorder has to start another by itself.
outlive() {
    local agent
    agent=$(metric weave.agent.pid)
    kill -KILL "${1:-$agent}"
    wait_until has_other_agent "$agent"
}

trouble_kill_private_agent() { outlive; }
trouble_kill_private_pmcd() { outlive "$(<"$host/pmcd.pid")"; }

trouble_stop_recorder() {
    kill -STOP "$recorder"
    from_markers "burst-$turn" burst 50000
    kill -CONT "$recorder"
}

reports_of_removal() {
    dump job --unsorted -x 'name == "none"' | make_ledger | matching -c 'no_ring null$'
}

has_reports_of_removal() {
    (($(reports_of_removal) >= $1))
}

# Nobody can count what is written while there is no directory, so the producers pause.
trouble_remove_ring_directory() {
    local before
    before=$(reports_of_removal)
    stop_producers
    settle
    rm -r "$host/rings"
    wait_until has_reports_of_removal $((before + 1))
    wait_until test -e "$host/rings/rules"
    start_producers "${KINDS[@]}"
}

main() {
    local troubles
    RANDOM=${SOAK_SEED:-1}
    mapfile -t troubles < <(compgen -A function trouble_)
    ip link set lo up
    cp "$WEAVE_BUILD/soak_producer" producer
    mkdir -m 755 logs scratch
    mount -t tmpfs -o mode=755 scratch scratch
    touch logs/{app,rotated}.log
    start_recording
    start_producers "${KINDS[@]}"

    make_trouble $((LENGTH / 3)) "${troubles[@]}"

    stop_producers
    echo >gate
    wait "$recorder"
    tell_troubles
    dump job --unsorted | jq -c 'select(.source != "process" or .type == "loss")' | make_ledger >recorded
    check_ledger recorded "$(produced shell user marker log)" '[a-z]+ no_ring null'
    assert_equal '' "$(pmlogcheck job 2>&1)$(ls -A scratch)"
}
