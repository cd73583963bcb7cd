#include "shell/helper/process.h"

#include "shell/common/mask.h"
#include "shell/helper/replay.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* The next note may show that a command is a stage or a job, and soon comes if so. */
    UNDECIDED_NS = 500000000,
};

static struct command *pop(struct command **list)
{
    struct command *command = *list;

    *list = command->next;
    return command;
}

static void push(struct command **list, struct command *command)
{
    command->next = *list;
    *list = command;
}

static struct command *find(struct command *list, uint64_t id)
{
    while (list && list->span.id != id)
        list = list->next;
    return list;
}

struct command *process_find_command(const struct process *process, uint64_t id)
{
    return find(process->open, id) ?: find(process->recent, id) ?: find(process->jobs, id);
}

struct context process_context(const struct process *process, int depth)
{
    const struct command *within = process->open;
    struct context context = process->root;

    while (within && within->depth >= depth)
        within = within->next;
    if (within)
        context.parent = within->span.id;
    if (process->manual_count > 0) {
        const struct manual_span *span = &process->manual[process->manual_count - 1];
        if (!within || span->start >= within->span.start)
            context.parent = span->id;
    }
    return context;
}

static void keep_recent(struct process *process, size_t count)
{
    struct command **rest = &process->recent;

    for (; *rest && count > 0; count--)
        rest = &(*rest)->next;
    while (*rest)
        command_finish(pop(rest));
}

void process_note_job_end(struct process *process, uint64_t id)
{
    size_t length = strlen(process->waited);

    if (length + WAITED_ID_LENGTH < sizeof process->waited)
        snprintf(process->waited + length, WAITED_ID_LENGTH + 1, " %016" PRIx64, id);
}

static void collect_jobs(struct process *process)
{
    for (struct command **link = &process->jobs; *link;) {
        struct command *job = *link;

        if (process_lives(job->span.pid)) {
            link = &job->next;
            continue;
        }
        process_note_job_end(process, job->span.id);
        job->outcome = (struct outcome){.status = NO_STATUS, .inferred = true, .background = true};
        command_finish(pop(link));
    }
}

static void finish_wait(struct process *process, struct command *wait)
{
    collect_jobs(process);
    wait->outcome.waited = process->waited + (process->waited[0] == ' ');
    command_finish(wait);
    process->waited[0] = '\0';
}

/* PIPESTATUS stays as it is while the stages of the next pipeline are announced. */
static bool ends_pipeline(const struct process *process, const struct note *note)
{
    const struct note *last = &process->last;
    const struct command *stage = process->recent;
    bool is_unchanged = note->stage_count == last->stage_count &&
                        memcmp(note->stages, last->stages, sizeof note->stages) == 0;

    for (int i = 1; stage && i < note->stage_count; i++)
        stage = stage->next;
    return note->stage_count > 1 && stage && !(is_unchanged && note->line == last->line);
}

static void finish_pipeline(struct process *process, const struct note *note)
{
    for (int i = note->stage_count - 1; i >= 0; i--) {
        struct command *stage = pop(&process->recent);
        stage->outcome =
            (struct outcome){.time = note->time, .status = note->stages[i], .inferred = true};
        command_finish(stage);
    }
    keep_recent(process, 0);
}

static void close_command(struct process *process, struct command *command, const struct note *note)
{
    int status = command_stated_status(command);
    bool is_job = note->pid == process->pid && note->depth == command->depth &&
                  note->last_background != process->last.last_background &&
                  !strstr(command->span.command, "<(") && !strstr(command->span.command, ">(");

    if (status == NO_STATUS)
        status = process->is_zsh ? note->status : note->stages[note->stage_count - 1];
    command->outcome = (struct outcome){.time = note->time, .status = status};
    if (is_job && note->last_background > 0) {
        command->span.pid = note->last_background;
        push(&process->jobs, command);
    } else if (strcmp(command->span.name, "wait") == 0) {
        finish_wait(process, command);
    } else if (process->is_zsh || command->is_entered || command->depth != note->depth) {
        if (command->span.kind == KIND_PIPELINE)
            command_write_stages(command, note);
        command_finish(command);
    } else {
        push(&process->recent, command);
    }
}

/* In zsh, the note after `f || g` has only the status of the whole. */
static void close_deeper(struct process *process, const struct note *note)
{
    int stated = NO_STATUS; /* by the command within */

    while (process->open && process->open->depth >= note->depth) {
        struct command *command = pop(&process->open);
        int states = command_stated_status(command);

        if (process->is_zsh && command->span.kind == KIND_FUNCTION && !command->span.command[0]) {
            command->outcome =
                (struct outcome){.time = note->time, .status = stated, .inferred = true};
            command_finish(command);
        } else {
            close_command(process, command, note);
        }
        stated = states;
    }
}

void process_advance(struct process *process, const struct note *note)
{
    if (note->depth != process->last.depth)
        keep_recent(process, 0);
    close_deeper(process, note);
    if (ends_pipeline(process, note))
        finish_pipeline(process, note);
    keep_recent(process, NOTE_STAGES_MAX - 1);
    process->last = *note;
}

/* A function that is called within a list has no note of its own. */
static void open_unannounced_function(struct process *process, const struct note *note)
{
    struct note call = *note;

    call.id = emit_new_id();
    call.text = "";
    struct command *command = command_new(&call, process_context(process, note->depth), false);
    if (!command)
        return;
    command->span.kind = KIND_FUNCTION;
    span_set_name(&command->span, note->function);
    command->depth = note->depth - 1;
    command->is_entered = true;
    command_start(command);
    push(&process->open, command);
}

static void enter(struct process *process, struct command *caller, const struct note *note)
{
    struct span *span = &caller->span;
    bool is_function = *note->function && span->kind != KIND_SOURCE;
    bool is_list = span->kind == KIND_PIPELINE || strchr(span->name, ' ');

    if (is_function && !is_list) {
        span->kind = KIND_FUNCTION;
        span_set_name(span, note->function);
    }
    caller->is_entered = true;
    command_start(caller);
    if (is_function && is_list)
        open_unannounced_function(process, note);
}

/* Neither an eval nor ${ ...; } forks, and a call of ours has no span for a substitution to go
 * under. What they run can be told from what follows only by its line. */
static bool taints_its_line(const char *text)
{
    char masked[SPAN_COMMAND_SIZE];
    const char *word = command_word(text);
    bool is_unseen = word_is(word, "pcp_trace");

    if (runs_builtin(word, "eval"))
        return has_expansion(text);
    for (const char *at = text; !is_unseen && (at = strchr(at, '$')); at++)
        is_unseen = opens_unforked_substitution(at);
    return is_unseen && mask_text(text, masked, sizeof masked).hid_substitution;
}

static bool must_withhold(struct process *process, const struct note *note)
{
    bool is_tainted = process->tainted_line > 0 && process->tainted_line == note->line;

    if (!is_tainted && taints_its_line(note->text))
        process->tainted_line = note->line;
    return process->withholds || is_tainted;
}

void process_announce(struct process *process, const struct note *note)
{
    struct command *caller = process->open;
    bool is_repeat = !process->is_zsh && caller && command_is_announced_by(caller, note);
    const char *word = command_word(note->text);

    if (caller && !caller->is_entered)
        enter(process, caller, note);
    if (is_repeat || is_compound_head(note->text))
        return;
    bool is_ours = word_is(word, "pcp_trace"), withheld = must_withhold(process, note);
    if (is_ours && !word_is(next_word(word), "ssh") && !word_is(next_word(word), "sudo"))
        return;

    struct command *command = command_new(note, process_context(process, note->depth), withheld);
    if (!command)
        return;
    if (is_ours)
        command_name(next_word(word), command->span.name);
    if (process->is_zsh)
        command_name_list(command);
    push(&process->open, command);
}

void process_note_subshell(struct process *process, uint64_t after, const struct note *note)
{
    struct command **link = &process->jobs;

    /* If the subshell is the job, then the command before it was not. */
    while (*link && (*link)->span.pid != note->pid)
        link = &(*link)->next;
    if (*link) {
        (*link)->span.pid = process->pid;
        command_finish(pop(link));
        return;
    }
    if (process->last.id == after)
        close_deeper(process, note);

    struct command *placeholder = calloc(1, sizeof *placeholder);
    if (!placeholder)
        return;
    placeholder->is_placeholder = true;
    for (link = &process->recent; *link && (*link)->span.id != after;)
        link = &(*link)->next;
    push(link, placeholder);
}

void process_settle(struct process *process)
{
    int64_t decided = emit_now() - UNDECIDED_NS;

    if (process->open && process->open->span.start < decided) {
        command_start(process->open);
        /* What took a while to end was not a stage, nor was anything before it. */
        size_t count = 0;
        for (const struct command *command = process->recent;
             command && command->outcome.time - command->span.start < UNDECIDED_NS;
             command = command->next)
            count++;
        keep_recent(process, count);
    }
    for (struct command *job = process->jobs; job; job = job->next) {
        job->span.background = job->span.start < decided;
        if (job->span.background)
            command_start(job);
    }
    collect_jobs(process);
}

void process_end(struct process *process, const struct outcome *outcome)
{
    keep_recent(process, 0);
    while (process->open) {
        process->open->outcome = *outcome;
        command_finish(pop(&process->open));
    }
    while (process->manual_count > 0)
        span_end(process->manual[--process->manual_count].id,
                 &(struct outcome){.time = outcome->time, .status = NO_STATUS, .unfinished = true});
    if (process->own) {
        bool background = process->own->outcome.background;
        process->own->outcome = *outcome;
        process->own->outcome.background = background;
        command_finish(process->own);
    }
    process->own = NULL;
    process->is_ended = true;
}
