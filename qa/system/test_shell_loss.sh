# shellcheck shell=bash disable=SC2016
# Every command of a busy script arrives or is counted as lost, whatever befalls the agent.

# shellcheck source=shell/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/shell/lib.sh"

test_100000_commands_arrive_once() {
    script job.sh <<<'for ((i = 0; i < 100000; i++)); do : "$i"; done'
    pmweave record -q -o archive -- ./job.sh
    pmweave dump -a archive --json >events
    assert_equal 0 "$(matching -c '"type":"loss"' events)" losses
    grep -F '"name":":"' events | grep -o '"id":"[^"]*"' >ids
    assert_equal '100000 100000' "$(wc -l <ids) $(sort -u ids | wc -l)"
}

agent_pid() {
    pgrep -P "$(<host/pmcd.pid)" pmdaweave
}

# Whether the spans that were counted and those that were lost make $1.
accounts_for() {
    (($(metric weave.hits.count | paste -sd+) + $(metric weave.lost.total) == $1))
}

test_agent_stopped_during_a_loop() {
    start_host host
    local agent
    agent=$(agent_pid)
    at_exit kill -CONT "$agent"
    # Long commands, so that the ring is sure to fill: 93 MB, where it takes 64 MiB at most.
    traced_script job.sh <<END
for ((i = 0; i < 50000; i++)); do
    ((i != 1000)) || kill -STOP $agent
    x='$(printf '%01900d' 0)'
done
END
    expect_run 0 '' ./job.sh
    kill -CONT "$agent"
    wait_until accounts_for 100002
    (($(metric weave.lost.total) > 0))
}

history_has_loop() {
    (($(recent -x 'name == ":"' | grep -c '"type":"span"') == 100000))
}

test_agent_killed_during_a_loop() {
    start_host host
    traced_script job.sh <<'END'
for ((i = 0; i < 80000; i++)); do :; done
kill -9 "$1"
for ((i = 0; i < 20000; i++)); do :; done
echo finished
END
    expect_run 0 finished ./job.sh "$(agent_pid)"
    pmweave host stop "$PWD/host"
    start_host host
    wait_until history_has_loop
}

test_a_truncated_ring_spares_a_script_with_an_exit_trap() {
    mkdir rings
    script job.sh <<'END'
trap 'echo bye' EXIT
truncate -s 0 rings/*.ring
for i in {1..1000}; do : "$i"; done
(echo fine)
END
    WEAVE_DIR=$PWD/rings expect_run 0 $'fine\nbye' unedited ./job.sh
}
