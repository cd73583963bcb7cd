#include "pmda/libweave/api/sites.h"

#include "metrics/util/glob.h"
#include "pmda/libweave/api/table.h"
#include "pmda/libweave/writer.h"

#include <errno.h>
#include <stdlib.h>

/* Modes for markers that have no entry in a table. */
static const char off = MARKER_OFF, on = MARKER_ON, unbound = MARKER_UNBOUND;

/* All under process_lock(). */
static struct weave_module_ *modules;
static struct weave_site_ *bound_sites;
static struct marker_probe *probes;
static uint32_t sites_numbered;

static void list_markers(const struct weave_module_ *module)
{
    for (const char *name = module->names; name < module->names_end; name += strlen(name) + 1)
        if (*name)
            marker_table_find(name);
}

void sites_unbind(void)
{
    for (struct weave_site_ *site = bound_sites; site; site = site->next)
        SHARED_STORE(site->mode, &unbound);
}

/* After a fork, or a move to another ring. */
static void start_afresh(void)
{
    sites_unbind();
    marker_table_open();
    for (const struct weave_module_ *module = modules; module; module = module->next)
        list_markers(module);
}

void sites_lock(struct critical *section)
{
    SHARED_STORE(process.on_change, start_afresh);
    process_lock(section);
}

/* A child is listed at once, since it may never hit a marker that is on. */
static void after_fork(void)
{
    struct critical section;
    if (!process.on_change || thread_is_critical)
        return;
    process.is_forking = !thread_writers[0].busy && !thread_writers[1].busy;
    process_lock(&section);
    process.is_forking = false;
    process_unlock(&section);
}

__attribute__((constructor(102))) static void list_children(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}

void weave_load_(struct weave_module_ *module, const char *names, const char *end)
{
    if (names == end || module->users++)
        return;
    struct critical section;
    sites_lock(&section);
    process_read_rules();
    process_refresh(false);
    *module = (struct weave_module_){names, end, modules, 1};
    modules = module;
    list_markers(module);
    process_unlock(&section);
}

void weave_unload_(struct weave_module_ *module)
{
    if (module->users == 0 || --module->users)
        return;
    struct critical section;
    process_lock(&section);
    struct weave_module_ **link = &modules;
    while (*link != module)
        link = &(*link)->next;
    *link = module->next;
    module->names = NULL;
    for (struct weave_site_ **site = &bound_sites; *site;) {
        if ((*site)->module == module)
            *site = (*site)->next;
        else
            site = &(*site)->next;
    }
    process_unlock(&section);
}

static const struct marker_probe *find_probe(const char *name)
{
    for (const struct marker_probe *probe = probes; probe; probe = probe->next)
        if (glob_match(text_of(probe->pattern), text_of(name)))
            return probe->function ? probe : NULL;
    return NULL;
}

/* Without a table there is nowhere to count, but the agent counts what is recorded too. */
static const char *find_mode(const char *name)
{
    if (!process.has_directory || confinement == CONFINED_TO_NOTHING)
        return &off;
    struct ring_marker *marker = marker_table_find(name);
    if (marker)
        return (const char *)&marker->mode;
    return rules_mode(process_rules(), text_of(name), process.pid) == MARKER_OFF ? &off : &on;
}

static const char *bind_site(struct weave_site_ *site)
{
    struct critical section;
    sites_lock(&section);
    process_refresh(false);
    const char *mode = find_mode(site->name);
    SHARED_STORE(site->probe, find_probe(site->name));
    /* Before its module's constructor, or after its destructor, a site must stay off the list. */
    if (site->module->names) {
        if (!site->number) {
            SHARED_STORE(site->number, ++sites_numbered);
            site->next = bound_sites;
            SHARED_STORE(bound_sites, site);
        }
        SHARED_STORE(site->mode, mode);
    }
    process_unlock(&section);
    return mode;
}

int weave_admit_(struct weave_site_ *site)
{
    if (thread_is_critical)
        return SHARED_LOAD(confinement) == CONFINED_TO_MEMORY; /* a handler's, to be counted */
    const char *mode = SHARED_LOAD(site->mode);
    if (SHARED_LOAD(*mode) == unbound)
        mode = bind_site(site);
    char value = SHARED_LOAD(*mode);
    if (value == MARKER_COUNT)
        marker_table_count_hit((void *)(mode - offsetof(struct ring_marker, mode)));
    return value == MARKER_ON;
}

/* A thread may still be calling an old probe, so a new one only goes in front of it. */
int weave_set_probe(const char *pattern, weave_probe *function, void *data)
{
    int saved_errno = errno;
    size_t size = strlen(pattern) + 1;
    struct marker_probe *probe = malloc(sizeof *probe + size);
    if (!probe)
        return -1;
    *probe = (struct marker_probe){.function = function, .data = data};
    memcpy(probe->pattern, pattern, size);
    errno = saved_errno;

    struct critical section;
    process_lock(&section);
    probe->next = probes;
    probes = probe;
    sites_unbind();
    process_unlock(&section);
    return 0;
}
