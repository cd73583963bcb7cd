/* A pcap or pcapng file. The input is either all of it, or the bodies of well-framed blocks. */
#include "client/import/packet/file.h"
#include "qa/fuzz/as_file.h"
#include "qa/fuzz/fuzz.h"

static void read_all(struct text bytes)
{
    struct error error;
    struct input *input = input_open(as_file(bytes).text, &error);
    struct capture_file *file = capture_file_new(input);
    struct capture_record record;

    while (capture_file_next(file, &record, &error) > 0)
        if (record.dropped < 0 || record.bytes.length > bytes.length ||
            (record.bytes.length > 0 &&
             !memmem(bytes.data, bytes.length, record.bytes.data, record.bytes.length)))
            abort();
    capture_file_free(file);
    input_close(input);
}

static void add_block(struct buffer *file, uint32_t type, const void *body, size_t size)
{
    const uint32_t frame[] = {type, size + 12};

    buffer_add(file, frame, sizeof frame);
    buffer_add(file, body, size);
    buffer_add(file, &frame[1], sizeof *frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer framed = {0};

    read_all((struct text){(const char *)data, size});
    add_block(&framed, 0x0a0d0d0a, &(uint32_t){0x1a2b3c4d}, sizeof(uint32_t));
    for (size_t length; size >= 2; data += 2 + length, size -= 2 + length)
        add_block(&framed, data[0] % 8, data + 2, length = min_size(data[1], size - 2));
    read_all(buffer_text(&framed));
    buffer_free(&framed);
    return 0;
}
