/* A filter, and after the first newline an event's fields as JSON or its message. */
#include "metrics/filter/filter.h"
#include "metrics/event/json.h"
#include "qa/fuzz/fuzz.h"

#include <stdlib.h>

static void try_filter(struct filter *filter, struct text subject, bool asks_state)
{
    struct buffer fields = {0};
    if (!json_to_fields(subject, &fields))
        fields_add_string(&fields, TEXT("message"), subject);
    struct event event = {
        .head = {.type = EVENT_SPAN, .state = SPAN_RUNNING, .source = SOURCE_LOG, .pid = 7},
        .name = TEXT("app"),
    };
    enum verdict early = filter_test(filter, &event, TEXT("web1"));

    event.head.state = SPAN_DONE;
    event.head.duration = SECOND;
    event.head.has_status = true;
    event.fields = buffer_text(&fields);
    enum verdict final = filter_test(filter, &event, TEXT("web1"));
    if (final == VERDICT_UNKNOWN || (early != VERDICT_UNKNOWN && early != final && !asks_state))
        abort();
    buffer_free(&fields);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *input = text_dup((struct text){(const char *)data, size}), *subject = input;
    struct error error;
    struct filter *filter = filter_compile(strsep(&subject, "\n"), &error);
    if (filter)
        try_filter(filter, text_of(subject ? subject : ""), strstr(input, "state"));
    else if (strncmp(error.message, "column ", strlen("column ")) != 0)
        abort();
    filter_free(filter);
    free(input);
    return 0;
}
