# shellcheck shell=bash
# The agent as PCP's own tools see it.

# shellcheck source=fetcher.sh
. "$(dirname "${BASH_SOURCE[0]}")/fetcher.sh"

test_every_metric_has_a_value_or_none_and_help() {
    start_host host
    emit 'pcp_trace begin load; pcp_trace end 0; pcp_trace value depth 17'
    assert_lacks "$(pminfo -h "$WEAVE_HOST" -fdtTl weave 2>&1)" 'Error:'
    assert_equal "$(grep -c '^@ weave' "$WEAVE_PREFIX/lib/weave/help")" \
        "$(pminfo -h "$WEAVE_HOST" -t weave | grep -c ' \[.\{10,\}\]$')" "metrics with help"
}

test_hits_and_gauges_are_counted_with_no_subscriber() {
    start_host host
    # shellcheck disable=SC2016 # for the traced shell
    emit 'for status in 0 0 3; do pcp_trace begin load; pcp_trace end $status; done
          pcp_trace value queue.depth 17.5; pcp_trace value 備份 5
          pcp_trace value eu/depth 1; pcp_trace value us/depth 2'
    assert_equal 3 "$(metric weave.hits.count "$EUID:shell:load")"
    assert_equal 1 "$(metric weave.hits.errors "$EUID:shell:load")"
    assert_equal 0 "$(metric weave.hits.running "$EUID:shell:load")"
    (($(metric weave.hits.p50 "$EUID:shell:load") <= $(metric weave.hits.max "$EUID:shell:load")))
    assert_equal "17.5 5 1 2" "$(metric weave.value | paste -s -d ' ')"
    assert_equal 5 "$(metric weave.value "$EUID:備份")"
    assert_equal 17.5 "$(metric weave.value "$EUID:queue.depth")"
    assert_contains "$(pminfo -h "$WEAVE_HOST" -l weave.hits.count)" \
        "\"weave_name\":\"load\",\"weave_source\":\"shell\",\"weave_uid\":$EUID"
}

test_pmevent_shows_parameters_by_name_and_takes_a_filter() {
    start_host host
    background stdbuf -oL pmevent -h "$WEAVE_HOST" -t 0.05 -x 'rows >= 1000' weave.events >seen
    wait_until grep -q weave.param.stream seen
    emit 'pcp_trace mark small rows=3; pcp_trace mark large rows=1200'
    wait_until grep -q 'weave.param.fields.*"rows":1200' seen
    assert_contains "$(<seen)" 'weave.param.name "large"'
    assert_lacks "$(<seen)" small
}

test_a_running_span_comes_as_a_start_and_later_an_end() {
    start_host host
    background stdbuf -oL pmevent -h "$WEAVE_HOST" -t 0.05 weave.events >seen
    mkfifo gate
    # shellcheck disable=SC2016 # for the traced shell
    background bash -c '. "$PCP_TRACE_SH"; pcp_trace begin slow; read -r <gate; pcp_trace end 4'
    wait_until grep -q '(start,id' seen
    echo >gate
    wait_until grep -q 'weave.param.status 4' seen
    assert_equal 1 "$(grep -c '(end,id' seen)"
    assert_equal 2 "$(grep -c 'weave.param.name "slow"' seen)"
}

test_packed_blocks_hold_the_same_events() {
    start_host host
    connect plain weave.events
    connect packed weave.packed all
    ask plain fetch
    ask packed fetch
    # shellcheck disable=SC2016 # for the traced shell
    emit 'pcp_trace on; for i in {1..300}; do pcp_trace mark m n=$i r=0.$i s="é$i"; false; done; :'
    ask plain fetch >plain.txt
    (($(wc -l <plain.txt) >= 600))
    ask packed fetch | cmp - plain.txt
}

test_a_second_agent_is_kept_from_the_state() {
    start_host host
    local status=0
    "$WEAVE_PREFIX/lib/weave/pmdaweave" -l second.log -c /dev/null -s host/state -r rings ||
        status=$?
    assert_equal 1 "$status"
    assert_contains "$(<second.log)" "another agent is using host/state"
}

test_a_bad_configuration_is_named_and_the_last_good_one_stays() {
    start_host host
    reconfigure <<<$'[subscription big]\nfilter = rows > 10'
    connect client weave.filtered big
    ask client fetch
    emit 'pcp_trace mark before rows=11'
    printf '[subscription big]\n\nfilter = rows >\n' >host/weave.conf
    pmstore -h "$WEAVE_HOST" weave.control.reload 1 >/dev/null
    wait_until metric_is 1 weave.agent.config.failed
    assert_contains "$(metric weave.agent.config.error)" "weave.conf:3: filter: column 7"
    assert_contains "$(<host/log/weave.log)" "the last good configuration stays in force"
    emit 'pcp_trace mark after rows=12; pcp_trace mark small rows=1'
    reconfigure <<<$'[agent]\nmemory = 8M\n[subscription big]\nfilter = rows < 10'
    emit 'pcp_trace mark last rows=2'
    assert_equal "before after last" "$(ask client fetch | names)"
    assert_equal 0 "$(metric weave.agent.config.failed)"
    assert_equal $((8 << 20)) "$(metric weave.agent.memory.limit)"
}

test_a_metric_says_how_far_back_the_history_reaches() {
    local before=$EPOCHREALTIME started flooded seconds
    printf '[agent]\nmemory = 4M\n[process]\nscripts = no\n' >small.conf
    start_host host --config small.conf
    started=$EPOCHREALTIME
    settle
    flooded=$EPOCHREALTIME
    seconds=$(metric weave.agent.history.seconds)
    jq -ne "$seconds >= $flooded - $started and $seconds <= $EPOCHREALTIME - $before"

    # shellcheck disable=SC2016 # for the inner shell
    emit 'printf -v text %0200d 0; for n in {1..20000}; do pcp_trace mark filler "text=x$text"; done'
    settle
    seconds=$(metric weave.agent.history.seconds)
    jq -ne "$seconds > 0 and $seconds <= $EPOCHREALTIME - $flooded"
}

test_mistakes_in_the_configuration_get_file_line_and_cause() {
    local text cause
    while IFS='|' read -r text cause; do
        printf '%b\n' "$text" >weave.conf
        assert_refused 1 "weave.conf:$cause" "$WEAVE_PREFIX/lib/weave/pmdaweave" -C -c weave.conf
    done <<'END'
[acess]|1: unknown section [acess]; did you mean [access]?
[access]\nremote =|2: remote: expected none, all or a filter
[access]\nremote = yes|2: remote: column
[agent]\nmemory = 1M|2: memory must be from 4M to 16G
[subscription]|1: expected [subscription NAME]
[log a]\npath = /x\nreaders = no-such-user|3: there is no user 'no-such-user'
END
    assert_refused 1 "missing.conf: No such file" "$WEAVE_PREFIX/lib/weave/pmdaweave" -Cc missing.conf
}
