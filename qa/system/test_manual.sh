# shellcheck shell=bash
# The manual's commands run, and its references lead somewhere.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# commands_in FILE: its blocks of shell commands.
# shellcheck disable=SC2016 # Markdown's backquotes
commands_in() {
    sed -n '/^```sh$/,/^```$/{/^```/!p}' "$SOURCE_ROOT/$1"
}

test_the_tutorial_explains_a_job_and_the_bad_nights() {
    local name
    for name in etl db1 db2; do
        at_exit pmweave host stop "$PWD/$name"
    done
    commands_in man/tutorial.md >tutorial.sh
    port=$(free_port) bash -e -o pipefail tutorial.sh >output

    pmweave report -a run --json >run.json
    jq -e '.causes | any(.name == "flock" and .why == "lock" and .holder == "backup.py")' run.json
    jq -e '[.causes[] | select(.why == "cpu")][0].name | test("python|extract.py")' run.json
    # A busy machine may make another night the slowest.
    assert_equal '[30,["nights/23/etl"]]' "$(pmweave runs -a nights --json |
        jq -cs '[length, map(select(.status != 0).archive)]')"
    pmweave report -a nights/17 --diff nights >slow
    grep -qE '^ +\+[0-9.]+s .* db2 load.sh:14  flock waited for the lock .*, held by backup.py' slow
    assert_contains "$(<slow)" "warning: the backup is running late"
    assert_contains "$(<output)" "The failure began with status 1 from db1 load.sh:18  gzip"
    jq -e '.traceEvents | length > 40' slowest.json
}

test_the_contributors_example_passes() {
    # shellcheck disable=SC1090 # from the manual
    . <(commands_in man/contributing.md | sed -n '/^test_/,/^}/p')
    test_a_mark_arrives
}

test_every_file_that_contributors_are_sent_to_exists() {
    local path paths
    # shellcheck disable=SC2016 # Markdown's backquotes
    paths=$(grep -oE '`(metrics|pmda|shell|client|qa|man)/[a-z0-9_./-]*`' "$SOURCE_ROOT/man/contributing.md")
    for path in ${paths//\`/}; do
        [[ -e $SOURCE_ROOT/$path ]] || fail "there is no $path"
    done
}

test_every_subcommand_has_a_page_and_every_reference_a_target() {
    local page
    while read -r page; do
        [[ -f $WEAVE_PREFIX/share/man/man${page##*.}/$page ]] || fail "there is no page $page"
    done < <(
        pmweave --help | sed -n 's/^  \([a-z][a-z]*\)  .*/pmweave-\1.1/p'
        grep -ohE 'Xr [a-z_.-]*(weave|pcp_trace)[a-z_.-]* [0-9]' "$SOURCE_ROOT"/man/*.[0-9] |
            awk '{ print $2 "." $3 }'
    )
    while read -r page; do
        [[ -e $SOURCE_ROOT/$page ]] || fail "the README links to $page"
    done < <(grep -oE '\]\(man/[^)#]*' "$SOURCE_ROOT/README.md" | cut -c 3-)
}

test_the_configuration_examples_are_accepted() {
    sed -n '/^.Sh EXAMPLES/,/^.Ed/{/^\./!p}' "$SOURCE_ROOT/man/weave.conf.5" >example.conf
    assert_contains "$(<example.conf)" "[subscription slow]"
    "$WEAVE_PREFIX/lib/weave/pmdaweave" -C -c example.conf
}
