# shellcheck shell=bash
# shellcheck disable=SC2317 # functions inside tests are called through variables
# The rings between producers and the agent: loss, limits, damage, restarts and namespaces.

# shellcheck source=marker_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/marker_lib.sh"

SMALL='[rings]\nsize = 1M\n'

test_a_full_ring_drops_and_counts() {
    start "$SMALL"
    kill_agent
    ./cases flood 100000
    assert_equal $((1 << 20)) "$(stat -c %s "$(private_rings)")" "the cap, with no agent"
    revive_agent
    assert_equal 100000 "$(accounted flood)"
    # shellcheck disable=SC2016 # for jq
    assert_equal '["ring full","marker",true]' "$(events '(map(select(.name == "flood")) | last) as $kept |
        .[] | select(.type == "loss") | [.cause, .source, .time >= $kept.time and .duration_ns > 0]')"
}

test_a_span_counts_once_and_its_end_finds_room() {
    start "$SMALL"
    kill_agent
    ./cases nested_flood 50000
    revive_agent
    assert_equal 100001 "$(accounted outer inner flood)"
    assert_equal '["done"]' "$(events 'map(.state // empty) | unique')"
    assert_equal 1 "$(hits outer)"
}

test_a_killed_agent_loses_nothing_and_repeats_nothing() {
    start '[agent]\nmemory = 256M\n'
    serve steady
    local round
    for round in {1..10}; do
        echo 10000 >&"${questions[steady]}"
        kill_agent
        read -r <&"${answers[steady]}"
        revive_agent
    done
    settle
    recent -x 'name == "db.query"' | grep -o '"n":[0-9]*\|"loss"' |
        cut -d : -f 2 | cmp - <(seq $((round * 10000)))
}

test_writers_may_be_killed_at_any_point() {
    start "$SMALL"
    local round
    for round in {1..30}; do
        ./cases flood &
        sleep "0.00$((round % 10))"
        kill -KILL $!
        wait $! || true
    done 2>/dev/null
    settle
    ./cases forks
    settle
    assert_equal "1 2" "$(hits a) $(hits b)"
    assert_equal 0 "$(metric weave.ring.damaged)"
}

test_a_flood_starves_no_other_user() {
    need_root "to be two users"
    start '[rings]\nsize = 8M\n'
    chmod 711 host
    setpriv --reuid 4201 --regid 4201 --clear-groups ./cases flood &
    at_exit kill $!
    is_flooded() { (($(hits flood 4201) >= 1000000)); }
    wait_until is_flooded
    as_user 4202 ./cases flood 100000
    settle
    assert_equal 100000 "$(hits flood 4202)"
    ctl disable flood
}

test_among_many_quiet_users_each_is_heard_again() {
    need_root "to be many users"
    start
    chmod 711 host
    local uid
    # A shell's ring outlasts it.
    # shellcheck disable=SC2016 # for the traced shell
    for uid in {4201..4212} 4201 4206; do
        as_user "$uid" bash -c '. "$PCP_TRACE_SH"; for _ in {1..200}; do pcp_trace mark hello; done'
    done
    as_user 4203 ./cases flood 100000
    settle
    assert_equal 100000 "$(hits flood 4203)"
    assert_equal 2800 "$(recent -x 'name == "hello"' | jq -s 'map(select(.type == "point")) | length')"
}

test_a_ring_is_its_users_and_the_agents_alone() {
    need_root "to be three users"
    install -d -o 4200 -g 4200 -m 755 owner
    cp "$WEAVE_BUILD/markers/marker_cases" cases
    at_exit as_user 4200 pmweave host stop "$PWD/owner/host"
    as_user 4200 pmweave host start "$PWD/owner/host" >/dev/null
    eval "$(as_user 4200 pmweave host env "$PWD/owner/host")"
    chmod 711 owner/host
    pause_agent
    as_user 4201 ./cases flood 3
    assert_refused 1 "Permission denied" as_user 4202 cat "$(private_rings 4201)"
    if getfacl -c "$(private_rings 4201)" 2>/dev/null | grep -q user:4200; then
        assert_refused 1 "Permission denied" \
            setpriv --reuid 4202 --regid 4200 --clear-groups cat "$(private_rings 4201)"
    fi
    as_user 4202 ./cases flood 1
    chmod 600 "$(private_rings 4202)"
    resume_agent
    assert_equal '[4201,4201,4201]' "$(events 'map(select(.name == "flood").uid)')"
    assert_equal '[[4202,"no ring",null]]' \
        "$(events 'map(select(.type == "loss") | [.uid, .cause, .count])')" "a ring closed to the agent"
}

test_loss_is_counted_when_no_ring_can_be_had() {
    start
    (ulimit -f 0 && exec ./cases flood 50000)
    (ulimit -f 0 && exec ./cases dies 9) || assert_equal 137 $?
    assert_equal '[["no ring"],50002]' "$(events '[(map(.cause) | unique), (map(.count) | add)]')"
    kill_agent
    revive_agent
    ./cases flood 5
    assert_equal 50002 "$(events 'map(.count) | add')" "after a restart"
    assert_equal 5 "$(hits flood)"
}

test_a_full_filesystem_harms_nobody() {
    need_root "to mount a small filesystem"
    unshare -m true 2>/dev/null || skip "mount namespaces are not allowed here"
    [[ ${1-} ]] || {
        # shellcheck disable=SC2016 # for the inner shell
        exec unshare -m bash -c '. "$1"; enter_test; "$2" inside' _ "${BASH_SOURCE[0]}" "${FUNCNAME[0]}"
    }
    start
    kill_agent
    mount -t tmpfs -o size=800k,mode=3733 none host/rings
    ./cases flood 100000 # it cannot grow
    head -c 2M /dev/zero >host/rings/filler 2>/dev/null || true
    chmod 711 host
    as_user 4201 ./cases flood 7 # it cannot be made
    revive_agent
    assert_equal 100007 "$(accounted flood)"
    assert_equal 7 "$(events 'map(select(.uid == 4201).count) | add')"
}

test_a_damaged_ring_is_reported_and_replaced() {
    start
    local damage ring reported=0
    cut_short() { truncate -s "$1" "$ring"; }
    scribble() {
        head -c "$2" /dev/zero | tr '\0' '\251' |
            dd of="$ring" bs=64k seek="$1" oflag=seek_bytes conv=notrunc status=none
    }
    add_link() { ln "$ring" linked; }
    for damage in "cut_short 0" "cut_short 100" "cut_short 600000" "scribble 0 8" \
        "scribble 0 1048576" "scribble $((524288 + 16)) 200000" add_link; do
        shell_marks 1
        settle
        pause_agent
        shell_marks 5000
        ring=$(shared_ring)
        $damage
        resume_agent
        (($(events 'map(select(.cause == "ring damaged" and .count == null)) | length') > reported)) ||
            fail "no loss is reported after $damage"
        reported=$(events 'map(select(.cause == "ring damaged")) | length')
        shell_marks 1
        assert_equal '"step"' "$(events '.[-1].name | tojson')" "after $damage"
    done
    assert_equal "$paused_agent" "$(metric weave.agent.pid)"
}

test_other_files_under_a_rings_name_are_removed() {
    start
    local make losses
    losses=$WEAVE_DIR/losses.$(basename "$(shared_ring)")
    echo precious >target
    pipe() { mkfifo "$1"; }
    link() { ln -s "$PWD/target" "$1"; }
    hard_link() { ln target "$1"; }
    directory() { mkdir -p "$1/inside"; }
    strangers() { ((EUID != 0)) || install -o 4201 -m 666 target "$1"; }
    for make in pipe link hard_link directory strangers; do
        pause_agent
        rm -f "$losses" "$WEAVE_DIR/rules"
        $make "$losses"
        $make "$WEAVE_DIR/rules"
        ./cases flood 1
        resume_agent
        settle
        ./cases flood 10
        settle
        [[ -f $WEAVE_DIR/rules ]] || fail "the $make is still there"
        assert_equal "weave rules 1" "$(head -n 1 "$WEAVE_DIR/rules")"
    done
    assert_equal 55 "$(accounted flood)"
    assert_equal precious "$(<target)"
}

test_a_ring_or_its_directory_may_vanish() {
    start
    serve old
    hit old 1 >/dev/null
    settle
    pause_agent
    rm -r "$WEAVE_DIR"
    resume_agent
    hit old 2 >/dev/null
    wait_until test -f "$WEAVE_DIR/rules"
    serve new
    hit new 4 >/dev/null
    assert_equal 7 "$(accounted db.query)"
    assert_equal '[["no ring",null]]' "$(events 'map(select(.type == "loss") | [.cause, .count])')"

    # The old program has moved to the new directory, where it outlasts an agent.
    hit old 1 >/dev/null
    kill_agent
    hit old 8 >/dev/null
    revive_agent
    assert_equal 8 "$(accounted db.query)"
    ctl disable db.query
    assert_equal "12 13" "$(hit old 1)"
}

test_a_ring_that_no_agent_has_seen_is_missed() {
    start
    pause_agent
    serve one
    hit one 1 >/dev/null
    rm "$(private_rings)"
    has_moved() { hit one 1 >/dev/null && private_rings | grep -q .; }
    wait_until has_moved
    resume_agent
    assert_equal '[["ring damaged",null]]' "$(events 'map(select(.type == "loss") | [.cause, .count])')"
    (($(hits db.query) > 0))
}

test_cutting_a_ring_short_kills_no_program() {
    start
    local size before
    serve one
    for size in 0 100 600000; do
        hit one 1 >/dev/null
        settle
        pause_agent
        truncate -s "$size" "$(private_rings)"
        hit one 5000 >/dev/null
        resume_agent
        settle
        before=$(hits db.query)
        hit one 3 >/dev/null
        settle
        assert_equal $((before + 3)) "$(hits db.query)" "hits after a cut to $size"
    done
    assert_equal 3 "$(metric weave.ring.damaged)"

    # shellcheck disable=SC2016 # for the traced shell
    bash -c '. "$PCP_TRACE_SH"; pcp_trace on; : >"$0"; (true); pcp_trace mark after' "$(shared_ring)"
    assert_equal 1 "$(events 'map(select(.name == "after")) | length')"
}

test_a_ring_of_version_1_is_delivered() {
    [[ $(uname -m) == x86_64 ]] || skip "the ring is of an x86-64 host"
    start
    kill_agent
    local ring=$WEAVE_DIR/$EUID.0123456789abcdef0123456789abcdef.v1.ring
    xz -dc "$SOURCE_ROOT/qa/fixtures/0.2/ring.xz" >"$ring"
    revive_agent
    assert_equal 50000 "$(accounted flood)"
    (($(hits flood) > 10000 && $(metric weave.lost.total) > 10000))
    assert_equal "1 1 1" "$(hits outer) $(hits 'from') $(metric weave.hits.count "$EUID:shell:step")"
    assert_equal 0 "$(metric weave.ring.damaged)"
    wait_until test ! -e "$ring"
}

test_a_ring_of_version_2_is_delivered() {
    [[ $(uname -m) == x86_64 ]] || skip "the ring is of an x86-64 host"
    start
    kill_agent
    xz -dc "$SOURCE_ROOT/qa/fixtures/0.3/ring.xz" >"$WEAVE_DIR/p1.$EUID.0123456789abcdef0123456789abcdef.v2.ring"
    revive_agent
    assert_equal "82 80" "$(accounted row commit import) $(hits row)"
    assert_equal '[3,80]' "$(events '.[] | select(.name == "commit") | [.status, .fields.rows]')"
    assert_equal "0 0" "$(metric weave.ring.damaged) $(metric weave.lost.total)"
}

test_a_ring_from_an_earlier_boot_is_placed_by_the_wall_clock() {
    start
    kill_agent
    ./cases stamps
    ./cases dies || true
    local ring
    for ring in $(private_rings); do
        mv "$ring" "${ring%.*.v2.ring}.0123456789abcdef0123456789abcdef.v2.ring"
    done
    revive_agent
    assert_stamps_agree
    assert_equal '["unfinished"]' "$(events 'map(.state // empty)')"
    assert_equal "" "$(private_rings)"
}

# Each stamp lies between the wall-clock readings around it, but for the drift of the raw clock.
assert_stamps_agree() {
    local times count=0 slack=1000000 stamp before last=0
    settle
    times=$(recent | sed -n 's/.*"time_ns":\([0-9]*\).*"before":"\([0-9]*\)".*/\1 \2/p' | sort -k 2)
    while read -r stamp before; do
        ((stamp > before - slack && last < before + slack)) ||
            fail "a marker after $before has the stamp $stamp, and the one before it $last"
        last=$stamp count=$((count + 1))
    done <<<"$times"
    ((count >= 20 && last < $(date +%s%N) + slack))
}

test_stamps_agree_with_and_without_the_tsc() {
    start
    ./cases stamps
    WEAVE_NO_TSC=1 ./cases stamps
    assert_stamps_agree
}

test_time_namespaces_shift_no_stamp() {
    need_root "to make time namespaces"
    unshare -T true 2>/dev/null || skip "this kernel has no time namespaces"
    start
    unshare -T --monotonic 86400 --fork ./cases stamps
    WEAVE_NO_TSC=1 unshare -T --monotonic -5 --fork ./cases stamps
    ./cases stamps 7200
    assert_stamps_agree
}

test_a_process_in_a_pid_namespace_is_followed() {
    need_root "to make PID namespaces"
    unshare --pid --fork --mount-proc true 2>/dev/null || skip "PID namespaces are not allowed here"
    start
    # It is process 1 there, which here is alive.
    unshare --pid --fork --mount-proc ./cases dies || assert_equal 4 $?
    assert_equal '[[1,null],[1,"unfinished"]]' "$(events 'map([.pid, .state]) | sort')"
    mkfifo gate
    # shellcheck disable=SC2016 # for the traced shell
    unshare --pid --fork --mount-proc bash -c \
        '. "$PCP_TRACE_SH"; pcp_trace begin slow; read -r <gate; pcp_trace end 0' &
    exec {gate}>gate
    settle
    assert_equal 1 "$(metric weave.hits.running "$EUID:shell:slow")"
    echo >&"$gate"
    wait
    assert_equal '["done"]' "$(events 'map(select(.name == "slow").state)')"
}

test_a_process_in_a_user_namespace_writes_as_its_user_outside() {
    need_root "to be another user"
    as_user 4201 unshare -r unshare -r true 2>/dev/null || skip "user namespaces are not allowed here"
    start
    chmod 711 host
    as_user 4201 unshare -r ./cases forks
    assert_equal '[4201,4201,4201]' "$(events 'map(.uid)')"
    # From two deep it cannot know who it is.
    as_user 4202 unshare -r unshare -r ./cases flood 1
    assert_equal '["ring damaged"]' "$(events 'map(select(.uid == 4202).cause) | unique')"
}

test_thread_sanitizer_finds_no_race() {
    # It cannot run where addresses are randomised as widely as newer kernels do.
    local run=(setarch --addr-no-randomize)
    "${run[@]}" true 2>/dev/null || run=()
    TSAN_OPTIONS=halt_on_error=1 CK_TIMEOUT_MULTIPLIER=10 "${run[@]}" "$WEAVE_BUILD/markers/ring_threads"
}
