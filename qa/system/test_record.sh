# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# pmweave record with a command, and PCP's own tools on what it writes.

# shellcheck source=feed.sh
. "$(dirname "${BASH_SOURCE[0]}")/feed.sh"

# What must survive any handling of an archive.
events_of() {
    dump "$@" | jq -c 'select(.type != "sample")'
}

test_a_tree_of_scripts_is_recorded_unedited() {
    printf 'for i in 1 2 3 4 5; do (for ((n = 0; n < 50; n++)); do :; done) & done\nwait\n' >child.sh
    echo 'exit 4' >second.sh
    cat >parent.sh <<'END'
step() { bash child.sh; sleep 0.02; }
for pass in {1..10}; do step; ((pass != 5)) || bash second.sh; done
END
    pmweave record -q -o job bash parent.sh
    dump job >all.json
    assert_equal 10 "$(count '.name == "step" and .state == "done"' <all.json)"
    assert_equal 10 "$(count '.name == "child.sh"' <all.json)"
    assert_equal 1 "$(count '.name == "second.sh" and .status == 4' <all.json)"
    assert_equal 0 "$(count '.type == "loss" or .state == "running"' <all.json)"
    jq -es '(map(.id) | unique | length) == length' all.json
    jq -es "$JQ_INDEX"'INDEX(.id) as $by | map(select(.parent and ($by[.parent] | not))) == []' all.json
    jq -r .time all.json | sort -c
    assert_equal "600 600 600" "$(stat -c %a job.{0,meta,index} | paste -sd ' ')"

    local metric first last
    read -r first last < <(jq -r 'select(.name == "parent.sh") |
        "\(.time_ns) \(.time_ns + .duration_ns)"' all.json)
    for metric in kernel.all.cpu.user disk.all.write_bytes network.interface.in.bytes; do
        dump job --no-events "$metric" |
            jq -es ".[0].time_ns - .[0].interval_ns <= $first and .[-1].time_ns >= $last"
    done
    dump job --no-events mem.util.used | jq -es '.[0].value > 1e6 and .[0].units == "byte"'
    dump job --no-events "weave.hits.count[$EUID:shell:step]" |
        jq -es 'map(.value * .interval_ns / 1e9) | add | round == 10'
}

test_a_hundred_thousand_commands_come_once_each() {
    echo 'for i in {1..100000}; do :; done' >loop.sh
    pmweave record -q -o job -- bash loop.sh
    dump job >all.json
    assert_equal 100000 "$(grep -F '"name":":"' all.json | grep -o '"id":"[^"]*"' | sort -u | wc -l)"
    assert_equal 100000 "$(grep -cF '"name":":"' all.json)"
    assert_equal '' "$(matching -m1 '"type":"loss"' all.json)"
}

test_streams_status_and_environment_pass_through() {
    local status=0 probe='ls /proc/$$/fd; grep ^Sig[BI] /proc/self/status; umask; env | sort'
    echo in | pmweave record -q -o a sh -c 'cat; echo err >&2; exit 7' >out 2>err || status=$?
    assert_equal "7 in err" "$status $(<out) $(<err)"

    (trap '' USR1; sh -c "$probe") 7</dev/null <&- >plain
    (trap '' USR1; pmweave record -q -o b sh -c "$probe") 7</dev/null <&- >recorded
    assert_equal "BASH_ENV PCP_TRACE_SH TRACEPARENT WEAVE_DIR WEAVE_LITERAL WEAVE_SINCE" \
        "$({ diff plain recorded || (($? == 1)); } | grep '^[<>]' | grep -v '^. _=' | cut -c3- | cut -d= -f1 | paste -sd ' ')"

    echo 'mine=yes' >own.bash
    assert_equal yes "$(BASH_ENV=$PWD/own.bash pmweave record -q -o c bash -c 'echo $mine')"
    assert_equal yes "$(BASH_ENV=$PWD/own.bash pmweave record -q -o d pmweave record -q -o e \
        bash -c 'echo $mine')"
    assert_contains "$(pmweave record -o f true 2>&1)" "pmweave -a f"
}

# record_in_background ARCHIVE: in a process group of its own, as at a terminal.
record_in_background() {
    background setsid env --default-signal pmweave record -q -o "$1" bash "$1.sh"
    wait_until test -e "$1.ready"
}

test_signals_reach_the_command_once() {
    local status=0 pid
    echo 'pcp_trace mark last n=1; : >killed.ready; read -r <>never' >killed.sh
    mkfifo never
    record_in_background killed
    kill -TERM $!
    wait $! || status=$?
    assert_equal 143 "$status"
    assert_equal 1 "$(dump killed | numbers last)"

    cat >group.sh <<'END'
trap 'echo INT >>got' INT
trap 'echo USR1 >>got; exit 5' USR1
: >group.ready
while :; do read -r -t 0.05 <>never; done
END
    record_in_background group
    pid=$!
    kill -INT -- "-$pid"
    wait_until has_line got INT
    kill -USR1 "$pid"
    wait "$pid" || status=$?
    assert_equal "5 INT USR1" "$status $(paste -sd ' ' got)"
}

has_got() {
    [[ -e got && $(grep -cx "$1" got) == "$2" ]]
}

test_every_terminating_signal_is_the_commands() {
    local signal pid status=0 signals=(XCPU RTMIN PIPE XFSZ PWR ABRT SEGV RTMAX)
    mkfifo never
    for signal in "${signals[@]}"; do
        echo "trap 'echo $signal >>got' $signal"
    done >job.sh
    echo ': >job.ready; while :; do read -r -t 0.05 <>never; done' >>job.sh
    record_in_background job
    pid=$!
    for signal in "${signals[@]}"; do
        kill "-$signal" "$pid"
        wait_until has_got "$signal" 1
        wait_until pgrep -P "$pid" -x -r S cat >/dev/null
        kill "-$signal" -- "-$pid"
        wait_until has_got "$signal" 2
        wait_until pgrep -P "$pid" -x -r S cat >/dev/null
    done
    kill -VTALRM "$pid"
    wait "$pid" || status=$?
    assert_equal "VTALRM 16" "$(kill -l "$status") $(wc -l <got)"
    assert_equal 0 "$(dump job | count '.type == "loss"')"
}

test_our_own_broken_pipe_is_not_the_commands() {
    mkfifo pipe
    exec 3<>pipe
    exec 4>pipe 3<&-
    # The warning about the shell is written to a pipe that has no reader.
    assert_equal survived "$(env --default-signal pmweave record -o job \
        env -i "$BASH" -c 'sleep 1; echo survived' 2>&4)"
}

test_a_span_that_outlives_the_command_is_shown_once() {
    mkfifo gate
    echo '(pcp_trace begin lingering; : >begun; read -r <gate) & until [ -e begun ]; do :; done' >job.sh
    pmweave record -q -o job bash job.sh
    echo >gate
    dump job | jq -es 'map(select(.name == "lingering")) |
        length == 1 and .[0].state == "running" and .[0].duration_ns > 0'
}

test_an_agent_killed_meanwhile_loses_nothing() {
    cat >job.sh <<'END'
pcp_trace mark m n=1
host=unix:${WEAVE_DIR%/*}/host/pmcd.socket
kill -KILL "$(pmprobe -v -h "$host" weave.agent.pid | cut -d' ' -f3)"
pcp_trace mark m n=2
END
    pmweave record -q -o job bash job.sh
    assert_equal "1 2" "$(dump job | numbers m)"
}

test_nothing_is_overwritten_or_left_behind() {
    mkdir scratch
    export TMPDIR=$PWD/scratch
    pmweave record -q -o new/job bash -c 'pcp_trace mark m n=1'
    assert_refused 1 "already exists" pmweave record -o new/job touch ran
    assert_refused 1 "is a directory" pmweave record -o new touch ran
    assert_refused 127 "cannot run no-such-command" pmweave record -o x no-such-command
    assert_refused 126 "cannot run ./new" pmweave record -o x ./new
    assert_refused 1 "no metric nosuch" pmweave record -o x -m nosuch touch ran
    assert_refused 1 "not a regular file" pmweave record -o x --log new touch ran
    assert_refused 1 "does not exist" pmweave record -o x --log typo/a.log touch ran
    assert_refused 2 "no wrapper 'nosuch'" pmweave record -o x --preload nosuch touch ran
    assert_refused 2 "with -o" pmweave record true
    assert_refused 2 "give a command" pmweave record -o x
    assert_refused 2 "--log does not go" pmweave record -o x -h a --log b
    assert_refused 2 "--finish does not go with a command" pmweave record -o x -T 1 true
    assert_equal "new scratch" "$(echo *)"
    assert_equal 1 "$(dump new/job | numbers m)"
    pmweave record -q -f -o new/job bash -c 'pcp_trace mark m n=2'
    assert_equal 2 "$(dump new/job | numbers m)"
    pmweave record -q -o '50%% of %%Y, "odd".1' bash -c 'pcp_trace mark m n=3'
    assert_equal 3 "$(dump '50% of %Y, "odd".1' | numbers m)"
    assert_equal "" "$(ls -A scratch)"
}

test_force_replaces_only_archives() {
    echo rotated >app.log.1
    assert_refused 1 "app.log.1 is in the way" pmweave record -f -o app.log true
    start_host web
    mkdir all
    echo page >all/web.1
    assert_refused 1 "all/web.1 is in the way" pmweave record -f -o all -h "$WEAVE_HOST" -T 1
    assert_equal "rotated page" "$(cat app.log.1 all/web.1 | paste -sd ' ')"
}

test_roots_command_is_traced_as_any_user() {
    need_root "to be other users"
    mkdir -m 755 scratch kept
    touch kept/file
    cat >job.sh <<'END'
as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }
as 54321 bash -c 'pcp_trace mark m n=1; mkdir "$WEAVE_DIR/d"; ln -s "$PWD/kept" "$WEAVE_DIR/d/link"'
as 54322 ls "${WEAVE_DIR%/*}" "${WEAVE_DIR%/*}/host/rings/." 2>&1 | grep -c denied
ps -eo args | grep -v grep | grep -cF -f <(echo "${WEAVE_DIR##*/}") || :
END
    assert_equal "2 0" "$(TMPDIR=$PWD/scratch pmweave record -q -o job bash job.sh | paste -sd ' ')"
    assert_equal 54321 "$(dump job | jq 'select(.name == "m") | .uid')"
    assert_equal kept/file "$(find scratch kept -mindepth 1)"
}

test_a_killed_recorder_harms_nothing() {
    mkdir scratch
    export TMPDIR=$PWD/scratch
    mkfifo gate
    echo ': >job.ready; read -r <gate; echo finished >outcome' >job.sh
    record_in_background job
    local recorder=$! pmcd
    pmweave record -q -o meanwhile true
    pmcd=$(cat scratch/*/host/pmcd.pid)
    kill -KILL "$recorder"
    wait_until is_gone "$pmcd"
    echo >gate
    wait_until has_line outcome finished
    dump job hinv.ncpu >/dev/null
    pmweave record -q -o next true
    assert_equal "" "$(ls -A scratch)"
}

test_a_full_disk_is_reported() {
    need_root "to mount a small file system"
    mkdir small
    unshare -m mount -t tmpfs -o size=128k none small || skip "cannot mount a tmpfs"
    assert_refused 1 "may lack the last events" unshare -m sh -c \
        'mount -t tmpfs -o size=128k none small; exec pmweave record -q -o small/job \
            bash -c "for i in {1..5000}; do :; done"'
}

test_filters_logs_and_packing() {
    cat >job.sh <<'END'
echo 'level=error msg="disk #1; full"' >>'my app.log'
echo 'level=info msg=fine' >>'my app.log'
false; true
printf 'level=error msg=unended' >>'my app.log'
END
    local filter='level == "error" && msg !~ "#2;" || name == "false"' options
    for options in -q --packed; do
        echo 'level=error msg=old' >'my app.log'
        pmweave record -q -f -o job "$options" -x "$filter" --log 'my app.log' bash job.sh
        assert_equal 'false:null my app.log:disk #1; full my app.log:unended' \
            "$(dump job | jq -r '"\(.name):\(.fields.msg)"' | sort | paste -sd ' ')"
    done
    assert_contains "$(pminfo -a job)" weave.packed
    assert_contains "$(pmweave record -o none --log '*.log' true 2>&1)" "no file *.log"
}

test_pcps_tools_read_our_archives() {
    pmweave record -q -o one bash -c 'pcp_trace off; pcp_trace mark 備份 n=1
        until grep -q 備份 one.0; do sleep 0.02; done
        pcp_trace begin pause; sleep 0.6; pcp_trace end 0; pcp_trace mark late n=2'
    pmweave record -q -o two bash -c 'pcp_trace mark m n=3; sleep 0.3'
    local list
    list=$(type -P pmlogdump pmdumplog | head -n 1 || true)
    assert_equal "" "$(pmlogcheck one 2>&1)"
    assert_contains "$("$list" -a one)" weave.param.name
    assert_contains "$(pminfo -a one -d weave.events)" "record array"
    assert_contains "$(pmevent -a one weave.events)" 'weave.param.name "late"'
    PATH=/usr/bin:$PATH pmrep -a one -t 0.2 -H -o csv kernel.all.cpu.idle | grep -q ',[0-9]'

    pmlogextract one two merged
    assert_equal "" "$(pmlogcheck merged 2>&1)"
    assert_equal "$(events_of one; events_of two)" "$(events_of merged)"
    assert_contains "$(pmevent -a merged weave.events)" weave.param.name

    local start
    start=$(dump one | jq -r 'select(.name == "pause") | .time_ns / 1e9')
    pmlogextract -S "@$(date -d "@$start" +'%b %d %T.%N %Y')" one cut
    assert_equal "$(events_of one -x 'n > 1 || name == "pause"')" "$(events_of cut -x 'n > 0 || name == "pause"')"
    assert_contains "$(pmevent -a cut weave.events)" weave.param.name

    events_of one >before
    xz one.0 one.meta
    assert_equal "$(<before)" "$(events_of one)"
    assert_equal "$(<before)" "$(events_of one.0.xz)"
    (($(dump one --no-events kernel.all.load | wc -l) > 3))
}

test_metadata_grows_at_most_linearly() {
    local scripts sizes=()
    for scripts in 2000 4000; do
        # Sourcing gives each script a span and a name of its own, without a process for each.
        echo "for ((i = 0; i < $scripts; i++)); do echo : >s\$i.sh; . ./s\$i.sh; done" >run.sh
        pmweave record -q -o "job$scripts" -t 20ms bash run.sh
        assert_equal "$scripts" "$(dump "job$scripts" | count '.name == ":"')"
        sizes+=("$(stat -c %s "job$scripts.meta")")
    done
    ((sizes[1] <= 2 * sizes[0])) || fail ".meta grew from ${sizes[0]} to ${sizes[1]} bytes"
}
