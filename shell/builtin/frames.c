#include "shell/builtin/frames.h"

#include "shell/builtin/hot.h"

enum {
    FIRST_CAPACITY = 8
};

struct shell_frame {
    uint64_t id;
    uint64_t order;  /* of opening, across both stacks */
    bool is_dropped; /* its start was, so it needs no end */
    struct text_scope scope;
    char *arguments;
};

struct frame_stack {
    struct shell_frame *frames;
    size_t count, capacity;
    struct shell_frame first[FIRST_CAPACITY];
};

static struct traceparent root HOT;
static struct text_scope root_scope HOT;
static struct frame_stack commands HOT = {.frames = commands.first, .capacity = FIRST_CAPACITY};
static struct frame_stack manual HOT = {.frames = manual.first, .capacity = FIRST_CAPACITY};
static struct shell_span held HOT_START;
static bool is_held HOT;

static struct shell_frame *top(const struct frame_stack *stack)
{
    return stack->count ? &stack->frames[stack->count - 1] : NULL;
}

static bool push(struct frame_stack *stack, uint64_t id)
{
    static uint64_t order HOT;

    if (stack->count == stack->capacity) {
        struct shell_frame *frames =
            grow_array(stack->frames, stack->first, &stack->capacity, sizeof *frames);
        if (!frames)
            return false;
        stack->frames = frames;
    }
    stack->frames[stack->count++] = (struct shell_frame){.id = id, .order = ++order};
    return true;
}

void frames_reset(const struct traceparent *new_root, struct text_scope scope)
{
    root_scope = scope;
    root = *new_root;
    commands.count = manual.count = 0;
    is_held = false;
}

struct text_scope *frames_scope(void)
{
    return commands.count ? &top(&commands)->scope : &root_scope;
}

void frames_set_root(uint64_t id)
{
    root.span = id;
}

struct traceparent frames_context(void)
{
    const struct shell_frame *command = top(&commands), *span = top(&manual);
    const struct shell_frame *last =
        !command || (span && span->order > command->order) ? span : command;
    struct traceparent context = root;

    if (last)
        context.span = last->id;
    return context;
}

struct shell_span *frames_open(const struct text_scope *scope, const char *file, int line)
{
    frames_start_held();
    span_init(&held, KIND_COMMAND, file, line);
    held.context = frames_context();
    is_held = push(&commands, held.id);
    if (is_held)
        top(&commands)->scope = *scope;
    else
        emit_loss(EMIT_SHELL, 1);
    return frames_held();
}

struct shell_span *frames_scratch(void)
{
    return &held;
}

struct shell_span *frames_held(void)
{
    return is_held ? &held : NULL;
}

void frames_start_held(void)
{
    if (is_held)
        top(&commands)->is_dropped = !span_start(&held);
    is_held = false;
}

void frames_set_arguments(char *arguments)
{
    top(&commands)->arguments = arguments;
}

uint64_t frames_command_at(int depth)
{
    return commands.count && top(&commands)->scope.depth == depth ? top(&commands)->id : 0;
}

void frames_release(void)
{
    commands.count--;
    is_held = false;
}

bool frames_any_from(int depth)
{
    return commands.count && top(&commands)->scope.depth >= depth;
}

void frames_close_from(int depth, const struct span_outcome *outcome)
{
    struct span_outcome own = *outcome;

    while (frames_any_from(depth)) {
        const struct shell_frame *frame = &commands.frames[--commands.count];

        own.arguments = frame->arguments;
        if (is_held)
            span_whole(&held, &own);
        else if (!frame->is_dropped)
            span_end(frame->id, &own);
        free(frame->arguments);
        own.waited = NULL;
        is_held = false;
    }
}

uint64_t frames_command(size_t nth)
{
    return nth < commands.count ? commands.frames[commands.count - 1 - nth].id : 0;
}

bool frames_push_manual(uint64_t id)
{
    return push(&manual, id);
}

uint64_t frames_pop_manual(void)
{
    return manual.count ? manual.frames[--manual.count].id : 0;
}
