/* pmweave ctl: lists and switches markers and kernel events, through weave.control. */
#include "client/cmd/command.h"

#include "client/feed/live/connection.h"
#include "client/base/pcp.h"
#include "metrics/json.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>

#define PATIENCE (20 * SECOND)

/* The values of one metric, with the names of its instances. */
struct column {
    pcp_result *result;
    int *numbers;
    char **names;
    int name_count;
};

struct entry {
    char *name;
    bool is_kernel;
    unsigned long uid;
    long pid;
    char *mode, *program;
    uint64_t counted;
};

struct listing {
    struct entry *entries;
    size_t count;
};

struct order {
    const char *host, *action;
    struct string_list patterns;
    long pid; /* 0 for every process */
    bool json;
};

static int column_fetch(struct column *column, const char *metric, bool wants_names)
{
    pmID pmid = pcp_lookup(metric);
    pmDesc description;
    *column = (struct column){0};
    int code = pmid == PM_ID_NULL ? PM_ERR_NAME : pmFetchHighRes(1, &pmid, &column->result);
    if (code < 0)
        return code;
    pmValueSet *values = column->result->vset[0];
    pmSortHighResInstances(column->result);
    if (wants_names && values->numval > 0 && pmLookupDesc(pmid, &description) >= 0)
        column->name_count = pmGetInDom(description.indom, &column->numbers, &column->names);
    return values->numval;
}

static void column_free(struct column *column)
{
    if (column->result)
        pcp_free_result(column->result);
    if (column->name_count > 0) {
        free(column->numbers);
        free(column->names);
    }
}

static int compare_instances(const void *number, const void *value)
{
    int left = *(const int *)number, right = ((const pmValue *)value)->inst;
    return (left > right) - (left < right);
}

/* False if the instance went between two fetches. A string is the caller's to free. */
static bool column_get(const struct column *column, int number, int type, pmAtomValue *atom)
{
    const pmValueSet *values = column->result ? column->result->vset[0] : NULL;
    const pmValue *value = values && values->numval > 0
                               ? bsearch(&number, values->vlist, values->numval,
                                         sizeof *values->vlist, compare_instances)
                               : NULL;
    return value && pmExtractValue(values->valfmt, value, type, atom, type) >= 0;
}

static char *column_string(const struct column *column, int number)
{
    pmAtomValue atom;
    return column_get(column, number, PM_TYPE_STRING, &atom) ? atom.cp : must_strdup("");
}

static char *unescaped(const char *text)
{
    char *result = must_strdup(text), *out = result;
    for (; *text; text++) {
        bool is_escape = text[0] == '%' && text[1] && text[2];
        *out++ = (char)(is_escape ? strtol((char[]){text[1], text[2], 0}, NULL, 16) : *text);
        text += is_escape ? 2 : 0;
    }
    *out = '\0';
    return result;
}

static void entry_free(struct entry *entry)
{
    free(entry->name);
    free(entry->mode);
    free(entry->program);
}

static bool is_selected(const struct order *order, const struct entry *entry)
{
    bool matches = order->patterns.count == 0;
    for (size_t i = 0; i < order->patterns.count; i++)
        matches |= fnmatch(order->patterns.items[i], entry->name, FNM_NOESCAPE) == 0;
    return matches && entry->mode[0] && (!order->pid || order->pid == entry->pid);
}

static void listing_add(struct listing *listing, const struct order *order, struct entry entry)
{
    if (!is_selected(order, &entry)) {
        entry_free(&entry);
        return;
    }
    if ((listing->count & (listing->count - 1)) == 0)
        listing->entries = must_realloc(listing->entries, 2 * listing->count + 1, sizeof entry);
    listing->entries[listing->count++] = entry;
}

static void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        entry_free(&listing->entries[i]);
    free(listing->entries);
}

static int list_markers(struct listing *listing, const struct order *order)
{
    struct column modes, programs, counts;
    int code = column_fetch(&modes, "weave.marker.mode", true);
    column_fetch(&programs, "weave.marker.program", false);
    column_fetch(&counts, "weave.marker.counted", false);
    for (int i = 0; i < modes.name_count; i++) {
        int number = modes.numbers[i];
        pmAtomValue counted = {0};
        char *rest;
        column_get(&counts, number, PM_TYPE_U64, &counted);
        struct entry entry = {.uid = strtoul(modes.names[i], &rest, 10),
                              .mode = column_string(&modes, number),
                              .program = column_string(&programs, number),
                              .counted = counted.ull};
        entry.pid = strtol(rest + (*rest == ':'), &rest, 10);
        entry.name = unescaped(rest + (*rest == ':'));
        listing_add(listing, order, entry);
    }
    column_free(&modes);
    column_free(&programs);
    column_free(&counts);
    return code;
}

static void list_kernel_events(struct listing *listing, const struct order *order)
{
    struct column modes;
    column_fetch(&modes, "weave.kernel.events", true);
    for (int i = 0; i < modes.name_count; i++)
        listing_add(listing, order,
                    (struct entry){.name = must_strdup(modes.names[i]),
                                   .is_kernel = true,
                                   .mode = column_string(&modes, modes.numbers[i]),
                                   .program = must_strdup("kernel")});
    column_free(&modes);
}

static int compare_entries(const void *a, const void *b)
{
    const struct entry *left = a, *right = b;
    return left->pid != right->pid ? (left->pid > right->pid) - (left->pid < right->pid)
                                   : strcmp(left->name, right->name);
}

static void add_json(struct buffer *out, const struct entry *entry)
{
    buffer_format(out, "{\"source\":\"%s\",\"name\":", entry->is_kernel ? "kernel" : "marker");
    json_add_string(out, text_of(entry->name));
    buffer_format(out, ",\"mode\":");
    json_add_string(out, text_of(entry->mode));
    if (!entry->is_kernel) {
        buffer_format(out,
                      ",\"uid\":%lu,\"pid\":%ld,\"counted\":%" PRIu64 ",\"program\":", entry->uid,
                      entry->pid, entry->counted);
        json_add_string(out, text_of(entry->program));
    }
    buffer_format(out, "}\n");
}

static void add_padded(struct buffer *out, const char *text, int width)
{
    size_t start = out->length;
    buffer_add_printable(out, text_of(text));
    buffer_format(out, "%*s ", (int)max_i64(width - (int64_t)(out->length - start), 0), "");
}

static void add_row(struct buffer *out, const struct entry *entry)
{
    if (entry->is_kernel)
        buffer_format(out, "%7s %7s ", "-", "-");
    else
        buffer_format(out, "%7ld %7lu ", entry->pid, entry->uid);
    add_padded(out, entry->program, 16);
    add_padded(out, entry->mode, 7);
    buffer_format(out, "%10" PRIu64 " ", entry->counted);
    buffer_add_printable(out, text_of(entry->name));
    buffer_add_char(out, '\n');
}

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
static int await_agent(int64_t patience)
{
    int code = pcp_await_drain(patience);
    return code == -ETIME && patience < PATIENCE ? 0 : code;
}

static int print_list(const struct order *order)
{
    struct listing listing = {0};
    struct buffer out = {0};
    int code = await_agent(2 * SECOND);
    if (code < 0 || (code = list_markers(&listing, order)) < 0)
        return fail(order, code);
    list_kernel_events(&listing, order);
    if (listing.count)
        qsort(listing.entries, listing.count, sizeof *listing.entries, compare_entries);

    if (!order->json)
        buffer_format(&out, "%7s %7s %-16s %-7s %10s %s\n", "PID", "UID", "PROGRAM", "MODE",
                      "COUNTED", "NAME");
    for (size_t i = 0; i < listing.count; i++)
        (order->json ? add_json : add_row)(&out, &listing.entries[i]);
    fputs(buffer_string(&out), stdout);
    buffer_free(&out);
    listing_free(&listing);
    return EXIT_OK;
}

static int store(const struct order *order, const char *pattern)
{
    char *metric = must_format("weave.control.%s", order->action);
    char *text = order->pid ? must_format("%s pid=%ld", pattern, order->pid) : must_strdup(pattern);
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

static size_t count_markers(struct order order, const char *pattern)
{
    struct listing listing = {0};
    order.patterns = (struct string_list){&pattern, 1};
    list_markers(&listing, &order);
    size_t count = listing.count;
    listing_free(&listing);
    return count;
}

static int switch_pattern(const struct order *order, const char *pattern)
{
    bool is_kernel = strchr(pattern, ':') != NULL;
    int code = store(order, pattern);
    if (code < 0 || (code = await_agent(is_kernel ? PATIENCE : 2 * SECOND)) < 0)
        return fail(order, code);
    if (is_kernel)
        return check_kernel(order);
    if (count_markers(*order, pattern))
        return EXIT_OK;
    if (order->pid)
        return command_fail("process %ld has no marker that matches '%s'; see 'pmweave ctl list'",
                            order->pid, pattern);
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
    *order = (struct order){hosts.count ? hosts.items[0] : "local:",
                            operands.items[0],
                            {operands.items + 1, operands.count - 1},
                            pid ? strtol(pid, &end, 10) : 0,
                            option_given(invocation, "json")};
    if (pid && (*end || order->pid <= 0 || order->pid > INT32_MAX))
        return command_misuse("--pid takes a process id, not '%s'", pid);
    if (hosts.count > 1)
        return command_misuse("give one host at a time");
    if (strcmp(order->action, "list") == 0)
        return EXIT_OK;
    if (strcmp(order->action, "enable") != 0 && strcmp(order->action, "disable") != 0 &&
        strcmp(order->action, "count") != 0)
        return command_misuse("expected list, enable, disable or count, not '%s'", order->action);
    if (order->patterns.count == 0)
        return command_misuse("%s needs a pattern, such as 'db.*'", order->action);
    return order->json ? command_misuse("--json goes with list") : EXIT_OK;
}

static int carry_out(const struct order *order)
{
    if (strcmp(order->action, "list") == 0)
        return print_list(order);
    int status = EXIT_OK;
    for (size_t i = 0; i < order->patterns.count && status == EXIT_OK; i++)
        status = switch_pattern(order, order->patterns.items[i]);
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
    int code = connection_open(&connection, order.host);
    if (code < 0)
        connection_explain_loss(order.host, code, false, &problem);
    else if (!connection.has_agent)
        connection_explain_refusal(&connection, order.host, code, &problem);
    status =
        code < 0 || !connection.has_agent ? command_fail("%s", problem.message) : carry_out(&order);
    connection_close(&connection);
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
