# shellcheck shell=bash disable=SC2016
# Each entry of man/troubleshooting.md: the symptom is as quoted, and the advice cures it.

# shellcheck source=example_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/example_lib.sh"

readonly PAGE=$SOURCE_ROOT/man/troubleshooting.md

# has_symptom HEADING STATUS COMMAND...: it exits so, and prints each line that the entry quotes.
has_symptom() {
    local status=0 output line quoted
    "${@:3}" >symptom 2>&1 || status=$?
    output=$(<symptom)
    assert_equal "$2" "$status" "status of ${*:3} ($output)"
    quoted=$(awk -v heading="### $1" '/^#/ { is_entry = $0 == heading }
        /^```/ { is_quote = !is_quote; next } is_entry && is_quote' "$PAGE")
    [[ $quoted ]] || fail "the page quotes nothing under <$1>"
    while IFS= read -r line; do
        line=${line//[/[[]}
        line=${line//\*/[*]}
        # shellcheck disable=SC2053 # the dots become a glob's stars
        [[ $output == *${line//.../*}* ]] || fail "<$1> quotes <$line>, but got <$output>"
    done <<<"$quoted"
}

test_every_entry_is_tried() {
    local heading
    while read -r heading; do
        grep -qF "'$heading'" "${BASH_SOURCE[0]}" || fail "nothing here tries <$heading>"
    done < <(sed -n 's/^### //p' "$PAGE" | sed "s/'/'\\\\''/g")
}

test_reaching_a_host() {
    local -r port=$(free_port)
    has_symptom 'pmweave cannot connect' 1 pmweave dump -h "127.0.0.1:$port"
    start_host host --port "$port"
    emit 'pcp_trace mark hello'
    has_symptom 'A client may see no events' 1 pmweave dump -h "127.0.0.1:$port" --recent
    has_symptom 'Counters have lost their names' 0 pminfo -h "127.0.0.1:$port" -f weave.hits.count
    has_symptom 'ctl is refused' 1 pmweave ctl -h "127.0.0.1:$port" disable '*'

    printf '[agent]\nmemroy = 8M\n' >host/weave.conf
    pmstore -h "$WEAVE_HOST" weave.control.reload 1 || (($? == 1))
    has_symptom 'A change to weave.conf has no effect' 0 metric weave.agent.config.error
    printf '[access]\nremote = all\n' >host/weave.conf
    pmstore -h "$WEAVE_HOST" weave.control.reload 1
    wait_until metric_is '' weave.agent.config.error
    assert_contains "$(pmweave dump -h "127.0.0.1:$port" --recent)" hello
    assert_contains "$(pminfo -h "127.0.0.1:$port" -f weave.hits.count)" shell:hello
}

test_a_host_without_the_agent() {
    start_host host
    sed -i '/^weave/d' host/pcp/pmcd.conf
    rm host/pcp/pmns
    pmnsmerge /var/lib/pcp/pmns/root_{pmcd,linux} host/pcp/pmns
    kill -HUP "$(<host/pmcd.pid)"
    wait_until metric_is 2 pmcd.numagents
    has_symptom 'The host has no agent' 1 pmweave dump -h "$WEAVE_HOST"
}

test_as_another_user() {
    need_root "to be two users"
    start_host host
    has_symptom 'Another user cannot reach a private host' 1 \
        as_user 4201 pmweave dump -h "$WEAVE_HOST" --recent
    chmod 711 host
    as_user 4201 pmweave dump -h "$WEAVE_HOST" --recent
    install -d -o 4201 own
    has_symptom 'Kernel events are refused' 1 \
        as_user 4201 pmweave record -o own/run -k sched:sched_switch true
}

test_scripts_that_give_no_events() {
    printf '#!/bin/sh\nuname\n' >job.sh
    chmod +x job.sh
    has_symptom 'record cannot run a script' 127 pmweave record -o none job.sh
    pmweave record -o plain ./job.sh
    : 'A script'\''s commands are not recorded'
    assert_lacks "$(pmweave report -a plain)" job.sh:2
    pmweave record -o traced bash job.sh
    assert_contains "$(pmweave report -a traced)" job.sh:2

    : 'pcp_trace on records nothing'
    start_host host
    local -r script='. "$PCP_TRACE_SH"; pcp_trace on; true'
    assert_equal '' "$(WEAVE_DIR=$PWD/missing bash -c "$script" 2>&1)"
    assert_equal 0 "$(events length)"
    bash -c "$script"
    assert_equal true "$(events 'any(.name == "true")')"
}

test_a_log_that_is_missing() {
    printf '[log app]\npath = %s\n' "$PWD/app.log" >weave.conf
    start_host host --config weave.conf
    has_symptom 'A log gives no events' 0 metric weave.log.state app
    : >app.log
    wait_until metric_is following weave.log.state app
}

test_an_archive_of_counters_only() {
    start_host host
    echo 'log mandatory on 100 msec { kernel.all.load }' >load.config
    mkdir -p logger/pmlogger
    PCP_TMP_DIR=$PWD/logger PCP_RUN_DIR=$PWD/logger PMLOGGER_LOCAL=1 PMLOGGER_PORT=$(free_port) \
        pmlogger -h "$WEAVE_HOST" -c load.config -l load.log -s 1 load
    has_symptom 'pmlogger'\''s archive has no events' 1 pmweave dump -a load
}

test_a_full_ring() {
    printf '[rings]\nsize = 1M\n' >weave.conf
    start_host host --config weave.conf
    local -r agent=$(metric weave.agent.pid)
    at_exit kill -CONT "$agent"
    kill -STOP "$agent"
    bash -c '. "$PCP_TRACE_SH"; printf -v text %1000s
        for ((i = 0; i < 2000; i++)); do pcp_trace mark big "text=$text"; done'
    kill -CONT "$agent"
    settle
    has_symptom 'Ring full' 0 pmweave dump -h "$WEAVE_HOST" --recent -x 'name == "none"'
}

test_a_job_in_cron() {
    pmweave record -o job true
    has_symptom 'A job in cron ran only once' 1 pmweave record -o job touch ran
    [[ ! -e ran ]] || fail "the job ran"
    pmweave record -o job --always-run touch ran
    [[ -e ran ]] || fail "the job did not run"
    pmweave record -o 'job-%F-%H%M' true
    ls job-20??-??-??-????.meta
}

test_a_shell_without_the_environment() {
    has_symptom 'Not traced' 0 pmweave record -o cleared \
        env -i bash -c 'until grep -q "not traced" symptom; do sleep 0.05; done'
    pmweave record -o kept bash -c \
        'env -i WEAVE_DIR="$WEAVE_DIR" PCP_TRACE_SH="$PCP_TRACE_SH" BASH_ENV="$(printenv BASH_ENV)" \
            bash -c "uname; true"'
    assert_contains "$(archived kept)" uname
}

# is_recorded NAME ARCHIVE: the archive may not exist yet.
is_recorded() {
    [[ $(pmweave dump -a "$2" 2>&1 || (($? == 1))) == *" $1"* ]]
}

test_recordings_that_stop_early() {
    has_symptom 'Recording limit' 0 pmweave record -o small --max-size 1M \
        bash -c 'for ((i = 0; i < 20000; i++)); do :; done'

    start_host host
    background pmweave record -o killed -h "$WEAVE_HOST" --recent
    local -r recorder=$!
    emit 'pcp_trace mark hello'
    wait_until is_recorded hello killed
    kill -KILL "$recorder"
    wait_until is_gone "$recorder"
    has_symptom 'Recording cut short' 0 pmweave dump -a killed
}

test_reading_a_recording() {
    script_of job.sh 'sleep 0.01'
    pmweave record -o run ./job.sh
    has_symptom 'The dashboard needs a terminal' 1 pmweave -a run
    has_symptom 'A filter is refused' 2 pmweave dump -a run -x 'name == sleep'

    : 'A filter selects nothing, or everything'
    assert_equal '' "$(pmweave dump -a run -x 'nmae == "sleep"' 2>&1)"
    assert_contains "$(pmweave dump -a run -x 'name == "sleep" && duration > 1')" sleep

    truncate -s -10 run.0
    has_symptom 'Archive damaged' 1 pmweave dump -a run
}

test_two_hosts() {
    local name
    for name in web1 db1; do
        start_host "$name"
        pmweave record -o "apart/$name" -h "$WEAVE_HOST" -- true
    done
    has_symptom 'A stock tool refuses a filter' 1 \
        pmevent -h "$WEAVE_HOST" -s 1 -x 'name = ' weave.events
    has_symptom 'Times have no bound' 0 pmweave -a apart --screenshot 120x40
    pmweave record -o together -h "$(address_of web1)" -h "$(address_of db1)" -T 1s
    assert_lacks "$(pmweave -a together --screenshot 120x40)" unbounded
}

history_has() {
    [[ $(pmweave dump -h "$WEAVE_HOST" --recent -x "$1" 2>/dev/null) == *"$2"* ]]
}

test_a_restart_of_the_agent() {
    : >weave.conf
    start_host host --config weave.conf
    background bash -c '. "$PCP_TRACE_SH"; pcp_trace on; read -r _ <> <(:)'
    wait_until history_has 'source == "process"' wait:
    pmweave host stop "$PWD/host"
    start_host host
    wait_until history_has 'source == "process"' LOST
    has_symptom 'Processes were not watched for a time' 0 pmweave dump -h "$WEAVE_HOST" --recent
}
