#include "client/analysis/job.h"

/* Open addressing, so that finding one id among millions touches one line of the cache. */
struct id_slot {
    uint32_t hash;
    uint32_t number; /* the span's index plus 1; 0 if the slot is free */
};

enum {
    PREFETCH_DISTANCE = 16 /* spans */
};

static uint32_t intern(struct job *job, struct text text)
{
    return table_add(&job->texts, text, NULL);
}

const char *job_text(const struct job *job, uint32_t text)
{
    return table_key(&job->texts, text).data;
}

static bool is_any_of(struct text word, const char *const *words)
{
    while (*words && !text_equal(word, text_of(*words)))
        words++;
    return *words != NULL;
}

static void take_shell_field(struct job *job, struct job_span *span, const struct field *field)
{
    static const char *const containers[] = {"function", "script", "source", "span", NULL};
    static const char *const groupings[] = {"pipeline", "subshell", "substitution", NULL};

    if (field->type == FIELD_INT && text_equal(field->key, TEXT("line")))
        span->line = (int32_t)field->integer;
    if (field->type == FIELD_INT && text_equal(field->key, TEXT("cpu_ns")))
        span->cpu = field->integer;
    if (field->type == FIELD_BOOL && text_equal(field->key, TEXT("background")))
        span->background = field->boolean;
    if (field->type != FIELD_STRING)
        return;
    if (text_equal(field->key, TEXT("command"))) {
        span->command = intern(job, field->string);
    } else if (text_equal(field->key, TEXT("file"))) {
        span->file = intern(job, field->string);
    } else if (text_equal(field->key, TEXT("waited"))) {
        span->waited = intern(job, field->string);
    } else if (text_equal(field->key, TEXT("kind"))) {
        span->is_container = is_any_of(field->string, containers);
        span->is_grouping = is_any_of(field->string, groupings);
    }
}

void job_add(struct job *job, size_t host, const struct event *event)
{
    const struct event_head *head = &event->head;
    struct text fields = event->fields;
    struct field field;

    if (head->type != EVENT_SPAN || head->source == SOURCE_KERNEL)
        return;
    uint32_t none = intern(job, TEXT(""));
    struct job_span span = {
        .start = head->time,
        .end = max_i64(head->time, wrapping_add(head->time, head->duration)),
        .id = head->id,
        .parent_id = head->parent,
        .host = (uint32_t)host,
        .name = intern(job, event->name),
        .command = none,
        .file = none,
        .waited = none,
        .trace = event_has_trace(head) ? intern(job, KEY_OF(head->trace)) : TABLE_NONE,
        .cpu = -1,
        .pid = head->pid,
        .tid = head->tid,
        .status = head->status,
        .source = head->source,
        .state = head->state,
        .has_status = head->has_status,
        .is_bounded = clock_tag_is_bounded(&head->clock),
    };
    while (head->source == SOURCE_SHELL && fields_next(&fields, &field))
        take_shell_field(job, &span, &field);
    *ARRAY_PUSH(job->spans) = span;
}

static uint64_t hash_of(uint64_t id)
{
    return (id ^ id >> 32) * UINT64_C(0x9e3779b97f4a7c15);
}

static size_t home_of(const struct job *job, uint64_t id)
{
    return hash_of(id) >> (64 - job->id_bits);
}

/* The slot that has the id, or else the free one where it belongs. */
static struct id_slot *slot_for(const struct job *job, uint64_t id)
{
    for (size_t at = home_of(job, id);; at++) {
        struct id_slot *slot = &job->by_id[at & (((size_t)1 << job->id_bits) - 1)];
        if (!slot->number ||
            (slot->hash == (uint32_t)hash_of(id) && job->spans.items[slot->number - 1].id == id))
            return slot;
    }
}

uint32_t job_find(const struct job *job, uint64_t id)
{
    return id ? slot_for(job, id)->number - 1 : NO_SPAN;
}

static void find_parents(struct job *job)
{
    struct job_span *spans = job->spans.items;
    size_t count = job->spans.count;

    for (job->id_bits = 1; (size_t)1 << job->id_bits <= count + count / 2;)
        job->id_bits++;
    job->by_id = must_calloc((size_t)1 << job->id_bits, sizeof *job->by_id);
    for (uint32_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(&job->by_id[home_of(job, spans[i + PREFETCH_DISTANCE].id)]);
        *slot_for(job, spans[i].id) = (struct id_slot){(uint32_t)hash_of(spans[i].id), i + 1};
    }
    for (uint32_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(&job->by_id[home_of(job, spans[i + PREFETCH_DISTANCE].parent_id)]);
        spans[i].parent = job_find(job, spans[i].parent_id);
    }
}

/* Ids are their producers' choice, so a span may claim to be its own ancestor. */
static void break_cycles(struct job *job)
{
    uint32_t *reached_from = must_calloc(job->spans.count, sizeof *reached_from);

    for (uint32_t first = 0; first < job->spans.count; first++) {
        uint32_t at = first;
        for (; at != NO_SPAN && !reached_from[at]; at = job->spans.items[at].parent)
            reached_from[at] = first + 1;
        if (at != NO_SPAN && reached_from[at] == first + 1)
            job->spans.items[at].parent = NO_SPAN;
    }
    free(reached_from);
}

static int by_end(const void *left, const void *right, void *context)
{
    const struct job_span *spans = context;
    const struct job_span *a = &spans[*(const uint32_t *)left],
                          *b = &spans[*(const uint32_t *)right];

    return a->end != b->end ? ORDER(a->end, b->end) : ORDER(b->start, a->start);
}

/* Spans come as they finish, so most siblings are in order. */
static void sort_siblings(const struct job *job, uint32_t *siblings, size_t count)
{
    size_t in_order = 1;

    while (in_order < count &&
           by_end(&siblings[in_order - 1], &siblings[in_order], job->spans.items) <= 0)
        in_order++;
    if (in_order < count)
        qsort_r(siblings, count, sizeof *siblings, by_end, job->spans.items);
}

static void group_children(struct job *job)
{
    struct job_span *spans = job->spans.items, above_roots = {0};

    job->children = must_calloc(job->spans.count, sizeof *job->children);
    for (uint32_t i = 0; i < job->spans.count; i++)
        (spans[i].parent == NO_SPAN ? &above_roots : &spans[spans[i].parent])->child_count++;
    /* Each group is filled from its end, which leaves `first_child` at its start. */
    uint32_t end = above_roots.first_child = job->root_count = above_roots.child_count;
    for (uint32_t i = 0; i < job->spans.count; i++)
        spans[i].first_child = end += spans[i].child_count;
    for (uint32_t i = job->spans.count; i-- > 0;) {
        struct job_span *parent =
            spans[i].parent == NO_SPAN ? &above_roots : &spans[spans[i].parent];
        job->children[--parent->first_child] = i;
    }
}

static int64_t shift_into(const struct job_span *span, const struct job_span *parent)
{
    if (span->host == parent->host)
        return parent->shift;
    if (span->background || job_span_length(span) > job_span_length(parent) ||
        (span->is_bounded && parent->is_bounded))
        return 0;
    if (span->start < parent->start)
        return wrapping_sub(parent->start, span->start);
    return min_i64(0, wrapping_sub(parent->end, span->end));
}

static void settle_children(struct job *job, const struct job_span *parent)
{
    uint32_t *children = job->children + parent->first_child;

    for (uint32_t i = 0; i < parent->child_count; i++) {
        struct job_span *child = &job->spans.items[children[i]];
        child->shift = shift_into(child, parent);
        child->start = wrapping_add(child->start, child->shift);
        child->end = wrapping_add(child->end, child->shift);
    }
    sort_siblings(job, children, parent->child_count);
}

static void settle_top_down(struct job *job)
{
    uint32_t *stack = must_calloc(job->spans.count, sizeof *stack);
    size_t height = job->root_count, listed = 0;

    job->top_down = must_calloc(job->spans.count, sizeof *job->top_down);
    sort_siblings(job, job->children, job->root_count);
    memcpy(stack, job->children, height * sizeof *stack);
    while (height > 0) {
        const struct job_span *span = &job->spans.items[job->top_down[listed++] = stack[--height]];
        settle_children(job, span);
        memcpy(stack + height, job->children + span->first_child,
               span->child_count * sizeof *stack);
        height += span->child_count;
    }
    free(stack);
}

void job_link(struct job *job)
{
    find_parents(job);
    break_cycles(job);
    group_children(job);
    settle_top_down(job);
}

void job_free(struct job *job)
{
    free(job->spans.items);
    free(job->children);
    free(job->top_down);
    free(job->by_id);
    table_clear(&job->texts);
}

uint32_t job_awaited(const struct job *job, const struct job_span *span, int64_t limit)
{
    uint32_t last = NO_SPAN;
    char *rest;

    for (const char *ids = job_text(job, span->waited); *ids; ids = rest) {
        uint32_t found = job_find(job, strtoull(ids, &rest, 16));
        if (rest == ids)
            break;
        if (found != NO_SPAN && job->spans.items[found].start < limit &&
            (last == NO_SPAN || job->spans.items[found].end > job->spans.items[last].end))
            last = found;
    }
    return last;
}

void job_visit_self(const struct job *job, uint32_t span, job_stretch_visitor *visit, void *context)
{
    const struct job_span *own = &job->spans.items[span];
    uint32_t awaited = job_awaited(job, own, own->end);
    int64_t start =
        awaited == NO_SPAN ? own->start : max_i64(own->start, job->spans.items[awaited].end);
    int64_t until = own->end;

    for (uint32_t i = own->child_count; i-- > 0 && until > start;) {
        const struct job_span *child = &job->spans.items[job->children[own->first_child + i]];
        if (child->background)
            continue;
        if (child->end < until)
            visit(context, span, max_i64(child->end, start), until);
        until = min_i64(until, child->start);
    }
    if (until > start)
        visit(context, span, start, until);
}
