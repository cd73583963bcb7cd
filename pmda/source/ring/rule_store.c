#include "pmda/source/ring/rule_store.h"

#include "pmda/counters/registry.h"
#include "pmda/ring/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define STORED_HEADING "\nstored\n"
#define NEW_RULES_FILE RULES_FILE ".new"

enum {
    PART_SIZE_MAX = RULES_SIZE_MAX / 2 - 64 /* each of configured and stored */
};

static void add_rule(struct buffer *rules, struct marker_rule rule)
{
    buffer_format(rules, "%s %d %.*s\n", marker_mode_name(rule.mode), rule.pid,
                  TEXT_ARGS(rule.pattern));
}

static bool read_markers(const struct config_section *section, struct buffer *rules,
                         struct error *error)
{
    static const char *const keys[] = {"enable+", "disable+", "count+", NULL};
    if (!config_check_keys(section, keys, error))
        return false;
    for (size_t i = 0; i < section->entry_count; i++) {
        const struct config_entry *entry = &section->entries[i];
        struct marker_rule rule = {.mode = strcmp(entry->key, "enable") == 0  ? MARKER_ON
                                           : strcmp(entry->key, "count") == 0 ? MARKER_COUNT
                                                                              : MARKER_OFF};
        for (const char *at = entry->value; *(at += strspn(at, " \t\n,"));
             at += rule.pattern.length) {
            rule.pattern = (struct text){at, strcspn(at, " \t\n,")};
            add_rule(rules, rule);
        }
        if (!rule.pattern.data)
            return config_entry_error(entry, error, "%s needs a pattern, such as db.*", entry->key);
        if (rules->length > PART_SIZE_MAX)
            return config_entry_error(entry, error, "the patterns of [markers] exceed %d bytes",
                                      PART_SIZE_MAX);
    }
    return true;
}

static bool read_rings(const struct config_section *section, uint32_t *capacity,
                       struct error *error)
{
    static const char *const keys[] = {"size", NULL};
    const struct config_entry *entry = config_find(section, "size");
    size_t size = ring_file_size(*capacity);
    size_t least = ring_file_size(RING_CHUNKS_MIN), most = ring_file_size(RING_CHUNKS_MAX);
    if (!config_check_keys(section, keys, error) || !config_get_size(entry, &size, error))
        return false;
    if (size < least || size > most)
        return config_entry_error(entry, error, "size must be from %zuM to %zuM", least / MEBIBYTE,
                                  most / MEBIBYTE);
    *capacity = (size - RING_HEADER_SIZE) / RING_CHUNK_SIZE;
    return true;
}

struct ring_settings *ring_settings_read(const struct config *config, struct error *error)
{
    struct ring_settings *settings = must_calloc(1, sizeof *settings);
    bool is_good = true;
    settings->capacity = RING_CHUNKS_DEFAULT;
    for (size_t i = 0; i < config->section_count && is_good; i++) {
        const struct config_section *section = &config->sections[i];
        bool is_markers = strcmp(section->kind, "markers") == 0;
        if (!is_markers && strcmp(section->kind, "rings") != 0)
            continue;
        if (section->name[0])
            is_good = config_section_error(section, error, "[%s] takes no name", section->kind);
        else if (is_markers)
            is_good = read_markers(section, &settings->rules, error);
        else
            is_good = read_rings(section, &settings->capacity, error);
    }
    if (is_good)
        return settings;
    ring_settings_free(settings);
    return NULL;
}

void ring_settings_free(struct ring_settings *settings)
{
    buffer_free(&settings->rules);
    free(settings);
}

static void recover_stored_rules(struct rule_store *store, int directory)
{
    char text[RULES_SIZE_MAX] = "";
    struct stat status;
    int fd = openat(directory, RULES_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        status.st_nlink == 1)
        system_read(fd, text, sizeof text);
    close(fd);
    const char *rest = strstr(text, STORED_HEADING);
    for (struct marker_rule rule; rest && rules_next(&rest, &rule);)
        add_rule(&store->stored, rule);
}

void rule_store_open(struct rule_store *store, struct ring_files *files,
                     const struct ring_settings *settings)
{
    *store = (struct rule_store){.mutex = PTHREAD_MUTEX_INITIALIZER};
    if (files->directory)
        recover_stored_rules(store, dirfd(files->directory));
    rule_store_configure(store, settings);
    rule_store_publish(store, files);
}

void rule_store_close(struct rule_store *store)
{
    buffer_free(&store->stored);
    buffer_free(&store->text);
}

void rule_store_configure(struct rule_store *store, const struct ring_settings *settings)
{
    store->settings = settings;
    pthread_mutex_lock(&store->mutex);
    store->has_changed = true;
    pthread_mutex_unlock(&store->mutex);
}

/* Under the mutex. */
static void replace_stored(struct rule_store *store, struct buffer rules)
{
    store->has_changed |= !text_equal(buffer_text(&store->stored), buffer_text(&rules));
    buffer_free(&store->stored);
    store->stored = rules;
}

static bool supersedes(struct marker_rule later, struct marker_rule earlier)
{
    return (later.pid == 0 || later.pid == earlier.pid) &&
           (text_equal(later.pattern, TEXT("*")) || text_equal(later.pattern, earlier.pattern));
}

int rule_store_add(struct rule_store *store, const struct control *control, struct error *error)
{
    static const enum marker_mode modes[] = {[CONTROL_ENABLE] = MARKER_ON,
                                             [CONTROL_DISABLE] = MARKER_OFF,
                                             [CONTROL_COUNT] = MARKER_COUNT};
    struct marker_rule added = {modes[control->action], control->pid, text_of(control->pattern)};
    if (strchr(control->pattern, ':'))
        return 0; /* a kernel event */
    if (added.pattern.length == 0 || added.pattern.length > RING_NAME_MAX ||
        strchr(control->pattern, '\n')) {
        error_set(error, "a marker's pattern is one line of 1 to %d bytes", RING_NAME_MAX);
        return -1;
    }

    struct buffer rules = {0};
    pthread_mutex_lock(&store->mutex);
    const char *rest = buffer_string(&store->stored);
    for (struct marker_rule rule; rules_next(&rest, &rule);)
        if (!supersedes(added, rule))
            add_rule(&rules, rule);
    add_rule(&rules, added);
    bool fits = rules.length <= PART_SIZE_MAX;
    if (fits)
        replace_stored(store, rules);
    pthread_mutex_unlock(&store->mutex);
    if (fits)
        return 1;
    buffer_free(&rules);
    error_set(error,
              "there are too many rules for markers; one for the pattern * replaces them all");
    return -1;
}

void rule_store_prune(struct rule_store *store, bool (*is_alive)(int32_t pid))
{
    struct buffer rules = {0};
    pthread_mutex_lock(&store->mutex);
    const char *rest = buffer_string(&store->stored);
    for (struct marker_rule rule; rules_next(&rest, &rule);)
        if (rule.pid == 0 || is_alive(rule.pid))
            add_rule(&rules, rule);
    replace_stored(store, rules);
    pthread_mutex_unlock(&store->mutex);
}

static bool compose(struct rule_store *store)
{
    pthread_mutex_lock(&store->mutex);
    bool has_changed = store->has_changed;
    if (has_changed) {
        store->text.length = 0;
        buffer_format(&store->text, RULES_FIRST_LINE "chunks %u\nusers %" PRIu64 "\n%.*s%s%.*s",
                      store->settings->capacity, system_user_namespace(),
                      TEXT_ARGS(buffer_text(&store->settings->rules)), &STORED_HEADING[1],
                      TEXT_ARGS(buffer_text(&store->stored)));
        store->edition++;
        store->has_changed = false;
    }
    pthread_mutex_unlock(&store->mutex);
    return has_changed;
}

static void post_rules(struct rule_store *store)
{
    struct buffer rules = {0};
    const char *rest = buffer_string(&store->text);
    for (struct marker_rule rule; rules_next(&rest, &rule);)
        add_rule(&rules, rule);
    registry_post_string(METRIC_MARKER_RULES, NULL, buffer_string(&rules));
    buffer_free(&rules);
}

/* Anyone may have put something under either name. */
static bool write_file(struct rule_store *store, struct ring_files *files)
{
    int directory = dirfd(files->directory);
    ring_files_clear_name(files, NEW_RULES_FILE);
    int fd = openat(directory, NEW_RULES_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    struct stat status;
    bool is_written =
        write(fd, store->text.data, store->text.length) == (ssize_t)store->text.length &&
        fchmod(fd, 0644) == 0 && fstat(fd, &status) == 0;
    close(fd);
    if (!is_written || (renameat(directory, NEW_RULES_FILE, directory, RULES_FILE) != 0 &&
                        !(ring_files_clear_name(files, RULES_FILE) &&
                          renameat(directory, NEW_RULES_FILE, directory, RULES_FILE) == 0)))
        return false;
    store->inode = status.st_ino;
    return true;
}

/* A file that takes the place of a removed one often gets its inode number too. */
static bool is_as_written(const struct rule_store *store, const struct stat *status)
{
    return status->st_ino == store->inode && status->st_uid == geteuid() &&
           S_ISREG(status->st_mode) && (size_t)status->st_size == store->text.length;
}

void rule_store_publish(struct rule_store *store, struct ring_files *files)
{
    if (compose(store)) {
        post_rules(store);
        store->inode = 0;
    }
    struct stat status;
    if (!files->directory ||
        (fstatat(dirfd(files->directory), RULES_FILE, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         is_as_written(store, &status)))
        return;
    if (!write_file(store, files))
        error_set(&files->problem, "cannot write %s/" RULES_FILE ": %s", files->path,
                  strerror(errno));
}
