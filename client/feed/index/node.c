#include "client/feed/index/node.h"

struct index_node node_at(struct archive_position position, const struct agent_clock *clock)
{
    return (struct index_node){.start = position,
                               .end = position,
                               .extent = NO_RANGE,
                               .ends = NO_RANGE,
                               .records = NO_RANGE,
                               .offsets = NO_RANGE,
                               .counters_since = TIME_MAX,
                               .start_clock = *clock,
                               .end_clock = *clock};
}

void node_extend(struct index_node *node, const struct index_node *next)
{
    node->end = next->end;
    node->extent = range_union(node->extent, next->extent);
    node->ends = range_union(node->ends, next->ends);
    node->records = range_union(node->records, next->records);
    node->offsets = range_union(node->offsets, next->offsets);
    node->counters_since = min_i64(node->counters_since, next->counters_since);
    node->last_time = range_is_empty(next->records) ? node->last_time : next->last_time;
    node->end_clock = next->end_clock;
    node->events += next->events;
    node->gaps += next->gaps;
    node->flags |= next->flags;
    node->shift = node->shift > next->shift ? node->shift : next->shift;
}

bool nodes_are_sound(const node_list *nodes, struct archive_position start,
                     struct archive_position end, uint32_t level)
{
    for (size_t i = 0; i < nodes->count; start = nodes->items[i++].end) {
        const struct index_node *node = &nodes->items[i];
        if (position_compare(node->start, start) != 0 || position_compare(start, node->end) >= 0 ||
            node->end.offset < 0 || node->level >= level || node->shift > FOLD_SHIFT_MAX ||
            !tag_is_sound(&node->start_clock.tag) || !tag_is_sound(&node->end_clock.tag))
            return false;
    }
    return position_compare(start, end) == 0;
}

void details_encode(struct buffer *to, const struct node_details *details)
{
    ENCODE_ARRAY(to, details->children);
    notes_encode(to, &details->notes);
}

bool details_decode(struct text from, const struct index_node *node, struct node_details *details)
{
    return DECODE_ARRAY(&from, details->children) && notes_decode(&from, &details->notes) &&
           details->children.count == (node->level > 0 ? NODE_CHILDREN : 0) &&
           (node->level == 0 ||
            nodes_are_sound(&details->children, node->start, node->end, node->level));
}

void details_clear(struct node_details *details)
{
    notes_clear(&details->notes);
    free(details->children.items);
    details->children = (node_list){0};
}
