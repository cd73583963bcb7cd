# shellcheck shell=bash
# Finds what a test has left running.

# Daemons leave the session, so a test's processes are known by a mark in their environment.
processes_of() {
    local file
    # shellcheck disable=SC2013 # the names have no blanks
    for file in $(grep -lsaxzF "WEAVE_TEST=$1" /proc/[0-9]*/environ); do
        echo "${file//[!0-9]/}"
    done
}

# Gives what is on its way out five seconds to go; prints and kills the rest.
reap() {
    local scratch=$1 tries pids
    for ((tries = 0; tries < 100; tries++)); do
        mapfile -t pids < <(processes_of "$scratch")
        ((${#pids[@]})) || return 0
        sleep 0.05
    done
    echo "processes left behind:"
    ps -o pid,args -p "${pids[*]}"
    kill -KILL "${pids[@]}"
    return 1
}
