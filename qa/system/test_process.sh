# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# The trees of real jobs, at both levels, and as an ordinary user.

# shellcheck source=process_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/process_lib.sh"

# Each of its compilers lives long enough to be found at either level, even on a busy machine.
write_project() {
    local name
    for name in one two; do
        { echo "int $name(int n) {" && seq -f 'if (n %% %.0f) n = n * n + 1;' 2 1500 &&
            echo 'return n; }'; } >"$name.c"
    done
    echo 'int main(void) { return 0; }' >main.c
}

# check_build LEVEL COMMAND: it builds in the new directory `out`.
check_build() {
    local script="mkdir out && cd out && $2"
    watch_job dash -c "$script" >/dev/null
    assert_whole_tree
    assert_equal "$1" "$(of_job '.[] | select(.parent | not).fields.level')"
    assert_equal true "$(of_job 'map(select(.name == "cc1" and .fields.cpu_ns > 5e7) | path |
        select(test("^dash/.*make/.*cc[^/]*/cc1$"))) | length >= 2')"
    [[ $1 == exact ]] || return 0
    rm -r out
    mkdir -m 777 calls
    "${ORDINARY[@]}" strace -ff -qq -z --seccomp-bpf -e trace=execve -e signal=none -o calls/of \
        dash -c "$script" >/dev/null
    # perf gives 15 bytes of a name, and configure makes up names of its own.
    diff <(cat calls/* | sed -nE 's|^execve\("([^"]*/)?([^"/]{1,15})[^"/]*".*|\2|p' | sort) \
        <(of_job 'programs[] | select(.fields.forked | not).name[:15]' | sort)
}

check_autoconf() {
    use_level "$1"
    write_project
    printf '%s\n' 'AC_INIT([small], [1])' AC_PROG_CC 'AC_CONFIG_FILES([Makefile])' AC_OUTPUT \
        >configure.ac
    printf '%s\n' 'VPATH = @srcdir@' 'CC = @CC@' 'main: main.o one.o two.o' >Makefile.in
    autoconf
    # Else configure goes over to bash, whose commands are the shell's spans.
    check_build "$1" 'CONFIG_SHELL=/bin/dash ../configure && make -j2'
}

check_cmake() {
    use_level "$1"
    write_project
    printf '%s\n' 'cmake_minimum_required(VERSION 3.10)' 'project(small C)' \
        'add_executable(main main.c one.c two.c)' >CMakeLists.txt
    check_build "$1" 'cmake -DCMAKE_C_COMPILER_FORCED=yes .. && cmake --build . -j 2'
}

test_configure_and_make_agree_with_strace() {
    check_autoconf exact
}

test_configure_and_make_without_perf() {
    check_autoconf sampled
}

test_cmake_agrees_with_strace() {
    check_cmake exact
}

test_cmake_without_perf() {
    check_cmake sampled
}

test_dash_and_python_with_a_chain_a_daemon_and_no_environment() {
    local level status
    for level in sampled exact; do
        use_level "$level"
        cat >load.py <<'END'
import subprocess
subprocess.run(["env", "-i", "/bin/sleep", "0.6"])
END
        cat >a_script_with_a_long_name.sh <<'END'
#!/bin/dash
setsid -f tail -f /dev/null --pid $$ -s 0.05
python3 load.py hunter2
sh -c 'sleep 0.6; exec timeout 0.6 sleep 9'
sleep 0.5
exit 3
END
        chmod +x ./*.sh
        status=0
        "${ORDINARY[@]}" pmweave record -q -o job ./a_script_with_a_long_name.sh || status=$?
        dump job >job.json
        assert_equal '3 [["a_script_with_a_long_name.sh",3]]' \
            "$status $(of_job 'map(select(.parent | not) | [.name, .status])')"
        # Programs that give way to another at once are seen only with perf.
        assert_equal 'python3 python3/sleep sh sh/sleep sh/timeout sh/timeout/sleep sleep tail' \
            "$(of_job 'programs | map(select(.name | test("^(env|setsid|a_script)") | not) |
                path | gsub("(env|setsid|a_script[^/]*)/"; "")) | sort | join(" ")')" "$level"
        assert_equal 'python3 load.py' "$(of_job '.[] | select(.name == "python3").fields.command')"
        assert_lacks "$(<job.json)" hunter2
    done
}

test_figures_agree_with_gnu_time_and_stacks_have_names() {
    local level user system kilobytes
    for level in sampled exact; do
        use_level "$level"
        watch_job /usr/bin/time -o used -f '%U %S %M' process_load spin 600
        read -r user system kilobytes <used
        assert_equal '[true,true]' "$(of_job --argjson cpu "$(calculate_ns "$user" "$system")" \
            --argjson rss "$((kilobytes * 1024))" '.[] | select(.name == "process_load").fields |
            [(.cpu_ns / $cpu | . > 0.8 and . < 1.15), (.max_rss_bytes / $rss | . > 0.95 and . < 1.05)]')" \
            "$level: $(<used)"
    done
    assert_equal true "$(of_job '.[] | select(.name == "process_load").fields |
        .own_system_ns < .cpu_ns and .own_minor_faults > 0')"
    assert_equal true "$(of_job 'map(select(.name == "stack" and .fields.function == "spin" and
        .tid == .pid and path == "time/process_load/stack" and (.fields.stack | test("main;spin$"))
        ).fields.cpu_ns) | add | . > 1e8 and . < 7e8')"
}

calculate_ns() {
    awk "BEGIN { printf \"%.0f\", ($1 + $2) * 1e9 }"
}

test_an_end_is_never_early() {
    local level
    for level in sampled exact; do
        use_level "$level"
        watch_job python3 -c 'import os, time
for pause in 0.2, 0.3, 0.4:
    if os.fork() == 0:
        time.sleep(pause)
        print(os.getpid(), time.time_ns(), flush=True)
        os._exit(0)
    os.wait()' >alive
        assert_equal '[true]' "$(of_job --rawfile alive alive '($alive | split("\n")[:-1] |
            map(split(" ") | {(.[0]): (.[1] | tonumber)}) | add) as $last | programs |
            map(select(.parent) | .time_ns + .duration_ns > $last["\(.pid)"] - 1e6) | unique')"
    done
}

test_without_perf_a_child_starts_after_its_parent() {
    use_level sampled
    watch_job bash -c 'for n in 1 2 3 4 5; do dash -c "dash -c \"sleep 0.2 | cat; :\"; :"; done'
    assert_equal '[true]' "$(of_job 'programs | map(select(.parent and .pid != $by[.parent].pid) |
        .time_ns > $by[.parent].time_ns) | unique')"
}

test_a_short_privileged_program_does_not_end_early() {
    need_root "to be two users"
    prints_nothing matching nosuid <(findmnt -no OPTIONS -T .) ||
        skip "the test's directory is mounted nosuid"
    use_level exact
    install -m 4755 /bin/date privileged
    watch_job dash -c 'for i in $(seq 10); do ./privileged +%s%N; env ./privileged +%s%N; done' >alive
    assert_whole_tree
    assert_equal '[20,[[null,true]]]' "$(of_job --slurpfile alive alive 'programs |
        map(select(.name == "privileged")) | sort_by(.time_ns) | [length, (to_entries |
        map([.value.fields.forked, .value.time_ns + .value.duration_ns > $alive[.key] - 1e5]) |
        unique)]')"
}

test_a_short_shell_that_is_not_traced_is_a_loss() {
    use_level exact
    cat >job.sh <<'END'
env -i bash -c 'echo $$; /bin/true'
dash -c 'bash -pc "echo \$\$; bash -pc /bin/true; :"; bash -c /bin/true; bash --version >&2'
PCP_TRACE_BUILTIN=no bash -c '/bin/true; :'
(pcp_trace off; bash -c '/bin/true; :')
pcp_trace off
bash -c '/bin/true; :'
END
    watch_job bash job.sh >expected 2>err
    assert_equal "$(sort expected)" "$(of_job '.[] | select(.type == "loss").fields.bash_pid' | sort)"
}

test_a_shells_commands_appear_once() {
    local level shell
    for level in sampled exact; do
        use_level "$level"
        printf '%s\n' '. "$PCP_TRACE_SH"; pcp_trace on' 'sleep 0.3' 'nice sleep 0.3' \
            'dash -c "sleep 0.5; :"' ': done' >job.sh
        for shell in bash 'env PCP_TRACE_BUILTIN=no bash' zsh; do
            # shellcheck disable=SC2086 # several words
            watch_job $shell job.sh
            assert_whole_tree
            assert_equal 'job.sh job.sh/dash job.sh/dash/sleep job.sh/nice job.sh/sleep' \
                "$(of_job 'map(select(.name | IN("job.sh", "bash", "zsh", "dash", "nice",
                    "sleep")) | path | ltrimstr("env/")) | sort | join(" ")')" "$shell, $level"
            assert_equal sleep "$(of_job '.[] | select(.name == "nice").fields.program')" "$shell"
        done
    done
}

test_a_title_is_not_recorded() {
    local level
    for level in sampled exact; do
        use_level "$level"
        watch_job dash -c 'perl -Mthreads -e "\$0 = qq(app \$ARGV[0]);
            async { sleep 1 }->join" HUNTER2; :'
        assert_lacks "$(<job.json)" HUNTER2
        assert_equal '[["dash","perl"],"perl"]' \
            "$(of_job '[(programs | map(.name) | unique),
                (.[] | select(.name == "thread:life").fields.thread)]')"
    done
}

test_a_command_is_not_charged_for_its_shell() {
    local level
    for level in sampled exact; do
        use_level "$level"
        printf '%s\n' 'cat <(sleep 0.2)' 'cat <(:)' 'exec sleep 0.2' >job.sh
        watch_job bash job.sh
        assert_equal '[[null,null],[null,null]]' \
            "$(of_job 'map(select(.name == "cat").fields | [.program, .level])')" "$level"
    done
}

test_a_parent_has_at_least_its_childs_bytes() {
    use_level exact
    watch_job dash -c 'perl -e "syswrite STDOUT, 1 x 1e6; sleep 1"; kill -KILL $$' >/dev/null ||
        dump job >job.json
    assert_equal '[true,true]' "$(of_job 'programs | map(.fields.write_bytes >= 1e6)')"
}

test_a_later_program_is_not_charged_for_an_earlier() {
    local level
    for level in sampled exact; do
        use_level "$level"
        watch_job perl -e '$x = "a" x 5e7; 1 while (times)[0] < 0.1;
            select undef, undef, undef, 0.5; exec "sleep", "0.5"'
        assert_equal '[["perl",true,true],["sleep",false,false]]' "$(of_job 'programs |
            map([.name, .fields.cpu_ns > 8e7, .fields.max_rss_bytes > 4e7]) | sort')" "$level"
    done
}

test_a_program_has_not_the_command_of_its_parent() {
    use_level exact
    echo 'for (1 .. 5) { fork or select(undef, undef, undef, 0.05), exec "true"; wait }' >parent.pl
    watch_job perl parent.pl
    assert_equal '[null,null,null,null,null]' "$(of_job 'map(select(.name == "true").fields.command)')"
}

test_the_exec_of_a_recorded_script_names_its_program() {
    use_level exact
    echo 'exec 2>errors; exec sleep 0.3' >shim.sh
    watch_job bash shim.sh
    assert_equal '[null,"sleep"]' "$(of_job 'map(select(.name == "exec").fields.program)')"
}

test_a_recording_has_the_counters_of_a_process() {
    local level
    for level in sampled exact; do
        use_level "$level"
        watch_job dash -c 'until pmweave dump -a job --no-events weave.process.cpu 2>&1 | grep -q :dash
            do sleep 0.2; done'
        assert_contains "$(pmdumplog job weave.process.max_rss)" ":dash\"] value"
        assert_equal "" "$(pmlogcheck job 2>&1)"
    done
}

test_a_process_outlives_its_first_thread() {
    local level
    for level in sampled exact; do
        use_level "$level"
        watch_job dash -c 'process_load leave 300; :'
        assert_equal '[[null,true]]' "$(of_job 'map(select(.name == "process_load").fields |
            [.forked, .max_rss_bytes > 6e7])')" "$level"
    done
    assert_equal true "$(of_job 'any(.fields.function == "spin")')"
}

test_an_orphan_is_marked_as_adopted() {
    use_level sampled
    # Its parent is gone at once, but a look may yet fall in between.
    watch_job dash -c 'for i in 1 2 3 4 5; do (sleep 0.6 &); done; timeout 0.9 tail -f /dev/null; :'
    assert_equal '["sleep"]' "$(of_job 'map(select(.fields.adopted and (.fields.forked | not))) |
        map(.name) | unique')"
}

test_a_running_job_is_followed() {
    local level job recorder
    for level in sampled exact; do
        use_level "$level"
        mkfifo -m 666 go
        background "${ORDINARY[@]}" dash -c ': >ready; cat go; sleep 0.5; :'
        job=$!
        wait_until pgrep -P "$job" -x cat
        background "${ORDINARY[@]}" pmweave record -q -o job -p "$job"
        recorder=$!
        wait_until job_has wait:pipe
        : >go
        wait "$recorder"
        dump job >job.json
        assert_whole_tree
        assert_equal '[["dash",true],["dash/cat",true],["dash/sleep",null]]' \
            "$(of_job 'programs | map([path, .fields.attached]) | sort')" "$level"
    done
    assert_refused 1 'No such process' pmweave record -o gone -p "$job"
    ((EUID != 0)) || assert_refused 1 'only its owner' "${ORDINARY[@]}" pmweave record -o no -p $$
}

job_has() {
    [[ $(dump job 2>/dev/null) == *"\"name\":\"$1\""* ]]
}

test_an_agent_that_is_restarted_carries_on() {
    local shell recorder agent
    use_level exact
    echo 'cat go; sleep 0.5; exit 0' >job.sh
    for shell in bash dash; do
        record_until_gate "$shell" job.sh
        kill -KILL "$agent"
        wait_until has_waited_twice
        : >go
        wait "$recorder"
        dump job >job.json
        rm go job.{0,meta,index}
        assert_equal '[[0],["cat","sleep"]]' "$(of_job 'map(select(.type == "span")) |
            [map(select(.parent | not).status),
             map(select(.parent and (.name | test("^wait|exit") | not)) | path | sub("^[^/]*/"; ""))]')"
        assert_equal '["other"]' "$(of_job 'map(select(.type == "loss").cause)')"
        assert_equal true "$(of_job 'map(select(.name == "wait:pipe")) |
            .[1].time_ns > .[0].time_ns + 5e7')" "the second wait starts with the second agent"
    done
}

# record_until_gate COMMAND...: returns once it reads the FIFO `go`. Sets $recorder and $agent.
record_until_gate() {
    mkfifo -m 666 go
    background "${ORDINARY[@]}" pmweave record -q -f -o job "$@"
    recorder=$!
    wait_until job_has wait:pipe
    agent=$(pgrep -x -P "$(pgrep -x -P "$recorder" pmcd)" pmdaweave)
}

test_a_pause_of_the_agent_is_a_loss() {
    local level recorder agent
    for level in sampled exact; do
        use_level "$level"
        record_until_gate dash -c 'cat go; sleep 0.5; sleep 0.5; : >slept; cat go'
        kill -STOP "$agent"
        : >go
        wait_until test -e slept
        kill -CONT "$agent" || : # the recorder may have replaced it
        : >go
        wait "$recorder"
        dump job >job.json
        assert_equal '[["process","other",null]]' \
            "$(of_job 'map(select(.type == "loss") | [.source, .cause, .count]) | unique')" "$level"
    done
}

test_a_job_that_ends_without_an_agent_has_a_loss() {
    local signal recorder agent
    use_level sampled
    for signal in STOP KILL; do
        record_until_gate dash -c 'cat go; sleep 0.5'
        kill "-$signal" "$agent"
        : >go
        wait "$recorder"
        dump job >job.json
        rm go job.{0,meta,index}
        assert_equal '["other"]' "$(of_job 'map(select(.type == "loss").cause) | unique')" "$signal"
    done
}

test_a_scripts_figures_stay_on_its_span_after_a_restart() {
    local recorder agent
    use_level sampled
    printf '%s\n' 'finish() { : >finishing; cat go; exit; }' 'cat go' finish >job.sh
    record_until_gate bash job.sh
    kill -STOP "$agent"
    : >go
    wait_until test -e finishing
    kill -KILL "$agent" || :
    wait_until has_waited_twice
    : >go
    wait "$recorder"
    dump job >job.json
    assert_equal '[["job.sh",true],["finish",false]]' "$(of_job 'map(select(.name |
        IN("job.sh", "finish")) | [.name, .fields.max_rss_bytes > 0])')"
}

test_a_program_that_is_starting_has_no_peak() {
    local level
    for level in sampled exact; do
        use_level "$level"
        watch_job dash -c 'for i in $(seq 150); do perl -e 1; done; sleep 0.5'
        assert_equal '[[],true]' "$(of_job 'programs | [
            map(select(.name == "perl").fields.max_rss_bytes | select(. and . < 5e5)),
            (.[] | select(.name == "sleep").fields.max_rss_bytes > 5e5)]')" "$level"
    done
}

test_a_script_that_env_runs_has_its_whole_name() {
    local recorder agent
    use_level exact
    printf '%s\n' '#!/usr/bin/env python3' 'open("go").read()' >a-script-with-a-long-name.py
    chmod +x ./*.py
    record_until_gate dash -c './a-script-with-a-long-name.py; :'
    : >go
    wait "$recorder"
    dump job >job.json
    assert_equal dash/a-script-with-a-long-name.py/python3 \
        "$(of_job '.[] | select(.name == "python3") | path')"
}

has_waited_twice() {
    (($(dump job 2>/dev/null | grep -c '"name":"wait:pipe"') >= 2))
}

test_no_processes_leaves_them_out() {
    use_level sampled
    watch_job --no-processes bash -c 'dash -c "sleep 0.2; :"; :'
    assert_equal '["shell"]' "$(of_job 'map(.source) | unique')"
}

test_without_processes_any_command_is_still_the_root() {
    use_level sampled
    printf '%s\n' '#!/usr/bin/env bash' : >job.sh
    chmod 755 job.sh
    watch_job --no-processes ./job.sh
    assert_equal '["job.sh","job.sh/:"]' "$(of_job 'map(path) | sort')"
    watch_job --no-processes dash -c './job.sh; :'
    assert_equal '["dash","dash/job.sh","dash/job.sh/:"]' "$(of_job 'map(path) | sort')"
    assert_whole_tree
    "${ORDINARY[@]}" pmweave record -q -f -o job --no-processes dash -c 'exit 3' || (($? == 3))
    assert_equal '["dash",3]' "$(dump job | jq -c '[.name, .status]')"
}

# check_crowd KIND COUNT: they stay until the last of them has been seen to wait.
check_crowd() {
    local level recorder
    for level in sampled exact; do
        use_level "$level"
        mkfifo -m 666 input
        "${ORDINARY[@]}" pmweave record -q -o job process_load "$1" "$2" <input >started &
        recorder=$!
        exec 8>input
        wait_until has_waits "$2"
        exec 8>&-
        wait "$recorder"
        dump job >job.json
        assert_whole_tree
        diff <(sort -n started) <(of_job '.[] | select(.name == "thread:life" or
            (.name == "process_load" and .parent)) | .tid // .pid' | sort -n)
    done
}

has_waits() {
    (($(dump job 2>/dev/null | grep -c '"name":"wait:pipe"') >= $1))
}

test_two_thousand_processes_at_once() {
    (($(ulimit -Hn) >= 13000)) || skip "needs 13,000 descriptors"
    check_crowd crowd 2000
}

test_a_thousand_threads() {
    (($(ulimit -Hn) > 5010 * $(nproc --all))) || skip "needs 5,000 descriptors for each CPU"
    check_crowd threads 1000
}

test_what_cannot_be_watched_is_reported() {
    use_level sampled
    (ulimit -n 200 && watch_job dash -c 'sleep 2 | process_load crowd 100' >/dev/null)
    assert_equal '["agent limit"]' "$(of_job 'map(select(.type == "loss").cause) | unique')"
}

test_reused_pids_are_told_apart() {
    need_root "for a PID namespace"
    use_level exact
    unshare --pid --fork --mount-proc pmweave record -q -o job process_load reuse 150 17 >started
    dump job >job.json
    assert_whole_tree
    diff started <(of_job 'programs[] | select(.parent) | "\(.pid) \(.name)"')
}
