# shellcheck shell=bash
# Judges what the clients were given. A ledger has a line for each record, in the order of arrival:
#
#   event SOURCE NAME RUN NUMBER
#   loss SOURCE CAUSE COUNT|null

# Reads the JSON of `pmweave dump`.
make_ledger() {
    jq -r 'select(.type != "sample" and .state != "running") | if .type == "loss"
        then "loss \(.source) \(.cause | gsub(" "; "_")) \(.count)"
        else "event \(.source) \(.name) \(.fields | "\(.run) \(.n // .pos)")" end'
}

# sum LEDGER CONDITION: the records that the lines which meet an awk condition stand for.
sum() {
    awk "$2"' { total += $1 == "loss" ? $4 : 1 } END { print total + 0 }' "$1"
}

assert_no_repeats() {
    assert_equal '' "$(grep '^event' "$1" | LC_ALL=C sort | uniq -d | sed -n 1,5p)" "repeats in $1"
}

# check_ledger LEDGER PRODUCED [SOURCE_AND_CAUSE]...: it has every record once, or in a count of
# losses. Only those kinds of loss are allowed besides the sources' own.
# shellcheck disable=SC2016 # for awk
check_ledger() {
    local delivered lost strange
    delivered=$(sum "$1" '$1 == "event"') lost=$(sum "$1" '$1 == "loss"')
    echo "$1: $delivered delivered + $lost lost"
    assert_no_repeats "$1"
    strange=$(matching '^loss' "$1" | matching -vE "$(printf '^loss %s$|' "${@:3}" \
        '(shell|marker) (ring_full|no_ring) [0-9]+' 'kernel kernel_overrun [0-9]+')^loss (kernel|process) other null$")
    [[ -z $strange ]] || fail "$1 has losses that nothing called for: $strange"
    assert_equal "$2" $((delivered + lost)) "the records in $1"
}

# Prints how many system calls were in the kernel's buffers, or were made, while no agent ran.
# Nobody can count those, so a loss without a count must stand in their place. Between any other two
# calls that came, the overruns must add up to exactly those that are missing; or it prints the fault.
calls_in_reported_gaps() {
    awk '$2 != "kernel" { next }
        $1 == "loss" { if ($4 == "null") in_gap = 1; else unexplained -= $4; next }
        $5 < expected { fault = "call " $5 " is out of order" }
        { unexplained += $5 - expected; expected = $5 + 1 }
        !in_gap && unexplained > 0 { fault = unexplained " calls before " $5 " are lost silently" }
        in_gap && unexplained >= 0 { excused += unexplained; unexplained = in_gap = 0 }
        fault { exit }
        END { print fault ? fault : unexplained ? -unexplained " too many are reported lost" : excused + 0 }' "$1"
}

# shellcheck disable=SC2016 # for awk
check_accounts() {
    local client excused all source
    for client in local remote slow user; do
        make_ledger <$client.json >$client
    done
    dump recording --unsorted | make_ledger >recorded
    # A full disk leaves half a record.
    { pmweave dump -a archives --json --unsorted 2>damage || (($? == 1)); } | make_ledger >archived
    grep -v 'is cut short' damage && fail "the archives have other faults"

    excused=$(calls_in_reported_gaps local)
    [[ $excused != *' '* ]] || fail "kernel events: $excused"
    echo "$excused system calls fell in the $(grep -c '^loss kernel other' local) gaps that were reported"
    assert_equal "$(calls_made)" $(($(sum local '$2 == "kernel"') + excused)) "system calls"
    assert_equal "$(produced shell user)" "$(sum local '$2 == "shell"')" "records of scripts"
    for source in marker log; do
        assert_equal "$(produced $source)" "$(sum local "\$2 == \"$source\"")" "records of ${source}s"
    done

    all=$(($(produced shell user marker log) + $(calls_made) - excused))
    check_ledger local $all
    check_ledger remote $all
    check_ledger recorded $all
    check_ledger slow $((all + $(produced bulk))) 'null client_too_slow ([0-9]+|null)'
    check_ledger user "$(produced user)"
    check_ledger archived $all 'null batches_missing ([0-9]+|null)' 'null archive_damaged null'
    grep '^event' user | grep -v '^event shell [a-z]* user-' && fail "a user saw others' events"

    for source in 'ring_full local' 'no_ring local' 'kernel_overrun local' 'kernel.other local' \
        'client_too_slow slow' 'batches_missing archived'; do
        grep -q "^loss.* ${source% *} " "${source#* }" || fail "no loss like <$source> was provoked"
    done
}
