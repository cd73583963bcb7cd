# shellcheck shell=bash
# Every source and several clients at once, while things break at random. At the end each client
# must account for every record exactly once.

# shellcheck source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=producers.sh
. "$SOURCE_ROOT/qa/soak/producers.sh"
# shellcheck source=job_troubles.sh
. "$SOURCE_ROOT/qa/soak/job_troubles.sh"
# shellcheck source=troubles.sh
. "$SOURCE_ROOT/qa/soak/troubles.sh"
# shellcheck source=accounts.sh
. "$SOURCE_ROOT/qa/soak/accounts.sh"

readonly LENGTH=${SOAK_SECONDS:-180} MEMORY=24 PORT=24321 WANTED='name != "bulk"'
readonly CLOCK_ERROR_NS=2500000000
# Buffers stay as large as the largest batch so far.
readonly GROWTH_KB=16384
turn=0 loggers=0

# write_config MEBIBYTES: rings and the kernel's buffers are small, so that they are quick to fill.
write_config() {
    cat >weave.conf <<END
[agent]
memory = $1M
[process]
scripts = no
[access]
remote = all
[subscription archive]
durable = yes
filter = $WANTED
[rings]
size = 1M
[log app]
path = $PWD/logs/app.log
[log rotated]
path = $PWD/logs/rotated.log
[log bulk]
path = $PWD/logs/bulk.log
[journal]
directory = $PWD/journal
start = beginning
[kernel]
pids = $caller
events = syscalls:sys_enter_pwrite64
buffer = 256K
[clock]
peer = 127.0.0.2
key = $PWD/clock.key
simulate = +${CLOCK_ERROR_NS}ns
END
}

start_reference() {
    (umask 077 && head -c 32 /dev/urandom >clock.key)
    printf '%s\n' '[clock]' 'reference = yes' 'listen = 127.0.0.2' "key = $PWD/clock.key" >reference.conf
    start_host reference --config reference.conf
}

start_pmcd() {
    is_child "$caller" || fail "the process that the kernel traces has ended"
    pmweave host start host --name soak --port $PORT --config weave.conf >/dev/null
    use_host host
    note_agent
}

note_agent() {
    wait_until metric_is tracing weave.kernel.state
    agent=$(metric weave.agent.pid)
    basename "$(metric weave.kernel.instance)" >>instances
}

restart_logger() {
    [[ -z ${logger-} ]] || end_process "$logger" || true
    start_logger "archives/$((++loggers))" 'weave.filtered["archive"]'
}

# start_client NAME UID HOST [OPTION]...: pmweave fetches packed blocks, and pmlogger records.
start_client() {
    background setpriv --reuid "$2" --regid "$2" --clear-groups \
        pmweave dump --json --unsorted -h "${@:3}" >"$1.json" 2>>complaints
}

start_clients() {
    restart_logger
    start_client slow 0 "$WEAVE_HOST"
    slow_client=$!
    start_client local 0 "$WEAVE_HOST" -x "$WANTED"
    clients=("$!")
    start_client remote 0 127.0.0.1:$PORT -x "$WANTED"
    clients+=("$!")
    start_client user $USER_ID "$WEAVE_HOST"
    clients+=("$!")
    background pmweave record -q -o recording -h "$WEAVE_HOST" -x "$WANTED" 2>>complaints
    recorder=$!
    clients+=("$!")
    wait_until metric_is 6 weave.agent.subscriptions
}

has_run() {
    grep -qF "\"run\":\"$2\"" "$1.json"
}

# Waits until every live client has all that has been produced so far.
wait_for_clients() {
    local client
    from_kernel "user-turn-$turn" 1
    settle
    from_user "user-turn-$turn"
    for client in local remote slow user; do
        wait_until has_run $client "user-turn-$turn"
    done
}

check_clock() {
    local error
    wait_until metric_is locked weave.clock.state
    error=$(($(metric weave.clock.offset) + CLOCK_ERROR_NS))
    echo "the clock is off by $error ns, within $(metric weave.clock.bound)"
    ((${error#-} <= $(metric weave.clock.bound))) || fail "the truth is outside the clock's bound"
}

has_left_no_instance() {
    find tracefs/instances -maxdepth 1 | prints_nothing matching -Ff instances
}

set_up() {
    need_true_pids
    mkdir -m 700 logs journal archives tracefs
    mount -t tracefs nodev tracefs
    mount -t tmpfs -o mode=700 archives archives
    touch logs/{app,rotated,bulk}.log
    start_caller
    prepare_host
    write_config $MEMORY
    start_reference
    start_pmcd
    wait_until metric_is locked weave.clock.state
    start_clients
    start_producers shell user markers log journal kernel
}

wind_down() {
    stop_producers
    wait_until metric_is 0 weave.agent.running
    turn=end wait_for_clients
    wait_until metric_is 0 weave.agent.backlog
    stop_logger
    kill "$recorder"
    wait "$recorder"
    check_clock
    pmweave host stop host
    wait_until has_left_no_instance
}

main() {
    local troubles crashes agent_before client_before
    RANDOM=${SOAK_SEED:-1}
    mapfile -t troubles < <(compgen -A function trouble_)
    mapfile -t crashes < <(compgen -A function crash_)
    set_up

    make_trouble $((LENGTH / 6)) "${troubles[@]}"
    agent_before=$(footprint "$agent") client_before=$(footprint "${clients[0]}")
    make_trouble $((LENGTH / 3)) "${troubles[@]}"
    check_growth "the agent" "$agent_before" $GROWTH_KB
    make_trouble $((LENGTH / 2)) "${troubles[@]}" "${crashes[@]}"
    check_growth "a client" "$client_before" $GROWTH_KB

    wind_down
    tell_troubles
    check_accounts
}
