/* pmweave ctl: lists and switches markers and kernel events, through weave.control. */
#include "client/cmd/command.h"

#include "client/base/pcp.h"
#include "client/ctl/mode_list.h"
#include "client/ctl/probe_list.h"
#include "client/feed/live/connection.h"

#include <errno.h>

#define KERNEL_TIMEOUT (20 * SECOND)
#define MARKER_TIMEOUT (2 * SECOND)

struct ctl_request {
    const char *address, *action;
    struct mode_selection selection;
    bool json;
    char *host; /* the address, for messages */
};

static int fail(const struct ctl_request *request, int code)
{
    if (code == PM_ERR_PERMISSION)
        return command_fail("%s: permission denied: only root or a private host's owner may "
                            "control tracing, through pmcd's local socket",
                            request->host);
    if (code == -ETIME)
        return command_fail("%s: the agent is too busy to catch up; try again", request->host);
    char *refusal = code == PM_ERR_BADSTORE ? pcp_fetch_string("weave.agent.refusal") : NULL;
    command_fail("%s: %s", request->host, refusal && *refusal ? refusal : PCP_ERROR(code));
    free(refusal);
    return EXIT_FAILED;
}

/* For markers a timeout is no error: a flooded agent may never catch up, and ctl is the cure. */
static int await_agent(bool for_kernel)
{
    int code = pcp_await_drain(for_kernel ? KERNEL_TIMEOUT : MARKER_TIMEOUT);
    return code == -ETIME && !for_kernel ? 0 : code;
}

static int print_list(const struct ctl_request *request)
{
    mode_list list = {0};
    struct buffer out = {0};
    int code = await_agent(false);

    if (code < 0 || (code = mode_list_fetch(&list, request->selection)) < 0)
        return fail(request, code);
    mode_list_format(&list, request->json, &out);
    fputs(buffer_string(&out), stdout);
    buffer_free(&out);
    mode_list_free(&list);
    return EXIT_OK;
}

/* It needs no agent, and so no privilege. */
static int print_probes(const struct ctl_request *request)
{
    struct string_list patterns = request->selection.patterns;
    struct buffer out = {0};
    struct error error;
    int status = EXIT_OK;

    for (size_t i = 0; i < patterns.count && status == EXIT_OK; i++)
        if (!probe_list_takes(patterns.items[i]))
            status = command_misuse("list a file's probes and '%s' apart", patterns.items[i]);
        else if (!probe_list_format(patterns.items[i], request->json, &out, &error))
            status = command_fail("%s", error.message);
    fputs(buffer_string(&out), stdout);
    buffer_free(&out);
    return status;
}

static int store_rule(const struct ctl_request *request, const char *pattern)
{
    char *metric = must_format("weave.control.%s", request->action);
    char *text = request->selection.pid ? must_format("%s pid=%ld", pattern, request->selection.pid)
                                        : must_strdup(pattern);
    size_t size = PM_VAL_HDR_SIZE + strlen(text) + 1;
    pmValueBlock *block = must_calloc(1, sizeof *block + size);
    block->vtype = PM_TYPE_STRING;
    block->vlen = size;
    memcpy((char *)block + PM_VAL_HDR_SIZE, text, strlen(text));

    pmValueSet values = {pcp_lookup(metric), 1, PM_VAL_SPTR, {{PM_IN_NULL, {.pval = block}}}};
    int code = pmStoreHighRes(&(pcp_result){.numpmid = 1, .vset = {&values}});
    free(block);
    free(text);
    free(metric);
    return code;
}

static int check_kernel(const struct ctl_request *request)
{
    char *problem = pcp_fetch_string("weave.kernel.error");
    int status = problem && *problem ? command_fail("%s: %s", request->host, problem) : EXIT_OK;
    free(problem);
    return status;
}

static bool has_match(const char *pattern, long pid)
{
    mode_list list = {0};

    mode_list_fetch(&list, (struct mode_selection){{&pattern, 1}, pid});
    bool is_found = list.count > 0;
    mode_list_free(&list);
    return is_found;
}

static int switch_pattern(const struct ctl_request *request, const char *pattern)
{
    bool is_kernel = strchr(pattern, ':') != NULL;
    int code = store_rule(request, pattern);
    if (code < 0 || (code = await_agent(is_kernel)) < 0)
        return fail(request, code);
    if (is_kernel)
        return check_kernel(request);
    if (has_match(pattern, request->selection.pid))
        return EXIT_OK;
    if (request->selection.pid)
        return command_fail("process %ld has no marker that matches '%s'; see 'pmweave ctl list'",
                            request->selection.pid, pattern);
    command_warn("no running program has a marker that matches '%s'; the rule holds for those "
                 "that start later",
                 pattern);
    return EXIT_OK;
}

static int read_request(const struct invocation *invocation, struct ctl_request *request)
{
    struct string_list operands = invocation->operands, hosts = invocation->sources.hosts;
    const char *pid = option_value(invocation, "pid");
    char *end;
    if (operands.count == 0)
        return command_misuse("expected list, enable, disable or count");
    *request = (struct ctl_request){
        .address = hosts.count ? hosts.items[0] : "local:",
        .action = operands.items[0],
        .selection = {{operands.items + 1, operands.count - 1}, pid ? strtol(pid, &end, 10) : 0},
        .json = option_given(invocation, "json")};
    if (pid && (*end || request->selection.pid <= 0 || request->selection.pid > INT32_MAX))
        return command_misuse("--pid takes a process id, not '%s'", pid);
    if (hosts.count > 1)
        return command_misuse("give one host at a time");
    if (strcmp(request->action, "list") == 0)
        return EXIT_OK;
    if (strcmp(request->action, "enable") != 0 && strcmp(request->action, "disable") != 0 &&
        strcmp(request->action, "count") != 0)
        return command_misuse("expected list, enable, disable or count, not '%s'", request->action);
    if (request->selection.patterns.count == 0)
        return command_misuse("%s needs a pattern, such as 'db.*'", request->action);
    return request->json ? command_misuse("--json goes with list") : EXIT_OK;
}

static int run_action(const struct ctl_request *request)
{
    if (strcmp(request->action, "list") == 0)
        return print_list(request);
    int status = EXIT_OK;
    for (size_t i = 0; i < request->selection.patterns.count && status == EXIT_OK; i++)
        status = switch_pattern(request, request->selection.patterns.items[i]);
    return status;
}

static int run(const struct invocation *invocation)
{
    struct ctl_request request = {.action = ""};
    struct connection connection;
    struct error problem;
    int status = read_request(invocation, &request);
    if (status != EXIT_OK)
        return status;
    if (strcmp(request.action, "list") == 0 && request.selection.patterns.count > 0 &&
        probe_list_takes(request.selection.patterns.items[0]))
        return print_probes(&request);
    request.host = connection_shown_address(request.address);
    int code = connection_open(&connection, request.address);
    if (code < 0)
        connection_explain_loss(request.host, code, false, &problem);
    else if (!connection.has_agent)
        connection_explain_refusal(&connection, request.host, code, &problem);
    status = code < 0 || !connection.has_agent ? command_fail("%s", problem.message)
                                               : run_action(&request);
    connection_close(&connection);
    free(request.host);
    return status;
}

static const struct command ctl_command = {
    .name = "ctl",
    .summary = "list and switch markers and kernel events",
    .usage = "[-h HOST] list [PATTERN...] [--pid PID] [--json]\n"
             "[-h HOST] enable|disable|count PATTERN... [--pid PID]",
    .description =
        "list shows the markers of running programs, and the kernel events that are on.\n"
        "enable records the events that match, disable switches them off, and count\n"
        "only counts them. A pattern may hold * ? and [...]. A pattern with a colon,\n"
        "such as sched:*, names kernel events. list usdt:FILE shows the probes in a file.",
    .takes = TAKES_HOSTS,
    .options = (const struct command_option[]){{"pid", 0, "PID", "only for this process"},
                                               {"json", 0, NULL, "list one JSON object a line"},
                                               {0}},
    .takes_operands = true,
    .run = run,
};
COMMAND_REGISTER(ctl_command);
