/* Packet headers, message keys and the merging of streams. */
#include "client/import/ctf/lttng.h"
#include "client/import/packet/direction.h"
#include "metrics/event/json.h"
#include "metrics/util/merge.h"
#include "qa/unit/unit.h"

#include <stdlib.h>

#define ETHERNET "000000000002000000000001"
#define IPV4(length, fragment, protocol) \
    "4500" length "0000" fragment "40" protocol "0000c0000201c0000202"
#define IPV6(length, next) \
    "60000000" length next "40" \
    "20010db8000000000000000000000001" \
    "20010db8000000000000000000000002"
#define TCP "005004d2fffffffe000000075018020000000000"
#define V4_TCP "\"src\":\"192.0.2.1\",\"dst\":\"192.0.2.2\",\"sport\":80,\"dport\":1234,"
#define SEGMENT "\"flags\":\"PSH|ACK\",\"seq\":4294967294,\"ack\":7,\"window\":512"

static const struct {
    int link;
    const char *bytes, *expected;
} packets[] = {
    {LINK_ETHERNET, ETHERNET "0800" IPV4("0032", "4000", "06") TCP,
     "packet:tcp{\"length\":1000," V4_TCP "\"payload\":10," SEGMENT "}"},
    /* Two VLAN tags, and the length that segmentation offload leaves. */
    {LINK_ETHERNET, ETHERNET "88a80001810000020800" IPV4("0000", "4000", "06") TCP,
     "packet:tcp{\"length\":1000," V4_TCP "\"payload\":938," SEGMENT "}"},
    {LINK_COOKED, "00040001000600000000000100000800" IPV4("0028", "4000", "06") TCP,
     "packet:tcp{\"length\":1000," V4_TCP "\"payload\":0," SEGMENT
     ",\"send\":\"tcp:4294967294:7:24\"}"},
    {LINK_COOKED_2, "0800000000000002000100060000000000010000" IPV4("0028", "4000", "06") TCP,
     "packet:tcp{\"length\":1000," V4_TCP "\"payload\":0," SEGMENT
     ",\"receive\":\"tcp:4294967294:7:24\"}"},
    /* On the loopback device it is no message between hosts. */
    {LINK_COOKED_2, "0800000000000001030400060000000000010000" IPV4("0028", "4000", "06") TCP,
     "packet:tcp{\"length\":1000," V4_TCP "\"payload\":0," SEGMENT "}"},
    {LINK_RAW,
     IPV6("0014", "00") "1100000000000000"
                        "00350035000c0000",
     "packet:udp{\"length\":1000,\"src\":\"2001:db8::1\",\"dst\":\"2001:db8::2\",\"sport\":53,"
     "\"dport\":53,\"payload\":4}"},
    /* Later fragments have no ports. */
    {LINK_RAW, IPV4("0028", "0001", "06") TCP,
     "packet:ip{\"length\":1000,\"src\":\"192.0.2.1\",\"dst\":\"192.0.2.2\",\"protocol\":6}"},
    {LINK_RAW, IPV6("001c", "2c") "0600000800000000" TCP,
     "packet:ip{\"length\":1000,\"src\":\"2001:db8::1\",\"dst\":\"2001:db8::2\",\"protocol\":6}"},
    {LINK_ETHERNET, ETHERNET "0806", "packet:other{\"length\":1000,\"ethertype\":2054}"},
};

/* Decodes the first `size` bytes, from memory that ends with them. */
static void decode(int index, size_t size, struct packet *packet)
{
    char *bytes = malloc(size ? size : 1);

    ck_assert(text_decode_hex((struct text){packets[index].bytes, 2 * size}, bytes, size));
    packet_decode(packets[index].link, (struct text){bytes, size}, 1000, packet);
    free(bytes);
}

START_TEST(packets_become_fields)
{
    struct buffer fields = {0}, text = {0};
    struct packet packet;

    decode(_i, strlen(packets[_i].bytes) / 2, &packet);
    buffer_add_text(&text, packet_describe(&packet, &fields));
    json_add_fields(&text, buffer_text(&fields));
    ck_assert_str_eq(buffer_string(&text), packets[_i].expected);
    buffer_free(&fields);
    buffer_free(&text);
}
END_TEST

START_TEST(a_header_that_is_cut_gives_no_ports)
{
    struct packet packet;

    for (size_t size = 0; size < strlen(packets[_i].bytes) / 2; size++) {
        decode(_i, size, &packet);
        ck_assert(!packet.has_ports);
    }
}
END_TEST

START_TEST(the_quicker_end_is_taken_for_the_local_one)
{
    for (int local = 0; local < 2; local++) {
        struct packet ends[2] = {{.flags = TCP_ACK, .payload_length = 10},
                                 {.flags = TCP_ACK, .payload_length = 10}};
        struct direction direction = {0};
        int64_t time = 0;

        ck_assert(address_parse("192.0.2.1", &ends[0].source));
        ck_assert(address_parse("2001:db8::1", &ends[1].source));
        ends[0].destination = ends[1].source;
        ends[1].destination = ends[0].source;
        for (int turn = 0; turn < 4; turn++) {
            struct packet *sender = &ends[turn % 2];
            time += turn % 2 == local ? 20 * MICROSECOND : MILLISECOND;
            sender->acknowledged = ends[!(turn % 2)].sequence;
            direction_observe(&direction, sender, time);
            sender->sequence += sender->payload_length;
        }
        ck_assert_int_eq(direction_guess(&direction, &ends[local]), WAY_OUT);
        ck_assert_int_eq(direction_guess(&direction, &ends[!local]), WAY_IN);
        direction_free(&direction);
    }
}
END_TEST

#define HEADERS \
    "\"network_header\":{\"ttl\":64,\"transport_header\":{\"seq\":5,\"ack_seq\":7,\"flags\":24}}"
#define DLM \
    "{\"dst\":2,\"h_seq\":8,\"h_lockspace\":9,\"h_nodeid\":1,\"m_type\":\"GRANT\",\"m_lkid\":3," \
    "\"m_remid\":4}"

static const struct {
    const char *name, *fields, *added;
} messages[] = {
    {"inet_sock_local_out", "{\"seq\":5,\"ack_seq\":7,\"flags\":32792}",
     "{\"send\":\"tcp:5:7:24\"}"},
    {"net_if_receive_skb", "{\"name\":\"eth0\"," HEADERS "}", "{\"receive\":\"tcp:5:7:24\"}"},
    {"net_dev_queue", "{\"name\":\"eth0\"," HEADERS "}", "{\"send\":\"tcp:5:7:24\"}"},
    {"net_dev_queue", "{\"name\":\"lo\"," HEADERS "}", "{}"},
    {"net_dev_queue", "{\"network_header\":{\"transport_header\":{\"len\":8}}}", "{}"},
    {"dlm:dlm_send_message", DLM, "{\"send\":\"dlm:1:2:8:9:GRANT:3:4\"}"},
    {"dlm_recv_message", DLM, "{\"receive\":\"dlm:1:2:8:9:GRANT:3:4\"}"},
    {"dlm:dlm_send", "{\"nodeid\":2}", "{}"},
};

START_TEST(messages_get_keys)
{
    struct buffer fields = {0}, json = {0};

    ck_assert(json_to_fields(text_of(messages[_i].fields), &fields));
    size_t before = fields.length;
    lttng_add_fields(text_of(messages[_i].name), &fields);
    message_add_key(text_of(messages[_i].name), &fields);
    json_add_fields(&json, text_after(buffer_text(&fields), before));
    ck_assert_str_eq(buffer_string(&json), messages[_i].added);
    buffer_free(&fields);
    buffer_free(&json);
}
END_TEST

START_TEST(streams_merge_by_time_and_then_by_number)
{
    enum {
        STREAMS = 37,
        END = 1000
    };
    struct merge merge = {0};
    struct merge_entry last = {-1, 0};
    size_t count = 0, expected = 0;

    for (size_t step = STREAMS; step > 0; step--) {
        merge_add(&merge, step, (int64_t)step);
        expected += END / step;
    }
    for (; merge.count > 0; count++) {
        struct merge_entry next = merge.entries[0];
        ck_assert(next.time > last.time || (next.time == last.time && next.stream > last.stream));
        last = next;
        if (next.time + next.stream <= END)
            merge_advance(&merge, next.time + (int64_t)next.stream);
        else
            merge_drop(&merge);
    }
    ck_assert_uint_eq(count, expected);
    merge_free(&merge);
}
END_TEST

Suite *unit_suite(void)
{
    Suite *suite = suite_create("import");
    TCase *tests = tcase_create("import");

    tcase_add_loop_test(tests, packets_become_fields, 0, COUNT_OF(packets));
    tcase_add_loop_test(tests, a_header_that_is_cut_gives_no_ports, 0, COUNT_OF(packets));
    tcase_add_test(tests, the_quicker_end_is_taken_for_the_local_one);
    tcase_add_loop_test(tests, messages_get_keys, 0, COUNT_OF(messages));
    tcase_add_test(tests, streams_merge_by_time_and_then_by_number);
    tcase_set_timeout(tests, 0);
    suite_add_tcase(suite, tests);
    return suite;
}
