# shellcheck shell=sh disable=SC3044,SC2015
# Defines pcp_trace for the shell that sources this file; see pcp_trace(1).
{
    [ -n "${BASH_VERSION-}" ] && {
        builtin pcp_trace init || {
            [ "${PCP_TRACE_BUILTIN-}" != no ] &&
                builtin enable -f "@PREFIX@/lib/weave/pcp_trace.so" pcp_trace
        }
    } || {
        _pcp_trace_lib="@PREFIX@/lib/weave"
        # shellcheck source=portable.sh
        [ -n "${_pcp_trace_is_defined-}" ] || . "$_pcp_trace_lib/portable.sh"
    }
} 2>/dev/null
