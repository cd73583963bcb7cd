# shellcheck shell=bash
# The ready-made configurations, in PCP's own tools.

# shellcheck source=fetcher.sh
. "$(dirname "${BASH_SOURCE[0]}")/fetcher.sh"

start_configured_host() {
    ready_made=$WEAVE_PREFIX/lib/weave/pcp
    sed 's/^memory = .*/memory = 4M/' "$WEAVE_PREFIX/lib/weave/weave.conf" >weave.conf
    start_host host --config weave.conf
}

check_logger_configuration() {
    run_logger archive "$1"
    emit 'pcp_trace mark checkpoint'
    wait_until metric_is 0 weave.agent.backlog
    stop_logger
    assert_equal checkpoint "$(archived archive)"
    assert_lacks "$(<archive.log)" "Warning"
    pmlogcheck archive
}

test_the_pmlogger_configuration_archives_events() {
    start_configured_host
    check_logger_configuration "$ready_made/pmlogger.config"
}

test_pmlogconf_includes_the_groups() {
    start_configured_host
    mkdir groups
    cp -r "$ready_made/pmlogconf" groups/weave
    pmlogconf -c -h "$WEAVE_HOST" -d groups generated >/dev/null
    assert_contains "$(<generated)" weave.hits
    check_logger_configuration generated
}

test_pmrep_has_views() {
    PATH=$WEAVE_PREFIX/bin:/usr/bin:$PATH # pmrep needs Debian's own Python
    start_configured_host
    emit 'pcp_trace begin load; pcp_trace end 0'
    assert_contains "$(pmrep -h "$WEAVE_HOST" -c "$ready_made/pmrep.conf" -s 2 -t 0.1 :weave)" unsynchronised
    assert_contains "$(pmrep -h "$WEAVE_HOST" -c "$ready_made/pmrep.conf" -s 2 -t 0.1 :weave-hits)" \
        "$EUID:shell:load"
}

# start_pmie [SETTING]...: runs Weave's rules, with their alarms printed to ./alarms.
start_pmie() {
    local setting
    mkdir -p rules/global
    cp -rL /var/lib/pcp/config/pmieconf/global/{parameters,pcp_actions} rules/global/
    cp -r "$ready_made/pmieconf" rules/weave
    for setting in "global delta 0.2" "global syslog_action no" "global user_action yes" \
        "weave.backlog threshold 100" "$@"; do
        # shellcheck disable=SC2086 # three words
        pmieconf -r rules -f pmie.config modify $setting
    done
    background pmie -v -h "$WEAVE_HOST" pmie.config >alarms 2>&1
    wait_until grep -q 'weave.backlog: *false' alarms
}

# Loss is an alarm only while it happens.
flood_raises() {
    grep -q "$1" alarms && return
    emit 'for _ in {1..20000}; do pcp_trace mark flood; done'
    return 1
}

test_pmie_raises_the_alarm_for_loss_backlog_and_a_lost_clock() {
    start_configured_host
    start_pmie
    assert_lacks "$(<alarms)" Weave

    connect stalled weave.events
    ask stalled fetch
    wait_until flood_raises "A client of Weave is falling behind"
    wait_until flood_raises "Weave is losing events"

    (umask 077 && head -c 32 /dev/urandom >key)
    printf '[clock]\npeer = 127.0.0.1:%s\nkey = %s\n' "$(free_port)" "$PWD/key" | reconfigure
    wait_until grep -q "Weave has lost its clock reference" alarms
}

# rule_is VALUE RULE: as pmie last found it.
rule_is() {
    [[ $(grep "^weave.$2:" alarms | tail -n 1) == *" $1" ]]
}

test_pmie_raises_and_clears_the_alarms_for_jobs() {
    start_configured_host
    start_pmie 'weave.job_slow enabled yes' 'weave.job_slow threshold 1' \
        'weave.job_stuck enabled yes' 'weave.job_stuck threshold 1' 'weave.job_failed jobs :nightly'
    mkfifo gate
    # shellcheck disable=SC2016 # for the script
    printf '%s\n' '. "$PCP_TRACE_SH"; pcp_trace on' 'false' 'read -r <"$1"' 'exit "$2"' |
        tee nightly.sh >other.sh
    bash other.sh /dev/null 1 || true
    bash nightly.sh /dev/null 0
    settle
    wait_until rule_is false job_failed

    background bash nightly.sh gate 3
    wait_until grep -q "A job has been running too long .*\[$EUID:shell:nightly.sh\]" alarms
    assert_lacks "$(<alarms)" 'A job has failed'
    echo >gate
    wait_until grep -q "A job has failed .*\[$EUID:shell:nightly.sh\]" alarms
    wait_until grep -q "A job was slow .*\[$EUID:shell:nightly.sh\]" alarms
    wait_until rule_is false job_stuck

    wait_until runs_well
    assert_equal 1 "$(metric weave.job.failures "$EUID:shell:nightly.sh")"
    assert_equal '' "$(metric weave.job.failures "$EUID:shell:false")"
}

# On a busy machine a run of either may be slow.
runs_well() {
    bash other.sh /dev/null 0 && bash nightly.sh /dev/null 0 &&
        rule_is false job_failed && rule_is false job_slow
}

test_recent_percentiles_forget() {
    printf '[agent]\nrecent = 1s\n' >weave.conf
    start_host host --config weave.conf
    wait_until has_recent_length
    wait_until metric_is '' weave.hits.recent.p99
    [[ $(metric weave.hits.p99 "$EUID:shell:load") -gt 0 ]]
}

has_recent_length() {
    emit 'pcp_trace begin load; pcp_trace end 0'
    [[ $(metric weave.hits.recent.p99 "$EUID:shell:load") -gt 0 ]]
}

test_events_travel_over_tls() {
    local port
    port=$(free_port)
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost \
        -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -keyout tls.key -out tls.crt 2>/dev/null
    printf 'tls-key-file = %s\ntls-cert-file = %s\ntls-ca-cert-file = %s\n' \
        "$PWD/tls.key" "$PWD/tls.crt" "$PWD/tls.crt" >tls.conf
    printf '[access]\nremote = all\n' >weave.conf
    export PCP_TLSCONF_PATH=$PWD/tls.conf
    start_host host --config weave.conf --port "$port"
    emit 'pcp_trace mark confidential'
    strace -f -e trace=%network,read -s 4096 -o wire \
        pminfo -h "pcps://127.0.0.1:$port" -f weave.hits.count >counters
    assert_contains "$(<counters)" confidential
    assert_lacks "$(<wire)" confidential
    assert_equal confidential "$(pmweave dump -h "pcps://127.0.0.1:$port" --recent --json | jq -r .name)"
}
