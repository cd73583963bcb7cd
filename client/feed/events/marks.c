#include "client/feed/events/marks.h"

#include "metrics/catalog/catalog.h"

/* These numbers are stored. The cluster is that of weave.probe. */
enum {
    MARK_CLUSTER = 9,
    MARK_FIRST_ITEM = 16
};

static pmID mark_pmid(enum recording_mark mark, int domain)
{
    return pmID_build(domain, MARK_CLUSTER, MARK_FIRST_ITEM + mark);
}

void marks_describe(struct archive_writer *writer, int domain)
{
    pmDesc desc = {mark_pmid(MARK_OPEN, domain), PM_TYPE_U32, PM_INDOM_NULL, PM_SEM_INSTANT, {0}};

    archive_writer_describe(writer, &desc, "weave.recording.open",
                            "the number of a recording that is under way", NULL);
    desc.pmid = mark_pmid(MARK_ENDED, domain);
    archive_writer_describe(writer, &desc, "weave.recording.ended",
                            "the number of a recording that has ended with all its events", NULL);
    desc.pmid = mark_pmid(MARK_STOPPED, domain);
    archive_writer_describe(writer, &desc, "weave.recording.stopped",
                            "the number of a recording that has reached a limit", NULL);
}

pmValueSet mark_make(enum recording_mark mark, int domain, uint32_t recording)
{
    return (pmValueSet){.pmid = mark_pmid(mark, domain),
                        .numval = 1,
                        .valfmt = PM_VAL_INSITU,
                        .vlist = {{PM_IN_NULL, {.lval = (int)recording}}}};
}

static const pmValueSet *find_mark(const struct archive_record *record, enum recording_mark mark,
                                   int domain)
{
    pmID wanted = mark_pmid(mark, domain);
    size_t i = record->count;

    while (i > 0 && record->sets[i - 1]->pmid != wanted)
        i--;
    return i > 0 ? record->sets[i - 1] : NULL;
}

bool record_has_mark(const struct archive_record *record, enum recording_mark mark, int domain)
{
    return find_mark(record, mark, domain);
}

uint32_t record_mark_number(const struct archive_record *record, enum recording_mark mark,
                            int domain)
{
    const pmValueSet *values = find_mark(record, mark, domain);

    return values && values->numval > 0 && values->valfmt == PM_VAL_INSITU
               ? (uint32_t)values->vlist[0].value.lval
               : 0;
}

bool is_bookkeeping(pmID pmid, int domain)
{
    return (int)pmID_domain(pmid) == domain &&
           (pmID_cluster(pmid) == MARK_CLUSTER ||
            pmID_cluster(pmid) == catalog_metrics[METRIC_CLOCK_NOW].cluster);
}

void marks_note(open_recordings *open, uint32_t number, bool is_open, struct stamp now)
{
    for (size_t i = open->count; i-- > 0;)
        if (open->items[i].number == number)
            open->items[i] = open->items[--open->count];
    if (number && is_open)
        *ARRAY_PUSH(*open) = (struct open_recording){number, now};
}
