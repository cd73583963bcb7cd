# shellcheck shell=bash
# pmweave report --locks, on a real one-node DLM trace and on synthetic two-node ones.

# shellcheck source=traces_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/traces_lib.sh"

# at NODE MICROSECONDS EVENT FIELD...: node 2's clock is 3 s behind.
at() {
    echo "$((1700000000000000000 + $2 * 1000 - ($1 - 1) * 3000000000)) dlm_${*:3}" >>"node$1.txt"
}

# message FROM MICROSECONDS SEQUENCE: it takes 50 us.
message() {
    local fields="dst=$((3 - $1)) h_seq=$3 h_lockspace=9 h_nodeid=$1 m_type=REQUEST m_lkid=1 m_remid=0"
    at "$1" "$2" send_message "$fields"
    at $((3 - $1)) $(($2 + 50)) recv_message "$fields"
}

# lock NODE RESOURCE MODE ASKED GRANTED RELEASED
lock() {
    local which="ls_id=9 lkb_id=$4 res_name=$2"
    at "$1" "$4" lock_start "$which mode=$3 flags="
    at "$1" "$5" ast "$which sb_flags= sb_status=0"
    at "$1" "$6" unlock_start "$which flags="
    at "$1" $(($6 + 5)) ast "$which sb_flags= sb_status=-65538"
}

# SYNTHETIC: no real DLM grants the holds of "split" and "close".
make_two_nodes() {
    local time
    for time in 0 2000 4000 6000 8000 10000; do
        message 1 "$time" "$time"
        message 2 $((time + 100)) "$time"
    done
    lock 1 orderly EX 300 400 1000
    lock 2 orderly EX 500 1200 1800
    lock 1 shared PR 2300 2400 3500
    lock 2 shared PR 2500 2600 3600
    lock 1 split EX 4300 4400 5500
    lock 2 split PR 4500 4600 5900
    lock 2 close PW 6300 6400 7000
    lock 1 close PW 6500 6980 7500
    sort -n node1.txt | make_ctf node1 node1 kernel
    sort -n node2.txt | make_ctf node2 node2 kernel
}

test_two_nodes_have_matched_messages_and_locks_in_order() {
    make_two_nodes
    assert_equal '12 6 0' "$(pmweave sync -a node1 -a node2 --json |
        jq -r 'select(.type == "link") | .messages, .inverted_raw, .inverted_corrected' | xargs)"
    local orderly=(-x 'name == "dlm:hold" && resource == "orderly"')
    assert_equal 'node1 node2' "$(spans node1 -a node2 "${orderly[@]}" | jq -r .host | xargs)"
    assert_equal 'node2 node1' "$(spans node1 -a node2 "${orderly[@]}" --raw | jq -r .host | xargs)"
}

test_a_planted_overlap_is_found() {
    make_two_nodes
    pmweave report --locks --json -a node1 -a node2 >found
    assert_equal 'split certain 900 node1 EX node2 PR,close within bound 20 node2 PW node1 PW' \
        "$(jq -r '.conflicts | map([.resource, .certainty, (.duration_ns / 1000 | round),
            (.holds[] | .host, .mode)] | join(" ")) | join(",")' found)"
    assert_equal 'orderly 2 1 close 2 1 split 2 1 shared 2 0' \
        "$(jq -r '.resources[] | .resource, .holds, .contended' found | xargs)"
    pmweave report --locks -a node1 -a node2 >found
    assert_contains "$(<found)" 'dlm 9 split: node1 EX and node2 PR for 900'
    assert_contains "$(<found)" 'within the clock bound'
}

test_no_overlap_is_certain_without_a_common_clock() {
    lock 1 split EX 300 400 1000
    lock 2 split EX 3000500 3000600 3001800
    make_ctf node1 node1 kernel <node1.txt
    make_ctf node2 node2 kernel <node2.txt
    assert_equal unsynchronised \
        "$(pmweave report --locks --json -a node1 -a node2 | jq -r '.conflicts[].certainty')"
}

test_a_real_trace_is_summed_up() {
    need_known_traces
    assert_equal 'res1 3 206779622 4 2 1 0' "$(pmweave report --locks --json -a "$KNOWN_TRACES/dlm/dlm.dat" |
        jq -r '(.resources[] | .resource, .holds, .held_ns, .waits, .contended, .refused),
            .conflict_count' | xargs)"
}

test_a_trace_without_locks_says_so() {
    echo '2025-01-01 00:00:00 nothing' >a.log
    assert_contains "$(pmweave report --locks -a a.log)" 'No locks'
    assert_refused 1 missing pmweave report --locks -a missing
}
