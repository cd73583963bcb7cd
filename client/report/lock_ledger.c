#include "client/report/lock_ledger.h"

#include "client/base/bisect.h"
#include "metrics/event/attribute.h"

#include <errno.h>

static const char *const mode_names[] = {"NL", "CR", "CW", "PR", "PW", "EX", "unknown"};

const char *lock_mode_name(enum lock_mode mode)
{
    return mode_names[mode];
}

static bool exclude_each_other(enum lock_mode a, enum lock_mode b)
{
    static const bool excludes[MODE_UNKNOWN + 1][MODE_UNKNOWN + 1] = {
        /*           NL CR CW PR PW EX */
        [MODE_CR] = {0, 0, 0, 0, 0, 1}, [MODE_CW] = {0, 0, 0, 1, 1, 1},
        [MODE_PR] = {0, 0, 1, 0, 1, 1}, [MODE_PW] = {0, 0, 1, 1, 1, 1},
        [MODE_EX] = {0, 1, 1, 1, 1, 1},
    };

    return excludes[a][b];
}

static enum lock_mode mode_of(const struct event *event)
{
    enum lock_mode mode = MODE_NL;
    struct field field;

    if (!fields_find(event->fields, TEXT("mode"), &field) || field.type != FIELD_STRING)
        return MODE_UNKNOWN;
    while (mode < MODE_UNKNOWN && !text_equal(field.string, text_of(mode_names[mode])))
        mode++;
    return mode;
}

static int64_t integer_of(const struct event *event, struct text key)
{
    struct field field;

    return fields_find(event->fields, key, &field) && field.type == FIELD_INT ? field.integer : 0;
}

static int64_t bound_of(const struct event *event)
{
    return clock_tag_is_bounded(&event->head.clock) ? event->head.clock.bound : NO_BOUND;
}

static void note_bound(struct lock_ledger *ledger, size_t host, const struct event *event)
{
    while (ledger->bounds.count <= host)
        memset(ARRAY_PUSH(ledger->bounds), 0, sizeof *ledger->bounds.items);
    __auto_type changes = &ledger->bounds.items[host];
    if (changes->count == 0 || ARRAY_LAST(*changes).bound != bound_of(event))
        *ARRAY_PUSH(*changes) = (struct bound_change){event->head.time, bound_of(event)};
}

/* A span's own bound is that of its start, and the clock may be worse by its end. */
static int64_t bound_at_end(const struct lock_ledger *ledger, const struct lock_use *use)
{
    __auto_type changes = &ledger->bounds.items[use->host];
    size_t count = COUNT_LEADING(changes->count, i, changes->items[i].time <= use->end);
    int64_t later = changes->items[count - (count > 0)].bound;

    return use->bound == NO_BOUND || later == NO_BOUND ? NO_BOUND : max_i64(use->bound, later);
}

/* `model` has all of a new resource but its name. */
static struct lock_resource *resource_for(struct lock_ledger *ledger, struct lock_resource model,
                                          const struct field *name)
{
    const int64_t scope[] = {model.is_dlm, model.lockspace, (int64_t)model.host, model.pid};
    struct buffer *key = &ledger->key;
    bool is_new;

    key->length = 0;
    buffer_add(key, scope, sizeof scope);
    if (name->type == FIELD_STRING)
        buffer_add_printable(key, name->string);
    else
        buffer_add_value(key, name);
    ledger->table.value_size = sizeof model;
    struct lock_resource *resource =
        table_value(&ledger->table, table_add(&ledger->table, buffer_text(key), &is_new));
    if (is_new) {
        *resource = model;
        resource->name = text_dup(text_after(buffer_text(key), sizeof scope));
        *ARRAY_PUSH(ledger->resources) = resource;
    }
    return resource;
}

/* Returns whether it was a wait that was refused. */
static bool account(struct lock_resource *resource, const struct event_head *span, bool is_wait)
{
    struct lock_times *times = is_wait ? &resource->waits : &resource->holds;
    bool is_refused = is_wait && span->has_status && span->status != 0;

    times->count++;
    times->total = wrapping_add(times->total, span->duration);
    times->longest = max_i64(times->longest, span->duration);
    resource->refused += is_refused;
    return is_refused;
}

static void add_dlm_span(struct lock_ledger *ledger, size_t host, const struct event *span,
                         bool is_wait)
{
    struct field name;

    if (!fields_find(span->fields, TEXT("resource"), &name))
        return;
    struct lock_resource *resource = resource_for(
        ledger,
        (struct lock_resource){.is_dlm = true, .lockspace = integer_of(span, TEXT("lockspace"))},
        &name);
    bool is_refused = account(resource, &span->head, is_wait);

    *ARRAY_PUSH(resource->uses) = (struct lock_use){
        .start = span->head.time,
        .end = wrapping_add(span->head.time, span->head.duration),
        .bound = bound_of(span),
        .lock_id = integer_of(span, TEXT("lkb_id")),
        .host = host,
        .mode = mode_of(span),
        .is_wait = is_wait,
        .is_contended = is_refused && span->head.status == -EAGAIN,
    };
}

static void add_local_span(struct lock_ledger *ledger, size_t host, const struct event *span,
                           const struct field *name)
{
    struct lock_resource *resource =
        resource_for(ledger, (struct lock_resource){.host = host, .pid = span->head.pid}, name);
    struct lock_role role = lock_role_of(span->name, span->fields);

    account(resource, &span->head, !role.is_hold);
    resource->contended += role.is_contended;
    lock_holders_add(&resource->holders, &ledger->threads, host, span, role);
}

void lock_ledger_add(struct lock_ledger *ledger, size_t host, const struct event *event)
{
    struct field name;

    if (event->head.type == EVENT_LOSS) {
        loss_total_add(&ledger->lost, event->head.count);
        return;
    }
    note_bound(ledger, host, event);
    if (event->head.type != EVENT_SPAN)
        return;
    bool is_dlm_wait = text_equal(event->name, TEXT("dlm:wait"));
    if (source_traits(event->head.source)->is_system &&
        (is_dlm_wait || text_equal(event->name, TEXT("dlm:hold"))))
        add_dlm_span(ledger, host, event, is_dlm_wait);
    else if (fields_find(event->fields, TEXT("lock"), &name))
        add_local_span(ledger, host, event, &name);
    else
        holding_threads_add(&ledger->threads, host, event);
}

static void add_conflict(struct lock_ledger *ledger, const struct lock_resource *resource,
                         const struct lock_use *first, const struct lock_use *second)
{
    /* How far one clock would have to move against the other to part the two, either way. */
    int64_t margin =
        min_i64(wrapping_sub(first->end, second->start), wrapping_sub(second->end, first->start));
    bool is_bounded = first->bound != NO_BOUND && second->bound != NO_BOUND;
    int64_t bound = is_bounded ? wrapping_add(first->bound, second->bound) : NO_BOUND;
    enum certainty certainty = !is_bounded      ? CONFLICT_UNBOUNDED
                               : margin > bound ? CONFLICT_CERTAIN
                                                : CONFLICT_WITHIN_BOUND;

    if (ledger->conflict_counts[certainty]++ < CONFLICTS_KEPT)
        *ARRAY_PUSH(ledger->conflicts) =
            (struct lock_conflict){resource,
                                   first,
                                   second,
                                   second->start,
                                   wrapping_sub(min_i64(first->end, second->end), second->start),
                                   bound,
                                   certainty};
}

/* The uses that have begun, of which those that have ended are dropped when they are next met. */
struct open_uses {
    struct lock_use **items;
    size_t count, capacity;
};

/* Kept apart so that a use meets only those that matter to it. */
struct open_by_mode {
    struct open_uses waits[MODE_UNKNOWN]; /* not yet known to be contended */
    struct open_uses holds[MODE_UNKNOWN];
    ARRAY_OF(struct open_uses) host_holds[MODE_UNKNOWN];
};

/* Moves `at` to the next use that is still open at `time`, and gives it; or NULL. */
static struct lock_use *next_open(struct open_uses *open, size_t *at, int64_t time)
{
    while (*at < open->count && open->items[*at]->end <= time)
        open->items[*at] = open->items[--open->count];
    return *at < open->count ? open->items[(*at)++] : NULL;
}

static bool is_same_lock(const struct lock_use *a, const struct lock_use *b)
{
    return a->host == b->host && a->lock_id == b->lock_id;
}

static void meet_holds(struct open_uses *holds, struct lock_use *wait)
{
    const struct lock_use *hold;

    for (size_t at = 0; !wait->is_contended && (hold = next_open(holds, &at, wait->start));)
        wait->is_contended = !is_same_lock(wait, hold);
}

static void meet_waits(struct open_uses *waits, const struct lock_use *hold)
{
    struct lock_use *wait;

    for (size_t at = 0; (wait = next_open(waits, &at, hold->start));) {
        if (is_same_lock(wait, hold))
            continue;
        wait->is_contended = true;
        waits->items[--at] = waits->items[--waits->count];
    }
}

static void open_use(struct lock_ledger *ledger, const struct lock_resource *resource,
                     struct open_by_mode *open, struct lock_use *use)
{
    const struct lock_use *other;

    for (enum lock_mode mode = 0; mode < MODE_UNKNOWN; mode++) {
        if (!exclude_each_other(mode, use->mode))
            continue;
        if (use->is_wait) {
            meet_holds(&open->holds[mode], use);
            continue;
        }
        meet_waits(&open->waits[mode], use);
        for (size_t host = 0; host < open->host_holds[mode].count; host++)
            for (size_t at = 0;
                 host != use->host &&
                 (other = next_open(&open->host_holds[mode].items[host], &at, use->start));)
                add_conflict(ledger, resource, other, use);
    }
    if (use->is_wait) {
        *ARRAY_PUSH(open->waits[use->mode]) = use;
        return;
    }
    *ARRAY_PUSH(open->holds[use->mode]) = use;
    while (open->host_holds[use->mode].count <= use->host)
        *ARRAY_PUSH(open->host_holds[use->mode]) = (struct open_uses){0};
    *ARRAY_PUSH(open->host_holds[use->mode].items[use->host]) = use;
}

static int compare_starts(const void *left, const void *right)
{
    const struct lock_use *a = left, *b = right;

    return ORDER(a->start, b->start) ?: ORDER(a->host, b->host);
}

static void examine(struct lock_ledger *ledger, struct lock_resource *resource)
{
    struct lock_use *uses = resource->uses.items;
    size_t count = resource->uses.count;
    struct open_by_mode open = {0};

    ARRAY_SORT(resource->uses, compare_starts);
    for (size_t i = 0; i < count; i++)
        uses[i].bound = bound_at_end(ledger, &uses[i]);
    for (size_t i = 0; i < count; i++)
        if (uses[i].mode != MODE_UNKNOWN)
            open_use(ledger, resource, &open, &uses[i]);
    for (size_t i = 0; i < count; i++)
        resource->contended += uses[i].is_contended;
    for (enum lock_mode mode = 0; mode < MODE_UNKNOWN; mode++) {
        for (size_t host = 0; host < open.host_holds[mode].count; host++)
            free(open.host_holds[mode].items[host].items);
        free(open.host_holds[mode].items);
        free(open.holds[mode].items);
        free(open.waits[mode].items);
    }
    lock_holders_finish(&resource->holders);
}

static int compare_resources(const void *left, const void *right)
{
    const struct lock_resource *a = *(struct lock_resource *const *)left;
    const struct lock_resource *b = *(struct lock_resource *const *)right;

    return ORDER(b->waits.total, a->waits.total)
               ?: ORDER(b->holds.total, a->holds.total) ?: strcmp(a->name, b->name);
}

static int compare_conflicts(const void *left, const void *right)
{
    const struct lock_conflict *a = left, *b = right;

    return ORDER(a->certainty, b->certainty) ?: ORDER(a->start, b->start);
}

void lock_ledger_finish(struct lock_ledger *ledger)
{
    for (size_t i = 0; i < ledger->resources.count; i++)
        examine(ledger, ledger->resources.items[i]);
    ARRAY_SORT(ledger->resources, compare_resources);
    ARRAY_SORT(ledger->conflicts, compare_conflicts);
}

void lock_ledger_free(struct lock_ledger *ledger)
{
    for (size_t i = 0; i < ledger->resources.count; i++) {
        free(ledger->resources.items[i]->name);
        free(ledger->resources.items[i]->uses.items);
        lock_holders_free(&ledger->resources.items[i]->holders);
    }
    for (size_t i = 0; i < ledger->bounds.count; i++)
        free(ledger->bounds.items[i].items);
    free(ledger->bounds.items);
    free(ledger->resources.items);
    free(ledger->conflicts.items);
    holding_threads_free(&ledger->threads);
    table_clear(&ledger->table);
    buffer_free(&ledger->key);
    *ledger = (struct lock_ledger){0};
}
