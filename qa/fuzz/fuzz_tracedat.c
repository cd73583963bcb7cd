/* The header of a trace.dat, behind the start of each version: its texts must lie in the file. */
#include "client/import/tracedat/header.h"
#include "qa/fuzz/fuzz.h"

static void check_inside(struct text file, struct text part)
{
    if (part.length > 0 &&
        (part.data < file.data || part.data + part.length > file.data + file.length))
        abort();
}

static void check_file(struct text start, const uint8_t *data, size_t size)
{
    char *bytes = must_calloc(start.length + size, 1);
    struct text file = {bytes, start.length + size};

    copy_short(copy_short(bytes, start.data, start.length), data, size);
    struct dat_header header = dat_header_read(file);
    check_inside(file, header.uname);
    for (size_t i = 0; i < header.buffers.count; i++)
        check_inside(file, dat_header_buffer(&header, header.buffers.items[i].name)->clock);
    for (size_t i = 0; i < header.statistics.count; i++)
        check_inside(file, header.statistics.items[i].buffer);
    dat_header_free(&header);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char six[10 + 8 + 2 * 9 + 4 * 4 + 8 + 4 + 10] = {[10] = '6', [64] = 'o', 'p', 't',
                                                                  'i',        'o',        'n', 's'};
    static const char seven[10 + 8 + 2 + 8 + 16] = {[10] = '7', [20] = 28};

    check_file(TEXT(""), data, size);
    check_file((struct text){six, sizeof six}, data, size);
    check_file((struct text){seven, sizeof seven}, data, size);
    return 0;
}
