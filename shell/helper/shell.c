#include "shell/helper/shell.h"

#include "metrics/shell/mask.h"
#include "metrics/shell/secrets.h"
#include "metrics/util/procfs.h"
#include "shell/helper/sources.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

enum {
    /* The next note may show that a command is a stage or a job, and soon comes if so. */
    UNDECIDED_NS = 500000000,
};

bool process_lives(pid_t pid)
{
    struct proc_stat stat;

    if (kill(pid, 0) < 0 && errno == ESRCH)
        return false;
    return !proc_read_stat(pid, 0, &stat) || !proc_has_ended(&stat);
}

static struct noted_command *pop(struct noted_command **list)
{
    struct noted_command *command = *list;

    *list = command->next;
    return command;
}

static void push(struct noted_command **list, struct noted_command *command)
{
    command->next = *list;
    *list = command;
}

static struct noted_command *find(struct noted_command *list, uint64_t id)
{
    while (list && list->span.id != id)
        list = list->next;
    return list;
}

struct noted_command *shell_find_command(const struct noted_shell *shell, uint64_t id)
{
    return find(shell->open, id) ?: find(shell->recent, id) ?: find(shell->jobs, id);
}

struct traceparent shell_context(const struct noted_shell *shell, int depth)
{
    const struct noted_command *within = shell->open;
    struct traceparent context = shell->root;

    while (within && within->depth >= depth)
        within = within->next;
    if (within)
        context.span = within->span.id;
    if (shell->manual_count > 0) {
        const struct manual_span *span = &shell->manual[shell->manual_count - 1];
        if (!within || span->start >= within->span.start)
            context.span = span->id;
    }
    return context;
}

static void keep_recent(struct noted_shell *shell, size_t count)
{
    struct noted_command **rest = &shell->recent;

    for (; *rest && count > 0; count--)
        rest = &(*rest)->next;
    while (*rest)
        command_finish(pop(rest));
}

void shell_note_job_end(struct noted_shell *shell, uint64_t id)
{
    size_t length = strlen(shell->waited);

    if (length + WAITED_ID_LENGTH < sizeof shell->waited)
        snprintf(shell->waited + length, WAITED_ID_LENGTH + 1, " %016" PRIx64, id);
}

static void collect_jobs(struct noted_shell *shell)
{
    for (struct noted_command **link = &shell->jobs; *link;) {
        struct noted_command *job = *link;

        if (process_lives(job->span.pid)) {
            link = &job->next;
            continue;
        }
        shell_note_job_end(shell, job->span.id);
        job->outcome =
            (struct span_outcome){.status = NO_STATUS, .inferred = true, .background = true};
        command_finish(pop(link));
    }
}

static void finish_wait(struct noted_shell *shell, struct noted_command *wait)
{
    collect_jobs(shell);
    wait->outcome.waited = shell->waited + (shell->waited[0] == ' ');
    command_finish(wait);
    shell->waited[0] = '\0';
}

/* PIPESTATUS stays as it is while the stages of the next pipeline are announced. */
static bool ends_pipeline(const struct noted_shell *shell, const struct spool_note *note)
{
    const struct spool_note *last = &shell->last;
    const struct noted_command *stage = shell->recent;
    bool is_unchanged = note->stage_count == last->stage_count &&
                        memcmp(note->stages, last->stages, sizeof note->stages) == 0;

    for (int i = 1; stage && i < note->stage_count; i++)
        stage = stage->next;
    return note->stage_count > 1 && stage && !(is_unchanged && note->line == last->line);
}

static void finish_pipeline(struct noted_shell *shell, const struct spool_note *note)
{
    for (int i = note->stage_count - 1; i >= 0; i--) {
        struct noted_command *stage = pop(&shell->recent);
        stage->outcome =
            (struct span_outcome){.time = note->time, .status = note->stages[i], .inferred = true};
        command_finish(stage);
    }
    keep_recent(shell, 0);
}

static void close_command(struct noted_shell *shell, struct noted_command *command,
                          const struct spool_note *note)
{
    int status = command_stated_status(command);
    bool is_job = note->pid == shell->pid && note->depth == command->depth &&
                  note->last_background != shell->last.last_background &&
                  !strstr(command->span.command, "<(") && !strstr(command->span.command, ">(");

    if (status == NO_STATUS)
        status = shell->is_zsh ? note->status : note->stages[note->stage_count - 1];
    command->outcome = (struct span_outcome){.time = note->time, .status = status};
    if (is_job && note->last_background > 0) {
        command->span.pid = note->last_background;
        push(&shell->jobs, command);
    } else if (strcmp(command->span.name, "wait") == 0) {
        finish_wait(shell, command);
    } else if (shell->is_zsh || command->is_entered || command->depth != note->depth) {
        if (command->span.kind == KIND_PIPELINE)
            command_write_stages(command, note);
        command_finish(command);
    } else {
        push(&shell->recent, command);
    }
}

/* In zsh, the note after `f || g` has only the status of the whole. */
static void close_deeper(struct noted_shell *shell, const struct spool_note *note)
{
    int stated = NO_STATUS; /* by the command within */

    while (shell->open && shell->open->depth >= note->depth) {
        struct noted_command *command = pop(&shell->open);
        int states = command_stated_status(command);

        if (shell->is_zsh && command->span.kind == KIND_FUNCTION && !command->span.command[0]) {
            command->outcome =
                (struct span_outcome){.time = note->time, .status = stated, .inferred = true};
            command_finish(command);
        } else {
            close_command(shell, command, note);
        }
        stated = states;
    }
}

void shell_advance(struct noted_shell *shell, const struct spool_note *note)
{
    if (note->depth != shell->last.depth)
        keep_recent(shell, 0);
    close_deeper(shell, note);
    if (ends_pipeline(shell, note))
        finish_pipeline(shell, note);
    keep_recent(shell, NOTE_STAGES_MAX - 1);
    shell->last = *note;
}

/* A function that is called within a list has no note of its own. */
static void open_unannounced_function(struct noted_shell *shell, const struct spool_note *note)
{
    struct spool_note call = *note;

    call.id = emit_new_id();
    call.text = "";
    struct noted_command *command = command_new(&call, shell_context(shell, note->depth), false);
    if (!command)
        return;
    command->span.kind = KIND_FUNCTION;
    span_set_name(&command->span, note->function);
    command->depth = note->depth - 1;
    command->is_entered = true;
    command_start(command);
    push(&shell->open, command);
}

static void enter(struct noted_shell *shell, struct noted_command *caller,
                  const struct spool_note *note)
{
    struct shell_span *span = &caller->span;
    bool is_function = *note->function && span->kind != KIND_SOURCE;
    bool is_list = span->kind == KIND_PIPELINE || strchr(span->name, ' ');

    if (is_function && !is_list) {
        span->kind = KIND_FUNCTION;
        span_set_name(span, note->function);
    }
    caller->is_entered = true;
    command_start(caller);
    if (is_function && is_list)
        open_unannounced_function(shell, note);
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

static bool must_withhold(struct noted_shell *shell, const struct spool_note *note)
{
    bool is_tainted = shell->tainted_line > 0 && shell->tainted_line == note->line;

    if (!is_tainted && taints_its_line(note->text))
        shell->tainted_line = note->line;
    return shell->withholds || is_tainted || !sources_hold(note);
}

/* Which of the commands before were stages of the same pipeline is known only later. */
static void mask_writers(struct noted_shell *shell, int line)
{
    for (struct noted_command *command = shell->recent; command; command = command->next)
        if (abs(command->span.line - line) <= 1)
            span_mask_written_words(&command->span);
}

void shell_announce(struct noted_shell *shell, const struct spool_note *note)
{
    struct noted_command *caller = shell->open;
    bool is_repeat = !shell->is_zsh && caller && command_is_announced_by(caller, note);
    const char *word = command_word(note->text);

    if (caller && !caller->is_entered)
        enter(shell, caller, note);
    if (is_repeat || is_compound_head(note->text))
        return;
    bool is_ours = word_is(word, "pcp_trace"), withheld = must_withhold(shell, note);
    if (is_ours && !word_is(next_word(word), "ssh") && !word_is(next_word(word), "sudo"))
        return;

    struct noted_command *command = command_new(note, shell_context(shell, note->depth), withheld);
    if (!command)
        return;
    if (is_ours)
        name_of_command(next_word(word), command->span.name);
    if (shell->is_zsh)
        command_name_list(command);
    if (shell->may_write_secret)
        span_mask_written_words(&command->span);
    if (reads_secret(note->text))
        mask_writers(shell, note->line);
    push(&shell->open, command);
}

void shell_note_subshell(struct noted_shell *shell, uint64_t after, const struct spool_note *note)
{
    struct noted_command **link = &shell->jobs;

    /* If the subshell is the job, then the command before it was not. */
    while (*link && (*link)->span.pid != note->pid)
        link = &(*link)->next;
    if (*link) {
        (*link)->span.pid = shell->pid;
        command_finish(pop(link));
        return;
    }
    if (shell->last.id == after)
        close_deeper(shell, note);

    struct noted_command *placeholder = calloc(1, sizeof *placeholder);
    if (!placeholder)
        return;
    placeholder->is_placeholder = true;
    for (link = &shell->recent; *link && (*link)->span.id != after;)
        link = &(*link)->next;
    push(link, placeholder);
}

void shell_settle(struct noted_shell *shell)
{
    int64_t decided = emit_now() - UNDECIDED_NS;

    if (shell->open && shell->open->span.start < decided) {
        command_start(shell->open);
        /* What took a while to end was not a stage, nor was anything before it. */
        size_t count = 0;
        for (const struct noted_command *command = shell->recent;
             command && command->outcome.time - command->span.start < UNDECIDED_NS;
             command = command->next)
            count++;
        keep_recent(shell, count);
    }
    for (struct noted_command *job = shell->jobs; job; job = job->next) {
        job->span.background = job->span.start < decided;
        if (job->span.background)
            command_start(job);
    }
    collect_jobs(shell);
}

void shell_end(struct noted_shell *shell, const struct span_outcome *outcome)
{
    keep_recent(shell, 0);
    while (shell->open) {
        shell->open->outcome = *outcome;
        command_finish(pop(&shell->open));
    }
    while (shell->manual_count > 0)
        span_end(
            shell->manual[--shell->manual_count].id,
            &(struct span_outcome){.time = outcome->time, .status = NO_STATUS, .unfinished = true});
    if (shell->own) {
        bool background = shell->own->outcome.background;
        shell->own->outcome = *outcome;
        shell->own->outcome.background = background;
        command_finish(shell->own);
    }
    shell->own = NULL;
    shell->is_ended = true;
}
