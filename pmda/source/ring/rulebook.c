#include "pmda/source/ring/rulebook.h"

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

static void add_rule(struct buffer *rules, struct rule rule)
{
    buffer_format(rules, "%s %d %.*s\n", marker_mode_name(rule.mode), rule.pid, (int)rule.length,
                  rule.pattern);
}

static bool read_markers(const struct config_section *section, struct buffer *rules,
                         struct error *error)
{
    static const char *const keys[] = {"enable+", "disable+", "count+", NULL};
    if (!config_check_keys(section, keys, error))
        return false;
    for (size_t i = 0; i < section->entry_count; i++) {
        const struct config_entry *entry = &section->entries[i];
        struct rule rule = {.mode = strcmp(entry->key, "enable") == 0  ? MARKER_ON
                                    : strcmp(entry->key, "count") == 0 ? MARKER_COUNT
                                                                       : MARKER_OFF};
        for (const char *at = entry->value; *(at += strspn(at, " \t\n,")); at += rule.length) {
            rule.pattern = at;
            rule.length = strcspn(at, " \t\n,");
            add_rule(rules, rule);
        }
        if (!rule.pattern)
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

static void recover_stored_rules(struct rulebook *book, int directory)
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
    for (struct rule rule; rest && rules_next(&rest, &rule);)
        add_rule(&book->stored, rule);
}

void rulebook_open(struct rulebook *book, struct finder *finder,
                   const struct ring_settings *settings)
{
    *book = (struct rulebook){.mutex = PTHREAD_MUTEX_INITIALIZER};
    if (finder->directory)
        recover_stored_rules(book, dirfd(finder->directory));
    rulebook_configure(book, settings);
    rulebook_publish(book, finder);
}

void rulebook_close(struct rulebook *book)
{
    buffer_free(&book->stored);
    buffer_free(&book->text);
}

void rulebook_configure(struct rulebook *book, const struct ring_settings *settings)
{
    book->settings = settings;
    pthread_mutex_lock(&book->mutex);
    book->has_changed = true;
    pthread_mutex_unlock(&book->mutex);
}

/* Under the mutex. */
static void replace_stored(struct rulebook *book, struct buffer rules)
{
    book->has_changed |= !text_equal(buffer_text(&book->stored), buffer_text(&rules));
    buffer_free(&book->stored);
    book->stored = rules;
}

static bool supersedes(struct rule later, struct rule earlier)
{
    struct text pattern = {later.pattern, later.length};
    return (later.pid == 0 || later.pid == earlier.pid) &&
           (text_equal(pattern, TEXT("*")) ||
            text_equal(pattern, (struct text){earlier.pattern, earlier.length}));
}

int rulebook_add(struct rulebook *book, const struct control *control, struct error *error)
{
    static const enum marker_mode modes[] = {[CONTROL_ENABLE] = MARKER_ON,
                                             [CONTROL_DISABLE] = MARKER_OFF,
                                             [CONTROL_COUNT] = MARKER_COUNT};
    struct rule added = {modes[control->action], control->pid, control->pattern,
                         strlen(control->pattern)};
    if (strchr(added.pattern, ':'))
        return 0; /* a kernel event */
    if (added.length == 0 || added.length > RING_NAME_MAX || strchr(added.pattern, '\n')) {
        error_set(error, "a marker's pattern is one line of 1 to %d bytes", RING_NAME_MAX);
        return -1;
    }

    struct buffer rules = {0};
    pthread_mutex_lock(&book->mutex);
    const char *rest = buffer_string(&book->stored);
    for (struct rule rule; rules_next(&rest, &rule);)
        if (!supersedes(added, rule))
            add_rule(&rules, rule);
    add_rule(&rules, added);
    bool fits = rules.length <= PART_SIZE_MAX;
    if (fits)
        replace_stored(book, rules);
    pthread_mutex_unlock(&book->mutex);
    if (fits)
        return 1;
    buffer_free(&rules);
    error_set(error,
              "there are too many rules for markers; one for the pattern * replaces them all");
    return -1;
}

void rulebook_prune(struct rulebook *book, bool (*has_markers)(void *context, int32_t pid),
                    void *context)
{
    struct buffer rules = {0};
    pthread_mutex_lock(&book->mutex);
    const char *rest = buffer_string(&book->stored);
    for (struct rule rule; rules_next(&rest, &rule);)
        if (rule.pid == 0 || has_markers(context, rule.pid))
            add_rule(&rules, rule);
    replace_stored(book, rules);
    pthread_mutex_unlock(&book->mutex);
}

static bool compose(struct rulebook *book)
{
    pthread_mutex_lock(&book->mutex);
    bool has_changed = book->has_changed;
    if (has_changed) {
        book->text.length = 0;
        buffer_format(&book->text, RULES_FIRST_LINE "chunks %u\nusers %" PRIu64 "\n%.*s%s%.*s",
                      book->settings->capacity, system_user_namespace(),
                      TEXT_ARGS(buffer_text(&book->settings->rules)), &STORED_HEADING[1],
                      TEXT_ARGS(buffer_text(&book->stored)));
        book->edition++;
        book->has_changed = false;
    }
    pthread_mutex_unlock(&book->mutex);
    return has_changed;
}

static void post_rules(struct rulebook *book)
{
    struct buffer rules = {0};
    const char *rest = buffer_string(&book->text);
    for (struct rule rule; rules_next(&rest, &rule);)
        add_rule(&rules, rule);
    registry_post_string(METRIC_MARKER_RULES, NULL, buffer_string(&rules));
    buffer_free(&rules);
}

/* Anyone may have put something under either name. */
static bool write_file(struct rulebook *book, struct finder *finder)
{
    int directory = dirfd(finder->directory);
    finder_clear_name(finder, NEW_RULES_FILE);
    int fd = openat(directory, NEW_RULES_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    struct stat status;
    bool is_written = write(fd, book->text.data, book->text.length) == (ssize_t)book->text.length &&
                      fchmod(fd, 0644) == 0 && fstat(fd, &status) == 0;
    close(fd);
    if (!is_written || (renameat(directory, NEW_RULES_FILE, directory, RULES_FILE) != 0 &&
                        !(finder_clear_name(finder, RULES_FILE) &&
                          renameat(directory, NEW_RULES_FILE, directory, RULES_FILE) == 0)))
        return false;
    book->inode = status.st_ino;
    return true;
}

/* A file that takes the place of a removed one often gets its inode number too. */
static bool is_as_written(const struct rulebook *book, const struct stat *status)
{
    return status->st_ino == book->inode && status->st_uid == geteuid() &&
           S_ISREG(status->st_mode) && (size_t)status->st_size == book->text.length;
}

void rulebook_publish(struct rulebook *book, struct finder *finder)
{
    if (compose(book)) {
        post_rules(book);
        book->inode = 0;
    }
    struct stat status;
    if (!finder->directory ||
        (fstatat(dirfd(finder->directory), RULES_FILE, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         is_as_written(book, &status)))
        return;
    if (!write_file(book, finder))
        error_set(&finder->problem, "cannot write %s/" RULES_FILE ": %s", finder->path,
                  strerror(errno));
}
