/* weave.conf: what is read can be written and read again, and every refusal says where. */
#include "metrics/config/config.h"
#include "pmda/source/log/settings.h"
#include "qa/fuzz/fuzz.h"

#include <stdlib.h>

static void check_refusal(bool accepted, const struct error *error)
{
    if (!accepted && strncmp(error->message, "weave.conf:", strlen("weave.conf:")) != 0)
        abort();
}

static void check_entry(const struct config_entry *entry)
{
    struct error error;
    check_refusal(config_get_size(entry, &(size_t){0}, &error), &error);
    check_refusal(config_get_duration(entry, &(int64_t){0}, &error), &error);
    check_refusal(config_get_pattern(entry, &(const char *){NULL}, &error), &error);

    struct buffer written = {0};
    buffer_add_text(&written, TEXT("[section]\n"));
    config_add_entry(&written, "key", entry->value);
    struct config *again = config_parse("again", buffer_text(&written), &error);
    if (!again || strcmp(again->sections[0].entries[0].value, entry->value) != 0)
        abort();
    config_free(again);
    buffer_free(&written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const keys[] = {"path+", LOG_SHARED_KEYS, LOG_SPLITTING_KEYS, NULL};
    struct error error;
    struct config *config =
        config_parse("weave.conf", (struct text){(const char *)data, size}, &error);
    check_refusal(config != NULL, &error);
    for (size_t i = 0; config && i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];
        struct log_settings settings;
        check_refusal(config_check_keys(section, keys, &error), &error);
        check_refusal(log_settings_read(&settings, config, section, &error), &error);
        log_settings_clear(&settings);
        for (size_t e = 0; e < section->entry_count; e++)
            check_entry(&section->entries[e]);
    }
    config_free(config);
    return 0;
}
