/* Who a client is, as far as PCP vouches for it. */
#pragma once

#include "metrics/event/event.h"

/* The agent's state holds it as it is. All clients without a uid count as one user. */
struct identity {
    uint32_t uid, gid; /* UID_UNKNOWN for none */
    int32_t pid;       /* 0 unless it is local */
    char program[16];  /* the process chooses this name, so it proves nothing */
};

/* A uid, gid or pid from its digits, or UID_UNKNOWN. */
static inline uint32_t identity_parse_id(struct text digits)
{
    uint64_t id = 0;

    for (size_t i = 0; i < digits.length && id < UID_UNKNOWN; i++) {
        if (digits.data[i] < '0' || digits.data[i] > '9')
            return UID_UNKNOWN;
        id = id * 10 + (uint64_t)(digits.data[i] - '0');
    }
    return digits.length > 0 && id < UID_UNKNOWN ? (uint32_t)id : UID_UNKNOWN;
}
