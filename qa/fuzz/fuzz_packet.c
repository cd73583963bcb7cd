/* A captured packet of any link type: its fields must survive the way through JSON. */
#include "client/import/packet/direction.h"
#include "qa/fuzz/fuzz.h"
#include "qa/fuzz/round_trip.h"

#include <stdlib.h>

static void check_fields(const struct packet *packet)
{
    struct buffer fields = {0};

    packet_describe(packet, &fields);
    check_round_trip(buffer_text(&fields));
    buffer_free(&fields);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int links[] = {LINK_ETHERNET, LINK_COOKED, LINK_COOKED_2, LINK_RAW,
                                LINK_BSD_LOOPBACK};
    /* A file may say that the packet was shorter than what was captured of it. */
    const uint32_t lengths[] = {0, (uint32_t)size, UINT32_MAX};
    struct direction direction = {0};
    struct packet packet;

    for (size_t i = 0; i < COUNT_OF(links) * COUNT_OF(lengths); i++) {
        uint32_t length = lengths[i % COUNT_OF(lengths)];

        packet_decode(links[i / COUNT_OF(lengths)], (struct text){(const char *)data, size}, length,
                      &packet);
        if (packet.payload_length > max_i64(length, UINT16_MAX))
            abort();
        if (packet_is_tcp(&packet) && packet.way == WAY_UNKNOWN) {
            direction_observe(&direction, &packet, (int64_t)i);
            packet.way = direction_guess(&direction, &packet);
        }
        check_fields(&packet);
    }
    direction_free(&direction);
    return 0;
}
