# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# A recording is whole, small and honest, and fit for cron, whatever happens to it.

# shellcheck source=feed.sh
. "$(dirname "${BASH_SOURCE[0]}")/feed.sh"
# shellcheck source=recording_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/recording_lib.sh"

# start_job OPTION... <SCRIPT: records it into ./job in a process group of its own, and sets
# $recorder. It returns when the script calls pause, which `resume_job` ends.
start_job() {
    mkdir -p scratch
    mkfifo gate
    { echo 'pause() { : >paused; read -r <>gate; }' && cat; } >job.sh
    TMPDIR=$PWD/scratch background setsid env --default-signal pmweave record -q -o job "$@" \
        bash job.sh 2>err
    recorder=$!
    wait_until test -e paused
}

resume_job() {
    rm paused
    echo >gate
}

resume_and_pause() {
    resume_job
    wait_until test -e paused
}

causes() {
    dump "$@" | jq -r 'select(.type == "loss") | .cause' | uniq | paste -sd ,
}

# roots ARCHIVE: the name, state and status of each span that has no parent.
roots() {
    dump "$1" 2>/dev/null | jq -r 'select(.type == "span" and .parent == null) |
        "\(.name) \(.state) \(.status)"'
}

# Processes are not watched while the agent is away.
causes_besides_processes() {
    dump "$1" | jq -r 'select(.type == "loss" and .source != "process") | .cause'
}

has_numbers() {
    [[ $(dump job | numbers m) == "$1" ]]
}

has_fetches() {
    (($(metric pmcd.pdu_in.highres_fetch) >= $1))
}

test_an_idle_recording_does_not_grow() {
    start_job -t 1min <<<'pcp_trace mark m n=1; pause'
    wait_until eval '[[ $(dump job) == *\"name\":\"read\"*\"name\":\"wait:pipe\"* ]]'
    local before fetches
    before=$(size_of job)
    WEAVE_HOST=unix:$(echo "$PWD"/scratch/*/host/pmcd.socket)
    fetches=$(metric pmcd.pdu_in.highres_fetch)
    wait_until has_fetches $((fetches + 10))
    assert_equal "$before" "$(size_of job)"
    resume_job
    wait "$recorder"
}

test_a_trickle_of_programs_takes_little_room() {
    local start=${EPOCHREALTIME/./} tenths batches
    pmweave record -q -t 1min -o job dash -c 'for i in $(seq 30); do sleep 0.05; done'
    tenths=$(((${EPOCHREALTIME/./} - start) / 100000))
    pmdumplog job weave.events >records
    batches=$(grep -c param.version records)
    # Besides one in 0.4 s, there is one with each sample.
    ((batches <= tenths / 4 + tenths / 600 + 4)) || fail "$batches batches in $tenths tenths of a second"
    assert_equal 30 "$(dump job | jq -s 'map(select(.name == "sleep")) | length')"
}

test_a_killed_recording_is_a_loss_and_a_running_one_is_not() {
    start_job <<<'pcp_trace mark m n=1; pause; pcp_trace mark m n=2'
    wait_until has_numbers 1
    assert_equal "" "$(causes job 2>&1)"
    assert_refused 1 "is being recorded" pmweave record -f -o job true
    kill -KILL "$recorder"
    wait "$recorder" || true
    resume_job
    assert_equal "recording cut short" "$(causes job)"
    assert_contains "$(pmweave report -a job)" LOST
    assert_contains "$(pmweave export --format chrome -a job -o -)" "recording cut short"
    assert_contains "$(pmweave dump -a job --no-events hinv.ncpu 2>&1)" "lacks the end"

    pmweave record -q -o whole --no-processes bash -c 'pcp_trace mark m n=3'
    assert_equal "" "$(causes whole 2>&1)"
    pmlogextract job whole merged
    check_with_pcp job merged
    assert_equal 1 "$(dump merged | count '.type == "loss"')"
    assert_equal "1 3" "$(dump merged | numbers m)"
}

test_a_host_that_is_away_at_the_end_leaves_a_loss() {
    start_host a
    start_host b
    pmweave record -q -o both -h "$(address_of a)" -h "$WEAVE_HOST" -- pmweave host stop b 2>err
    assert_contains "$(<err)" "may lack the last events"
    assert_equal "" "$(causes both/a)"
    assert_equal "recording cut short" "$(causes both/b)"
}

test_a_killed_pmcd_or_agent_is_restarted() {
    start_job --no-processes \
        <<<'for n in {1..5}; do pcp_trace mark m n=$n; pause; done; pcp_trace mark m n=6'
    WEAVE_HOST=unix:$(echo "$PWD"/scratch/*/host/pmcd.socket)
    kill -KILL "$(cat scratch/*/host/pmcd.pid)"
    wait_until has_line err "pmcd was killed by signal 9"
    resume_and_pause
    wait_until has_numbers "1 2"
    # pmcd itself restarts the agent only once.
    for numbers in "1 2 3" "1 2 3 4"; do
        kill_agent
        resume_and_pause
        wait_until has_numbers "$numbers"
    done
    resume_and_pause
    kill -KILL "$(cat scratch/*/host/pmcd.pid)"
    resume_job
    wait "$recorder"
    assert_equal "1 2 3 4 5 6: " "$(dump job | numbers m): $(causes job)"
    assert_contains "$(<err)" "the agent has died"
    assert_lacks "$(<err)" log
    check_with_pcp job
    assert_equal "" "$(ls -A scratch)"
}

test_a_removed_ring_directory_is_made_again() {
    start_job <<'END'
bash -c 'pcp_trace mark m n=1'
pause
bash -c 'pcp_trace mark m n=2'
END
    wait_until has_numbers 1
    rm -rf scratch/* || true
    wait_until has_line err "was removed"
    wait_until test -d scratch/*/host/rings/
    wait_until eval '[[ $(causes job) ]]'
    resume_job
    wait "$recorder"
    assert_equal "1 2: no ring" "$(dump job | numbers m): $(causes job)"
    assert_equal "" "$(ls -A scratch)"
}

test_the_job_can_remove_its_temporary_directory() {
    # As a slow `rm -r` goes: what is inside first, and with the directory open all the while.
    start_job <<'END'
exec 3<"$TMPDIR"
rm "$TMPDIR"/*/host/rings
sleep 0.3
[[ ! -e $(echo "$TMPDIR"/*/host)/rings ]] || exit 1
rm -r "$TMPDIR"/*
sleep 1
rmdir "$TMPDIR" || exit
exec 3<&-
pause
END
    wait_until has_line err "cannot restore"
    resume_job
    wait "$recorder"
    [[ ! -e scratch ]]
    assert_equal "no ring" "$(causes job)"
}

test_an_agent_that_hangs_at_the_end_loses_no_shell_event() {
    start_job <<<'pcp_trace mark m n=1; pause; pcp_trace mark m n=2'
    WEAVE_HOST=unix:$(echo "$PWD"/scratch/*/host/pmcd.socket)
    kill -STOP "$(metric weave.agent.pid)"
    resume_job
    wait "$recorder"
    assert_equal "1 2: " "$(dump job | numbers m): $(causes_besides_processes job)"
}

test_a_job_that_ends_while_its_agent_hangs_has_its_status() {
    local status
    start_job <<<'exec sh -c ": >paused; read -r line <>gate; exit 6"'
    WEAVE_HOST=unix:$(echo "$PWD"/scratch/*/host/pmcd.socket)
    kill -STOP "$(metric weave.agent.pid)"
    resume_job
    wait "$recorder" || status=$?
    assert_equal "6 job.sh done 6" "$status $(roots job)"
}

test_a_program_that_ends_while_its_agent_is_away_has_its_status() {
    local signal
    mkdir scratch
    mkfifo gate
    for signal in STOP KILL; do
        TMPDIR=$PWD/scratch background pmweave record -q -o $signal \
            sh -c ': >paused; read -r line <>gate; exit 6'
        recorder=$!
        wait_until test -e paused
        WEAVE_HOST=unix:$(echo "$PWD"/scratch/*/host/pmcd.socket)
        kill -$signal "$(metric weave.agent.pid)"
        resume_job
        wait "$recorder" || :
        assert_equal "sh done 6" "$(roots $signal)"
    done
}

test_traps_are_recorded_after_a_signal_to_the_group() {
    local status=0
    cat >inner.sh <<'END'
trap 'sleep 0.5; pcp_trace mark m n=1; exit' TERM
: >paused
while :; do read -r -t 0.05 <>gate; done
END
    start_job <<<'bash inner.sh; true'
    kill -TERM -- "-$recorder"
    wait "$recorder" || status=$?
    assert_equal "143 1 " "$status $(dump job | numbers m) $(causes job)"
}

test_traps_are_recorded_when_a_service_is_stopped() {
    start_job <<'END'
trap 'pcp_trace mark m n=1; exit 0' TERM
: >paused
while :; do read -r -t 0.05 <>gate; done
END
    WEAVE_HOST=unix:$(echo "$PWD"/scratch/*/host/pmcd.socket)
    kill -TERM -- "$(metric weave.agent.pid)" "$(cat scratch/*/host/pmcd.pid)" "-$recorder"
    wait "$recorder"
    assert_equal "1 " "$(dump job | numbers m) $(causes_besides_processes job)"
}

test_a_start_beyond_the_history_is_a_loss() {
    host_with h '[agent]\nmemory = 4M'
    marks m 1 3
    pmweave record -q -o all -h "$WEAVE_HOST" -S -1hour -T 1hour
    assert_equal "1 2 3: " "$(dump all | numbers m): $(causes all)"
    marks flood 1 30000
    settle
    pmweave record -q -o some -h "$WEAVE_HOST" -S -1hour -T 1hour 2>err
    assert_contains "$(<err)" "history gone"
    assert_equal "history gone" "$(causes some)"
    assert_equal 1 "$(pmweave dump -h "$WEAVE_HOST" --json -S -1hour -T 1hour | count '.type == "loss"')"
    assert_equal 0 "$(recent | count '.type == "loss"')"
}

test_a_backlog_is_packed_and_pcps_tools_are_told() {
    # While the recorder is stopped, the history fills and the ring takes the rest.
    start_job --no-processes -x 'name == "m" || name == "last"' <<'END'
pcp_trace off
printf -v text %0900d 0
pause
for ((n = 0; n < 60000; n++)); do pcp_trace mark m "text=x$text"; done
pause
pcp_trace mark last
END
    kill -STOP "$recorder"
    resume_and_pause
    kill -CONT "$recorder"
    wait_until eval '[[ $(tally job " m ") == "60000 0 0" ]]'
    sleep 1.2 # the shortest stretch of packed blocks
    resume_job
    wait "$recorder"
    assert_equal "60000 0 0" "$(tally job ' m ')"

    pmevent -a job weave.events >seen
    assert_contains "$(matching -m 1 -F '"events":' seen)" "read them with pmweave"
    assert_equal 1 "$(grep -c 'param.name "last"' seen)"
    assert_equal 60000 "$(awk -F '"events":' '/param.name "m"/ { total++ } NF > 1 { total += $2 }
        END { print total }' seen)"
    pmlogextract job copy
    check_with_pcp job copy
    assert_equal "60000 0 0" "$(tally copy ' m ')"
}

test_a_burst_of_log_lines_is_whole_and_standard() {
    pmweave record -q -o job --log app.log sh -c 'seq -f "INFO request %.0f served" 400000 >app.log'
    assert_equal "400000 0 0" "$(tally job 'log app.log')"
    assert_lacks "$(pminfo -a job weave | paste -sd ' ')" weave.packed
}

test_recording_stops_at_its_maximum_size() {
    local kept lost
    pmweave record -q -o job --no-processes --max-size 1M bash -c 'pcp_trace off
        for ((n = 0; n < 30000; n++)); do pcp_trace mark m; done; echo finished' >out 2>err
    assert_equal finished "$(<out)"
    assert_contains "$(<err)" "--max-size"
    (($(size_of job) <= 1024 * 1024))
    read -r kept lost _ < <(tally job '')
    pmweave record -q -o whole bash -c 'pcp_trace off; pcp_trace mark m'
    assert_equal $((29999 + $(tally whole '' | cut -d ' ' -f 1))) $((kept + lost))
    assert_equal "recording limit" "$(causes job)"
    assert_contains "$(pmweave dump -a job --no-events hinv.ncpu 2>&1)" "recording limit"
    assert_lacks "$(pmweave dump -a whole --no-events hinv.ncpu 2>&1)" "recording limit"
    check_with_pcp job

    start_host h
    marks m 1 3000
    pmweave record -q -o all --max-size 200K -h "$WEAVE_HOST" --recent
    assert_equal "recording limit" "$(causes all)"
    assert_refused 2 "--max-size takes" pmweave record -o x --max-size 100 true
}

test_the_command_has_its_span_beyond_the_maximum_size() {
    local burst='seq 20000 >>a.log; until [ -s err ]; do sleep 0.02; done; exit 2' status
    pmweave record -q -o job --max-size 200K --log a.log sh -c "$burst" 2>err || status=$?
    assert_equal "2 sh done 2" "$status $(roots job)"
    assert_contains "$(pmweave runs -a job 2>&1)" "FAILED 2"
    (($(size_of job) > 150 * 1024 && $(size_of job) <= 200 * 1024))
    assert_equal 1 "$(pmevent -a job weave.events | grep -c 'param.status 2$')"
    check_with_pcp job

    echo "$burst" >job.sh
    pmweave record -q -o script --max-size 200K --no-processes --log a.log bash job.sh 2>err || :
    assert_equal "job.sh done 2" "$(roots script)"
    pmweave record -q -o hidden --max-size 200K -x 'source == "log"' --log a.log bash job.sh 2>err || :
    assert_equal "" "$(roots hidden)"
}

test_the_job_keeps_room_on_its_disk() {
    need_root "to mount a small file system"
    mkdir small
    unshare -m mount -t tmpfs none small || skip "cannot mount a tmpfs"
    cat >job.sh <<'END'
for ((n = 0; n < 50000; n++)); do true; done
until [ -s err ]; do sleep 0.02; done
head -c 160000 /dev/zero >small/result
END
    unshare -m sh -c 'mount -t tmpfs -o size=4m none small
        pmweave record -q --always-run -o small/job bash job.sh 2>err && cp small/job.* .'
    assert_contains "$(<err)" "the disk is nearly full"
    assert_equal "recording limit" "$(causes job)"
    check_with_pcp job
}

test_an_archive_that_the_job_removes_is_reported() {
    assert_refused 1 "job.0 was removed" pmweave record -q -o job rm job.0 job.meta job.index
    local removal
    for removal in "rm -r out" "mv out moved" "rm out/job.meta"; do
        if pmweave record -o out/job sh -c "$removal" 2>err; then fail "success after $removal"; fi
        assert_contains "$(<err)" "was removed"
        assert_lacks "$(<err)" wrote
    done
}

test_the_time_between_whole_recordings_is_no_loss() {
    start_host h
    pmweave record -q -o all/1 -h "$WEAVE_HOST" -- bash -c '. "$PCP_TRACE_SH"; pcp_trace mark m n=1'
    marks m 2 3
    settle
    pmweave record -q -o all/2 -h "$WEAVE_HOST" -- true
    assert_equal "1: " "$(dump all | numbers m): $(causes all)"
}

test_what_the_job_closes_is_closed() {
    (exec 9>lock && flock 9 && exec pmweave record -q -o lock sh -c 'exec 9>&-; flock -w 20 lock true')
    pmweave record -q -o pipe sh -c 'exec 7>&-; until [ -e ended ]; do sleep 0.02; done' \
        7>&1 >/dev/null | { timeout 20 cat || : >late; : >ended; }
    [[ ! -e late ]]
}

test_a_posix_lock_that_was_taken_for_the_job_is_held() {
    local take='import fcntl, os, sys
file = os.open("lock", os.O_RDWR | os.O_CREAT)
fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
os.set_inheritable(file, True)
os.execvp(sys.argv[1], sys.argv[1:])'
    python3 -c "$take" pmweave record -q -o job python3 -c "$take" true 2>err || :
    assert_contains "$(<err)" BlockingIOError
}

test_volumes_stay_within_ulimit() {
    (ulimit -f 10240 && pmweave record -q -o job --no-processes --log a.log --log b.log \
        sh -c 'seq -f "INFO line %.0f $(printf %01000d 0)" 6000 | tee a.log >b.log')
    [[ -e job.1 ]]
    assert_equal "12000 0 0" "$(tally job .log)"
    assert_equal 12000 "$(pmevent -a job weave.events | grep -c 'param.source "log"')"
    pmlogextract job copy
    check_with_pcp job copy
    assert_equal "12000 0 0" "$(tally copy .log)"
    assert_refused 1 "ulimit -f" prlimit --fsize=1000000 pmweave record -o none true
}

test_names_take_dates() {
    TZ=JST-9 pmweave record -q -o 'runs/%Y/%Z-100%%' true
    [[ -e $(echo runs/2???/JST-100%.meta) ]]
}

test_always_run_runs_the_job_untraced() {
    local options status probe='echo "ran ${WEAVE_DIR-plain}"; exit "$0"'
    pmweave record -q -o taken true
    for options in "-o taken" "-o taken.0/job" "-o job -m nosuch" "-o job --log typo/a.log" \
        "-o job --preload nosuch" "-o all -h unix:$PWD/nobody" "-o job -x ((" "-o job -t soon" \
        "-o job -Z Nowhere" "-o job --max-size 1" "-o job --recent" "" "-o job --typo --"; do
        # shellcheck disable=SC2086 # several words
        assert_equal "ran plain" "$(pmweave record --always-run $options sh -c "$probe" 0 2>err)"
        assert_contains "$(<err)" "without recording"
    done
    TMPDIR=$PWD/nowhere pmweave record --always-run -o job sh -c "$probe" 3 >out || status=$?
    assert_equal "3 ran plain" "$status $(<out)"
    assert_equal "err out taken.0 taken.index taken.meta" "$(echo *)"
}

test_always_run_survives_a_libpcp_that_exits() {
    local setting options status
    mkdir scratch
    for setting in PCP_CONF PCP_DIR; do
        for options in "-o new/job" "-o all -h unix:$PWD/nobody"; do
            # shellcheck disable=SC2086 # several words
            env -u PCP_CONF "$setting=$PWD/stale" TMPDIR="$PWD/scratch" pmweave record --always-run \
                $options sh -c 'echo "ran ${WEAVE_DIR-plain}"; exit 3' >out 2>err || status=$?
            assert_equal "3 ran plain" "$status $(<out)"
            assert_contains "$(<err)" "$PWD/stale"
        done
    done
    PCP_CONF=$PWD/stale TMPDIR=$PWD/scratch pmweave record -o job touch ran 2>err || status=$?
    assert_equal "1 err out scratch:" "$status $(echo *):$(ls -A scratch)"
}

test_a_job_that_stops_itself_gives_the_terminal_back() {
    echo 'echo $$ >pid; for n in 1 2; do kill -STOP $$; pcp_trace mark m n=$n; done' >job.sh
    at_exit terminal kill-server
    terminal new-session -d -x 200 'bash --norc'
    terminal send-keys 'pmweave record -q -o job bash job.sh' Enter
    wait_until shows Stopped
    terminal send-keys 'fg; echo "again $?"' Enter
    wait_until shows "again 147"
    kill -CONT "$(<pid)"
    wait_until eval '[[ $(pmdumplog job weave.recording.ended) == *value* ]]'
    assert_equal "1 2: " "$(dump job | numbers m): $(causes job)"
}

test_a_shell_that_loses_its_environment_is_a_loss() {
    start_job <<<'env -i PATH="$PATH" bash -c ": >paused; read -r <gate"; env -i sleep 0.3'
    wait_until has_line err "is not traced"
    resume_job
    wait "$recorder"
    assert_equal 1 "$(dump job | count '.cause == "not traced" and .fields.bash_pid > 0')"
}

test_a_shell_that_does_not_read_bash_env_is_a_loss() {
    mkfifo gate
    echo ': >ready.$$; read -r <gate' >wait.sh
    cat >job.sh <<'END'
exec 3<>gate
for shell in 'bash -ep' 'bash --posix' 'bash -e -o posix' 'env POSIXLY_CORRECT=1 bash'; do
    $shell wait.sh 3<&- &
    echo $! >>expected
done
for shell in 'bash -o pipefail' 'env PCP_TRACE_BUILTIN=no bash' 'bash --norc -ip +m' ./sh; do
    $shell wait.sh 3<&- &
done
bash -pc '. "$PCP_TRACE_SH"; . ./wait.sh' 3<&- &
(pcp_trace off; bash -p wait.sh) 3<&- &
until [[ -e enough ]]; do sleep 0.1; done
printf '\n%.0s' {1..10} >&3
wait
END
    ln -s "$BASH" sh
    background setsid pmweave record -q -o job bash job.sh 2>err
    recorder=$!
    reported() { dump job | jq 'select(.cause == "not traced") | .fields.bash_pid' | sort; }
    wait_until eval '(($(find . -name "ready.*" | wc -l) == 10 && $(reported | wc -l) >= 4))'
    touch enough
    wait "$recorder"
    assert_equal "$(sort expected)" "$(reported)"
}

test_any_users_command_is_traced_as_another_user() {
    need_root "to be other users"
    install -d -o 54321 own
    # The recorder's user may change users, as through sudo -E, and has no other privilege.
    TMPDIR=$PWD/own setpriv --reuid 54321 --regid 54321 --clear-groups \
        --inh-caps +setuid,+setgid --ambient-caps +setuid,+setgid pmweave record -q -o own/job \
        setpriv --reuid 54322 --regid 54322 --clear-groups bash -c 'pcp_trace mark m n=1'
    assert_equal 54322 "$(dump own/job | jq 'select(.name == "m") | .uid')"
    assert_equal "job.0 job.index job.meta" "$(cd own && echo *)"
}
