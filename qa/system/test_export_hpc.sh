# shellcheck shell=bash
# SLOG2, in a reader of our own that stands in for Jumpshot, and OTF2, in the real otf2-print.

# shellcheck source=traces_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/traces_lib.sh"

# as_slog2 OPTION...: exports, and prints what the reader finds.
as_slog2() {
    pmweave export --format slog2 -o out.slog2 "$@"
    python3 "$SOURCE_ROOT/qa/system/read_slog2.py" out.slog2
}

# as_otf2 OPTION...: exports, and leaves what otf2-print says in ./printed.
as_otf2() {
    rm -rf out
    pmweave export --format otf2 -o out "$@"
    otf2-print -A -Werror out/traces.otf2 >printed 2>complaints
    assert_equal '' "$(<complaints)"
}

# "NAME START END" for each region in ./printed, which must be left in the right order.
regions() {
    awk '$1 == "ENTER" || $1 == "LEAVE" { split($0, part, "\"") }
        $1 == "ENTER" { open[$2, ++depth[$2]] = part[2] " " $3 }
        $1 == "LEAVE" { entered = open[$2, depth[$2]--]
            print index(entered, part[2] " ") == 1 ? entered " " $3 : "crossed" }' printed
}

# The same from dump. With a first argument of 1, times count from the first event.
extents() {
    dump "${@:2}" | python3 -c 'import json, sys
events = [json.loads(line) for line in sys.stdin]
for event in events:
    start = event["time_ns"] - int(sys.argv[1]) * events[0]["time_ns"]
    print(event.get("name", "weave:loss"), start, start + event.get("duration_ns", 0))' "$1"
}

# ./crowd.json: 12,000 seeded spans that nest, cross and start together, and points with messages.
make_crowd() {
    python3 - >crowd.json <<'EOF'
import json, random
random.seed(1)
def event(i, phase, **more):
    return dict(ph=phase, name="n%d" % (i % 7), pid=1, tid=1 + i % 3, ts=random.randrange(20000) * 5, **more)
spans = [event(i, "X", dur=random.choice([0, 5, 10, 40, 40000 if i < 40 else 15])) for i in range(12000)]
points = [event(i, "i", args={side: i}) for i in range(500) for side in ("send", "receive")]
print(json.dumps(spans + points))
EOF
}

# ./job: two ranks of a real MPI send each other messages of 1 to 6 bytes.
# The arguments are a command that starts the launcher.
record_mpi() {
    cat >ring.c <<'EOF'
#include <mpi.h>
int main(void)
{
    char data[8] = "";
    int rank;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int size = 1; size <= 6; size++)
        if (size % 2 == rank)
            MPI_Send(data, size, MPI_CHAR, !rank, 10 + size, MPI_COMM_WORLD);
        else
            MPI_Recv(data, 8, MPI_CHAR, !rank, 10 + size, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
EOF
    mpicc.mpich ring.c -o ring
    UCX_TLS=self,sm pmweave record -q -o job --preload mpi -- "$@" \
        mpirun.mpich -launcher fork -hosts 127.0.0.1 -iface lo -n 2 ./ring
}

test_slog2_has_every_event_in_a_tree_with_previews() {
    make_crowd
    as_slog2 -a crowd.json >found
    jq -e '.depth >= 3' found
    extents 1 crowd.json >expected
    jq -r '.drawables[] | select(.shape != "arrow") | "\(.name) \(.times[0]) \(.times[-1])"' found >actual
    assert_same_lines expected actual
    dump crowd.json | jq -rs '.[0].time_ns as $zero | map(select(.type == "point")) |
        group_by(.fields.send // .fields.receive)[] | sort_by(.fields.receive) |
        "\(.[0].time_ns - $zero) \(.[1].time_ns - $zero)"' >expected
    jq -r '.drawables[] | select(.shape == "arrow") | .times | join(" ")' found >actual
    assert_same_lines expected actual
}

test_slog2s_legend_has_self_times() {
    echo '[{"ph":"X","name":"<html>in","ts":0,"dur":25},{"ph":"X","name":"out","ts":0,"dur":100}]' >two.json
    as_slog2 -a two.json | jq -e '.shares | .out == [1, 0.75, 1] and .[" <html>in"] == [0.25, 0.25, 1]'
    as_slog2 -a two.json -x 'pid == 9' | jq -e '.drawables == []'
}

test_slog2_nests_locks_and_tells_their_modes() {
    make_two_nodes
    as_slog2 -a node1 -a node2 >found
    assert_equal 'lockspace|resource 0=orderly 1=shared 2=split 3=close|host 0=node1 1=node2|row' \
        "$(jq -r '.maps[0].columns | join("|")' found)"
    assert_equal 'EX 9,2,0 PR 9,2,1' "$(jq -r '.maps[0].paths as $paths | .drawables[] |
        select(.name | startswith("dlm:hold")) | select(.info | contains("resource=split")) |
        "\(.name[9:]) \($paths[.rows[0]] | join(","))"' found | xargs)"
    jq -e '[.drawables[] | select(.shape == "arrow") | .times[1] - .times[0]] |
        length == 12 and all(. > 0)' found
    as_slog2 -a node1 -a node2 -x 'name == "dlm:hold"' --group mode,host | jq -e '.maps | length == 1 and
        .[0].columns[0] == "mode 0=EX 1=PR 2=PW" and (.[0].paths | unique | length) == 6'
}

test_otf2_print_finds_every_event() {
    make_crowd
    as_otf2 -a crowd.json
    extents 0 crowd.json >expected
    regions >actual
    assert_same_lines expected actual
    assert_contains "$(<printed)" '"weave.pid"'
    as_otf2 -a crowd.json -x 'pid == 9'
}

test_an_mpi_run_keeps_its_ranks_and_messages() {
    record_mpi
    as_otf2 -a job
    extents 0 job >expected
    regions >actual
    assert_same_lines expected actual
    dump_exact job | jq -r 'select(.name == "mpi.sent" or .name == "mpi.received") |
        "MPI_\(if .fields.send then "SEND" else "RECV" end) \(.time_ns) \(.fields.peer) \(.fields.tag) \(.fields.bytes)"' >expected
    assert_equal 12 "$(wc -l <expected)"
    sed -nE 's/^(MPI_[A-Z]+) +[0-9]+ +([0-9]+) +[A-Za-z]+: ([0-9]+) .*Tag: ([0-9]+), Length: ([0-9]+)$/\1 \2 \3 \4 \5/p' \
        printed >actual
    assert_same_lines expected actual
    assert_equal 2 "$(grep -c '^LOCATION_GROUP .*"MPI Rank [01]"' printed)"
    assert_equal "$(dump job --no-events mem.util.used | wc -l)" "$(grep -c '^METRIC .*"mem.util.used"' printed)"
    as_otf2 -a job -x 'rank == 1' --no-counters
    assert_contains "$(<printed)" 'Receiver: 0 ("not traced"'

    assert_equal '10 01 10 01 10 01' "$(as_slog2 -a job | jq -r '.maps[0].paths as $ranks |
        .drawables | map(select(.shape == "arrow")) | sort_by(.times)[] | .rows | map($ranks[.][0]) | join("")' | xargs)"
}

test_otf2_refuses_two_mpi_runs_and_says_how_to_choose() {
    local between side
    record_mpi sh -c '"$@" && "$@"' sh
    assert_refused 1 'OTF2 holds one MPI run' pmweave export -a job --format otf2 -o out
    [[ ! -e out ]]
    between=$(pmweave export -a job --format otf2 -o out 2>&1 | sed -nE 's/.*give -T ([^ ]+) .*/\1/p' || true)
    for side in -T -S; do
        as_otf2 -a job "$side" "$between"
        assert_equal 2 "$(grep -c '^LOCATION_GROUP .*"MPI Rank' printed)"
        assert_equal 12 "$(grep -cE '^MPI_(SEND|RECV)' printed)"
    done
    assert_refused 1 "-x 'pid == " pmweave export -a job --format otf2 -o other -x 'name == "mpi.sent"'
}

test_a_group_that_no_event_has_is_named() {
    make_two_nodes
    as_slog2 -a node1 --group resorce,host,mod >found 2>said
    assert_contains "$(<said)" 'no event has the field "resorce" or "mod"'
    as_slog2 -a node1 --group resource,host >found 2>said
    assert_equal '' "$(<said)"
}

test_what_these_formats_cannot_do_is_refused() {
    local format
    make_crowd
    assert_refused 1 'slog2 needs a file' pmweave export -a crowd.json --format slog2 -o -
    assert_refused 2 'slog2 has no counters' pmweave export -a crowd.json --format slog2 -o x mem.util.used
    assert_refused 2 'is for slog2' pmweave export -a crowd.json --format otf2 -o x --group host
    assert_refused 2 'with commas between' pmweave export -a crowd.json --format slog2 -o x --group a,
    mkdir full
    for format in slog2 otf2; do
        assert_refused 1 'large' prlimit --fsize=100000 pmweave export -a crowd.json --format $format -o full/x
    done
    assert_equal '' "$(ls -A full)"
}
