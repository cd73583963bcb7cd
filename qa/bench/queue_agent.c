/* The peer of records.sh: an agent on libpcp_pmda's own event queue. Storing N into its one metric
 * queues N events, with the parameters that Weave gives such an event. */
#include "qa/bench/records.h"

static int queue;

static int add_parameters(int array, void *event, size_t size, struct timeval *time, void *unused)
{
    static const int types[] = {PM_TYPE_STRING, PM_TYPE_STRING, PM_TYPE_32, PM_TYPE_U32,
                                PM_TYPE_STRING};
    pmAtomValue values[] = {
        {.cp = EVENT_NAME}, {.cp = "marker"}, {.l = 1}, {.ul = 0}, {.cp = event}};
    int status = pmdaEventAddRecord(array, time, PM_EVENT_FLAG_POINT);

    (void)size, (void)unused;
    for (unsigned i = 0; status >= 0 && i < sizeof types / sizeof *types; i++)
        status = pmdaEventAddParam(array, pmID_build(PEER_DOMAIN, 1, i), types[i], &values[i]);
    return status < 0 ? status : 1;
}

static int fetch_value(pmdaMetric *metric, unsigned instance, pmAtomValue *value)
{
    (void)metric, (void)instance;
    pmdaEventNewClient(pmdaGetContext());
    pmdaEventSetAccess(pmdaGetContext(), queue, 1);
    return pmdaEventQueueRecords(queue, value, pmdaGetContext(), add_parameters, NULL);
}

static int store(pmdaResult *result, pmdaExt *pmda)
{
    struct timeval now;
    char fields[64];

    (void)pmda;
    gettimeofday(&now, NULL);
    for (int i = 0; i < result->vset[0]->vlist[0].value.lval; i++)
        pmdaEventQueueAppend(queue, fields,
                             1 + snprintf(fields, sizeof fields, "{\"a\":%d,\"b\":%d}", i, i % 7),
                             &now);
    return 0;
}

static void end_context(int context)
{
    pmdaEventEndClient(context);
}

int main(void)
{
    static pmdaMetric metric = {
        .m_desc = {PMDA_PMID(0, 0), PM_TYPE_EVENT, PM_INDOM_NULL, PM_SEM_DISCRETE}};
    pmdaInterface dispatch = {0};

    pmdaDaemon(&dispatch, PMDA_INTERFACE_5, "queue", PEER_DOMAIN, "log/queue.log", NULL);
    pmdaOpenLog(&dispatch);
    dispatch.version.five.store = store;
    pmdaSetFetchCallBack(&dispatch, fetch_value);
    pmdaSetEndContextCallBack(&dispatch, end_context);
    pmdaInit(&dispatch, NULL, 0, &metric, 1);
    queue = pmdaEventNewQueue("events", 64 << 20);
    pmdaConnect(&dispatch);
    pmdaMain(&dispatch);
    return EXIT_SUCCESS;
}
