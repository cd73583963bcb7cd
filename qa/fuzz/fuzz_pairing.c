/* The text of [pair] sections, and then a few events through the rules that it gives. */
#include "metrics/pairing/pairing.h"
#include "metrics/pairing/tasks.h"
#include "qa/fuzz/fuzz.h"

#include <stdlib.h>

static void take(void *context, const struct event *span, bool shown)
{
    (void)context, (void)shown;
    if (span->head.id == 0 || span->head.duration < 0 || span->name.length > EVENT_NAME_MAX)
        abort();
}

static void run(const struct pairing_rules *rules, struct text input)
{
    static const char *const names[] = {"a:in", "a:out", "in", "sched:sched_switch"};
    struct tasks *tasks = tasks_new(NULL, NULL);
    struct pairing *pairing = pairing_new(rules, tasks, &(struct pairing_options){.take = take});
    struct buffer fields = {0};

    for (size_t i = 0; i < min_size(input.length, 64); i++) {
        uint8_t choice = (uint8_t)input.data[input.length - 1 - i];
        fields.length = 0;
        fields_add_int(&fields, TEXT("n"), choice / 4 % 3 - 1);
        fields_add_string(&fields, TEXT("s"), text_after(input, i));
        struct event point = {{.time = (int64_t)i, .tid = choice % 3},
                              text_of(names[choice % COUNT_OF(names)]),
                              buffer_text(&fields)};
        tasks_learn(tasks, &point, 0);
        pairing_add(pairing, &point, 0, EVERY_RULE);
    }
    pairing_finish(pairing, 64, EVERY_RULE);
    pairing_free(pairing);
    tasks_free(tasks);
    buffer_free(&fields);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = {(const char *)data, size};
    struct error error;
    struct config *config = config_parse("f", input, &error);

    if (!config)
        return 0;
    struct pairing_rules *rules = pairing_rules_read(config, &error);
    config_free(config);
    if (rules)
        run(rules, input);
    pairing_rules_free(rules);
    return 0;
}
