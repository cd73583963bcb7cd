#include "client/feed/live/connection.h"

#include "client/base/pcp.h"
#include "metrics/catalog/catalog.h"

#include <errno.h>
#include <stdlib.h>

char *connection_shown_address(const char *address)
{
    return text_dup((struct text){address, strcspn(address, "?")});
}

bool connection_is_broken_by(int code)
{
    return code == PM_ERR_IPC || code == PM_ERR_TIMEOUT || code == PM_ERR_NOTCONN ||
           (code < 0 && code > -PM_ERR_BASE);
}

int connection_open(struct connection *connection, const char *address)
{
    const char *names[] = {"pmcd.numagents", catalog_metrics[METRIC_CLOCK_NOW].name};
    pmID pmids[COUNT_OF(names)];

    *connection = (struct connection){.context = pmNewContext(PM_CONTEXT_HOST, address),
                                      .domain = WEAVE_DEFAULT_DOMAIN,
                                      .events = PM_ID_NULL};
    int code = connection->context;
    if (code < 0 || (code = pmLookupName(COUNT_OF(names), names, pmids)) < 0) {
        connection_close(connection);
        return code;
    }
    connection->pmcd_metric = pmids[0];
    connection->has_agent = pmids[1] != PM_ID_NULL;
    if (connection->has_agent)
        connection->domain = (int)pmID_domain(pmids[1]);
    connection->host = pcp_fetch_string("pmcd.hostname");
    connection->zone = pcp_fetch_zone();
    return 0;
}

int connection_subscribe(struct connection *connection, const struct request *request)
{
    pmDesc desc = catalog_describe(&catalog_metrics[METRIC_PACKED], connection->domain);

    if (!connection->has_agent)
        return PM_ERR_NAME;
    char *name = request_format(request);
    int instance = pmLookupInDom(desc.indom, name), code = instance;
    free(name);
    if (code < 0 || (code = pmDelProfile(desc.indom, 0, NULL)) < 0 ||
        (code = pmAddProfile(desc.indom, 1, &instance)) < 0)
        return code;
    connection->events = desc.pmid;
    return 0;
}

void connection_close(struct connection *connection)
{
    if (connection->context >= 0)
        pmDestroyContext(connection->context);
    free(connection->host);
    free(connection->zone);
    *connection = (struct connection){.context = -1, .events = PM_ID_NULL};
}

/* libpcp gives one error for any socket that it cannot reach. */
static bool is_closed_socket(const char *address)
{
    return !strncmp(address, "unix:", strlen("unix:")) &&
           access(address + strlen("unix:"), W_OK) < 0 && errno == EACCES;
}

void connection_explain_loss(const char *name, int code, bool had_answered, struct error *problem)
{
    if (had_answered)
        error_set(problem, "%s: lost the connection: %s; trying again", name, PCP_ERROR(code));
    else if (is_closed_socket(name))
        error_set(problem,
                  "cannot connect to pmcd on %s: permission denied; its owner can let "
                  "you in by giving the directory mode 0711",
                  name);
    else if (code == PM_ERR_PERMISSION || code == PM_ERR_CONNLIMIT)
        error_set(problem, "pmcd on %s refuses this client: %s; see [access] in its pmcd.conf",
                  name, PCP_ERROR(code));
    else if (code == PM_ERR_GENERIC || code == PM_ERR_NOTHOST)
        error_set(problem, "'%s' is not a host; give NAME, NAME:PORT, NAME@PROXY or unix:PATH",
                  name);
    else
        error_set(problem,
                  "cannot connect to pmcd on %s: %s; check the name, and that pmcd runs "
                  "there%s",
                  name, PCP_ERROR(code),
                  strcmp(name, "local:") ? "" : " ('pmweave host start' runs a private one)");
}

enum host_state connection_explain_refusal(const struct connection *connection, const char *name,
                                           int code, struct error *problem)
{
    if (!connection->has_agent) {
        error_set(problem,
                  "%s has no weave agent, so no events; install it there as pmdaweave(1) "
                  "describes",
                  name);
        return HOST_NO_AGENT;
    }
    if (code == PM_ERR_PERMISSION) {
        error_set(problem,
                  "%s: permission denied: this client may see no events; connect by the "
                  "local socket, authenticate, or open [access] in weave.conf",
                  name);
        return HOST_DENIED;
    }
    char *refusal = code == PM_ERR_NOAGENT ? NULL : pcp_fetch_string("weave.agent.refusal");
    bool was_refused = refusal && *refusal;
    if (was_refused)
        error_set(problem, "%s refuses the request for events: %s", name, refusal);
    else
        error_set(problem,
                  "%s: the weave agent does not answer: %s; see its log, and restart it "
                  "by sending pmcd SIGHUP",
                  name, PCP_ERROR(code));
    free(refusal);
    return was_refused ? HOST_DENIED : HOST_NO_AGENT;
}
