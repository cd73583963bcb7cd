/* libpcp_pmda's callbacks. They run on the main thread, and pmcd waits for each. */
#pragma once

#include "pmda/source/runner.h"

#include <pcp/pmda.h>

void serve_install(pmdaInterface *dispatch, struct core *core, struct runners *runners);
