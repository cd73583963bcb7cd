/*
 * pcp_trace_helper: what pcp_trace cannot do in the shell itself. The shell is its parent, and
 * TRACEPARENT names the current span.
 *
 *   VERB ARGUMENT...         as pcp_trace; `begin` prints the new TRACEPARENT
 *   --check VERB ARGUMENT... only complains of what is wrong with such a call
 *   --bash-env FILE          prints WEAVE_SINCE, a space, and the BASH_ENV for that auto.bash
 *   --relay                  starts a relay (relay.h), and prints what the shell needs to use it
 *   --lost                   reports that the shell could not write to it
 *   --finish DIRECTORY       waits for that relay to pass on the shell's last record
 */
#include "shell/common/call.h"
#include "shell/helper/relay.h"
#include "shell/helper/remote.h"

#include <stdlib.h>
#include <unistd.h>

static void print_context(const struct traceparent *context)
{
    char text[EMIT_TRACEPARENT_SIZE];

    traceparent_write(text, context);
    puts(text);
}

static void record(const struct trace_call *call)
{
    struct call_site site = {.context = context_from(getenv("TRACEPARENT")), .pid = getppid()};
    uint64_t id = emit_new_id();

    use_mask_patterns(getenv("PCP_TRACE_MASK"));
    if (call->verb == VERB_BEGIN) {
        call_begin(call, &site, id);
        site.context.span = id;
        print_context(&site.context);
    } else if (call->verb == VERB_END && site.context.span) {
        call_end(call, &site, site.context.span);
    } else if (call->verb == VERB_MARK) {
        call_mark(call, &site);
    } else if (call->verb == VERB_VALUE) {
        emit_value(call->name, call->value);
    } else if (call->verb == VERB_CONTEXT && site.context.span) {
        print_context(&site.context);
    }
}

int main(int count, char **arguments)
{
    const char *first = count > 1 ? arguments[1] : "";
    struct trace_call call;

    if (strcmp(first, "--check") == 0)
        return call_parse(arguments + 2, &call);
    if (strcmp(first, "--bash-env") == 0 && count == 3)
        return printf("%lld %s\n", (long long)job_start_time(getenv(SINCE_VARIABLE)),
                      bash_env_for(arguments[2]) ?: "") < 0;
    if (strcmp(first, "--relay") == 0)
        return emit_open(NULL) && relay_start() ? 0 : 1;
    if (strcmp(first, "--lost") == 0) {
        emit_loss(EMIT_SHELL, -1);
        return 0;
    }
    if (strcmp(first, "--finish") == 0 && count == 3) {
        relay_finish(arguments[2]);
        return 0;
    }

    int status = call_parse(arguments + 1, &call);
    if (call.verb == VERB_SSH)
        return run_ssh(arguments + 1);
    if (call.verb == VERB_SUDO)
        return run_sudo(arguments + 1);
    if (call.verb != VERB_NOTHING && emit_open(NULL))
        record(&call);
    return status;
}
