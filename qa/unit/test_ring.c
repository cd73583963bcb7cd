/* Producers and the agent's end of the ring, in one process. It also runs under ThreadSanitizer. */
#include "pmda/libweave/weave.h"

#include "pmda/libweave/emit.h"
#include "pmda/libweave/process.h"
#include "pmda/ring/rules.h"
#include "pmda/source/ring/drain.h"
#include "pmda/source/ring/finder.h"
#include "pmda/source/ring/message.h"
#include "qa/unit/core_rig.h"
#include "qa/unit/unit.h"

#include <fnmatch.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WRITERS = 4,
    ROUNDS = 10,
    HITS = 4000
};

static struct {
    struct rig rig;
    struct client client;
    struct subscription *subscription;
    char directory[32];
    struct finder finder;
    struct reaper *reaper;
    struct drainer *drainer;

    int64_t points, done, unfinished, inferred, lost, statuses;
    int64_t next[WRITERS * ROUNDS]; /* each writer's numbers only rise */
} world;

static void open_reader(void)
{
    struct source_context context = {.sink = world.rig.sink, .clock = world.rig.clock};
    world.reaper = reaper_new(&context);
    world.drainer = drainer_new(context.sink, world.reaper, 0);
    finder_open(&world.finder, world.directory, context.sink);
    finder_search(&world.finder);
    ck_assert_ptr_nonnull(world.finder.rings);
}

static void close_reader(bool unlink)
{
    finder_remove(&world.finder, world.finder.rings, unlink);
    finder_close(&world.finder);
    drainer_free(world.drainer);
    reaper_free(world.reaper);
}

static void open_world(uint32_t chunks)
{
    memset(&world, 0, sizeof world);
    rig_open(&world.rig, "[agent]\nmemory = 64M\n");
    world.client = rig_connect(&world.rig, 0);
    world.subscription = rig_subscribe(&world.rig, &world.client, "");
    memcpy(world.directory, "/tmp/weave-unit.XXXXXX", sizeof "/tmp/weave-unit.XXXXXX");
    ck_assert(mkdtemp(world.directory) && emit_open(world.directory));
    process.pool->header->capacity = process.pool->capacity = chunks;
    open_reader();
}

static void close_world(void)
{
    close_reader(true);
    ck_assert_int_eq(rmdir(world.directory), 0);
    rig_close(&world.rig);
}

static void count(const struct record *record)
{
    const struct event_head *head = &record->head;
    struct text fields = record_event(record).fields;
    struct field writer, number;
    if (head->type == EVENT_LOSS) {
        ck_assert_int_gt(head->count, 0);
        world.lost += head->count;
    } else if (head->type == EVENT_POINT) {
        world.points++;
    } else if (head->state != SPAN_RUNNING) {
        *(head->state == SPAN_DONE ? &world.done : &world.unfinished) += 1;
        world.inferred += fields_find(fields, TEXT("inferred"), &number);
        world.statuses += head->status;
    }
    if (fields_find(fields, TEXT("writer"), &writer) && fields_find(fields, TEXT("n"), &number)) {
        if (number.integer < world.next[writer.integer])
            ck_abort_msg("a record is repeated or out of order");
        world.next[writer.integer] = number.integer + 1;
    }
}

static void collect(void)
{
    struct buffer records = {0};
    for (bool done = false; !done; records.length = 0) {
        done = subscription_deliver(world.rig.core->subscriptions, world.subscription, &records) ==
               DELIVERED_ALL;
        for (size_t at = 0; at < records.length; at += ((struct record *)(records.data + at))->size)
            count((const struct record *)(records.data + at));
    }
    buffer_free(&records);
}

/* Through the producer's own mapping, since ThreadSanitizer goes by addresses. */
static void drain(void)
{
    struct ring_file *ring = world.finder.rings;
    ring_file_check(ring, world.rig.sink);
    ring->header = process.pool->header;
    do {
        drainer_pass(world.drainer, ring);
        losses_report_ring(ring, world.rig.sink, 0);
        collect();
    } while (!ring->is_caught_up);
}

static void reap(void)
{
    const struct ring_file *ring = world.finder.rings;
    for (uint32_t i = 0; i < ring_file_slot_count(ring); i++)
        if (ring_slot_is_held(&ring->header->slots[i]))
            reaper_note_alive(world.reaper, geteuid(), ring->header->slots[i].token);
    if (reaper_condemn(world.reaper)) {
        drain();
        ck_assert(reaper_reap(world.reaper, ring));
    }
    collect();
}

static void start(uint64_t id, bool parent_may_end)
{
    emit_start(&(struct emit_event){.name = "span", .id = id, .parent_may_end = parent_may_end});
}

static void end(uint64_t id, int status)
{
    emit_end(id, &(struct emit_end){.has_status = true, .status = status});
}

#define IN_CHILD(...) \
    do { \
        pid_t child = fork(); \
        if (child == 0) { \
            __VA_ARGS__; \
            _exit(0); \
        } \
        ck_assert_int_eq(waitpid(child, NULL, 0), child); \
    } while (0)

START_TEST(an_end_waits_for_a_start_in_another_process)
{
    open_world(RING_CHUNKS_DEFAULT);
    for (uint64_t id = 1; id < 300; id += 3) {
        start(id, false);
        IN_CHILD(start(id + 1, true), end(id, 1), end(id + 2, 1000));
        end(id + 2, 1000); /* it never started */
        end(id + 1, 1);
        end(id, 1000); /* the child was first */
    }
    drain();
    reap();
    ck_assert_int_eq(world.done, 200);
    ck_assert_int_eq(world.unfinished + world.lost, 0);
    ck_assert_int_eq(world.statuses % 999, 200);
    close_world();
}
END_TEST

START_TEST(a_span_is_reaped_once_nobody_can_end_it)
{
    open_world(RING_CHUNKS_DEFAULT);
    start(1, false);
    IN_CHILD(start(2, true), start(3, false), start(4, false), emit_infer(4));
    drain();
    reap();
    ck_assert_int_eq(world.unfinished, 1);
    ck_assert_int_eq(world.inferred, 1);
    end(2, 7);
    drain();
    ck_assert_int_eq(world.statuses, 7);
    ck_assert_int_eq(world.done, 2);
    close_world();
}
END_TEST

START_TEST(an_agent_killed_just_after_a_commit_repeats_nothing)
{
    open_world(RING_CHUNKS_DEFAULT);
    const struct emit_event point = {.name = "point"};
    emit_point(&point);
    drain();
    struct ring_header *header = process.pool->header;
    struct ring_chunk *chunk = ring_chunk_at(header, ring_chunk_of(header->slots[0].current));
    ck_assert_uint_gt(chunk->read, 0);
    chunk->read = 0;
    close_reader(false);
    open_reader();
    emit_point(&point);
    drain();
    ck_assert_int_eq(world.points, 2);
    close_world();
}
END_TEST

static atomic_int writers_made, writers_done, ends_dropped;
static _Atomic uint64_t handed_on;

/* Each writer ends spans that others have started. */
static void hand_on(uint64_t id)
{
    id = atomic_exchange(&handed_on, id);
    if (id && !emit_end(id, &(struct emit_end){0}))
        ends_dropped++; /* such a span runs until the process ends */
}

static void *write_much(void *unused)
{
    int writer = writers_made++;
    for (int n = 0; n < HITS; n++) {
        weave_mark("numbers", WEAVE_INT("writer", writer), WEAVE_INT("n", n));
        weave_markf("text", "%d %.*s", n, n % 20, "abcdefghijklmnopqrstuvwxyz");
        weave_span_t span = weave_begin("span", WEAVE_STR("text", "some"));
        weave_leave(span);
        hand_on(span.id);
    }
    return unused;
}

/* Threads come and go, so that slots and chunks change hands. */
static void *keep_writing(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t thread;
        pthread_create(&thread, NULL, write_much, NULL);
        pthread_join(thread, NULL);
    }
    writers_done++;
    return unused;
}

START_TEST(under_stress_delivered_and_lost_add_up)
{
    pthread_t threads[WRITERS];
    writers_made = writers_done = ends_dropped = 0;
    open_world(8 * RING_CHUNKS_MIN);
    for (int i = 0; i < WRITERS; i++)
        pthread_create(&threads[i], NULL, keep_writing, NULL);
    while (writers_done < WRITERS)
        drain();
    for (int i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
    drain();
    hand_on(0);
    drain();
    ck_assert_int_gt(world.done, 0);
    ck_assert_int_eq(world.points + world.done + ends_dropped + world.lost,
                     3 * HITS * ROUNDS * WRITERS);
    close_world();
}
END_TEST

static void draw(char *text, size_t size, const char *const *parts, size_t count, unsigned *seed)
{
    text[0] = '\0';
    for (int left = rand_r(seed) % 6; left > 0; left--)
        snprintf(text + strlen(text), size - strlen(text), "%s", parts[rand_r(seed) % count]);
}

START_TEST(patterns_match_as_fnmatch_does)
{
    static const char *const parts[] = {"a", "b",    "]",    ".",     "*",
                                        "?", "[ab]", "[!a]", "[a-c]", "[]a]"};
    unsigned seed = 1;
    for (int i = 0; i < 50000; i++) {
        char pattern[64], name[64];
        draw(pattern, sizeof pattern, parts, COUNT_OF(parts), &seed);
        draw(name, sizeof name, parts, 4, &seed);
        if (pattern_matches(pattern, strlen(pattern), name, strlen(name)) !=
            (fnmatch(pattern, name, 0) == 0))
            ck_abort_msg("%s against %s", pattern, name);
    }
}
END_TEST

START_TEST(the_last_rule_that_matches_decides)
{
    const char *rules =
        RULES_FIRST_LINE "chunks 40\noff 0 db.*\nfuture 1\ncount 7 db.a b\non 0 half";
    ck_assert_int_eq(rules_mode(rules, "db.a b", 6, 7), MARKER_COUNT);
    ck_assert_int_eq(rules_mode(rules, "db.a b", 6, 8), MARKER_OFF);
    ck_assert_int_eq(rules_mode(rules, "other", 5, 7), MARKER_ON);
    ck_assert_uint_eq(rules_capacity(rules), 40);
    ck_assert_uint_eq(rules_capacity("\nchunks 99999999999\n"), RING_CHUNKS_DEFAULT);
}
END_TEST

START_TEST(a_format_that_does_not_fit_its_arguments_stays_text)
{
    const struct stored_value arguments[] = {{RING_INT, .integer = 5},
                                             {RING_STRING, .text = TEXT("x")}};
    struct buffer message = {0};
    message_format(&message, TEXT("%s %n %d %d %s %s %"), arguments, COUNT_OF(arguments));
    ck_assert_str_eq(buffer_string(&message), "%s %n 5 %d x %s %");
    buffer_free(&message);
}
END_TEST

START_TEST(a_traceparent_is_read_strictly)
{
#define IDS "-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-"
    static const char *const bad[] = {"",
                                      "00" IDS "0",
                                      "00" IDS "01-more",
                                      "ff" IDS "01",
                                      "00" IDS "0G",
                                      "00-4bf92f3577b34da6a3ce929d0e0e4736-0000000000000000-01"};
    uint8_t trace[EMIT_TRACE_SIZE];
    uint64_t span = 0;
    char text[EMIT_TRACEPARENT_SIZE];
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!traceparent_parse(bad[i], trace, &span) && span == 0, "%s", bad[i]);
    ck_assert(traceparent_parse("01" IDS "00-more", trace, &span));
    ck_assert_uint_eq(span, 0x00f067aa0ba902b7);
    traceparent_format(text, trace, span);
    ck_assert_str_eq(text, "00" IDS "01");
}
END_TEST

UNIT_SUITE("ring", an_end_waits_for_a_start_in_another_process,
           a_span_is_reaped_once_nobody_can_end_it,
           an_agent_killed_just_after_a_commit_repeats_nothing,
           under_stress_delivered_and_lost_add_up, patterns_match_as_fnmatch_does,
           the_last_rule_that_matches_decides, a_format_that_does_not_fit_its_arguments_stays_text,
           a_traceparent_is_read_strictly)
