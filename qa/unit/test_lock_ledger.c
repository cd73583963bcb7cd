/* Lock accounts and incompatible holds. */
#include "client/report/lock_ledger.h"
#include "qa/unit/unit.h"

static struct event_head head_at(int64_t start, int64_t end, int64_t bound)
{
    return (struct event_head){.time = start,
                               .duration = end - start,
                               .clock = {.bound = bound, .quality = CLOCK_LOCKED},
                               .type = EVENT_SPAN,
                               .source = SOURCE_KERNEL};
}

static void use_lock(struct lock_ledger *ledger, const char *name, size_t host, enum lock_mode mode,
                     struct event_head head)
{
    struct buffer fields = {0};

    fields_add_string(&fields, TEXT("resource"), TEXT("r"));
    fields_add_string(&fields, TEXT("mode"), text_of(lock_mode_name(mode)));
    fields_add_int(&fields, TEXT("lkb_id"), head.time);
    lock_ledger_add(ledger, host, &(struct event){head, text_of(name), buffer_text(&fields)});
    buffer_free(&fields);
}

static void hold(struct lock_ledger *ledger, size_t host, enum lock_mode mode,
                 struct event_head head)
{
    use_lock(ledger, "dlm:hold", host, mode, head);
}

/* Of the only conflict, or -1 for none. It frees the ledger. */
static int certainty_in(struct lock_ledger *ledger)
{
    lock_ledger_finish(ledger);
    ck_assert_uint_le(ledger->conflicts.count, 1);
    int certainty = ledger->conflicts.count ? (int)ledger->conflicts.items[0].certainty : -1;

    lock_ledger_free(ledger);
    return certainty;
}

/* A mode reads, writes, and lets others read or write. */
START_TEST(modes_clash_where_one_does_what_the_other_forbids)
{
    enum {
        READS = 1,
        WRITES = 2
    };
    static const int does[] = {0, READS, READS | WRITES, READS, READS | WRITES, READS | WRITES};
    static const int forbids[] = {0, 0, 0, WRITES, WRITES, READS | WRITES};
    struct lock_ledger ledger = {0};

    for (int a = MODE_NL; a <= MODE_EX; a++) {
        for (int b = MODE_NL; b <= MODE_EX; b++) {
            bool clash = (does[a] & forbids[b]) || (does[b] & forbids[a]);
            hold(&ledger, 0, a, head_at(0, 100, 0));
            hold(&ledger, 1, b, head_at(50, 150, 0));
            ck_assert_int_eq(certainty_in(&ledger), clash ? CONFLICT_CERTAIN : -1);
        }
    }
}
END_TEST

START_TEST(the_bounds_decide_what_is_certain)
{
    static const struct {
        size_t host;
        int64_t start, end;
        int expected;
    } seconds[] = {
        {1, 989, 2000, CONFLICT_CERTAIN},
        {1, 990, 2000, CONFLICT_WITHIN_BOUND},
        {1, 1000, 2000, -1},
        {1, 500, 501, CONFLICT_CERTAIN}, /* short, but deep inside the other */
        {1, 1, 9, CONFLICT_WITHIN_BOUND},
        {0, 500, 2000, -1},
    };
    struct lock_ledger ledger = {0};

    for (size_t i = 0; i < COUNT_OF(seconds); i++) {
        hold(&ledger, 0, MODE_EX, head_at(0, 1000, 4));
        hold(&ledger, seconds[i].host, MODE_EX, head_at(seconds[i].start, seconds[i].end, 6));
        ck_assert_int_eq(certainty_in(&ledger), seconds[i].expected);
    }
}
END_TEST

START_TEST(a_clock_that_worsens_during_a_hold_counts)
{
    struct lock_ledger ledger = {0};

    hold(&ledger, 0, MODE_EX, head_at(0, 1000, 1));
    hold(&ledger, 1, MODE_EX, head_at(900, 2000, 1));
    lock_ledger_add(&ledger, 0, &(struct event){.head = head_at(950, 950, 500)});
    ck_assert_int_eq(certainty_in(&ledger), CONFLICT_WITHIN_BOUND);
}
END_TEST

static void compare_every_two(unsigned seed)
{
    /* By pmweave-locks(7): the modes that each excludes, as bits from NL on. */
    static const int excluded[] = {0x00, 0x20, 0x38, 0x34, 0x3c, 0x3e};
    struct lock_ledger ledger = {0};
    struct lock_use uses[40];
    size_t conflicts = 0, contended = 0;

    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        int64_t start = rand_r(&seed) % 10 * 100 + (int64_t)i;
        uses[i] = (struct lock_use){.start = start, .end = start + 1 + rand_r(&seed) % 200};
        uses[i].host = rand_r(&seed) % 3;
        uses[i].mode = rand_r(&seed) % MODE_UNKNOWN;
        uses[i].is_wait = rand_r(&seed) % 2;
        use_lock(&ledger, uses[i].is_wait ? "dlm:wait" : "dlm:hold", uses[i].host, uses[i].mode,
                 head_at(start, uses[i].end, 0));
    }
    for (const struct lock_use *a = uses; a < uses + COUNT_OF(uses); a++) {
        bool meets_hold = false;
        for (const struct lock_use *b = uses; b < uses + COUNT_OF(uses); b++) {
            bool clashes = !b->is_wait && excluded[a->mode] >> b->mode & 1 && a->start < b->end &&
                           b->start < a->end;
            meets_hold |= clashes;
            conflicts += clashes && !a->is_wait && a->host < b->host;
        }
        contended += a->is_wait && meets_hold;
    }
    lock_ledger_finish(&ledger);
    ck_assert_uint_eq(ledger.conflicts.count, conflicts);
    ck_assert_uint_eq(ledger.resources.items[0]->contended, contended);
    lock_ledger_free(&ledger);
}

START_TEST(conflicts_and_contention_are_those_of_comparing_every_two)
{
    for (unsigned seed = 0; seed < 200; seed++)
        compare_every_two(seed);
}
END_TEST

START_TEST(a_programs_locks_are_kept_apart_by_process)
{
    struct lock_ledger ledger = {0};
    struct buffer fields = {0};
    struct event span = {.head = {.duration = 10, .pid = 1, .type = EVENT_SPAN},
                         .name = TEXT("pthread.mutex")};

    fields_add_uint(&fields, TEXT("lock"), 0x7f0000001000);
    span.fields = buffer_text(&fields);
    lock_ledger_add(&ledger, 0, &span);
    span.head.pid = 2;
    lock_ledger_add(&ledger, 0, &span);
    span.head.has_status = span.head.status = 1;
    lock_ledger_add(&ledger, 0, &span);
    span.name = TEXT("table.hold");
    lock_ledger_add(&ledger, 0, &span);
    lock_ledger_add(&ledger, 0, &(struct event){.head = {.type = EVENT_LOSS, .count = 7}});
    lock_ledger_finish(&ledger);

    ck_assert_uint_eq(ledger.resources.count, 2);
    const struct lock_resource *busiest = ledger.resources.items[0];
    ck_assert_str_eq(busiest->name, "0x7f0000001000");
    ck_assert_int_eq(busiest->pid, 2);
    ck_assert_int_eq(busiest->waits.total, 20);
    ck_assert_uint_eq(busiest->holds.count, 1);
    ck_assert_uint_eq(busiest->contended, 2);
    ck_assert_uint_eq(busiest->refused, 1);
    ck_assert_int_eq(ledger.lost.records, 7);
    lock_ledger_free(&ledger);
    buffer_free(&fields);
}
END_TEST

UNIT_SUITE("lock ledger", modes_clash_where_one_does_what_the_other_forbids,
           the_bounds_decide_what_is_certain, a_clock_that_worsens_during_a_hold_counts,
           conflicts_and_contention_are_those_of_comparing_every_two,
           a_programs_locks_are_kept_apart_by_process)
