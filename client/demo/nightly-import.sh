#!/bin/bash
# A small data-warehouse import, for `pmweave demo` and the tutorial.
# Usage: nightly-import.sh DIR [ROWS], where DIR holds the private hosts etl, db1 and db2.
set -eu

# shellcheck source=/dev/null
. "${PCP_TRACE_SH:-/etc/pcp.sh}"
pcp_trace on

site=$1
scripts=$(realpath "${0%/*}")
rows=${2:-300000}
export scripts rows

log() {
    printf 'level=%s msg="%s"\n' "$1" "$2" >>"$site/import.log"
}

# These hosts share a machine. Between real ones this is: pcp_trace ssh "$1" load.sh ...
load_on() {
    WEAVE_DIR=$site/$1/rings "$scripts/load.sh" "$site/orders.gz" "$site/$1.table"
}

extract() {
    make -sB -C "$site" -f "$scripts/Makefile"
    pcp_trace mark extracted rows="$rows"
    log info "extracted $rows orders"
}

load() {
    local host job jobs=() status=0
    for host in db1 db2; do
        load_on $host &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do
        wait "$job" || status=$?
    done
    ((status == 0)) || return $status
    log info "loaded $rows orders"
}

publish() {
    cksum "$site"/db?.table >"$site/manifest"
    pcp_trace value import.rows "$rows"
}

extract
load
publish
