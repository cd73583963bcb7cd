# shellcheck shell=bash
# The guest is here the host of an inner guest, which has no network and a wrong clock.
# shellcheck disable=SC2016 # jq and the inner guest have variables of their own

# shellcheck source=../../system/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../system/lib.sh"
# shellcheck source=../../system/clock_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../system/clock_lib.sh"

ADDRESS=vsock:2:44330
CLOCK_SOURCE=/sys/devices/system/clocksource/clocksource0/current_clocksource

boot_inner_guest() {
    local module
    [[ -d /later && $HOSTNAME == guest ]] || fail "this is for the guest of 'make check-vm'"
    for module in /kvm/host/*; do
        insmod "$module"
    done
    mkfifo keyboard console
    background sh -c 'exec "$@" <keyboard >console' sh "$SOURCE_ROOT/qa/vm/boot" --inner "$WEAVE_BUILD" qa/vm/kvm/inner
    exec 3>keyboard 4<console
    read_console
}

read_console() {
    local line output=
    while read -r -u 4 line; do
        [[ $line != ready ]] || { printf %s "$output" && return; }
        output+=$line$'\n'
    done
    fail "the inner guest ended, after: $output"
}

# in_guest LINE: prints what it prints.
in_guest() {
    echo "$1" >&3
    read_console | sed '/^\[ *[0-9.]*\] /d' # the kernel's messages
}

# assert_method METHOD DETAIL: waits until the inner guest is corrected so.
assert_method() {
    in_guest "wait_until metric_is $1 weave.clock.peer.method; wait_until_settled $ADDRESS"
    in_guest 'pmweave sync -h "$WEAVE_HOST" --json' >sync.json
    assert_equal "locked $1 outer, selected $1 outer" \
        "$(jq -rs 'map("\(.state) \(.method) \(.reference // .peer)") | join(", ")' sync.json)"
    assert_contains "$(jq -r 'select(.type == "link").detail // "none"' sync.json)" "$2"
}

# Traces ticks in the inner guest, and KVM here. Sets `bound` to the widest, `outside` to how many
# ticks fell where the guest did not run, and `beyond` to how many by more than their bound.
judge_ticks() {
    local count
    in_guest '{ mkfifo go; sh -c "read -r go <go; exec $WORKLOAD ticks 100 1000" & pid=$!; } 2>/dev/null'
    ctl enable kvm:kvm_entry kvm:kvm_exit
    in_guest 'echo >go; wait $pid'
    ctl disable kvm:kvm_entry kvm:kvm_exit
    in_guest 'rm go; settle; recent -x "pid == $pid" | jq -cM "select(.name == \"tick\") | [.time, .bound_ns]"' >ticks
    settle
    recent >host.json
    assert_equal 0 "$(matching -c '"type":"loss"' host.json)" losses
    # Lines of: the time in ns of the day, what happened, and a tick's bound.
    {
        jq -r '"\(.[0]) tick \(.[1])"' ticks
        sed -nE 's/.*"name":"kvm:kvm_([a-z]*)","time":"([^"]*)".*/\2 \1/p' host.json
    } | LC_ALL=C sort | awk -F '[T:Z ]+' '
        { time = ($2 * 3600 + $3 * 60 + $4) * 1e9 }
        $5 == "tick" { count++; if ($6 + 0 > widest) widest = $6 }
        $5 == "tick" && !runs { outside++; if (time - left > $6) reach[count] = time + $6 }
        $5 == "exit" { runs = 0; left = time }
        $5 == "entry" { runs = 1; for (i in reach) beyond += reach[i] < time; delete reach }
        END { for (i in reach) beyond++; print count + 0, widest + 0, outside + 0, beyond + 0 }' >verdict
    read -r count bound outside beyond <verdict
    echo "$count ticks, bound $bound ns, $outside outside, $beyond beyond it" | tee /dev/console
    assert_equal 100 "$count" ticks
}

test_an_inner_guests_events_lie_between_entry_and_exit() {
    local bound outside beyond vsock_bound
    boot_inner_guest
    echo 'a key for both machines' >clock.key
    clock_host outer 'reference = yes' "listen = $ADDRESS"
    in_guest "echo '$(<clock.key)' >clock.key; clock_host inner 'peer = $ADDRESS' 'simulate = +2.5s +50ppm'"

    assert_method vsock 'load the module ptp_kvm'
    judge_ticks
    assert_equal 0 "$beyond" "ticks that VSOCK's bound does not hold for"
    vsock_bound=$(in_guest 'metric weave.clock.peer.round_trip')
    vsock_bound=$((vsock_bound / 2)) # the least that it can be

    in_guest 'for module in /kvm/ptp/*; do insmod "$module"; done'
    assert_method ptp_kvm none
    in_guest "wait_until knows_its_rate $ADDRESS; wait_until metric_holds weave.clock.bound '< 20000'"
    judge_ticks
    assert_equal 0 "$outside" "ticks while the guest did not run"
    ((bound < vsock_bound)) || fail "the bound is $bound ns, and VSOCK alone can give $vsock_bound"

    # The kernel pairs the two clocks only on kvm-clock, and a reload ends the connection.
    in_guest "echo tsc >$CLOCK_SOURCE"
    reconfigure_clock outer 'reference = yes' "listen = $ADDRESS" 'interval = 1s'
    in_guest 'wait_until metric_holds weave.clock.peer.received "> $(metric weave.clock.peer.received) + 100"'
    assert_method ptp_kvm none
    judge_ticks
    assert_equal 0 "$beyond" "ticks that the bound does not hold for"

    at_exit sh -c "echo tsc >$CLOCK_SOURCE"
    in_guest "echo kvm-clock >$CLOCK_SOURCE"
    echo hpet >"$CLOCK_SOURCE"
    assert_method vsock 'the TSC is unstable'
}
