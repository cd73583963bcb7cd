#!/bin/bash
# Runs the import NIGHTS times. Every other night a backup holds db2's table for a while.
# Usage: nights.sh DIR NIGHTS
set -eu

for ((night = 0; night < $2; night++)); do
    ((night == 0)) || sleep 1
    if ((night % 2 == 0)); then
        "${0%/*}/backup.py" "$1/db2.table" 2
    fi
    "${0%/*}/nightly-import.sh" "$1"
done
