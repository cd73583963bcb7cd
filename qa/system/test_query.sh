# shellcheck shell=bash disable=SC2016 # jq's variables, and scripts in single quotes
# pmweave query, against dump, report and runs.

# shellcheck source=example_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/example_lib.sh"

readonly WITHOUT_NULLS='map(with_entries(select(.value != null))) | sort'

# agree SQL PROGRAM: the rows are those that jq makes of ./dump.json. The sources are in $sources.
agree() {
    pmweave query "${sources[@]}" --json "$1" 2>messages | jq -cS -s "$WITHOUT_NULLS | .[]" >ours
    jq -cS -s "$2 | $WITHOUT_NULLS | .[]" dump.json >theirs
    diff ours theirs >difference || fail "$1: $(<messages) $(head difference)"
    rows_compared=$((${rows_compared-0} + $(wc -l <ours)))
}

# Sets `in_sql` and `in_jq` to one condition.
draw_condition() {
    local names=(load Load 'load table' "it's" -x 7 é) kinds=(shell marker log kernel)
    local name=${names[RANDOM % 7]} kind=${kinds[RANDOM % 4]} host=h$((RANDOM % 3 + 1))
    local time=$((1000 + RANDOM % 2000))000000 number=$((RANDOM % 3))
    case $((RANDOM % 8)) in
    0) in_sql="name = '${name//\'/\'\'}'" in_jq=".name == \"$name\"" ;;
    1) in_sql="name >= '${name//\'/\'\'}'" in_jq=".name >= \"$name\"" ;;
    2) in_sql="source = '$kind'" in_jq=".source == \"$kind\"" ;;
    3) in_sql="host IN ('$host', 'h1')" in_jq="(.host == \"$host\" or .host == \"h1\")" ;;
    4) in_sql="time_ns BETWEEN $time AND $time + 1e9" in_jq="(.time_ns >= $time and .time_ns <= $time + 1e9)" ;;
    5) in_sql="time_ns < $time" in_jq=".time_ns < $time" ;;
    6) in_sql="status = $number" in_jq=".status == $number" ;;
    7) in_sql="fields ->> 'rows' > $number" in_jq=".fields.rows > $number" ;;
    esac
}

test_answers_agree_with_dump_and_jq() {
    local sources=(-a h1 -a h2 -a h3) keys=(name host source status state trace)
    local seed in_sql in_jq where select key percent
    for seed in 1 2 3; do
        "$WEAVE_BUILD/system/random_archive" "h$seed" "$seed"
    done
    pmweave dump "${sources[@]}" --json >dump.json

    agree "SELECT * FROM points" 'map(select(.type == "point"))'
    agree "SELECT * FROM losses" 'map(select(.type == "loss"))'
    assert_contains "$(<messages)" \
        "at least $(jq -s 'map(.count) | add' dump.json) events were lost"
    assert_equal "$(jq -cS 'select(.type == "span")' dump.json | sort)" \
        "$(pmweave query "${sources[@]}" --json 'SELECT * FROM spans' 2>messages |
            jq -cS 'del(.self_ns) | with_entries(select(.value != null))' | sort)"
    RANDOM=20
    for seed in {1..24}; do
        draw_condition
        where=$in_sql select=$in_jq
        draw_condition
        if ((seed % 3)); then
            where+=" AND $in_sql" select+=" and $in_jq"
        else
            where+=" OR $in_sql" select+=" or $in_jq"
        fi
        key=${keys[RANDOM % 6]} percent=$((RANDOM % 101))
        select="map(select(.type == \"span\" and ($select)))"
        if ((seed % 4 == 0)); then
            agree "SELECT id, time, fields FROM spans WHERE $where" "$select | map({id, time, fields})"
            continue
        fi
        agree "SELECT $key, count(*) n, sum(duration_ns) total, percentile(duration_ns, $percent) p
                FROM spans WHERE $where GROUP BY $key" \
            "$select | group_by(.$key) | map({$key: .[0].$key} + (map(.duration_ns) | sort |
                {n: length, total: add, p: .[[(length * $percent / 100 | ceil) - 1, 0] | max]}))"
    done
    ((rows_compared > 600)) || fail "only $rows_compared rows were compared"
}

test_an_answer_is_the_same_in_little_memory() {
    local sql
    "$WEAVE_BUILD/system/span_archive" spans 100000
    for sql in \
        'SELECT name, count(*), sum(duration_ns), percentile(duration_ns, 99) FROM spans GROUP BY 1' \
        'SELECT percentile(time_ns, 50), count(DISTINCT id), max(fields) FROM spans' \
        'SELECT p.name, count(*) FROM spans p JOIN spans c ON c.parent = p.id GROUP BY 1' \
        'SELECT count(*), sum(s.duration_ns) FROM (SELECT time_ns t FROM spans ORDER BY 1 LIMIT 50)
            JOIN spans s ON s.time_ns BETWEEN t AND t + 1e6'; do
        pmweave query -a spans --csv "$sql" >whole
        pmweave query -a spans --csv --memory 2M "$sql" >bounded
        assert_equal "$(<whole)" "$(<bounded)" "$sql"
        assert_contains "$(sed 1d whole)" ,
    done
    if TMPDIR=$PWD/absent pmweave query -a spans --memory 2M 'SELECT max(id) FROM spans' >out 2>messages; then
        fail "100,000 spans cannot have been held in 2 MB"
    fi
    assert_equal "" "$(<out)"
    assert_contains "$(<messages)" "does not fit in --memory"
}

has_sample_since() {
    pmweave dump -a "$1" --no-events kernel.all.cpu.user --json >samples.json 2>/dev/null &&
        jq -es --argjson since "$2" 'any(.time_ns / 1e9 > $since)' samples.json >/dev/null
}

# The job is held until a sample lies within it.
record_night() {
    script_of job.sh 'load() { sleep "$1"; }' 'load 0' 'load 0.3 & wait' \
        'check() { date "+%FT%T.%NZ ERROR no such table" >>app.log; /bin/true; return 3; }' \
        check ': >held' 'read -r <gate'
    rm -f held gate
    mkfifo gate
    background pmweave record -q -o "nights/$1" --log app.log ./job.sh
    wait_until test -e held
    wait_until has_sample_since "nights/$1" "$EPOCHREALTIME"
    echo >gate
    wait $!
}

test_samples_runs_and_self_times_are_those_of_other_subcommands() {
    local sources=(-a nights)
    record_night 1
    record_night 2

    dump nights --no-events kernel.all.cpu.user kernel.all.load >dump.json
    agree "SELECT * FROM samples WHERE metric IN ('kernel.all.cpu.user', 'kernel.all.load')" .
    agree "SELECT * FROM samples WHERE metric = 'kernel.all.load'" 'map(select(.instance))'
    assert_equal "" "$(<messages)"
    agree "SELECT * FROM samples WHERE metric = 'kernel.all'" '[]'
    assert_contains "$(<messages)" "there are no samples of kernel.all;"
    sources+=(-m 'cpus=hinv.ncpu * 1')
    dump nights --no-events 'cpus=hinv.ncpu * 1' >dump.json
    agree "SELECT * FROM samples" .

    sources=(-a nights)
    pmweave runs -a nights --json >dump.json
    agree "SELECT * FROM runs" .
    sources+=(--run last)
    agree "SELECT DISTINCT run FROM runs UNION SELECT trace FROM spans" '[last | {run}]'

    local window
    window=$(dump nights/1 -x 'name == "sleep"' | jq -s 'max_by(.duration_ns).time_ns / 1e9 + 0.1')
    for window in "" "-S @$window"; do
        read -ra sources <<<"-a nights/1 $window"
        pmweave report "${sources[@]}" --json >dump.json
        agree "SELECT name, sum(self_ns) self_ns FROM spans WHERE name IN ('sleep', 'check') GROUP BY 1" \
            '.[0] | .commands + .functions | map(select(.name == "sleep" or .name == "check") | {name, self_ns})'
    done
}

test_every_recipe_answers_its_question() {
    local recipes index
    # What each must print: the job's own names and numbers, whatever its timing.
    local expected=('^load .* 4 ' 'job.sh +2 ' 'check +3 +job.sh' '^job.sh .* [0-9a-f]{32}$'
        '^job.sh .* [0-9.e-]+$' ' [1-4] +[0-9.]+$' '^check .*no such table' 'job.sh +0 .*nights/2$'
        '^[0-9-]{10},2,0?[0-9.]+$' '^h1 +ring full +[0-9]+ ')
    record_night 1
    record_night 2
    "$WEAVE_BUILD/system/random_archive" h1 1
    mapfile -d '' recipes < <(awk '/^```$/ { on = 0; printf "%c", 0 } on; /^```sh$/ { on = 1 }' \
        "$SOURCE_ROOT/man/recipes.md")
    assert_equal "${#expected[@]}" "${#recipes[@]}" recipes
    recipes[-1]=${recipes[-1]/nights/h1}
    for index in "${!recipes[@]}"; do
        bash -e -c "${recipes[index]}" >output
        grep -qE "${expected[index]}" output || fail "${recipes[index]} gives $(<output)"
    done
    read_examples pmweave-query.1 1
    run_example 1
    assert_printed p99_ms check
}

test_it_reads_an_agents_history_and_a_foreign_file() {
    start_host web1
    emit 'for n in 1 2 3; do pcp_trace begin step rows=$n; pcp_trace end; done'
    assert_equal $'host,rows\nweb1,6' "$(pmweave query -h "$WEAVE_HOST" --csv \
        "SELECT host, sum(fields ->> 'rows') AS rows FROM spans WHERE name = 'step'")"
    assert_equal "{\"cpus\":$(metric hinv.ncpu)}" "$(pmweave query -h "$WEAVE_HOST" --json \
        "SELECT max(value) cpus FROM samples WHERE metric = 'hinv.ncpu'")"

    printf '2026-12-25T10:00:0%s\n' '1Z INFO fine' '2Z ERROR =bad' >app.log
    assert_contains "$(pmweave query -a app.log --csv \
        "SELECT time, substr(fields ->> 'message', -4) FROM points WHERE time_ns > 1798192801000000000")" \
        $'\n2026-12-25T10:00:02.000000000Z,\'=bad'
}

test_mistakes_are_named_and_nothing_is_written() {
    "$WEAVE_BUILD/system/span_archive" a 10
    assert_refused 2 "the tables are spans, points, samples, losses, runs" \
        pmweave query -a absent 'SELECT * FROM span'
    assert_refused 2 "samples has type, host, metric" pmweave query -a a 'SELECT name FROM samples'
    assert_refused 2 "one statement of SQL, in quotes" pmweave query -a a SELECT 1
    assert_refused 2 "one statement of SQL, in quotes" pmweave query -a a
    assert_refused 2 "not both" pmweave query -a a --json --csv 'SELECT 1'
    assert_refused 1 "cannot open the archive absent" pmweave query -a absent 'SELECT 1'
    assert_refused 1 "malformed JSON" pmweave query -a a "SELECT json(name) FROM spans"
    assert_refused 1 "No space left" bash -c "pmweave query -a a 'SELECT 1' >/dev/full"
    assert_refused 2 "can only read" pmweave query -a a "VACUUM INTO 'copy.db'"
    assert_refused 2 "can only read" pmweave query -a a "ATTACH 'other.db' AS other"
    assert_equal "a.0 a.index a.meta" "$(echo *)"
}
