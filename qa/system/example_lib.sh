# shellcheck shell=bash
# Runs the examples of the man pages as they are printed.

# shellcheck source=fetcher.sh
. "$(dirname "${BASH_SOURCE[0]}")/fetcher.sh"

# read_examples PAGE COUNT [OLD NEW]...: sets `examples` to the displays under EXAMPLES, or under
# $SECTION, with each OLD replaced. COUNT makes a page that gains one fail until it is tried.
read_examples() {
    local page=$1 count=$2
    mapfile -d '' examples < <(awk -v section="${SECTION:-EXAMPLES}" '
        { gsub(/\\&/, ""); gsub(/\\\(dq/, "\""); gsub(/\\e/, "\\") }
        /^\.Sh / { is_wanted = substr($0, 5) == section }
        !is_wanted { next }
        /^\.Dl / { printf "%s\n%c", substr($0, 5), 0 }
        /^\.Ed/ { is_display = 0; printf "%c", 0 }
        is_display { print }
        /^\.Bd / { is_display = 1 }' "$WEAVE_PREFIX/share/man/man${page##*.}/$page")
    assert_equal "$count" "${#examples[@]}" "examples in $page"
    examples=("${examples[@]//"$WEAVE_BUILD/stage"/"$WEAVE_PREFIX"}")
    while (($# > 2)); do
        [[ ${examples[*]} == *"$3"* ]] || fail "no example in $page has <$3>"
        examples=("${examples[@]//"$3"/"$4"}")
        shift 2
    done
}

# example N: as a script. `-h NAME` means the private host in ./NAME, so that no name is looked up,
# and the dashboard prints a frame.
example() {
    sed -E "s|-h ([a-z0-9]+)|-h \"\$(eval \"\$(pmweave host env $PWD/\\1)\"; echo \"\$WEAVE_HOST\")\"|g
        /^pmweave -/{/--screenshot/!s/\$/ --screenshot 120x40/}" <<<"${examples[$1 - 1]%$'\n'}"
}

# Where an example names no host, it gets the current one.
example_shell() {
    local socket=${WEAVE_HOST-$PWD/none}
    HOME=$PWD PMCD_SOCKET=${socket#unix:} PMCD_PORT=$(free_port) exec bash -e -o pipefail -c "$1"
}

# run_example N: what it prints is left in ./output.
run_example() {
    (example_shell "$(example "$1")") >output
}

# follow_example N PART COMMAND...: for one that does not end. Repeats COMMAND until it prints PART.
follow_example() {
    : >output
    background example_shell "$(example "$1" | sed '$s/^/exec stdbuf -oL /')" >output
    local -r follower=$!
    wait_until has_followed "$follower" "${@:2}"
    end_process "$follower" || true
}

has_followed() {
    grep -qF -- "$2" output && return
    is_child "$1" || fail "the example ended, after: $(<output)"
    "${@:3}"
    return 1
}

assert_printed() {
    local part
    for part; do
        assert_contains "$(<output)" "$part"
    done
}

# script_of FILE LINE...: a bash script.
script_of() {
    printf '%s\n' '#!/bin/bash' "${@:2}" >"$1"
    chmod +x "$1"
}
