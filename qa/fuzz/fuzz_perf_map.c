/* A perf map: only whole lines are taken, and an address finds only a range that holds it. */
#include "pmda/source/process/stacks/perf_map.h"
#include "qa/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct code_ranges functions = {0};
    size_t taken = perf_map_parse(&functions, (struct text){(const char *)data, size});

    if (taken > size || (taken > 0 && data[taken - 1] != '\n') ||
        (taken < size && memchr(data + taken, '\n', size - taken)))
        abort();
    for (uint64_t address = -16; address != 0x200; address++) {
        const struct code_range *range = code_ranges_find(&functions, address);
        if (range && (address < range->start || address >= range->end || strchr(range->name, '\n')))
            abort();
    }
    code_ranges_clear(&functions);
    return 0;
}
