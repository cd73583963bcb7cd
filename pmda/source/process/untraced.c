#include "pmda/source/process/untraced.h"

/* How long a running bash may take to show that it is traced. */
#define GRACE SECOND

/* A shell with tracing off makes no spans for its commands, and its scripts are not traced. */
static bool should_be_traced(const struct process *process)
{
    while (process->parent && !process->is_command && !process->is_born_of_shell)
        process = process->parent;
    return !process->parent || process->is_command;
}

static bool is_under_reported(const struct process *process)
{
    while ((process = process->parent) && !process->bash.was_reported)
        continue;
    return process;
}

/* The loss is the outermost shell's, which is judged later if it lives longer. */
static bool is_under_suspect(const struct process *process)
{
    while ((process = process->parent) && !(process->job_span && process->bash.start &&
                                            process->bash.last_sign < process->bash.start))
        continue;
    return process;
}

/* Of one that no look has seen, only perf tells. `bash --version` runs nothing, and loses nothing.
 */
static bool is_untraced(const struct process *process)
{
    const struct bash_run *bash = &process->bash;

    return bash->last_sign < bash->start &&
           (bash->is_cut_off ||
            (process->is_exact && bash->has_run_programs && should_be_traced(process))) &&
           !is_under_reported(process);
}

bool untraced_judge(struct sink *sink, struct process *process, int64_t horizon, bool flush)
{
    struct bash_run *bash = &process->bash;
    struct buffer fields = {0};

    if (!bash->start || !process->job_span)
        return true;
    if (horizon < (process->end ?: bash->start + (flush && bash->is_cut_off ? 0 : GRACE)) ||
        (is_untraced(process) && is_under_suspect(process)))
        return !process->end;
    if ((bash->was_reported = is_untraced(process))) {
        fields_add_int(&fields, TEXT("bash_pid"), process->pid);
        struct event loss = {.head = {.time = bash->start,
                                      .count = COUNT_UNKNOWN,
                                      .uid = process->uid,
                                      .type = EVENT_LOSS,
                                      .source = SOURCE_PROCESS,
                                      .cause = LOSS_NOT_TRACED},
                             .fields = buffer_text(&fields)};
        sink_add(sink, &loss, STAMP_RAW);
        buffer_free(&fields);
    }
    bash->start = 0;
    return true;
}
