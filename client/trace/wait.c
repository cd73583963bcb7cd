#include "client/trace/wait.h"

#include <math.h>

#define PREFIX TEXT("wait:")

const char *wait_kind_name(enum wait_kind kind)
{
    static const char *const names[WAIT_KIND_COUNT] = {"waiting", "child",  "disk",    "futex",
                                                       "input",   "lock",   "memory",  "pipe",
                                                       "sleep",   "socket", "starved", "stopped"};

    return names[kind];
}

bool is_wait(const struct store *store, record_ref ref)
{
    const struct store_record *record = store_record(store, ref);

    return record->is_state && record->type == EVENT_SPAN &&
           text_starts_with(store_name(store, ref), PREFIX);
}

struct wait_details wait_details_of(const struct store *store, record_ref ref)
{
    const struct store_record *record = store_record(store, ref);
    struct text fields = store_fields(store, ref);
    struct text why = text_after(store_name(store, ref), PREFIX.length);
    struct field timeout, expired;
    struct wait_details wait = {WAIT_KIND_COUNT - 1,
                                string_field(fields, TEXT("object")),
                                string_field(fields, TEXT("holder")),
                                (int32_t)number_field(fields, TEXT("holder_pid")),
                                1,
                                0,
                                number_field(fields, TEXT("others")) > 0,
                                .has_timeout = fields_find(fields, TEXT("timeout"), &timeout)};

    while (wait.kind != WAITS_UNKNOWN && !text_equal(why, text_of(wait_kind_name(wait.kind))))
        wait.kind--;
    if (fields_find(fields, TEXT("expired"), &expired) && expired.type == FIELD_BOOL) {
        wait.has_expired = expired.boolean;
        wait.was_woken = !expired.boolean;
    }
    /* Java and others sleep in a futex. */
    if (wait.kind == WAITS_FUTEX && wait.has_expired) {
        wait.kind = WAITS_SLEEP;
        wait.object = TEXT("");
    }

    double length = (double)max_i64(record->duration, 1);
    double cpu = (double)number_field(fields, TEXT("cpu_ns")), awake = cpu;
    if (wait.kind != WAITS_STARVED)
        awake += (double)number_field(fields, TEXT("runnable_ns"));
    if (awake > 0 && !record->is_open) {
        wait.share = fmax(0, 1 - awake / length);
        wait.cpu = fmax(0, fmin(cpu / length, 1 - wait.share));
    }
    return wait;
}
