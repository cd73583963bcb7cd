#include "pmda/source/process/profiler.h"

#include "pmda/source/process/proc/credentials.h"
#include "pmda/source/process/stacks/stacks.h"

#include <errno.h>
#include <unistd.h>

#define LEAST_CPU (20 * MILLISECOND)

static void take_sample(void *context, const struct stack_sample *sample)
{
    struct profiler *profiler = context;

    if (sample->lost) {
        profiler->lost += sample->lost;
        profiler->lost_at = sample->time;
    } else if (table_has(&profiler->followed, KEY_OF(sample->pid))) {
        struct process_sampler **sampler =
            table_value(&profiler->followed, table_find(&profiler->followed, KEY_OF(sample->pid)));
        *ARRAY_PUSH((*sampler)->stacks) =
            (struct stack_point){sample->tid, sample->time, sample->cpu, text_dup(sample->stack),
                                 sample->stack.length - sample->function.length};
    }
}

void profiler_consider(struct profiler *profiler, struct process_sampler *sampler)
{
    id_list threads = {0};

    if (sampler->is_profiled || sampler->end || sampler->usage.of[USAGE_CPU] < LEAST_CPU ||
        table_has(&profiler->followed, KEY_OF(sampler->pid)))
        return;
    sampler->is_profiled = true;
    profiler->stacks = profiler->stacks ?: stack_sampler_new();
    profiler->followed.value_size = sizeof(struct process_sampler *);
    *(struct process_sampler **)table_value(
        &profiler->followed, table_add(&profiler->followed, KEY_OF(sampler->pid), NULL)) = sampler;
    proc_list(&threads, "/proc/%d/task", sampler->pid);
    for (size_t i = 0; i < threads.count; i++)
        if (!stack_sampler_follow(profiler->stacks, sampler->pid, threads.items[i]))
            sampler->user->has_met_limit |= errno == EMFILE;
    free(threads.items);
}

void profiler_read(struct profiler *profiler, bool flush)
{
    if (profiler->followed.count == 0)
        return;
    credentials_assume(geteuid(), getegid());
    stack_sampler_read(profiler->stacks, flush, take_sample, profiler);
    for (uint32_t id = 0; id < table_limit(&profiler->followed); id++) {
        struct process_sampler **sampler = table_value(&profiler->followed, id);
        if (sampler && (*sampler)->end) {
            stack_sampler_forget(profiler->stacks, (*sampler)->pid, take_sample, profiler);
            table_remove(&profiler->followed, id);
        }
    }
}

void profiler_close(struct profiler *profiler)
{
    stack_sampler_free(profiler->stacks);
    table_clear(&profiler->followed);
    *profiler = (struct profiler){0};
}
