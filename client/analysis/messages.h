/* Messages: an event with the field `send`, and another with an equal field `receive`. */
#pragma once

#include "client/trace/store.h"
#include "metrics/event/message.h"

/* The key of that side, or empty. A number is its digits, so that 17 from a script equals "17" from
 * a log. It points into `fields` or `scratch`. */
struct text message_key(struct text fields, enum message_side side, struct buffer *scratch);

/* When one host saw a message. A span sends at its start, and has received at its end. */
struct message_time {
    int64_t wall, time; /* before and after correction */
    int64_t bound;      /* of `time`, or -1 if it has none */
};

struct message_end {
    uint64_t key; /* its hash */
    struct message_time at;
    uint32_t source, target; /* hashes of the addresses, for a guess */
    record_ref ref;
    uint32_t host : 29;
    bool is_send : 1;
    bool is_guess : 1;  /* a capture could not tell the direction; `is_send` is false */
    bool is_packet : 1; /* its key is random, so two senders are two traces of one host */
};

/* All zeros is empty. */
struct message_ends {
    struct message_end *items;
    size_t count, capacity;
};

/* Adds the event's ends, of which it has up to two. `ref` may be NO_RECORD. */
void message_ends_add(struct message_ends *ends, size_t host, const struct event *event,
                      record_ref ref);

/* One host's ends with the same key and side, in order of time. */
struct message_group {
    const struct message_end *ends;
    size_t count;
    bool is_relayed; /* the host both received and sent that key */
};

/* If `is_one_to_one`, the nth ends of the two belong together: however repeats overtake each other,
 * the nth to arrive is not before the nth to leave. The first group's host is not the higher. */
typedef void message_visitor(void *context, const struct message_group *first,
                             const struct message_group *second, bool is_one_to_one);

/* Sorts the ends, and visits each two groups that may have exchanged a key. Two hosts with one name
 * may both have seen a message leave. */
void messages_match(struct message_ends *ends, const char *const *host_names,
                    message_visitor *visit, void *context);

/* Quick, and false only if no record has the field `receive`. */
bool store_may_have_messages(const struct store *store);

/* Whether a record has the field for that side. */
bool message_has_side(const struct store *store, record_ref ref, enum message_side side);

/*
 * The other end of a record's message, or NO_RECORD. An event with both fields counts as a send.
 * Where the ends do not pair off, it is the nearest in time; one on another host is preferred.
 * The search is quick if no record from `from` on has the key, and then finds nothing.
 */
record_ref message_other_end(const struct store *store, record_ref ref, record_ref from);
