# shellcheck shell=bash
# Records a second from an agent's queue, through one pmcd, into a client that decodes them all.
# The peer is pmdaEventQueue with pmUnpackEventRecords, at the batch size that suits it best.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

client() {
    "$WEAVE_BUILD/bench/records_client" "$@"
}

peer_answers() {
    client peer "$WEAVE_HOST" 100 >/dev/null 2>&1
}

# rate ARGUMENT...: the median of five runs, in millions.
rate() {
    calculate "$(for _ in 1 2 3 4 5; do client "$@"; done | median) / 1e6"
}

bench() {
    local batch peer
    printf '[agent]\nmemory = 512M\n' >weave.conf
    start_host host --config weave.conf
    cp "$WEAVE_BUILD/bench/queue_agent" .
    echo "queue 471 pipe binary $PWD/queue_agent" >>host/pcp/pmcd.conf
    touch -d '+2 seconds' host/pcp/pmcd.conf
    kill -HUP "$(<host/pmcd.pid)"
    wait_until peer_answers
    client write 1000000

    peer=$(for batch in 100 300 1000 3000; do rate peer "$WEAVE_HOST" "$batch"; done | sort -g | tail -n 1)
    figure "event records to a client" M/s "$(rate read "$WEAVE_HOST" weave.filtered)" \
        pmdaEventQueue "$peer" at_least 2
    figure "the same in packed blocks" M/s "$(rate read "$WEAVE_HOST" weave.packed)" \
        pmdaEventQueue "$peer"
}
