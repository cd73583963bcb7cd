/* settle HOST: waits until the agent has read all that has happened so far. Tests do that so often
 * that a pminfo for each try would take a tenth of their time. */
#include <pcp/pmapi.h>

enum {
    FIRST_PAUSE_US = 4000,
    PATIENCE_US = 60 * 1000 * 1000 /* only there to end a hang */
};

static int fetch(const char *name, int64_t *value)
{
    pmID metric;
    pmResult *result;
    int code = pmLookupName(1, &name, &metric);

    if (code < 0 || (code = pmFetch(1, &metric, &result)) < 0)
        return code;
    code = result->vset[0]->numval ?: PM_ERR_VALUE;
    if (code > 0)
        memcpy(value, result->vset[0]->vlist[0].value.pval->vbuf, sizeof *value);
    pmFreeResult(result);
    return code;
}

int main(int count, char **words)
{
    int64_t now = 0, drained = 0;
    int context = count == 2 ? pmNewContext(PM_CONTEXT_HOST, words[1]) : -EINVAL;
    int code = context < 0 ? context : fetch("weave.clock.now", &now);

    for (long waited = 0; now > 0 && waited < PATIENCE_US;) {
        if ((code = fetch("weave.agent.drained", &drained)) > 0 && drained > now)
            return EXIT_SUCCESS;
        long pause = FIRST_PAUSE_US + waited / 8;
        nanosleep(&(struct timespec){pause / 1000000, pause % 1000000 * 1000}, NULL);
        waited += pause;
        if (code < 0 && code != PM_ERR_VALUE)
            pmReconnectContext(context);
    }
    fprintf(stderr, "settle: %s\n", code < 0 ? pmErrStr(code) : "gave up waiting for the agent");
    return EXIT_FAILURE;
}
