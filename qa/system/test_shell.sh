# shellcheck shell=bash disable=SC2016
# The spans that the bash builtin records.

# shellcheck source=shell/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/shell/lib.sh"

test_commands_functions_and_child_scripts() {
    start_host host
    script child.sh <<'END'
sleep 0.05
exit 4
END
    script other.sh /bin/sh <<<'exit 0'
    traced_script job.sh <<'END'
step() {
    ./child.sh "$1"
}
for i in 1 2; do step "$i"; done
bash child.sh
./other.sh
echo $$
END
    local pid
    pid=$(./job.sh)
    await job.sh
    expect_at job.sh '[.fields.kind, .status, .pid, .source]' "[\"script\",0,$pid,\"shell\"]"
    expect_at job.sh/step '[.fields.kind, .status, .fields.line]' '["function",4,6] ["function",4,6]'
    expect_at job.sh/step/child.sh '.fields | [.kind, .command, .file, .line] | join(",")' \
        'script,./child.sh "$1",./job.sh,4 script,./child.sh "$1",./job.sh,4'
    expect_at job.sh/step/child.sh/sleep '.duration_ns >= 5e7 and .fields.line == 2' 'true true'
    expect_at job.sh/step/child.sh/sleep '.fields.cpu_ns > 0 and .fields.cpu_ns < .duration_ns' 'true true'
    expect_at job.sh/bash/child.sh/exit .status 4
    expect_at job.sh/other.sh .fields.kind script
    assert_equal 1 "$(fetched 'map(.trace) | unique | length')" traces
    assert_equal 15 "$(fetched length)" events
}

test_statuses_are_each_commands_own() {
    start_host host
    traced_script job.sh <<'END'
f() { if test a = b; then :; fi; }
f
! false
x=$(exit 5)
[[ a = b ]] || ((0))
nothing_of_this_name 2>/dev/null
trap : ERR; [[ c = d ]]
END
    expect_run 1 '' ./job.sh
    await job.sh
    assert_equal 'f=0 test=1 false=1 x==5 substitution=5 exit=5 [[=1 ((=1 nothing_of_this_name=127 trap=0 [[=1 :=0' \
        "$(fetched '.[1:] | map("\(.name)=\(.status)") | join(" ")')"
}

test_statuses_where_pipestatus_is_no_array() {
    start_host host
    traced_script job.sh <<<'f() { local PIPESTATUS=7; false; true; }; f'
    ./job.sh
    await job.sh
    expect_at job.sh/f/false .status 1
    expect_at job.sh/f/true .status 0
}

test_a_function_that_unsets_itself() {
    start_host host
    traced_script job.sh <<<'f() { unset -f f; x=$(: one); g; }; g() { : two; }; f'
    expect_run 0 '' ./job.sh
    await job.sh
    expect_at job.sh/f/g/: .fields.command ': two'
}

test_unforked_substitutions() {
    need_unforked_substitutions
    start_host host
    script child.sh <<<': within'
    script job.sh <<'END'
x=${ echo a; false; }
f() { return 3; }
f ${| REPLY=b; }
./child.sh ${ echo c; }
END
    unedited ./job.sh
    await job.sh
    assert_equal 'x= 1,x=/echo 0,x=/false 1,f 3,f/REPLY= 0,f/return 3,child.sh 0,child.sh/echo 0,child.sh/: 0' \
        "$(fetched '.[1:] | map("\(.path | ltrimstr("job.sh/")) \(.status)") | join(",")')"
}

test_exit_trap_set_before_or_after() {
    start_host host
    script before.sh <<<'trap "echo bye" EXIT; . "$PCP_TRACE_SH"; pcp_trace on; exit 7'
    traced_script after.sh <<<'trap "echo bye" EXIT; exit 7'
    for name in before.sh after.sh; do
        expect_run 7 bye "./$name"
        await "$name"
        expect_at "$name" '[.state, .status]' '["done",7]'
        expect_at "$name/exit/echo" .fields.command 'echo bye'
    done
}

test_function_status_under_errexit() {
    start_host host
    traced_script job.sh <<<'set -euf; f(){ return 3; }; f || echo $?; g(){ false; }; g; echo never'
    expect_run 1 3 ./job.sh
    await job.sh
    expect_at job.sh/f .status 3
    expect_at job.sh/g .status 1
}

test_last_argument_and_pipeline_stages() {
    start_host host
    traced_script job.sh <<'END'
: pear; echo $_; false|true; echo ${PIPESTATUS[*]}
f() { echo $BASHPID >f.pid; return 2; }
set -o pipefail
f | sh -c 'echo $$ >sh.pid; sleep 0.2' | while read -r; do :; done
END
    expect_run 2 $'pear\n1 0' ./job.sh
    await job.sh
    expect_at job.sh/pipeline .status '0 2'
    expect_at job.sh/pipeline/false .status 1
    expect_at job.sh/pipeline/true .status 0
    expect_at job.sh/pipeline/f '[.pid, .status, .fields.kind]' "[$(<f.pid),2,\"function\"]"
    expect_at job.sh/pipeline/f/return .status 2
    expect_at job.sh/pipeline/sh '[.pid, .duration_ns >= 2e8]' "[$(<sh.pid),true]"
    expect_at job.sh/pipeline/while/read .status 1
    assert_equal 'false | true' "$(fetched 'map(select(.name == "pipeline"))[0].fields.command')"
}

test_xtrace_shows_only_the_users_commands() {
    start_host host
    traced_script job.sh <<<"PS4='> '; set -x; : a; set +x; : b"
    expect_run 0 $'> : a\n> set +x' ./job.sh
    await job.sh
    expect_at job.sh/: .fields.command ': a : b'
}

test_a_value_cannot_forge_a_command() {
    start_host host
    traced_script job.sh <<'END'
v=$'a\n+ c'; : "$v"
END
    ./job.sh
    await job.sh
    assert_equal '["job.sh","v=",":"]' "$(fetched 'map(.name)')"
}

test_pipelines_in_a_row_stay_apart() {
    start_host host
    traced_script job.sh <<<'true | cat & false | tac & wait'
    ./job.sh
    await job.sh
    expect_at job.sh/pipeline .fields.command 'true | cat false | tac'
}

test_a_killed_child_script_ends_while_its_parent_runs() {
    start_host host
    mkfifo gate
    script child.sh <<<'f() { kill -9 $$; }; f'
    traced_script job.sh <<<'./child.sh; read -r <gate'
    background ./job.sh 2>/dev/null
    wait_until has_state job.sh/child.sh/f unfinished
    wait_until has_state job.sh/child.sh 'done'
    expect_at job.sh/child.sh '[.status, .fields.signal]' '[137,9]'
}

test_ctrl_c() {
    start_host host
    traced_script job.sh <<<'f() { sleep 30; }; f; echo never >never'
    set -m
    ./job.sh &
    set +m
    local job=$! status=0
    wait_until has_state job.sh/f/sleep running
    sleep 1
    kill -INT -- "-$job"
    trap : INT # or bash would take its child's end for its own
    wait "$job" || status=$?
    assert_equal 130 "$status"
    [[ ! -e never ]]
    await job.sh
    for path in job.sh job.sh/f job.sh/f/sleep; do
        expect_at "$path" '[.status, .fields.signal, .fields.interrupted]' '[130,2,true]'
    done
    expect_at job.sh/f/sleep '.duration_ns >= 1e9 and .duration_ns < 3e10' true
}

test_kill_9_leaves_spans_unfinished() {
    start_host host
    traced_script job.sh <<<': one; f() { : two; kill -9 $$; }; f'
    expect_run 137 '' ./job.sh
    await job.sh
    assert_equal 'job.sh=unfinished :=done f=unfinished :=done kill=unfinished' \
        "$(fetched 'map("\(.name)=\(.state)") | join(" ")')"
}

test_subshells_and_substitutions() {
    start_host host
    echo 'g() { return 1; }; g; return 6' >lib.sh
    traced_script job.sh <<'END'
(echo $BASHPID >subshell.pid; exit 3)
x=$(sh -c 'echo $$; exit 4')
echo "$x" >substitution.pid
cat <(echo a) >/dev/null; wait $!
. "$(pwd)/lib.sh"
eval 'true; false'
(exec sh -c 'kill -9 $$') 2>/dev/null
coproc cat; kill $COPROC_PID; wait
END
    ./job.sh 2>/dev/null
    await job.sh
    expect_at job.sh/subshell '[.status, .fields.signal]' '[3,null] [137,9] [143,15]'
    expect_at job.sh/subshell/exit .pid "$(<subshell.pid)"
    expect_at job.sh/subshell/exec '[.status, .fields.inferred]' '[137,null]'
    for path in job.sh/x=/substitution{,/sh}; do
        expect_at "$path" '[.pid, .status, .fields.inferred]' "[$(<substitution.pid),4,null]"
    done
    expect_at job.sh/cat/substitution .fields.background true
    expect_at job.sh/lib.sh '[.fields.kind, .status]' '["source",6]'
    expect_at job.sh/lib.sh/g '[.fields.file, .status]' "[\"$PWD/lib.sh\",1]"
    expect_at job.sh/eval/false .status 1
}

test_background_jobs_and_waits() {
    start_host host
    mkfifo gate
    traced_script job.sh <<'END'
sh -c 'exit 3' & first=$!
{ read -r <gate; exit 4; } & second=$!
echo "$first $second" >pids
wait $first
sleep 0.2; echo >gate
wait -n
true | tr a b &
sleep 0.2
wait
END
    ./job.sh
    await job.sh
    local first second
    read -r first second <pids
    expect_at job.sh/sh '[.pid, .status, .fields.background]' "[$first,3,true]"
    expect_at job.sh/subshell '[.pid, .status, .fields.background]' "[$second,4,true]"
    expect_at job.sh/wait .fields.waited \
        "$(at job.sh/sh .id) $(at job.sh/subshell .id) $(at job.sh/pipeline .id)"
    expect_at job.sh/pipeline .fields.background true
}

test_a_jobs_end_is_when_it_ended() {
    start_host host
    traced_script job.sh <<'END'
/bin/true &
while kill -0 $! 2>/dev/null; do :; done
cd .
wait
END
    ./job.sh
    await job.sh
    (($(at job.sh/true '(.time_ns + .duration_ns) / 1000 | floor') <= $(at job.sh/cd '.time_ns / 1000 | ceil')))
}

test_jobs_that_outlive_the_script() {
    start_host host
    mkfifo gate{1,2,3}
    script child.sh <<<'read -r <gate3; exit 6'
    traced_script job.sh <<'END'
cat gate1 >/dev/null &
{ read -r <gate2; exit 5; } &
./child.sh &
END
    ./job.sh
    wait_until has_state job.sh/child.sh/read running
    expect_at job.sh .state 'done'
    expect_at job.sh/cat .state running
    for gate in gate{1,2,3}; do echo >"$gate"; done
    await job.sh
    expect_at job.sh/cat '[.state, .status, .fields.inferred]' '["done",null,true]'
    expect_at job.sh/subshell '[.status, .fields.inferred]' '[5,null]'
    expect_at job.sh/child.sh '[.status, .fields.kind]' '[6,"script"]'
}

test_exec_is_inferred() {
    start_host host
    script next.sh <<<'exit 2'
    traced_script job.sh <<<'exec ./next.sh'
    expect_run 2 '' ./job.sh
    await job.sh
    expect_at job.sh '[.state, .fields.inferred]' '["done",true]'
    expect_at job.sh/exec '[.state, .fields.inferred]' '["done",true]'
    expect_at job.sh/exec/next.sh .status 2
}

test_commands_in_traps() {
    start_host host
    traced_script job.sh <<'END'
tidy() { /bin/true | cat; x=$(echo a); }
trap tidy USR1
kill -USR1 $$
END
    ./job.sh
    await job.sh
    assert_equal 'pipeline pipeline/cat pipeline/true x= x=/substitution x=/substitution/echo' \
        "$(fetched '[.[].path | capture("tidy/(?<rest>.*)").rest] | sort | join(" ")')"
}

test_begin_end_mark_and_value() {
    start_host host
    traced_script job.sh <<'END'
pcp_trace begin load table=orders
sleep 0.01
pcp_trace mark checkpoint rows=1200 note='a b'
pcp_trace value queue.depth 17.5
pcp_trace context >context
pcp_trace end 3 rows=5
pcp_trace off
: unseen; bash -c ': unseen'
pcp_trace begin open
END
    ./job.sh
    await open
    expect_at job.sh/load '[.status, .fields.kind, .fields.table, .fields.rows]' '[3,"span","orders",5]'
    expect_at job.sh/load/checkpoint '[.type, .fields.rows, .fields.note]' '["point",1200,"a b"]'
    expect_at job.sh/load '"00-\(.trace)-\(.id)-01"' "$(<context)"
    expect_at open .state unfinished
    assert_equal '["job.sh","load","sleep","checkpoint","open"]' "$(fetched 'map(.name)')"
    assert_equal 17.5 "$(metric weave.value "$EUID:queue.depth")"
}

test_traceparent_is_taken_up_and_passed_on() {
    start_host host
    local trace=4bf92f3577b34da6a3ce929d0e0e4736
    traced_script job.sh <<<'printenv TRACEPARENT'
    local passed
    passed=$(TRACEPARENT=00-$trace-00f067aa0ba902b7-01 ./job.sh)
    await job.sh
    expect_at job.sh '[.trace, .parent]' "[\"$trace\",\"00f067aa0ba902b7\"]"
    assert_equal "00-$trace-$(at job.sh/printenv .id)-01" "$passed"
    [[ $(TRACEPARENT=rubbish ./job.sh) == 00-*-01 ]]
}

test_unedited_scripts_and_the_users_bash_env() {
    start_host host
    echo 'greeting=hello' >rc
    script job.sh <<<'echo "$greeting $BASH_ENV"; . "$PCP_TRACE_SH"; pcp_trace on; pcp_trace mark here'
    WEAVE_BASH_ENV=./rc expect_run 0 'hello ./rc' unedited ./job.sh
    await job.sh
    assert_equal '["job.sh","greeting=","echo","pcp.sh","here"]' "$(fetched 'map(.name)')"
}

test_a_restricted_shell_gains_no_start_up_file() {
    start_host host
    echo 'echo read' >rc
    echo 'export WEAVE_BASH_ENV=./rc; bash -c "echo \${BASH_ENV-unset}"; :' >job.sh
    expect_run 0 unset unedited bash -r job.sh
    await job.sh/bash/bash/echo
}

test_under_record() {
    script child.sh <<<'exit 3'
    script job.sh <<<'f() { ./child.sh; }; f; echo out'
    expect_run 0 out pmweave record -q -o archive -- ./job.sh
    assert_equal 'child.sh=3 echo=0 exit=3 f=3 job.sh=0' "$(pmweave dump -a archive --json |
        jq -rs 'map(select(.type == "span" and (.name | startswith("wait:") | not)) |
            "\(.name)=\(.status)") | sort | join(" ")')"
}
