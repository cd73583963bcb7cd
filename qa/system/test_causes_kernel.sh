# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# Causes from the kernel's own account of the job's threads.

# shellcheck source=causes_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/causes_lib.sh"
# shellcheck source=kernel_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/kernel_lib.sh"

as_root_with_tracefs() {
    need_tracefs
    cp "$WEAVE_BUILD/actor" "$WEAVE_PREFIX/bin"
    ORDINARY=(env)
    PIN=(taskset -c "$(cut -d ' ' -f 39 /proc/self/stat)")
}

mostly_runnable() {
    beside "${PIN[@]}" actor cpu:60000
    explain -k spans:thread "${PIN[@]}" nice -n 10 actor "cpu:$(($2 / 10))"
    dismiss $!
    expect_cause actor starved evidence=exact
    expect_also '.commands | any(.name == "actor" and .doing == "starved")'
}

test_a_runnable_thread_is_starved() {
    as_root_with_tracefs
    until_right mostly_runnable
}

echo_into_sleep() {
    explain -k spans:thread -k spans:process bash -c "echo x | sleep $1"
    expect_cause sleep sleep evidence=exact
    expect_also "[.lines[0], (.commands[] | select(.name == \"sleep\"))] |
        all(.blocked_ns > $2 * 9e5 and .doing == \"sleep\")"
}

test_every_table_has_a_pipelines_states() {
    as_root_with_tracefs
    until_right echo_into_sleep
}

# Only the kernel tells of these processes. The timer goes off while `busy` has the CPU.
sleeper_beside_a_loop() {
    ln -f "$WEAVE_PREFIX/bin/actor" busy
    explain --no-processes -k spans:thread -k spans:process -k sched:sched_waking "${PIN[@]}" \
        dash -c "./busy cpu:60000 & (sleep $1; echo) | cat; kill \$!"
    expect_cause sleep sleep
    expect_also '.causes | all(.name != "busy" and .holder != "busy")'
}

test_a_timer_wakes_a_sleeper_whoever_has_the_cpu() {
    as_root_with_tracefs
    until_right sleeper_beside_a_loop
}
