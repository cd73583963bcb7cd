/*
 * Makes a marker of each of libside's events. It stands in front of libside's own functions and is
 * no registered tracer: libside damages the first tracer's callback when a second one registers.
 */
#include "pmda/libweave/preload/side/values.h"
#include "pmda/libweave/preload/wrap.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BUCKETS = 1024,
    EVENT_STACK_SIZE = MARKER_STACK_SIZE + 6144,
};

/* One for each name. It is never freed, so a thread may go on while the program exits. */
struct side_marker {
    struct side_marker *next;
    struct weave_module_ module;
    struct weave_site_ site;
    char name[];
};

static struct side_marker *_Atomic markers[BUCKETS];

WRAPPER void *side_events_register(const struct side_description *const *events, uint32_t count);
WRAPPER void side_call(const struct side_state *state, const struct side_list *arguments);
WRAPPER void side_call_variadic(const struct side_state *state, const struct side_list *arguments,
                                const struct side_list *more);
ONLY_AS(side_events_register, "WEAVE_FIRST");
ONLY_AS(side_call, "WEAVE_FIRST");
ONLY_AS(side_call_variadic, "WEAVE_FIRST");

/* Layouts have changed under one version, so all that can be checked is. */
static bool is_recognised(const struct side_description *event)
{
    return event->size == sizeof *event && event->version == 0 &&
           event->label_count == LABEL_COUNT &&
           event->attribute_type_count == ATTRIBUTE_TYPE_COUNT && event->state->version == 0 &&
           event->state->description == event;
}

static struct side_marker *_Atomic *bucket_of(const struct side_description *event)
{
    uint32_t hash = 0;

    for (const char *at = event->name; *at; at++)
        hash = hash * 31 + (uint8_t)*at;
    return &markers[hash % BUCKETS];
}

static struct side_marker *find_marker(const struct side_description *event)
{
    size_t length = strlen(event->provider);
    struct side_marker *marker = *bucket_of(event);

    while (marker &&
           (strncmp(marker->name, event->provider, length) != 0 || marker->name[length] != '.' ||
            strcmp(marker->name + length + 1, event->name) != 0))
        marker = marker->next;
    return marker;
}

static bool add_marker(const struct side_description *event)
{
    size_t size = strlen(event->provider) + strlen(event->name) + sizeof ".";
    struct side_marker *_Atomic *bucket = bucket_of(event), *marker = malloc(sizeof *marker + size);

    if (!marker)
        return false;
    *marker = (struct side_marker){
        .site = {.mode = "?", .name = marker->name, .module = &marker->module}};
    snprintf(marker->name, size, "%s.%s", event->provider, event->name);
    weave_load_(&marker->module, marker->name, marker->name + size);
    while (!atomic_compare_exchange_weak(bucket, &marker->next, marker))
        continue;
    return true;
}

static void enable(const struct side_description *const *events, uint32_t count)
{
    const struct side_description *unknown = NULL;
    uint32_t left_out = 0;

    for (const struct side_description *const *event = events; event < events + count; event++) {
        if (!*event) /* the linker's padding */
            continue;
        if (!is_recognised(*event))
            unknown = *event;
        if (unknown != *event && (find_marker(*event) || add_marker(*event)))
            __atomic_add_fetch(&(*event)->state->enabled, 1, __ATOMIC_RELAXED);
        else
            left_out++;
    }
    if (unknown)
        MARK("side.unrecognised", WEAVE_UINT("events", left_out), WEAVE_UINT("size", unknown->size),
             WEAVE_UINT("version", unknown->version));
    if (left_out)
        weave_lost_(-1);
}

static __attribute__((noinline)) void record(const char *name, const struct side_description *event,
                                             const struct side_list *arguments,
                                             const struct side_list *more)
{
    static const char *const levels[] = {"emergency", "alert",  "critical", "error",
                                         "warning",   "notice", "info",     "debug"};
    struct object_writer out;
    int saved_errno = errno;

    object_begin(&out);
    if (event->level < sizeof levels / sizeof *levels) {
        object_key(&out, "level");
        object_text(&out, (struct unit_text){levels[event->level], 1, false});
    }
    if (side_add_fields(&out, &event->fields, arguments, more)) {
        object_finish(&out);
        struct weave_field field = weave_data_("fields", WEAVE_TYPE_OBJECT, out.data, out.length);
        weave_point_at_(name, 0, &field, 1);
    } else {
        weave_lost_(1);
    }
    object_release(&out);
    errno = saved_errno;
}

/* Returns whether another tracer wants the event. */
static bool take_event(const struct side_state *state, const struct side_list *arguments,
                       const struct side_list *more)
{
    struct side_marker *marker = state->version == 0 && is_recognised(state->description)
                                     ? find_marker(state->description)
                                     : NULL;
    if (!marker)
        return true;
    char mode =
        __atomic_load_n(__atomic_load_n(&marker->site.mode, __ATOMIC_ACQUIRE), __ATOMIC_RELAXED);

    if (mode && may_mark_using(EVENT_STACK_SIZE) && (mode == 1 || weave_admit_(&marker->site)))
        record(marker->name, state->description, arguments, more);
    return __atomic_load_n(&state->enabled, __ATOMIC_RELAXED) != 1;
}

/* These are looked up when events are registered, since an event may come in a signal handler. */

static __typeof__(&side_call) next_call(void)
{
    return NEXT_LOADED(side_call, "libside");
}

static __typeof__(&side_call_variadic) next_variadic_call(void)
{
    return NEXT_LOADED(side_call_variadic, "libside");
}

void *side_events_register(const struct side_description *const *events, uint32_t count)
{
    __typeof__(&side_events_register) next = NEXT_LOADED(side_events_register, "libside");
    int saved_errno = errno;

    if (next_call() && next_variadic_call() && !is_sanitized())
        enable(events, count);
    errno = saved_errno;
    return next ? next(events, count) : NULL;
}

void side_call(const struct side_state *state, const struct side_list *arguments)
{
    if (take_event(state, arguments, NULL) && next_call())
        next_call()(state, arguments);
}

void side_call_variadic(const struct side_state *state, const struct side_list *arguments,
                        const struct side_list *more)
{
    if (take_event(state, arguments, more) && next_variadic_call())
        next_variadic_call()(state, arguments, more);
}
