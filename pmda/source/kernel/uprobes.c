#include "pmda/source/kernel/uprobes.h"

#include "metrics/elf/usdt.h"
#include "metrics/util/glob.h"
#include "pmda/source/kernel/cleanup.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <tracefs.h>
#include <unistd.h>

/* Its sites have a kernel event each, since their arguments may differ in type. */
struct uprobe_event {
    ARRAY_OF(size_t) sites;    /* their numbers */
    char *pattern, *arguments; /* that defined it */
    dev_t device;
    ino_t inode;
};

/* One pattern on its way to the kernel. */
struct definition {
    const char *text;
    struct probe_pattern pattern;
    int descriptor;
    struct stat status;
    struct probe_sites sites;
    size_t asked_count; /* the sites after these are those of prerequisites */
};

void uprobes_init(struct uprobes *uprobes, const char *group)
{
    *uprobes = (struct uprobes){.group = group,
                                .patterns.value_size = sizeof(struct trace_requests),
                                .events.value_size = sizeof(struct uprobe_event)};
}

static struct uprobe_event *find_event(const struct uprobes *uprobes, const char *name)
{
    uint32_t id = table_find(&uprobes->events, text_of(name));

    return id == TABLE_NONE ? NULL : table_value(&uprobes->events, id);
}

static void forget_event(struct uprobes *uprobes, uint32_t id)
{
    struct uprobe_event *event = table_value(&uprobes->events, id);

    free(event->sites.items);
    free(event->pattern);
    free(event->arguments);
    table_remove(&uprobes->events, id);
}

static void add_prerequisite(const struct elf_file *file, struct probe_sites *sites)
{
    const char *needed = NULL;
    struct error absent;

    for (size_t i = 0; i < sites->count && !needed; i++)
        needed = usdt_prerequisite(sites->items[i].event);
    for (size_t i = 0; i < sites->count && needed; i++)
        if (strcmp(sites->items[i].event, needed) == 0)
            needed = NULL;
    if (needed)
        usdt_find(file,
                  &(struct probe_pattern){
                      .provider = "*", .name = strrchr(needed, ':') + 1, .arguments = ""},
                  sites, &absent);
}

static bool find_sites(struct definition *definition, const struct kernel_settings *settings,
                       struct error *error)
{
    const struct probe_pattern *pattern = &definition->pattern;
    struct elf_file file;

    if ((definition->descriptor = probe_open_file(pattern->file, settings->directory, error)) < 0)
        return false;
    fstat(definition->descriptor, &definition->status);
    bool found = elf_file_open(&file, definition->descriptor, error) &&
                 (pattern->provider ? usdt_find(&file, pattern, &definition->sites, error)
                                    : functions_find(&file, pattern, settings->returns,
                                                     &definition->sites, error));
    definition->asked_count = definition->sites.count;
    if (found)
        add_prerequisite(&file, &definition->sites);
    elf_file_close(&file);
    return found;
}

/* The file is named by its descriptor: the kernel's syntax has no room for blanks in a path. */
static bool tell_kernel(const struct uprobes *uprobes, int descriptor,
                        const struct probe_site *site, struct error *error)
{
    struct buffer line = {0};

    buffer_format(&line, "%c:%s/site%zu /proc/self/fd/%d:0x%" PRIx64, site->is_return ? 'r' : 'p',
                  uprobes->group, uprobes->site_count, descriptor, site->offset);
    if (site->semaphore)
        buffer_format(&line, "(0x%" PRIx64 ")", site->semaphore);
    buffer_format(&line, " %s\n", site->arguments);
    bool told = tracefs_instance_file_append(NULL, "uprobe_events", buffer_string(&line)) >= 0;
    if (!told)
        error_set(error, "the kernel refuses %s%s: %s", site->event,
                  errno == EINVAL && *site->arguments ? " or its arguments" : "", strerror(errno));
    buffer_free(&line);
    return told;
}

/* An event that an earlier pattern made serves this one too, unless this gives other arguments. */
static bool add_site(struct uprobes *uprobes, const struct definition *definition,
                     const struct probe_site *site, struct error *error)
{
    const char *arguments = definition->pattern.arguments;
    struct uprobe_event *event = find_event(uprobes, site->event);

    if (event && strcmp(event->pattern, definition->text) != 0) {
        if (event->device != definition->status.st_dev || event->inode != definition->status.st_ino)
            return error_set(error, "the name %s is taken by %s", site->event, event->pattern);
        if (!*arguments || strcmp(arguments, event->arguments) == 0 ||
            site >= definition->sites.items + definition->asked_count)
            return true;
        forget_event(uprobes, table_find(&uprobes->events, text_of(site->event)));
        event = NULL;
    }
    if (!event) {
        event =
            table_value(&uprobes->events, table_add(&uprobes->events, text_of(site->event), NULL));
        *event = (struct uprobe_event){.pattern = must_strdup(definition->text),
                                       .arguments = must_strdup(arguments),
                                       .device = definition->status.st_dev,
                                       .inode = definition->status.st_ino};
    }
    if (!tell_kernel(uprobes, definition->descriptor, site, error))
        return false;
    *ARRAY_PUSH(event->sites) = uprobes->site_count++;
    return true;
}

static bool add_sites(struct uprobes *uprobes, const struct definition *definition,
                      struct error *error)
{
    const struct probe_sites *sites = &definition->sites;
    size_t count = uprobes->site_count, added = 0;

    for (size_t i = 0; i < sites->count; i++)
        count += !find_event(uprobes, sites->items[i].event);
    if (count > PROBE_SITES_MAX)
        return error_set(error, "there may be probes at %d places, entries and returns together",
                         PROBE_SITES_MAX);
    while (added < sites->count && add_site(uprobes, definition, &sites->items[added], error))
        added++;
    /* No event is left with only some of its sites. */
    for (uint32_t id = 0; added < sites->count && id < table_limit(&uprobes->events); id++) {
        const struct uprobe_event *event = table_value(&uprobes->events, id);
        if (event && strcmp(event->pattern, definition->text) == 0)
            forget_event(uprobes, id);
    }
    return added == sites->count;
}

static void request_events(struct trace_requests *requests, const struct definition *definition)
{
    struct buffer glob = {0};

    for (size_t i = 0; i < definition->asked_count; i++) {
        glob.length = 0;
        for (const char *at = definition->sites.items[i].event; *at; at++)
            buffer_format(&glob, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
        requests_add(requests, CONTROL_ENABLE, buffer_text(&glob));
    }
    buffer_free(&glob);
}

const struct trace_requests *uprobes_define(struct uprobes *uprobes,
                                            const struct kernel_settings *settings,
                                            const char *pattern, struct error *error)
{
    struct table *patterns = &uprobes->patterns;
    struct definition definition = {.text = pattern, .descriptor = -1};
    struct trace_requests *requests = NULL;

    if (table_has(patterns, text_of(pattern)))
        return table_value(patterns, table_find(patterns, text_of(pattern)));
    if (probe_pattern_parse(&definition.pattern, pattern, error) &&
        find_sites(&definition, settings, error) && add_sites(uprobes, &definition, error)) {
        requests = table_value(patterns, table_add(patterns, text_of(pattern), NULL));
        request_events(requests, &definition);
        if (!*uprobes->notice.message)
            uprobes->notice = definition.sites.notice;
    } else {
        error_set(error, "%.200s: %s", pattern, error->message);
    }
    if (definition.descriptor >= 0)
        close(definition.descriptor);
    probe_sites_free(&definition.sites);
    free(definition.pattern.text);
    return requests;
}

void uprobes_list(const struct uprobes *uprobes, struct buffer *names)
{
    for (uint32_t id = 0; id < table_limit(&uprobes->events); id++)
        if (table_value(&uprobes->events, id))
            buffer_format(names, "%s\n", table_key(&uprobes->events, id).data);
}

bool uprobes_know(const struct uprobes *uprobes, const char *pattern)
{
    for (uint32_t id = 0; id < table_limit(&uprobes->events); id++)
        if (table_value(&uprobes->events, id) &&
            glob_match(text_of(pattern), table_key(&uprobes->events, id)))
            return true;
    return table_has(&uprobes->patterns, text_of(pattern));
}

char *uprobes_site(const struct uprobes *uprobes, const char *name, size_t index)
{
    const struct uprobe_event *event = find_event(uprobes, name);

    return event && index < event->sites.count
               ? must_format("%s/site%zu", uprobes->group, event->sites.items[index])
               : NULL;
}

void uprobes_remove(struct uprobes *uprobes)
{
    if (uprobes->site_count)
        cleanup_remove_uprobes(uprobes->group);
    for (uint32_t id = 0; id < table_limit(&uprobes->events); id++)
        if (table_value(&uprobes->events, id))
            forget_event(uprobes, id);
    for (uint32_t id = 0; id < table_limit(&uprobes->patterns); id++)
        requests_clear(table_value(&uprobes->patterns, id));
    table_clear(&uprobes->events);
    table_clear(&uprobes->patterns);
}
