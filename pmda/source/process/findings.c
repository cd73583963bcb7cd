#include "pmda/source/process/findings.h"

#include "pmda/source/process/sampler.h"

bool process_is_held(const struct process *process)
{
    return process->awaits_report && process->sampler->stat.is_forked &&
           !process->sampler->stat.is_exiting;
}

static void take_program(struct process *process, const struct process_sampler *sampler)
{
    struct program *last = process_program(process);
    bool is_known = !last->is_forked || sampler->stat.is_forked;

    process_complete_script_name(process, sampler->script);
    if (!(is_known && process_complete_name(process, sampler->name))) {
        if (process->is_exact && !process->is_attached)
            return; /* it has renamed itself, or perf knows of a later program */
        process_exec(process, sampler->previous_look, sampler->name);
        process_program(process)->is_forked = sampler->stat.is_forked;
    }
    last = process_program(process);
    process->is_shell = sampler->is_shell;
    free(last->command);
    last->command = sampler->command ? must_strdup(sampler->command) : NULL;
}

static void take_shell_setup(struct process *process, struct process_sampler *sampler)
{
    struct bash_run *bash = &process->bash;

    if (sampler->setup == SETUP_UNKNOWN)
        return;
    if (sampler->setup != SETUP_CUT_OFF)
        bash->start = 0;
    else if (!bash->start && !bash->was_reported)
        bash->start = sampler->previous_look ?: process->birth;
    bash->is_cut_off = sampler->setup == SETUP_CUT_OFF;
    /* A recording stands alone, so a job is watched whole. */
    process->is_elsewhere |=
        sampler->setup == SETUP_ELSEWHERE && !process->is_of_job && !bash->last_sign;
    sampler->setup = SETUP_UNKNOWN;
}

void findings_add_children(struct process_tree *tree, struct process *parent,
                           const id_list *children, int64_t since, bool are_orphans)
{
    for (size_t i = 0; i < children->count; i++) {
        struct process *child = tree_find(tree, parent->uid, children->items[i], since);
        if (!child) {
            /* Its parent's program counts it from now, so that no script's span is ruled out. */
            child = tree_add(tree, parent, parent->uid, children->items[i],
                             clock_read(CLOCK_MONOTONIC_RAW));
            child->birth = child->programs.items->start = max_i64(since, parent->birth);
            child->is_adopted = are_orphans;
        } else if (!child->parent && !child->job_span) {
            process_set_parent(child, parent);
        }
    }
}

static void take_end(struct process *process, const struct process_sampler *sampler)
{
    /* perf stops before a large process is torn down. */
    int64_t seen_alive = sampler ? sampler->last_seen : 0;
    bool is_late = !process->last_record || seen_alive > process->last_record;
    int64_t end =
        is_late ? (sampler ? sampler->end : clock_read(CLOCK_MONOTONIC_RAW)) : process->last_record;

    if (process->last_record && process->parent &&
        process->parent->last_record >= process->last_record)
        end = min_i64(end, process->parent->last_record);
    process->end = process->end ?: end;
    if (process->parent && process->parent->sampler) /* it is about to start the next */
        process->parent->sampler->due = min_i64(process->parent->sampler->due, end + LOOK_INTERVAL);
    if (sampler && sampler->has_status && !process->has_status) {
        process->has_status = true;
        process->wait_status = sampler->wait_status;
    }
}

void findings_take(struct process_tree *tree, struct process *process)
{
    struct process_sampler *sampler = process->sampler;

    if (!sampler || (sampler->end && !sampler->last_seen && !process->is_exact)) {
        process->was_missed =
            !process->is_exact && !process->awaits_report && !process->is_privileged;
        if (process->is_privileged)
            process->own = USAGE_UNKNOWN; /* what is known ends before the program began */
        return take_end(process, sampler);
    }
    /* Its recorder or perf has told of its end, so the look may have been at its pid's next owner.
     */
    if (process->end && !sampler->end)
        return sampler_end(sampler, process->end);
    if (process_is_held(process)) {
        if (process_program(process)->is_forked)
            process->birth = process->programs.items->start = sampler->due;
        sampler_free(sampler);
        process->sampler = NULL;
        return;
    }
    /* A shell may have run for long before it turned tracing on. */
    process->is_attached |= !process->is_of_job && process->own.of[USAGE_CPU] < 0 &&
                            process_program(process)->state == PROGRAM_OF_SHELL &&
                            !process->parent && sampler->stat.birth < process->birth - 5 * SECOND;
    if (!process->parent && !process->job_span && !process->is_attached) {
        struct process *parent =
            tree_find(tree, process->uid, sampler->stat.parent, process->birth);
        if (parent)
            process_set_parent(process, parent);
    }
    if (!process->is_exact && process->programs.items->state == PROGRAM_NEW && process->parent &&
        sampler->start > process->birth)
        process->birth = process->programs.items->start = sampler->start;
    if (sampler->has_new_program)
        take_program(process, sampler);
    for (enum usage_kind kind = 0; kind < USAGE_COUNT; kind++)
        process_set_usage(process, kind, sampler->usage.of[kind]);
    take_shell_setup(process, sampler);
    process->system_cpu = sampler->stat.system_cpu;
    process->minor_faults = sampler->stat.minor_faults;
    process_see_peak(process, sampler->last_look, sampler->program_peak);
    findings_add_children(tree, process, &sampler->children,
                          sampler->previous_look ?: process->birth, false);
    sampler->has_new_program = false;
    sampler->children.count = 0;
    if (sampler->end)
        take_end(process, sampler);
}
