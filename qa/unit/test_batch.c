#include "metrics/batch/batch.h"
#include "metrics/catalog/catalog.h"
#include "qa/unit/unit.h"

static const struct batch_header header = {
    .stream = 77, .sequence = 1000, .losses = {40, 3}, .resume = {UINT64_MAX, 5}, .more = true};

static uint64_t draw(uint64_t *seed, uint64_t limit)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (*seed >> 20) % limit;
}

static void draw_fields(uint64_t *seed, struct buffer *fields)
{
    if (draw(seed, 2))
        fields_add_int(fields, TEXT("n"), (int64_t)(*seed >> draw(seed, 64)));
    if (draw(seed, 2))
        fields_add_string(fields, TEXT("s"), draw(seed, 2) ? TEXT("a\0\"備") : TEXT(""));
    if (draw(seed, 4) == 0)
        fields_add_uint(fields, TEXT("u"), *seed);
    if (draw(seed, 4) == 0)
        fields_add_double(fields, TEXT("d"), (double)draw(seed, 100000) / 7);
    if (draw(seed, 4) == 0)
        fields_add_bool(fields, TEXT("b"), draw(seed, 2));
    if (draw(seed, 4) == 0)
        fields_add_json(fields, TEXT("j"), TEXT("[1,{\"x\":null}]"));
}

/* The same seed gives the same event. It borrows `bytes`. */
static struct event draw_event(uint64_t seed, unsigned names, struct buffer *bytes)
{
    struct event_head head = {0};

    draw(&seed, 1);
    head.type = draw(&seed, 3);
    head.source = draw(&seed, SOURCE_COUNT);
    head.time = (int64_t)draw(&seed, 1000 * SECOND) - SECOND;
    head.parent = draw(&seed, 2) * seed;
    head.pid = (int32_t)draw(&seed, 3);
    head.tid = (int32_t)draw(&seed, 3);
    head.uid = draw(&seed, 2) ? UID_UNKNOWN : draw(&seed, 2);
    head.trace[3] = draw(&seed, 2);
    head.has_status = draw(&seed, 2);
    head.status = head.has_status ? (int32_t)draw(&seed, 5) - 2 : 0;
    if (draw(&seed, 4) == 0)
        head.clock = (struct clock_tag){-5 * SECOND, 4200, -50000, 9, CLOCK_LOCKED};
    if (head.type != EVENT_POINT)
        head.duration = (int64_t)draw(&seed, SECOND);
    if (head.type == EVENT_SPAN) {
        head.id = seed;
        head.state = draw(&seed, 3);
    } else if (head.type == EVENT_LOSS) {
        head.count = (int64_t)draw(&seed, 5) - 1;
        head.cause = draw(&seed, LOSS_CAUSE_COUNT);
    }
    bytes->length = 0;
    buffer_format(bytes, "name%u", (unsigned)draw(&seed, names));
    size_t name_length = bytes->length;
    draw_fields(&seed, bytes);
    return (struct event){
        head, {bytes->data, name_length}, text_after(buffer_text(bytes), name_length)};
}

static pmValueBlock *write_batch(struct batch_writer *writer, unsigned events, unsigned names)
{
    struct buffer bytes = {0};

    for (unsigned i = 0; i < events; i++) {
        struct event event = draw_event(i, names, &bytes);
        batch_write(writer, &event, i % 2);
    }
    buffer_free(&bytes);
    return batch_finish(writer, &header);
}

static void check_round_trip(enum batch_format format, unsigned events, unsigned names)
{
    struct batch_writer *writer = batch_writer_new(format, WEAVE_DEFAULT_DOMAIN);
    struct batch_reader *reader = batch_reader_new();
    struct buffer bytes = {0};
    struct batch_header read;
    struct event event;
    struct error error;

    /* Nothing may carry over from one batch to the next. The second is read without fields. */
    for (int round = 0; round < 3; round++) {
        pmValueBlock *value = write_batch(writer, events, names);
        ck_assert(batch_open(reader, value, &read, &error));
        ck_assert(read.stream == 77 && read.sequence == 1000 && read.more);
        ck_assert(read.losses.surplus == 40 && read.losses.uncounted == 3);
        ck_assert(read.resume.epoch == UINT64_MAX && read.resume.index == 5);
        if (round == 1)
            batch_skip_fields(reader);
        for (unsigned i = 0; i < events; i++) {
            struct event expected = draw_event(i, names, &bytes);
            if (batch_read(reader, &event, &error) != 1 ||
                memcmp(&event.head, &expected.head, sizeof event.head) != 0 ||
                !text_equal(event.name, expected.name) ||
                !text_equal(event.fields, round == 1 ? TEXT("") : expected.fields))
                ck_abort_msg("event %u differs", i);
        }
        ck_assert_int_eq(batch_read(reader, &event, &error), 0);
        free(value);
    }
    buffer_free(&bytes);
    batch_reader_free(reader);
    batch_writer_free(writer);
}

START_TEST(both_formats_give_back_exactly_what_was_written)
{
    for (enum batch_format format = BATCH_RECORDS; format <= BATCH_PACKED; format++) {
        check_round_trip(format, 0, 1);
        check_round_trip(format, 3000, 5);
        check_round_trip(format, 12000, 100000); /* more names than a packed block has slots */
    }
}
END_TEST

/* A point, and two repeats of it, whose field `n` is the time. */
static void write_bundle(struct batch_writer *writer, int64_t time)
{
    struct packed_writer *bundle = packed_writer_new(true);
    struct buffer fields = {0};
    int64_t times[] = {time + 1, time + 2, time};

    fields_add_int(&fields, TEXT("n"), time);
    packed_write(bundle, &(struct event){{.time = time}, TEXT("p"), buffer_text(&fields)});
    struct repeated_points repeats = {3, 1, times, (const char *)times, sizeof *times};
    ck_assert_uint_eq(packed_write_repeats(bundle, &repeats, 1000), 2);
    batch_write_bundle(writer, packed_bundle(bundle));
    packed_writer_free(bundle);
    buffer_free(&fields);
}

START_TEST(a_bundle_may_be_read_or_passed_over)
{
    static const char *const expected[] = {"5 10 11 12 20 21 22 25 30 31 32 ",
                                           "5 [10,12] [20,22] 25 [30,32] "};
    struct batch_writer *writer = batch_writer_new(BATCH_PACKED, WEAVE_DEFAULT_DOMAIN);
    struct batch_reader *reader = batch_reader_new();
    struct batch_header read;
    struct event_bundle bundle;
    struct event event;
    struct field n;
    struct error error;

    for (int64_t time = 10; time <= 30; time += 10) {
        if (time != 20)
            batch_write(writer, &(struct event){{.time = time - 5}, TEXT("p"), {0}}, false);
        write_bundle(writer, time);
    }
    pmValueBlock *value = batch_finish(writer, &header);
    for (int round = 0; round < 3; round++) {
        struct buffer seen = {0};
        ck_assert(batch_open(reader, value, &read, &error));
        if (round == 2)
            batch_skip_fields(reader);
        for (int got = 1; got;) {
            for (; round == 1 && batch_peek_bundle(reader, &bundle); batch_skip_bundle(reader))
                buffer_format(&seen, "[%d,%d] ", (int)bundle.start, (int)bundle.end);
            ck_assert_int_ge(got = batch_read(reader, &event, &error), 0);
            if (got)
                buffer_format(&seen, "%d ",
                              (int)(fields_find(event.fields, TEXT("n"), &n)
                                        ? 2 * n.integer - event.head.time
                                        : event.head.time));
        }
        ck_assert_str_eq(buffer_string(&seen), expected[round % 2]);
        buffer_free(&seen);
    }
    free(value);
    batch_reader_free(reader);
    batch_writer_free(writer);
}
END_TEST

START_TEST(libpcp_unpacks_the_records_with_id_and_parent_in_place)
{
    struct batch_writer *writer = batch_writer_new(BATCH_RECORDS, 123);
    struct event span = {{.type = EVENT_SPAN,
                          .time = 5 * SECOND + 7,
                          .duration = 10,
                          .id = 1,
                          .parent = 2,
                          .uid = UID_UNKNOWN},
                         TEXT("sleep"),
                         {0}};
    pmHighResResult **records;

    batch_write(writer, &span, true);
    pmValueSet set = {
        .numval = 1, .valfmt = PM_VAL_DPTR, .vlist[0].value.pval = batch_finish(writer, &header)};
    const pmHighResEventArray *array = (const pmHighResEventArray *)set.vlist[0].value.pval;
    ck_assert_int_eq(array->ea_nrecords, 2);
    ck_assert_int_eq(pmUnpackHighResEventRecords(&set, 0, &records), 2);
    /* libpcp puts the flags first, as a parameter of its own. */
    pmValueSet *const *parameters = records[1]->vset;
    ck_assert_int_eq(records[1]->timestamp.tv_nsec, 17);
    ck_assert_uint_eq(parameters[1]->pmid, catalog_pmid(METRIC_PARAM_ID, 123));
    ck_assert_uint_eq(parameters[2]->pmid, catalog_pmid(METRIC_PARAM_PARENT, 123));
    ck_assert_int_eq(parameters[0]->vlist[0].value.lval,
                     PM_EVENT_FLAG_END | PM_EVENT_FLAG_ID | PM_EVENT_FLAG_PARENT);
    pmFreeHighResEventResult(records);
    free(set.vlist[0].value.pval);
    batch_writer_free(writer);
}
END_TEST

START_TEST(a_batch_cut_anywhere_is_reported_as_damaged)
{
    struct batch_reader *reader = batch_reader_new();
    struct batch_header read;
    struct event event;
    struct error error;

    for (enum batch_format format = BATCH_RECORDS; format <= BATCH_PACKED; format++) {
        struct batch_writer *writer = batch_writer_new(format, WEAVE_DEFAULT_DOMAIN);
        if (format == BATCH_PACKED)
            write_bundle(writer, 10);
        pmValueBlock *value = write_batch(writer, 20, 3);
        while (--value->vlen > PM_VAL_HDR_SIZE + 5) {
            int status = batch_open(reader, value, &read, &error) ? 1 : -1;
            while (status == 1)
                status = batch_read(reader, &event, &error);
            if (status != -1 || !strstr(error.message, "damaged"))
                ck_abort_msg("no damage found at %u bytes", value->vlen);
        }
        free(value);
        batch_writer_free(writer);
    }
    batch_reader_free(reader);
}
END_TEST

START_TEST(a_later_format_is_refused_by_its_version)
{
    static const size_t version_at[] = {[BATCH_RECORDS] = 40, [BATCH_PACKED] = 8};
    struct batch_reader *reader = batch_reader_new();
    struct batch_header read;
    struct error error;

    for (enum batch_format format = BATCH_RECORDS; format <= BATCH_PACKED; format++) {
        struct batch_writer *writer = batch_writer_new(format, WEAVE_DEFAULT_DOMAIN);
        pmValueBlock *value = write_batch(writer, 1, 1);
        ((char *)value)[version_at[format]] = 100;
        ck_assert(!batch_open(reader, value, &read, &error));
        ck_assert_ptr_nonnull(strstr(error.message, "upgrade Weave"));
        free(value);
        batch_writer_free(writer);
    }
    batch_reader_free(reader);
}
END_TEST

UNIT_SUITE("batch", both_formats_give_back_exactly_what_was_written,
           a_bundle_may_be_read_or_passed_over,
           libpcp_unpacks_the_records_with_id_and_parent_in_place,
           a_batch_cut_anywhere_is_reported_as_damaged, a_later_format_is_refused_by_its_version)
