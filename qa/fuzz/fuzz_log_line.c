/* A log's bytes under several settings. */
#include "qa/fuzz/fuzz.h"
#include "qa/fuzz/read_log.h"

static const char settings[] = "[log default]\n"
                               "timezone = CET-1CEST,M3.5.0,M10.5.0/3\n"
                               "[log joined]\n"
                               "join = untimed\n"
                               "format = logfmt\n"
                               "time_format = %d %b %I:%M %p\n"
                               "[log spans]\n"
                               "join = indented\n"
                               "pattern = ^(?<time>\\S+) (?<message>.*)\n"
                               "start_pattern = begin (?<key>\\S+)\n"
                               "end_pattern = end (?<key>\\S+) (?<status>\\S*)\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct log_format formats[3];
    static struct config *config;
    struct error error;
    if (!config) {
        config = config_parse("settings", text_of(settings), &error);
        for (size_t i = 0; i < COUNT_OF(formats); i++)
            if (!log_format_read(&formats[i], config, &config->sections[i], load_any_zone, &error))
                abort();
    }
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        read_log(&formats[i], (struct text){(const char *)data, size});
    return 0;
}
