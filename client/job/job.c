#include "client/job/job.h"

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
        .head = *head,
        .start = head->time,
        .end = max_i64(head->time, wrapping_add(head->time, head->duration)),
        .host = (uint32_t)host,
        .name = intern(job, event->name),
        .command = none,
        .file = none,
        .waited = none,
        .cpu = -1,
    };
    while (head->source == SOURCE_SHELL && fields_next(&fields, &field))
        take_shell_field(job, &span, &field);
    *ARRAY_PUSH(job->spans) = span;
}

static uint32_t *sorted_indexes(struct job *job, int (*compare)(const void *, const void *, void *))
{
    uint32_t *indexes = must_calloc(job->spans.count, sizeof *indexes);

    for (uint32_t i = 0; i < job->spans.count; i++)
        indexes[i] = i;
    qsort_r(indexes, job->spans.count, sizeof *indexes, compare, job->spans.items);
    return indexes;
}

static int by_id(const void *left, const void *right, void *context)
{
    const struct job_span *spans = context;

    return ORDER(spans[*(const uint32_t *)left].head.id, spans[*(const uint32_t *)right].head.id);
}

static int by_parent_and_end(const void *left, const void *right, void *context)
{
    const struct job_span *spans = context;
    const struct job_span *a = &spans[*(const uint32_t *)left],
                          *b = &spans[*(const uint32_t *)right];

    /* NO_SPAN wraps round to come first. */
    if (a->parent != b->parent)
        return ORDER(a->parent + 1, b->parent + 1);
    return a->end != b->end ? ORDER(a->end, b->end) : ORDER(b->start, a->start);
}

uint32_t job_find(const struct job *job, uint64_t id)
{
    size_t low = 0, high = job->spans.count;

    while (id != 0 && low < high) {
        size_t middle = low + (high - low) / 2;
        uint64_t found = job->spans.items[job->by_id[middle]].head.id;
        if (found == id)
            return job->by_id[middle];
        if (found < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NO_SPAN;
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

static void group_children(struct job *job)
{
    free(job->children);
    job->children = sorted_indexes(job, by_parent_and_end);
    job->root_count = 0;
    for (uint32_t i = 0; i < job->spans.count; i++)
        job->spans.items[i].child_count = 0;
    for (uint32_t i = 0; i < job->spans.count; i++) {
        uint32_t parent = job->spans.items[job->children[i]].parent;
        if (parent == NO_SPAN)
            job->root_count++;
        else if (job->spans.items[parent].child_count++ == 0)
            job->spans.items[parent].first_child = i;
    }
}

static void list_top_down(struct job *job)
{
    uint32_t *stack = must_calloc(job->spans.count, sizeof *stack);
    size_t height = job->root_count, listed = 0;

    job->top_down = must_calloc(job->spans.count, sizeof *job->top_down);
    memcpy(stack, job->children, height * sizeof *stack);
    while (height > 0) {
        const struct job_span *span = &job->spans.items[job->top_down[listed++] = stack[--height]];
        memcpy(stack + height, job->children + span->first_child,
               span->child_count * sizeof *stack);
        height += span->child_count;
    }
    free(stack);
}

static int64_t shift_into(const struct job_span *span, const struct job_span *parent)
{
    int64_t inherited = parent->start - parent->head.time;

    if (span->host == parent->host)
        return inherited;
    if (span->background || span->head.duration > parent->head.duration ||
        (clock_tag_is_bounded(&span->head.clock) && clock_tag_is_bounded(&parent->head.clock)))
        return 0;
    if (span->start < parent->start)
        return wrapping_sub(parent->start, span->start);
    return min_i64(0, wrapping_sub(parent->end, span->end));
}

void job_link(struct job *job)
{
    bool moved = false;

    job->by_id = sorted_indexes(job, by_id);
    for (size_t i = 0; i < job->spans.count; i++)
        job->spans.items[i].parent = job_find(job, job->spans.items[i].head.parent);
    break_cycles(job);
    group_children(job);
    list_top_down(job);
    for (size_t i = 0; i < job->spans.count; i++) {
        struct job_span *span = &job->spans.items[job->top_down[i]];
        int64_t shift =
            span->parent == NO_SPAN ? 0 : shift_into(span, &job->spans.items[span->parent]);
        span->start = wrapping_add(span->start, shift);
        span->end = wrapping_add(span->end, shift);
        moved |= shift != 0;
    }
    if (moved)
        group_children(job);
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
