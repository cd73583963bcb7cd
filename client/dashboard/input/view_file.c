#include "client/dashboard/input/view_file.h"

#include "client/base/files.h"
#include "client/dashboard/pane/panes.h"
#include "metrics/util/format.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_VERSION "2"

enum {
    FILE_SIZE_MAX = 4 * MEBIBYTE
};

static void add_unless_empty(struct buffer *text, const char *key, const char *value)
{
    if (*value)
        config_add_entry(text, key, value);
}

static void add_keys(struct buffer *text, const char *key, const struct table *set)
{
    for (uint32_t id = 0; id < table_limit(set); id++)
        if (table_value(set, id))
            add_unless_empty(text, key, table_key(set, id).data);
}

static void add_range(struct buffer *text, const char *key, struct time_range range)
{
    config_add_entry(text, key,
                     format_short("%s %s", format_exact_time(range.start).text,
                                  format_exact_time(range.end).text)
                         .text);
}

void view_file_add(const struct view_state *view, struct buffer *text)
{
    buffer_format(text, "[view]\nversion = " FORMAT_VERSION "\n");
    for (size_t i = 0; i < view->metrics.count; i++)
        config_add_entry(text, "chart", view->metrics.items[i]);
    if (view->metrics.count == 0)
        config_add_entry(text, "chart", "");
    config_add_entry(text, "charts", chart_mode_names[view->outline.charts]);
    config_add_entry(text, "server", view->server_filter);
    add_unless_empty(text, "filter", view->filter_text);
    add_unless_empty(text, "search", view->search);
    add_unless_empty(text, "group", view->group);
    add_unless_empty(text, "colour", view->palette.field ?: "");
    config_add_entry(text, "sort", lane_order_names[view->outline.order]);
    add_keys(text, "hide", &view->hidden_names);
    add_keys(text, "fold", &view->outline.folded);
    add_keys(text, "pin", &view->outline.pinned);
    config_add_entry(text, "time", view->is_raw ? "raw" : "corrected");
    if (view->speed != 1)
        config_add_entry(text, "speed", format_short("%.17g", view->speed).text);
    config_add_entry(text, "pane", panes[view->pane]->name);
    config_add_entry(text, "pane", pane_size_names[view->pane_size]);
    if (view->motion == MOTION_FOLLOWING && !view->is_fitted)
        config_add_entry(text, "zoom", format_short("%lldns", (long long)view->axis.step).text);
    else if (!view->is_fitted)
        add_range(text, "window", axis_range(&view->axis));
    if (view->mark_b != NO_MARK)
        add_range(text, "marks", view_marked_range(view));
}

static struct config *parse_file(const char *path, struct error *error)
{
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct buffer text = {0};
    struct config *config = NULL;
    ssize_t got = descriptor;

    /* Opened without waiting for a FIFO's writer; one that has a writer is read to its end. */
    if (descriptor >= 0)
        fcntl(descriptor, F_SETFL, 0);
    while (descriptor >= 0 && text.length <= FILE_SIZE_MAX &&
           (got = read(descriptor, buffer_reserve(&text, BUFSIZ), BUFSIZ)) > 0)
        text.length += got;
    if (got < 0)
        error_set(error, "cannot read the view %s: %s", path, strerror(errno));
    else if (got > 0)
        error_set(error, "%s is too large to be a view", path);
    else
        config = config_parse(path, buffer_text(&text), error);
    if (descriptor >= 0)
        close(descriptor);
    buffer_free(&text);
    return config;
}

static bool has_view_section(const struct config *config)
{
    return config->section_count == 1 && !strcmp(config->sections[0].kind, "view");
}

/* A mistyped name must not overwrite a script or an archive. */
static bool may_replace(const char *path, struct error *error)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return true;
    if (!S_ISREG(status.st_mode))
        return error_set(error, "cannot write %s: it is not a plain file", path);
    if (status.st_size == 0)
        return true;

    struct config *old = parse_file(path, error);
    bool was_view = old && has_view_section(old);
    config_free(old);
    return was_view || error_set(error, "%s exists and is not a view; choose another name", path);
}

bool view_file_write(struct view_state *view, const char *path, struct error *error)
{
    if (!may_replace(path, error))
        return false;

    char *temporary = must_format("%s.%d.new", path, (int)getpid());
    int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    struct buffer text = {0};
    view_file_add(view, &text);

    bool is_saved = descriptor >= 0 && descriptor_write(descriptor, buffer_text(&text));
    is_saved =
        descriptor >= 0 && close(descriptor) == 0 && is_saved && rename(temporary, path) == 0;
    if (!is_saved)
        error_set(error, "cannot write %s: %s", path, strerror(errno));
    if (!is_saved && descriptor >= 0)
        unlink(temporary);
    buffer_free(&text);
    free(temporary);
    return is_saved;
}

/* In version 1, `group` was one field, and these names meant the event's own. */
static void migrate_from_1(struct config_section *view)
{
    static const char *const names[] = {"type", "state",    "id",   "parent",
                                        "time", "duration", "bound"};

    for (size_t at = 0; at < view->entry_count; at++) {
        struct config_entry *entry = &view->entries[at];
        const char *old = entry->value;
        if (strcmp(entry->key, "group") != 0)
            continue;
        if (strchr(old, ','))
            entry->value = must_format("fields.\"%s\"", old + (strncmp(old, "fields.", 7) ? 0 : 7));
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (!strcmp(old, names[i]))
                entry->value = must_format("fields.%s", old);
        if (entry->value != old)
            free((char *)old);
    }
}

static bool bring_up_to_date(struct config *config, const char *path, struct error *error)
{
    if (!has_view_section(config))
        return error_set(error, "%s is not a view: it must have one section, [view]", path);

    const struct config_entry *version = config_find(&config->sections[0], "version");
    if (!version || !strcmp(version->value, "1"))
        migrate_from_1(&config->sections[0]);
    else if (strcmp(version->value, FORMAT_VERSION) != 0)
        return config_entry_error(version, error,
                                  "this release reads versions up to " FORMAT_VERSION);
    return true;
}

struct config *view_file_read(const char *path, struct error *error)
{
    struct config *config = parse_file(path, error);

    if (config && !bring_up_to_date(config, path, error)) {
        config_free(config);
        return NULL;
    }
    return config;
}
