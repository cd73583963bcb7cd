# shellcheck shell=bash
# The worst error of a host that follows another over veth, beside chronyd's in the same seconds.
# Ours is that of events' times, on a clock that is wrong by 2.5 s and 50 ppm. chronyd's clock is
# right already, so its error is the correction that it believes is needed.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=../system/clock_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/clock_lib.sh"

SETTLING=16 MEASURING=15

# start_chronyd NAMESPACE NAME DIRECTIVE...: with -x, it leaves the system's clock alone.
start_chronyd() {
    mkdir -m 700 "$2"
    printf '%s\n' "pidfile $PWD/$2/pid" "bindcmdaddress $PWD/$2/socket" 'cmdport 0' "${@:3}" \
        >"$2/conf"
    background_inside "$1" chronyd -x -n -u root -l "$PWD/$2/log" -f "$PWD/$2/conf"
}

# Appends each chronyd's error in us to NAME/errors, a few times a second.
sample_chronyd() {
    local name limit=$((SECONDS + MEASURING))
    while ((SECONDS < limit)); do
        for name in basic interleaved; do
            chronyc -h "$PWD/$name/socket" -cn tracking |
                awk -F, '$3 != 2 { exit 1 } { print ($5 < 0 ? -$5 : $5) * 1e6 }' >>"$name/errors" ||
                fail "chronyd ($name) is not synchronised"
        done
        sleep 0.2
    done
}

worst_of() {
    sort -g "$1/errors" | tail -n 1
    rm "$1/errors"
}

# show_limits WHAT MOST_ERROR MOST_BOUND: measures ticks, and leaves their worst error in `error`.
show_limits() {
    local bound outside
    read -r error bound outside _ < <(measure_ticks "$MEASURING")
    [[ $error != unknown ]] || fail "this machine reads its clock too slowly to tell the error"
    error=$(calculate "$error / 1000")
    limit "clock error, $1" us "$error" "$2"
    limit "clock bound, $1" us "$(calculate "$bound / 1000")" "$3"
    limit "events outside their bound, $1" events "$outside" 0
}

compare_with_chronyd() {
    local sampler
    sample_chronyd &
    sampler=$!
    show_limits "$1" 1 10
    wait "$sampler"
    figure "clock error, $1" us "$error" chronyd "$(worst_of basic)" at_most 0.5
    figure "clock error, $1" us "$error" "chronyd with xleave" "$(worst_of interleaved)"
}

measure_placing() {
    local placing taking
    read -r placing taking < <("$WEAVE_BUILD/qa/clock_place")
    figure "correcting a stamp" ns "$placing" clock_gettime "$taking"
}

measure_beside_chronyd() {
    local source='server 10.0.1.1 minpoll -4 maxpoll -4' i
    make_namespaces a b
    wire a b 1
    start_chronyd a server 'local stratum 1' 'allow 10.0.1.0/24' 'bindaddress 10.0.1.1'
    # Each sends 16 requests a second, as the agent does. A server tells its clients by address.
    inside b ip address add 10.0.1.3/24 dev to-a
    start_chronyd b basic 'port 0' "$source"
    start_chronyd b interleaved 'port 0' 'bindacqaddress 10.0.1.3' "$source xleave"
    clock_host a 'reference = yes' 'listen = 10.0.1.1'
    clock_host b 'peer = 10.0.1.1' 'simulate = +2.5s +50ppm'
    sleep "$SETTLING"
    compare_with_chronyd idle
    for i in 1 2 3 4; do
        background bash -c "while :; do : $i; done"
    done
    compare_with_chronyd loaded
}

measure_congested() {
    start_congested_pair
    show_limits congested 20 50
}

# apart FUNCTION: what it starts is gone before the next begins.
apart() (
    cleanups=()
    trap run_cleanups EXIT
    mkdir "$1"
    cd "$1" && "$1"
)

bench() {
    measure_placing
    apart measure_beside_chronyd
    apart measure_congested
}
