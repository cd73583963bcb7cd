# shellcheck shell=bash disable=SC2016
# Runs scripts traced and untraced, and compares their output, errors and status.

# shellcheck source=shell/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/shell/lib.sh"

differences=0 compared=0

# Writes each script of the corpus whose heading matches $1 to scripts/.
unpack_corpus() {
    mkdir scripts
    awk -v wanted="$1" '/^#### / { close(file); file = $0 ~ wanted ? "scripts/" $2 : ""; next }
        file { print >file }' "$SOURCE_ROOT/qa/system/shell/transparency.txt"
}

# observe COMMAND...: prints all that it does, in a new directory of a fixed name.
observe() {
    local status=0
    mkdir work
    (cd work && exec "$@") >out 2>err </dev/null || status=$?
    echo "status $status" && tail -v -n +1 out err
    rm -rf work
} 2>/dev/null

# compare_runs UNTRACED_SETTING TRACED_SETTING COMMAND...
compare_runs() {
    observe env "$1" "${@:3}" >untraced
    observe env "$2" "${@:3}" >traced
    compared=$((compared + 1))
    cmp -s untraced traced && return
    echo "differs: ${*:3}"
    diff -a untraced traced | head -n 8 || :
    differences=$((differences + 1))
}

compare_unedited() {
    compare_runs -- "BASH_ENV=$WEAVE_PREFIX/lib/weave/auto.bash" "$@"
}

# It would prove nothing if the scripts had not been traced.
expect_no_differences() {
    local scripts
    assert_equal 0 "$differences" "differences in $compared runs"
    scripts=$(recent -x 'kind == "script"' | wc -l)
    ((compared >= $1 && scripts >= compared)) || fail "$compared runs gave only $scripts script spans"
}

test_corpus_unedited() {
    start_host host
    unpack_corpus .
    for file in "$PWD"/scripts/*; do
        compare_unedited bash "$file"
    done
    expect_no_differences 80
}

# Here the untraced script has a first line that does nothing.
test_corpus_after_pcp_trace_on() {
    start_host host
    unpack_corpus .
    echo '. "$PCP_TRACE_SH"; pcp_trace on' >on
    echo : >off
    for file in "$PWD"/scripts/*; do
        sed -i '1s/^/. "$START"; unset START; /' "$file"
        compare_runs "START=$PWD/off" "START=$PWD/on" bash "$file"
    done
    expect_no_differences 80
}

test_corpus_under_every_option() {
    start_host host
    unpack_corpus portable
    rm scripts/{long_command,many_children}
    local files=("$PWD"/scripts/*) settings=() option next=0
    # Left out: those that print in no fixed order, and those that keep bash from reading BASH_ENV.
    for option in $(compgen -A setopt | grep -vxE 'xtrace|verbose|monitor|notify|noexec|posix|privileged'); do
        settings+=("-o $option" "+o $option")
    done
    for option in $(compgen -A shopt | grep -vxE 'login_shell|restricted_shell|extdebug'); do
        settings+=("-O $option" "+O $option")
    done
    for option in "${settings[@]}" -euET{,,,,,,,,,}; do
        for _ in 1 2; do
            # shellcheck disable=SC2086
            compare_unedited bash $option "${files[next++ % ${#files[@]}]}"
        done
    done
    for file in "$PWD"/scripts/{last_argument,exit_trap,err_trap,source,child_script,loops}; do
        compare_unedited bash -x "$file"
    done
    expect_no_differences 300
}

test_the_stack_of_arguments_and_a_shortage_of_descriptors() {
    start_host host
    echo 'f() { echo "[${BASH_ARGV[*]}] [${BASH_ARGC[*]}]"; }; f c; shift; echo "${BASH_ARGV[*]}"; f' >job.sh
    for option in '+O extdebug' '-O compat44' '-O extdebug'; do
        # shellcheck disable=SC2086
        compare_unedited bash $option "$PWD/job.sh" a b
    done
    compare_unedited bash -c "$(<job.sh)" name a b
    compare_unedited bash -c '(ulimit -n 4; exec bash -c "echo a")'
    compare_unedited bash -c 'ulimit -n 4; PCP_TRACE_BUILTIN=no exec bash -c "echo a"'
    expect_no_differences 6
}

test_other_locales() {
    [[ -f /usr/share/i18n/locales/tr_TR ]] || skip "needs the package locales"
    start_host host
    mkdir locales
    # A decimal comma, a dotless i and an 8-bit character set.
    localedef -i tr_TR -f ISO-8859-9 locales/tr_TR
    unpack_corpus 'odd_bytes|last_argument|errors|not_found|substitutions|read_timeout'
    for locale in C tr_TR; do
        for file in "$PWD"/scripts/*; do
            compare_unedited env "LOCPATH=$PWD/locales" "LC_ALL=$locale" bash "$file"
        done
    done
    expect_no_differences 12

    traced_script job.sh <<<'PRIVATE_KEY=hunter2; pcp_trace value ratio 0.5'
    for builtin in yes no; do
        expect_run 0 '' env "LOCPATH=$PWD/locales" LC_ALL=tr_TR PCP_TRACE_BUILTIN=$builtin ./job.sh
    done
    fetch_events
    expect_at job.sh/PRIVATE_KEY= '[.fields.command, .duration_ns < 1e10]' \
        '["PRIVATE_KEY=***",true] ["PRIVATE_KEY=***",true]'
    assert_equal 0.5 "$(metric weave.value "$EUID:ratio")"
}

test_corpus_without_the_builtin() {
    start_host host
    unpack_corpus portable
    export PCP_TRACE_BUILTIN=no
    for file in "$PWD"/scripts/*; do
        compare_unedited bash "$file"
    done
    expect_no_differences 50
}

# Scripts that come with Debian, asked only to read files or to explain themselves. Those written
# for sh are run by bash here.
test_installed_scripts() {
    start_host host
    seq 100 >numbers && gzip -k numbers && xz -k numbers
    printf '%s\n' coord +4852+00220 1 1 >answers
    local here=$PWD program arguments
    while read -r program arguments; do
        program=$(command -v "$program") || continue
        [[ $(head -c 2 "$program") == '#!' ]] || continue
        eval "compare_unedited bash '$program' $arguments"
    done <<END
ldd --version
ldd /nonexistent $here/numbers
ldd --no-such-option
tzselect --help
tzselect --version
sotruss --help
memusage --help
gcore --help
bashbug --version
bats --version
zgrep -n 7 $here/numbers.gz
zgrep -c -e 1 -e 2 $here/numbers.gz $here/missing
zdiff $here/numbers.gz $here/answers
zcat $here/numbers.gz
gunzip -t $here/numbers
xzgrep -H 9 $here/numbers.xz
xzdiff $here/numbers.xz $here/numbers.gz
bzgrep 5 $here/numbers
egrep '^(1|2)$' $here/numbers
which -a sh no-such-program
lesspipe $here/numbers.gz
savelog -h
lsb_release -a
gettextize --version
pcp --version
END
    compare_unedited bash -c '. /etc/pcp.env; . "$PCP_SHARE_DIR/lib/rc-proc.sh"; declare -f'
    expect_no_differences 12
}
