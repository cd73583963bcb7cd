#include "client/feed/clock/probe_record.h"

#include "client/base/pcp.h"

/* These numbers are stored. The agent's catalog leaves the cluster alone. */
enum {
    PROBE_CLUSTER = 9
};

static const struct {
    const char *name, *summary;
} metrics[PROBE_METRICS] = {
    {"weave.probe.epoch", "weave.clock.epoch during a burst of probes through pmcd"},
    {"weave.probe.first.sent", "the shared time before the earlier of a burst's best probes"},
    {"weave.probe.first.remote", "weave.clock.now as that probe read it"},
    {"weave.probe.first.received", "the shared time after that probe"},
    {"weave.probe.second.sent", "the shared time before the later of a burst's best probes"},
    {"weave.probe.second.remote", "weave.clock.now as that probe read it"},
    {"weave.probe.second.received", "the shared time after that probe"},
};

void probe_record_make(struct probe_record *record, int domain, const struct probe_burst *burst)
{
    const struct feed_probe *first = &burst->probes[0], *second = &burst->probes[1];
    const int64_t numbers[PROBE_METRICS] = {burst->agent_epoch, first->sent,  first->remote,
                                            first->received,    second->sent, second->remote,
                                            second->received};

    for (unsigned i = 0; i < PROBE_METRICS; i++) {
        pmValueBlock head = {.vtype = PM_TYPE_64, .vlen = sizeof record->blocks[i]};
        memcpy(record->blocks[i], &head, PM_VAL_HDR_SIZE);
        memcpy(record->blocks[i] + 1, &numbers[i], sizeof numbers[i]);
        record->values[i] =
            (pmValueSet){.pmid = pmID_build(domain, PROBE_CLUSTER, i),
                         .numval = 1,
                         .valfmt = PM_VAL_DPTR,
                         .vlist = {{PM_IN_NULL, {.pval = (pmValueBlock *)record->blocks[i]}}}};
        record->sets[i] = &record->values[i];
    }
}

/* PROBE_METRICS or more for any other metric. */
static unsigned item_of(pmID pmid, int domain)
{
    return pmid - pmID_build(domain, PROBE_CLUSTER, 0);
}

bool probe_record_read(int domain, pmValueSet *const *sets, size_t count, struct probe_burst *burst)
{
    int64_t numbers[PROBE_METRICS] = {0};
    unsigned found = 0;

    for (size_t i = 0; i < count; i++) {
        unsigned item = item_of(sets[i]->pmid, domain);
        if (item < PROBE_METRICS && pcp_integer_value(sets[i], &numbers[item]))
            found |= 1U << item;
    }
    *burst = (struct probe_burst){
        .agent_epoch = (uint16_t)numbers[0],
        .probes = {{.sent = numbers[1], .remote = numbers[2], .received = numbers[3]},
                   {.sent = numbers[4], .remote = numbers[5], .received = numbers[6]}}};
    return found == (1U << PROBE_METRICS) - 1;
}

bool probe_metric_describe(pmID pmid, int domain, pmDesc *desc, const char **name,
                           const char **summary)
{
    unsigned item = item_of(pmid, domain);

    if (item >= PROBE_METRICS)
        return false;
    *desc = (pmDesc){pmid, PM_TYPE_64, PM_INDOM_NULL, PM_SEM_INSTANT, {.dimTime = item > 0}};
    *name = metrics[item].name;
    *summary = metrics[item].summary;
    return true;
}
