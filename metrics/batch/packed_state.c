#include "metrics/batch/packed.h"

#include <stdlib.h>

struct packed_slot *packed_state_add(struct packed_state *state, struct text name)
{
    if (state->slot_count == PACKED_NAMES_MAX) {
        state->slot_count--;
        buffer_free(&state->slots[state->slot_count].name);
        buffer_free(&state->slots[state->slot_count].fields);
    } else if (state->slot_count == state->slot_capacity) {
        state->slot_capacity = 2 * state->slot_capacity + 16;
        state->slots = must_realloc(state->slots, state->slot_capacity, sizeof *state->slots);
    }
    struct packed_slot *slot = &state->slots[state->slot_count++];

    *slot = (struct packed_slot){0};
    buffer_add_text(&slot->name, name);
    return slot;
}

void packed_state_reset(struct packed_state *state)
{
    for (size_t i = 0; i < state->slot_count; i++) {
        buffer_free(&state->slots[i].name);
        buffer_free(&state->slots[i].fields);
    }
    *state = (struct packed_state){.slots = state->slots, .slot_capacity = state->slot_capacity};
}

void packed_state_free(struct packed_state *state)
{
    packed_state_reset(state);
    free(state->slots);
}
