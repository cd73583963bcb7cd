#include "pmda/libweave/api/sites.h"

#include "pmda/libweave/api/table.h"
#include "pmda/libweave/writer.h"

#include <errno.h>
#include <stdlib.h>

/* Modes for markers that have no entry in a table. */
static const char off = MARKER_OFF, on = MARKER_ON, unbound = '?';

/* All under process_lock(). */
static struct weave_module_ *modules;
static struct weave_site_ *bound_sites;
static struct probe *probes;
static uint32_t sites_numbered;

static void list_markers(const struct weave_module_ *module, const char *rules)
{
    for (const char *name = module->names; name < module->names_end; name += strlen(name) + 1)
        if (*name)
            marker_table_find(name, rules);
}

static void unbind_sites(void)
{
    for (struct weave_site_ *site = bound_sites; site; site = site->next)
        SHARED_STORE(site->mode, &unbound);
}

/* After a fork, or a move to another ring. */
static void start_afresh(void)
{
    unbind_sites();
    table_close();
    const char *rules = process.pool ? process_read_rules() : NULL;
    for (const struct weave_module_ *module = modules; rules && module; module = module->next)
        list_markers(module, rules);
}

/* A child is listed at once, since it may never hit a marker that is on. */
static void after_fork(void)
{
    struct aside aside;
    process_lock(&aside);
    process_unlock(&aside);
}

__attribute__((constructor(102))) static void list_children(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}

void weave_load_(struct weave_module_ *module, const char *names, const char *end)
{
    if (names == end || module->users++)
        return;
    struct aside aside;
    process_lock(&aside);
    process_open_once();
    *module = (struct weave_module_){names, end, modules, 1};
    modules = module;
    process.on_change = start_afresh;
    if (process.pool)
        list_markers(module, process_read_rules());
    process_unlock(&aside);
}

void weave_unload_(struct weave_module_ *module)
{
    if (module->users == 0 || --module->users)
        return;
    struct aside aside;
    process_lock(&aside);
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
    process_unlock(&aside);
}

static const struct probe *find_probe(const char *name)
{
    for (const struct probe *probe = probes; probe; probe = probe->next)
        if (pattern_matches(probe->pattern, strlen(probe->pattern), name, strlen(name)))
            return probe->function ? probe : NULL;
    return NULL;
}

/* Without a table there is nowhere to count, but the agent counts what is recorded too. */
static const char *find_mode(const char *name)
{
    if (!process.has_directory)
        return &off;
    const char *rules = process_rules();
    struct ring_marker *marker = marker_table_find(name, rules);
    if (marker)
        return (const char *)&marker->mode;
    return rules_mode(rules, name, strlen(name), process.pid) == MARKER_OFF ? &off : &on;
}

static const char *bind_site(struct weave_site_ *site)
{
    struct aside aside;
    process_lock(&aside);
    process_open_once();
    writer_follow_user();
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
    process_unlock(&aside);
    return mode;
}

int weave_admit_(struct weave_site_ *site)
{
    if (thread_is_aside)
        return false;
    const char *mode = SHARED_LOAD(site->mode);
    if (SHARED_LOAD(*mode) == unbound)
        mode = bind_site(site);
    char value = SHARED_LOAD(*mode);
    if (value == MARKER_COUNT) {
        struct ring_marker *marker = (void *)(mode - offsetof(struct ring_marker, mode));
        __atomic_fetch_add(&marker->hits, 1, __ATOMIC_RELAXED);
    }
    return value == MARKER_ON;
}

/* A thread may still be calling an old probe, so a new one only goes in front of it. */
int weave_set_probe(const char *pattern, weave_probe *function, void *data)
{
    int saved_errno = errno;
    size_t size = strlen(pattern) + 1;
    struct probe *probe = malloc(sizeof *probe + size);
    if (!probe)
        return -1;
    *probe = (struct probe){.function = function, .data = data};
    memcpy(probe->pattern, pattern, size);
    errno = saved_errno;

    struct aside aside;
    process_lock(&aside);
    probe->next = probes;
    probes = probe;
    unbind_sites();
    process_unlock(&aside);
    return 0;
}
