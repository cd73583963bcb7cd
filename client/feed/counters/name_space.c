#include "client/feed/counters/name_space.h"

#include "client/base/pcp.h"
#include "client/feed/counters/units.h"

#include <stdlib.h>

static void collect_name(const char *name, void *names)
{
    buffer_add(names, name, strlen(name) + 1);
}

int name_space_collect(const char *branch, struct buffer *names)
{
    return PCP_ALONE(pmTraversePMNS_r(branch, collect_name, names));
}

int name_space_describe(const char *name, pmDesc *desc)
{
    pmID pmid;
    int code = pmLookupName(1, &name, &pmid);

    if (code < 0)
        return code;
    return pmid_is_derived(pmid) ? PCP_ALONE(pmLookupDesc(pmid, desc)) : pmLookupDesc(pmid, desc);
}

bool is_measurement(const char *name, const pmDesc *desc)
{
    static const char *const others[] = {"pmcd.",
                                         "event.",
                                         "weave.param.",
                                         "weave.probe.",
                                         "weave.recording.",
                                         "weave.clock.now",
                                         "weave.clock.reference_id"};

    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (!strncmp(name, others[i], strlen(others[i])))
            return false;
    return type_is_number(desc->type);
}

static int compare_help(const void *a, const void *b)
{
    return strcmp(((const struct metric_help *)a)->name, ((const struct metric_help *)b)->name);
}

static struct metric_help help_for(const char *name, const pmDesc *desc)
{
    struct buffer summary = {0};
    char *text = NULL;

    if (pmLookupText(desc->pmid, PM_TEXT_ONELINE, &text) >= 0) {
        buffer_add_printable(&summary, text_of(text));
        free(text);
    }
    buffer_string(&summary);
    return (struct metric_help){name, summary.data, must_strdup(plain_units_of(desc).text),
                                desc->indom != PM_INDOM_NULL};
}

void name_space_list(struct host_output *output, bool has_context)
{
    struct item_chunk *chunk = chunk_new(output->host);
    struct buffer names = {0}, list = {0};
    pmDesc desc;

    hub_set_waiting(output->hub, output->host, output->status.live);
    if (has_context)
        name_space_collect("", &names);
    FOR_EACH_NAME(name, names)
    {
        hub_set_waiting(output->hub, output->host, output->status.live);
        int code = name_space_describe(name, &desc);
        if (code == PM_ERR_TIMEOUT || (hub_pending(output->hub, output->host) & HUB_CLOSED))
            break;
        if (code >= 0 && is_measurement(name, &desc)) {
            struct metric_help help = help_for(name, &desc);
            buffer_add(&list, &help, sizeof help);
        }
    }
    hub_set_waiting(output->hub, output->host, false);

    buffer_reserve(&list, 1);
    struct metric_help *helps = (struct metric_help *)list.data;
    size_t count = list.length / sizeof *helps;
    qsort(helps, count, sizeof *helps, compare_help);
    chunk_add_metrics(chunk, helps, count);
    chunk->answers_request = true;
    hub_put_chunk(output->hub, chunk);
    for (size_t i = 0; i < count; i++) {
        free((char *)helps[i].summary);
        free((char *)helps[i].units_text);
    }
    buffer_free(&list);
    buffer_free(&names);
}
