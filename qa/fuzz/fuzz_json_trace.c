/* OTLP JSON and Chrome's trace JSON. Each reader is given every input. */
#include "client/import/json/loaded.h"
#include "qa/fuzz/fuzz.h"

static void check_dialect(const struct json_dialect *dialect, struct text json)
{
    struct loaded_trace trace = {0};
    struct field field;

    dialect->recognises(json);
    dialect->load(&trace, json);
    if (trace.fault.cause &&
        (trace.fault.at < json.data || trace.fault.at > json.data + json.length))
        abort();
    for (size_t i = 0; i < trace.events.count; i++) {
        struct event event = loaded_event(&trace, &trace.events.items[i]);
        while (fields_next(&event.fields, &field))
            continue;
        if (event.fields.length > 0 || event.head.duration < 0 ||
            trace.events.items[i].host >= trace.hosts.count)
            abort();
    }
    loaded_free(&trace);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_dialect(&chrome_dialect, (struct text){(const char *)data, size});
    check_dialect(&otlp_dialect, (struct text){(const char *)data, size});
    return 0;
}
