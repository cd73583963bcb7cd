# shellcheck shell=bash disable=SC2119 # recent needs no arguments
# pmweave host, and the command line that all subcommands share.

# shellcheck source=feed.sh
. "$(dirname "${BASH_SOURCE[0]}")/feed.sh"

listeners_of() {
    ss -Htlnp | grep -F "pid=$(<"$1/pmcd.pid")," | awk '{ print $4 }' || true
}

test_starts_serves_and_stops() {
    start_host web1
    assert_equal 700 "$(stat -c %a web1)"
    assert_equal web1 "$(metric pmcd.hostname)"
    assert_equal "$(getconf _NPROCESSORS_CONF)" "$(metric hinv.ncpu)"
    assert_contains "$(pminfo -h "$WEAVE_HOST" -t weave.events)" "every event"
    assert_equal "" "$(listeners_of web1)" "TCP ports"
    [[ -d $WEAVE_DIR && -f $PCP_TRACE_SH ]]
    assert_refused 1 "already running" pmweave host start web1

    local pmcd agent
    pmcd=$(<web1/pmcd.pid) agent=$(metric weave.agent.pid)
    pmweave host stop web1
    is_gone "$pmcd"
    is_gone "$agent"
    assert_refused 0 "no host is running" pmweave host env web1
    pmweave host stop web1
}

test_listens_on_loopback_only() {
    local port
    port=$(free_port)
    start_host a --port "$port"
    assert_equal "127.0.0.1:$port" "$(listeners_of a)"
    assert_contains "$(pminfo -h "127.0.0.1:$port" -f pmcd.hostname)" '"a"'
    assert_refused 1 "cannot listen on port $port" pmweave host start b --port "$port"
}

test_any_directory_name_will_do() {
    local name alias
    # shellcheck disable=SC2016 # the dollar is part of the name
    for name in "$(printf 'long%.0s' {1..50})/host" $'it\'s "a:b?c,d" $(x) #%s\n備份'; do
        at_exit pmweave host stop "$PWD/$name"
        pmweave host start "$name"
        use_host "$name"
        marks m 1 2
        assert_equal "1 2" "$(recent | numbers m)"
        metric_is 2 weave.hits.count "$EUID:shell:m"
        alias=${WEAVE_HOST#unix:}
        pmweave host stop "$name"
        [[ ! -e ${alias%/host/*} ]]
    done
}

test_an_ordinary_user_writes_only_there() {
    need_root "to be another user"
    install -d -o 54321 home
    touch before
    at_exit pmweave host stop "$PWD/home/h"
    as_user 54321 pmweave host start home/h
    use_host home/h
    assert_contains "$(as_user 54321 pminfo -h "$WEAVE_HOST" -f disk.dev.read mem.physmem)" value
    assert_refused 1 "closed to you" as_user 54322 pmweave host env home/h
    assert_refused 1 "permission denied" as_user 54322 pmweave dump -h "$WEAVE_HOST"
    assert_refused 1 "another user's" pmweave host start home
    as_user 54321 pmweave host stop home/h
    assert_equal "" "$(find /etc /var /run -ignore_readdir_race -xdev -uid 54321 2>/dev/null || (($? == 1)))"
}

test_root_leaves_pcps_own_files_alone() {
    need_root "which could write there"
    unshare -m true || skip "needs a mount namespace"
    # shellcheck disable=SC2016 # for the inner shell to expand
    unshare -m bash -ec 'for d in /etc/pcp /var/lib/pcp /var/log/pcp /run/pcp; do
            [ ! -d $d ] || { mount --bind $d $d; mount -o remount,bind,ro $d; }
        done
        trap "pmweave host stop h" EXIT
        pmweave host start h; eval "$(pmweave host env h)"
        pminfo -h "$WEAVE_HOST" -f disk network filesys >/dev/null
        pmweave record -q -o job true'
    assert_lacks "$(cat h/log/*)" "Read-only"
}

agent_is_not() {
    local agent
    agent=$(metric weave.agent.pid 2>/dev/null)
    [[ -n $agent && $agent != "$1" ]]
}

test_a_killed_agent_or_pmcd_comes_back() {
    local agent round
    start_host h
    marks m 1 1
    for round in 2 3; do
        agent=$(metric weave.agent.pid)
        kill -KILL "$agent"
        wait_until is_gone "$agent"
        marks m "$round" "$round"
        signal_pmcd HUP h
        wait_until agent_is_not "$agent"
    done
    agent=$(metric weave.agent.pid)
    signal_pmcd KILL h
    wait_until is_gone "$agent"
    start_host h
    assert_equal "1 2 3" "$(recent | numbers m)"
}

test_a_stopped_agent_is_ended_too() {
    local agent
    start_host h
    agent=$(metric weave.agent.pid)
    kill -STOP "$agent"
    pmweave host stop h
    is_gone "$agent"
}

test_the_configuration_is_checked_and_kept() {
    printf '[agent]\nmemory = plenty\n' >bad.conf
    assert_refused 1 "bad.conf:2" pmweave host start h --config bad.conf
    assert_refused 1 "cannot read none.conf" pmweave host start h --config none.conf
    [[ ! -e h/pmcd.pid ]]

    start_host h --config <(printf '[agent]\nmemory = 32M\n')
    metric_is $((32 << 20)) weave.agent.memory.limit
    pmweave host stop h
    start_host h
    metric_is $((32 << 20)) weave.agent.memory.limit
    pmweave host stop h

    host_with h '[subscription one]'
    assert_contains "$(<h/weave.conf.old)" 32M
    echo '[subscription two]' >h.conf
    pmstore -h "$WEAVE_HOST" weave.control.reload 1
    wait_until metric_is 1 weave.agent.reloads
}

test_wrong_calls_get_one_line() {
    mkdir -m 1777 open
    at_exit pmweave host stop "$PWD/open"
    assert_refused 1 "anyone can write" pmweave host start open
    echo '[no such section]' >unknown.conf
    at_exit pmweave host stop "$PWD/unwaited"
    assert_refused 1 unknown.conf env --ignore-signal=CHLD pmweave host start unwaited --config unknown.conf
    assert_refused 2 "start, stop or env" pmweave host
    assert_refused 2 "one directory" pmweave host start
    assert_refused 2 "--port takes a number" pmweave host start h --port 70000
    assert_refused 2 "one word" pmweave host start h --name 'a b'
    assert_refused 2 "goes with start" pmweave host stop h --port 1
    assert_refused 1 "pmweave host start" pmweave host env nowhere
    assert_refused 1 "not a private host" pmweave host stop .
    assert_refused 2 "unknown subcommand 'dmup'" pmweave dmup
    assert_refused 2 "unknown option '--jsno'" pmweave dump --jsno
    assert_refused 2 "unknown option '-Q'" pmweave dump -Q
    assert_refused 2 "-a needs a value" pmweave dump -a
    assert_refused 2 "--json takes no value" pmweave dump --json=1
    assert_refused 2 "column" pmweave dump -x 'name =='
    assert_refused 2 "not an interval" pmweave dump -t often
    assert_refused 2 "unknown time zone" pmweave dump -Z Mars/Olympus
    assert_refused 2 "not both" pmweave dump -h a -a b
    assert_refused 2 'unknown option' pmweave dump $'--\e[2J\n'
}

test_every_subcommand_explains_itself() {
    local name help
    for name in $(pmweave --help | sed -n '/^Subcommands/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
        help=$(pmweave "$name" --help)
        assert_contains "$help" "Usage: pmweave $name"
        assert_equal "$help" "$(pmweave "$name" '-?')"
    done
    assert_contains "$(pmweave '-?')" record
    assert_contains "$(pmweave --version)" "pmweave "
}
