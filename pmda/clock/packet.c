#include "pmda/clock/packet.h"

#include <assert.h>
#include <endian.h>
#include <math.h>
#include <sodium.h>

#define MAGIC "WvCk"
#define KEY_CONTEXT "weave clock probe key 1"
#define RATE_UNIT 1e-12
#define RATE_MAX 0.25

enum {
    VERSION = 1,
    FLAG_IN_LOOP = 1,
    FLAG_KVM = 2,
    SIGNATURE_SIZE = 32,
    SIGNED_SIZE = PROBE_SIZE - SIGNATURE_SIZE,
};

/* Numbers are big-endian. */
struct wire_header {
    char magic[4];
    uint8_t version, type, quality, flags;
    uint64_t session, sequence;
};

struct wire {
    struct wire_header header;
    uint64_t received, sent;
    union {
        struct {
            uint64_t earlier_sequence, earlier_sent;
        };
        uint64_t kvm[2]; /* with FLAG_KVM */
    };
    uint64_t run, reference;
    uint64_t anchor, time, time_rate, bound, bound_rate, wall, wall_rate, confirmed;
    uint64_t path[PROBE_PATH_MAX];
    char name[PROBE_NAME_SIZE], reference_name[PROBE_NAME_SIZE];
};

static_assert(sizeof(struct wire_header) == PROBE_HEADER_SIZE, "the header has no padding");
static_assert(sizeof(struct wire) == SIGNED_SIZE, "the packet has no padding");

struct probe_key probe_key_derive(struct text secret)
{
    struct probe_key key;

    crypto_generichash(key.bytes, sizeof key.bytes, (const uint8_t *)secret.data, secret.length,
                       (const uint8_t *)KEY_CONTEXT, sizeof KEY_CONTEXT - 1);
    return key;
}

/* Keyed BLAKE2b. */
static void sign(const uint8_t *packet, const struct probe_key *key,
                 uint8_t signature[SIGNATURE_SIZE])
{
    crypto_generichash(signature, SIGNATURE_SIZE, packet, SIGNED_SIZE, key->bytes,
                       sizeof key->bytes);
}

static uint64_t put_time(int64_t time)
{
    return htobe64((uint64_t)time);
}

static uint64_t put_rate(double rate)
{
    return put_time((int64_t)ceil(fmax(-RATE_MAX, fmin(rate, RATE_MAX)) / RATE_UNIT));
}

static void put_status(struct wire *wire, const struct host_status *status)
{
    wire->header.quality = (uint8_t)status->quality;
    wire->header.flags = status->in_loop ? FLAG_IN_LOOP : 0;
    wire->run = htobe64(status->run);
    wire->reference = htobe64(status->reference);
    wire->anchor = put_time(status->time.from);
    wire->time = put_time(status->time.to);
    wire->time_rate = put_rate(status->time.rate);
    wire->bound = put_time(status->time.bound);
    wire->bound_rate = put_rate(status->time.bound_rate);
    wire->wall = put_time(status->wall.to);
    wire->wall_rate = put_rate(status->wall.rate);
    wire->confirmed = put_time(status->confirmed);
    for (size_t i = 0; i < PROBE_PATH_MAX; i++)
        wire->path[i] = htobe64(status->path[i]);
    memcpy(wire->name, status->name, strnlen(status->name, PROBE_NAME_SIZE - 1));
    memcpy(wire->reference_name, status->reference_name,
           strnlen(status->reference_name, PROBE_NAME_SIZE - 1));
}

size_t probe_encode(const struct probe_packet *probe, const struct probe_key *key,
                    uint8_t packet[PROBE_SIZE])
{
    struct wire wire = {
        .header = {.version = VERSION,
                   .type = (uint8_t)probe->type,
                   .session = htobe64(probe->session),
                   .sequence = htobe64(probe->sequence)},
        .received = put_time(probe->received),
        .sent = put_time(probe->sent),
        .earlier_sequence = htobe64(probe->earlier_sequence),
        .earlier_sent = put_time(probe->earlier_sent),
    };

    memcpy(wire.header.magic, MAGIC, sizeof wire.header.magic);
    if (probe->type == PROBE_REFUSAL) {
        memcpy(packet, &wire.header, PROBE_HEADER_SIZE);
        return PROBE_HEADER_SIZE;
    }
    put_status(&wire, &probe->status);
    if (probe->kvm_wall || probe->kvm_latest) {
        wire.header.flags |= FLAG_KVM;
        wire.kvm[0] =
            put_time(probe->type == PROBE_REQUEST ? probe->kvm_wall : probe->kvm_earliest);
        wire.kvm[1] = put_time(probe->kvm_latest);
    }
    memcpy(packet, &wire, sizeof wire);
    sign(packet, key, packet + SIGNED_SIZE);
    return PROBE_SIZE;
}

bool probe_peek(const uint8_t *packet, size_t length, struct probe_packet *probe)
{
    struct wire_header header;

    if (length < sizeof header)
        return false;
    memcpy(&header, packet, sizeof header);
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 || header.version != VERSION ||
        header.type < PROBE_REQUEST || header.type > PROBE_REFUSAL ||
        length != (header.type == PROBE_REFUSAL ? PROBE_HEADER_SIZE : PROBE_SIZE))
        return false;
    *probe = (struct probe_packet){
        .type = header.type,
        .session = be64toh(header.session),
        .sequence = be64toh(header.sequence),
    };
    return true;
}

/* These clear `*valid` if the number is out of range. */
static int64_t get_time(uint64_t field, bool *valid)
{
    int64_t time = (int64_t)be64toh(field);

    *valid &= clock_time_is_valid(time);
    return time;
}

static double get_rate(uint64_t field, bool *valid)
{
    double rate = (double)(int64_t)be64toh(field) * RATE_UNIT;

    *valid &= fabs(rate) <= RATE_MAX;
    return rate;
}

static void get_name(char name[PROBE_NAME_SIZE], const char field[PROBE_NAME_SIZE])
{
    struct text text = {field, strnlen(field, PROBE_NAME_SIZE)};
    struct buffer printable = {0};

    if (!text_is_plain(text)) {
        buffer_add_printable(&printable, text);
        text = buffer_text(&printable);
    }
    text = text_cut(text, PROBE_NAME_SIZE - 1);
    memcpy(name, text.data, text.length);
    name[text.length] = '\0';
    buffer_free(&printable);
}

static bool get_status(struct host_status *status, const struct wire *wire)
{
    bool valid = wire->header.quality < CLOCK_QUALITY_COUNT;

    status->quality = wire->header.quality;
    status->in_loop = wire->header.flags & FLAG_IN_LOOP;
    status->run = be64toh(wire->run);
    status->reference = be64toh(wire->reference);
    status->time.from = status->wall.from = get_time(wire->anchor, &valid);
    status->time.to = get_time(wire->time, &valid);
    status->time.rate = get_rate(wire->time_rate, &valid);
    status->time.bound = get_time(wire->bound, &valid);
    status->time.bound_rate = get_rate(wire->bound_rate, &valid);
    status->wall.to = get_time(wire->wall, &valid);
    status->wall.rate = get_rate(wire->wall_rate, &valid);
    status->confirmed = get_time(wire->confirmed, &valid);
    for (size_t i = 0; i < PROBE_PATH_MAX; i++)
        status->path[i] = be64toh(wire->path[i]);
    get_name(status->name, wire->name);
    get_name(status->reference_name, wire->reference_name);
    return valid && status->time.bound_rate >= 0 && status->path[0] != 0;
}

enum rejection probe_decode(const uint8_t *packet, size_t length, const struct probe_key *key,
                            struct probe_packet *probe)
{
    struct wire wire;
    uint8_t signature[SIGNATURE_SIZE];
    bool valid = true;

    if (!probe_peek(packet, length, probe))
        return REJECT_MALFORMED;
    if (probe->type == PROBE_REFUSAL)
        return REJECT_NONE;
    sign(packet, key, signature);
    if (crypto_verify_32(signature, packet + SIGNED_SIZE) != 0)
        return REJECT_WRONG_KEY;
    memcpy(&wire, packet, sizeof wire);
    probe->received = get_time(wire.received, &valid);
    probe->sent = get_time(wire.sent, &valid);
    if (!(wire.header.flags & FLAG_KVM)) {
        probe->earlier_sequence = be64toh(wire.earlier_sequence);
        probe->earlier_sent = get_time(wire.earlier_sent, &valid);
    } else if (probe->type == PROBE_REQUEST) {
        probe->kvm_wall = get_time(wire.kvm[0], &valid);
    } else {
        probe->kvm_earliest = get_time(wire.kvm[0], &valid);
        probe->kvm_latest = get_time(wire.kvm[1], &valid);
    }
    return get_status(&probe->status, &wire) && valid ? REJECT_NONE : REJECT_MALFORMED;
}

size_t host_status_path_length(const struct host_status *status)
{
    size_t length = 0;

    while (length < PROBE_PATH_MAX && status->path[length])
        length++;
    return length;
}
