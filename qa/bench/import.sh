# shellcheck shell=bash
# Dumping a trace.dat and a CTF trace as text, beside trace-cmd report and babeltrace2. Both traces
# are recorded here and now. pmweave also pairs and sorts what it prints; the peers do not.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=../system/traces_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/traces_lib.sh"

readonly ROUNDS=3

# timed NAME COMMAND...: adds its elapsed and CPU seconds to the file NAME.
timed() {
    local TIMEFORMAT='%R %U %S'
    { time "${@:2}" >/dev/null 2>&1; } 2>>"$1"
}

# compare_dump WHAT TRACE PEER...
compare_dump() {
    local round events
    events=$(pmweave dump --json --unsorted -a "$2" | grep -c '^{"type":"point"')
    rm -f ours theirs
    for ((round = 0; round < ROUNDS; round++)); do
        timed ours pmweave dump -a "$2"
        timed theirs "${@:3}" "$2"
    done
    figure "dump $1, $events events" s "$(cut -d' ' -f1 ours | median)" \
        "${*:3}" "$(cut -d' ' -f1 theirs | median)" at_most 1
    figure "  CPU time" s "$(awk '{ print $2 + $3 }' ours | median)" \
        "${*:3}" "$(awk '{ print $2 + $3 }' theirs | median)"
}

bench() {
    local events='syscalls/sys_enter_read syscalls/sys_exit_read syscalls/sys_enter_write
        syscalls/sys_exit_write sched/sched_switch sched/sched_process_exec'
    record_ftrace pages 65536 "$events" dd if=/dev/zero of=/dev/null bs=1 count=250000 status=none
    make_dat 6.dat 0 pages
    trace-cmd convert -i 6.dat -o 7.dat --file-version 7 --compression zstd >/dev/null 2>&1
    compare_dump 'trace.dat v6' 6.dat trace-cmd report
    compare_dump 'trace.dat v7' 7.dat trace-cmd report
    record_lttng session 32M bash -c 'for ((i = 0; i < 15000; i++)); do :; done'
    compare_dump CTF session babeltrace2
}
