# shellcheck shell=bash
# Our own text search and JSON reader, on 110-byte log lines, beside the libraries that could take
# their place. They are worth their code only while they are clearly faster.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

bench() {
    local search memmem json yajl
    "$WEAVE_BUILD/bench/parsing" >figures
    read -r search memmem json yajl <figures
    figure "Searching a line for a filter's text" ns "$search" memmem "$memmem" at_most 0.67
    figure "Reading an object of five fields" ns "$json" yajl "$yajl" at_most 0.67
}
