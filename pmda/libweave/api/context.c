#include "pmda/libweave/api/context.h"

#include <stdlib.h>

THREAD_LOCAL struct trace_context thread_context;

static struct traceparent inherited;

__attribute__((constructor(101))) static void read_environment(void)
{
    traceparent_read(secure_getenv("TRACEPARENT"), &inherited);
    /* A wrapped function may have been called before this. */
    thread_context.is_ready = false;
    context_prepare();
}

static void enter(const struct traceparent *parent)
{
    memcpy(thread_context.trace, parent->trace, EMIT_TRACE_SIZE);
    thread_context.span = parent->span;
    thread_context.flags = parent->flags;
    thread_context.is_ready = true;
}

void context_prepare(void)
{
    if (!thread_context.is_ready)
        enter(&inherited);
}

weave_span_t context_new_span(void)
{
    struct trace_context *context = &thread_context;
    context_prepare();
    if (!context->generation || context->generation != process_generation()) {
        context->random = emit_new_id();
        context->generation = process_generation();
    }
    if (!context->span) {
        const uint64_t halves[] = {random_next(&context->random), random_next(&context->random)};
        memcpy(context->trace, halves, sizeof halves);
        context->flags = TRACE_IS_SAMPLED;
    }
    return (weave_span_t){random_next(&context->random), context->span};
}

void context_cancel(void)
{
    if (!thread_context.span)
        memset(thread_context.trace, 0, sizeof thread_context.trace);
}

static bool pass_over_left_span(struct trace_context *context)
{
    for (size_t i = 0; i < context->left_count && i < CONTEXT_LEFT_MAX; i++) {
        if (context->left[i].id == context->span) {
            context->span = context->left[i].parent;
            context->left[i] = context->left[--context->left_count % CONTEXT_LEFT_MAX];
            return true;
        }
    }
    return false;
}

void weave_leave(weave_span_t span)
{
    struct trace_context *context = &thread_context;
    if (!span.id || !context->span)
        return;
    if (context->span == span.id) {
        context->span = span.parent;
        while (pass_over_left_span(context))
            continue;
        context_cancel();
    } else if (context->left_count < CONTEXT_LEFT_MAX) {
        context->left[context->left_count++] = span;
    } else {
        context->left[span.id % CONTEXT_LEFT_MAX] = span;
    }
}

char *weave_get_traceparent(char text[WEAVE_TRACEPARENT_SIZE])
{
    context_prepare();
    text[0] = '\0';
    if (!thread_context.span)
        return NULL;
    struct traceparent parent = {.span = thread_context.span, .flags = thread_context.flags};
    memcpy(parent.trace, thread_context.trace, EMIT_TRACE_SIZE);
    traceparent_write(text, &parent);
    return text;
}

int weave_set_traceparent(const char *text)
{
    struct traceparent parent = inherited;
    if (text && !traceparent_read(text, &parent))
        return -1;
    enter(&parent);
    return 0;
}
