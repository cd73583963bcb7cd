/* Producers and the agent's end of the ring, in one process. It also runs under ThreadSanitizer. */
#include "pmda/libweave/weave.h"

#include "pmda/libweave/emit.h"
#include "pmda/libweave/process.h"
#include "pmda/ring/rules.h"
#include "pmda/ring/system.h"
#include "pmda/source/ring/drain.h"
#include "pmda/source/ring/directory.h"
#include "pmda/source/ring/message.h"
#include "qa/unit/core_rig.h"
#include "qa/unit/unit.h"

#include <fcntl.h>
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
    struct ring_files files;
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
    ring_files_open(&world.files, world.directory, context.sink);
    ring_files_scan(&world.files);
    ck_assert_ptr_nonnull(world.files.users);
}

static void close_reader(bool unlink)
{
    FOR_EACH_RING (ring, world.files.users)
        ring_files_remove(&world.files, world.files.users, ring, unlink);
    ring_files_close(&world.files);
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
    process.ring->header->capacity = process.ring->capacity = chunks;
    open_reader();
}

static void close_world(void)
{
    close_reader(true);
    ck_assert_int_eq(rmdir(world.directory), 0);
    rig_close(&world.rig);
}

static void count(const struct history_record *record)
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
        for (size_t at = 0; at < records.length;
             at += ((struct history_record *)(records.data + at))->size)
            count((const struct history_record *)(records.data + at));
    }
    buffer_free(&records);
}

static void drain(void)
{
    struct ring_user *user = world.files.users;
    do {
        ring_files_scan(&world.files);
        FOR_EACH_RING (ring, user) {
            ring_file_check(ring, world.rig.sink, false);
            if (ring->name.role == RING_PRIVATE && ring->header)
                ring->is_abandoned = system_lock(ring->fd, F_WRLCK);
            /* Through the producer's own mapping, since ThreadSanitizer goes by addresses. */
            if (ring->id == process.ring->header->id) {
                ring->slots = process.ring->header->slots;
                ring->claims = process.ring->header->claims;
            }
        }
        drainer_pass(world.drainer, user, true);
        FOR_EACH_RING (ring, user)
            if (ring->name.role == RING_LOSSES) {
                losses_report_ring(ring, world.rig.sink, 0);
                SHARED_STORE(ring->header->new_chunks, 0);
            }
        collect();
    } while (user->backlog);
}

static void reap(void)
{
    reaper_note_alive(world.reaper, geteuid(), process.token, emit_now());
    if (reaper_mark(world.reaper)) {
        drain();
        ck_assert(reaper_end_marked(world.reaper, world.files.users));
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
    struct ring_header *header = process.ring->header;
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

/* Values of every length, and stretches in which the type of the unsigned one stays the same. */
static int64_t awkward_value(int n)
{
    return (int64_t)(n * UINT64_C(0x9e3779b97f4a7c15)) >> n % 64;
}

static uint64_t awkward_unsigned(int n)
{
    return n / 70 % 2 ? UINT64_MAX - n : (uint64_t)n;
}

static void check_repeated(const struct history_record *record, int n, const uint64_t *parents,
                           int64_t *time)
{
    struct buffer fields = {0};
    fields_add_int(&fields, TEXT("i"), awkward_value(n));
    fields_add_uint(&fields, TEXT("u"), awkward_unsigned(n));
    if (!text_equal(record_event(record).fields, buffer_text(&fields)) ||
        record->head.parent != parents[n / 1000] || record->head.pid != getpid() ||
        record->head.time < *time - MILLISECOND || record->head.time > *time + 600 * SECOND)
        ck_abort_msg("point %d differs", n);
    *time = record->head.time;
    buffer_free(&fields);
}

START_TEST(a_repeated_marker_keeps_each_value_and_parent)
{
    uint64_t parents[5];
    struct buffer records = {0};
    int n = 0;
    open_world(RING_CHUNKS_DEFAULT);
    struct client client = rig_connect(&world.rig, 0);
    struct subscription *points = rig_subscribe(&world.rig, &client, "?name == 'repeated'");
    int64_t time = clock_place_raw(world.rig.clock, clock_raw_now()).time;
    for (int round = 0; round < 5; round++) {
        weave_span_t span = weave_begin("parent");
        parents[round] = span.id;
        for (int i = round * 1000; i < (round + 1) * 1000; i++)
            weave_mark("repeated", WEAVE_INT("i", awkward_value(i)),
                       WEAVE_UINT("u", awkward_unsigned(i)));
        weave_end(span, 0);
    }
    drain();
    ck_assert_uint_lt(world.rig.core->history.head, 20 * 5000);
    for (bool done = false; !done; records.length = 0) {
        done =
            subscription_deliver(world.rig.core->subscriptions, points, &records) == DELIVERED_ALL;
        for (size_t at = 0; at < records.length && n < 5000; n++) {
            const struct history_record *record =
                (const struct history_record *)(records.data + at);
            check_repeated(record, n, parents, &time);
            at += record->size;
        }
    }
    ck_assert(n == 5000 && world.points == 5000 && world.done == 5);
    buffer_free(&records);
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

START_TEST(the_last_rule_that_matches_decides)
{
    const char *rules =
        RULES_FIRST_LINE "chunks 40\noff 0 db.*\nfuture 1\ncount 7 db.a b\non 0 half";
    ck_assert_int_eq(rules_mode(rules, TEXT("db.a b"), 7), MARKER_COUNT);
    ck_assert_int_eq(rules_mode(rules, TEXT("db.a b"), 8), MARKER_OFF);
    ck_assert_int_eq(rules_mode(rules, TEXT("other"), 7), MARKER_ON);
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
    struct traceparent parent = {0};
    char text[EMIT_TRACEPARENT_SIZE];
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!traceparent_read(bad[i], &parent) && parent.span == 0, "%s", bad[i]);
    ck_assert(traceparent_read("01" IDS "02-more", &parent));
    ck_assert_uint_eq(parent.span, 0x00f067aa0ba902b7);
    traceparent_write(text, &parent);
    ck_assert_str_eq(text, "00" IDS "02");
}
END_TEST

UNIT_SUITE("ring", an_end_waits_for_a_start_in_another_process,
           a_span_is_reaped_once_nobody_can_end_it,
           an_agent_killed_just_after_a_commit_repeats_nothing,
           a_repeated_marker_keeps_each_value_and_parent, under_stress_delivered_and_lost_add_up,
           the_last_rule_that_matches_decides, a_format_that_does_not_fit_its_arguments_stays_text,
           a_traceparent_is_read_strictly)
