#include "pmda/serve/serve.h"

#include "pmda/serve/fetch.h"
#include "pmda/serve/instances.h"
#include "pmda/serve/store.h"

static int serve_description(pmID pmid, pmDesc *description, pmdaExt *pmda)
{
    const struct metric *metric = catalog_find(pmid);

    if (!metric)
        return PM_ERR_PMID;
    *description = catalog_describe(metric, pmda->e_domain);
    return 0;
}

static int serve_text(int identifier, int type, char **text, pmdaExt *pmda)
{
    (void)pmda;
    if (type & PM_TEXT_PMID) {
        const struct metric *metric = catalog_find((pmID)identifier);
        if (!metric)
            return PM_ERR_PMID;
        bool long_form = !(type & PM_TEXT_ONELINE) && *metric->description;
        *text = (char *)(long_form ? metric->description : metric->summary);
        return 0;
    }
    const struct indom *indom = catalog_find_indom(pmInDom_serial((pmInDom)identifier));
    if (!indom)
        return PM_ERR_INDOM;
    *text = (char *)indom->summary;
    return 0;
}

void serve_install(pmdaInterface *dispatch, struct core *core, struct runners *runners)
{
    served = (struct served){core, runners};
    dispatch->version.seven.attribute = serve_attribute;
    dispatch->version.seven.desc = serve_description;
    dispatch->version.seven.fetch = serve_fetch;
    dispatch->version.seven.instance = serve_instance;
    dispatch->version.seven.label = serve_label;
    dispatch->version.seven.store = serve_store;
    dispatch->version.seven.text = serve_text;
    pmdaSetEndContextCallBack(dispatch, serve_end_context);
    pmdaSetCommFlags(dispatch, PMDA_FLAG_AUTHORIZE);
    pmdaInit(dispatch, NULL, 0, NULL, 0);
}
