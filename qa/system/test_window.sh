# shellcheck shell=bash
# Reading a part of an archive, by time or by a filter.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

test_a_span_that_has_ended_is_not_running_in_the_dashboard() {
    pmweave record -q -o run bash -c 'sleep 0.5; true'
    assert_contains "$(pmweave -a run -x 'state == "done"' --screenshot 120x40)" sleep
    assert_lacks "$(pmweave -a run -x 'state == "running"' --screenshot 120x40)" sleep
}
