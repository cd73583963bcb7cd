# shellcheck shell=sh
# pcp_trace for any POSIX shell, by way of pcp_trace_helper. TRACEPARENT holds the current span.
# In bash and zsh, `on` adds a hook that notes each command for a relay (see helper/relay.h).
# Assignments stand apart from `export` and `local`, which `set -k` would rob of them.

: "${_pcp_trace_lib:?}"
_pcp_trace_is_defined=yes
_pcp_trace_spool=   # the relay's directory, while commands are being noted
_pcp_trace_losing=  # set while notes cannot be written
_pcp_trace_stack=   # for each open span, "hook", "none", or ITS/PREVIOUS TRACEPARENT, and a space

_pcp_trace_hook_on() { :; }
_pcp_trace_hook_off() { :; }

pcp_trace() {
    {
        _pcp_trace_options=$-
        _pcp_trace_status=0
        set +x
    } 2>/dev/null
    _pcp_trace_dispatch "$@" || _pcp_trace_status=$?
    {
        case $_pcp_trace_options in *x*) set -x ;; esac
        return "$_pcp_trace_status"
    } 2>/dev/null
}

_pcp_trace_dispatch() {
    [ -z "${ZSH_VERSION-}" ] || setopt local_options no_warn_create_global no_warn_nested_var
    case ${1-} in
    on | start) _pcp_trace_on ;;
    off | stop) _pcp_trace_off ;;
    init | setup) ;;
    begin) _pcp_trace_begin "$@" ;;
    end) _pcp_trace_end "$@" ;;
    mark | value) _pcp_trace_record "$@" ;;
    *) _pcp_trace_helper "$@" ;;
    esac
}

# With _pcp_trace_exec set, the helper replaces a subshell, so that the shell is its parent.
_pcp_trace_helper() {
    WEAVE_DIR=${WEAVE_DIR-} PCP_TRACE_MASK=${PCP_TRACE_MASK-} \
        ${_pcp_trace_exec-} "$_pcp_trace_lib/pcp_trace_helper" "$@"
}

_pcp_trace_record() {
    if [ -n "$_pcp_trace_spool" ]; then
        _pcp_trace_helper --check "$@" && _pcp_trace_hook_call "$@"
    else
        _pcp_trace_helper "$@"
    fi
}

_pcp_trace_begin() {
    if [ -n "$_pcp_trace_spool" ]; then
        _pcp_trace_record "$@" || return
        _pcp_trace_stack="hook $_pcp_trace_stack"
        return
    fi
    _pcp_trace_span=$(_pcp_trace_exec='exec' _pcp_trace_helper "$@") || return
    if [ -z "$_pcp_trace_span" ]; then
        _pcp_trace_stack="none $_pcp_trace_stack"
        return
    fi
    case ${TRACEPARENT-} in *[!0-9a-f-]*) TRACEPARENT= ;; esac
    _pcp_trace_stack="$_pcp_trace_span/${TRACEPARENT-} $_pcp_trace_stack"
    TRACEPARENT="$_pcp_trace_span" && export TRACEPARENT
}

_pcp_trace_end() {
    _pcp_trace_span=${_pcp_trace_stack%% *}
    _pcp_trace_stack=${_pcp_trace_stack#* }
    case $_pcp_trace_span in
    '') echo 'pcp_trace: end: no span has been begun in this shell' >&2 ;;
    none) _pcp_trace_helper --check "$@" ;;
    hook) [ -z "$_pcp_trace_spool" ] || _pcp_trace_record "$@" ;;
    *)
        TRACEPARENT="${_pcp_trace_span%/*}" && export TRACEPARENT
        _pcp_trace_helper "$@"
        TRACEPARENT=${_pcp_trace_span#*/}
        [ -n "$TRACEPARENT" ] || unset TRACEPARENT
        ;;
    esac
}

_pcp_trace_on() {
    [ -d "${WEAVE_DIR:-/run/pcp-weave}" ] || return 0
    case ${BASH_ENV-} in
    */weave/auto.bash) ;;
    *)
        [ -z "${BASH_ENV-}" ] || { WEAVE_BASH_ENV="$BASH_ENV" && export WEAVE_BASH_ENV; }
        BASH_ENV=$(_pcp_trace_exec='exec' _pcp_trace_helper --bash-env "$_pcp_trace_lib/auto.bash") || :
        WEAVE_SINCE=${BASH_ENV%% *} BASH_ENV=${BASH_ENV#* }
        export BASH_ENV WEAVE_SINCE
        ;;
    esac
    [ -z "${WEAVE_DIR-}" ] || export WEAVE_DIR
    [ -z "${PCP_TRACE_MASK-}" ] || export PCP_TRACE_MASK
    [ -n "$_pcp_trace_spool" ] || _pcp_trace_hook_on
    return 0
}

_pcp_trace_off() {
    [ -z "$_pcp_trace_spool" ] || _pcp_trace_hook_off
    case ${BASH_ENV-} in */weave/auto.bash) ;; *) return 0 ;; esac
    BASH_ENV=${WEAVE_BASH_ENV-}
    unset WEAVE_BASH_ENV WEAVE_SINCE
    [ -n "$BASH_ENV" ] || unset BASH_ENV
}

# Finds the relay of a calling script, or starts one. Sets the spool, the trace, the salt that ids
# are made from, and _pcp_trace_outside to the TRACEPARENT that this script is under.
_pcp_trace_join() {
    _pcp_trace_inherited=${TRACEPARENT-}
    _pcp_trace_relay=${WEAVE_RELAY-}
    # shellcheck disable=SC3067 # only bash and zsh come here
    [ -O "${_pcp_trace_relay#* }" ] && [ -n "$_pcp_trace_inherited" ] ||
        _pcp_trace_relay=$(_pcp_trace_exec='exec' _pcp_trace_helper --relay) || return
    WEAVE_RELAY="$_pcp_trace_relay" && export WEAVE_RELAY
    _pcp_trace_spool=${_pcp_trace_relay#* }
    _pcp_trace_salt=${_pcp_trace_relay#*-*-}
    _pcp_trace_salt=$((0x${_pcp_trace_salt%%?????????-?? *}))
    case $_pcp_trace_inherited in
    *[!0-9a-f-]*) false ;;
    00-????????????????????????????????-????????????????-??) _pcp_trace_outside=$TRACEPARENT ;;
    *) false ;;
    esac || {
        _pcp_trace_outside=${_pcp_trace_relay%% *}
        _pcp_trace_outside=${_pcp_trace_outside%-*-*}-ffffffffffffffff-${_pcp_trace_outside##*-}
    }
    _pcp_trace_trace=${_pcp_trace_outside%-*-*}
    _pcp_trace_flags=${_pcp_trace_outside##*-}
}

# A note could not be written: the spool's filesystem is full, or the spool has gone.
_pcp_trace_lose() {
    [ -n "$_pcp_trace_losing" ] || _pcp_trace_helper --lost || :
    _pcp_trace_losing=yes
}

_pcp_trace_leave() {
    _pcp_trace_spool=
    TRACEPARENT=$_pcp_trace_inherited
    [ -n "$TRACEPARENT" ] || unset TRACEPARENT
}

if [ -n "${ZSH_VERSION-}" ]; then
    # shellcheck source=/dev/null
    . "$_pcp_trace_lib/hook.zsh"
elif [ -n "${BASH_VERSION-}" ]; then
    # shellcheck source=/dev/null
    . "$_pcp_trace_lib/hook.bash"
fi
