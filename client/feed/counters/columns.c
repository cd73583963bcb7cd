#include "client/feed/counters/columns.h"

#include "client/base/pcp.h"
#include "client/feed/counters/expression.h"
#include "client/feed/counters/metric_request.h"
#include "client/feed/counters/name_space.h"

struct column_lookup {
    struct sampled_metrics *columns;
    struct host_output *output;
    enum notice_kind lack;
};

static void add_column(const struct column_lookup *lookup, const char *request, const char *name,
                       const pmDesc *desc)
{
    *ARRAY_PUSH(lookup->columns->all) = (struct sampled_metric){
        .desc = *desc,
        .plain = plain_units_of(desc),
        .request = request,
        .metric = must_strdup(name),
        .starts_at_zero =
            desc->sem == PM_SEM_COUNTER && !strncmp(name, "weave.hits.", strlen("weave.hits."))};
}

/* Returns 0 if any metric at or under `branch` has values that can be shown. */
static int bind_branch(const struct column_lookup *lookup, const char *request, const char *branch)
{
    size_t before = lookup->columns->all.count;
    struct buffer names = {0};
    int code = name_space_collect(branch, &names);
    pmDesc desc;

    FOR_EACH_NAME(name, names)
    {
        if ((code = name_space_describe(name, &desc)) < 0)
            continue;
        if (type_is_number(desc.type) || desc.type == PM_TYPE_STRING)
            add_column(lookup, request, name, &desc);
        else
            code = PM_ERR_TYPE;
    }
    buffer_free(&names);
    return lookup->columns->all.count > before ? 0 : code < 0 ? code : PM_ERR_NAME;
}

static bool define(const struct column_lookup *lookup, const char *request, const char *name)
{
    pmID other = pcp_lookup(name);
    char *message = NULL;

    /* libpcp would take the definition, and then give the host's own metric. */
    if (other != PM_ID_NULL && !pmid_is_derived(other)) {
        output_notice(lookup->output, lookup->lack, request,
                      "cannot derive %s: there is a metric of that name; choose another", request);
        return false;
    }
    bool ok =
        PCP_ALONE(pmAddDerivedMetric(name, metric_request_expression(request), &message)) >= 0;

    if (!ok) {
        const char *cause = message ? message : "";
        for (const char *line; (line = strchr(cause, '\n')) && line[1];)
            cause = line + 1;
        output_notice(lookup->output, lookup->lack, request, "cannot derive %s: %.*s", request,
                      (int)strcspn(cause, "\n"), cause);
    }
    free(message);
    return ok;
}

static bool has_wanted_instance(const struct sampled_metric *column, bool is_live)
{
    int *numbers = NULL;
    char **names = NULL;
    bool found = false;

    if (column->desc.indom == PM_INDOM_NULL)
        return false;
    int count = (is_live ? pmGetInDom : pmGetInDomArchive)(column->desc.indom, &numbers, &names);
    for (int i = 0; i < count && !found; i++)
        found = metric_request_wants(column->request, names[i]);
    if (count > 0) {
        free(numbers);
        free(names);
    }
    return found;
}

/* On a live host the instance may yet appear. */
static void check_instances(const struct column_lookup *lookup, size_t first_column,
                            const char *request)
{
    bool is_live = lookup->output->status.live;

    for (size_t i = first_column; i < lookup->columns->all.count; i++)
        if (has_wanted_instance(&lookup->columns->all.items[i], is_live))
            return;
    output_notice(lookup->output, is_live ? NOTICE_OTHER : lookup->lack, request,
                  "no instance matches %s%s; 'pminfo -f' lists them", request,
                  is_live ? " so far" : "");
}

static void bind_request(const struct column_lookup *lookup, const char *request)
{
    struct host_output *output = lookup->output;
    char *name = text_dup(metric_request_name(request));
    size_t first_column = lookup->columns->all.count;
    int code = 0;

    if (!metric_request_expression(request) || define(lookup, request, name))
        code = bind_branch(lookup, request, name);
    if (output->request.options.metrics_optional)
        code = 0;
    else if (code == 0 && metric_request_lists_instances(request))
        check_instances(lookup, first_column, request);
    if (code == PM_ERR_NAME)
        output_notice(output, lookup->lack, request, "no metric %s; 'pminfo -%c %s' lists them",
                      name, output->status.live ? 'h' : 'a', output->status.source);
    else if (code == PM_ERR_TYPE)
        output_notice(output, lookup->lack, request, "%s is neither a number nor a string", name);
    else if (code < 0)
        output_notice(output, lookup->lack, request, "%s: %s", name, PCP_ERROR(code));
    free(name);
}

static void bind_the_rest(const struct column_lookup *lookup)
{
    size_t requested = lookup->columns->all.count;
    struct buffer names = {0};
    pmDesc desc;

    name_space_collect("", &names);
    FOR_EACH_NAME(name, names)
    {
        bool is_new = !pmid_is_derived(pcp_lookup(name)) && name_space_describe(name, &desc) >= 0 &&
                      is_measurement(name, &desc);
        for (size_t i = 0; is_new && i < requested; i++)
            is_new = lookup->columns->all.items[i].desc.pmid != desc.pmid;
        if (is_new)
            add_column(lookup, "", name, &desc);
    }
    buffer_free(&names);
}

static void add_operand(const struct column_lookup *lookup, size_t derived, const char *name)
{
    struct sampled_metrics *columns = lookup->columns;
    pmDesc desc;

    if (name_space_describe(name, &desc) < 0 || desc.sem != PM_SEM_COUNTER ||
        pmid_is_derived(desc.pmid))
        return;
    *ARRAY_PUSH(columns->all.items[derived].operands) = desc.pmid;
    for (size_t i = 0; i < columns->all.count; i++)
        if (columns->all.items[i].is_operand && columns->all.items[i].desc.pmid == desc.pmid)
            return;
    add_column(lookup, "", name, &desc);
    ARRAY_LAST(columns->all).is_operand = true;
}

static void bind_operands(const struct column_lookup *lookup, size_t index)
{
    struct sampled_metric *column = &lookup->columns->all.items[index];
    const char *rest = metric_request_expression(column->request);
    char *predefined = rest ? NULL : expression_of_predefined(column->metric);

    rest = rest ?: predefined ?: "";
    column->has_difference = expression_has_difference(rest);
    column->has_aggregate = expression_has_aggregate(rest);
    bool minds_resets = column->has_difference || column->plain.is_rate;
    for (struct text word; minds_resets && expression_next_name(&rest, &word);) {
        char *name = text_dup(word);
        add_operand(lookup, index, name);
        free(name);
    }
    free(predefined);
}

static int compare_columns(const void *left, const void *right)
{
    const struct sampled_metric *a = left, *b = right;

    if (a->desc.pmid != b->desc.pmid)
        return ORDER(a->desc.pmid, b->desc.pmid);
    return strcmp(a->request, b->request);
}

void columns_find(struct sampled_metrics *columns, struct host_output *output,
                  enum notice_kind lack)
{
    const struct column_lookup lookup = {columns, output, lack};
    const struct read_request *request = &output->request;

    for (size_t i = 0; i < request->metric_count; i++)
        bind_request(&lookup, request->metrics[i]);
    if (request->options.every_metric && !output->status.live)
        bind_the_rest(&lookup);
    for (size_t i = 0; i < columns->all.count; i++)
        if (pmid_is_derived(columns->all.items[i].desc.pmid))
            bind_operands(&lookup, i);
    ARRAY_SORT(columns->all, compare_columns);
    for (size_t i = 0; i < columns->all.count; i++)
        if (i == 0 || columns->all.items[i].desc.pmid != ARRAY_LAST(columns->pmids))
            *ARRAY_PUSH(columns->pmids) = columns->all.items[i].desc.pmid;
}

void columns_clear(struct sampled_metrics *columns)
{
    for (size_t i = 0; i < columns->all.count; i++) {
        free(columns->all.items[i].metric);
        free(columns->all.items[i].operands.items);
        table_clear(&columns->all.items[i].instances);
    }
    free(columns->all.items);
    free(columns->pmids.items);
    *columns = (struct sampled_metrics){0};
}
