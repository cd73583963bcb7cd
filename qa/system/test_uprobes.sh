# shellcheck shell=bash
# Uprobes and USDT probes. A probe costs every process that runs its file, so each file is a copy.
# shellcheck disable=SC2016 # jq and inner shells have variables of their own

# shellcheck source=example_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/example_lib.sh"
# shellcheck source=kernel_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/kernel_lib.sh"

test_a_uprobe_makes_nested_spans_with_arguments() {
    need_uprobes
    local fetch='$stack'
    [[ $(uname -m) == x86_64 ]] && fetch=%di
    [[ $(uname -m) == aarch64 ]] && fetch=%x0
    cp "$LOAD" 'my program'
    record -k "uprobe:my program:probed_sum(n=$fetch:s64)" -- './my program' recurse 3
    assert_equal 6 "$(<output)"
    assert_equal '[[3,6],[2,3],[1,1],[0,0]]' \
        "$(query 'named("uprobe:probed_sum") | sort_by(start) | map(.fields | [.n, .ret])')"
    assert_equal true \
        "$(query 'named("uprobe:probed_sum") | sort_by(start) | map(.id)[:-1] == map(.parent)[1:]')"
    assert_equal '["cpu","n","process"]' "$(query 'named("uprobe:enter_probed_sum")[0].fields | keys')"
    pmweave report -a archive -x 'name == "uprobe:probed_sum"' >text
    grep -qE '^ +[^ ]+ +[^ ]+ +4 .* uprobe:probed_sum$' text

    assert_refused 1 'did you mean probed_sum?' pmweave record -o a -k 'uprobe:my program:probed_sun' -- true
    assert_refused 1 'its mangled name' pmweave record -o a -k 'uprobe:my program:app::work' -- true
    assert_refused 1 'No such file' pmweave record -o a -k uprobe:absent:main -- true
    assert_refused 1 'not an ELF' pmweave record -o a -k uprobe:output:main -- true
    assert_refused 1 'or its arguments' pmweave record -o a -k 'uprobe:my program:main(n=%no)' -- true
    assert_refused 1 'expected uprobe:FILE:FUNCTION' pmweave record -o a -k uprobe:/bin/true -- true
}

test_a_uprobe_does_not_break_an_exception() {
    need_uprobes
    g++ -o thrower -x c++ - <<<'extern "C" void fail() { throw 1; }
        int main() { try { fail(); } catch (int) { return 0; } return 1; }'
    assert_contains "$(pmweave record --no-processes -o archive -k uprobe:thrower:fail -- ./thrower 2>&1 ||
        echo crashed)" 'can crash a C++ program'
    pmweave dump -a archive --json >events
    assert_equal '["uprobe:enter_fail"]' "$(query 'map(.name)')"
    record -k uprobe:thrower:fail -- ./thrower
}

# offset_of FILE FUNCTION N: where in the file the function's Nth instruction is.
offset_of() {
    local address
    address=$(objdump --disassemble="$2" --no-show-raw-insn "$1" | awk -F : -v n="$3" '/^ +[0-9a-f]+:/ && !--n { print $1 }')
    objdump -dF --start-address="0x${address// /}" --stop-address=$((0x${address// /} + 1)) "$1" |
        sed -n 's/.*(File Offset: \(0x[0-9a-f]*\)):$/\1/p'
}

# On copies that no other process runs.
test_a_uprobe_leaves_a_stack_alone_that_has_no_plain_return() {
    need_uprobes
    gcc -o jumper -x c - <<<'#include <setjmp.h>
        int main(int argc, char **argv) { jmp_buf here; if (!setjmp(here)) longjmp(here, 1);
                                          return argc != 1; }'
    cp "$(ldd jumper | grep -o '/[^ ]*/libc\.so\.6')" .
    local probe
    for probe in jumper:_start libc.so.6:_setjmp "libc.so.6:$(offset_of libc.so.6 _setjmp 1)" \
        "jumper:$(offset_of jumper main 3)"; do
        record -k "uprobe:$probe" -- env LD_LIBRARY_PATH="$PWD" ./jumper ||
            fail "$probe: status $?"
        assert_equal "[\"uprobe:enter_${probe#*:}\"]" "$(query 'map(select(.source == "kernel").name) | unique')"
    done
}

test_a_glob_gives_a_call_graph() {
    need_uprobes
    gcc -o calls -x c - <<<'void job_leaf(void) {} void job_middle(void) { job_leaf(); job_leaf(); }
        void job_top(void) { job_middle(); job_leaf(); } int main(void) { job_top(); return 0; }'
    local edges='map(select(.type == "span")) | INDEX(.id) as $spans | sort_by(start) |
        map("\($spans[.parent // ""].name // "")>\(.name)" | gsub("uprobe:(job_)?"; "")) | join(" ")'
    record -k 'uprobe:calls:job_*' -- ./calls
    assert_equal '>top top>middle middle>leaf middle>leaf top>leaf' "$(query "$edges")"
    record -k 'uprobe:calls:*' -k '!uprobe:*' -k spans:uprobe -- ./calls
    assert_contains "$(query "$edges")" ' >main main>top top>middle'
    assert_equal '[]' "$(query 'map(select(.type != "span" or .state != "done"))')"

    cp "$(ldd calls | grep -o '/[^ ]*/libc\.so\.6')" .
    assert_refused 1 'may be probes at 2000 places' pmweave record -o a -k 'uprobe:libc.so.6:*' -- true
}

# The kernel takes 60 ms to switch off each event.
test_a_wide_glob_takes_few_kernel_events_and_can_be_narrowed() {
    need_uprobes
    gcc -o wide -x c - <<<"$(printf 'int job_%s(int n) { return n + 1; }\n' {1..20})
        int getchar(void); int main(void) { while (getchar() > 0) { $(printf 'job_%s(%s);' {1..20}{,}) } }"
    local calls='map(select(.type == "span") | [.name, .fields.ret])' enabled
    mkfifo input
    exec 8<>input
    hold sh -c 'exec ./wide <input' 8>&-
    start_host host
    ctl enable "uprobe:$PWD/wide:job_*" --pid "$HELD"
    AGENT=$(metric weave.agent.pid)
    enabled=$(metric weave.kernel.instance)/set_event
    assert_equal 2 "$(grep -c "^pcp_weave_" "$enabled")" "kernel events"
    echo go >gate
    printf x >&8
    wait_until has_calls 20
    assert_equal "$(jq -cn '[range(1; 21) | ["uprobe:job_\(.)", . + 1]]')" "$(events "$calls")"
    assert_equal 0 "$(events 'map(select(.type == "loss")) | length')" losses

    ctl disable spans:uprobe
    ctl disable 'uprobe:*_job_1?'
    ctl count uprobe:enter_job_20
    assert_equal 2 "$(grep -c "^pcp_weave_" "$enabled")" "kernel events"
    printf x >&8
    exec 8>&-
    wait "$HELD"
    assert_equal '[2,1,1,2,true]' "$(events '[(("enter_job_9", "enter_job_10", "enter_job_20", "exit_job_20")
        as $name | map(select(.name == "uprobe:" + $name)) | length), any(.type == "loss")]')"
    assert_equal 2 "$(kernel_hits uprobe:enter_job_20)"
    ctl disable '*:*'
    wait_until agent_left_nothing
}

has_calls() {
    (($(events 'map(select(.type == "span" and .state == "done")) | length') == $1))
}

# Each probe of the program has a semaphore, and "step" has three sites with other operands.
build_probed() {
    gcc -O2 -o "$1" -x c - <<<'#define _SDT_HAS_SEMAPHORES 1
        #include <sys/sdt.h>
        #define SEMAPHORE(name) \
            volatile unsigned short shop_##name##_semaphore __attribute__((section(".probes")))
        SEMAPHORE(order__start); SEMAPHORE(order__done); SEMAPHORE(step); SEMAPHORE(price);
        struct { int first, second; } totals = {1, -2};
        int main(int argc, char **argv) {
            volatile signed char small = -argc;
            if (!shop_order__start_semaphore)
                return 3;
            STAP_PROBE2(shop, order__start, argv[1], argc);
            STAP_PROBE1(shop, step, -7);
            STAP_PROBE1(shop, step, small);
            STAP_PROBE1(shop, step, totals.second);
            STAP_PROBE2(shop, price, argc * 0.5, (unsigned long)argc << 62);
            STAP_PROBE(shop, order__done);
            return 0;
        }'
}

test_static_probes_have_every_site_and_typed_arguments() {
    need_uprobes
    build_probed 'my shop'
    pmweave record --no-processes -o archive -k 'usdt:my shop:*:*' \
        -k 'usdt:my shop:shop:order__start(item=arg0:string)' -- './my shop' 'thé "vert"' 2>notice
    pmweave dump -a archive --json >events
    assert_equal '[["thé \"vert\"",2,"done"]]' \
        "$(query 'named("usdt:shop:order") | map([.fields.item, .fields.arg1, .state])')"
    assert_equal '[-7,-2,-2]' "$(query 'named("usdt:shop:step") | map(.fields.arg0)')"
    assert_contains "$(<events)" '"arg1":9223372036854775808'
    assert_contains "$(<notice)" 'usdt:shop:price lacks arg0'
    assert_equal 3 "$('./my shop' || echo $?)" 'the semaphore afterwards'

    local refused=(pmweave record -o a -k)
    assert_refused 1 'did you mean shop:step?' "${refused[@]}" 'usdt:my shop:shop:stop' -- true
    assert_refused 1 'expected NAME=argN' "${refused[@]}" 'usdt:my shop:shop:step(a=%di)' -- true
    assert_refused 1 'expected usdt:FILE:PROVIDER:NAME' "${refused[@]}" usdt:/bin/true:step -- true
    assert_refused 1 'has no USDT probes' "${refused[@]}" 'usdt:/bin/true:*:*' -- true
}

# The probe hotspot:class__loaded is a stand-in for the JVM's, with its arguments.
test_a_string_with_a_length_ends_there() {
    need_uprobes
    gcc -O2 -o counted -x c - <<<'#include <sys/sdt.h>
        int main(int argc, char **argv) {
            for (int length = 0; length < 7; length += 3)
                STAP_PROBE2(shop, cut, length, argv[1]);
            STAP_PROBE4(hotspot, class__loaded, argv[1], argc, argv, 1);
        }'
    local cut='usdt:counted:shop:cut(item=arg1:string:arg0)'
    record -k "$cut" -k 'usdt:counted:hotspot:*' -- ./counted abcde
    assert_equal '["","abc","abcde","ab"]' "$(query 'map(.fields | .item // .class)')"
    assert_equal '["cpu","item","process"]' "$(query '.[0].fields | keys')"
    record -k "$cut" -x 'item == "abc"' -- ./counted abcde
    assert_equal '["abc"]' "$(query 'map(.fields.item)')"
    assert_contains "$(pmweave ctl list usdt:./counted)" 'class__loaded  class:string arg2:u64 arg3:s32'
    assert_refused 1 'NAME=argN:string:argM' pmweave record -o a -k "${cut/:arg0/:arg12}" -- true
}

test_the_probes_of_a_file_are_listed_without_an_agent() {
    build_probed shop
    assert_equal 'usdt:shop:shop:order__done
usdt:shop:shop:order__start  arg0:u64 arg1:s32' "$(pmweave ctl list 'usdt:shop:*:order*')"
    assert_equal '[1,1,1,3]' "$(pmweave ctl list --json "usdt:$PWD/shop" | jq -sc 'map(.sites)')"
    assert_refused 1 'No such file' pmweave ctl list usdt:./absent
}

test_static_probes_are_switched_and_as_private_as_other_kernel_events() {
    need_uprobes
    build_probed shop
    hold ./shop hunter2
    start_host host
    ctl enable "usdt:$PWD/shop:shop:order*(item=arg0:string)" --pid "$HELD"
    ctl count "usdt:$PWD/shop:shop:step"
    assert_equal '["count","on","on"]' "$(ctl list --json 'usdt:*' | jq -sc 'map(.mode) | sort')"
    release
    assert_equal '["hunter2"]' "$(events 'map(select(.type == "span").fields.item)')"
    assert_equal 3 "$(kernel_hits usdt:shop:step)"
    AGENT=$(metric weave.agent.pid)
    ctl disable '*:*'
    wait_until agent_left_nothing
}

need_bpftrace() {
    bpftrace -e 'interval:ms:1 { exit() }' >.why 2>&1 ||
        skip "bpftrace cannot run: $(tail -n 1 .why)"
}

test_python_has_the_hits_and_strings_that_bpftrace_sees() {
    need_uprobes
    cp -L /usr/bin/python3 python
    pmweave ctl list usdt:python:python:function__entry >/dev/null || skip "Python has no probes"
    need_bpftrace
    printf '%s\n' 'def leaf(): pass' 'def descend(n): descend(n - 1) if n else leaf()' \
        'for i in range(3): descend(i)' 'import json' >job.py
    local job=("$PWD/python" -S job.py)
    export PYTHONHOME=/usr PYTHONHASHSEED=0 PYTHONDONTWRITEBYTECODE=1
    BPFTRACE_PERF_RB_PAGES=1024 bpftrace -q -c "${job[*]}" -e "usdt:$PWD/python:python:line {}
        usdt:$PWD/python:python:function__entry { printf(\"%s %d\n\", str(arg1), arg2); }" |
        grep . | sort >expected
    record -k 'usdt:python:python:function__*' -- "${job[@]}"
    query 'named("usdt:python:function__entry")[].fields | "\(.function) \(.line)"' | sort >found
    diff expected found
    assert_equal 6 "$(grep -c '^descend ' found)"
    assert_equal '["descend","descend","descend"]' "$(query 'INDEX(.id) as $spans |
        named("usdt:python:leaf") | map($spans[.parent].fields.function)')"
    record -k 'usdt:python:python:import__*' -- "${job[@]}"
    assert_equal '[["json"],["done"]]' "$(query 'map(select(.type == "span")) | INDEX(.id) as $spans |
        [map(select(.fields.module == "json.decoder") | $spans[.parent].fields.module),
         (map(.state) | unique)]')"
}

sql() {
    "$POSTGRES/psql" -X -q -At -h "$PWD/data" -U weave template1 "$@"
}

is_waiting() {
    [[ $(sql -c 'select count(*) from pg_locks where not granted') == 1 ]]
}

test_postgresql_shows_its_queries_and_lock_waits() {
    need_uprobes
    local servers=(/usr/lib/postgresql/*/bin/postgres)
    [[ -x ${servers[0]} ]] || skip "PostgreSQL's server is not installed"
    POSTGRES=${servers[0]%/*}
    cp "$POSTGRES/postgres" .
    need_bpftrace
    chmod 755 .
    install -d -o nobody data
    as_user "$(id -u nobody)" "$POSTGRES/initdb" --no-sync -A trust -U weave data >/dev/null
    background setpriv --reuid nobody --regid nogroup --clear-groups ./postgres -D data -F \
        -k "$PWD/data" -h '' -c autovacuum=off 2>server.log
    HELD=$!
    wait_until sql -c 'create table stock (n int)'
    start_host host
    read_examples weave-kernel.5 4 /usr/lib/postgresql/15/bin "$PWD" 812 "$HELD"
    run_example 4
    background bpftrace -q -B line -e "interval:ms:50 { if (@ready++ == 0) { printf(\"ready\n\"); } }
        usdt:$PWD/postgres:postgresql:query__start { printf(\"> %s\n\", str(arg0)); }" >judge
    wait_until grep -q ready judge

    mkfifo session
    exec 8<>session
    background sql -f session >holder
    printf '%s\n' 'begin;' 'lock stock;' '\echo locked' >session
    wait_until grep -q locked holder
    background sql -c 'select count(*) from stock' >/dev/null
    local reader=$!
    wait_until is_waiting
    printf '%s\n' 'rollback;' '\q' >session
    wait "$reader"
    assert_refused 1 'division by zero' sql -c begin -c 'savepoint s' -c 'select 1/0'
    wait_until grep -q 1/0 judge

    recent >events
    assert_equal "$(sed -n 's/^> //p' judge | sort)" \
        "$(query 'named("usdt:postgresql:query__start")[].fields.query' | sort)"
    assert_equal '[["rollback;","done",null],["select 1/0","done",1]]' \
        "$(query 'named("usdt:postgresql:query") | map([.fields.query, .state, .status] |
            select(.[0] | test("roll|1/0"))) | sort')"
    assert_equal '["select count(*) from stock"]' "$(query 'INDEX(.id) as $spans |
        named("usdt:postgresql:lock__wait") | map($spans[.parent].fields.query)')"
}
