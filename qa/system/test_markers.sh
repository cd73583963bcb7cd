# shellcheck shell=bash
# libpcp_weave and pmweave ctl, with the programs of marker_cases.c.

# shellcheck source=marker_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/marker_lib.sh"

# A jq function: the name of an event's parent.
# shellcheck disable=SC2016 # for jq
PARENTS='(map(select(.id) | {(.id): .name}) | add) as $names | def parent: $names[.parent // ""] // .parent;'

test_fields_keep_their_types() {
    start
    ./cases fields
    local typed='{"int":-2147483648,"uint":7,"double":0.5,"bool":true,"str":"caf\\xe9\n",'
    typed+='"part":"abc","bytes":"00ff","null":"(null)","twice":2}'
    assert_equal "[$typed,$typed]" "$(events 'map(select(.name == "typed").fields)')"
    assert_equal '[{"b":"two"},{"a":1}]' "$(events 'map(select(.name == "either").fields)')"
    assert_equal '[[true,"kept",true],[true,"kept",true]]' \
        "$(events 'map(select(.name == "large").fields | [.cut, .small, (.text | length > 14000)])')"
    assert_equal '[{"send":"key 1","n":1},{"receive":"key 1"}]' "$(events '.[-2:] | map(.fields)')"
    local integers='{"i":-1,"caf\\xe9":18446744073709551615}{"i":1,"caf\\xe9":1}'
    assert_equal "$integers$integers" "$(recent -x 'name == "integers"' | grep -o '{"i":[^}]*}' | tr -d '\n')"
    assert_equal 2 "$(hits bare)"
    assert_equal 17 "$(metric weave.value "$EUID:depth")"
}

test_the_agent_formats_as_printf_does() {
    start
    ./cases formats >expected
    events '.[].fields.message' | diff expected -
}

test_spans_nest_under_the_traceparent() {
    start
    local trace=0af7651916cd43dd8448eb211c80319c root=b7ad6b7169203331 given
    given=$(TRACEPARENT=00-$trace-$root-03 ./cases spans)
    assert_equal "00-$trace-$(events '.[] | select(.name == "outer").id')-03" "$given"
    events "$PARENTS"' .[] | "\(.name) < \(parent) \(.status) \(.state) \(.trace[:4])"' |
        sort | diff - <(
        cat <<END
after < $root null null 0af7
first < outer 0 done 0af7
from thread < $root 6 done 0af7
in outer < outer null null 0af7
in scope < scope null null 0af7
outer < $root 3 done 0af7
remote < 00f067aa0ba902b7 null null 4bf9
scope < outer null done 0af7
second < first 0 done 0af7
to thread < outer 5 done 0af7
END
    )
    assert_equal '{"kept":2,"rows":9}' "$(events '.[] | select(.name == "outer").fields')"
}

test_a_program_nests_under_the_command_that_ran_it() {
    start
    # shellcheck disable=SC2016 # for the traced shell
    bash -c '. "$PCP_TRACE_SH"; pcp_trace on; ./cases spans; :' >/dev/null
    assert_contains "$(events "$PARENTS"' .[] | select(.name == "outer") | parent')" cases
}

test_a_fork_repeats_nothing() {
    start
    ./cases forks
    assert_equal '[1,2,2]' "$(events '[(map(select(.name == "a")) | length),
        (map(select(.name == "b")) | length, (map(.pid) | unique | length))]')"
    ./cases forks 1 # a bare system call, which runs no fork handlers
    assert_equal 4 "$(events 'map(select(.name == "b").pid) | unique | length')"
}

test_what_was_written_before_a_crash_is_kept() {
    start
    ./cases dies || assert_equal 4 $?
    kill_agent
    ./cases dies 9 || assert_equal 137 $?
    revive_agent
    assert_equal '["last","last","w unfinished","w unfinished"]' \
        "$(events 'map([.name, .state // empty] | join(" ")) | sort')"
}

test_a_span_outlasts_an_exec_but_not_its_process() {
    start
    mkfifo gate
    ./cases execs <gate &
    exec {gate}>gate
    wait_until grep -qx cat /proc/$!/comm
    settle
    assert_equal 1 "$(metric weave.hits.running "$EUID:marker:w")"
    assert_equal "" "$(ctl list --json)" "markers after the exec"
    exec {gate}>&-
    wait
    assert_equal '["unfinished"]' "$(events 'map(.state)')"
}

test_a_signal_handler_may_mark() {
    start
    local made
    made=$(./cases timer 100)
    assert_equal "$made" "$(accounted loop tick)"
    (($(hits tick) > 0))
}

test_a_signal_handler_may_jump_out_of_a_marker() {
    start
    ./cases jumps 50
    settle
    assert_equal "" "$(recent -x 'name == "none"' | matching 'no ring')"
    assert_equal 0 "$(metric weave.ring.damaged)"
}

test_the_program_sees_no_side_effect() {
    start '[rings]\nsize = 1M\n'
    assert_equal "$(WEAVE_DIR=$PWD/none ./cases effects 200000)" "$(./cases effects 200000)"
    assert_equal 400000 "$(accounted scope text)"
}

test_a_daemon_goes_on_marking() {
    start
    (cd host && WEAVE_DIR=rings ../cases daemonises) | cat
    assert_equal '["daemon"]' "$(events 'map(.name)')"
}

test_a_daemon_that_drops_root_writes_as_its_new_user() {
    need_root "to change user"
    start
    chmod 711 host
    ./cases daemonises 4201 | cat
    assert_equal '[4201]' "$(events 'map(.uid)')"
}

test_a_process_that_drops_root_later_leaves_roots_ring() {
    need_root "to change user"
    start
    chmod 711 host
    ./cases drops_root 4201
    assert_equal '["after 4201","after 4201","before 0","before 0"]' \
        "$(events 'map("\(.name) \(.uid)") | sort')"
    local made
    made=$(./cases drops_root_in_a_loop 4201)
    settle
    assert_equal "$made" $(($(hits again 0) + $(hits again 4201)))
    (($(hits again 4201) > 0))
}

test_a_process_that_can_be_root_again_shows_nobody_its_events() {
    need_root "to change user"
    start
    chmod 711 host
    ./cases stays_root 4201
    assert_equal '[0,0,0,0]' "$(events 'map(.uid)')"
}

test_a_program_that_started_before_the_agent_is_picked_up() {
    start
    pmweave host stop "$PWD/host"
    serve early
    hit early 3 >/dev/null
    start_host host
    assert_equal 3 "$(accounted db.query)"
    ctl disable db.query
    assert_equal "3 4" "$(hit early 1)"
}

test_short_threads_and_processes_leak_nothing() {
    start
    kill_agent
    ./cases threads 2500 # more than a ring has slots
    assert_equal $((1 << 20)) "$(stat -c %s "$(private_rings)")"
    revive_agent
    ./cases processes 2500
    settle
    assert_equal 5000 "$(hits short)"
    wait_until prints_nothing private_rings
    wait_until metric_is 0 weave.ring.used "$EUID"
    assert_equal 0 "$(metric weave.ring.writers "$EUID")"
}

test_a_probe_picks_and_changes_what_is_recorded() {
    start
    ./cases probes
    events '.[] | "\(.name) \(.fields // "")"' | diff - <(
        cat <<'END'
query {"ms":0,"sql":"secret"}
query.probed 
query.probed 
query {"ms":2,"redacted":true}
query.probed 
query.text {"message":"took 2","redacted":true}
query {"ms":3,"sql":"secret"}
END
    )
}

test_ctl_switches_markers_by_pattern_and_by_pid() {
    start
    serve one
    serve two
    assert_equal "${served[one]} cases db.query on ${served[one]} cases db.retry on" \
        "$(ctl list 'db.*' --pid "${served[one]}" --json |
            jq -r '"\(.pid) \(.program) \(.name) \(.mode)"' | paste -s -d ' ')"
    assert_equal "1 1" "$(hit one 1)"

    ctl disable 'db.*'
    assert_equal "1 1, 0 0" "$(hit one 5), $(hit two 5)"
    ctl enable db.retry --pid "${served[two]}"
    assert_equal "1 1, 0 5" "$(hit one 5), $(hit two 5)"
    ctl count 'db.qu?r[x-z]'
    assert_equal "1 1" "$(hit one 100)"
    assert_equal 101 "$(accounted db.query)"
    assert_equal 1 "$(events 'map(select(.name == "db.query")) | length')"
    assert_contains "$(ctl list | tr -s ' ')" " ${served[one]} $EUID cases count 100 db.query"

    kill_agent
    hit one 10 >/dev/null
    kill -KILL "${served[one]}"
    revive_agent
    assert_equal 10 "$(accounted db.query)" "hits of a program that died with no agent"
    serve three
    assert_equal "0 0" "$(hit three 1)" "a program that starts later"
    ctl enable '*'
    assert_equal "1 1" "$(hit three 1)"
    assert_equal "" "$(ctl list --json --pid "${served[one]}")"
}

test_a_user_has_only_so_many_markers_listed() {
    start
    {
        printf '#include <pcp/weave.h>\n#include <unistd.h>\nint main(void) {\n'
        printf 'if (!environ) weave_mark("m%s");\n' {1..700}
        printf 'for (int i = 0; i < 5; i++) { fork(); } pause(); }\n'
    } >many.c
    compile gcc -D_GNU_SOURCE many.c -o many
    setsid ./many &
    at_exit kill -- "-$!"
    count_listed() { ctl list --json | wc -l; }
    # shellcheck disable=SC2317 # called by wait_until
    is_full() { (($(count_listed) >= 20000)); }
    wait_until is_full
    settle
    assert_equal 20000 "$(count_listed)"
}

test_the_configuration_switches_markers() {
    start '[markers]\ndisable = db.* other\nenable = db.retry\n'
    serve one
    assert_equal "0 1" "$(hit one 1)"
    reconfigure <<<$'[markers]\ndisable = db.retry'
    settle
    assert_equal "1 1" "$(hit one 1)"

    printf '[markers]\ndisabel = x\n' >bad.conf
    assert_refused 1 "bad.conf:2" "$WEAVE_PREFIX/lib/weave/pmdaweave" -C -c bad.conf
    printf '[rings]\nsize = 1k\n' >bad.conf
    assert_refused 1 "size must be from 1M to 256M" "$WEAVE_PREFIX/lib/weave/pmdaweave" -C -c bad.conf
}

test_ctl_explains_what_it_refuses() {
    start
    assert_refused 2 "expected list, enable" ctl frobnicate
    assert_refused 2 "needs a pattern" ctl enable
    assert_refused 2 "--pid takes a process id" ctl enable x --pid me
    assert_refused 1 "process $$ has no marker that matches 'x'" ctl enable x --pid $$
    assert_refused 1 "pattern is one line" ctl enable $'x\noff 0 *'
    assert_refused 1 "" ctl enable nonesuch:nothing
    assert_refused 0 "no running program has a marker that matches 'later'" ctl disable later
    assert_refused 1 "$PWD/nowhere" pmweave ctl -h "unix:$PWD/nowhere" list
    if ((EUID == 0)); then
        chmod 711 host
        assert_refused 1 "only root or" as_user 4201 pmweave ctl -h "$WEAVE_HOST" disable '*'
        assert_refused 1 "only root or" as_user 4201 pmweave ctl -h "$WEAVE_HOST" list
    fi
}

test_a_shared_library_may_come_and_go() {
    start
    cat >plugin.c <<'END'
#include <pcp/weave.h>
void work(void) { weave_mark("plugin.work"); }
__attribute__((destructor)) static void bye(void) { weave_mark("plugin.bye"); }
END
    cat >main.c <<'END'
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void)
{
    for (int i = 0; i < 3; i++) {
        void *plugin = dlopen("./plugin.so", RTLD_NOW);
        ((void (*)(void))dlsym(plugin, "work"))();
        dlclose(plugin);
        int status = 0;
        if (fork() == 0)
            _exit(0);
        if (wait(&status) < 0 || status)
            return 1;
    }
}
END
    compile gcc -shared -fPIC plugin.c -o plugin.so
    gcc main.c -o main -ldl
    ./main
    assert_equal 6 "$(accounted plugin.work plugin.bye)"
}

test_the_header_is_clean_and_can_be_compiled_out() {
    start
    cat >all.c <<'END'
#include <pcp/weave.h>
#ifdef __cplusplus
#include <string>
template <typename T> T twice(T x) { WEAVE_SCOPE("template"); return x + x; }
inline void shared() { weave_mark("inline", WEAVE_STR("s", std::string(40, 't').c_str())); }
#endif
int main(int count, char **words)
{
    char text[WEAVE_TRACEPARENT_SIZE];
    WEAVE_SCOPE("scope");
    weave_span_t span = weave_begin("span", WEAVE_UINT("u", count), WEAVE_DOUBLE("d", count));
    weave_mark("bare");
    weave_markf("100%", "text");
    weave_markf("joined" ".name", "%s", words[0]);
    weave_send("out", "k", WEAVE_BYTES("b", words[0], 1), WEAVE_BOOL("t", count));
    weave_receive("in", "k");
    weave_value("value", count);
    weave_set_traceparent(weave_get_traceparent(text));
    weave_end(span, 0);
#ifdef __cplusplus
    try { WEAVE_SCOPE("thrown"); [] { weave_mark("lambda"); }(); throw twice(1); } catch (int) { shared(); }
#endif
}
END
    local how
    for how in "gcc -std=c11" "clang -std=c11 -O2" "g++ -std=c++17 -O2 -xc++" "clang++ -std=c++17 -xc++"; do
        # shellcheck disable=SC2086 # a command and its options
        compile $how -pedantic -Wshadow -Wconversion all.c -o all
        ./all
        # shellcheck disable=SC2086
        compile $how -pedantic -DWEAVE_DISABLE -c all.c -o none.o -Wno-unused-command-line-argument
        assert_lacks "$(nm -u none.o; objdump -h none.o)" weave
    done
    assert_equal "100% bare in inline joined.name lambda out scope span template thrown" \
        "$(events 'map(.name) | unique | join(" ")')"
    assert_equal 36 "$(events length)"
    assert_equal 0 "$(metric weave.hits.errors "$EUID:marker:thrown")"
    assert_equal '[40]' "$(events 'map(.fields.s // empty | match("t*").length) | unique')"
}

# check_header_of RELEASE
check_header_of() {
    start
    tar -xf "$SOURCE_ROOT/qa/fixtures/$1/include.tar.xz"
    compile gcc -O2 -D_GNU_SOURCE -I. -M "$SOURCE_ROOT/qa/system/marker_cases.c" >headers
    assert_contains "$(<headers)" " pcp/weave.h"
    compile gcc -O2 -D_GNU_SOURCE -I. "$SOURCE_ROOT/qa/system/marker_cases.c" -o cases -Wno-error
    ./cases forks
    serve one
    hit one 2 >/dev/null
    ctl disable db.query
    assert_equal "2 3" "$(hit one 1)"
    assert_equal 8 "$(accounted a b db.query db.retry)"
}

test_a_program_compiled_for_0_2_works_with_this_library() {
    check_header_of 0.2
}

test_a_program_compiled_for_0_3_works_with_this_library() {
    check_header_of 0.3
}

test_the_libraries_show_only_their_interface() {
    local lib=$WEAVE_PREFIX/lib
    assert_equal "" "$(nm -D --defined-only "$lib/libpcp_weave.so" | matching -Eiv ' weave_| W (prctl|mlockall)@')"
    assert_equal "" "$(nm -g --defined-only "$lib/libpcp_weave.a" | matching ' [A-Z] ' | matching -Ev ' weave_| W (prctl|mlockall)$')"
    assert_contains "$(objdump -p "$lib/libpcp_weave.so")" libpcp_weave.so.1
    assert_equal "" "$(objdump -p "$lib/libpcp_weave.so" | matching NEEDED | matching -Ev 'libc\.so|ld-linux')"
}

test_valgrind_finds_nothing_and_reads_nothing_beyond_the_ring() {
    start
    cat >busy.c <<'END'
#include <pcp/weave.h>
#include <stdlib.h>
void *kept; /* so that there is a search for leaks */
int main(void)
{
    kept = malloc(1);
    for (int n = 0; n < 100000; n++)
        weave_mark("step", WEAVE_INT("n", n));
}
END
    compile gcc busy.c -o busy
    pause_agent # so that the ring grows
    valgrind -v --leak-check=full --error-exitcode=9 --log-file=report ./busy
    resume_agent
    assert_contains "$(<report)" "Checked "
    assert_lacks "$(<report)" "due to read errors"
    settle
    assert_equal 100000 "$(hits step)"
}

test_the_manual_covers_the_header_and_its_examples_work() {
    start
    local page name examples=0
    for page in "$SOURCE_ROOT"/man/*.3 "$SOURCE_ROOT"/man/weave-preload.7; do
        # shellcheck disable=SC2016 # for awk
        awk '/^\.Ed/ { on = 0 } on { gsub(/\\e/, "\\"); print } /^\.Bd/ { getline; on = /^#(include|define)/; if (on) print }' \
            "$page" >example.c
        if grep -q 'main(' example.c; then
            compile gcc example.c -o example
            ./example >/dev/null
        else
            compile gcc -shared -fPIC example.c -o example.so
            LD_PRELOAD=$PWD/example.so sleep 0
        fi
        settle
        (($(metric weave.agent.events) > examples)) || fail "the example of $page records nothing"
        examples=$(metric weave.agent.events)
    done
    while read -r name; do
        grep -qxE "\.Nm $name( ,)?" "$SOURCE_ROOT"/man/*.3 || fail "$name has no page"
    done < <(grep -oE '^(#define|WEAVE_API_) .*\b(weave_[a-z_]*[a-z]|WEAVE_[A-Z]+)\(' \
        "$WEAVE_PREFIX/include/pcp/weave.h" | grep -oE '^[^(]*\(' | grep -oE '\w*[a-zA-Z]\($' | tr -d '(')
}
