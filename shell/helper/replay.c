#include "shell/helper/replay.h"

#include "shell/common/call.h"
#include "metrics/shell/patterns.h"
#include "shell/helper/shell.h"
#include "shell/helper/sources.h"

#include <stdlib.h>

static struct noted_shell *shells; /* the newest first */
static struct traceparent
    first_root; /* for a subshell that speaks only after its parent is forgotten */

static struct noted_shell *find_shell(pid_t pid)
{
    struct noted_shell *shell = shells;

    while (shell && shell->pid != pid)
        shell = shell->next;
    return shell;
}

static struct noted_shell *add_shell(const struct spool_note *note, struct traceparent root)
{
    struct noted_shell *shell = calloc(1, sizeof *shell);

    if (shell) {
        shell->pid = note->pid;
        shell->root = root;
        shell->last = *note;
        shell->next = shells;
        shells = shell;
    }
    return shell;
}

static void start_own_span(struct noted_shell *shell, enum span_kind kind,
                           const struct spool_note *note)
{
    struct noted_command *own = calloc(1, sizeof *own);

    if (!own)
        return;
    span_init(&own->span, kind, note->file, kind == KIND_SCRIPT ? 0 : note->line);
    own->span.context = shell->root;
    own->span.start = note->time;
    own->span.pid = note->pid;
    command_start(own);
    shell->own = own;
    shell->root.span = own->span.id;
}

/* A script that is run by its name has a span already: that of the command. */
static bool adopt_calling_span(const struct noted_shell *script, const struct spool_note *note)
{
    for (const struct noted_shell *shell = shells; shell; shell = shell->next) {
        struct noted_command *call = shell_find_command(shell, script->root.span);
        if (call && strcmp(call->span.name, file_name(note->file)) == 0) {
            call->span.kind = KIND_SCRIPT;
            return true;
        }
    }
    return false;
}

static void start_script(const struct spool_note *note)
{
    struct noted_shell *before = find_shell(note->pid);

    if (before && !before->is_ended) /* it has run exec */
        shell_end(before, &(struct span_outcome){
                              .time = note->time, .status = NO_STATUS, .inferred = true});
    struct noted_shell *shell = add_shell(note, context_from(note->text));
    if (!shell)
        return;
    /* The hook gives a span id of all ones for none. */
    if (shell->root.span == UINT64_MAX)
        shell->root.span = 0;
    shell->is_zsh = note->type == NOTE_ZSH;
    if (!adopt_calling_span(shell, note))
        start_own_span(shell, KIND_SCRIPT, note);
    if (!first_root.span)
        first_root = shell->root;
}

/* Decides from the parent's last command what kind of subshell this is. */
static void place_subshell(struct noted_shell *shell, struct noted_shell *parent,
                           const struct spool_note *note)
{
    struct noted_command *before = shell_find_command(parent, note->previous_id);

    shell->parent_pid = parent->pid;
    shell->is_zsh = parent->is_zsh;
    shell->withholds = parent->withholds;
    shell->may_write_secret = parent->may_write_secret;
    shell->tainted_line = parent->tainted_line;
    shell->root = shell_context(parent, note->depth);
    if (before && !parent->is_zsh && command_is_announced_by(before, note)) {
        before->span.kind = KIND_FUNCTION; /* as a stage or a job */
        shell->root.span = before->span.id;
        shell->skips_first_note = true;
    } else if (before && before->substitutions > 0 && before->depth == note->depth) {
        before->substitutions--;
        shell->root.span = before->span.id;
        shell->shows_status = !command_word(before->span.command);
        start_own_span(shell, KIND_SUBSTITUTION, note);
    } else if (before && parent->is_zsh) {
        shell->root.span = before->span.id;
        shell->shows_status = before->span.kind == KIND_SUBSHELL;
        shell->may_write_secret = true;
    } else {
        shell->shows_status = shell->may_write_secret = true;
        start_own_span(shell, KIND_SUBSHELL, note);
        shell_note_subshell(parent, note->previous_id, note);
        if (shell->own)
            shell->own->outcome.background = parent->last.last_background == note->pid;
    }
}

static struct noted_shell *shell_of(const struct spool_note *note)
{
    struct noted_shell *shell = find_shell(note->pid);

    if (shell && note->previous_pid == note->pid)
        return shell->is_ended ? NULL : shell;

    struct noted_shell *parent = find_shell(note->previous_pid);
    shell = add_shell(note, first_root);
    if (shell && parent)
        place_subshell(shell, parent, note);
    else if (shell)
        start_own_span(shell, KIND_SUBSHELL, note);
    if (shell)
        shell->withholds |= command_made_secret(note->previous_id);
    return shell;
}

/* A subshell that execs says nothing of its end, but its parent goes on only after that. */
static void note_moving_on(struct noted_shell *parent, const struct spool_note *note)
{
    parent->moved_on.time = 0;
    for (struct noted_shell *child = shells; child != parent; child = child->next) {
        if (child->parent_pid != parent->pid || child->is_ended || child->moved_on.time)
            continue;
        if (child->pid == note->last_background && child->own)
            child->own->outcome.background = true;
        if (child->pid == note->last_background || (child->own && child->own->outcome.background))
            continue;
        bool has_status = child->shows_status && note->stage_count == 1;
        child->moved_on = (struct span_outcome){
            .time = note->time, .status = has_status ? note->status : NO_STATUS, .inferred = true};
    }
}

static void replay_call(struct noted_shell *shell, const struct spool_note *note)
{
    char *arguments[EMIT_FIELDS_MAX + 1], *rest = note->text;
    struct call_site site = {shell_context(shell, note->depth), note->file, note->line, note->pid,
                             note->time};
    struct trace_call call;
    size_t count = 0;

    for (char *argument; count < EMIT_FIELDS_MAX && (argument = strsep(&rest, NOTE_SEPARATOR));)
        if (rest)
            arguments[count++] = argument;
    arguments[count] = NULL;
    call_parse(arguments, &call);
    call.is_cut = note->is_cut;

    if (call.verb == VERB_BEGIN && shell->manual_count < MANUAL_MAX) {
        shell->manual[shell->manual_count++] = (struct manual_span){note->id, note->time};
        call_begin(&call, &site, note->id);
    } else if (call.verb == VERB_BEGIN) {
        shell->manual_excess++;
        emit_loss(EMIT_SHELL, 1);
    } else if (call.verb == VERB_END && shell->manual_excess > 0) {
        shell->manual_excess--;
    } else if (call.verb == VERB_END && shell->manual_count > 0) {
        call_end(&call, &site, shell->manual[--shell->manual_count].id);
    } else if (call.verb == VERB_MARK) {
        call_mark(&call, &site);
    } else if (call.verb == VERB_VALUE) {
        emit_value(call.name, call.value);
    }
}

static void replay_exit(struct noted_shell *shell, const struct spool_note *note)
{
    struct spool_note last = *note;
    struct span_outcome outcome = {.time = note->time, .status = note->status};

    /* PIPESTATUS is the last command's, unless that is why the shell exits. */
    last.depth = shell->last.depth;
    last.line = -1;
    if (shell->open && strcmp(shell->open->span.name, "exit") != 0)
        shell_advance(shell, &last);
    struct noted_shell *parent = find_shell(shell->parent_pid);
    if (parent && shell->own && shell->own->outcome.background)
        shell_note_job_end(parent, shell->own->span.id);
    shell_end(shell, &outcome);
}

void replay_note(const struct spool_note *note)
{
    if (note->type == NOTE_BASH || note->type == NOTE_ZSH) {
        sources_add(note);
        start_script(note);
        return;
    }
    struct noted_shell *shell = shell_of(note);
    if (!shell)
        return;
    note_moving_on(shell, note);

    if (note->type == NOTE_COMMAND) {
        shell_advance(shell, note);
        if (!shell->skips_first_note)
            shell_announce(shell, note);
        shell->skips_first_note = false;
    } else if (note->type == NOTE_CALL) {
        replay_call(shell, note);
    } else if (note->type == NOTE_MASK) {
        patterns_set(note->text);
    } else if (note->type == NOTE_EXIT) {
        replay_exit(shell, note);
    } else if (note->type == NOTE_GIVE_UP) {
        shell_advance(shell, note);
        shell_end(shell, &(struct span_outcome){
                             .time = note->time, .status = NO_STATUS, .unfinished = true});
        emit_loss(EMIT_SHELL, -1);
    }
}

void replay_find_gone(void)
{
    for (struct noted_shell *shell = shells; shell; shell = shell->next)
        shell->is_gone = shell->is_gone || !process_lives(shell->pid);
}

/* A script's own shell says when it exits, so if it has not, it was killed or has run exec. */
static struct span_outcome unseen_end(const struct noted_shell *shell)
{
    const char *word = shell->open ? command_word(shell->open->span.command) : NULL;
    int stated = shell->open ? command_stated_status(shell->open) : NO_STATUS;

    if (shell->moved_on.time)
        return shell->moved_on;
    if (shell->parent_pid || word_is(word, "exec") || word_is(word, "trap") || stated != NO_STATUS)
        return (struct span_outcome){.status = stated, .inferred = true};
    return (struct span_outcome){.status = NO_STATUS, .unfinished = true};
}

bool replay_settle(void)
{
    for (struct noted_shell **link = &shells; *link;) {
        struct noted_shell *shell = *link;

        if (shell->is_gone && !shell->is_ended) {
            struct span_outcome outcome = unseen_end(shell);
            shell_end(shell, &outcome);
        }
        shell_settle(shell);
        if (shell->is_gone && !shell->jobs) {
            *link = shell->next;
            free(shell);
        } else {
            link = &shell->next;
        }
    }
    return shells != NULL;
}
