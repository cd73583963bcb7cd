#include "pmda/clock/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define INTERVAL_DEFAULT (500 * MILLISECOND)
#define INTERVAL_MIN (100 * MILLISECOND)
#define INTERVAL_MAX (4 * SECOND)
#define SIMULATED_OFFSET_MAX (SECOND * 86400 * 3650)
/* Two hosts that drift apart at this rate each are still within CLOCK_RATE_LIMIT. */
#define SIMULATED_PPM_MAX 900

enum {
    SECRET_MAX = 4096,
    SECRET_WEAK = 16
};

static bool read_listener(const struct config_entry *entry, struct clock_settings *settings,
                          struct error *error)
{
    struct endpoint *endpoint = &settings->listeners[settings->listener_count];
    struct address address;

    if (settings->listener_count == LISTENERS_MAX)
        return config_entry_error(entry, error, "at most %d addresses can listen", LISTENERS_MAX);
    if (!endpoint_parse(entry->value, endpoint, error))
        return config_entry_error(entry, error, "listen: %s", error->message);
    if (strcmp(endpoint->host, "localhost") == 0)
        snprintf(endpoint->host, sizeof endpoint->host, "127.0.0.1");
    if (!strchr(endpoint->host, '.') && !strchr(endpoint->host, ':'))
        endpoint->host[0] = '\0';
    if (!strchr(endpoint->host, '%') && !endpoint_address(endpoint, &address))
        return config_entry_error(entry, error,
                                  "listen: '%s' is not an address in numbers, such as "
                                  "192.0.2.1:44330, 0.0.0.0 or [::]",
                                  entry->value);
    settings->listener_count++;
    return true;
}

static bool read_peer(const struct config_entry *entry, struct clock_settings *settings,
                      struct error *error)
{
    struct node_settings *node = &settings->node;

    if (node->peer_count == NODE_PEERS_MAX)
        return config_entry_error(entry, error, "there can be at most %d peers", NODE_PEERS_MAX);
    if (!endpoint_parse(entry->value, &settings->peers[node->peer_count], error))
        return config_entry_error(entry, error, "peer: %s", error->message);
    for (size_t i = 0; i < node->peer_count; i++) {
        if (strcmp(node->peers[i], entry->value) == 0)
            return config_entry_error(entry, error, "peer %s is given twice", entry->value);
    }
    node->peers[node->peer_count++] = must_strdup(entry->value);
    return true;
}

/* One word of `simulate`: a drift in ppm or an offset in time, with or without a sign. */
static bool read_simulated(const struct config_entry *entry, const char *word,
                           struct simulation *simulation, struct error *error)
{
    struct config_entry size = *entry;
    char *unit;
    double number = strtod(word, &unit);

    if (unit != word && strcmp(unit, "ppm") == 0) {
        simulation->rate = number * PPM;
        return fabs(number) <= SIMULATED_PPM_MAX ||
               config_entry_error(entry, error, "simulate: the drift can be at most %dppm",
                                  SIMULATED_PPM_MAX);
    }
    size.value = word + (word[0] == '+' || word[0] == '-');
    if (!config_get_duration(&size, &simulation->offset, error))
        return config_entry_error(entry, error,
                                  "simulate: '%s' is neither an offset such as +2.5s nor a drift "
                                  "such as -50ppm",
                                  word);
    if (simulation->offset > SIMULATED_OFFSET_MAX)
        return config_entry_error(entry, error, "simulate: the offset can be at most ten years");
    if (word[0] == '-')
        simulation->offset = -simulation->offset;
    return true;
}

static bool read_simulation(const struct config_entry *entry, struct simulation *simulation,
                            struct error *error)
{
    if (!entry)
        return true;
    char *words = must_strdup(entry->value), *rest = NULL;
    bool ok = true;
    int given[2] = {0};

    for (char *word = strtok_r(words, " \t", &rest); ok && word;
         word = strtok_r(NULL, " \t", &rest))
        ok = given[strstr(word, "ppm") != NULL]++ == 0
                 ? read_simulated(entry, word, simulation, error)
                 : config_entry_error(entry, error, "simulate takes one offset and one drift");
    free(words);
    return ok;
}

/* Returns the length, or -1 with `error`. */
static ssize_t read_secret(const char *path, char secret[SECRET_MAX + 1], mode_t *mode,
                           struct error *error)
{
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    ssize_t length = -1;

    if (descriptor < 0 || fstat(descriptor, &status) < 0)
        error_set(error, "%s", strerror(errno));
    else if (!S_ISREG(status.st_mode))
        error_set(error, "not a regular file");
    else if ((length = read(descriptor, secret, SECRET_MAX + 1)) < 0)
        error_set(error, "cannot be read: %s", strerror(errno));
    else
        *mode = status.st_mode;
    if (descriptor >= 0)
        close(descriptor);
    if (length != 0 && length <= SECRET_MAX)
        return length;
    error_set(error, "it must hold from 1 to %d bytes; take 32 from /dev/urandom", SECRET_MAX);
    return -1;
}

/* A relative path starts where the configuration file is, and not where a link to it is. */
static char *path_of(const struct config_entry *entry)
{
    char resolved[PATH_MAX];
    const char *file = realpath(entry->file, resolved) ? resolved : entry->file;
    const char *slash = strrchr(file, '/');

    if (entry->value[0] == '/' || !slash)
        return must_strdup(entry->value);
    return must_format("%.*s/%s", (int)(slash - file), file, entry->value);
}

static bool read_key(const struct config_entry *entry, struct clock_settings *settings,
                     struct error *error)
{
    char secret[SECRET_MAX + 1], *path = path_of(entry);
    mode_t mode = 0;
    ssize_t length = read_secret(path, secret, &mode, error);

    if (length < 0)
        config_entry_error(entry, error, "key %s: %s", path, error->message);
    else
        settings->node.key = probe_key_derive((struct text){secret, (size_t)length});
    if (mode & S_IROTH)
        error_set(&settings->warning, "every user can read the key %s", path);
    else if (length < SECRET_WEAK)
        error_set(&settings->warning, "the key %s is short enough to be guessed", path);
    sodium_memzero(secret, sizeof secret);
    free(path);
    return length >= 0;
}

static bool read_interval(const struct config_entry *entry, int64_t *interval, struct error *error)
{
    if (!config_get_duration(entry, interval, error))
        return false;
    return (*interval >= INTERVAL_MIN && *interval <= INTERVAL_MAX) ||
           config_entry_error(entry, error, "interval must be from 100ms to 4s");
}

static bool read_section(const struct config_section *section, struct clock_settings *settings,
                         struct error *error)
{
    static const char *const keys[] = {"listen+",  "peer+",    "reference", "key",
                                       "interval", "simulate", NULL};
    const struct config_entry *key = config_find(section, "key");

    if (section->name[0])
        return config_section_error(section, error, "[clock] takes no name");
    if (!config_check_keys(section, keys, error) ||
        !config_get_bool(config_find(section, "reference"), &settings->node.is_reference, error) ||
        !read_interval(config_find(section, "interval"), &settings->node.interval, error) ||
        !read_simulation(config_find(section, "simulate"), &settings->simulation, error))
        return false;
    for (size_t i = 0; i < section->entry_count; i++) {
        const struct config_entry *entry = &section->entries[i];

        if ((strcmp(entry->key, "listen") == 0 && !read_listener(entry, settings, error)) ||
            (strcmp(entry->key, "peer") == 0 && !read_peer(entry, settings, error)))
            return false;
    }
    if (!key && (settings->listener_count || settings->node.peer_count))
        return config_section_error(section, error,
                                    "[clock] needs key = FILE to listen or to probe: a file of "
                                    "secret bytes, the same on every host");
    return !key || read_key(key, settings, error);
}

struct clock_settings *clock_settings_read(const struct config *config, struct error *error)
{
    if (sodium_init() < 0) {
        error_set(error, "libsodium cannot start");
        return NULL;
    }
    struct clock_settings *settings = must_calloc(1, sizeof *settings);

    settings->node.interval = INTERVAL_DEFAULT;
    for (size_t i = 0; i < config->section_count; i++) {
        const struct config_section *section = &config->sections[i];

        if (strcmp(section->kind, "clock") == 0 && !read_section(section, settings, error)) {
            clock_settings_free(settings);
            return NULL;
        }
    }
    return settings;
}

void clock_settings_free(struct clock_settings *settings)
{
    for (size_t i = 0; i < settings->node.peer_count; i++)
        free(settings->node.peers[i]);
    sodium_memzero(&settings->node.key, sizeof settings->node.key);
    free(settings);
}
