#include "client/feed/file/member.h"

#include "client/archive/metadata.h"
#include "client/base/pcp.h"
#include "metrics/catalog/catalog.h"

static int find_domain(void)
{
    static const char *const names[] = {"weave.events", "weave.filtered", "weave.packed",
                                        "weave.clock.now", "weave.probe.epoch"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        pmID pmid = pcp_lookup(names[i]);
        if (pmid != PM_ID_NULL)
            return (int)pmID_domain(pmid);
    }
    return WEAVE_DEFAULT_DOMAIN;
}

void member_open(struct archive_member *member, const struct archive *archive)
{
    member_close(member);
    member->archive = archive;
    member->reader = archive_reader_new(archive);
    member->context = metadata_read(archive, &member->names)
                          ? pmNewContext(PM_CONTEXT_ARCHIVE, archive->base)
                          : PM_ERR_LOGREC;
    member->domain = member->context >= 0 ? find_domain() : WEAVE_DEFAULT_DOMAIN;
}

void member_close(struct archive_member *member)
{
    archive_reader_free(member->reader);
    instance_names_clear(&member->names);
    if (member->archive && member->context >= 0)
        pmDestroyContext(member->context);
    *member = (struct archive_member){0};
}

struct first_clock member_read_first_clock(const struct archive *archive)
{
    struct first_clock first = {0};
    struct archive_member member = {0};
    struct archive_record record;
    struct error found_later;

    member_open(&member, archive);
    bool needs_clock = member.context >= 0 && pcp_lookup("weave.clock.now") != PM_ID_NULL;
    bool needs_probes = member.context >= 0 && pcp_lookup("weave.probe.epoch") != PM_ID_NULL;
    while (first.records < FIRST_CLOCK_RECORDS &&
           ((needs_clock && first.clock.lead == 0) || (needs_probes && !first.has_probes)) &&
           archive_reader_next(member.reader, &record, &found_later) > 0)
        first_clock_take(&first, &record, member.domain);
    member_close(&member);
    return first;
}
