/*
 * Finds the events that were logged through more than one slot, as far as they come within half a
 * million events of each other. Equal events in one slot are two events; in two slots they are one.
 */
#pragma once

#include "metrics/event/event.h"
#include "metrics/util/table.h"

/* All zeros has seen nothing. */
struct repeats {
    struct table newer, older; /* from an event's hash to the slot that it first came through */
};

/* Remembers the event, and returns whether it has come through another slot. */
bool repeats_note(struct repeats *repeats, uint64_t slot, const struct event *event);
void repeats_forget(struct repeats *repeats);
