/* The side wrapper's fields: whatever is written, and wherever it is cut, the agent can read them.
 */
#include "metrics/event/json.h"
#include "pmda/libweave/preload/side/object.h"
#include "qa/fuzz/fuzz.h"

#include <stdlib.h>

/* Each of the first bytes chooses a value, which is made of the bytes that follow it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *bytes = memcpy(must_calloc(size + 32, 1), data, size);
    struct object_writer out;
    struct buffer fields = {0};

    object_begin(&out);
    for (size_t i = 0; i < min_size(size, 250) && !out.is_cut; i++) {
        unsigned kind = data[i] % 6, detail = data[i] / 6;
        struct wide_integer number = wide_load(bytes + i + 1, 1 << detail % 5, false);

        if (kind == 0 && out.depth > 1) {
            object_close(&out);
            continue;
        }
        if (out.closers[out.depth - 1] == '}')
            object_key(&out, bytes + size - min_size(size, detail));
        if (kind <= 1)
            object_open(&out, detail % 2 ? '{' : '[');
        else if (kind == 2)
            object_integer(&out, number, detail % 2);
        else if (kind == 3)
            object_float(&out, number, 2 << detail % 4);
        else
            object_text(&out, (struct unit_text){bytes + i + 1, 1 << detail % 3, kind == 4});
    }
    object_finish(&out);
    if (!json_to_fields((struct text){out.data, out.length}, &fields))
        abort();
    object_release(&out);
    buffer_free(&fields);
    free(bytes);
    return 0;
}
