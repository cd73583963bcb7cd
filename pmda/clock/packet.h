/* The probe packet, to and from bytes. weave-formats(5) defines it. No state, and no I/O. */
#pragma once

#include "metrics/clock/line.h"

enum {
    PROBE_HEADER_SIZE = 24, /* all that a refusal has */
    PROBE_SIZE = 424,       /* of a request, and of its reply */
    PROBE_KEY_SIZE = 32,
    PROBE_PATH_MAX = 16,
    PROBE_NAME_SIZE = 64,
};

struct probe_key {
    uint8_t bytes[PROBE_KEY_SIZE];
};

enum probe_type {
    PROBE_REQUEST = 1,
    PROBE_REPLY,
    PROBE_REFUSAL, /* of a request with the wrong key; anyone can forge one */
};

/* What a host says of itself in every packet. */
struct host_status {
    uint64_t run;       /* its local clock is a new one whenever this changes */
    uint64_t reference; /* the id of its reference, or 0 */
    uint64_t
        path[PROBE_PATH_MAX]; /* ids: its own, that of the peer it follows, and so on; then 0 */
    enum clock_quality quality;
    bool in_loop;           /* it has no reference because its peers lead back to it */
    struct clock_line time; /* from its local clock to its corrected time */
    struct clock_line wall; /* and to its wall clock, with the same anchor and no bound */
    int64_t confirmed;      /* the local time when probes last confirmed every link of the path */
    char name[PROBE_NAME_SIZE], reference_name[PROBE_NAME_SIZE];
};

struct probe_packet {
    enum probe_type type;
    uint64_t session, sequence; /* a reply repeats those of its request */
    /* Of a reply, on the local clock of its sender. */
    int64_t received, sent;
    uint64_t earlier_sequence; /* an earlier reply that the kernel has stamped since, or 0 */
    int64_t earlier_sent;
    /* A guest's request may have its host's wall clock, as KVM gave it. The reply then says between
     * which local times that was, in place of an earlier reply. 0 if there is none. */
    int64_t kvm_wall, kvm_earliest, kvm_latest;
    struct host_status status;
};

/* Why a packet is ignored. */
enum rejection {
    REJECT_NONE,
    REJECT_MALFORMED,
    REJECT_WRONG_KEY,
    REJECT_REPLAYED,
    REJECT_TOO_FAST,
    REJECTION_COUNT
};

/* From a secret of any length. */
struct probe_key probe_key_derive(struct text secret);

/* Returns the length. */
size_t probe_encode(const struct probe_packet *probe, const struct probe_key *key,
                    uint8_t packet[PROBE_SIZE]);

/* Nothing in `packet` is trusted. After REJECT_WRONG_KEY the type, session and sequence are set. */
enum rejection probe_decode(const uint8_t *packet, size_t length, const struct probe_key *key,
                            struct probe_packet *probe);

/* Reads just the type, session and sequence, unauthenticated. */
bool probe_peek(const uint8_t *packet, size_t length, struct probe_packet *probe);

/* How many ids the path has. */
size_t host_status_path_length(const struct host_status *status);
