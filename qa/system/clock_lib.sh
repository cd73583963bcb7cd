# shellcheck shell=bash
# Hosts with clocks, in network namespaces that vanish with the test. Source lib.sh first.

declare -A namespace_holders
WORKLOAD=$WEAVE_BUILD/qa/clock_workload

has_own_network() {
    [[ -e /proc/$1/ns/net && ! /proc/$1/ns/net -ef /proc/self/ns/net ]]
}

# make_namespaces NAME...
make_namespaces() {
    local name
    need_root "to make network namespaces"
    unshare -n true || skip "this machine allows no network namespaces"
    for name; do
        background unshare -n sleep infinity
        namespace_holders[$name]=$!
        wait_until has_own_network $!
        inside "$name" ip link set lo up
    done
}

# inside NAME COMMAND...
inside() {
    nsenter -t "${namespace_holders[$1]}" -n "${@:2}"
}

# background_inside NAME COMMAND...
background_inside() {
    background nsenter -t "${namespace_holders[$1]}" -n "${@:2}"
}

# is_listening NAME ADDRESS:PORT
is_listening() {
    [[ -n $(inside "$1" ss -Htln "src $2") ]]
}

# wire A B N: a veth pair. A has 10.0.N.1 and fd00:N::1 on to-B; B has .2 and ::2 on to-A.
wire() {
    inside "$1" ip link add "to-$2" type veth peer name "to-$1" netns "${namespace_holders[$2]}"
    bring_up "$1" "to-$2" "$3" 1
    bring_up "$2" "to-$1" "$3" 2
}

bring_up() {
    inside "$1" ip address add "10.0.$3.$4/24" dev "$2"
    [[ ! -d /proc/sys/net/ipv6 ]] || inside "$1" ip address add "fd00:$3::$4/64" dev "$2" nodad
    inside "$1" ip link set "$2" up
}

# write_clock NAME SETTING...: NAME.conf, with the shared key unless a setting names another.
write_clock() {
    [[ -f clock.key ]] || (umask 077 && head -c 32 /dev/urandom >clock.key)
    {
        printf '%s\n' '[clock]' "${@:2}"
        [[ $* == *'key ='* ]] || echo "key = $PWD/clock.key"
        printf '[process]\nscripts = no\n'
    } >"$1.conf"
}

# clock_host NAME SETTING...: a private host, in the namespace of its name if there is one.
# LAUNCHER is a command to start it through.
clock_host() {
    local launcher
    read -ra launcher <<<"${LAUNCHER-}"
    [[ -z ${namespace_holders[$1]-} ]] || launcher=(inside "$1" "${launcher[@]}")
    write_clock "$@"
    at_exit pmweave host stop "$PWD/$1"
    "${launcher[@]}" pmweave host start "$PWD/$1" --name "$1" --config "$PWD/$1.conf" >/dev/null
    use_host "$1"
}

# reconfigure_clock NAME SETTING...
reconfigure_clock() {
    local reloads
    use_host "$1"
    reloads=$(metric weave.agent.reloads)
    write_clock "$@"
    kill -HUP "$(metric weave.agent.pid)"
    wait_until metric_holds weave.agent.reloads "> $reloads"
}

# wait_for_state NAME STATE
wait_for_state() {
    use_host "$1"
    wait_until metric_is "$2" weave.clock.state
}

# metric_holds NAME TEST [INSTANCE], as in: metric_holds weave.clock.bound '< 1000'
metric_holds() {
    local value
    value=$(metric "$1" "${3-}")
    [[ -n $value ]] && awk "BEGIN { exit !($value $2) }"
}

# Waits until the current host has had its first, hurried bursts from every peer, and a few more.
wait_until_settled() {
    wait_until metric_is locked weave.clock.state
    wait_until metric_holds weave.clock.peer.received '> 90' "$1"
}

# Whether the range of a peer's rate is little wider than wander alone makes it.
knows_its_rate() {
    metric_holds weave.clock.peer.rate_high "< $(metric weave.clock.peer.rate_low "$1") + 14" "$1"
}

# Reads the JSON of the workload's spans, and prints in ns how far the worst was from the true
# time, the widest bound, how many had no bound or the truth outside it, and how many there were.
# The error is taken from those that know the time to within 100 ns either way.
# A reference is the axis, and so is right by definition.
judge_times() {
    jq -rs 'map(select(.fields.nsec != null and .state == "done") |
                .late = ((.time[0:19] + "Z" | fromdate) - .fields.sec) * 1e9 +
                        ("1" + .time[20:29] | tonumber) - 1e9 - .fields.nsec) |
            [(map(select(.status < 200) | .late - .status / 2 | fabs | ceil) | max // "unknown"),
             (map(.bound_ns // 0) | max),
             (map(select(.clock != "reference" and (.bound_ns == null or
                 .late + .bound_ns < 0 or .late - .bound_ns > .status))) | length),
             length] | join(" ")'
}

# measure_ticks SECONDS [LAUNCHER]...: traces ticks on the current host, and judges them.
measure_ticks() {
    local pid
    "${@:2}" "$WORKLOAD" ticks $(($1 * 500)) 2000 &
    pid=$!
    wait "$pid"
    recent -x "pid == $pid" | judge_times
}

# The reference a and the wrong host b, which becomes current. A router between them lets 20 Mbit/s
# through to a, and is offered 40 half of the time. No stamp can leave its queue out.
start_congested_pair() {
    make_namespaces a router b
    wire a router 1
    wire router b 2
    inside router sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
    inside a ip route add default via 10.0.1.2
    inside b ip route add default via 10.0.2.1
    inside router tc qdisc add dev to-a root tbf rate 20mbit burst 4k latency 30ms ||
        skip "this kernel has no tbf"
    background_inside router "$WORKLOAD" flood 10.0.1.1 9 60 70
    clock_host a 'reference = yes' 'listen = 10.0.1.1'
    clock_host b 'peer = 10.0.1.1' 'simulate = +2.5s +50ppm'
    wait_until_settled 10.0.1.1
    wait_until metric_holds weave.clock.peer.regression.offset_error '> 100000' 10.0.1.1
    wait_until knows_its_rate 10.0.1.1
    wait_until metric_holds weave.clock.bound '< 10000'
}
