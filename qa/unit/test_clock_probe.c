/* Who gets an answer, which replies count, and the [clock] section. */
#include "pmda/clock/settings.h"
#include "qa/unit/unit.h"

#include <sodium.h>
#include <stdlib.h>

#define NOW (1000 * SECOND)

static struct clock_node *server, *client;
static struct probe_key key;
static uint8_t request[PROBE_SIZE + 1], reply[PROBE_SIZE];

static struct clock_node *make_node(uint64_t id, size_t peer_count)
{
    struct clock_node *node = node_new(id, "na\033me");
    struct node_settings settings = {
        .interval = SECOND, .key = key, .peers = {"server"}, .peer_count = peer_count};

    node_configure(node, &settings, NOW);
    node_update(node, NOW, (struct clock_line){0});
    return node;
}

/* Leaves the client's first request in `request`. */
static void start_nodes(void)
{
    ck_assert_int_ge(sodium_init(), 0);
    key = probe_key_derive(TEXT("the secret"));
    server = make_node(1, 0);
    client = make_node(2, 1);
    ck_assert_uint_eq(node_request(client, client->peers[0], NOW, request), PROBE_SIZE);
}

static void end_nodes(void)
{
    node_free(server);
    node_free(client);
}

static size_t ask(size_t length, int64_t now)
{
    return node_answer(server, request, length, now, now, reply);
}

static size_t ask_as(uint64_t session, uint64_t sequence, int64_t now)
{
    struct probe_packet probe = {PROBE_REQUEST, session, sequence, .status = client->status};

    return ask(probe_encode(&probe, &key, request), now);
}

START_TEST(no_changed_bit_or_length_gets_a_reply)
{
    start_nodes();
    for (size_t bit = 0; bit < (size_t)PROBE_SIZE * 8; bit++) {
        request[bit / 8] ^= 1 << bit % 8;
        ck_assert_uint_le(ask(PROBE_SIZE, NOW), PROBE_HEADER_SIZE);
        request[bit / 8] ^= 1 << bit % 8;
    }
    for (size_t length = 0; length <= PROBE_SIZE + 1; length++)
        ck_assert_uint_eq(ask(length, NOW + SECOND), length == PROBE_SIZE ? PROBE_SIZE : 0);
    ck_assert_uint_eq(server->answered, 1);
    end_nodes();
}
END_TEST

START_TEST(requests_are_answered_once_in_any_order)
{
    start_nodes();
    ck_assert_uint_eq(ask_as(7, 100, NOW), PROBE_SIZE);
    ck_assert_uint_eq(ask_as(7, 100, NOW), 0);
    ck_assert_uint_eq(ask_as(7, 98, NOW), PROBE_SIZE);
    ck_assert_uint_eq(ask_as(7, 98, NOW + 3600 * SECOND), 0);
    ck_assert_uint_eq(ask_as(7, 30, NOW), 0);
    ck_assert_uint_eq(server->rejected[REJECT_REPLAYED], 3);
    end_nodes();
}
END_TEST

START_TEST(a_reply_counts_once_and_only_for_its_request)
{
    start_nodes();
    struct clock_peer *peer = client->peers[0];
    uint8_t good[PROBE_SIZE];

    ck_assert_uint_eq(ask(PROBE_SIZE, NOW), PROBE_SIZE);
    memcpy(good, reply, sizeof good);
    node_take_reply(client, peer, request, PROBE_SIZE, NOW);
    ck_assert_uint_eq(ask_as(peer->session + 1, 1, NOW), PROBE_SIZE);
    node_take_reply(client, peer, reply, PROBE_SIZE, NOW);
    ck_assert_uint_eq(ask_as(peer->session, 2, NOW), PROBE_SIZE);
    node_take_reply(client, peer, reply, PROBE_SIZE, NOW);
    ck_assert_uint_eq(peer->received, 0);

    node_take_reply(client, peer, good, PROBE_SIZE, NOW);
    node_take_reply(client, peer, good, PROBE_SIZE, NOW);
    ck_assert_uint_eq(peer->received, 1);
    ck_assert_uint_eq(client->rejected[REJECT_REPLAYED], 3);
    ck_assert_ptr_null(strchr(peer->latest.name, '\033'));

    /* Nor is a reply ever answered, so two hosts cannot be set bouncing one. */
    memcpy(request, good, sizeof good);
    ck_assert_uint_eq(ask(PROBE_SIZE, NOW), 0);
    end_nodes();
}
END_TEST

START_TEST(a_greedy_prober_is_limited_and_others_are_served)
{
    unsigned answered = 0;

    start_nodes();
    for (uint64_t i = 1; i <= 10000; i++)
        answered += ask_as(7, i, NOW + (int64_t)i * 100 * MICROSECOND) > 0;
    ck_assert(answered >= SESSION_RATE && answered <= SESSION_RATE * 3 / 2);
    ck_assert_uint_eq(server->rejected[REJECT_TOO_FAST], 10000 - answered);
    for (uint64_t session = 8; session < 8 + 2 * RESPONDER_SESSIONS; session++)
        ck_assert_uint_eq(ask_as(session, 1, NOW + SECOND), PROBE_SIZE);
    end_nodes();
}
END_TEST

START_TEST(refusals_are_short_and_few)
{
    size_t bytes = 0;

    start_nodes();
    request[PROBE_SIZE - 1] ^= 1;
    for (int64_t i = 0; i < 1000; i++)
        bytes += ask(PROBE_SIZE, NOW + i * MILLISECOND);
    ck_assert(bytes > 0 && bytes <= PROBE_HEADER_SIZE * REFUSAL_RATE * 3 / 2);
    ck_assert_uint_eq(server->rejected[REJECT_WRONG_KEY], 1000);
    end_nodes();
}
END_TEST

static struct clock_settings *read_settings(const char *text, struct error *error)
{
    struct config *config = config_parse("/etc/weave.conf", text_of(text), error);

    ck_assert_msg(config, "%s", error->message);
    struct clock_settings *settings = clock_settings_read(config, error);

    config_free(config);
    return settings;
}

START_TEST(settings_are_read)
{
    struct error error;
    struct clock_settings *settings =
        read_settings("[clock]\nlisten = [::1]:9\nlisten = 127.0.0.1\npeer = ::1\npeer = web-1:7\n"
                      "key = passwd\nsimulate = -50.5ppm -2.5s\nreference = yes\n",
                      &error);

    ck_assert_msg(settings, "%s", error.message);
    ck_assert_str_eq(settings->listeners[0].host, "::1");
    ck_assert_str_eq(settings->listeners[1].port, "44330");
    ck_assert_str_eq(settings->peers[0].host, "::1");
    ck_assert_str_eq(settings->peers[1].port, "7");
    ck_assert_int_eq(settings->simulation.offset, -2500 * MILLISECOND);
    ck_assert_double_eq_tol(settings->simulation.rate, -50.5 * PPM, 1e-15);
    ck_assert_str_eq(settings->warning.message, "every user can read the key /etc/passwd");
    clock_settings_free(settings);
}
END_TEST

START_TEST(wrong_settings_are_refused_with_their_cause)
{
    static const char *const cases[][2] = {
        {"peer = a", ":1: [clock] needs key"},
        {"listen = example.org", "not an address in numbers"},
        {"listen = 44330", "not an address in numbers"},
        {"peer = a:0", "not a number from 1 to 65535"},
        {"peer = a:65536", "not a number from 1 to 65535"},
        {"peer = [::1", "[ADDRESS]:PORT"},
        {"peer = :::::1", "not an IPv6 address"},
        {"peer = a b", "HOST or HOST:PORT"},
        {"peer = vsock:2:", "vsock:CID:PORT"},
        {"peer = vsock::7", "vsock:CID:PORT"},
        {"peer = vsock:host:7", "vsock:CID:PORT"},
        {"peer = vsock:2:7:7", "vsock:CID:PORT"},
        {"listen = vsock:2:4294967295", "vsock:CID:PORT"},
        {"listen = vsock:4294967298:7", "vsock:CID:PORT"},
        {"peer = a\npeer = a", ":3: peer a is given twice"},
        {"key = /dev/null", "not a regular file"},
        {"key = /no/such/file", "No such file"},
        {"simulate = fast", "neither an offset"},
        {"simulate = +1s +2s", "one offset and one drift"},
        {"simulate = 5000ppm", "at most 900ppm"},
        {"simulate = nanppm", "at most 900ppm"},
        {"simulate = -9999d", "at most ten years"},
        {"interval = 1ms", "from 100ms to 4s"},
        {"refrence = yes", "refrence"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = must_format("[clock]\n%s\n", cases[i][0]);
        struct error error;

        ck_assert_msg(!read_settings(text, &error), "%s was taken", cases[i][0]);
        ck_assert_msg(strstr(error.message, cases[i][1]), "%s: %s", cases[i][0], error.message);
        free(text);
    }
}
END_TEST

UNIT_SUITE("clock probe", no_changed_bit_or_length_gets_a_reply,
           requests_are_answered_once_in_any_order, a_reply_counts_once_and_only_for_its_request,
           a_greedy_prober_is_limited_and_others_are_served, refusals_are_short_and_few,
           settings_are_read, wrong_settings_are_refused_with_their_cause)
