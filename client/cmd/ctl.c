/* pmweave ctl: lists and switches markers and kernel events, through weave.control. */
#include "client/cmd/command.h"

#include "client/base/pcp.h"
#include "client/ctl/listing.h"
#include "client/feed/live/connection.h"

#include <errno.h>

#define TIMEOUT (20 * SECOND)

struct order {
    const char *address, *action;
    struct selection selection;
    bool json;
    char *host; /* the address, for messages */
};

static int fail(const struct order *order, int code)
{
    if (code == PM_ERR_PERMISSION)
        return command_fail("%s: permission denied: only root or a private host's owner may "
                            "control tracing, through pmcd's local socket",
                            order->host);
    if (code == -ETIME)
        return command_fail("%s: the agent is too busy to catch up; try again", order->host);
    char *refusal = code == PM_ERR_BADSTORE ? pcp_fetch_string("weave.agent.refusal") : NULL;
    command_fail("%s: %s", order->host, refusal && *refusal ? refusal : PCP_ERROR(code));
    free(refusal);
    return EXIT_FAILED;
}

/* An agent that is flooded may never catch up, and that is just when ctl is needed. */
static int await_agent(int64_t timeout)
{
    int code = pcp_await_drain(timeout);
    return code == -ETIME && timeout < TIMEOUT ? 0 : code;
}

static int print_list(const struct order *order)
{
    struct listing listing = {0};
    struct buffer out = {0};
    int code = await_agent(2 * SECOND);
    if (code >= 0)
        code = listing_fetch_markers(&listing, order->selection);
    if (code < 0)
        return fail(order, code);
    listing_fetch_kernel_events(&listing, order->selection);
    listing_format(&listing, order->json, &out);
    fputs(buffer_string(&out), stdout);
    buffer_free(&out);
    listing_free(&listing);
    return EXIT_OK;
}

static int store(const struct order *order, const char *pattern)
{
    char *metric = must_format("weave.control.%s", order->action);
    char *text = order->selection.pid ? must_format("%s pid=%ld", pattern, order->selection.pid)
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

static int check_kernel(const struct order *order)
{
    char *problem = pcp_fetch_string("weave.kernel.error");
    int status = problem && *problem ? command_fail("%s: %s", order->host, problem) : EXIT_OK;
    free(problem);
    return status;
}

static size_t count_markers(const char *pattern, long pid)
{
    struct listing listing = {0};
    listing_fetch_markers(&listing, (struct selection){{&pattern, 1}, pid});
    size_t count = listing.count;
    listing_free(&listing);
    return count;
}

static int switch_pattern(const struct order *order, const char *pattern)
{
    bool is_kernel = strchr(pattern, ':') != NULL;
    int code = store(order, pattern);
    if (code < 0 || (code = await_agent(is_kernel ? TIMEOUT : 2 * SECOND)) < 0)
        return fail(order, code);
    if (is_kernel)
        return check_kernel(order);
    if (count_markers(pattern, order->selection.pid))
        return EXIT_OK;
    if (order->selection.pid)
        return command_fail("process %ld has no marker that matches '%s'; see 'pmweave ctl list'",
                            order->selection.pid, pattern);
    command_warn("no running program has a marker that matches '%s'; the rule holds for those "
                 "that start later",
                 pattern);
    return EXIT_OK;
}

static int read_order(const struct invocation *invocation, struct order *order)
{
    struct string_list operands = invocation->operands, hosts = invocation->sources.hosts;
    const char *pid = option_value(invocation, "pid");
    char *end;
    if (operands.count == 0)
        return command_misuse("expected list, enable, disable or count");
    *order = (struct order){
        .address = hosts.count ? hosts.items[0] : "local:",
        .action = operands.items[0],
        .selection = {{operands.items + 1, operands.count - 1}, pid ? strtol(pid, &end, 10) : 0},
        .json = option_given(invocation, "json")};
    if (pid && (*end || order->selection.pid <= 0 || order->selection.pid > INT32_MAX))
        return command_misuse("--pid takes a process id, not '%s'", pid);
    if (hosts.count > 1)
        return command_misuse("give one host at a time");
    if (strcmp(order->action, "list") == 0)
        return EXIT_OK;
    if (strcmp(order->action, "enable") != 0 && strcmp(order->action, "disable") != 0 &&
        strcmp(order->action, "count") != 0)
        return command_misuse("expected list, enable, disable or count, not '%s'", order->action);
    if (order->selection.patterns.count == 0)
        return command_misuse("%s needs a pattern, such as 'db.*'", order->action);
    return order->json ? command_misuse("--json goes with list") : EXIT_OK;
}

static int carry_out(const struct order *order)
{
    if (strcmp(order->action, "list") == 0)
        return print_list(order);
    int status = EXIT_OK;
    for (size_t i = 0; i < order->selection.patterns.count && status == EXIT_OK; i++)
        status = switch_pattern(order, order->selection.patterns.items[i]);
    return status;
}

static int run(const struct invocation *invocation)
{
    struct order order = {.action = ""};
    struct connection connection;
    struct error problem;
    int status = read_order(invocation, &order);
    if (status != EXIT_OK)
        return status;
    order.host = connection_shown_address(order.address);
    int code = connection_open(&connection, order.address);
    if (code < 0)
        connection_explain_loss(order.host, code, false, &problem);
    else if (!connection.has_agent)
        connection_explain_refusal(&connection, order.host, code, &problem);
    status =
        code < 0 || !connection.has_agent ? command_fail("%s", problem.message) : carry_out(&order);
    connection_close(&connection);
    free(order.host);
    return status;
}

static const struct command ctl_command = {
    .name = "ctl",
    .summary = "list and switch markers and kernel events",
    .usage = "[-h HOST] list [PATTERN...] [--pid PID] [--json]\n"
             "[-h HOST] enable|disable|count PATTERN... [--pid PID]",
    .description =
        "list shows the markers of running programs, and the kernel events that are on.\n"
        "count keeps hit counters without records. A pattern may hold * ? and [...];\n"
        "one with a colon, such as sched:*, names kernel events.",
    .takes = TAKES_HOSTS,
    .options = (const struct command_option[]){{"pid", 0, "PID", "only for this process"},
                                               {"json", 0, NULL, "list one JSON object a line"},
                                               {0}},
    .takes_operands = true,
    .run = run,
};
COMMAND_REGISTER(ctl_command);
