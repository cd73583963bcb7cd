/* Gives a client the names and labels of the instances that it may see. */
#pragma once

#include "pmda/serve/clients.h"

int serve_instance(pmInDom indom, int instance, char *name, pmInResult **result, pmdaExt *pmda);
int serve_label(int identifier, int type, pmLabelSet **labels, pmdaExt *pmda);
