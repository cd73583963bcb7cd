# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# The first cause of real jobs, as an ordinary user at both levels.

# shellcheck source=postgres_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/postgres_lib.sh"

# write_script NAME INTERPRETER LINE...
write_script() {
    printf '%s\n' "#!$2" "${@:3}" >"$1"
    chmod 755 "$1"
}

# cast NAME...: these become names of `actor`.
cast() {
    local name
    for name; do
        ln -f "$WEAVE_PREFIX/bin/actor" "$WEAVE_PREFIX/bin/$name"
    done
}

need_system_calls() {
    local -r scope=/proc/sys/kernel/yama/ptrace_scope
    [[ ! -e $scope || $(<$scope) == 0 ]] ||
        skip "Yama hides the arguments of system calls, and so their timers"
}

sh_that_fails() {
    write_script job /bin/sh "sleep $1" 'exit 9'
    "${ORDINARY[@]}" pmweave record -q -f -o run ./job || (($? == 9))
    pmweave report -a run --json >report.json
    assert_equal '["job",9]' "$(jq -c '.failures[0] | [.name, .status]' report.json)"
    expect_cause sleep sleep
}

test_a_sh_script_has_its_programs_and_status() {
    at_both_levels sh_that_fails
}

wrapper_with_a_lock() {
    write_script inner /bin/bash 'sleep 0.05'
    write_script job /bin/sh ': >asked' 'flock table ./inner'
    cast keeper
    rm -f asked held
    beside keeper lock:table touch:held await:asked "nap:$2"
    wait_until test -e held
    expect_cause flock lock holder=keeper "holder_pid=$(pgrep -P $!)" "object=$PWD/table"
    explain ./job
}

test_a_wrappers_lock_has_its_holder() {
    at_both_levels wrapper_with_a_lock
}

hot_first_stage() {
    cast hot
    explain bash -c "hot cpus:$2 emit:20 | cat | gzip >/dev/null"
    expect_cause hot cpu
    expect_also '.commands | .[0].name == "hot" and any(.name == "cat" and .doing == "pipe" or
        .name == "cat" and .doing == "starved")'
}

test_a_stage_that_only_waited_is_not_charged() {
    at_both_levels hot_first_stage
}

slow_subshell() {
    explain bash -c "(sleep $1; echo) | wc -l"
    expect_cause sleep sleep
}

test_a_pipe_leads_into_a_subshell() {
    at_both_levels slow_subshell
}

pool_of_workers() {
    explain python3 -c "import multiprocessing, time
with multiprocessing.Pool(3) as pool: pool.map(time.sleep, [0, $1, 0], 1)"
    expect_cause python3 sleep
}

test_a_pool_leads_to_its_slow_worker() {
    at_both_levels pool_of_workers
}

pool_of_threads() {
    explain python3 -c 'import concurrent.futures, sys, time
def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass
seconds = float(sys.argv[1])
with concurrent.futures.ThreadPoolExecutor() as pool:
    for task in [pool.submit(compute, 0.8 * seconds), pool.submit(time.sleep, seconds)]:
        task.result()' "$1"
    expect_cause python3 sleep
}

test_the_thread_that_ends_last_is_the_cause_whichever_is_awaited_first() {
    at_both_levels pool_of_threads
}

# Event.wait() sleeps in a futex, as Java does.
timed_wait_beside_a_busy_daemon() {
    explain python3 -c 'import hashlib, sys, threading
def compute():
    while True:
        hashlib.sha256(bytes(1 << 20))
threading.Thread(target=compute, daemon=True).start()
task = threading.Thread(target=threading.Event().wait, args=[float(sys.argv[1])])
task.start()
task.join()' "$1"
    expect_cause python3 sleep
}

test_a_thread_that_nobody_waits_for_is_no_cause() {
    need_system_calls
    at_both_levels timed_wait_beside_a_busy_daemon
}

test_the_hottest_function_is_that_of_the_thread_that_mattered() {
    use_actors exact
    cat >two.c <<'END'
#include <pthread.h>
#include <time.h>
#include <unistd.h>
volatile long sink;
void *unneeded(void *unused) { for (;;) sink++; }
void needed(void) { for (int i = 0; i < 1000000; i++) sink++; }
int main(void)
{
    struct timespec used = {0};
    for (int i = 0; i < 2; i++)
        pthread_create(&(pthread_t){0}, NULL, unneeded, NULL);
    while (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used) == 0 && used.tv_nsec < 400000000)
        needed();
}
END
    cc -pthread -o two two.c
    explain ./two
    assert_equal needed "$(jq -r 'first(.causes[] | select(.why == "cpu")).function' report.json)"
}

worker_under_a_timeout() {
    explain python3 -c 'import asyncio, sys, time
def compute(seconds):
    while time.thread_time() < seconds:
        pass
asyncio.run(asyncio.wait_for(asyncio.to_thread(compute, float(sys.argv[1])), 600))' "$1"
    expect_cause python3 cpu
    expect_also 'all(.causes[]; .why != "sleep" or .critical_ns < 2e8)'
}

test_a_timer_that_did_not_expire_is_no_cause() {
    need_system_calls
    at_both_levels worker_under_a_timeout
}

test_a_window_reaches_the_thread_that_ends_a_later_wait() {
    local start
    pmweave record -q -o run python3 -c 'import threading, time
task = threading.Thread(target=time.sleep, args=[3])
task.start()
task.join()'
    start=$(dump run -x 'name == "wait:sleep"' | jq -s 'max_by(.duration_ns).time_ns / 1e9 + 1')
    assert_equal '["sleep",500]' "$(pmweave report -a run --run last -S "@$start" -T 500msec --json |
        jq -c '.causes[0] | [.why, (.critical_ns / 1e6 | round)]')"
}

test_a_window_has_only_its_own_causes() {
    write_script job /bin/bash 'sleep 0.01' 'sleep 2' 'sleep 0.01'
    pmweave record -q -o run ./job
    local start
    start=$(dump run -x 'name == "sleep" && duration > 1s' | jq '.time_ns / 1e9 + 1')
    local -r within=(-a run -S "@$start" -T 500msec)
    assert_equal '[500,"sleep",3]' "$(pmweave report "${within[@]}" --json | jq -c '.causes |
        [(map(.critical_ns) | add / 1e6 | round), .[0].name, .[0].line]')"
    assert_contains "$(pmweave report "${within[@]}")" 'Of its 500ms inside the window:'
    assert_contains "$(pmweave "${within[@]}" -c 'pane causes' --screenshot 120x30)" '500ms of it inside'
}

sleep_beside_a_writer() {
    beside actor sync:data
    explain sh -c "sleep $1; :"
    dismiss $!
    expect_cause sleep sleep
    expect_also '.commands | any(.name == "sleep" and .doing == "sleep")'
}

test_a_sleep_is_no_wait_for_a_neighbours_disk() {
    at_both_levels sleep_beside_a_writer
}

curls_under_xargs() {
    prepare_import
    echo "$1" >serve.nap
    seq -f "http://127.0.0.1:$(<port)/%g" 3 >addresses
    explain xargs -a addresses -n1 -P2 curl -s --noproxy '*' -o /dev/null
    expect_cause curl socket "object=127.0.0.1:$(<port)" holder=serve
}

test_xargs_leads_to_curl_and_its_peer() {
    at_both_levels curls_under_xargs
}

shared_cpu() {
    local pin=(taskset -c "$(cut -d ' ' -f 39 /proc/self/stat)")
    cast rival loop
    beside "${pin[@]}" sh -c 'for n in 1 2 3 4; do rival cpu:60000 & done; wait'
    explain "${pin[@]}" loop "cpu:$(($2 / 4))"
    dismiss $!
    expect_cause loop starved holder=rival
    expect_also '.commands[0].doing == "starved"'
}

test_a_loop_that_shares_its_cpu_is_starved() {
    at_level sampled shared_cpu
}

chain_of_execs() {
    write_script a.sh /bin/bash 'exec ./b.sh'
    write_script b.sh /bin/bash 'exec ./c.sh'
    write_script c.sh /bin/bash "sleep $1" :
    explain ./a.sh
    expect_cause sleep sleep line=2
    expect_also '.causes[] | select(.why == "sleep").callers | map(.name) == ["c.sh", "b.sh"]'
}

test_a_chain_of_shims_leads_to_its_program() {
    at_both_levels chain_of_execs
}

test_a_command_that_replaces_its_shell_lasts_to_its_end() {
    local level
    for level in sampled exact; do
        use_actors "$level"
        explain bash -c 'sleep 0.06'
        assert_equal true "$(jq '[.causes[].critical_ns] | add >= 60e6' report.json)"
        assert_equal '[0,true]' "$(dump run | jq -c 'select(.type == "span" and (.parent | not)) |
            [.status, .duration_ns >= 60e6]')"
    done
}

recipes_in_bash() {
    cast first second beside
    printf '%s\n' 'SHELL = /bin/bash' 'all: early late' $'\t'"second nap:$2; :" \
        'early:' $'\t'"beside nap:$(($2 / 8)); :" 'late:' $'\t'"first nap:$(($2 * 2 / 3)); :" >Makefile
    explain make -j2
    expect_cause second sleep
    expect_also '.causes | map(select(.why == "sleep").name) == ["second", "first"]'
}

test_the_path_covers_each_recipe_that_held_up_a_build() {
    at_both_levels recipes_in_bash
}

called_twice() {
    cast quick slow
    write_script job /bin/bash 'run() { "$@"; }' 'run quick nap:20' "run slow nap:$2"
    explain ./job
    expect_cause slow sleep line=2
    expect_also '.causes[] | select(.name == "slow" and .why == "sleep").callers[0].line == 4'
}

test_a_wrapper_function_gives_the_slow_calls_line() {
    at_both_levels called_twice
}

wrapped_computation() {
    cast hot
    explain --preload io bash -c "hot cpu:$2 emit:1; :"
    expect_cause hot cpu
    expect_also '.commands | any(.name == "hot" and .cpu > 0)'
}

test_preloading_keeps_a_commands_cpu_figure() {
    at_level exact wrapped_computation
}

# Two sources of that many lines, and one that is four times as long.
write_sources() {
    local name
    for name in one:1 slow:4 two:1; do
        { echo "int ${name%:*}(int n) {" &&
            seq -f 'if (n %% %.0f) n = n * n + 1;' 2 $((${name#*:} * $1)) &&
            echo 'return n; }'; } >"${name%:*}.c"
    done
    echo 'int main(void) { return 0; }' >main.c
    rm -rf out
    expect_cause cc1 cpu
    expect_also '.causes | map(select(.name == "cc1" and .why == "cpu"))[0].command | test("slow.c")'
}

configure_and_make() {
    write_sources "$2"
    printf '%s\n' 'AC_INIT([small], [1])' AC_PROG_CC 'AC_CONFIG_FILES([Makefile])' AC_OUTPUT \
        >configure.ac
    printf '%s\n' 'VPATH = @srcdir@' 'CFLAGS = -O0' 'main: main.o one.o slow.o two.o' >Makefile.in
    autoconf
    explain sh -c 'mkdir out && cd out && ../configure && make -j2'
}

test_configure_and_make_lead_to_the_slow_source() {
    at_level exact configure_and_make
}

cmake_build() {
    write_sources "$2"
    printf '%s\n' 'cmake_minimum_required(VERSION 3.10)' 'project(small C)' \
        'add_executable(main main.c one.c slow.c two.c)' >CMakeLists.txt
    explain sh -c 'cmake -DCMAKE_C_COMPILER_FORCED=yes -B out && cmake --build out -j 2'
}

test_cmake_leads_to_the_slow_source() {
    at_level sampled cmake_build
}

bats_suite() {
    printf '%s\n' '@test "quick" { run true; }' "@test \"slow\" { run sleep $1; }" \
        '@test "last" { run true; }' >suite.bats
    explain bats suite.bats
    expect_cause sleep sleep
    expect_also '.causes | map(select(.why == "sleep"))[0].callers | any(.name == "test_slow")'
}

test_bats_leads_to_the_slow_test() {
    at_level sampled bats_suite
    assert_contains "$(pmweave report -a run --top 1000 | matching 'sleep slept')" ':2 in test_slow)'
}

row_lock() {
    plant_in_import row_lock "$1"
    expect_also '.causes[] | select(.line == 11 and .why == "socket").log |
        any(.message | test("still waiting for ShareLock"))'
}

# The benchmark plants all nine.
test_a_row_lock_has_its_peer_and_the_servers_log() {
    use_actors sampled
    start_postgres
    prepare_import
    until_right row_lock
}

random_job() {
    mkdir -m 777 "$SEED.$2"
    cd "$SEED.$2" || exit
    play_random_job "$SEED" "$2"
    cp planted report.json ..
    cd ..
}

test_random_jobs_without_perf() {
    use_actors sampled
    for SEED in 1 4 6; do
        until_right random_job
    done
}

test_random_jobs_with_perf() {
    use_actors exact
    for SEED in 19 23 27; do
        until_right random_job
    done
}

is_stuck_on_the_lock() {
    pmweave report -h "$WEAVE_HOST" --json >report.json && is_as_planted
}

test_a_live_run_is_explained_while_it_is_stuck() {
    use_actors sampled
    start_ordinary_host
    cast keeper hot
    beside keeper lock:table touch:held nap:300000
    wait_until test -e held
    write_script job /bin/bash '. "$PCP_TRACE_SH"; pcp_trace on' 'hot "$1" | cat'
    "${ORDINARY[@]}" ./job cpu:300
    beside ./job lock:table
    expect_cause hot lock holder=keeper line=3 "object=$PWD/table"
    wait_until is_stuck_on_the_lock
}

test_a_running_wait_leads_to_its_job() {
    use_actors sampled
    start_ordinary_host
    beside bash -c '. "$PCP_TRACE_SH"; pcp_trace on; nap() { sleep 300; }; nap & wait'
    wait_until first_live_cause_is sleep
}

first_live_cause_is() {
    [[ $(pmweave report -h "$WEAVE_HOST" --json 2>/dev/null | jq -r '.causes[0].why') == "$1" ]]
}
