#include "client/feed/events/running.h"

#include <search.h>
#include <stdlib.h>

static int compare_spans(const void *left, const void *right)
{
    const struct event_head *a = left, *b = right;

    return a->id != b->id ? ORDER(a->id, b->id) : ORDER(a->uid, b->uid);
}

static uint32_t *count_for(struct running_spans *spans, uint64_t id)
{
    return &spans->by_hash[id * 0x9e3779b97f4a7c15 >> 56];
}

struct held_event *event_hold(const struct event *event, uint64_t epoch)
{
    struct held_event *span =
        must_calloc(1, sizeof *span + event->name.length + event->fields.length);
    char *fields = copy_short(span->text, event->name.data, event->name.length);

    copy_short(fields, event->fields.data, event->fields.length);
    span->event = (struct event){
        event->head, {span->text, event->name.length}, {fields, event->fields.length}};
    span->epoch = epoch;
    return span;
}

bool running_hold(struct running_spans *spans, const struct event *event, uint64_t epoch)
{
    if (tfind(event, &spans->tree, compare_spans))
        return false;
    tsearch(event_hold(event, epoch), &spans->tree, compare_spans);
    ++*count_for(spans, event->head.id);
    return true;
}

struct held_event *running_take(struct running_spans *spans, uint64_t id, uint32_t uid)
{
    if (*count_for(spans, id) == 0)
        return NULL;
    struct event_head key = {.id = id, .uid = uid};
    void *const *found = tfind(&key, &spans->tree, compare_spans);
    struct held_event *span = found ? *found : NULL;

    if (span) {
        tdelete(&key, &spans->tree, compare_spans);
        --*count_for(spans, id);
    }
    return span;
}

void running_clear(struct running_spans *spans)
{
    tdestroy(spans->tree, free);
    *spans = (struct running_spans){0};
}

struct visitor {
    void (*visit)(void *context, const struct held_event *span);
    void *context;
};

static void visit_node(const void *node, VISIT order, void *context)
{
    const struct visitor *visitor = context;

    if (order == postorder || order == leaf)
        visitor->visit(visitor->context, *(const struct held_event *const *)node);
}

void running_visit(const struct running_spans *spans,
                   void (*visit)(void *context, const struct held_event *span), void *context)
{
    twalk_r(spans->tree, visit_node, &(struct visitor){visit, context});
}
