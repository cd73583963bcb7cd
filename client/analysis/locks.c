#include "client/analysis/locks.h"

#include "client/base/bisect.h"
#include "metrics/event/attribute.h"
#include "metrics/util/demangle.h"

struct lock_span {
    uint64_t lock; /* a hash of its host, process and name */
    int64_t start, end;
    uint32_t span;
    int32_t tid;
    struct lock_role role;
    /* Of the holds of this lock up to this one, the places of those that end last. */
    uint32_t last, last_exclusive;
};

static bool ends_with(struct text text, struct text end)
{
    return text.length >= end.length && text_equal(text_after(text, text.length - end.length), end);
}

struct lock_role lock_role_of(struct text name, struct text fields)
{
    struct field flag;
    bool is_hold = ends_with(name, TEXT("hold"));

    return (struct lock_role){
        is_hold,
        !is_hold && !(fields_find(fields, TEXT("contended"), &flag) && flag.type == FIELD_BOOL &&
                      !flag.boolean),
        ends_with(name, is_hold ? TEXT("read_hold") : TEXT("read_lock")),
    };
}

void lock_add_site(struct buffer *out, struct text site)
{
    const char *plus = site.length ? memrchr(site.data, '+', site.length) : NULL;
    size_t length = plus ? (size_t)(plus - site.data) : site.length;
    char *symbol = text_dup((struct text){site.data, length}), *name = demangle(symbol);

    buffer_add_printable(out, text_of(name));
    if (plus)
        buffer_add_printable(out, text_after(site, length));
    free(name);
    free(symbol);
}

static int by_lock_and_start(const void *left, const void *right)
{
    const struct lock_span *a = left, *b = right;

    return ORDER(a->lock, b->lock) ?: ORDER(a->start, b->start);
}

static uint32_t later_of(const struct lock_span *holds, uint32_t first, uint32_t second)
{
    return first == NO_SPAN || (second != NO_SPAN && holds[second].end >= holds[first].end) ? second
                                                                                            : first;
}

static void find_last_ends(struct lock_span *holds, size_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        bool is_first = i == 0 || holds[i - 1].lock != holds[i].lock;
        holds[i].last = later_of(holds, is_first ? NO_SPAN : holds[i - 1].last, i);
        holds[i].last_exclusive = later_of(holds, is_first ? NO_SPAN : holds[i - 1].last_exclusive,
                                           holds[i].role.is_shared ? NO_SPAN : i);
    }
}

static const struct lock_span *last_in_the_way(const struct lock_span *holds, size_t count,
                                               const struct lock_span *wait)
{
    size_t begun = COUNT_LEADING(count, i,
                                 holds[i].lock < wait->lock ||
                                     (holds[i].lock == wait->lock && holds[i].start < wait->end));

    /* By an error of nanoseconds, the hold that the wait led to may seem to begin within it. */
    for (int tries = 0; tries < 2 && begun > 0 && holds[begun - 1].lock == wait->lock; tries++) {
        begun = wait->role.is_shared ? holds[begun - 1].last_exclusive : holds[begun - 1].last;
        if (begun == NO_SPAN || holds[begun].end <= wait->start)
            break;
        if (holds[begun].tid != wait->tid)
            return &holds[begun];
    }
    return NULL;
}

void lock_edges(const struct tree *tree, struct wait_edges *edges)
{
    ARRAY_OF(struct lock_span) holds = {0}, waits = {0};
    struct buffer key = {0};
    struct field lock;

    for (uint32_t i = 0; tree->has_marker_fields && i < tree->spans.count; i++) {
        const struct tree_span *span = &tree->spans.items[i];
        const struct store_origin *origin = store_origin(tree->store, span->ref);
        if (origin->source != SOURCE_MARKER ||
            !fields_find(store_fields(tree->store, span->ref), TEXT("lock"), &lock))
            continue;
        key.length = 0;
        buffer_add(&key, &(uint64_t){process_key(origin)}, sizeof(uint64_t));
        buffer_add_value(&key, &lock);
        struct lock_span use = {text_hash(buffer_text(&key)),
                                span->start,
                                span->end,
                                i,
                                origin->tid,
                                .role = lock_role_of(store_name(tree->store, span->ref),
                                                     store_fields(tree->store, span->ref))};
        if (use.role.is_hold)
            *ARRAY_PUSH(holds) = use;
        else if (use.role.is_contended)
            *ARRAY_PUSH(waits) = use;
    }
    ARRAY_SORT(holds, by_lock_and_start);
    find_last_ends(holds.items, holds.count);
    for (size_t i = 0; i < waits.count; i++) {
        const struct lock_span *wait = &waits.items[i];
        const struct lock_span *hold = last_in_the_way(holds.items, holds.count, wait);
        if (hold)
            *ARRAY_PUSH(*edges) = (struct wait_edge){wait->span, hold->span,
                                                     min_i64(hold->end, wait->end), EDGE_MUTEX};
    }
    free(holds.items);
    free(waits.items);
    buffer_free(&key);
}
