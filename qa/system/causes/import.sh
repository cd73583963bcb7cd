#!/bin/bash
# import.sh URL: loads a day's orders into PostgreSQL. Its stages are links to stage.py.
set -eu -o pipefail

until test -e orders.ready; do
    sleep 0.1
done
curl -sf --noproxy '*' -o orders.gz "$1"
flock import.lock psql -qc 'truncate orders'
./extract <orders.gz | ./transform | psql -qc '\copy orders from pstdin csv'
psql -qc "update days set total = (select sum(cents) from orders) where day = 1"
