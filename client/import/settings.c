#include "client/import/settings.h"

struct import_settings import_settings;
