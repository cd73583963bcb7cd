/* One CTF event, as libbabeltrace2 has decoded it, becomes a name and packed fields. */
#pragma once

#include "metrics/event/event.h"

#include <babeltrace2/babeltrace.h>

/* Scratch space; all zeros to start with. */
struct ctf_converter {
    struct buffer fields, json;
    bool uses_labels;
};

/* Sets the name, pid, tid and fields of `event`, whose source must be set. The fields are those
 * in converter->fields. */
void ctf_convert(struct ctf_converter *converter, const bt_event *source, struct event *event);
void ctf_converter_free(struct ctf_converter *converter);
