# shellcheck shell=bash disable=SC2016
# One trace through a real sshd and a real sudo, each in namespaces of the test's own.

# shellcheck source=shell/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/shell/lib.sh"

# An sshd on the loopback of a new network namespace. Its sessions use the current host.
start_sshd() {
    need_root "for a network namespace"
    unshare -nm true || skip "cannot make namespaces"
    ssh-keygen -q -t ed25519 -N '' -f host_key
    ssh-keygen -q -t ed25519 -N '' -f user_key
    mkdir home
    cat >sshd_config <<END
ListenAddress 127.0.0.1
HostKey $PWD/host_key
AuthorizedKeysFile $PWD/user_key.pub
StrictModes no
PidFile none
AcceptEnv $1
SetEnv WEAVE_DIR=$WEAVE_DIR WEAVE_TEST=$WEAVE_TEST HOME=$PWD/home
END
    cat >ssh_config <<END
Host far
HostName 127.0.0.1
IdentityFile $PWD/user_key
UserKnownHostsFile $PWD/known_hosts
BatchMode yes
END
    echo "127.0.0.1 $(<host_key.pub)" >known_hosts
    # Its own /run, and an account that may log in whatever the machine says of root's.
    printf '%s\n' "root:*:0:0::$PWD/home:/bin/bash" 'sshd:*:990:65534::/run/sshd:/bin/false' >accounts
    background unshare -nm sh -c 'ip link set lo up && mount -t tmpfs none /run && mkdir -m 755 /run/sshd &&
        mount --bind accounts /etc/passwd && exec "$0" -D -E sshd.log -f "$PWD/sshd_config"' "$(command -v sshd)"
    sshd=$!
    wait_until grep -qs 'Server listening' sshd.log
}

beside_sshd() {
    nsenter -n -t "$sshd" "$@"
}

test_ssh_makes_the_remote_script_a_child() {
    start_host far
    start_sshd NOTHING
    start_host near
    script remote.sh <<<'printf "<%s>" "$@"; sleep 0.2; exit 3'
    traced_script job.sh <<'END'
pcp_trace ssh -F ssh_config -oConnectTimeout=60 far -T -- "$PWD/remote.sh" "'a b'" c
END
    expect_run 3 '<a b><c>' beside_sshd ./job.sh
    await job.sh
    local call
    call=$(at job.sh/ssh '[.trace, .id]')
    expect_at job.sh/ssh .status 3
    use_host far
    await remote.sh
    expect_at remote.sh '[.trace, .parent]' "$call"
    expect_at remote.sh/printf '[.host, .status]' '["far",0]'
    assert_equal '["far"]' "$(pmweave report -h "$(address_of near)" -h "$WEAVE_HOST" --json --top 100 |
        jq -c '.causes | map(select(.name == "sleep").host) | unique')" "the hosts of that cause"
}

test_ssh_from_other_shells_and_in_the_background() {
    start_host host
    start_sshd TRACEPARENT
    traced_script remote.sh <<<': far away'
    sed -i "s|\$PCP_TRACE_SH|$PCP_TRACE_SH|" remote.sh
    traced_script dash.sh /bin/dash <<<'pcp_trace begin call; pcp_trace ssh -F ssh_config far "$PWD/remote.sh"; pcp_trace end'
    traced_script zsh.sh /usr/bin/zsh <<<'pcp_trace ssh -F ssh_config far "$PWD/remote.sh"'
    traced_script background.sh <<<'pcp_trace ssh -F ssh_config far "$PWD/remote.sh" & wait'
    traced_script input.sh <<<'pcp_trace ssh -T -F ssh_config far <<<"$PWD/remote.sh" >/dev/null'
    for name in dash zsh background input; do
        beside_sshd "./$name.sh"
    done
    await input.sh
    assert_equal 'call/remote.sh/: zsh.sh/ssh/remote.sh/: background.sh/ssh/remote.sh/: input.sh/ssh/remote.sh/:' \
        "$(fetched 'map(select(.name == ":").path) | join(" ")')"
}

test_ssh_without_an_agent_is_plain_ssh() {
    mkdir bin && script bin/ssh <<<'printf "<%s>" "$@"'
    PCP_TRACE_SH=$WEAVE_PREFIX/lib/weave/pcp.sh WEAVE_DIR=$PWD/missing PATH=$PWD/bin:$PATH \
        expect_run 0 '<-p><2><far><a b>' bash -c '. "$PCP_TRACE_SH"; pcp_trace on; pcp_trace ssh -p 2 far "a b"'
}

test_sudo_makes_the_script_a_child() {
    need_root "to give sudo rules of its own"
    unshare -nm true || skip "cannot make namespaces"
    start_host host
    chmod 711 host
    printf '%s\n' 'Defaults env_reset, !fqdn, !syslog, !pam_session, !pam_acct_mgmt' 'root ALL=(ALL) NOPASSWD: ALL' >sudoers
    chmod 440 sudoers
    script other.sh <<<'echo "$EUID $1"; exit 4'
    traced_script job.sh <<<'pcp_trace sudo -n -u nobody -- ./other.sh "a b" 2>/dev/null'
    expect_run 4 "$(id -u nobody) a b" unshare -nm sh -c \
        'mount --bind sudoers /etc/sudoers && mount -t tmpfs none /run && exec ./job.sh'
    await job.sh
    expect_at job.sh/sudo/other.sh '[.status, .fields.kind]' '[4,"script"]'
    expect_at job.sh/sudo/other.sh/echo .status 0
}
