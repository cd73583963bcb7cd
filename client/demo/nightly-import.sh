#!/bin/bash
# A small data-warehouse import, for `pmweave demo` and the tutorial.
# Usage: nightly-import.sh DIR, where DIR holds the private hosts etl, db1 and db2.
set -eu

# shellcheck source=/dev/null
. "${PCP_TRACE_SH:-/etc/pcp.sh}"
pcp_trace on

site=$1
scripts=${0%/*}
rows=100000

log() {
    printf 'level=%s msg="%s"\n' "$1" "$2" >>"$site/import.log"
}

# These hosts share a machine. Between real ones this is: pcp_trace ssh "$1" load.sh ...
load_on() {
    WEAVE_DIR=$site/$1/rings "$scripts/load.sh" "$site/orders.gz" "$site/$1.table"
}

extract() {
    awk -v rows=$rows 'BEGIN { for (i = 1; i <= rows; i++)
        printf "%d,%d,%.2f\n", i, rand() * 5000, rand() * 100 }' >"$site/orders.csv"
    pcp_trace mark extracted rows=$rows
    log info "extracted $rows orders"
}

transform() {
    sort -t , -k 2,2n "$site/orders.csv" | gzip >"$site/orders.gz"
    if ! grep -q ,refund "$site/orders.csv"; then
        log warning "no refunds in tonight's orders"
    fi
}

load() {
    local host
    for host in db1 db2; do
        load_on $host &
    done
    wait
    log info "loaded $rows orders"
}

publish() {
    cksum "$site"/db?.table >"$site/manifest"
    pcp_trace value import.rows $rows
    sleep 0.2
}

extract
transform
load
publish
