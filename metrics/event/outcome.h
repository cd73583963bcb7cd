/* Whether an event tells of a failure. */
#pragma once

#include "metrics/event/event.h"
#include "metrics/event/level.h"

/* A wait, a thread's life or a stack. It tells how its process spent some time, and is no work
 * below that process: it takes no self time, is on no path, and cannot fail. */
static inline bool event_is_state(const struct event_head *head)
{
    return source_traits(head->source)->is_process && head->tid && head->type != EVENT_LOSS;
}

/* A status other than 0, an unfinished span, an error in a log, or a loss. */
static inline bool event_has_failed(const struct event *event)
{
    const struct event_head *head = &event->head;

    return (head->has_status && head->status != 0) || head->type == EVENT_LOSS ||
           (head->type == EVENT_SPAN && head->state == SPAN_UNFINISHED && !event_is_state(head)) ||
           (source_traits(head->source)->is_text && level_of_fields(event->fields) >= LEVEL_ERROR);
}
