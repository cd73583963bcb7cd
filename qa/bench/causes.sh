# shellcheck shell=bash
# How often the first cause is the planted one: in random jobs, and in an import into PostgreSQL.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
# shellcheck source=../system/postgres_lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/postgres_lib.sh"

JOB_COUNT=${WEAVE_BENCH_JOBS:-100}

# judge WHAT: prints the verdict on the first cause, and shows the reason for a miss.
judge() {
    local verdict
    verdict=$(verdict '.[0]')
    echo "$verdict"
    [[ $verdict == right ]] || { echo "$1: $verdict; planted: $(jq -c . planted)" && first_causes; } >&2
}

# score_level LEVEL: writes a verdict a line to the file LEVEL.verdicts.
score_level() {
    local seed
    for ((seed = 1; seed <= JOB_COUNT; seed++)); do
        mkdir -m 777 "$seed"
        cd "$seed" || exit
        play_random_job "$seed" 600
        judge "$1, seed $seed"
        cd ..
    done >"$WEAVE_TEST/$1.verdicts"
}

# The two levels run at once, so each is more noise for the other.
random_jobs() {
    local level players=()
    for level in sampled exact; do
        use_actors "$level"
        (
            cleanups=()
            trap run_cleanups EXIT
            score_level "$level"
        ) &
        players+=($!)
    done
    wait "${players[0]}"
    wait "${players[1]}"
    for level in sampled exact; do
        figure "random jobs, $level: planted cause first" jobs \
            "$(matching -cx right "$WEAVE_TEST/$level.verdicts")" all "$JOB_COUNT" at_least 0.95
        limit "random jobs, $level: another cause first" jobs \
            "$(matching -cx wrong "$WEAVE_TEST/$level.verdicts")" 0
    done
}

planted_imports() {
    local level cause
    for level in sampled exact; do
        rm -r "${WEAVE_TEST:?}/$level"
        use_actors "$level"
        start_postgres
        prepare_import
        for cause in "${IMPORT_CAUSES[@]}"; do
            plant_in_import "$cause" 1
            judge "$level, $cause"
        done >verdicts
        figure "an import, $level: planted cause first" causes "$(matching -cx right verdicts)" \
            all "${#IMPORT_CAUSES[@]}" at_least 1
    done
}

bench() {
    random_jobs
    planted_imports
}
