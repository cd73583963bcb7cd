#include "shell/builtin/children.h"

#include "shell/builtin/hot.h"
#include "shell/builtin/interpreter.h"
#include "shell/builtin/handover.h"
#include "metrics/shell/mask.h"
#include "metrics/shell/secrets.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_CAPACITY = 8,
    PROGRAMS_MAX = 32,
    FINISHED_MAX = 1024,
    WAITED_MAX = 512,
    ID_DIGITS = 16,
};

/* A signal handler cannot free one, so the next pipeline that needs one reuses it. */
struct pipeline {
    struct pipeline *next;
    int stages, running;
    bool has_pipefail;
    int deciding_stage; /* whose status is the pipeline's so far */
    int status;
    pid_t first, last;
    /* A first stage like `echo word` starts masked, since a later stage may read a password. */
    size_t masked_length; /* in its command; 0 if that stage needs no other text at its end */
    struct shell_span span;
    char first_text[SPAN_COMMAND_SIZE];
};

struct forked_child {
    uint64_t id;
    struct pipeline *pipeline;
    pid_t pid;
    uint32_t name_hash; /* of a command */
    int stage;
    bool background;
};

/* A background job that has ended, until a `wait` collects it. */
struct finished_job {
    uint64_t id;
    pid_t first, last;
};

static struct forked_child first_children[FIRST_CAPACITY] HOT;
static struct forked_child *children HOT = first_children;
static volatile size_t child_count HOT;
static size_t child_capacity HOT = FIRST_CAPACITY;

/* The hashes of commands that have run well and were not scripts. */
static uint32_t programs[PROGRAMS_MAX] HOT;

static struct pipeline *pipelines HOT, *open_pipeline HOT;

static struct finished_job finished[FINISHED_MAX];
static volatile size_t finished_count HOT; /* ever; the oldest are overwritten */
static size_t first_uncollected HOT;

static struct {
    bool is_under_way, for_any, has_operands;
    pid_t operands[FINISHED_MAX];
    size_t operand_count;
} waiting;

static struct pipeline *idle_pipeline(void)
{
    for (struct pipeline *pipeline = pipelines; pipeline; pipeline = pipeline->next)
        if (pipeline->running == 0)
            return pipeline;

    struct pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (pipeline) {
        pipeline->next = pipelines;
        pipelines = pipeline;
    }
    return pipeline;
}

static struct pipeline *start_pipeline(const struct shell_span *first_stage)
{
    struct pipeline *pipeline = idle_pipeline();

    if (!pipeline)
        return NULL;
    struct shell_span *span = &pipeline->span;
    span_init(span, KIND_PIPELINE, first_stage->file, first_stage->line);
    span->context = first_stage->context;
    span->start = first_stage->start;
    span->background = first_stage->background;
    span->pid = first_stage->pid;
    span_start(span);

    pipeline->stages = pipeline->deciding_stage = pipeline->status = 0;
    pipeline->has_pipefail = bash_has_pipefail();
    pipeline->first = first_stage->pid;
    pipeline->masked_length = 0;
    return pipeline;
}

static void mask_first_stage(struct pipeline *pipeline, struct shell_span *stage)
{
    char masked[SPAN_COMMAND_SIZE];

    if (pipeline->stages == 0 && mask_written_words(stage->command, masked, sizeof masked)) {
        stpcpy(pipeline->first_text, stage->command);
        pipeline->masked_length = stpcpy(stage->command, masked) - stage->command;
    } else if (pipeline->masked_length && reads_secret(stage->command)) {
        pipeline->masked_length = 0;
    }
}

/* Gives the first stage's text, and puts it in the pipeline's. */
static const char *unmask_first_stage(struct pipeline *pipeline)
{
    const char *rest = pipeline->span.command + pipeline->masked_length;
    size_t length = strlen(pipeline->first_text), rest_size = strlen(rest) + 1;

    if (length + rest_size <= sizeof pipeline->span.command) {
        memmove(pipeline->span.command + length, rest, rest_size);
        memcpy(pipeline->span.command, pipeline->first_text, length);
    }
    return pipeline->first_text;
}

static void join_pipeline(struct forked_child *child, struct shell_span *stage)
{
    if (!open_pipeline || open_pipeline->running == 0)
        open_pipeline = start_pipeline(stage);

    struct pipeline *pipeline = open_pipeline;
    if (!pipeline)
        return;
    mask_first_stage(pipeline, stage);
    size_t length = strlen(pipeline->span.command);
    const char *separator = length ? " | " : "";
    if (length + strlen(separator) + strlen(stage->command) < sizeof pipeline->span.command)
        stpcpy(stpcpy(pipeline->span.command + length, separator), stage->command);
    pipeline->running++;
    pipeline->last = child->pid;
    child->pipeline = pipeline;
    child->stage = ++pipeline->stages;
    stage->context.span = pipeline->span.id;
    stage->background = false;
}

bool children_know_program(uint32_t hash)
{
    return programs[hash % PROGRAMS_MAX] == hash;
}

static bool make_room(void)
{
    if (child_count < child_capacity)
        return true;

    struct forked_child *grown =
        grow_array(children, first_children, &child_capacity, sizeof *grown);
    children = grown ?: children;
    return grown != NULL;
}

void children_add(pid_t pid, struct shell_span *span, bool is_started, bool is_stage)
{
    struct forked_child child = {.pid = pid, .id = span->id, .background = span->background};
    bool has_room = make_room();

    span->pid = pid;
    child.name_hash = span->kind == KIND_COMMAND && !is_started ? name_hash(span->name) : 0;
    if (is_stage && has_room)
        join_pipeline(&child, span);
    if (!is_started)
        span_start(span);
    if (has_room)
        children[child_count++] = child;
    else
        emit_infer(span->id);
}

void children_close_pipeline(void)
{
    open_pipeline = NULL;
}

static void note_finished(uint64_t id, pid_t first, pid_t last)
{
    finished[finished_count % FINISHED_MAX] = (struct finished_job){id, first, last};
    finished_count++;
}

static void end_stage(const struct forked_child *child, const struct span_outcome *outcome)
{
    struct pipeline *pipeline = child->pipeline;

    if (child->stage > pipeline->deciding_stage && (outcome->status || !pipeline->has_pipefail)) {
        pipeline->deciding_stage = child->stage;
        pipeline->status = outcome->status;
    }
    if (--pipeline->running > 0)
        return;
    span_end(pipeline->span.id, &(struct span_outcome){.time = outcome->time,
                                                       .status = pipeline->status,
                                                       .command = pipeline->span.command});
    if (child->background)
        note_finished(pipeline->span.id, pipeline->first, pipeline->last);
}

static void end_child(const struct forked_child *child, struct span_outcome outcome)
{
    struct handover handover;

    if (handover_take(child->pid, child->id, &handover)) {
        outcome.kind = handover.is_script ? KIND_SCRIPT : KIND_COMMAND;
        outcome.arguments = handover.arguments;
        for (size_t i = 0; i < HANDOVER_SPANS && handover.spans[i]; i++) {
            span_end(handover.spans[i], &outcome);
            outcome.kind = KIND_COMMAND;
            outcome.arguments = NULL;
        }
    }
    if (child->name_hash && outcome.status == 0 && outcome.kind == KIND_COMMAND)
        programs[child->name_hash % PROGRAMS_MAX] = child->name_hash;
    if (child->stage == 1 && child->pipeline->masked_length)
        outcome.command = unmask_first_stage(child->pipeline);
    span_end(child->id, &outcome);
}

static int64_t nanoseconds(struct timeval time)
{
    return time.tv_sec * INT64_C(1000000000) + time.tv_usec * 1000;
}

void children_reaped(pid_t pid, int wait_status, const struct rusage *usage)
{
    size_t index = child_count;

    while (index > 0 && children[index - 1].pid != pid)
        index--;
    if (index == 0)
        return;
    struct forked_child child = children[index - 1];
    children[index - 1] = children[--child_count];

    struct span_outcome outcome = outcome_of_process(wait_status);
    outcome.time = emit_now();
    outcome.cpu = nanoseconds(usage->ru_utime) + nanoseconds(usage->ru_stime);
    end_child(&child, outcome);
    if (child.pipeline)
        end_stage(&child, &outcome);
    else if (child.background)
        note_finished(child.id, pid, pid);
}

void children_forget(void)
{
    child_count = finished_count = first_uncollected = 0;
    pipelines = open_pipeline = NULL;
}

void children_abandon(void)
{
    for (size_t i = 0; i < child_count; i++)
        emit_infer(children[i].id);
    for (const struct pipeline *pipeline = pipelines; pipeline; pipeline = pipeline->next)
        if (pipeline->running > 0)
            emit_infer(pipeline->span.id);
}

static void add_operand(pid_t pid)
{
    /* What cannot be told from the operands is taken to be any job. */
    if (pid == 0 || waiting.operand_count == FINISHED_MAX)
        waiting.has_operands = false;
    else
        waiting.operands[waiting.operand_count++] = pid;
}

void children_start_wait(bool for_any)
{
    waiting.is_under_way = waiting.has_operands = true;
    waiting.for_any = for_any;
    waiting.operand_count = 0;
    if (!bash_visit_wait_operands(add_operand))
        waiting.has_operands = false;
}

static bool is_wanted(const struct finished_job *job)
{
    for (size_t i = 0; waiting.has_operands && i < waiting.operand_count; i++)
        if (waiting.operands[i] == job->first || waiting.operands[i] == job->last)
            return true;
    return !waiting.has_operands;
}

const char *children_finish_wait(void)
{
    static char text[FINISHED_MAX * (ID_DIGITS + 1) + 1];
    size_t end = finished_count, length = 0;

    if (!waiting.is_under_way)
        return NULL;
    waiting.is_under_way = false;
    if (end - first_uncollected > FINISHED_MAX)
        first_uncollected = end - FINISHED_MAX;
    for (size_t i = first_uncollected; i < end && !(waiting.for_any && length); i++) {
        struct finished_job *job = &finished[i % FINISHED_MAX];
        if (job->id && is_wanted(job)) {
            length += snprintf(text + length, sizeof text - length, " %016" PRIx64, job->id);
            job->id = 0;
        }
    }
    while (first_uncollected < end && !finished[first_uncollected % FINISHED_MAX].id)
        first_uncollected++;

    /* Of too many, those that ended last are the ones that held the wait up. */
    size_t limit = WAITED_MAX * (ID_DIGITS + 1);
    return length == 0 ? "" : text + (length > limit ? length - limit : 0) + 1;
}
