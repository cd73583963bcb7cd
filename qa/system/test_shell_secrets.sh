# shellcheck shell=bash disable=SC2016
# No secret and no value of a variable reaches a record.

# shellcheck source=shell/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/shell/lib.sh"

# expect_no_secret WORD: it is in no record, no instance name and no file of the host's.
expect_no_secret() {
    assert_lacks "$(<events.json)" "$1"
    assert_lacks "$(pminfo -h "$WEAVE_HOST" -f weave.hits.count weave.value)" "$1"
    assert_equal '' "$(matching -rlaF -D skip "$1" host)" "the host's files that have $1"
}

test_secrets_reach_no_record() {
    start_host host
    mkdir bin && script bin/curl <<<''
    traced_script job.sh <<'END'
curl -H "Auth: $TOKEN"
PASSWORD=hunter2
curl https://me:hunter2@example.invalid/ | (API_KEY='hunter2 too' curl)
SECRET=$(echo hunter2 | base64)
pcp_trace mark login token="$TOKEN" user=me
PCP_TRACE_MASK='hunter[0-9]'
bash -c 'curl hunter2'
END
    PATH=$PWD/bin:$PATH TOKEN=hunter2 ./job.sh
    await job.sh
    expect_no_secret hunter2
    expect_at job.sh/curl .fields.command 'curl -H "Auth: $TOKEN"'
    expect_at job.sh/PASSWORD= .fields.command 'PASSWORD=***'
    expect_at job.sh/login '.fields | [.token, .user]' '["***","me"]'
    expect_at job.sh/bash/bash/curl .fields.command 'curl ***'
}

stand_ins() {
    mkdir bin
    for name; do
        script "bin/$name" /bin/sh <<<''
    done
    PATH=$PWD/bin:$PATH
}

# in_each_shell COMMAND [SHELL]...: runs job.sh in each shell with a host of its own, and then COMMAND.
in_each_shell() {
    local shell
    for shell in bash 'env PCP_TRACE_BUILTIN=no '{bash,zsh} "${@:2}"; do
        start_host host
        # shellcheck disable=SC2086
        $shell job.sh </dev/null &>output || :
        await job.sh/finished
        "$1" "$shell"
        pmweave host stop "$PWD/host" && rm -rf host made*.sh
    done
}

nothing_planted_is_recorded() {
    assert_equal '' "$(events '[tojson | scan("Zq[a-z]*[0-9]*")] | unique | join(" ")')" "$1"
    expect_no_secret Zqvalue
    (($(events 'map(select(.name == "tool")) | length') >= 20))
}

test_planted_secrets_in_each_shell() {
    stand_ins tool finished psql keytool gpg az mysql{,dump,admin} curl mongosh redis-cli sqlcmd sqlplus \
        rabbitmqctl mosquitto_pub ldap{search,passwd} smbclient ssh{,pass,-keygen} htpasswd ipmitool \
        snmpwalk vault aws npm kubectl lftp openssl zip 7z chpasswd docker sudo
    cat "$SOURCE_ROOT/qa/system/shell/secrets.txt" - <<<finished | traced_script job.sh
    V=Zqvalue in_each_shell nothing_planted_is_recorded zsh
}

own_text_is_recorded() {
    assert_equal '["tool from a library","tool in a function","tool in a string \"$1\"","tool literal eval","tool piped"]' \
        "$(events 'map(select(.name == "tool") | .fields.command) | sort')" "$1"
    assert_equal '["echo plain words"]' "$(events 'map(select(.name == "echo") | .fields.command)')" "$1"
    assert_equal 1 "$(events 'map(select(.name == "finished" and .fields.command == "PGPASSWORD= ***")) | length')" "$1"
}

test_a_scripts_own_text_is_kept_in_each_shell() {
    stand_ins tool finished
    mkdir elsewhere
    echo 'g() { tool from a library; }' >lib.sh
    traced_script job.sh <<'END'
. ./lib.sh
f() { tool in a function; }
eval "x=$HOME"
cd elsewhere
f; g
echo plain words | tool piped
eval 'tool literal eval'
xargs bash -c 'tool in a string "$1"; :' _ <<<"$HOME"
PGPASSWORD= finished
END
    in_each_shell own_text_is_recorded
}

test_values_from_before_tracing_began_reach_no_record() {
    start_host host
    script job.sh <<'END'
trap ": $VALUE" EXIT
. "$PCP_TRACE_SH"; pcp_trace on
END
    VALUE=hunter2 ./job.sh
    for shell in bash 'env PCP_TRACE_BUILTIN=no bash' zsh; do
        $shell -c '. "$PCP_TRACE_SH"; f() { true hunter2; }; pcp_trace on; f; :' hunter2
        $shell -s hunter2 <<<'. "$PCP_TRACE_SH"; pcp_trace on; true hunter2'
    done
    await zsh/true
    expect_no_secret hunter2
}

test_values_in_strings_that_are_run_reach_no_record() {
    start_host host
    traced_script job.sh <<'END'
f() { : from the file; }
eval ": $VALUE; (: $VALUE); x=\$(: $VALUE); : $VALUE | f $VALUE; eval ': $VALUE'"
eval ': literal'
bash -c ": $VALUE; g() { : $VALUE; }; g; bash -c ': $VALUE'"
bash <<INPUT
: '$VALUE'
INPUT
trap ": $VALUE; f $VALUE" EXIT
END
    VALUE=hunter2 ./job.sh
    await job.sh
    expect_at job.sh/eval/: .fields.command ': *** : literal'
    expect_at job.sh/eval/pipeline/f/: .fields.command ': from the file'
    expect_at job.sh/f/: .fields.command ': from the file'
    expect_no_secret hunter2
}

test_substitutions_in_a_child_keep_their_secrets() {
    start_host host
    traced_script job.sh <<'END'
PASSWORD=$(echo hunter2) /bin/true | cat
: --token "$(echo hunter2)" &
eval ": \$(: $VALUE) | cat; cat <<<\$(: $VALUE)"
pcp_trace mark login token=$(echo hunter2)
for word in $(echo shown); do wait; done
END
    VALUE=hunter2 ./job.sh
    await job.sh
    expect_no_secret hunter2
    expect_at job.sh/substitution/echo .fields.command 'echo *** echo shown'
}

test_every_way_to_run_a_string_keeps_its_values() {
    start_host host
    echo ': from the file' >lib.sh
    traced_script job.sh <<'END'
\eval ": $VALUE"
run=eval; $run ": $VALUE"
command -p eval ": $VALUE"
builtin command eval ": $VALUE"
mapfile -c 1 -C ": $VALUE" <<<line
. /dev/stdin <<<": $VALUE"
. <(echo ": $VALUE")
. "$PWD/lib.sh"
leave() { exit; }
trap leave USR1
command -p \trap ": $VALUE" EXIT
kill -USR1 $$
END
    VALUE=hunter2 ./job.sh
    await job.sh
    expect_no_secret hunter2
    expect_at job.sh/lib.sh/: .fields.command ': from the file'
}

test_hooked_shells_keep_secrets_on_the_same_line() {
    start_host host
    traced_script job.sh <<'END'
\eval ": $VALUE"
builtin eval ": $VALUE"
pcp_trace mark login token=$(echo hunter2)
: after
END
    for shell in bash zsh; do
        VALUE=hunter2 PCP_TRACE_BUILTIN=no "$shell" job.sh
    done
    await job.sh
    expect_no_secret hunter2
    expect_at job.sh/: 'select(.fields.line == 6) | .fields.command' ': after : after'
}

test_unforked_substitutions_keep_their_secrets() {
    need_unforked_substitutions
    start_host host
    traced_script job.sh <<'END'
PASSWORD=${ echo hunter2; }$(echo hunter2)
TOKEN=${| : one; REPLY=hunter2; }
eval ": \${ : $VALUE; }"
: after
END
    for builtin in yes no; do
        VALUE=hunter2 PCP_TRACE_BUILTIN=$builtin ./job.sh
    done
    await job.sh
    expect_no_secret hunter2
    assert_equal 2 "$(fetched 'map(select(.fields.command == ": after")) | length')"
}

test_a_bad_mask_withholds_arguments() {
    start_host host
    traced_script job.sh <<<': hunter2; : again'
    assert_contains "$(PCP_TRACE_MASK='(' ./job.sh 2>&1)" 'PCP_TRACE_MASK: Unmatched'
    await job.sh
    expect_no_secret hunter2
}

test_expanded_arguments_on_request() {
    start_host host
    traced_script job.sh <<'END'
f() { /bin/true "$1" --password=$2; }
x='a b'
f "$x" plain
PCP_TRACE_EXPAND=1
f "$x" "$OTHER" | cat
f "$x"
END
    OTHER=hunter2 ./job.sh
    await job.sh
    expect_at job.sh/f .fields.arguments "null f 'a b'"
    expect_at job.sh/pipeline/f/true .fields.arguments "true 'a b' --password=***"
}

test_the_string_that_record_is_given_keeps_its_text() {
    VALUE=hunter2 pmweave record -q -o archive -- bash -c 'echo ": $VALUE" >made.sh; bash made.sh; true own'
    assert_equal '[": ***","true own"]' "$(pmweave dump -a archive --json |
        jq -cs 'map(select(.name == ":" or .name == "true").fields.command) | sort')"
}

test_a_substitution_that_outlives_its_command_keeps_its_secret() {
    start_host host
    mkfifo gate
    traced_script job.sh <<'END'
true --password-file <({ test hunter2; :; } <gate)
for i in {1..20}; do :; done
: >gate
END
    for shell in bash zsh; do
        PCP_TRACE_BUILTIN=no "$shell" job.sh
    done
    wait_until both_substitutions_ran
    expect_no_secret hunter2
}

both_substitutions_ran() {
    fetch_events
    [[ $(events 'map(select(.name == "test")) | length') == 2 ]]
}
