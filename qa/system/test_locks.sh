# shellcheck shell=bash
# pmweave report --locks, on a real one-node DLM trace and on synthetic two-node ones.

# shellcheck source=traces_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/traces_lib.sh"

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
    dlm_lock 1 split EX 300 400 1000
    dlm_lock 2 split EX 3000500 3000600 3001800
    make_ctf node1 node1 kernel <node1.txt
    make_ctf node2 node2 kernel <node2.txt
    assert_equal unsynchronised \
        "$(pmweave report --locks --json -a node1 -a node2 | jq -r '.conflicts[].certainty')"
}

test_a_real_trace_is_summed_up() {
    need_samples
    assert_equal 'res1 3 206779622 4 2 1 0' "$(pmweave report --locks --json -a "$WEAVE_SAMPLES/dlm/dlm.dat" |
        jq -r '(.resources[] | .resource, .holds, .held_ns, .waits, .contended, .refused),
            .conflict_count' | xargs)"
}

test_a_trace_without_locks_says_so() {
    echo '2025-01-01 00:00:00 nothing' >a.log
    assert_contains "$(pmweave report --locks -a a.log)" 'No locks'
    assert_refused 1 missing pmweave report --locks -a missing
}
