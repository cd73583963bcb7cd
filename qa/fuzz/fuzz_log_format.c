/* [format] sections, and after a line of --- a log that is read with them. */
#include "metrics/util/search.h"
#include "qa/fuzz/fuzz.h"
#include "qa/fuzz/read_log.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text bytes = {(const char *)data, size};
    struct text settings = bytes;
    const char *end = text_search(bytes, TEXT("\n---\n"));
    struct log_format format;
    struct error error;
    if (end)
        settings.length = (size_t)(end - bytes.data);
    struct config *config = config_parse("weave.conf", settings, &error);
    if (!config)
        return 0;
    if (log_format_read(&format, config, NULL, load_any_zone, &error))
        read_log(&format, text_after(bytes, settings.length));
    log_format_clear(&format);
    config_free(config);
    return 0;
}
