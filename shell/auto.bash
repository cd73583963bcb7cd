if { [[ ${PCP_TRACE_BUILTIN-} != no ]] && builtin enable -f "${BASH_SOURCE[0]%/*}/pcp_trace.so" pcp_trace; } 2>&-; then pcp_trace; { return; } 2>&-; fi
# BASH_ENV names this file so that scripts are traced unedited. The builtin does all the rest, and
# stands first because `bash -v` prints each line that it reads. Closing 2 leaves a descriptor
# free under a low limit. Without the builtin:
{
    _pcp_trace_last=$_
    _pcp_trace_lib=${BASH_SOURCE[0]%/*}
    # shellcheck source=portable.sh
    . "$_pcp_trace_lib/portable.sh"
    _pcp_trace_users=${WEAVE_BASH_ENV-}
    [[ $_pcp_trace_users != */weave/auto.bash ]] || _pcp_trace_users=
} 2>&- 2>/dev/null
if { [[ $_pcp_trace_users ]]; } 2>&- 2>/dev/null; then
    eval "_pcp_trace_users=\"${_pcp_trace_users//\"/\\\"}\""
    # shellcheck source=/dev/null
    [[ ! -e $_pcp_trace_users ]] || . "$_pcp_trace_users"
fi
{
    pcp_trace on
    : "$_pcp_trace_last"
} 2>&- 2>/dev/null
