# shellcheck shell=bash disable=SC2016
# Weave is installed where some of a job's users cannot read it.

# shellcheck source=shell/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/shell/lib.sh"

test_a_bash_that_cannot_read_our_files_prints_nothing() {
    need_root "to act as other users"
    start_host host
    chmod 711 host
    local home="$PWD/o'brien \"q\" x" shell options
    mkdir -m 750 "$home" && chgrp 4001 "$home" && cp -r "$WEAVE_PREFIX/lib/weave" "$home"
    sed "s|@PREFIX@/lib|\$home|" "$SOURCE_ROOT/shell/pcp.sh" >pcp.sh
    script member.sh <<<'pwd >/dev/null'
    cat >job.sh <<'END'
home=$1 && . ./pcp.sh && pcp_trace on
setpriv --reuid 4000 --regid 4000 --clear-groups bash "$2" -c 'echo "$?"'
setpriv --reuid 4001 --regid 4001 --clear-groups ./member.sh
END
    for shell in bash 'env PCP_TRACE_BUILTIN=no bash' zsh dash; do
        for options in -eu -x -v -r; do
            # shellcheck disable=SC2086
            expect_run 0 "$(bash "$options" -c 'echo "$?"' 2>&1)" $shell job.sh "$home" "$options"
        done
    done
    await job.sh/setpriv/member.sh/pwd
}

test_likewise_under_record() {
    need_root "to act as another user"
    mkdir -m 700 home && cp -a "$WEAVE_PREFIX" home/weave
    expect_run 0 fine home/weave/bin/pmweave record -q -o archive -- \
        setpriv --reuid 4000 --regid 4000 --clear-groups bash -c 'echo fine'
}
