/* An entry of the cache of runs: what is accepted can be listed, and is written back the same. */
#include "client/runs/cache.h"
#include "qa/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct run_list list = {0}, again = {0};
    struct buffer entry = {0};

    if (run_cache_decode((struct text){(const char *)data, size}, &list)) {
        run_list_finish(&list);
        run_cache_encode(&entry, &list);
        if (!run_cache_decode(buffer_text(&entry), &again))
            abort();
        run_list_finish(&again);
        if (again.runs.count != list.runs.count)
            abort();
    }
    run_list_clear(&list);
    run_list_clear(&again);
    buffer_free(&entry);
    return 0;
}
