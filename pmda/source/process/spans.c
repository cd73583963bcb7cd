#include "pmda/source/process/spans.h"

#include "pmda/source/process/sampler.h"
#include "pmda/source/process/shell_spans.h"

/* How long a program may take to show that a shell's span stands for it. */
#define HOLD (100 * MILLISECOND)
#define HOLD_NEAR_SHELL SECOND

/* What the sink keeps with a running span. It is stored, so these are for good. */
enum {
    OWNER_IS_PROGRAM = 1,
    OWNER_IS_OF_JOB = 2,
    OWNER_AWAITS_REPORT = 4,
};

static struct buffer fields;

static struct event event_of(const struct process *process, uint64_t id, uint64_t parent,
                             int64_t start, int64_t end)
{
    struct event event = {.head = {.time = start,
                                   .duration = max_i64(end - start, 0),
                                   .id = id,
                                   .parent = parent,
                                   .pid = process->pid,
                                   .uid = process->uid,
                                   .type = EVENT_SPAN,
                                   .source = SOURCE_PROCESS}};

    memcpy(event.head.trace, process->trace, sizeof process->trace);
    fields.length = 0;
    return event;
}

static bool is_settled(const struct program *program)
{
    return program->state == PROGRAM_RUNNING || program->state == PROGRAM_OF_SHELL;
}

static uint64_t parent_of(const struct process *process, const struct program *program)
{
    if (program > process->programs.items)
        return program[-1].id;
    if (process->parent_span || !process->parent)
        return process->parent_span;
    return process_program_at(process->parent, process->birth)->id;
}

static struct event describe_program(const struct process *process, const struct program *program)
{
    struct event event =
        event_of(process, program->id, parent_of(process, program), program->start, process->end);

    event.name = text_of(program->name ?: "process");
    if (program->command)
        fields_add_string(&fields, TEXT("command"), text_of(program->command));
    if (program->is_forked && process->parent)
        fields_add_bool(&fields, TEXT("forked"), true);
    if (process->is_attached && program == process->programs.items)
        fields_add_bool(&fields, TEXT("attached"), true);
    if (process->is_adopted && program == process->programs.items)
        fields_add_bool(&fields, TEXT("adopted"), true);
    if (!process->is_exact)
        fields_add_bool(&fields, TEXT("sampled"), true);
    event.fields = buffer_text(&fields);
    return event;
}

static bool is_ripe(const struct process *process, const struct program *program, int64_t horizon,
                    bool flush)
{
    const struct process *parent = process->parent;
    bool is_first = program == process->programs.items;
    bool is_of_shell = is_first && parent && parent->is_shell && parent->shell_spans.count > 0;

    if (is_first && parent && !is_settled(process_program_at(parent, process->birth)))
        return false;
    if (process->end && !process->awaits_report)
        return horizon >= process->end + (is_of_shell && !flush ? HOLD_NEAR_SHELL : 0);
    bool may_be_shells = is_of_shell || (process->is_shell && program->state == PROGRAM_NEW);
    bool is_held = program->is_forked && program->id == process->job_span;
    return program->name && !is_held &&
           horizon >= program->start + (flush           ? 0
                                        : may_be_shells ? HOLD_NEAR_SHELL
                                                        : HOLD);
}

static void start_programs(struct sink *sink, struct process *process, int64_t horizon, bool flush)
{
    uint64_t owner = OWNER_IS_PROGRAM | (process->is_of_job ? OWNER_IS_OF_JOB : 0) |
                     (process->awaits_report ? OWNER_AWAITS_REPORT : 0);

    for (size_t i = 0; i < process->programs.count; i++) {
        if (is_settled(&process->programs.items[i]))
            continue;
        if (!is_ripe(process, &process->programs.items[i], horizon, flush))
            return;
        if (i == 0)
            shell_spans_place(process);
        if (process->parent)
            memcpy(process->trace, process->parent->trace, sizeof process->trace);
        struct program *program = &process->programs.items[i];
        if (program->state == PROGRAM_OF_SHELL)
            return;
        if (i == 0 && process->parent)
            process_start_after(process,
                                process_program_at(process->parent, process->birth)->start);
        struct event event = describe_program(process, program);
        sink_start_span(sink, &event, STAMP_RAW, owner);
        program->state = PROGRAM_RUNNING;
    }
}

static void end_programs(struct sink *sink, struct process *process)
{
    struct span_end end = {
        .time = process->end, .stamp = STAMP_RAW, .has_status = process->has_status};

    /* Only an earlier agent has seen it. */
    if (process->was_missed)
        end.state = SPAN_UNFINISHED;

    for (size_t i = process->programs.count; i-- > 0;) {
        const struct program *program = &process->programs.items[i];
        if (program->state != PROGRAM_RUNNING)
            continue;
        describe_program(process, program);
        process_describe_usage(process, i, &fields);
        end.status = process->has_status ? process_status(process) : 0;
        end.fields = buffer_text(&fields);
        sink_end_span(sink, process->uid, program->id, &end);
    }
    process->has_ended_spans = true;
}

static void add_if_known(const char *key, const char *value)
{
    if (*value)
        fields_add_string(&fields, text_of(key), text_of(value));
}

static void add_if_positive(const char *key, int64_t value)
{
    if (value > 0)
        fields_add_int(&fields, text_of(key), value);
}

static void write_wait(struct sink *sink, const struct process *process,
                       const struct wait_span *span)
{
    static const char *const names[] = {
        [WAIT_UNKNOWN] = "wait:unknown", [WAIT_CHILD] = "wait:child",
        [WAIT_DISK] = "wait:disk",       [WAIT_FUTEX] = "wait:futex",
        [WAIT_INPUT] = "wait:input",     [WAIT_LOCK] = "wait:lock",
        [WAIT_MEMORY] = "wait:memory",   [WAIT_PIPE] = "wait:pipe",
        [WAIT_SLEEP] = "wait:sleep",     [WAIT_SOCKET] = "wait:socket",
        [WAIT_STARVED] = "wait:starved", [WAIT_STOPPED] = "wait:stopped",
    };
    const struct wait *wait = &span->wait;
    const struct program *program = process_program_at(process, span->start);
    int64_t end = process->end ? min_i64(span->end, process->end) : span->end;
    uint64_t seed[] = {process->serial, span->start, span->tid};
    struct event event = event_of(process, text_hash(KEY_OF(seed)) ?: 1, program->id,
                                  max_i64(span->start, program->start), end);

    /* A shell's own spans say when it waits for its commands. */
    if (wait->reason == WAIT_CHILD && program->state == PROGRAM_OF_SHELL && wait->is_of_shell &&
        !span->was_announced)
        return;
    add_if_known("object", wait->object);
    add_if_known("holder", wait->holder);
    add_if_positive("holder_pid", wait->holder_pid);
    if (wait->is_writing)
        fields_add_bool(&fields, TEXT("writing"), true);
    add_if_positive("others", wait->others);
    if (wait->has_timeout)
        fields_add_bool(&fields, TEXT("timeout"), true);
    if (span->ending != ENDING_UNKNOWN)
        fields_add_bool(&fields, TEXT("expired"), span->ending == ENDING_EXPIRED);
    add_if_positive("timers", span->end && span->timers > 1 ? span->timers : 0);
    add_if_known("thread", span->tid == process->pid ? "" : span->thread);
    add_if_positive("cpu_ns", span->end ? span->cpu : 0);
    add_if_positive("runnable_ns", span->end ? span->runnable : 0);
    fields_add_bool(&fields, TEXT("sampled"), true);
    event.head.tid = span->tid;
    event.name = text_of(names[wait->reason]);
    event.fields = buffer_text(&fields);
    if (span->was_announced)
        sink_end_span(sink, process->uid, event.head.id,
                      &(struct span_end){.time = end, .stamp = STAMP_RAW, .fields = event.fields});
    else if (span->end)
        sink_add(sink, &event, STAMP_RAW);
    else
        sink_start_span(sink, &event, STAMP_RAW, 0);
}

static void write_thread(struct sink *sink, const struct process *process,
                         const struct thread_life *life)
{
    struct event event =
        event_of(process, new_span_id(), process_program_at(process, life->start)->id, life->start,
                 process->end ? min_i64(life->end, process->end) : life->end);

    add_if_known("thread", life->name);
    fields_add_int(&fields, TEXT("cpu_ns"), life->cpu);
    fields_add_int(&fields, TEXT("runnable_ns"), life->runnable);
    fields_add_bool(&fields, TEXT("sampled"), true);
    event.head.tid = life->tid;
    event.name = TEXT("thread:life");
    event.fields = buffer_text(&fields);
    sink_add(sink, &event, STAMP_RAW);
}

static void write_stack(struct sink *sink, const struct process *process, struct stack_point *point)
{
    struct event event = event_of(process, 0, process_program_at(process, point->time)->id,
                                  point->time, point->time);

    fields_add_string(&fields, TEXT("stack"), text_of(point->stack));
    fields_add_string(&fields, TEXT("function"), text_of(point->stack + point->function));
    fields_add_int(&fields, TEXT("cpu_ns"), point->cpu);
    event.head.type = EVENT_POINT;
    event.head.tid = point->tid;
    event.name = TEXT("stack");
    event.fields = buffer_text(&fields);
    sink_add(sink, &event, STAMP_RAW);
    free(point->stack);
}

void spans_split_batch(struct sink *sink)
{
    if (sink_batch_is_full(sink)) {
        sink_commit(sink, NULL);
        sink_begin_batch(sink);
    }
}

/* The rest is in the other agent's events. */
static void end_what_was_started(struct sink *sink, struct process *process)
{
    struct process_sampler *sampler = process->sampler;

    for (size_t i = 0; sampler && i < sampler->waits.count; i++)
        if (sampler->waits.items[i].was_announced)
            write_wait(sink, process, &sampler->waits.items[i]);
    if (sampler)
        sampler->waits.count = sampler->ended_threads.count = 0;
    if (process->end)
        end_programs(sink, process);
}

void spans_write(struct sink *sink, struct process *process, int64_t horizon, bool flush)
{
    struct process_sampler *sampler = process->sampler;

    if (process->has_ended_spans)
        return;
    if (process->was_missed && process->programs.items->state == PROGRAM_NEW &&
        !process->youngest_child) {
        process->has_ended_spans = true; /* its parent is charged for it */
        return;
    }
    if (process_is_helper(process) && process->programs.items->state == PROGRAM_NEW &&
        process->parent) {
        process->has_ended_spans = process->end;
        if (sampler)
            sampler->waits.count = 0;
        return;
    }
    if (process->is_elsewhere)
        return end_what_was_started(sink, process);
    start_programs(sink, process, horizon, flush);
    if (!is_settled(process_program(process)))
        return;
    for (size_t i = 0; sampler && i < sampler->waits.count; i++, spans_split_batch(sink))
        write_wait(sink, process, &sampler->waits.items[i]);
    for (size_t i = 0; sampler && i < sampler->ended_threads.count; i++, spans_split_batch(sink))
        write_thread(sink, process, &sampler->ended_threads.items[i]);
    for (size_t i = 0; sampler && i < sampler->stacks.count; i++, spans_split_batch(sink))
        write_stack(sink, process, &sampler->stacks.items[i]);
    if (sampler)
        sampler->waits.count = sampler->ended_threads.count = sampler->stacks.count = 0;
    if (process->end && !process->awaits_report)
        end_programs(sink, process);
}

void spans_resume(struct process_tree *tree, const struct event *span, int64_t start,
                  uint64_t owner)
{
    struct process *process = tree_find(tree, span->head.uid, span->head.pid, start);

    if (!process) {
        process = tree_add(tree, NULL, span->head.uid, span->head.pid, start);
        process_drop_programs(process, 0);
    }
    memcpy(process->trace, span->head.trace, sizeof process->trace);
    process->is_of_job = owner & OWNER_IS_OF_JOB;
    process->awaits_report = owner & OWNER_AWAITS_REPORT;
    *ARRAY_PUSH(process->programs) = (struct program){
        span->head.id, start, INT64_MAX, text_dup(span->name), .state = PROGRAM_RUNNING};
}

static void add_loss(struct sink *sink, uint32_t uid, enum loss_cause cause, int64_t count,
                     int64_t time, int64_t duration)
{
    struct event loss = {.head = {.time = time,
                                  .duration = duration,
                                  .count = count,
                                  .uid = uid,
                                  .type = EVENT_LOSS,
                                  .source = SOURCE_PROCESS,
                                  .cause = cause}};

    sink_add(sink, &loss, STAMP_RAW);
}

void spans_report_loss(struct sink *sink, uint32_t uid, enum loss_cause cause, int64_t count,
                       int64_t time)
{
    add_loss(sink, uid, cause, count, time, 0);
}

void spans_report_lapse(struct sink *sink, uint32_t uid, int64_t from, int64_t until)
{
    add_loss(sink, uid, LOSS_OTHER, COUNT_UNKNOWN, from, until - from);
}
