# shellcheck shell=bash
# Nobody sees events that are not theirs to see.

# shellcheck source=fetcher.sh
. "$(dirname "${BASH_SOURCE[0]}")/fetcher.sh"

readonly ALICE=61001 BOB=61002

# A host that every user can reach, with one event of root's, one of Alice's and one of a log.
start_shared_host() {
    need_root "to act as other users"
    port=$(free_port)
    : >app.log
    printf '[log app]\npath = %s\n' "$PWD/app.log" | tee base.conf >weave.conf
    start_host host --config weave.conf --port "$port"
    chmod 711 host
    emit 'pcp_trace mark roots'
    AS=$ALICE emit 'pcp_trace mark alices'
    echo "a line" >>app.log
    settle
}

add_to_configuration() {
    printf '%b\n' "$(<base.conf)\n$1" | reconfigure
}

history_seen() {
    once weave.filtered '@recent?' | names
}

test_users_see_their_own_events_and_the_logs_they_read() {
    start_shared_host
    assert_equal "roots alices app" "$(history_seen)"
    assert_equal alices "$(AS=$ALICE history_seen)"
    assert_equal "" "$(AS=$BOB history_seen)"
    assert_equal "" "$(AS=$BOB once weave.filtered "@recent?uid == $ALICE || source == 'log'")"
    add_to_configuration "readers = $BOB"
    assert_equal app "$(AS=$BOB history_seen)"
    assert_equal alices "$(AS=$ALICE history_seen)"
    if as_user "$BOB" cat host/state/history >/dev/null 2>&1; then
        fail "another user can read the history"
    fi
}

test_a_client_without_identity_sees_what_remote_allows() {
    start_shared_host
    assert_contains "$(VIA=127.0.0.1:$port once weave.events)" "until [access] remote says so"
    assert_contains "$(VIA=127.0.0.1:$port once weave.packed '@recent?')" "No permission"
    add_to_configuration '[access]\nremote = source != "log"'
    assert_equal "roots alices" "$(VIA=127.0.0.1:$port history_seen)"
}

# Values, instance names, labels and help of every metric, as the user $AS and through $VIA.
everything_seen() {
    ${AS:+as_user "$AS"} pminfo -h "${VIA:-$WEAVE_HOST}" -fIlT weave
}

test_counters_are_shown_to_those_who_may_see_their_events() {
    start_shared_host
    AS=$ALICE emit 'pcp_trace value payroll 1234567'
    local private seen
    for seen in "$(AS=$BOB everything_seen)" "$(AS=$(id -u pcp) everything_seen)" \
        "$(VIA=127.0.0.1:$port everything_seen)"; do
        for private in alices :roots payroll 'value 1234567' "\"$ALICE" :app '"app"'; do
            assert_lacks "$seen" "$private"
        done
        assert_contains "$seen" '"*:shell:(other)"] value 2'
    done
    seen=$(AS=$ALICE everything_seen)
    assert_contains "$seen" "\"$ALICE:payroll\"] value 1234567"
    assert_contains "$seen" '"weave_name":"alices"'
    assert_lacks "$seen" :roots
    assert_lacks "$(everything_seen)" '"*:shell:(other)"'

    add_to_configuration "readers = $BOB\n[access]\nremote = uid == $ALICE"
    seen=$(AS=$BOB everything_seen)
    assert_contains "$seen" '"0:log:app"] value 1'
    assert_contains "$seen" '"app"] value "following"'
    seen=$(VIA=127.0.0.1:$port everything_seen)
    assert_contains "$seen" "$ALICE:shell:alices"
    assert_lacks "$seen" :roots
    add_to_configuration '[access]\ncounters = all'
    assert_contains "$(VIA=127.0.0.1:$port everything_seen)" "0:shell:roots"
}

test_a_log_waits_for_its_slow_reader_and_delays_no_other_user() {
    start_shared_host
    add_to_configuration "readers = $BOB\n[agent]\nmemory = 4M"
    AS=$BOB connect reader weave.events
    ask reader fetch
    seq -f 'line %.0f' 100000 >>app.log
    wait_until has_backlog
    AS=$ALICE connect alice weave.events
    ask alice fetch
    # shellcheck disable=SC2016 # for the traced shell
    as_user "$ALICE" bash -c '. "$PCP_TRACE_SH"; pcp_trace mark prompt'
    wait_until has_drained_for "$ALICE" "$(metric weave.clock.now)"
    assert_equal prompt "$(ask alice fetch | names)"
    wait_until has_fetched reader 100000
    assert_equal 100000 "$(grep -c '^point app' reader.txt)"
}

has_backlog() {
    (($(metric weave.agent.backlog) > 1000))
}

# has_drained_for USER TIME
has_drained_for() {
    (($(as_user "$1" pminfo -h "$WEAVE_HOST" -f weave.agent.drained | sed -n 's/.*value //p') >= $2))
}

test_a_guessed_name_or_number_of_anothers_counter_is_unknown() {
    start_shared_host
    connect root weave.hits.count "$ALICE:shell:alices"
    AS=$BOB connect bob weave.hits.count
    assert_equal "$ALICE:shell:alices" "$(ask root name "$(ask root number)")"
    assert_contains "$(ask bob name "$(ask root number)")" "error: Unknown or illegal instance"
    assert_contains "$(AS=$BOB once weave.hits.count "$ALICE:shell:alices")" \
        "error: Unknown or illegal instance"
}

test_a_new_connection_inherits_nothing_from_the_last_of_its_number() {
    start_shared_host
    for _ in 1 2 3; do
        assert_equal "roots alices app" "$(history_seen)"
        assert_contains "$(VIA=127.0.0.1:$port once weave.events)" "No permission"
    done
}

test_a_filter_is_shown_only_to_the_client_that_made_it() {
    start_shared_host
    add_to_configuration '[access]\nremote = all'
    VIA=127.0.0.1:$port connect maker weave.filtered '?card=="4111"'
    VIA=127.0.0.1:$port connect other weave.filtered
    connect root weave.filtered
    assert_equal '?card=="4111"' "$(ask maker list)"
    assert_equal "" "$(ask other list)$(ask root list)"
    assert_contains "$(ask other name "$(ask maker number)")" "error: Unknown or illegal instance"
    assert_contains "$(ask maker 'store card == "4111" &&')" "column"
    assert_lacks "$(pminfo -h "127.0.0.1:$port" -fl weave)" '"4111"'
    assert_equal "" "$(metric weave.agent.refusal)"
}

test_only_root_and_the_owner_control_tracing() {
    start_shared_host
    add_to_configuration '[access]\nremote = all\npcp = all'
    AS=$ALICE connect alice weave.control.disable
    AS=$(id -u pcp) connect pcp weave.control.disable
    VIA=127.0.0.1:$port connect remote weave.control.disable
    local client
    for client in alice pcp remote; do
        assert_contains "$(ask "$client" 'store *')" "No permission"
    done
    assert_contains "$(as_user "$ALICE" pminfo -h "$WEAVE_HOST" -f weave.agent.config.error)" \
        "No permission"
    pmstore -h "$WEAVE_HOST" weave.control.flush 1
}

test_the_owner_of_a_private_host_has_roots_rights_there() {
    need_root "to act as other users"
    install -d -o "$ALICE" home
    at_exit as_user "$ALICE" pmweave host stop "$PWD/home/host"
    as_user "$ALICE" pmweave host start home/host
    eval "$(as_user "$ALICE" pmweave host env home/host)"
    assert_contains "$(as_user "$ALICE" pminfo -h "$WEAVE_HOST" -f weave.agent.access)" '"all"'
    as_user "$ALICE" pmstore -h "$WEAVE_HOST" weave.control.flush 1
}

rest() {
    curl -sS --noproxy '*' -G "http://127.0.0.1:$proxy_port$1" "${@:2}"
}

test_pmproxy_shows_nothing_to_its_http_clients() {
    check_pmproxy_run_by pcp
}

test_pmproxy_shows_nothing_even_if_root_runs_it() {
    check_pmproxy_run_by root
}

check_pmproxy_run_by() {
    start_shared_host
    proxy_port=$(free_port)
    install -d -o pcp proxy
    printf '[pmproxy]\nredis.enabled = false\nsecure.enabled = false\n[discover]\nenabled = false\n[pmseries]\nenabled = false\n[redis]\nenabled = false\n[keys]\nenabled = false\n' >proxy/pmproxy.conf
    PMCD_SOCKET=$PWD/host/pmcd.socket PCP_RUN_DIR=$PWD/proxy PCP_TMP_DIR=$PWD/proxy \
        background setpriv --reuid "$1" --regid "$1" --clear-groups \
        pmproxy -f -A -U pcp -i 127.0.0.1 -p "$proxy_port" -s "$PWD/proxy/socket" \
        -c proxy/pmproxy.conf -l proxy/log
    wait_until rest /pmapi/fetch -d names=weave.agent.access -d hostspec=local: -o answer 2>/dev/null
    assert_equal none "$(jq -r '.values[0].instances[0].value' answer)"
    assert_equal "[]" \
        "$(rest /pmapi/fetch -d names=weave.packed -d hostspec=local: | jq -c '.values[0].instances')"
    rest /metrics -d names=weave.hits.count -d hostspec=local: >scraped
    assert_contains "$(<scraped)" 'weave_source="shell"'
    assert_lacks "$(<scraped)" alices
    add_to_configuration '[access]\ncounters = all'
    assert_contains "$(rest /metrics -d names=weave.hits.count -d hostspec=local:)" \
        'weave_name="alices"'

    add_to_configuration '[access]\npcp = all'
    assert_equal 1 \
        "$(rest /pmapi/fetch -d names=weave.packed -d hostspec=local: | jq '.values[0].instances | length')"
    assert_contains "$(rest /pmapi/store -d name=weave.control.flush -d value=1 -d hostspec=local:)" \
        "No permission"
}

test_sasl_users_are_known_by_their_accounts() {
    need_root "to act as other users"
    mkdir sasl
    printf 'mech_list: scram-sha-256\nsasldb_path: %s\n' "$PWD/sasl/users" >sasl/pmcd.conf
    local user
    for user in nobody carol; do
        saslpasswd2 -p -c -f sasl/users -a pmcd "$user" <<<"secret-of-$user"
    done
    PCP_SASL2_PATH=$PWD/sasl SASL_CONF_PATH=$PWD/sasl start_shared_host
    AS=$(id -u nobody) emit 'pcp_trace mark nobodys'
    assert_equal nobodys "$(VIA=$(login nobody) history_seen)"
    add_to_configuration 'readers = nobody'
    assert_equal "app nobodys" "$(VIA=$(login nobody) history_seen)"
    # pmcd itself turns away a user who has no account.
    assert_contains "$(VIA=$(login carol) once weave.events)" "error:"
    assert_contains "$(VIA=$(login nobody wrong) once weave.events)" "error: Authentication"
}

login() {
    echo "pcp://127.0.0.1:$port?username=$1&password=${2:-secret-of-$1}&method=scram-sha-256"
}
