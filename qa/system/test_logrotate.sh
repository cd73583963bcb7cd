# shellcheck shell=bash
# Every mode of the real logrotate, under a writer that never stops: each line comes once, or a loss
# is reported. Each mode has two logs, one followed by name and one by a glob that also matches the
# rotated names.

# shellcheck source=log_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/log_lib.sh"

# A name; when it must lose nothing and report nothing: up (the agent runs) or always; directives.
readonly MODES='create always create
nocreate up nocreate
dateext always create,dateext,dateformat -%s-ROUND
copy always copy
copydate always copy,dateext,dateformat -%s-ROUND
copycompress up copy,compress
copytruncate never copytruncate
copytruncatecompress never copytruncate,compress
copytruncateolddir never copytruncate,olddir OTHER
copytruncate0 never copytruncate,rotate 0
renamecopy up renamecopy
renamecopycreate up renamecopy,create
renamecopyolddir up renamecopy,create,olddir OTHER
renamecopyextension up renamecopy,create,extension .log
renamecopydelay up renamecopy,create,compress,delaycompress
compress up create,compress
delaycompress up create,compress,delaycompress
olddir up create,olddir old
extension up create,extension .log
addextension up create,addextension .old
copyextension up copy,extension .log
copyaddextension up copy,addextension .old
rotate0 up create,rotate 0
rotate1 up create,rotate 1
shred never create,compress,shred
shred0 never create,rotate 0,shred,shredcycles 7'

# It keeps its files open, and opens them anew when the file `reopen` appears.
write_everywhere() {
    local line=0 log descriptor descriptors=()
    until [[ -e enough ]]; do
        if [[ -e reopen ]]; then
            for descriptor in "${descriptors[@]}"; do exec {descriptor}>&-; done
            descriptors=()
            for log in logs/*; do
                exec {descriptor}>>"$log/app.log"
                descriptors+=("$descriptor")
            done
            rm reopen
        fi
        line=$((line + 1))
        for descriptor in "${descriptors[@]}"; do echo "line $line" >&"$descriptor"; done
        echo "$line" >>written
        sleep 0.03
    done
}

has_written() {
    (($(wc -l <written) >= $1))
}

let_it_write() {
    wait_until has_written $(($(wc -l <written) + 2))
}

# rotate_all TIMES
rotate_all() {
    local time
    for ((time = 0; time < $1; time++)); do
        sed "s/ROUND/$((++round))/" template >logrotate.conf
        chmod 644 logrotate.conf
        logrotate --force --state logrotate.state logrotate.conf
        let_it_write
        : >reopen
        wait_until test ! -e reopen
        let_it_write
    done
}

prepare_logs() {
    local name directives log other
    other=$(mktemp -d /dev/shm/weave-test.XXXXXX) # on another file system
    at_exit rm -r "$other"
    while read -r name _ directives; do
        for log in "$name-name" "$name-glob"; do
            mkdir -p "logs/$log/old" "$other/$log"
            chmod 755 "logs/$log" "logs/$log/old"
            : >"logs/$log/app.log"
            directives=${directives//,/$'\n'}
            printf '%s\n' "$PWD/logs/$log/app.log {" 'rotate 9' "${directives/OTHER/$other/$log}" '}'
        done >>template
        printf '%s\n' "[log $name-name]" "path = $PWD/logs/$name-name/app.log" \
            "[log $name-glob]" "path = $PWD/logs/$name-glob/**/app*"
    done <<<"$MODES" >weave.conf
}

# check_modes WHOLE WAY TIMES: WHOLE is a pattern for the modes that must lose nothing.
check_modes() {
    local round=0 writer name promise log verdict wrong=
    prepare_logs
    start_following
    touch reopen written
    background write_everywhere
    writer=$!
    let_it_write
    for _ in 1 2 3; do
        settle
        "$2" rotate_all "$3"
    done
    : >enough
    wait "$writer"
    settle
    recent | jq -rs --argjson last "$(wc -l <written)" 'group_by(.name)[] |
        [.[].fields.message // empty] as $lines | [range(1; $last + 1) | "line \(.)"] as $all |
        "\(.[0].name) " + if $lines - $all != [] then "noise"
        elif ($lines | length) > ($lines | unique | length) then "repeats"
        elif any(.type == "loss") then "reported"
        elif $all - $lines != [] then "silent"
        else "whole" end' >verdicts
    while read -r name promise _; do
        for log in "$name-name" "$name-glob"; do
            verdict=$(awk -v name="$log" '$1 == name { print $2 }' verdicts)
            [[ $verdict == whole || ($verdict == reported && ! $promise =~ $1) ]] ||
                wrong+=" $log:$verdict"
        done
    done <<<"$MODES"
    assert_equal '' "$wrong"
}

test_every_mode_while_the_agent_runs() {
    check_modes 'up|always' eval 1
}

test_every_mode_twice_while_the_agent_is_stopped() {
    check_modes always stalled 2
}

test_every_mode_while_the_agent_is_down() {
    check_modes always down 1
}

test_every_mode_twice_while_the_agent_is_down() {
    check_modes always down 2
}

test_a_slow_script_between_the_rename_and_the_copy() {
    mkdir -m 755 logs
    echo a >logs/app.log
    start_with '[log app]' "path = $PWD/logs/app.log" 'start = beginning' 'rotate_wait = 1ms'
    printf '%s\n' "$PWD/logs/app.log {" 'rotate 9' renamecopy create postrotate 'sleep 2.5' endscript \
        '}' >logrotate.conf
    chmod 644 logrotate.conf
    logrotate --force --state logrotate.state logrotate.conf
    echo b >>logs/app.log
    assert_equal 'a b' "$(messages)"
}
