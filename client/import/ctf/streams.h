/*
 * The streams of CTF traces, opened through libbabeltrace2's source.ctf.fs and read one by one.
 * Its muxer is not used, because that stops where time goes backwards within a stream, as it does
 * in real traces. For a relay's child: nothing here is ever freed.
 */
#pragma once

#include "client/feed/feed.h"

#include <babeltrace2/babeltrace.h>

struct ctf_stream {
    bt_message_iterator *iterator;
    bt_message_array_const messages;
    uint64_t count, next;
};

struct ctf_streams {
    struct ctf_stream *items;
    size_t count;
    struct time_range range; /* as the packets' headers give it; inside out if they do not */
    uint64_t id;             /* the same for other parts of these traces; or 0 */
};

/* Each of `traces` is a directory with a metadata file. */
bool ctf_streams_open(struct ctf_streams *streams, struct string_list traces, struct error *error);

/* 1, with a message that the caller releases; 0 at the end; -1 for damage. */
int ctf_stream_next(struct ctf_stream *stream, const bt_message **message, struct error *error);
