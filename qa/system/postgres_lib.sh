# shellcheck shell=bash disable=SC2016 # scripts are given in single quotes
# A real import into PostgreSQL, and nine causes to plant in it.

# shellcheck source=causes_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/causes_lib.sh"

# shellcheck disable=SC2034 # for those who source this
IMPORT_CAUSES=(row_lock first_stage last_stage hot_stage http_peer neighbour file_lock retry_loop
    memory_hog)

# A server of the ordinary user's, with its log in db/log. It listens on a Unix socket only.
start_postgres() {
    local bin share
    bin=$(unpacked '/usr/lib/postgresql/*/bin/postgres' | tail -n 1)
    [[ -x $bin ]] || skip "needs PostgreSQL"
    # That user may not be able to reach the checkout.
    bin=${bin%/postgres} share=${bin/\/lib\/postgresql//share/postgresql}
    mkdir -p db/usr/{lib,share}/postgresql
    chmod 777 db
    cp -r "${bin%/bin}" db/usr/lib/postgresql
    cp -r "${share%/bin}" db/usr/share/postgresql
    bin=$(echo "$PWD"/db/usr/lib/postgresql/*/bin)
    ln -sf "$(compgen -G '/usr/lib/postgresql/*/bin/psql' | tail -n 1)" "$WEAVE_PREFIX/bin"
    export PGHOST=$PWD/db PGPORT=5432 PGUSER=weave PGDATABASE=postgres
    "${ORDINARY[@]}" "$bin/initdb" -U weave -A trust --no-sync --no-locale db/data >/dev/null
    at_exit "${ORDINARY[@]}" "$bin/pg_ctl" -D "$PWD/db/data" -m immediate stop
    "${ORDINARY[@]}" "$bin/pg_ctl" -D db/data -l db/log -s -t 200 start -o "-h '' -k $PGHOST \
        -c fsync=off -c jit=off -c log_lock_waits=on -c deadlock_timeout=100ms"
    psql -q <<'END'
create table orders (id int, cents int, item text);
create table days as select 1 as day, 0 as total;
create table delay as select 0.0 as seconds;
create function check_order() returns trigger language plpgsql as
    'begin perform pg_sleep(seconds / 20) from delay; return new; end';
create trigger checked before insert on orders for each row when (new.id % 1000 = 0)
    execute function check_order();
END
}

prepare_import() {
    local name
    cp "$SOURCE_ROOT/qa/system/causes/import.sh" .
    for name in extract transform serve; do
        cp "$WEAVE_PREFIX/bin/stage.py" "$name"
    done
    : >port
    beside ./serve >port
    wait_until test -s port
}

# hold_until CONDITION SECONDS: a script that goes on that long after the condition comes true.
hold_until() {
    echo ": >held; until $1; do sleep 0.05; done; sleep $2"
}

# plant_in_import CAUSE SECONDS: then it explains a run of the import.
plant_in_import() {
    local pin=() helper=''
    rm -f ./*.nap ./*.cpu ./*.bytes held
    : >orders.ready
    psql -qc 'update delay set seconds = 0'
    case $1 in
    row_lock)
        beside psql -qc begin -c 'update days set total = 0' \
            -c "\\! $(hold_until "psql -tc 'select * from pg_locks where not granted' | grep -q ." "$2")"
        helper=$!
        wait_until test -e held
        expect_cause psql socket line=11 holder=postgres "object=$PGHOST/.s.PGSQL.5432"
        ;;
    first_stage)
        echo "$2" >extract.nap
        expect_cause extract sleep line=10
        ;;
    last_stage)
        psql -qc "update delay set seconds = $2"
        expect_cause psql socket line=10 holder=postgres
        ;;
    hot_stage)
        echo "$2" >transform.cpu
        expect_cause transform cpu starved line=10
        ;;
    http_peer)
        echo "$2" >serve.nap
        expect_cause curl socket line=8 holder=serve "object=127.0.0.1:$(<port)"
        ;;
    neighbour)
        pin=(taskset -c "$(cut -d ' ' -f 39 /proc/self/stat)")
        awk "BEGIN { print $2 / 6 }" >transform.cpu
        ln -f "$WEAVE_PREFIX/bin/actor" neighbour
        beside "${pin[@]}" sh -c 'for n in 1 2 3 4 5; do ./neighbour cpu:60000 & done; wait'
        helper=$!
        expect_cause transform starved holder=neighbour
        ;;
    file_lock)
        rm -f orders.gz
        beside flock import.lock sh -c "$(hold_until 'test -e orders.gz' "$2")"
        helper=$!
        wait_until test -e held
        expect_cause flock lock line=9 holder=sh "object=$PWD/import.lock"
        ;;
    retry_loop)
        rm -f orders.ready run.0
        beside sh -c "$(hold_until 'test -e run.0' "$2"); : >orders.ready"
        helper=$!
        expect_cause sleep sleep line=6
        ;;
    memory_hog)
        echo 2e9 >transform.bytes
        expect_cause transform memory line=10
        ;;
    esac
    explain --log db/log "${pin[@]}" ./import.sh "http://127.0.0.1:$(<port)/"
    [[ -z $helper ]] || dismiss "$helper"
}
