# shellcheck shell=bash
# What the tests of log files and of the journal share.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# start_with LINE...: a host with that configuration.
start_with() {
    printf '%s\n' "$@" >weave.conf
    start_following
}

# The agent is killed outright, and stays down until `start_following`.
crash() {
    kill -KILL "$(metric weave.agent.pid)"
    pmweave host stop "$PWD/host" >/dev/null
}

# start_following [WRAPPER]...: starts the host, through a command such as nsenter.
start_following() {
    at_exit pmweave host stop "$PWD/host"
    "$@" pmweave host start "$PWD/host" --name host --config "$PWD/weave.conf" >/dev/null
    use_host host
    settle
}

# down COMMAND...: runs it while the agent is dead.
down() {
    crash
    "$@"
    start_following
}

# stalled COMMAND...: runs it while the agent is stopped, with its files open.
stalled() {
    local agent
    agent=$(metric weave.agent.pid)
    at_exit kill -CONT "$agent"
    kill -STOP "$agent"
    wait_until all_threads_stopped "$agent"
    "$@"
    kill -CONT "$agent"
}

all_threads_stopped() {
    [[ $(ps -L -o state= -p "$1" | sort -u) == T ]]
}

# reload_with LINE...
reload_with() {
    local reloads
    reloads=$(metric weave.agent.reloads)
    printf '%s\n' "$@" >host/weave.conf
    kill -HUP "$(metric weave.agent.pid)"
    wait_until metric_is $((reloads + 1)) weave.agent.reloads
    settle
}

# each_event JQ_FILTER [OPTION]...: of the history, on one line.
each_event() {
    settle
    recent "${@:2}" | jq -rc "$1" | paste -sd ' '
}

# Each message, and then LOSS for each report of loss.
messages() {
    each_event '[., inputs] | sort_by(.type == "loss")[] | .fields.message // "LOSS"'
}

messages_are() {
    [[ $(messages) == "$1" ]]
}

# state_is STATE [LOG]
state_is() {
    metric_is "$1" weave.log.state "${2:-app}"
}
