#include "pmda/source/kernel/uprobes.h"

#include "metrics/elf/usdt.h"
#include "metrics/util/glob.h"
#include "pmda/source/kernel/cleanup.h"
#include "pmda/source/kernel/plan.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <tracefs.h>
#include <unistd.h>

#define SITE_PREFIX "site"

/* Its sites have a kernel event each, since their arguments may differ in type. */
struct uprobe_event {
    ARRAY_OF(size_t) sites;    /* their numbers */
    char *pattern, *arguments; /* that defined it */
    dev_t device;
    ino_t inode;
};

struct uprobe_site {
    char kind;   /* p, or r for a return */
    char *place; /* with its arguments, as the kernel takes them */
    char *shape;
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

/* The kind, and the arguments without how they are fetched: "p n=%di:s64" becomes "p n:s64". */
static char *shape_of(char kind, const char *arguments)
{
    struct buffer shape = {0};

    buffer_add_char(&shape, kind);
    for (const char *at = arguments, *end; *(at += strspn(at, " ")); at = end) {
        end = strchrnul(at, ' ');
        const char *fetch = memchr(at, '=', end - at), *type = memrchr(at, ':', end - at);
        if (!fetch || !type || type < fetch)
            fetch = type = end;
        buffer_format(&shape, " %.*s%.*s", (int)(fetch - at), at, (int)(end - type), type);
    }
    buffer_string(&shape);
    return shape.data;
}

static bool tell_kernel(const struct uprobe_site *site, const char *event, const char *more)
{
    char *line = must_format("%c:%s %s %s\n", site->kind, event, site->place, more);
    bool told = tracefs_instance_file_append(NULL, "uprobe_events", line) >= 0;

    free(line);
    return told;
}

static char *site_event(const struct uprobes *uprobes, size_t number)
{
    return must_format("%s/" SITE_PREFIX "%zu", uprobes->group, number);
}

/* The file is named by its descriptor: the kernel's syntax has no room for blanks in a path. */
static bool define_site(struct uprobes *uprobes, int descriptor, const struct probe_site *site,
                        struct error *error)
{
    char *event = site_event(uprobes, uprobes->sites.count), semaphore[24] = "";
    struct uprobe_site own = {.kind = site->is_return ? 'r' : 'p'};

    if (site->semaphore)
        snprintf(semaphore, sizeof semaphore, "(0x%" PRIx64 ")", site->semaphore);
    own.place = must_format("/proc/self/fd/%d:0x%" PRIx64 "%s %s", descriptor, site->offset,
                            semaphore, site->arguments);
    bool told = tell_kernel(&own, event, "");
    if (told) {
        own.shape = shape_of(own.kind, site->arguments);
        *ARRAY_PUSH(uprobes->sites) = own;
    } else {
        error_set(error, "the kernel refuses %s%s: %s", site->event,
                  errno == EINVAL && *site->arguments ? " or its arguments" : "", strerror(errno));
        free(own.place);
    }
    free(event);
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
    if (!define_site(uprobes, definition->descriptor, site, error))
        return false;
    *ARRAY_PUSH(event->sites) = uprobes->sites.count - 1;
    return true;
}

static bool add_sites(struct uprobes *uprobes, const struct definition *definition,
                      struct error *error)
{
    const struct probe_sites *sites = &definition->sites;
    size_t count = uprobes->sites.count, added = 0;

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
    if (requests)
        *ARRAY_PUSH(uprobes->files) = definition.descriptor;
    else if (definition.descriptor >= 0)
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

    return event && index < event->sites.count ? site_event(uprobes, event->sites.items[index])
                                               : NULL;
}

static const struct uprobe_site *find_site(const struct uprobes *uprobes, const char *event)
{
    const char *rest = after_prefix(event, uprobes->group);

    return rest ? &uprobes->sites.items[strtoul(rest + strlen("/" SITE_PREFIX), NULL, 10)] : NULL;
}

const char *uprobes_shape(const struct uprobes *uprobes, const char *event)
{
    const struct uprobe_site *site = find_site(uprobes, event);

    return site ? site->shape : NULL;
}

char *uprobes_bundle(struct uprobes *uprobes, const char *const *events, size_t count)
{
    char *bundle = must_format("%s/bundle%zu", uprobes->group, uprobes->bundle_count++), index[40];

    for (size_t i = 0; i < count; i++) {
        snprintf(index, sizeof index, "__member=\\%zu:u16", i);
        if (!tell_kernel(find_site(uprobes, events[i]), bundle, index)) {
            free(bundle);
            return NULL;
        }
    }
    return bundle;
}

void uprobes_remove(struct uprobes *uprobes)
{
    if (uprobes->sites.count)
        cleanup_remove_uprobes(uprobes->group);
    for (size_t i = 0; i < uprobes->sites.count; i++) {
        free(uprobes->sites.items[i].place);
        free(uprobes->sites.items[i].shape);
    }
    for (size_t i = 0; i < uprobes->files.count; i++)
        close(uprobes->files.items[i]);
    free(uprobes->sites.items);
    free(uprobes->files.items);
    for (uint32_t id = 0; id < table_limit(&uprobes->events); id++)
        if (table_value(&uprobes->events, id))
            forget_event(uprobes, id);
    for (uint32_t id = 0; id < table_limit(&uprobes->patterns); id++)
        requests_clear(table_value(&uprobes->patterns, id));
    table_clear(&uprobes->events);
    table_clear(&uprobes->patterns);
}
