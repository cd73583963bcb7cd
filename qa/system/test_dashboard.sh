# shellcheck shell=bash
# The real dashboard, driven by keys in tmux, and its screenshots.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=clock_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/clock_lib.sh"

# open_terminal COLS ROWS [TERM]: an interactive shell, which notes the terminal's modes.
open_terminal() {
    at_exit terminal kill-server
    terminal new-session -d -x "$1" -y "$2" \
        "env PS1='prompt> ' TERM=${3:-screen} HISTFILE=/dev/null bash --norc"
    terminal set-option -g status off \; resize-window -x "$1" -y "$2"
    enter 'stty -g >modes'
    wait_until test -s modes
}

enter() {
    terminal send-keys -l "$1"
    terminal send-keys Enter
}

# start_dashboard WORDS: the words come before or after "pmweave" as a shell would take them.
start_dashboard() {
    rm -f status
    enter "$*; echo \$? >status"
}

press() {
    terminal send-keys "$@"
}

# expect TEXT...: waits until the screen has each.
expect() {
    local text
    for text; do
        (wait_until shows "$text") || fail "line ${BASH_LINENO[0]}: the screen has"$'\n'"$(screen)"
    done
}

# right_rule TEXT: the cell in which the track ends, on the first line that has TEXT.
right_rule() {
    local line
    line=$(screen | grep -F -m 1 -- "$1")
    printf '%s' "${line%[│|]*}" | wc -L
}

is_restored() {
    [[ $(terminal display -p '#{alternate_on}#{cursor_flag}#{mouse_any_flag}#{keypad_cursor_flag}') == 0100 ]]
}

# expect_end STATUS: the dashboard ends so, and leaves the terminal as it was.
expect_end() {
    wait_until test -s status
    assert_equal "$1" "$(<status)" "exit status"
    expect_restored
}

expect_restored() {
    wait_until is_restored
    rm -f modes-after
    enter 'stty -g >modes-after'
    wait_until test -s modes-after
    assert_equal "$(<modes)" "$(<modes-after)" "terminal modes"
}

dashboard_pid() {
    pgrep -x -P "$(terminal display -p '#{pane_pid}')" pmweave
}

traced() {
    bash -c ". \"\$PCP_TRACE_SH\"; $1"
}

write_job() {
    cat >parent.sh <<'END'
#!/bin/bash
work() { ./child.sh; sleep 0.05; }
for pass in {1..10}; do
    work
    case $pass in 6) ./second.sh ;; esac
done
END
    cat >child.sh <<'END'
#!/bin/bash
for job in {1..5}; do awk 'BEGIN { for (i = 0; i < 200000; i++) x += i }' & done
wait
END
    printf '%s\n' '#!/bin/bash' 'sleep 0.1' 'exit 3' >second.sh
    chmod +x ./*.sh
}

# The lanes' labels from the top, without their pids and counts, each once.
outline() {
    sed -nE 's/^[ >]( *)[ ▾]([a-z][a-z. ]*[a-z]) +(×?[0-9]+%?) *│.*/\1\2/p' | uniq
}

assert_job_tree() {
    assert_equal $'cpu busy\nparent.sh\n child.sh\n  awk\n second.sh' "$(outline <<<"$1")" "$1"
    assert_contains "$1" 'child.sh ×10'
}

test_a_recorded_job_is_a_tree_under_its_cpu_chart() {
    write_job
    pmweave record -q -o job -- ./parent.sh
    assert_job_tree "$(pmweave -a job --screenshot 200x60)"

    open_terminal 80 24
    start_dashboard pmweave -a job
    expect ARCHIVE 'cpu busy' '▾parent.sh' 'q Quit'
    press e
    expect 'status 3' 'second.sh'
    press f
    expect '█!second.sh' '◂parent.sh═'
    press ']'
    expect 'command=sleep 0.1'
    press '[' '[' Tab
    expect '[Tree]' ' work '
    press '?'
    expect 'zoom in about the cursor'
    press q f
    expect '█parent.sh'
    press q
    expect_end 0
}

test_a_live_job_grows_and_can_be_paused_and_filtered() {
    write_job
    # shellcheck disable=SC2016 # for the scripts to expand
    sed -i '1a . "$PCP_TRACE_SH"; pcp_trace on' parent.sh child.sh second.sh
    start_host live
    open_terminal 200 60
    start_dashboard pmweave -h "$WEAVE_HOST"
    expect LIVE 'No events yet.' 'cpu busy'
    press 0
    ./parent.sh
    expect 'child.sh ×10' 'second.sh'
    wait_until live_tree_is_whole

    mkfifo gate
    background traced 'pcp_trace begin lingering; read -r <gate; pcp_trace end 7'
    expect 'lingering'
    enter /lingering
    expect PAUSED ', running'
    echo >gate
    expect 'status 7'

    press F
    enter 'name == '
    expect 'column 9'
    enter '"wanted"'
    expect 'server: name == "wanted"'
    press G 0 : p a n e Space e v e n t s Enter
    wait_until only_wanted_arrives
    press q
    expect_end 0
}

live_tree_is_whole() {
    (assert_job_tree "$(screen)") 2>/dev/null
}

# The change reaches the agent with some fetch; from then on only one of each pair comes.
only_wanted_arrives() {
    round=$((${round:-0} + 1))
    traced "pcp_trace mark noise noise=$round.; pcp_trace mark wanted wanted=$round."
    expect "wanted=$round."
    lacks "noise=$round."
}

test_hosts_that_hang_or_die_are_shown_and_keys_still_work() {
    start_host one
    local one=$WEAVE_HOST
    start_host two
    open_terminal 120 40
    start_dashboard pmweave -h "$one" -h "$WEAVE_HOST"
    expect '▾ one' '▾ two' '2 hosts' 'cpu busy'
    at_exit kill -CONT "$(<one/pmcd.pid)"
    kill -STOP "$(<one/pmcd.pid)"
    expect '1 unwell' health
    traced 'pcp_trace mark meanwhile'
    press : p a n e Space e Enter
    expect 'expected Detail, Tree'
    enter vents
    expect meanwhile
    kill -CONT "$(<one/pmcd.pid)"
    wait_until lacks unwell
    pmweave host stop one
    expect ' unreachable ─'
    press q
    expect_end 0
}

test_the_picker_adds_a_chart_and_a_view_brings_it_back() {
    start_host live
    open_terminal 120 40
    start_dashboard pmweave -h "$WEAVE_HOST" 'twice=2*hinv.ncpu'
    expect twice
    press M
    terminal send-keys -l 'all.pswitch'
    expect '[ ] kernel.all.pswitch' 'context switches'
    press Enter
    expect '[x] kernel.all.pswitch'
    press Escape
    expect LIVE pswitch
    enter ':chart no.such.metric'
    expect 'no metric no.such.metric'
    enter ':unchart no.such.metric'
    enter ':save my.view'
    expect 'Saved the view in my.view.'
    press q
    expect_end 0

    local shot
    shot=$(pmweave -h "$WEAVE_HOST" --view my.view --screenshot 120x30)
    assert_contains "$shot" pswitch
    assert_contains "$shot" twice
    assert_lacks "$shot" 'cpu busy'
}

frame_fits() {
    local text
    text=$(screen)
    [[ $(head -n 1 <<<"$text") == ' pmweave'* && $(sed -n "$2p" <<<"$text") == *Quit &&
        $(sed -n "$2p" <<<"$text" | wc -L) == $(($1 - 1)) ]]
}

test_any_size_and_the_mouse() {
    "$WEAVE_BUILD/system/span_archive" spans 5000
    open_terminal 80 24 xterm-256color
    start_dashboard pmweave -a spans
    expect ARCHIVE
    enter /request=500
    expect 'request=500'
    local size
    for size in 200x60 24x5 133x9 41x47 300x100; do
        terminal resize-window -x "${size%x*}" -y "${size#*x}"
        wait_until frame_fits "${size%x*}" "${size#*x}"
    done
    terminal resize-window -x 20 -y 2
    expect 'too small'
    terminal resize-window -x 120 -y 40
    enter ':zoom 1ms'
    expect 'fields   request=500' '1ms/col'

    terminal send-keys -l $'\e[<64;60;8M'
    expect '500us/col'
    terminal send-keys -l $'\e[<0;40;8M'
    terminal send-keys -l $'\e[<0;50;8m'
    expect 'A-B 5.00ms'
    # A tap, or a slow link, brings the press and the release together.
    terminal send-keys -l $'\e[<0;40;8M\e[<0;60;8m'
    expect 'A-B 10.0ms'
    press C-c
    expect_end 0
}

record_odd_text() {
    cat >odd.sh <<'END'
. "$PCP_TRACE_SH"
pcp_trace off
pcp_trace begin '備份🙂'; pcp_trace begin backup; sleep 0.3; pcp_trace end 0; pcp_trace end 0
pcp_trace mark note message=$'a\e[2J\e]0;owned\a\rz\351'
END
    pmweave record -q -o odd -x 'name != "sleep"' -- bash odd.sh
}

test_wide_and_control_characters_in_both_locales() {
    record_odd_text
    open_terminal 160 40
    local locale name
    for locale in C.UTF-8 C; do
        name='[備份🙂'
        [[ $locale == C ]] && name='[???'
        start_dashboard LC_ALL=$locale pmweave -a odd
        expect ARCHIVE
        enter /backup
        press f
        expect "$name"
        assert_equal 150 "$(right_rule "$name")" "the wide name's line in $locale"
        assert_equal 150 "$(right_rule 'memory used')" "a plain line in $locale"
        enter /note
        expect 'message=a\x1b[2J\x1b]0;owned\x07\x0dz\xe9'
        assert_lacks "$(terminal display -p '#{pane_title}')" owned
        if [[ $locale == C ]]; then
            assert_equal '' "$(screen | LC_ALL=C tr -d ' -~\n')" "what is not ASCII"
        fi
        press q
        expect_end 0
    done
}

has_colour() {
    screen -e | grep -qE $'\e\\[([0-9]+;)*[34][0-8][;m]'
}

test_colours_degrade_and_no_color_has_none() {
    "$WEAVE_BUILD/system/span_archive" spans 5
    open_terminal 100 30
    start_dashboard TERM=screen-256color pmweave -a spans
    expect ARCHIVE '▏db.query'
    assert_contains "$(screen -e)" $'\e[48;5;'
    press q
    expect_end 0

    start_dashboard pmweave -a spans
    expect ARCHIVE '[db.query━'
    has_colour
    assert_lacks "$(screen -e)" '8;5;'
    press q
    expect_end 0

    start_dashboard NO_COLOR=1 TERM=screen-256color pmweave -a spans
    expect ARCHIVE '[db.query━'
    has_colour && fail "colour in spite of NO_COLOR"
    press q
    expect_end 0

    start_dashboard TERM=dumb pmweave -a spans
    expect 'cannot draw on a terminal of type "dumb"'
    expect_end 1
}

test_the_terminal_is_restored_on_suspension_and_on_every_signal() {
    "$WEAVE_BUILD/system/span_archive" spans 50
    open_terminal 80 24 xterm
    enter 'ulimit -c 0; pmweave -a spans'
    expect ARCHIVE
    is_restored && fail "the dashboard has not taken the terminal"
    press C-z
    expect Stopped
    expect_restored
    terminal resize-window -x 90 -y 20
    start_dashboard fg
    wait_until frame_fits 90 20
    press Tab Tab
    expect '[Tree]'
    press q
    expect_end 0

    local ending
    for ending in TERM:1 HUP:1 INT:0 QUIT:131 ABRT:134 USR1:138 SEGV:139; do
        start_dashboard pmweave -a spans
        expect ARCHIVE
        kill -"${ending%:*}" "$(dashboard_pid)"
        expect_end "${ending#*:}"
    done
}

test_a_suspended_dashboard_can_be_killed_or_go_on_in_the_background() {
    start_host live
    open_terminal 80 24 xterm
    local pid
    enter "pmweave -h $WEAVE_HOST"
    expect LIVE
    pid=$(dashboard_pid)
    press C-z
    expect Stopped
    enter 'kill %1'
    wait_until is_gone "$pid"
    expect_restored

    enter "clear; pmweave -h $WEAVE_HOST &"
    wait_until is_stopped_job
    enter 'clear; fg'
    expect LIVE
    press C-z
    wait_until is_restored
    enter 'clear; bg'
    expect_restored
    is_stopped_job && fail "it stopped in the background"
    start_dashboard fg
    expect LIVE
    press q
    expect_end 0
}

is_stopped_job() {
    [[ $(ps -o stat= -p "$(dashboard_pid)" 2>/dev/null) == T* ]]
}

test_the_cause_of_a_sudden_end_stays_on_the_screen() {
    "$WEAVE_BUILD/system/span_archive" spans 50
    open_terminal 80 24 xterm
    start_dashboard pmweave -a spans
    expect ARCHIVE
    prlimit --pid "$(dashboard_pid)" --data=1
    enter ':load /dev/zero'
    expect 'pmweave: out of memory'
    expect_end 1
}

test_a_key_that_terminfo_lacks_does_nothing() {
    "$WEAVE_BUILD/system/span_archive" spans 5
    open_terminal 120 40
    start_dashboard pmweave -a spans
    expect ARCHIVE
    enter /disk.read
    terminal send-keys -l $'\e[1;5C\t'
    expect '[Tree]' '>  disk.read'
    assert_lacks "$(screen)" 'critical path'
    press q
    expect_end 0
}

test_a_recorded_send_leads_to_its_receive_on_another_host() {
    local sources=()
    clock_host a
    sources+=(-h "$WEAVE_HOST")
    clock_host b 'simulate = +2.5s +50ppm'
    sources+=(-h "$WEAVE_HOST")
    mkfifo pipe
    cat >talk.sh <<'END'
. "$PCP_TRACE_SH"
WEAVE_DIR=$PWD/b/rings bash -c '. "$PCP_TRACE_SH"
    for n in 17 18; do pcp_trace begin await receive=$n; read -r _; pcp_trace end 0; done' <pipe &
for n in 17 18; do sleep 0.1; pcp_trace mark post send=$n; echo; done >pipe
wait
END
    use_host a
    pmweave record -q -o talk "${sources[@]}" -- bash talk.sh
    open_terminal 140 40
    start_dashboard pmweave -a talk
    expect ARCHIVE
    enter /send=18
    expect 'received on b, by await' 'after the send'
    press %
    expect 'sent from a, by post' 'receive=18'
    press %
    expect 'received on b, by await' ' send=18'
    press q
    expect_end 0
}

has_captured_the_end() {
    (($(tcpdump -nr "$1" 'tcp[tcpflags] & tcp-fin != 0' 2>/dev/null | wc -l) >= 2))
}

test_a_captured_packet_leads_to_its_twin_in_another_capture() {
    local captures=() name
    make_namespaces a b
    wire a b 1
    for name in a b; do
        background_inside $name tcpdump -Z root -U --immediate-mode -i any -w $name.pcap tcp 2>$name.errors
        captures+=($!)
        wait_until grep -q 'listening on' $name.errors
    done
    background_inside b "$WORKLOAD" serve 10.0.1.2 80
    wait_until is_listening b 10.0.1.2:80
    inside a "$WORKLOAD" ask 10.0.1.2 80 20 2000
    wait_until has_captured_the_end a.pcap
    wait_until has_captured_the_end b.pcap
    kill "${captures[@]}"
    wait "${captures[@]}"

    local key
    key=$(pmweave dump -a a.pcap --json | jq -rs 'map(.fields.send // empty)[10]')
    open_terminal 160 40
    start_dashboard pmweave -a a.pcap -a b.pcap
    expect ARCHIVE
    enter "/send=$key"
    expect 'received on b'
    press %
    expect 'sent from a'
    press q
    expect_end 0
}

test_a_lost_terminal_ends_it_even_without_sighup() {
    "$WEAVE_BUILD/system/span_archive" spans 50
    open_terminal 80 24
    enter "(trap '' HUP; exec pmweave -a spans)"
    expect ARCHIVE
    local pid
    pid=$(dashboard_pid)
    terminal kill-server
    wait_until is_gone "$pid"
}

test_an_archive_beyond_the_memory_limit_is_read_by_window() {
    "$WEAVE_BUILD/system/span_archive" spans 400000
    open_terminal 120 40
    start_dashboard pmweave -a spans --memory 4M
    expect ARCHIVE 'history 5.00s' summaries 'thread 1007'
    enter /request=70000
    expect 'fields   request=70000' '(1 found)' 'the median of 80k'
    press f
    expect '█request' db.query ' events, '
    (($(screen | sed -nE 's/.* events, ([0-9]+)%$/\1/p') <= 110)) || fail "over the limit"
    press q
    expect_end 0
}

# shot_in_2m FILE COMMAND...: the screen after those commands, with too little memory for FILE.
shot_in_2m() {
    local file=$1 command options=()
    shift
    for command; do options+=(-c "$command"); done
    pmweave -a "$file" --memory 2M --screenshot 160x40 "${options[@]}"
}

test_a_search_finds_in_a_large_archive_what_dump_finds() {
    awk 'BEGIN { for (i = 0; i < 60000; i++)
        printf "{\"time\":\"2026-01-01T00:%02d:%02d.%02dZ\",\"n\":%d,\"job\":{\"tag\":\"%s\"}}\n",
            i / 6000, i / 100 % 60, i % 100, i, i % 25000 == 4000 ? "needle" : "hay" }' >big.log
    local found=() finds=() n
    mapfile -t found < <(pmweave dump -a big.log -x 'job.tag == "needle"' --json | jq .fields.n)
    assert_equal '4000 29000 54000' "${found[*]}"
    for n in "${found[@]}" 4000; do
        finds+=('find job.tag=needle')
        shot_in_2m big.log "${finds[@]}" >shot
        assert_contains "$(<shot)" ' summaries, '
        assert_contains "$(<shot)" " n=$n "
    done
    assert_contains "$(<shot)" 'Went round to the start.'
    assert_contains "$(shot_in_2m big.log 'filter n != 29000' 'find needle' find)" ' n=54000 '
    assert_contains "$(shot_in_2m big.log 'find thimble')" 'Nothing matches thimble'

    echo '{"time":"2026-01-01T00:10:00Z","level":"error","n":"last"}' >>big.log
    open_terminal 120 40
    start_dashboard pmweave -a big.log --memory 2M -c '"search needle"'
    expect ARCHIVE summaries
    press e
    expect 'level=error'
    press N
    expect ' n=54000 '
    press N
    expect ' n=29000 '
    press q
    expect_end 0
}

test_archives_open_together_compressed_cut_or_damaged() {
    mkdir both
    "$WEAVE_BUILD/system/span_archive" both/spans 100000
    local whole shot status=0
    whole=$(pmweave -a both/spans --screenshot 100x30)
    assert_contains "$whole" 'buffer 100k events'
    assert_equal 30 "$(wc -l <<<"$whole")" lines
    assert_contains "$(pmweave -a both/spans -S +1 --screenshot 100x30)" 'buffer 20k events'
    shot=$(TZ=UTC pmweave -a both/spans -S +1hour --screenshot 100x30 2>errors)
    assert_contains "$shot" 'ARCHIVE  2026-12-25'
    assert_contains "$(<errors)" 'lie outside the recording, from 2026-12-25 12:00:00 to'
    assert_contains "$(pmweave -a both/spans -c 'server name == "reply"' --screenshot 100x30)" \
        'buffer 20k events'

    local part
    for part in 0 meta index; do cp "both/spans.$part" "cut.$part"; done
    truncate -s $(($(stat -c %s cut.0) / 2)) cut.0
    shot=$(pmweave -a cut --screenshot 160x30 2>errors) || status=$?
    assert_equal 1 "$status" "status for a damaged archive"
    assert_contains "$(<errors)" cut
    assert_contains "$shot" 'thread 1001'
    assert_contains "$shot" ' damaged ─'

    xz -0 both/spans.0
    assert_equal "$whole" "$(pmweave -a both/spans --screenshot 100x30)"
    pmweave record -q -o both/job -- bash -c 'true; true'
    assert_contains "$(pmweave -a both --screenshot 100x60)" '2 hosts'
}

test_a_view_that_was_saved_with_a_search_opens() {
    printf '2025-03-04 10:00:0%s INFO import step\n' 1 2 3 >app.log
    pmweave -a app.log -c 'search import' -c 'save my.view' --screenshot 100x24 >/dev/null
    assert_contains "$(pmweave -a app.log --view my.view --screenshot 100x24)" '/import (3 found)'
}

test_searches_and_filters_reach_nested_fields() {
    printf '{"time":"2026-01-01T00:00:0%sZ","n":%s,"http":{"reply":{"status":%s}}}\n' \
        1 1 200 2 2 503 3 3 200 >app.log
    local shot
    shot=$(pmweave -a app.log -c 'find http.reply.status=503' --screenshot 160x30)
    assert_contains "$shot" '(1 of 1)'
    assert_contains "$shot" ' n=2 '
    shot=$(pmweave -a app.log -c 'filter http.reply.status < 500' -c 'search n=' --screenshot 160x30)
    assert_contains "$shot" '(2 found)'
}

test_the_causes_are_those_of_the_report() {
    printf '%s\n' '#!/bin/bash' '(sleep 1; echo) | wc -l' 'sleep 0.1' >job.sh
    chmod +x job.sh
    pmweave record -q -o job -- ./job.sh >/dev/null
    local reported shown
    reported=$(pmweave report -a job --json | jq -r '.causes[] | "\(.name)"')
    shown=$(pmweave -a job -c 'pane causes' -c 'pane large' --screenshot 200x100 |
        sed -nE 's/^[ >] *[0-9]+% +[^ ]+  ([^ ]+:[0-9]+  )?(\([a-z ]+\)|[^ ]+) .*/\2/p')
    assert_contains "$shown" sleep
    assert_equal "$reported" "$shown"

    open_terminal 80 24
    start_dashboard pmweave -a job
    expect ARCHIVE
    press C
    expect 'job.sh took' 'job.sh:2  sleep slept' '≡'
    press Enter Tab
    expect '[Detail]' ' length '
    press q
    expect_end 0
}

test_a_live_command_that_is_blocked_says_on_what() {
    : >watching.conf
    start_host live --config "$PWD/watching.conf"
    background flock --no-fork table.lock sleep 600
    local holder=$!
    wait_until is_locked table.lock
    # shellcheck disable=SC2016 # for the scripts to expand
    printf '%s\n' '#!/bin/bash' '. "$PCP_TRACE_SH"; pcp_trace on' \
        'flock "$1" awk "BEGIN { for (i = 0; i < 3000000; i++) x += i }"' | tee done.sh >stuck.sh
    chmod +x ./*.sh
    ./done.sh free.lock
    background ./stuck.sh table.lock
    local stuck=$!
    open_terminal 200 50
    start_dashboard pmweave -h "$WEAVE_HOST"
    expect LIVE stuck.sh
    enter :critical
    expect ' of stuck.sh'
    enter ':pane causes'
    expect 'stuck.sh has been running for' "flock waited for the lock $PWD/table.lock"
    enter ':pane detail'
    enter /wait:lock
    expect 'wait:lock   '
    press '['
    expect ' flock   ' ', running' "so far: lock $PWD/table.lock"

    press R
    expect 'vs usual' running done.sh
    enter done.sh
    expect PAUSED '█done.sh'
    kill "$holder"
    wait "$stuck"
    press q
    expect_end 0

    local run
    run=$(pmweave runs -h "$WEAVE_HOST" --json | jq -r 'select(.name == "done.sh").run')
    pmweave -h "$WEAVE_HOST" --run "$run" --screenshot 120x30 >shot
    grep -qE '\[done.sh.{50,}\]' shot || fail "the run does not fill the width of"$'\n'"$(<shot)"
    assert_lacks "$(<shot)" stuck.sh
}

is_locked() {
    [[ $(flock -n "$1" echo free || echo "$?") == 1 ]]
}

test_one_run_of_many_is_chosen_by_option_command_or_picker() {
    mkdir nights
    local name shot
    for name in first:0 broken:3 third:0; do
        printf '%s\n' '#!/bin/bash' 'sleep 0.05' "exit ${name#*:}" >"${name%:*}.sh"
        pmweave record -q -o "nights/${name%:*}" -- bash "${name%:*}.sh" || [[ $name == broken:3 ]]
    done
    shot=$(pmweave -a nights --run failed -c 'server duration > 1ms' -c 'save my.view' \
        --screenshot 120x30)
    assert_contains "$(head -n 1 <<<"$shot")" broken.sh
    assert_lacks "$shot" third.sh
    assert_lacks "$shot$(<my.view)" 'trace =='
    shot=$(pmweave -a nights --view my.view -c 'run last' --screenshot 120x30)
    assert_contains "$shot" '[third.sh'
    assert_contains "$shot" 'server: duration > 1ms'
    assert_lacks "$shot" broken.sh
    assert_refused 1 ffffffff pmweave -a nights -c 'run ffffffff' --screenshot 80x24
    assert_refused 2 'expected last' pmweave -a nights -c 'run newest' --screenshot 80x24

    open_terminal 80 24
    start_dashboard pmweave -a nights --run last
    expect ARCHIVE '[third.sh'
    press R
    expect 'FAILED 3' first.sh 'all runs'
    press Down Enter
    expect '[!broken.sh'
    lacks third.sh
    press R
    enter all
    expect first.sh broken.sh third.sh ARCHIVE
    press q
    expect_end 0
}

test_wrong_calls_get_one_clear_line() {
    "$WEAVE_BUILD/system/span_archive" spans 5
    assert_refused 1 '--screenshot' pmweave -a spans
    assert_refused 1 missing pmweave -a missing --screenshot 80x24
    assert_refused 1 "$PWD/nobody" pmweave -h "unix:$PWD/nobody" --screenshot 80x24
    assert_refused 2 COLSxROWS pmweave -a spans --screenshot 80
    assert_refused 2 'at least 2M' pmweave -a spans --memory 1K
    assert_refused 2 'no command "jump"' pmweave -a spans -c jump --screenshot 80x24
    assert_refused 1 no.such pmweave -a spans --screenshot 80x24 no.such
    assert_refused 1 'cannot read the view' pmweave -a spans --view none --screenshot 80x24
    printf '[view]\nsave = elsewhere\n' >bad.view
    assert_refused 1 'bad.view:2: a view has no setting "save"' pmweave -a spans --view bad.view

    start_host closed --port "$(free_port | tee port)"
    assert_refused 1 access pmweave -h "127.0.0.1:$(<port)" --screenshot 80x24
    assert_contains "$(pmweave -h "127.0.0.1:$(<port)" --screenshot 80x24 hinv.ncpu 2>&1)" ncpu
}
