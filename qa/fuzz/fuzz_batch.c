/* Event arrays and packed blocks, as an archive or a remote host may give them. Whatever is read
 * must come through both formats again unchanged. */
#include "metrics/batch/batch.h"
#include "metrics/catalog/catalog.h"
#include "qa/fuzz/fuzz.h"

static void check_round_trip(enum batch_format format, const struct event *event)
{
    static struct batch_writer *writers[2];
    static struct batch_reader *reader;
    struct batch_header header = {.stream = 1};
    struct event copy;
    struct error error;

    if (!reader)
        reader = batch_reader_new();
    if (!writers[format])
        writers[format] = batch_writer_new(format, WEAVE_DEFAULT_DOMAIN);
    batch_write(writers[format], event, false);
    pmValueBlock *value = batch_finish(writers[format], &header);
    if (!batch_open(reader, value, &header, &error) || batch_read(reader, &copy, &error) != 1 ||
        copy.head.time != event->head.time || !text_equal(copy.name, event->name))
        abort();
    free(value);
}

static void read_all(int type, struct text prefix, const uint8_t *data, size_t size)
{
    size_t length = PM_VAL_HDR_SIZE + prefix.length + size;
    char *bytes = must_calloc(length > sizeof(pmValueBlock) ? length : sizeof(pmValueBlock), 1);
    pmValueBlock *value = (pmValueBlock *)bytes;
    struct batch_reader *reader = batch_reader_new();
    struct batch_header header;
    struct event event;
    struct error error;

    memcpy(mempcpy(bytes + PM_VAL_HDR_SIZE, prefix.data, prefix.length), data, size);
    value->vtype = type;
    value->vlen = length;
    for (bool open = batch_open(reader, value, &header, &error);
         open && batch_read(reader, &event, &error) == 1;) {
        check_round_trip(BATCH_RECORDS, &event);
        check_round_trip(BATCH_PACKED, &event);
    }
    bool is_open = batch_open(reader, value, &header, &error);
    batch_skip_fields(reader);
    while (is_open && batch_read(reader, &event, &error) == 1)
        if (event.fields.length > 0)
            abort();
    is_open = batch_open(reader, value, &header, &error);
    while (is_open && batch_read(reader, &event, &error) == 1)
        if (batch_peek_bundle(reader, &(struct event_bundle){0}))
            batch_skip_bundle(reader);
    batch_reader_free(reader);
    free(value);
}

/* A leading record that promises more, so that the input need only be records. */
static struct text array_start(void)
{
    static pmValueBlock *value;

    if (!value) {
        struct batch_writer *writer = batch_writer_new(BATCH_RECORDS, WEAVE_DEFAULT_DOMAIN);
        value = batch_finish(writer, &(struct batch_header){.stream = 1});
        memcpy((char *)value + PM_VAL_HDR_SIZE, &(int32_t){100}, sizeof(int32_t));
        batch_writer_free(writer);
    }
    return (struct text){(char *)value + PM_VAL_HDR_SIZE, value->vlen - PM_VAL_HDR_SIZE};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_all(PM_TYPE_HIGHRES_EVENT, TEXT(""), data, size);
    read_all(PM_TYPE_HIGHRES_EVENT, array_start(), data, size);
    read_all(PM_TYPE_AGGREGATE, TEXT("WVPK"), data, size);
    /* Version 1, a header that promises 100 events, and no compression. */
    read_all(PM_TYPE_AGGREGATE, TEXT("WVPK\1\1\1\1\1\0\144\0"), data, size);
    /* The same in version 3, with a bundle of 9 events in 32 bytes. Its first has two numbers. */
    read_all(PM_TYPE_AGGREGATE,
             TEXT("WVPK\3\1\1\1\1\0\144\0\0\0"
                  "\201\40\11\0\0\40"
                  "\0\1p\0\0\0\1a\2\1\1b\1\377"),
             data, size);
    return 0;
}
