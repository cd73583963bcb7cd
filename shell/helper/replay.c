#include "shell/helper/replay.h"

#include "shell/common/call.h"
#include "shell/common/patterns.h"
#include "shell/helper/process.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

static struct process *processes; /* the newest first */
static struct context
    first_root; /* for a subshell that speaks only after its parent is forgotten */

bool process_lives(pid_t pid)
{
    char path[32], line[128] = "";

    if (kill(pid, 0) < 0 && errno == ESRCH)
        return false;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return true;
    const char *name_end = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    return !name_end || strncmp(name_end, ") Z", 3) != 0;
}

static struct process *find_process(pid_t pid)
{
    struct process *process = processes;

    while (process && process->pid != pid)
        process = process->next;
    return process;
}

static struct process *add_process(const struct note *note, struct context root)
{
    struct process *process = calloc(1, sizeof *process);

    if (process) {
        process->pid = note->pid;
        process->root = root;
        process->last = *note;
        process->next = processes;
        processes = process;
    }
    return process;
}

static void start_own_span(struct process *process, enum span_kind kind, const struct note *note)
{
    struct command *own = calloc(1, sizeof *own);

    if (!own)
        return;
    span_init(&own->span, kind, note->file, kind == KIND_SCRIPT ? 0 : note->line);
    own->span.context = process->root;
    own->span.start = note->time;
    own->span.pid = note->pid;
    command_start(own);
    process->own = own;
    process->root.parent = own->span.id;
}

/* A script that is run by its name has a span already: that of the command. */
static bool adopt_calling_span(const struct process *script, const struct note *note)
{
    for (const struct process *process = processes; process; process = process->next) {
        struct command *call = process_find_command(process, script->root.parent);
        if (call && strcmp(call->span.name, file_name(note->file)) == 0) {
            call->span.kind = KIND_SCRIPT;
            return true;
        }
    }
    return false;
}

static void start_script(const struct note *note)
{
    struct process *before = find_process(note->pid);

    if (before && !before->is_ended) /* it has run exec */
        process_end(before,
                    &(struct outcome){.time = note->time, .status = NO_STATUS, .inferred = true});
    struct process *process = add_process(note, context_from(note->text));
    if (!process)
        return;
    /* The hook gives a span id of all ones for none. */
    if (process->root.parent == UINT64_MAX)
        process->root.parent = 0;
    process->is_zsh = note->type == NOTE_ZSH;
    if (!adopt_calling_span(process, note))
        start_own_span(process, KIND_SCRIPT, note);
    if (!first_root.parent)
        first_root = process->root;
}

/* Decides from the parent's last command what kind of subshell this is. */
static void place_subshell(struct process *process, struct process *parent, const struct note *note)
{
    struct command *before = process_find_command(parent, note->previous_id);

    process->parent_pid = parent->pid;
    process->is_zsh = parent->is_zsh;
    process->withholds = parent->withholds;
    process->tainted_line = parent->tainted_line;
    process->root = process_context(parent, note->depth);
    if (before && !parent->is_zsh && command_is_announced_by(before, note)) {
        before->span.kind = KIND_FUNCTION; /* as a stage or a job */
        process->root.parent = before->span.id;
        process->skips_first_note = true;
    } else if (before && before->substitutions > 0 && before->depth == note->depth) {
        before->substitutions--;
        process->root.parent = before->span.id;
        process->withholds |= before->span.makes_secret;
        process->shows_status = !command_word(before->span.command);
        start_own_span(process, KIND_SUBSTITUTION, note);
    } else if (before && parent->is_zsh) {
        process->root.parent = before->span.id;
        process->shows_status = before->span.kind == KIND_SUBSHELL;
    } else {
        process->shows_status = true;
        start_own_span(process, KIND_SUBSHELL, note);
        process_note_subshell(parent, note->previous_id, note);
        if (process->own)
            process->own->outcome.background = parent->last.last_background == note->pid;
    }
}

static struct process *process_of(const struct note *note)
{
    struct process *process = find_process(note->pid);

    if (process && note->previous_pid == note->pid)
        return process->is_ended ? NULL : process;

    struct process *parent = find_process(note->previous_pid);
    process = add_process(note, first_root);
    if (process && parent)
        place_subshell(process, parent, note);
    else if (process)
        start_own_span(process, KIND_SUBSHELL, note);
    return process;
}

/* A subshell that execs says nothing of its end, but its parent goes on only after that. */
static void note_moving_on(struct process *parent, const struct note *note)
{
    parent->moved_on.time = 0;
    for (struct process *child = processes; child != parent; child = child->next) {
        if (child->parent_pid != parent->pid || child->is_ended || child->moved_on.time)
            continue;
        if (child->pid == note->last_background && child->own)
            child->own->outcome.background = true;
        if (child->pid == note->last_background || (child->own && child->own->outcome.background))
            continue;
        bool has_status = child->shows_status && note->stage_count == 1;
        child->moved_on = (struct outcome){
            .time = note->time, .status = has_status ? note->status : NO_STATUS, .inferred = true};
    }
}

static void replay_call(struct process *process, const struct note *note)
{
    char *arguments[EMIT_FIELDS_MAX + 1], *rest = note->text;
    struct call_site site = {process_context(process, note->depth), note->file, note->line,
                             note->pid, note->time};
    struct call call;
    size_t count = 0;

    for (char *argument; count < EMIT_FIELDS_MAX && (argument = strsep(&rest, NOTE_SEPARATOR));)
        if (rest)
            arguments[count++] = argument;
    arguments[count] = NULL;
    call_parse(arguments, &call);
    call.is_cut = note->is_cut;

    if (call.verb == VERB_BEGIN && process->manual_count < MANUAL_MAX) {
        process->manual[process->manual_count++] = (struct manual_span){note->id, note->time};
        call_begin(&call, &site, note->id);
    } else if (call.verb == VERB_BEGIN) {
        process->manual_excess++;
        emit_loss(EMIT_SHELL, 1);
    } else if (call.verb == VERB_END && process->manual_excess > 0) {
        process->manual_excess--;
    } else if (call.verb == VERB_END && process->manual_count > 0) {
        call_end(&call, &site, process->manual[--process->manual_count].id);
    } else if (call.verb == VERB_MARK) {
        call_mark(&call, &site);
    } else if (call.verb == VERB_VALUE) {
        emit_value(call.name, call.value);
    }
}

static void replay_exit(struct process *process, const struct note *note)
{
    struct note last = *note;
    struct outcome outcome = {.time = note->time, .status = note->status};

    /* PIPESTATUS is the last command's, unless that is why the shell exits. */
    last.depth = process->last.depth;
    last.line = -1;
    if (process->open && strcmp(process->open->span.name, "exit") != 0)
        process_advance(process, &last);
    struct process *parent = find_process(process->parent_pid);
    if (parent && process->own && process->own->outcome.background)
        process_note_job_end(parent, process->own->span.id);
    process_end(process, &outcome);
}

void replay_note(const struct note *note)
{
    if (note->type == NOTE_BASH || note->type == NOTE_ZSH) {
        start_script(note);
        return;
    }
    struct process *process = process_of(note);
    if (!process)
        return;
    note_moving_on(process, note);

    if (note->type == NOTE_COMMAND) {
        process_advance(process, note);
        if (!process->skips_first_note)
            process_announce(process, note);
        process->skips_first_note = false;
    } else if (note->type == NOTE_CALL) {
        replay_call(process, note);
    } else if (note->type == NOTE_MASK) {
        patterns_set(note->text);
    } else if (note->type == NOTE_EXIT) {
        replay_exit(process, note);
    } else if (note->type == NOTE_GIVE_UP) {
        process_advance(process, note);
        process_end(process,
                    &(struct outcome){.time = note->time, .status = NO_STATUS, .unfinished = true});
        emit_loss(EMIT_SHELL, -1);
    }
}

void replay_find_gone(void)
{
    for (struct process *process = processes; process; process = process->next)
        process->is_gone = process->is_gone || !process_lives(process->pid);
}

/* A script's own shell says when it exits, so if it has not, it was killed or has run exec. */
static struct outcome unseen_end(const struct process *process)
{
    const char *word = process->open ? command_word(process->open->span.command) : NULL;
    int stated = process->open ? command_stated_status(process->open) : NO_STATUS;

    if (process->moved_on.time)
        return process->moved_on;
    if (process->parent_pid || word_is(word, "exec") || word_is(word, "trap") ||
        stated != NO_STATUS)
        return (struct outcome){.status = stated, .inferred = true};
    return (struct outcome){.status = NO_STATUS, .unfinished = true};
}

bool replay_settle(void)
{
    for (struct process **link = &processes; *link;) {
        struct process *process = *link;

        if (process->is_gone && !process->is_ended) {
            struct outcome outcome = unseen_end(process);
            process_end(process, &outcome);
        }
        process_settle(process);
        if (process->is_gone && !process->jobs) {
            *link = process->next;
            free(process);
        } else {
            link = &process->next;
        }
    }
    return processes != NULL;
}
