# shellcheck shell=bash
# What each release stored still opens. A directory of qa/fixtures has that release's archives and
# the agent's state in stored.tar.xz, what `pmweave dump --json` printed for them, and a saved view.
# Add a directory for a release that changes a format, and never change an old one.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# for_each_release FUNCTION: runs it among that release's files.
for_each_release() {
    local release
    for release in "$SOURCE_ROOT"/qa/fixtures/*/; do
        mkdir "$WEAVE_TEST/$(basename "$release")"
        cd "$WEAVE_TEST/$(basename "$release")" || fail "cannot enter a scratch directory"
        cp "$release"/* .
        tar --no-same-owner -xf stored.tar.xz
        "$1"
    done
}

# says_the_same FILE: standard input has its events, with perhaps more keys.
says_the_same() {
    jq -es --slurpfile old "$1" '. as $new | ($old | length) > 0 and length == ($old | length) and
        all(range(length); . as $i | $old[$i] | to_entries | all(.value == $new[$i][.key]))'
}

check_archives() {
    pmweave dump -a records --json | says_the_same records.json
    pmweave dump -a packed --json | says_the_same packed.json
}

check_view() {
    assert_contains "$(pmweave -a records --view view --screenshot 100x30)" "filter: duration > 1ms"
}

check_state() {
    start_host host --name fixture --config weave.conf
    recent | says_the_same state.json
    assert_equal "" "$(find host/state -name '*.unread')" "what the agent could not read"
}

test_archives() {
    for_each_release check_archives
}

test_views() {
    for_each_release check_view
}

test_the_agents_state() {
    [[ $(printf '\1\0' | od -An -tu2) == *\ 1 ]] || skip "the state is of a little-endian host"
    for_each_release check_state
}

test_a_view_of_version_1_still_groups_by_the_events_own_type() {
    echo '{"time":"2025-03-04T10:00:00Z","type":"alpha","user agent":"beta"}' >a.log
    printf '[view]\nversion = 1\ngroup = type\n' >old.view
    assert_contains "$(pmweave -a a.log --view old.view -c 'save new.view' --screenshot 80x24)" $'\n  alpha'
    assert_contains "$(<new.view)" 'group = fields.type'
    assert_contains "$(pmweave -a a.log -c 'group type' --screenshot 80x24)" $'\n  point'
    assert_contains "$(pmweave -a a.log -c 'group fields."user agent"' --screenshot 80x24)" $'\n  beta'
}
