# Notes each command of a bash that cannot load the builtin, from a DEBUG trap. The format is in
# helper/note.h. All of this runs under the script's options, and must neither fail nor print.
# shellcheck disable=SC2015,SC2016,SC2034,SC2154 # traps expand later; portable.sh has the rest

# The last argument keeps $_.
_pcp_trace_debug_trap='{ _pcp_trace_debug "$?" "${PIPESTATUS[*]}" "$LINENO" "$_"; } 2>/dev/null'
# The script's own EXIT trap follows, and `&& :` hands it $? without setting off errexit. The
# flag is set in the redirection, which is expanded before the DEBUG trap can see this as a command.
_pcp_trace_exit_trap='{ _pcp_trace_exit "$?" "${PIPESTATUS[*]}" "$_" && : "$_"; }'
_pcp_trace_exit_trap+=' 2>"/dev/null${BASH_VERSION:_pcp_trace_is_exiting=1:0}"; '

# _pcp_trace_note TYPE FRAMES_OF_OURS LINE STATUS STAGES TEXT [FILE]
_pcp_trace_note() {
    local from function directory file format
    from=$_pcp_trace_id directory=${PWD-} function=${FUNCNAME[$2]-} file=${7-${BASH_SOURCE[$2]-}}
    format='%s\37%s\37%s\37%s\37%s\37%s\37%s\37%s\37%s\37%s\37%s\37%s\37%.200s\37%.500s\37%.500s\37%.2000s\n'
    [[ $function != main && $function != source ]] || function=
    # After -c, $0 may stand in for the file, and be any value.
    [[ $- != *c* || $file != "$0" || -e $file ]] || file=
    builtin printf -v _pcp_trace_id %08x%08x "$((_pcp_trace_salt ^ BASHPID))" \
        "$((_pcp_trace_count = (_pcp_trace_count + 1) & 0xffffffff))"
    # shellcheck disable=SC2059
    [[ -O $_pcp_trace_spool && ! -L $_pcp_trace_spool ]] &&
        builtin printf "$format" "$1" "${EPOCHREALTIME-}" "$BASHPID" "$_pcp_trace_id" \
            "$_pcp_trace_pid" "$from" "$((${#BASH_SOURCE[@]} - $2))" "$3" "$4" "$5" "${!:-0}" \
            "$-" "$function" "${directory//$'\n'/?}" "${file//$'\n'/?}" \
            "${6//$'\n'/$'\36'}" >>"$_pcp_trace_spool/spool" &&
        _pcp_trace_losing= || _pcp_trace_lose
    _pcp_trace_pid=$BASHPID
}

# Makes $1 the part of the EXIT trap that comes before the script's own.
_pcp_trace_prefix_exit_trap() {
    local action
    action=$(builtin trap -p EXIT)
    action=${action#trap -- } && action=${action% EXIT}
    [[ $action != - ]] && builtin eval "action=$action" || action=
    action=$1${action#"$_pcp_trace_exit_trap"}
    builtin trap -- "${action:--}" EXIT
}

# Whether the command needs the DEBUG trap or `set -T` for itself, would see that a RETURN trap is
# inherited, limits the size of the spool, or restricts the shell, which then cannot write to it.
_pcp_trace_is_in_the_way() {
    case $1 in
    *trap\ *DEBUG* | *trap\ *RETURN* | set\ *functrace* | set\ [-+]*T* | shopt\ *extdebug*) return 0 ;;
    set\ -r* | set\ -[a-zA-Z]r* | set\ -[a-zA-Z][a-zA-Z]r*) return 0 ;;
    ulimit\ -*f\ ?* | ulimit\ [0-9]*) return 0 ;;
    esac
    return 1
}

_pcp_trace_debug() {
    [[ $_pcp_trace_spool && ${BASH_SOURCE[1]-} != "$_pcp_trace_lib"/* &&
        ${BASH_SOURCE[1]-} != */pcp.sh && ! $_pcp_trace_is_exiting ]] || return 0
    if [[ $_pcp_trace_pid != "$BASHPID" ]]; then
        # shellcheck disable=SC2064
        builtin trap -- "$_pcp_trace_exit_trap" EXIT
    elif [[ $_pcp_trace_previous == *trap\ * ]]; then
        _pcp_trace_prefix_exit_trap "$_pcp_trace_exit_trap"
    fi
    _pcp_trace_previous=$BASH_COMMAND
    if [[ ${PCP_TRACE_MASK-} != "$_pcp_trace_mask" ]]; then
        _pcp_trace_mask=${PCP_TRACE_MASK-}
        _pcp_trace_note m 2 "$3" "$1" "$2" "$_pcp_trace_mask"
    fi
    if _pcp_trace_is_in_the_way "$BASH_COMMAND"; then
        _pcp_trace_note g 2 "$3" "$1" "$2" ''
        _pcp_trace_unhook
        return 0
    fi
    _pcp_trace_note c 2 "$3" "$1" "$2" "$BASH_COMMAND"
    [[ $BASH_COMMAND == pcp_trace\ [!s]* ]] || TRACEPARENT=$_pcp_trace_trace-$_pcp_trace_id-$_pcp_trace_flags
    builtin export TRACEPARENT
}

_pcp_trace_exit() {
    if [[ $_pcp_trace_spool && $_pcp_trace_pid == "$BASHPID" ]]; then
        _pcp_trace_note x 2 0 "$1" "$2" ''
        [[ $BASHPID != "$_pcp_trace_first" ]] || _pcp_trace_helper --finish "$_pcp_trace_spool" || :
    fi
    return "$1"
}

_pcp_trace_unhook() {
    builtin trap - DEBUG
    _pcp_trace_prefix_exit_trap ''
    [[ $_pcp_trace_had_functrace ]] || builtin set +T
    _pcp_trace_leave
}

_pcp_trace_hook_on() {
    _pcp_trace_join || return 0
    _pcp_trace_count=$((SECONDS + ${EPOCHSECONDS:-0} * 4099)) _pcp_trace_id=0
    _pcp_trace_pid=$BASHPID _pcp_trace_mask='' _pcp_trace_previous='' _pcp_trace_is_exiting=''
    _pcp_trace_first=$BASHPID
    _pcp_trace_had_functrace=${-//[!T]/}
    _pcp_trace_note b 5 0 0 0 "$_pcp_trace_outside" "$0" 2>/dev/null
    if [[ $(builtin trap -p DEBUG RETURN) == *\'* ]] || builtin shopt -q restricted_shell; then
        _pcp_trace_note g 5 0 0 0 '' 2>/dev/null
        _pcp_trace_leave
        return
    fi
    _pcp_trace_prefix_exit_trap "$_pcp_trace_exit_trap"
    builtin set -T
    # shellcheck disable=SC2064
    builtin trap -- "$_pcp_trace_debug_trap" DEBUG
}

_pcp_trace_hook_off() {
    _pcp_trace_exit 0 0 2>/dev/null
    _pcp_trace_unhook
}

_pcp_trace_hook_call() {
    local text frames
    frames=1
    while [[ ${FUNCNAME[frames - 1]} != pcp_trace ]]; do frames=$((frames + 1)); done
    builtin printf -v text '%s\37' "$@"
    _pcp_trace_note v "$((frames + 1))" "${BASH_LINENO[frames - 1]}" 0 0 "$text" 2>/dev/null
}

# These must see the script's own DEBUG and RETURN traps, which a function would not inherit.
declare -ft pcp_trace _pcp_trace_dispatch _pcp_trace_on _pcp_trace_hook_on
