#include "pmda/serve/reply.h"

struct reply reply_begin(const struct metric *metric, const pmProfile *profile, int domain)
{
    pmInDom indom = catalog_describe(metric, domain).indom;
    struct reply reply = {.metric = metric, .wants_unlisted = true};

    if (!profile || indom == PM_INDOM_NULL)
        return reply;
    for (int i = 0; i < profile->profile_len && !reply.listed; i++)
        if (profile->profile[i].indom == indom)
            reply.listed = &profile->profile[i];
    reply.wants_unlisted =
        (reply.listed ? reply.listed->state : profile->state) == PM_PROFILE_INCLUDE;
    return reply;
}

bool reply_wants(const struct reply *reply, int instance)
{
    for (int i = 0; reply->listed && i < reply->listed->instances_len; i++)
        if (reply->listed->instances[i] == instance)
            return !reply->wants_unlisted;
    return reply->wants_unlisted;
}

void reply_add_block(struct reply *reply, int instance, pmValueBlock *block)
{
    *ARRAY_PUSH(reply->values) = (pmValue){.inst = instance, .value.pval = block};
}

static bool is_in_situ(int type)
{
    return type == PM_TYPE_32 || type == PM_TYPE_U32;
}

void reply_add(void *context, const struct metric_instance *instance)
{
    struct reply *reply = context;
    const pmAtomValue *atom = &instance->value;
    int type = reply->metric->type;

    if (!reply_wants(reply, instance->number))
        return;
    if (is_in_situ(type)) {
        *ARRAY_PUSH(reply->values) = (pmValue){.inst = instance->number, .value.lval = atom->l};
        return;
    }
    size_t size = type == PM_TYPE_STRING ? strlen(atom->cp) + 1 : sizeof atom->ll;
    pmValueBlock *block = must_calloc(1, sizeof *block + size);

    block->vtype = type;
    block->vlen = PM_VAL_HDR_SIZE + size;
    memcpy((char *)block + PM_VAL_HDR_SIZE, type == PM_TYPE_STRING ? (const void *)atom->cp : atom,
           size);
    reply_add_block(reply, instance->number, block);
}

pmValueSet *reply_finish(struct reply *reply, pmID pmid)
{
    size_t count = reply->values.count;
    pmValueSet *set = must_calloc(1, sizeof *set + count * sizeof(pmValue));

    set->pmid = pmid;
    set->numval = count > 0 ? (int)count : reply->status;
    set->valfmt = count == 0 || is_in_situ(reply->metric->type) ? PM_VAL_INSITU : PM_VAL_DPTR;
    if (count > 0)
        memcpy((char *)set + offsetof(pmValueSet, vlist), reply->values.items,
               count * sizeof(pmValue));
    free(reply->values.items);
    return set;
}
