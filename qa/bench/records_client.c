/*
 * For records.sh. The readers print records a second, timing only fetching and decoding.
 *
 *   records_client write COUNT        fills the agent's history
 *   records_client read HOST METRIC   reads all of it, with every field parsed
 *   records_client peer HOST BATCH    reads the peer, BATCH records a fetch
 */
#include "metrics/batch/batch.h"
#include "pmda/libweave/emit.h"
#include "qa/bench/records.h"

static int must(int status)
{
    if (status < 0) {
        fprintf(stderr, "records_client: %s\n", pmErrStr(status));
        exit(EXIT_FAILURE);
    }
    return status;
}

static void write_events(long count)
{
    for (long i = 0; i < count; i++) {
        struct weave_field fields[] = {emit_int("a", i % 1000), emit_int("b", i % 7)};
        emit_point(&(struct emit_event){
            .source = EMIT_MARKER, .name = EVENT_NAME, .fields = fields, .field_count = 2});
        if (i % 2000 == 0)
            usleep(1000);
    }
}

static double read_weave(const char *name)
{
    struct batch_reader *reader = batch_reader_new();
    struct batch_header header = {.more = true};
    struct event event;
    struct error error;
    pmDesc metric;
    pmID pmid;
    double count = 0;

    must(pmLookupName(1, &name, &pmid));
    must(pmLookupDesc(pmid, &metric));
    int instance = must(pmLookupInDom(metric.indom, "@recent?"));
    pmDelProfile(metric.indom, 0, NULL);
    pmAddProfile(metric.indom, 1, &instance);
    int64_t start = emit_now();
    while (header.more) {
        pmResult *result;
        must(pmFetch(1, &pmid, &result));
        if (must(result->vset[0]->numval) != 1 ||
            !batch_open(reader, result->vset[0]->vlist[0].value.pval, &header, &error))
            must(PM_ERR_VALUE);
        while (batch_read(reader, &event, &error) == 1)
            count++;
        pmFreeResult(result);
    }
    batch_reader_free(reader);
    return count * SECOND / (double)(emit_now() - start);
}

static int fetch_peer(pmID pmid)
{
    pmResult *result;
    pmdaResult **records;
    int count = 0;

    must(pmFetch(1, &pmid, &result));
    if (result->vset[0]->numval > 0)
        count = must(pmUnpackEventRecords(result->vset[0], 0, &records));
    if (count > 0)
        pmFreeEventResult(records);
    pmFreeResult(result);
    return count;
}

static double read_peer(int batch)
{
    pmValueSet fill = {
        pmID_build(PEER_DOMAIN, 0, 0), 1, PM_VAL_INSITU, {{-1, .value.lval = batch}}};
    int64_t spent = 0;
    double count = 0;

    fetch_peer(fill.pmid);
    while (spent < SECOND / 3) {
        must(pmStore(&(pmResult){.numpmid = 1, .vset = {&fill}}));
        int64_t start = emit_now();
        if (fetch_peer(fill.pmid) != batch)
            must(PM_ERR_VALUE);
        count += batch;
        spent += emit_now() - start;
    }
    return count * SECOND / (double)spent;
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        write_events(strtol(argv[2], NULL, 10));
        return EXIT_SUCCESS;
    }
    keep_freed_memory();
    must(argc == 4 ? pmNewContext(PM_CONTEXT_HOST, argv[2]) : -EINVAL);
    printf("%.0f\n", strcmp(argv[1], "peer") == 0 ? read_peer((int)strtol(argv[3], NULL, 10))
                                                  : read_weave(argv[3]));
    return EXIT_SUCCESS;
}
