#!/bin/bash
# A database host's part of nightly-import.sh. Usage: load.sh ORDERS TABLE
set -eu

# shellcheck source=/dev/null
. "${PCP_TRACE_SH:-/etc/pcp.sh}"
pcp_trace on

orders=$1
table=$2

lock_table() {
    exec 9>"$table.lock"
    flock 9
}

copy_rows() {
    gzip -dc "$orders" >"$table"
}

build_index() {
    awk -F , '{ spent[$2] += $3 } END { for (c in spent) print c, spent[c] }' "$table" >"$table.index"
}

lock_table
copy_rows
build_index
