# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# Recordings that are too long or too large for `make check`. It needs 8 GB of disk.

# shellcheck source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=../system/recording_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/recording_lib.sh"

readonly FAT_LINES=600000
readonly WRITE_FAT_LOG='seq -f "INFO line %.0f $(printf %04000d 0)" '$FAT_LINES' >>fat.log'

# Both our reader and PCP's find every line in an archive of over 2 GiB, and in a copy of it.
check_large_archive() {
    rm fat.log
    (($(size_of "$1") > 1 << 31)) || fail "$1 is too small to prove anything"
    assert_equal "$FAT_LINES 0 0" "$(tally "$1" 'INFO line')"
    assert_equal "$FAT_LINES" "$(pmevent -a "$1" "$2" | grep -c 'param.source "log"')"
    pmlogextract "$1" copy
    check_with_pcp "$1" copy
    assert_equal "$FAT_LINES 0 0" "$(tally copy 'INFO line')"
    echo "$1: $(size_of "$1") bytes are whole"
    rm "$1".* copy.*
}

record_past_2_gib() {
    pmweave record -q -o recorded --log fat.log sh -c "$WRITE_FAT_LOG"
    check_large_archive recorded weave.events
}

# With the options of the farm's recipe, and the shipped configuration at a shorter interval.
log_past_2_gib() {
    local options lines
    options=$(grep -o -- '-V3 -v [0-9A-Za-z]*' "$SOURCE_ROOT/man/weave-fleet.7" | sort -u)
    sed 's/on 1 second/on 10 msec/' "$WEAVE_PREFIX/lib/weave/pcp/pmlogger.config" >hurried.config
    assert_contains "$(<hurried.config)" "pmlogger $options -c"
    : >fat.log
    printf '[subscription archive]\ndurable = yes\n[log fat]\npath = %s\n' "$PWD/fat.log" >weave.conf
    start_host host --config weave.conf
    pmlogger() {
        # shellcheck disable=SC2086,SC2317 # several words; run_logger calls this
        exec /usr/bin/env pmlogger $options "$@"
    }
    run_logger logged hurried.config
    sh -c "$WRITE_FAT_LOG"
    for ((lines = FAT_LINES / 20; lines <= FAT_LINES; lines += FAT_LINES / 20)); do
        wait_until metric_exceeds $((lines - 1)) weave.agent.events
    done
    wait_until metric_is 0 weave.agent.backlog
    stop_logger
    check_large_archive logged 'weave.filtered[archive]'
}

record_bursts() {
    pmweave record -q -o loop bash -c 'for ((n = 0; n < 3000000; n++)); do :; done'
    assert_equal "3000000 0 0" "$(tally loop 'shell :')"
    pmweave record -q -o lines --log app.log sh -c 'seq -f "INFO request %.0f served" 500000 >app.log'
    assert_equal "500000 0 0" "$(tally lines 'log app.log')"
    check_with_pcp loop lines
    echo "a loop of 3 million commands and a burst of 500,000 lines are whole"
    rm loop.* lines.* app.log
}

main() {
    ip link set lo up
    record_bursts
    record_past_2_gib
    log_past_2_gib
}
