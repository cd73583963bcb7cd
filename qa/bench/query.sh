# shellcheck shell=bash
# A GROUP BY with a percentile over archives, beside DuckDB on the same events as JSON lines.
# Both have every core, and files in the page cache. It needs 6 GB of disk.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# best_run OUTPUT COMMAND...: seconds by the wall clock and of CPU, and KB, of the faster of two runs.
best_run() {
    for _ in 1 2; do
        /usr/bin/time -f '%e %U %S %M' -o usage "${@:2}" >"$1"
        awk '{ print $1, $2 + $3, $4 }' usage
    done | sort -g | sed -n 1p
}

bench() {
    local spans=${QUERY_SPANS:-10000000} format peer='' peer_cpu seconds cpu kb
    local sql='SELECT name, count(*) AS n, percentile(duration_ns, 99) AS p99 FROM spans
        GROUP BY name ORDER BY name'

    for format in records packed; do
        "$WEAVE_BUILD/bench/dump_archive" "$format" "$spans" "$format"
    done
    if command -v duckdb >/dev/null; then
        pmweave dump -a packed --json --unsorted >spans.json
        sync spans.json records.*
        read -r peer peer_cpu _ < <(best_run theirs duckdb -csv -c "CREATE VIEW spans AS FROM read_json('spans.json');
            CREATE MACRO percentile(x, p) AS quantile_disc(x, p / 100); $sql")
    fi
    for format in records packed; do
        read -r seconds cpu kb < <(best_run ours pmweave query -a "$format" --csv "$sql")
        if [[ $peer ]]; then
            assert_equal "$(<theirs)" "$(<ours)"
            figure "p99 by name of $spans spans, $format" s "$seconds" DuckDB "$peer" at_most 0.5
            figure "the same in CPU time" s "$cpu" DuckDB "$peer_cpu"
        else
            echo "p99 by name of $spans spans, $format: $seconds s; duckdb is not on PATH"
        fi
    done
    printf '%-46s %10.4g bytes\n' "memory for a span" "$(calculate "$kb * 1024 / $spans")"
}
