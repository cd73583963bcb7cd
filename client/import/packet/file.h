/* The records of a pcap or pcapng file. libpcap reads only those whose interfaces are all alike,
 * and passes over their counts of drops. One thread at a time. */
#pragma once

#include "client/archive/input.h"
#include "client/import/packet/packet.h"

/* A packet, or a count of those that were dropped. */
struct capture_record {
    int64_t time;
    struct text interface; /* its name or number; empty in a pcap file */

    int64_t dropped; /* before this record, and since `dropped_since` */
    int64_t dropped_since;

    bool has_packet;
    int link; /* enum link_type */
    struct text bytes;
    uint32_t length; /* on the wire */
    enum packet_way way;
};

bool capture_file_detect(struct text head);

struct capture_file;

/* `input` stays the caller's. */
struct capture_file *capture_file_new(struct input *input);
void capture_file_free(struct capture_file *file);

/* 1, with a record that lasts until the next call; 0 at the end; -1 for damage. */
int capture_file_next(struct capture_file *file, struct capture_record *record,
                      struct error *error);
