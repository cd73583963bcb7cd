/* Answers a store: a filter for an event metric, or a request in weave.control. */
#pragma once

#include "pmda/serve/clients.h"

int serve_store(pmdaResult *result, pmdaExt *pmda);
