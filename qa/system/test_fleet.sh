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

# Runs Weave's rules, with their alarms printed to ./alarms.
start_pmie() {
    local setting
    mkdir -p rules/global
    cp -rL /var/lib/pcp/config/pmieconf/global/{parameters,pcp_actions} rules/global/
    cp -r "$ready_made/pmieconf" rules/weave
    for setting in "global delta 0.2" "global syslog_action no" "global user_action yes" \
        "weave.backlog threshold 100"; do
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
