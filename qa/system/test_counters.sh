# shellcheck shell=bash
# Counters in archives: whose each value is, and which rates there are.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

make_archive() {
    python3 "$SOURCE_ROOT/qa/system/counter_archive.py" "$1" "${2:-3}"
}

# samples ARCHIVE METRIC [OPTION]...: as words SECONDS:INSTANCE=VALUE.
samples() {
    pmweave dump --json --no-events -a "$@" |
        jq -r '"\(.time_ns / 1e9 - 1700000000 | round):\(.instance // "")=\(.value + 0)"' | sort -n | xargs
}

test_an_instance_has_the_name_of_its_time() {
    local version
    for version in 2 3; do
        printf '%s\n' '0 0:a=10 1:b=500' '10 0:a=20 1:b=700' | make_archive first$version $version
        printf '%s\n' '100 0:b=30 1:c=40' '110 0:b=60 1:c=80' | make_archive second$version $version
        echo '200 0:a=7' | make_archive third$version $version
        pmlogextract {first,second,third}$version day$version
        assert_equal '0:a=10 10:a=20 200:a=7' "$(samples day$version 'demo.level[a]')"
        assert_equal '100:b=30 100:c=40' "$(samples day$version demo.level -S 50s -T 55s)"
        assert_equal '10:a=1 10:b=20 110:b=3 110:c=4' "$(samples day$version demo.count)"
        assert_equal '10:a=1 10:b=20 110:b=3 110:c=4' "$(samples day$version 'r=rate(demo.count)')"
    done
}

test_no_derived_rate_spans_a_reset() {
    make_archive reset <<'EOF'
0 0:a=100 1:b=1000
10 0:a=200 1:b=2000
20 0:a=10 1:b=3000
30 0:a=110 1:b=4000
EOF
    local each='10:a=10 10:b=100 20:b=100 30:a=10 30:b=100'
    assert_equal "$each" "$(samples reset demo.count)"
    assert_equal "$each" "$(samples reset 'r=rate(demo.count)')"
    assert_equal "$each" "$(samples reset 'r=delta(demo.count) / 10')"
    # The other instance hides the reset in a sum.
    assert_equal '10:=110 30:=110' "$(samples reset 'r=sum(demo.count)')"
    assert_equal 10 "$(samples reset demo.count 'r=rate(demo.count)' | wc -w)"
    mkdir derived
    printf '%s\n' 'site.speedy = 1' 'site.speed = rate(demo.count)' >derived/site.conf
    assert_equal "$each" "$(PCP_DERIVED_CONFIG=$PWD/derived samples reset site.speed)"
}

test_no_derived_rate_spans_a_gap() {
    printf '%s\n' '0 0:a=10' '10 0:a=20' | make_archive before
    printf '%s\n' '100 0:a=5000' '110 0:a=5020' | make_archive after
    pmlogextract before after day
    assert_equal '10:a=1 110:a=2' "$(samples day 'r=rate(demo.count)')"
    assert_equal '10:=1 110:=2' "$(samples day 'r=sum(demo.count)')"
    assert_equal '0:a=20 10:a=40 100:a=10000 110:a=10040' "$(samples day 'r=demo.level * 2')"
}
