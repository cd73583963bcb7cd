# shellcheck shell=bash
# Tab completion, typed into real shells.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# completes TYPED RESULT
completes() {
    terminal send-keys C-u "$1" Tab
    wait_until shows "$2"
}

check_completion() {
    touch monday.meta monday.index monday.0
    at_exit terminal kill-server
    terminal new-session -d "$1"
    terminal send-keys "$2; echo rea''dy" Enter
    wait_until shows ready
    completes "pmweave rep" "pmweave report"
    completes "pmweave report --fol" "pmweave report --folded"
    completes "pmweave record --max" "pmweave record --max-size"
    completes "pmweave record --alw" "pmweave record --always-run"
    completes "pmweave --scr" "pmweave --screenshot"
    completes "pmweave host sta" "pmweave host start"
    completes "pmweave dump -a mo" "pmweave dump -a monday"
}

test_in_bash() {
    check_completion "HISTFILE=/dev/null bash --norc" \
        ". $WEAVE_PREFIX/share/bash-completion/completions/pmweave"
}

test_in_zsh() {
    check_completion "zsh -f" \
        "fpath+=$WEAVE_PREFIX/share/zsh/site-functions; autoload compinit; compinit -uD; bindkey -e"
}
