# shellcheck shell=bash
# pmweave sync, and traces that are corrected by the messages in them.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=clock_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/clock_lib.sh"

# assert_json FILE FILTER: the filter, given an array of the file's lines, says true.
assert_json() {
    jq -es "def host(\$name): map(select(.type == \"host\" and .host == \$name))[0];
            def link(\$from; \$to): map(select(.host == \$from and .peer == \$to))[0];
            def holds(\$ns): .offset_low_ns <= \$ns and \$ns <= .offset_high_ns;
            def drifts(\$ppm): .rate_low_ppm <= \$ppm and \$ppm <= .rate_high_ppm;
            $2" "$1" >/dev/null || fail "line ${BASH_LINENO[0]}: not true of $(cat "$1")"
}

assert_three_hosts() {
    assert_json "$1" 'host("a") | .state == "reference" and .bound_ns == 0 and .hops == 0'
    assert_json "$1" 'host("b") | .state == "locked" and .method == "agent" and .reference == "a" and
        .simulated and .age_ns >= 0 and (.offset_ns + 2.5e9 | fabs) <= .bound_ns + 1000'
    assert_json "$1" 'link("b"; "a") | .state == "selected" and (.hull | holds(-2.5e9) and drifts(0))
        and (.regression.offset_ns + 2.5e9 | fabs) < 1e8 and .hull_points >= 4 and
        .round_trip_ns > 0 and .inverted_raw * 2 == .messages and .inverted_corrected < .inverted_raw'
    assert_json "$1" 'host("c") | .method == "pmcd" and .reference == "a" and
        (.offset_ns - 7e9 | fabs) <= .bound_ns + 1000'
    assert_json "$1" 'link("c"; "pmweave") | (.hull | holds(7e9)) and .inverted_raw > 0'
}

test_hosts_and_links_live_and_recorded() {
    local port hosts
    port=127.0.0.1:$(free_port)
    clock_host a 'reference = yes' "listen = $port"
    clock_host c 'simulate = -7s'
    clock_host b "peer = $port" 'simulate = +2.5s'
    wait_until metric_is locked weave.clock.state
    hosts=(-h "$(address_of a)" -h "$(address_of b)" -h "$(address_of c)")
    background pmweave record -q -o recording "${hosts[@]}" -T 3s
    pmweave sync "${hosts[@]}" --json >live
    assert_three_hosts live
    wait $!
    pmweave sync -a recording --json >recorded
    assert_three_hosts recorded

    pmweave sync -a recording >text
    assert_contains "$(tr -s ' ' <text)" $'\nb locked agent a -2.'
    assert_contains "$(cat text)" "b -> a at $port, by agent: selected"
    assert_contains "$(cat text)" 'arrived before they were sent: '
}

test_trouble_is_explained() {
    local port status=0
    port=127.0.0.1:$(free_port)
    clock_host lonely "peer = $port"
    wait_until metric_is unreachable weave.clock.peer.state "$port"
    pmweave sync -h "$WEAVE_HOST" -T 0.5s >text
    assert_contains "$(tr -s ' ' <text)" 'lonely searching none - +0.000000000 +0.000 unbounded'
    assert_contains "$(cat text)" "lonely: peer $port cannot be reached"

    pmweave sync -h "$WEAVE_HOST" -h "unix:$PWD/nowhere" -T 0.5s --json >both 2>errors || status=$?
    assert_equal 1 "$status"
    assert_contains "$(cat errors)" "$PWD/nowhere"
    assert_json both '.[1] | .state == "unreachable" and .bound_ns == null'
    assert_refused 1 missing pmweave sync -a missing
    assert_refused 2 --help pmweave sync extra
}

test_synctraces() {
    need_samples
    local traces=$WEAVE_SAMPLES/tracecompass/synctraces sources
    sources=(-a "$traces/scp_src" -a "$traces/scp_dest")
    pmweave sync "${sources[@]}" --json >found
    assert_json found '.[2] | [.messages, .outbound, .inbound, .inverted_raw, .inverted_corrected] ==
        [46, 24, 22, 24, 0]'
    assert_contains "$(cat found)" '"time_ns":1361214092914743354,'
    assert_json found '.[2].hull | [.offset_low_ns, .offset_high_ns] == [-80706356, -80420577] and
        ([.rate_low_ppm, .rate_high_ppm] | map(. * 1e4 | round)) == [-27394535, 26366623]'

    pmweave dump "${sources[@]}" --json >all
    assert_equal $((110771 + 85729)) "$(grep -c '"type":"point"' all)" events
    grep -E '"(send|receive)":' all | jq -s 'group_by(.fields.send // .fields.receive) |
        .[] | [map(select(.fields.send).time), map(select(.fields.receive).time)] |
        select(map(length) | .[0] == .[1]) | transpose[] | .[0] <= .[1]' >in_order
    assert_equal '46 true' "$(sort in_order | uniq -c | xargs)"
}

# capture NAMESPACE OPTION...: into NAMESPACE.true.
capture() {
    background_inside "$1" tcpdump -Z root -U --immediate-mode -s 128 -w "$1.true" "${@:2}" tcp \
        2>"$1.errors"
    captures+=($!)
    wait_until grep -q 'listening on' "$1.errors"
}

has_both_ends() {
    (($(tcpdump -nr "$1.true" 'tcp[tcpflags] & tcp-fin != 0' 2>/dev/null | wc -l) >= $2))
}

# Prints the times and bounds of one capture's packets, in the order of their keys.
packet_times() {
    jq -r --arg host "$1" 'select(.host | startswith($host)) |
        "\(.fields.send // .fields.receive) \(.time[11:29] | gsub(":"; " ")) \(.bound_ns)"' | sort
}

# assert_recovered NAME MOST_BOUND: each packet in `corrected` is within its bound of the truth.
assert_recovered() {
    paste -d ' ' <(pmweave dump -a "$1.true" --json | packet_times "$1") <(packet_times "$1" <corrected) |
        awk -v most="$2" '{ error = (($7 - $2) * 3600 + ($8 - $3) * 60 + $9 - $4) * 1e9
               if (error < 0) error = -error
               if (error > 8e13) error = 864e11 - error
               # A stamp in microseconds is cut once more when it is made wrong.
               if ($1 != $6 || $10 == "null" || error > $10 + 1000 || $10 > most) { print; exit 1 } }
             END { if (NR < 300) exit 1 }' || fail "$1 is not recovered"
}

test_captures_from_three_namespaces() {
    local address captures=() warp=$WEAVE_BUILD/qa/clock_warp
    make_namespaces a b c
    wire a b 1
    wire b c 2
    # With and without directions, in microseconds and in nanoseconds.
    capture a -i to-b
    capture b -i any --time-stamp-precision nano
    capture c -i to-b --time-stamp-precision nano
    for address in 10.0.1.2 10.0.2.1; do
        background_inside b "$WORKLOAD" serve "$address" 80
        wait_until is_listening b "$address:80"
    done
    background_inside a "$WORKLOAD" ask 10.0.1.2 80 150 5000
    inside c "$WORKLOAD" ask 10.0.2.1 80 150 5000
    wait $!
    wait_until has_both_ends a 2
    wait_until has_both_ends b 4
    wait_until has_both_ends c 2
    kill "${captures[@]}"
    wait "${captures[@]}"
    cp a.true a.pcap
    "$warp" 2500000000 50 <b.true >b.pcap
    "$warp" -3600000000000 -120 <c.true >c.pcap

    pmweave sync -a a.pcap -a b.pcap -a c.pcap --json >found
    assert_json found 'map(select(.type == "link")) | length == 2 and
        all(.state == "fitted" and .messages > 300 and .inverted_raw >= 150) and
        (.[0].hull | drifts(50)) and (.[1].hull | drifts(-169.9915))'
    pmweave dump -a a.pcap -a b.pcap -a c.pcap --json >corrected
    assert_recovered b 1000000
    assert_recovered c 1000000

    # A second trace of one host takes nothing away, and the capture lends its clock to a log.
    cp b.pcap twin.pcap
    printf '%s started\n' "$(date -d '1 hour ago' +%FT%T.%NZ)" >c.log
    pmweave import -o c-packets --name c c.pcap
    pmweave import -o c-log --name c c.log
    pmweave sync -a a.pcap -a b.pcap -a twin.pcap -a c-packets -a c-log --json >found
    assert_json found '.[0:5] | all(.bound_ns != null) and (.[4].offset_ns - 3600e9 | fabs) < 1e8'
}

test_separate_recordings_are_aligned_by_their_markers() {
    local port host outside count recorders=()
    port=$(free_port)
    clock_host a
    clock_host b 'simulate = +2.5s +50ppm'
    for host in a b; do
        use_host "$host"
        background pmweave record -q -o "$host.recording" -h "$WEAVE_HOST"
        recorders+=($!)
        wait_until metric_holds weave.agent.subscriptions '>= 1'
    done
    use_host a
    background "$WORKLOAD" serve 127.0.0.1 "$port"
    wait_until eval "[[ -n \$(ss -Htln 'sport = :$port') ]]"
    use_host b
    "$WORKLOAD" ask 127.0.0.1 "$port" 200 2000
    wait $!
    kill -INT "${recorders[@]}"
    wait "${recorders[@]}"

    pmweave sync -a a.recording -a b.recording --json >found
    assert_json found 'host("b").method == "messages" and (link("a"; "b") |
        [.messages, .inverted_raw, .inverted_corrected] == [400, 200, 0] and (.hull | drifts(50)))'
    read -r _ _ outside count < <(pmweave dump -a a.recording -a b.recording --json | judge_times)
    assert_equal '0 800' "$outside $count" "events outside their bound, and all"
}
