# shellcheck shell=sh
# What Install and Remove share.

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

[ "$(id -u)" = 0 ] || die "run this as root; without root, see pmweave-host(1)"
[ -r "${PCP_DIR-}/etc/pcp.env" ] || die "PCP is not installed; install the package pcp"
# shellcheck source=/dev/null
. "${PCP_DIR-}/etc/pcp.env"

agent_directory=$PCP_PMDAS_DIR/weave

# Each line is a file of ours, and the link to it that a system install has.
links() {
    for file in Install Remove pmdaweave pmns help; do
        echo "$file $agent_directory/$file"
    done
    echo "pcp.sh /etc/pcp.sh"
    echo "pcp/pmrep.conf $PCP_SYSCONF_DIR/pmrep/weave.conf"
    echo "pcp/pmchart.view $PCP_VAR_DIR/config/pmchart/Weave"
    for file in pmlogconf/counters pmlogconf/events pmieconf/loss pmieconf/clock pmieconf/backlog \
        pmieconf/job_failed pmieconf/job_slow pmieconf/job_stuck; do
        echo "pcp/$file $PCP_VAR_DIR/config/${file%/*}/weave/${file#*/}"
    done
}

# run_pcp_procedure NAME [OPTION]...: it exits.
run_pcp_procedure() {
    procedure=$1
    shift
    cd "$agent_directory" || exit
    # shellcheck source=/dev/null
    . "$PCP_SHARE_DIR/lib/pmdaproc.sh"
    # shellcheck disable=SC2034 # read by PCP's procedures
    iam=weave pipe_opt=true socket_opt=false
    pmdaSetup
    "$procedure"
    exit
}
