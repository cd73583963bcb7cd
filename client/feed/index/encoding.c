#include "client/feed/index/encoding.h"

#include "metrics/event/outcome.h"

#define BLOCK_SIZE MEBIBYTE

static void put_number(struct buffer *to, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buffer_add_char(to, (char)(number | 0x80));
    buffer_add_char(to, (char)number);
}

static bool take_number(struct text *from, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && from->length > 0; shift += 7) {
        uint8_t byte = (uint8_t)from->data[0];
        *from = text_after(*from, 1);
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

void encode_bytes(struct buffer *to, struct text bytes)
{
    put_number(to, bytes.length);
    buffer_add_text(to, bytes);
}

bool decode_bytes(struct text *from, struct text *bytes)
{
    uint64_t length;

    if (!take_number(from, &length) || length > from->length)
        return false;
    *bytes = (struct text){from->data, length};
    *from = text_after(*from, length);
    return true;
}

void *decode_items(struct text *from, size_t size, size_t *count)
{
    struct text bytes;

    if (!decode_bytes(from, &bytes) || bytes.length % size != 0)
        return NULL;
    *count = bytes.length / size;
    return text_dup(bytes);
}

static void end_block(struct event_packer *packer)
{
    pmValueBlock *block = batch_finish(packer->writer, &(struct batch_header){0});

    encode_bytes(&packer->blocks, (struct text){block->vbuf, block->vlen - PM_VAL_HDR_SIZE});
    free(block);
}

void packer_add(struct event_packer *packer, const struct event *event)
{
    if (!packer->writer)
        packer->writer = batch_writer_new(BATCH_PACKED, 0);
    else if (batch_size(packer->writer) >= BLOCK_SIZE)
        end_block(packer);
    batch_write(packer->writer, event, false);
}

void packer_finish(struct event_packer *packer, struct buffer *to)
{
    if (packer->writer)
        end_block(packer);
    encode_bytes(to, buffer_text(&packer->blocks));
    batch_writer_free(packer->writer);
    buffer_free(&packer->blocks);
    *packer = (struct event_packer){0};
}

static bool read_block(struct batch_reader *reader, struct text bytes,
                       bool (*take)(void *context, const struct event *event), void *context)
{
    pmValueBlock *block = must_calloc(1, sizeof *block + bytes.length);
    struct batch_header header;
    struct event event;
    struct error ignored;
    int got = -1;

    block->vtype = PM_TYPE_AGGREGATE;
    block->vlen = PM_VAL_HDR_SIZE + bytes.length;
    memcpy((char *)block + PM_VAL_HDR_SIZE, bytes.data, bytes.length);
    if (batch_open(reader, block, &header, &ignored))
        while ((got = batch_read(reader, &event, &ignored)) > 0 && take(context, &event)) {
        }
    free(block);
    return got == 0;
}

bool decode_events(struct text *from, bool (*take)(void *context, const struct event *event),
                   void *context)
{
    struct batch_reader *reader = batch_reader_new();
    struct text blocks, block;
    bool ok = decode_bytes(from, &blocks);

    while (ok && blocks.length > 0)
        ok = decode_bytes(&blocks, &block) && read_block(reader, block, take, context);
    batch_reader_free(reader);
    return ok;
}

/* The sums of each fold, as their excess over its longest event; and then those events. */
void encode_folds(struct buffer *to, const struct folder *folder)
{
    struct event_packer events = {0};
    struct buffer numbers = {0};

    for (size_t i = 0; i < folder_count(folder); i++) {
        struct fold fold = folder_get(folder, i);
        struct fold_sums own = fold_sums_of(&fold.longest);
        packer_add(&events, &fold.longest);
        put_number(&numbers, (fold.sums.count - 1) << 2 | fold.sums.mixture);
        if (fold.sums.count == 1)
            continue;
        put_number(&numbers, wrapping_sub(own.extent.start, fold.sums.extent.start));
        put_number(&numbers, wrapping_sub(fold.sums.extent.end, own.extent.end));
        put_number(&numbers, wrapping_sub(fold.sums.busy, own.busy));
    }
    encode_bytes(to, buffer_text(&numbers));
    packer_finish(&events, to);
    buffer_free(&numbers);
}

struct fold_reading {
    struct text numbers;
    void (*take)(void *context, const struct fold *fold);
    void *context;
};

static bool take_fold(void *context, const struct event *event)
{
    struct fold_reading *reading = context;
    struct fold fold = {fold_sums_of(event), *event};
    uint64_t first, before = 0, after = 0, busy = 0;

    if (!take_number(&reading->numbers, &first) || (first & 3) > MIXED_THREADS ||
        (first >> 2 &&
         !(take_number(&reading->numbers, &before) && take_number(&reading->numbers, &after) &&
           take_number(&reading->numbers, &busy))))
        return false;
    fold.sums.count += first >> 2;
    fold.sums.mixture = first & 3;
    if (__builtin_sub_overflow(fold.sums.extent.start, before, &fold.sums.extent.start) ||
        __builtin_add_overflow(fold.sums.extent.end, after, &fold.sums.extent.end) ||
        __builtin_add_overflow(fold.sums.busy, busy, &fold.sums.busy))
        return false;
    reading->take(reading->context, &fold);
    return true;
}

bool decode_folds(struct text from, void (*take)(void *context, const struct fold *fold),
                  void *context)
{
    struct fold_reading reading = {.take = take, .context = context};

    return decode_bytes(&from, &reading.numbers) && decode_events(&from, take_fold, &reading);
}
