#include "shell/builtin/tracer.h"

#include "shell/builtin/environment.h"
#include "shell/builtin/frames.h"
#include "shell/builtin/hot.h"
#include "shell/builtin/interpreter.h"

#include <stdlib.h>

struct tracer tracer HOT;

static bool open_ring(void)
{
    if (tracer.is_open)
        return true;
    tracer.is_open = emit_open(bash_setting(SETTING_DIRECTORY) ?: "");
    if (!tracer.is_open)
        return false;

    const char *traceparent = bash_variable("TRACEPARENT");
    tracer.inherited = traceparent ? strdup(traceparent) : NULL;
    tracer.outside = context_from(traceparent);
    int64_t since = job_start_time(bash_variable(SINCE_VARIABLE));
    scope_set_job_start(since);
    frames_reset(&tracer.outside, scope_of_script(bash_script_file()));
    environment_prepare(since);
    return true;
}

static void start_script(void)
{
    static struct shell_span span;
    const char *script = bash_script();

    if (tracer.outside.span && environment_names_script(script, &tracer.reaper)) {
        tracer.own_span = tracer.outside.span;
        tracer.outside.span = 0; /* so that it is not taken up twice */
        return;
    }
    span_init(&span, KIND_SCRIPT, script, 0);
    span.context = frames_context();
    span_start(&span);
    tracer.own_span = span.id;
    frames_set_root(span.id);
}

void tracer_on(void)
{
    if (tracer.is_on || !open_ring())
        return;
    tracer.is_on = true;
    tracer.traps_have_values |= bash_has_expanded_trap();
    use_mask_patterns(bash_setting(SETTING_MASK));
    if (!tracer.own_span)
        start_script();
}

void tracer_off(void)
{
    bool started_it = tracer.own_span && !tracer.is_subshell && !tracer.reaper;

    tracer.is_on = false;
    if (started_it && !frames_command(0)) {
        span_end(tracer.own_span, &(struct span_outcome){.status = 0});
        tracer.own_span = 0;
        frames_set_root(tracer.outside.span);
    }
}

static struct call_site call_site(void)
{
    use_mask_patterns(bash_setting(SETTING_MASK));
    return (struct call_site){
        .context = frames_context(), .file = bash_file(), .line = bash_line()};
}

void tracer_begin(const struct trace_call *call)
{
    bool is_open = open_ring();
    struct call_site site = call_site();
    uint64_t id = emit_new_id();

    if (frames_push_manual(id) && is_open)
        call_begin(call, &site, id);
}

void tracer_end(const struct trace_call *call)
{
    struct call_site site = call_site();
    uint64_t id = frames_pop_manual();

    if (!id)
        complain("end: no span has been begun in this shell");
    else if (tracer.is_open)
        call_end(call, &site, id);
}

void tracer_mark(const struct trace_call *call)
{
    if (open_ring()) {
        struct call_site site = call_site();
        call_mark(call, &site);
    }
}

void tracer_value(const struct trace_call *call)
{
    if (open_ring())
        emit_value(call->name, call->value);
}

bool tracer_context(struct traceparent *context)
{
    if (!open_ring())
        return false;
    *context = frames_context();
    return context->span != 0;
}
