#include "pmda/counters/user_slot.h"

enum {
    USER_PLACES = USER_SLOT_COUNT - 1,
    PROBES = 64,
    STRIDE = 389 /* prime, and long enough to leave a run of neighbouring uids */
};

size_t user_slot(uint32_t uid)
{
    static uint32_t users[USER_PLACES]; /* 0 where free */

    if (uid == 0)
        return 0;
    size_t place = uid % USER_PLACES;
    for (int i = 0; i < PROBES; i++, place = (place + STRIDE) % USER_PLACES) {
        if (users[place] == 0)
            users[place] = uid;
        if (users[place] == uid)
            break;
    }
    return 1 + place;
}
