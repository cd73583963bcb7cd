# shellcheck shell=bash
# Reading a part of an archive, by time or by a filter.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

test_a_window_charges_a_script_nothing_for_the_time_outside_it() {
    local start
    pmweave record -q -o run bash -c 'sleep 0.1; sleep 0.5; sleep 0.1; true'
    start=$(dump run -x 'name == "sleep"' | jq -s 'sort_by(.time_ns)[1].time_ns / 1e9 + 0.1')
    pmweave report -a run --json -S "@$start" -T "@$(jq -n "$start + 0.2")" >report.json
    assert_equal '["sleep"] 200' \
        "$(jq -jc '.critical_path | map(.name), " ", (map(.critical_ns) | add / 1e6 | round)' report.json)"
}

test_a_span_that_has_ended_is_not_running_in_the_dashboard() {
    pmweave record -q -o run bash -c 'sleep 0.5; true'
    assert_contains "$(pmweave -a run -x 'state == "done"' --screenshot 120x40)" sleep
    assert_lacks "$(pmweave -a run -x 'state == "running"' --screenshot 120x40)" sleep
}

# Prints the data volumes that the command opens.
volumes_opened_by() {
    strace -f -qq -e trace=open,openat -o opened "$@" >printed
    matching -oE '"all/a[0-9]\.[0-9]+(\.xz)?"' opened | tr -d '"' | cut -d/ -f2 | sort -u | xargs
}

test_a_window_opens_only_its_own_archives_also_when_they_are_compressed() {
    local i start
    mkdir all
    for i in 0 1 2; do
        pmweave record -q -o "all/a$i" bash -c 'for ((i = 0; i < 3000; i++)); do :; done'
        assert_equal 600 "$(stat -c %a "all/a$i.weave-index")"
    done
    start=$(dump all/a1 | jq -s 'map(.time_ns) | sort[length / 2 | floor] / 1e9 - 0.0005')
    pmweave dump -a all/a1 -S "@$start" -T 1msec >expected
    (($(wc -l <expected) > 1)) || fail "the window has only the root"
    assert_contains "$(pminfo -a all weave.events)" weave.events

    assert_equal a1.0 "$(volumes_opened_by pmweave dump -a all -S "@$start" -T 1msec)"
    xz -0 all/a?.0
    assert_equal a1.0.xz "$(volumes_opened_by pmweave dump -a all -S "@$start" -T 1msec)"
    assert_equal "$(<expected)" "$(<printed)"

    rm all/*.weave-index
    assert_equal "a0.0.xz a1.0.xz a2.0.xz" \
        "$(volumes_opened_by pmweave dump -a all -S "@$start" -T 1msec)"
    assert_equal "$(<expected)" "$(<printed)"
    assert_equal a1.0.xz "$(volumes_opened_by pmweave dump -a all -S "@$start" -T 1msec)"
    assert_equal "$(<expected)" "$(<printed)"
    assert_equal 700 "$(stat -c %a "$XDG_CACHE_HOME/weave/index")"
}

test_an_index_goes_with_its_archive_and_counts_for_no_size_limit() {
    "$WEAVE_BUILD/system/span_archive" job 100000
    assert_equal "job.0 job.index job.meta job.weave-index" "$(echo job*)"
    mkdir copy
    cp job.* copy
    assert_equal 100000 "$(dump copy/job.weave-index | wc -l)"
    [[ ! -e $XDG_CACHE_HOME/weave/index ]] || fail "the index of a copy was made again"

    pmweave record -q -f --max-size 10M -o job bash -c 'for ((i = 0; i < 3000; i++)); do :; done'
    assert_equal "job.0 job.index job.meta" "$(echo job*)"
}

# Later releases of PCP read zstd.
test_zstd_gives_every_event_and_the_counters_or_the_reason() {
    pmweave record -q -o job bash -c 'sleep 0.2; true'
    pmweave dump -a job >expected
    zstd -q --rm job.0
    if pminfo -a job weave.events &>/dev/null; then
        pmweave dump -a job >printed
    else
        assert_refused 1 'cannot read the counters of job: run unzstd' pmweave report -a job
        pmweave dump -a job >printed 2>/dev/null || :
    fi
    assert_equal "$(<expected)" "$(<printed)"
}
