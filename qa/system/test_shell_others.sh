# shellcheck shell=bash disable=SC2016
# pcp_trace in zsh, dash, busybox ash, and bash without the builtin.

# shellcheck source=shell/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/shell/lib.sh"

readonly SHELLS=(bash 'env PCP_TRACE_BUILTIN=no bash' zsh dash 'busybox ash')
readonly HOOKED_SHELLS=('env PCP_TRACE_BUILTIN=no bash' zsh)

# The name of a script for the shell $1, so that each shell's spans have paths of their own.
name_for() {
    echo "${1//[^a-z]/}.sh"
}

test_spans_marks_and_values_in_every_shell() {
    start_host host
    for shell in "${SHELLS[@]}"; do
        local name=${shell//[^a-z]/}
        cat >job.sh <<'END'
set -eu
. "$PCP_TRACE_SH"
pcp_trace begin "$1" table=orders password=hunter2
pcp_trace begin inner
pcp_trace mark checkpoint rows=1200
pcp_trace end
pcp_trace value "$1" 17
pcp_trace context >context
pcp_trace end 3
echo "$$ ${TRACEPARENT-none}"
END
        local output
        output=$($shell job.sh "$name")
        await "$name"
        expect_at "$name" '"\(.pid) none"' "$output"
        expect_at "$name" '[.status, .fields.table, .fields.password]' '[3,"orders","***"]'
        expect_at "$name" '"00-\(.trace)-\(.id)-01"' "$(<context)"
        expect_at "$name/inner" '[.state, .status]' '["done",null]'
        expect_at "$name/inner/checkpoint" .fields.rows 1200
        assert_equal 17 "$(metric weave.value "$EUID:$name")"
    done
}

test_trace_flags_are_passed_on_as_they_came() {
    start_host host
    script child.sh <<<'printenv TRACEPARENT'
    traced_script job.sh <<<'./child.sh; pcp_trace begin a; pcp_trace context; ./child.sh; pcp_trace end'
    local trace=00-4bf92f3577b34da6a3ce929d0e0e4736 flags
    for shell in "${SHELLS[@]}"; do
        for flags in 00 03; do
            # shellcheck disable=SC2086
            assert_equal "$trace-$flags" "$(TRACEPARENT=$trace-00f067aa0ba902b7-$flags $shell job.sh |
                cut -d- -f1,2,4 | sort -u)" "$shell"
        done
    done
}

test_bash_scripts_nest_under_a_dash_span() {
    start_host host
    script child.sh <<<': within'
    traced_script job.sh /bin/dash <<<'pcp_trace begin load; ./child.sh; pcp_trace off; ./child.sh; pcp_trace end'
    ./job.sh
    await load
    assert_equal '["load","load/child.sh","load/child.sh/:"]' "$(fetched 'map(.path)')"
}

test_without_an_agent_the_script_just_runs() {
    export PCP_TRACE_SH=$WEAVE_PREFIX/lib/weave/pcp.sh WEAVE_DIR=$PWD/missing
    cat >job.sh <<'END'
set -eu
. "$PCP_TRACE_SH"; . "$PCP_TRACE_SH"
pcp_trace init; pcp_trace on "$@"
pcp_trace begin a; pcp_trace mark b; pcp_trace value c 1; pcp_trace context; pcp_trace end 0
env | grep -E '^(TRACEPARENT|BASH_ENV)=' || echo clean
pcp_trace off
exit 5
END
    for shell in "${SHELLS[@]}"; do
        # shellcheck disable=SC2086
        expect_run 5 clean $shell job.sh
    done
    [[ ! -e missing ]]
}

test_mistakes_get_one_line() {
    start_host host
    local call status part
    for shell in "${SHELLS[@]}"; do
        while IFS='|' read -r call status part; do
            # shellcheck disable=SC2086
            assert_refused "$status" "$part" $shell -c ". \"\$PCP_TRACE_SH\"; pcp_trace on; pcp_trace $call"
        done <<'END'
|2|expected on, off
bogus|2|'bogus' is not one of
begin|2|usage: pcp_trace begin NAME
ssh|2|usage: pcp_trace ssh
value depth many|0|'many' is not a number
mark a b|0|'b' is not KEY=VALUE
end|0|no span has been begun
begin a; pcp_trace end bad|0|'bad' is not a status
END
    done
}

test_xtrace_shows_only_the_calls() {
    start_host host
    for shell in bash 'env PCP_TRACE_BUILTIN=no bash' dash 'busybox ash'; do
        # shellcheck disable=SC2086
        expect_run 0 $'> : a\n> pcp_trace mark b\n> set +x' $shell -c \
            '. "$PCP_TRACE_SH"; pcp_trace on; PS4="> "; set -x; : a; pcp_trace mark b; set +x'
    done
}

test_hooked_shells_record_commands() {
    start_host host
    script child.sh <<<'exit 4'
    for shell in "${HOOKED_SHELLS[@]}"; do
        local name
        name=$(name_for "$shell")
        traced_script "$name" <<'END'
trap 'echo bye' EXIT
f() {
    sleep 0.05
    return 3
}
f
: pear; echo $_
false | true
x=$(echo a; exit 5)
(: inner; exit 6)
./child.sh
sleep 0.05 &
echo $! >job.pid
wait
pcp_trace begin load
PASSWORD=hunter2
pcp_trace mark here rows=2
pcp_trace end 1
eval ": $PWD"
exit 7
END
        # shellcheck disable=SC2086
        PCP_TRACE_BUILTIN=no expect_run 7 $'pear\nbye' $shell "./$name"
        await "$name"
        expect_at "$name" '[.state, .status, .fields.kind]' '["done",7,"script"]'
        expect_at "$name/f" '[.status, .fields.kind, .fields.line]' '[3,"function",8]'
        expect_at "$name/f/sleep" '[.duration_ns >= 5e7, .fields.line, .fields.file]' "[true,5,\"./$name\"]"
        assert_equal 'false=1 true=0' "$(fetched "map(select(.path | test(\"^$name/.*(false|true)\")) |
            \"\(.name)=\(.status)\") | sort | join(\" \")")"
        expect_at "$name/x=/substitution" .status 5
        expect_at "$name/subshell" .status 6
        expect_at "$name/subshell/:" .fields.command ': inner'
        expect_at "$name/child.sh" '[.status, .fields.kind]' '[4,"script"]'
        expect_at "$name/child.sh/exit" .status 4
        expect_at "$name/sleep" '[.pid, .fields.background, .fields.inferred]' "[$(<job.pid),true,true]"
        expect_at "$name/wait" .fields.waited "$(at "$name/sleep" .id)"
        expect_at "$name/load" .status 1
        expect_at "$name/load/PASSWORD=" .fields.command 'PASSWORD=***'
        expect_at "$name/load/here" '[.fields.rows, .fields.line]' '[2,19]'
    done
    assert_lacks "$(<events.json)" "$PWD"
    assert_equal 0 "$(fetched 'map(select(.type == "loss")) | length')"
}

test_bash_has_the_same_spans_without_the_builtin() {
    start_host host
    echo 'g() { return 1; }; g' >lib.sh
    script child.sh <<<'h() { /bin/true; }; h; exit 2'
    script job.sh <<'END'
f() { ./child.sh "$1"; [[ a = b ]]; }
for i in 1 2; do f "$i"; done
. ./lib.sh
x=$(f; echo a)
(f; exit 3)
if /bin/false; then :; fi
END
    local outline='map([.path, .status, .fields.kind, (select(.fields.kind != "subshell") | .fields.command, .fields.line)]) | sort[]'
    unedited ./job.sh
    await job.sh
    fetched "$outline" >with
    start_host second
    PCP_TRACE_BUILTIN=no unedited ./job.sh
    await job.sh
    fetched "$outline" >without
    diff with without
}

test_hooked_shells_turn_off_and_on_again() {
    start_host host
    for shell in "${HOOKED_SHELLS[@]}"; do
        local name
        name=$(name_for "$shell")
        traced_script "$name" <<'END'
: first
pcp_trace off
: unseen; echo "${TRACEPARENT-none} ${BASH_ENV-none} ${-//[!T]/}."; trap
pcp_trace on
: second
END
        # shellcheck disable=SC2086
        expect_run 0 'none none .' $shell "./$name"
        await "$name"
        expect_at "$name/:" .fields.command ': first : second'
        expect_at "$name" .status '0 0'
    done
}

test_zsh_lists_and_options() {
    start_host host
    traced_script job.zsh /usr/bin/zsh <<'END'
f() { return 3; }
f || echo $?
false | true; echo $pipestatus
setopt err_exit no_unset ksh_arrays sh_word_split no_clobber warn_create_global
: strict
PS4='> '; set -x; : a; set +x
END
    expect_run 0 $'3\n1 0\n> : a\n> set +x' ./job.zsh
    await job.zsh
    expect_at 'job.zsh/f || echo/f' '[.status, .fields.kind]' '[3,"function"]'
    expect_at job.zsh/pipeline/false .status 1
    expect_at job.zsh/: .fields.command ': strict : a'
}

test_zsh_is_not_warned_of_our_variables() {
    start_host host
    expect_run 0 '' zsh -o warn_create_global -o warn_nested_var -c \
        '. "$PCP_TRACE_SH"; pcp_trace on; pcp_trace begin load; : a; pcp_trace end; pcp_trace off'
    await zsh/load/:
}

test_a_prefix_with_a_quote_and_a_space() {
    start_host host
    local prefix="$PWD/o'brien's tree"
    mkdir -p "$prefix/lib"
    cp -r "$WEAVE_PREFIX/lib/weave" "$prefix/lib"
    sed "s|@PREFIX@|$prefix|" "$SOURCE_ROOT/shell/pcp.sh" >"$prefix/lib/weave/pcp.sh"
    for shell in "${SHELLS[@]}"; do
        local name
        name=$(name_for "$shell")
        script "$name" <<<'pwd >/dev/null'
        # shellcheck disable=SC2086
        expect_run 0 '' $shell -c '. "$1"; pcp_trace on; "$2"; :' job "$prefix/lib/weave/pcp.sh" "./$name"
    done
    wait_until has_spans_named pwd "${#SHELLS[@]}"
}

has_spans_named() {
    (($(recent -x "name == \"$1\"" | grep -c '"state":"done"') == $2))
}

test_hooked_shells_mark_what_they_cut() {
    start_host host
    local words
    words=$(printf 'k=%0100d ' {1..30})
    for shell in "${HOOKED_SHELLS[@]}"; do
        local name
        name=$(name_for "$shell")
        traced_script "$name" <<<"true $words; pcp_trace mark long $words; : short"
        # shellcheck disable=SC2086
        expect_run 0 '' $shell "./$name"
        await "$name/:"
        expect_at "$name/true" .fields.cut true
        expect_at "$name/long" .fields.cut true
        expect_at "$name/:" .fields.cut null
    done
}

test_hooked_shells_tell_16_stages_apart() {
    start_host host
    for shell in "${HOOKED_SHELLS[@]}"; do
        local name
        name=$(name_for "$shell")
        traced_script "$name" <<<"$(printf "sh -c 'exit %d' | " {1..15}) true; :"
        # shellcheck disable=SC2086
        expect_run 0 '' $shell "./$name"
        await "$name/:"
    done
    assert_equal 30 "$(fetched 'map(select(.fields.command == "sh -c \u0027exit \(.status)\u0027")) | length')"
}

test_a_full_spool_is_reported() {
    need_root "to mount a small /dev/shm"
    start_host host
    traced_script job.sh <<<'for i in {1..200}; do : "$i"; done; echo fine'
    for shell in "${HOOKED_SHELLS[@]}"; do
        # shellcheck disable=SC2086
        expect_run 0 fine unshare -m sh -c 'mount -t tmpfs -o size=4k tmpfs /dev/shm &&
            head -c 4096 /dev/zero >/dev/shm/filler && exec "$@"' sh $shell job.sh
    done
    wait_until loss_count_is 2
}

test_a_restricted_bash_without_the_builtin_just_runs() {
    start_host host
    export PCP_TRACE_BUILTIN=no
    expect_run 0 fine unedited bash -r -c ': a; echo fine'
    expect_run 0 fine unedited bash -c 'set -er; : a; echo fine'
    wait_until loss_count_is 2
}

test_hooked_shells_step_aside_and_say_so() {
    start_host host
    for shell in "${HOOKED_SHELLS[@]}"; do
        # shellcheck disable=SC2086
        expect_run 0 fine $shell -c '. "$PCP_TRACE_SH"; pcp_trace on; ulimit -f 0; : a; echo fine'
    done
    wait_until loss_count_is 2
}

loss_count_is() {
    fetch_events
    [[ $(fetched 'map(select(.type == "loss" and .count == null)) | length') == "$1" ]]
}

test_a_killed_shell_leaves_no_spool() {
    start_host host
    for shell in "${HOOKED_SHELLS[@]}"; do
        local name
        name=$(name_for "$shell")
        traced_script "$name" <<<'echo "${WEAVE_RELAY#* }" >spool; f() { kill -9 $$; }; f'
        # shellcheck disable=SC2086
        expect_run 137 '' $shell "./$name"
        await "$name/f"
        expect_at "$name/echo" .state 'done'
        expect_at "$name/f" .state unfinished
        [[ $(<spool) == /* ]]
        wait_until test ! -e "$(<spool)"
    done
}

test_a_killed_relay_harms_nothing_and_is_reported() {
    start_host host
    mkfifo gate
    traced_script job.sh <<<'echo "${WEAVE_RELAY#* }" >spool; read -r <gate; : later; echo fine'
    PCP_TRACE_BUILTIN=no ./job.sh >output &
    local job=$! relay
    wait_until has_state job.sh/read running
    relay=$(find /proc/[0-9]*/fd -lname "$(<spool)/progress" 2>/dev/null | cut -d/ -f3) || :
    kill -9 "$relay"
    wait_until is_gone "$relay"
    echo >gate
    wait "$job"
    assert_equal fine "$(<output)"
    wait_until loss_count_is 1
    [[ ! -e $(<spool) ]]
}
