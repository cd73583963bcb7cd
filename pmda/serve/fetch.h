/* Answers a fetch. */
#pragma once

#include "pmda/serve/clients.h"

int serve_fetch(int count, pmID *pmids, pmdaResult **result, pmdaExt *pmda);
