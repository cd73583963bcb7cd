#include "client/feed/live/past.h"

#include "client/base/pcp.h"
#include "metrics/catalog/catalog.h"
#include "metrics/catalog/past.h"

#include <endian.h>

static void replay_value(struct sampler *sampler, const pmDesc *desc, uint64_t value,
                         struct stamp time)
{
    union {
        pmValueBlock block;
        char bytes[PM_VAL_HDR_SIZE + sizeof value];
    } wide = {.block = {.vtype = desc->type, .vlen = sizeof wide.bytes}};
    pmValueSet set = {desc->pmid, 1, PM_VAL_INSITU, {{(int)PM_IN_NULL, {.lval = (int)value}}}};

    if (desc->type == PM_TYPE_64 || desc->type == PM_TYPE_U64) {
        memcpy(wide.bytes + PM_VAL_HDR_SIZE, &value, sizeof value);
        set.valfmt = PM_VAL_SPTR;
        set.vlist->value.pval = &wide.block;
    }
    sampler_take(sampler, &set, time);
}

static void replay_metric(struct sampler *sampler, const pmDesc *desc, size_t place,
                          struct text samples, struct stamp now)
{
    struct past_sample sample;

    for (; samples.length >= sizeof sample; samples = text_after(samples, sizeof sample)) {
        memcpy(&sample, samples.data, sizeof sample);
        struct stamp time = {(int64_t)le64toh(sample.time), now.tag};
        if (time.time < now.time && sample.values[place] != PAST_NO_VALUE)
            replay_value(sampler, desc, le64toh(sample.values[place]), time);
    }
}

void past_replay(struct sampler *sampler, int domain, struct stamp now)
{
    static const char *names[PAST_METRIC_COUNT] = {PAST_METRICS};
    pmID pmid = catalog_pmid(METRIC_PAST, domain), pmids[PAST_METRIC_COUNT];
    pmDesc descs[PAST_METRIC_COUNT];
    pcp_result *result;

    if (pmLookupName(PAST_METRIC_COUNT, names, pmids) < 0 ||
        pmLookupDescs(PAST_METRIC_COUNT, pmids, descs) < 0 || pmFetchHighRes(1, &pmid, &result) < 0)
        return;
    const pmValueSet *set = result->vset[0];
    if (set->numval == 1 && set->valfmt != PM_VAL_INSITU) {
        const pmValueBlock *block = set->vlist->value.pval;
        for (size_t i = 0; i < PAST_METRIC_COUNT; i++)
            if (descs[i].pmid != PM_ID_NULL)
                replay_metric(sampler, &descs[i], i,
                              (struct text){block->vbuf, block->vlen - PM_VAL_HDR_SIZE}, now);
    }
    pcp_free_result(result);
}
