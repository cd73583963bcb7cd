# shellcheck shell=bash disable=SC2016
# The checks on the project itself fail when they should: the test runner, lint and set-up.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# run_suite BODY...: the runner's output for a test with each of these bodies.
run_suite() {
    local i
    mkdir -p suite/stage/lib/{weave,pkgconfig}
    touch suite/stage/lib/{weave/pcp.sh,pkgconfig/libpcp_weave.pc}
    ln -sf "$SOURCE_ROOT"/qa/system/{run,reap.sh} suite
    {
        printf '. %q\n' "$SOURCE_ROOT/qa/system/lib.sh"
        for ((i = 1; i <= $#; i++)); do
            printf 'test_%s() {\n%s\n}\n' "$i" "${!i}"
        done
    } >suite/test_made.sh
    WEAVE_BUILD=$PWD/suite WEAVE_TEST_JOBS=$# suite/run || (($? == 1))
}

test_a_crash_inside_a_substitution_fails_the_test() {
    local output
    output=$(run_suite 'assert_lacks "$(sh -c "kill -KILL \$\$")" secret' \
        'assert_equal "" "$(false)$(true)"' 'assert_equal 0 "$(false | wc -l)"' \
        'assert_lacks "$(false; echo public)" secret' 'assert_equal "" "$(matching x absent)"' \
        'prints_nothing false' 'assert_equal "" "$(matching x /dev/null)"' 'skip for a reason')
    assert_contains "$output" 'ok    made:7'
    assert_contains "$output" 'skip  made:8: for a reason'
    assert_contains "${output##*$'\n'}" '1 passed, 6 failed, 1 skipped; the failures: made:'
}

test_tests_run_side_by_side_and_their_output_is_whole() {
    local meet="touch $PWD/\$1; wait_until test -e $PWD/\$2; echo \$1 1; sleep 0.1; echo \$1 2; exit 1"
    run_suite "set a b; $meet" "set b a; $meet" >output
    assert_contains "$(<output)" $'FAIL  made:1\n      a 1\n      a 2\n'
    assert_contains "$(<output)" $'FAIL  made:2\n      b 1\n      b 2\n'
}

# complaints COMMAND...: what a check prints, when it fails as it should.
complaints() {
    "$@" 2>&1 && fail "$* passed"
    (($? == 1))
}

test_lint_refuses_checks_that_cannot_fail_and_twin_helpers() {
    local line
    while read -r line; do
        echo "    $line" >bad.sh
        assert_contains "$(complaints "$SOURCE_ROOT/qa/check-tests" bad.sh)" bad.sh:1:
    done <<'END'
[[ -z $(recent) ]] || fail leaked
[[ $(recent) != *secret* ]]
! recent | grep secret
assert_lacks "$(recent || true)" secret
assert_equal "" "$(recent | grep secret || :)"
END
    printf 'helper() {\n    :\n}\n' | tee one.sh >two.sh
    "$SOURCE_ROOT/qa/check-tests" one.sh
    assert_contains "$(complaints "$SOURCE_ROOT/qa/check-tests" one.sh two.sh)" 'also in one.sh'
}

# check_includes FILE:INCLUDED...: check-layers on a tree that has only these.
check_includes() {
    local pair
    rm -rf tree
    mkdir -p tree/{metrics,pmda,shell,client}
    for pair; do
        mkdir -p "tree/$(dirname "${pair%:*}")"
        echo "#include \"${pair#*:}\"" >>"tree/${pair%:*}"
    done
    "$SOURCE_ROOT/qa/check-layers" tree
}

test_lint_refuses_circles_and_includes_that_point_up() {
    check_includes client/a.c:client/a.h client/a.c:client/x/b.h client/x/b.h:metrics/util/c.h
    assert_contains "$(complaints check_includes pmda/a.c:pmda/b.h pmda/b.h:pmda/c.h pmda/c.c:pmda/a.h)" \
        'pmda/c -> pmda/a is part of a circle'
    assert_contains "$(complaints check_includes pmda/x/a.c:pmda/y/b.h pmda/y/c.c:pmda/x/d.h)" \
        'pmda/y/ -> pmda/x/ is part of a circle'
    assert_contains "$(complaints check_includes pmda/x/p/a.c:pmda/y/b.h pmda/y/c.c:pmda/x/q/d.h)" \
        'pmda/y/** -> pmda/x/** is part of a circle'
    assert_contains "$(complaints check_includes metrics/util/a.c:metrics/new/b.h)" 'is above this file'
    assert_contains "$(complaints check_includes client/trace/a.c:client/report/b.h)" 'is above this file'
    assert_contains "$(complaints check_includes client/a.c:pmda/b.h)" 'is above this file'
}

test_lint_refuses_a_symbol_that_is_defined_twice() {
    local check=$SOURCE_ROOT/qa/check-symbols
    cc -xc -c -o one.o - <<<'int twin; static int own = 1; int main(void) { return own; }'
    cc -xc -c -o two.o - <<<'int twin = 2;'
    cc -xc -c -o other.o - <<<'int own; int pmFetch; int main(void) { return 0; }'
    ar rc two.a two.o
    "$check" one.o other.o
    assert_equal 'twin is defined in one.o and in two.a[two.o]' "$(complaints "$check" one.o two.a)"
    assert_contains "$(complaints "$check" other.o "$WEAVE_PREFIX/bin/pmweave")" 'pmFetch is defined in'
}

# `make check-install` shows the same for all that they depend on, in a fresh root.
test_no_package_that_is_to_be_installed_enables_a_service() {
    [[ -e /var/lib/dpkg/info/pcp.postinst ]] || skip "needs Debian's PCP"
    local package packages script scripts=()
    packages=$(make -sn -C "$SOURCE_ROOT" packages | sed -n 's/^qa.packaging.need-packages //p')
    assert_contains " $packages " ' pcp '
    for package in $packages; do
        # Every machine has util-linux. The unit of nftables stays off, and that of sudo is masked.
        [[ $package =~ ^(util-linux|nftables|sudo)$ ]] && continue
        for script in /var/lib/dpkg/info/"$package"{,:*}.postinst; do
            [[ ! -e $script ]] || scripts+=("$script")
        done
    done
    assert_equal /var/lib/dpkg/info/pcp.postinst \
        "$(grep -lE 'deb-systemd-(helper|invoke)|invoke-rc.d' "${scripts[@]}")" \
        "those that do not belong in UNPACKED_PACKAGES"
}

test_set_up_announces_pcps_services_and_removes_nothing() {
    mkdir mocks
    printf '#!/bin/sh\n%s\n' 'exit 1' >mocks/dpkg-query
    printf '#!/bin/sh\n%s\n' 'echo 0' >mocks/id
    printf '#!/bin/sh\n%s\n' 'echo apt-get "$@"' >mocks/apt-get
    chmod +x mocks/*
    PATH=$PWD/mocks:$PATH "$SOURCE_ROOT/qa/packaging/need-packages" pcp >output
    assert_contains "$(sed /^apt-get/q output)" "starts PCP's own services"
    assert_contains "$(grep '^apt-get install' output)" ' --no-remove '
    assert_lacks "$(PATH=$PWD/mocks:$PATH "$SOURCE_ROOT/qa/packaging/need-packages" python3-pcp)" services
}
