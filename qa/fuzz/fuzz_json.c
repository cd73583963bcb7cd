/* Fields as JSON, and requests as instance names: what reads must read again as the same. */
#include "metrics/event/json.h"
#include "metrics/batch/request.h"
#include "qa/fuzz/fuzz.h"

static void check_json(struct text input)
{
    struct buffer fields = {0}, json = {0}, again = {0};

    if (json_to_fields(input, &fields)) {
        json_add_fields(&json, buffer_text(&fields));
        if (!json_to_fields(buffer_text(&json), &again) ||
            !text_equal(buffer_text(&fields), buffer_text(&again)))
            abort();
    }
    buffer_free(&fields);
    buffer_free(&json);
    buffer_free(&again);
}

static void check_request(struct text input)
{
    char *name = text_dup(input);
    struct request request, again;
    struct error error;

    if (request_parse(name, &request, &error)) {
        char *formatted = request_format(&request);
        if (!request_parse(formatted, &again, &error) || strcmp(request.filter, again.filter) != 0)
            abort();
        free(formatted);
        free(request.filter);
        free(again.filter);
    }
    free(name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_json((struct text){(const char *)data, size});
    check_request((struct text){(const char *)data, size});
    return 0;
}
