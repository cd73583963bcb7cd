# Notes each command of a zsh, from TRAPDEBUG. The format is in helper/note.h.

# _pcp_trace_note TYPE FRAMES_OF_OURS STATUS STAGES TEXT [FILE]
_pcp_trace_note() {
    emulate -L zsh -o no_xtrace -o no_multibyte
    local from=$_pcp_trace_id place=${funcfiletrace[$2]-} caller=${funcstack[$2 + 1]-} line
    local file=${6-${place%:*}} separator=$'\37' newline=$'\36'
    (( $+functions[$caller] )) || caller=
    # After -c, $0 stands in for the file, and may be any value.
    [[ -z $ZSH_EXECUTION_STRING || $file != $ZSH_ARGZERO || -e $file ]] || file=
    (( _pcp_trace_count = (_pcp_trace_count + 1) & 0xffffffff ))
    printf -v _pcp_trace_id %08x%08x $(( _pcp_trace_salt ^ sysparams[pid] )) $_pcp_trace_count
    line=($1 $EPOCHREALTIME $sysparams[pid] $_pcp_trace_id $_pcp_trace_pid $from
        $(( $#funcstack - $2 )) "${place##*:}" $3 "$4" $! "${ZSH_EXECUTION_STRING+c}$-" "${caller[1,200]}"
        "${PWD[1,500]}" "${file[1,500]}" "${5[1,2000]}")
    [[ -O $_pcp_trace_spool && ! -L $_pcp_trace_spool ]] &&
        print -r -- "${${(pj:$separator:)line}//$'\n'/$newline}" >>$_pcp_trace_spool/spool &&
        _pcp_trace_losing= || _pcp_trace_lose
    _pcp_trace_pid=$sysparams[pid]
    return 0
}

# _pcp_trace_debug STATUS STAGES
_pcp_trace_debug() {
    emulate -L zsh -o no_xtrace
    local place=${funcfiletrace[2]-}
    [[ -n $_pcp_trace_spool && $place != ($_pcp_trace_lib/*|*/pcp.sh:*) ]] || return 0
    if [[ $PCP_TRACE_MASK != $_pcp_trace_mask ]]; then
        _pcp_trace_mask=$PCP_TRACE_MASK
        _pcp_trace_note m 3 "$@" "$_pcp_trace_mask"
    fi
    # The script wants the trap for itself, or limits the size of the spool.
    if [[ $ZSH_DEBUG_CMD == (trap\ *DEBUG*|TRAPDEBUG\ *|ulimit\ (-*f\ |<->)*|limit\ *filesize*) ]]; then
        _pcp_trace_note g 3 "$@" ''
        _pcp_trace_leave
        return 0
    fi
    _pcp_trace_note c 3 "$@" "${ZSH_DEBUG_CMD% }"
    [[ $ZSH_DEBUG_CMD == pcp_trace\ [^s]* ]] ||
        export TRACEPARENT=$_pcp_trace_trace-$_pcp_trace_id-$_pcp_trace_flags
    return 0
}

_pcp_trace_exit() {
    {
        set -- "$?" "${pipestatus[*]}"
        emulate -L zsh -o no_xtrace
        [[ -n $_pcp_trace_spool && $_pcp_trace_pid == $sysparams[pid] ]] || return 0
        _pcp_trace_note x 2 "$@" ''
        [[ $_pcp_trace_pid != $_pcp_trace_first ]] || _pcp_trace_helper --finish $_pcp_trace_spool
        return 0
    } 2>/dev/null
}

_pcp_trace_hook_on() {
    setopt local_options no_ksh_arrays no_local_traps
    zmodload -F zsh/system p:sysparams && zmodload -F zsh/datetime p:EPOCHREALTIME &&
        _pcp_trace_join || return 0
    typeset -g _pcp_trace_count=$(( ${EPOCHREALTIME%.*} * 4099 )) _pcp_trace_id=0 _pcp_trace_mask=
    typeset -g _pcp_trace_pid=$sysparams[pid] _pcp_trace_first=$sysparams[pid]
    _pcp_trace_note z 5 0 0 "$_pcp_trace_outside" "${ZSH_SCRIPT:-$ZSH_ARGZERO}" 2>/dev/null
    if [[ ! -o debug_before_cmd ]] || { (( $+functions[TRAPDEBUG] )) &&
        [[ $functions[TRAPDEBUG] != *_pcp_trace_debug* ]] }; then
        _pcp_trace_note g 5 0 0 '' 2>/dev/null
        _pcp_trace_leave
        return 0
    fi
    typeset -gaU zshexit_functions
    zshexit_functions+=(_pcp_trace_exit)
    TRAPDEBUG() { { _pcp_trace_debug "$?" "${pipestatus[*]}" } 2>/dev/null }
}

_pcp_trace_hook_off() {
    : && _pcp_trace_exit
    _pcp_trace_leave
    unfunction TRAPDEBUG
}

_pcp_trace_hook_call() {
    emulate -L zsh -o no_xtrace
    local text
    printf -v text '%s\37' "$@"
    _pcp_trace_note v $(( funcstack[(i)pcp_trace] + 1 )) 0 0 "$text" 2>/dev/null
}
