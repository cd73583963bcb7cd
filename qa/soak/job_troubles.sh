# shellcheck shell=bash
# What traced programs do that is hard on a tracer. Each adds to ./produced, like any producer.
# shellcheck disable=SC2016,SC2154 # commands for other shells; make_trouble sets `turn`

readonly CROWD=3000

trouble_many_threads() { from_markers "threads-$turn" threads "$CROWD"; }
trouble_many_processes() { from_markers "processes-$turn" processes "$CROWD"; }

trouble_drop_root() {
    mkdir -p jail
    from_markers "jailed-$turn" jailed 20000
}

# The script needs most of what the limit allows, and must still get it.
trouble_limit_address_space() (
    ulimit -v 65536
    assert_equal 8000000 "$(bash -c '. "$PCP_TRACE_SH"; pcp_trace mark step run="$0" n=0
        printf -v text %8000000s; echo ${#text}' "limited-$turn")"
    echo "shell 1" >>produced
    from_markers "limited-$turn" burst 50000
)

write_rotated() {
    seq -f "run=rotated-$turn-$1 n=%g" 100 >>logs/rotated.log
    echo "log 100" >>produced
}

# The writer pauses, as one must for copytruncate. The agent may be behind in the other modes.
trouble_logrotate() {
    local mode directives n=0
    for mode in create 'create compress delaycompress' nocreate renamecopy copy copytruncate; do
        read -ra directives <<<"$mode"
        printf '%s\n' "$PWD/logs/rotated.log {" 'rotate 99' "${directives[@]}" '}' >logrotate.conf
        write_rotated $((n++))
        [[ $mode != copytruncate ]] || settle
        logrotate --force --state logrotate.state logrotate.conf
        write_rotated $((n++))
        settle
    done
    # An agent that dies with a deleted file open must report that lines may be lost.
    wait_until metric_is 1 weave.log.files "${ROTATED_SECTION:-rotated}"
}
