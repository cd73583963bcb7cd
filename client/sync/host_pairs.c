#include "client/sync/host_pairs.h"

#include "metrics/clock/link.h"

/* A message whose direction follows only from the rest of its conversation. */
struct undirected_message {
    struct host_pair *pair;
    uint64_t conversation;
    bool is_forward; /* from the conversation's lower address to its higher */
    struct message_time at_first, at_second;
};

struct pair_search {
    size_t host_count;
    struct host_pair *pairs; /* host_count by host_count */
    ARRAY_OF(struct undirected_message) undirected;
};

void host_pairs_add_event(struct message_ends *ends, size_t host, const struct event *event)
{
    size_t kept = ends->count;

    if (event->head.type == EVENT_POINT ||
        (event->head.type == EVENT_SPAN && event->head.state == SPAN_DONE))
        message_ends_add(ends, host, event, NO_RECORD);
    for (size_t i = kept; i < ends->count; i++)
        if (clock_time_is_valid(ends->items[i].at.wall) &&
            clock_time_is_valid(ends->items[i].at.time))
            ends->items[kept++] = ends->items[i];
    ends->count = kept;
}

static void add_message(struct host_pair *pair, struct message_time at_first,
                        struct message_time at_second, bool is_outbound)
{
    *ARRAY_PUSH(pair->messages) = (struct pair_message){
        is_outbound ? at_first : at_second, is_outbound ? at_second : at_first, is_outbound};
}

static struct undirected_message undirected(struct host_pair *pair, const struct message_end *first,
                                            const struct message_end *second)
{
    bool is_forward = first->source < first->target;
    uint64_t low = is_forward ? first->source : first->target;

    return (struct undirected_message){pair,
                                       low << 32 | (is_forward ? first->target : first->source),
                                       is_forward, first->at, second->at};
}

static void take_groups(void *context, const struct message_group *first,
                        const struct message_group *second, bool is_one_to_one)
{
    struct pair_search *search = context;
    const struct message_end *a = first->ends, *b = second->ends;
    struct host_pair *pair = &search->pairs[a->host * search->host_count + b->host];

    /* Of two hosts that relayed it, either may have been the first; and a guess may be of any side
     * of such a host. */
    if (a->host == b->host || (first->is_relayed && (second->is_relayed || b->is_guess)) ||
        (second->is_relayed && a->is_guess))
        return;
    pair->ambiguous += !is_one_to_one;
    for (size_t i = 0; is_one_to_one && i < first->count; i++) {
        if (a->is_guess && b->is_guess)
            *ARRAY_PUSH(search->undirected) = undirected(pair, &a[i], &b[i]);
        else
            add_message(pair, a[i].at, b[i].at, a->is_guess ? !b->is_send : a->is_send);
    }
}

/* How much room there is for a line if the forward messages are the outbound ones, or are not. */
static int64_t room_if(const struct undirected_message *messages, size_t count,
                       bool forward_is_outbound)
{
    struct clock_fit fit = {0};
    struct fit_solution solution;

    for (size_t i = 0; i < count; i++)
        clock_fit_add_message(
            &fit, &(struct clock_message){messages[i].at_first.wall, messages[i].at_second.wall,
                                          messages[i].is_forward == forward_is_outbound});
    clock_fit_solve(&fit, CLOCK_RATE_LIMIT, &solution);
    clock_fit_free(&fit);
    return solution.gap;
}

/* The wrong way round, every round trip would take less than no time. */
static void direct_conversation(const struct undirected_message *messages, size_t count)
{
    int64_t forward = room_if(messages, count, true), backward = room_if(messages, count, false);

    if (forward == backward || min_i64(forward, backward) >= 0) {
        messages->pair->ambiguous += count;
        return;
    }
    for (size_t i = 0; i < count; i++)
        add_message(messages->pair, messages[i].at_first, messages[i].at_second,
                    messages[i].is_forward == (forward > backward));
}

static int by_conversation(const void *left, const void *right)
{
    const struct undirected_message *a = left, *b = right;

    return ORDER(a->pair, b->pair) ?: ORDER(a->conversation, b->conversation);
}

static void direct_all(struct pair_search *search)
{
    const struct undirected_message *messages = search->undirected.items;

    ARRAY_SORT(search->undirected, by_conversation);
    for (size_t start = 0, end = 0; start < search->undirected.count; start = end) {
        while (end < search->undirected.count &&
               by_conversation(&messages[end], &messages[start]) == 0)
            end++;
        direct_conversation(messages + start, end - start);
    }
    free(search->undirected.items);
}

/* For each host, the greatest power of ten, up to a second, that divides all its stamps. */
static int64_t *find_resolutions(const struct message_ends *ends, size_t host_count)
{
    int64_t *resolutions = must_calloc(host_count, sizeof *resolutions);

    for (size_t i = 0; i < host_count; i++)
        resolutions[i] = SECOND;
    for (size_t i = 0; i < ends->count; i++)
        while (ends->items[i].at.wall % resolutions[ends->items[i].host] != 0)
            resolutions[ends->items[i].host] /= 10;
    return resolutions;
}

struct host_pairs host_pairs_find(struct message_ends *ends, const char *const *host_names,
                                  size_t host_count)
{
    struct host_pairs found = {must_calloc(host_count * host_count, sizeof *found.items), 0};
    struct pair_search search = {.host_count = host_count, .pairs = found.items};
    int64_t *resolutions = find_resolutions(ends, host_count);

    messages_match(ends, host_names, take_groups, &search);
    free(ends->items);
    *ends = (struct message_ends){0};
    direct_all(&search);
    for (size_t i = 0; i < host_count * host_count; i++) {
        struct host_pair pair = search.pairs[i];
        pair.first = i / host_count;
        pair.second = i % host_count;
        pair.granularity = resolutions[pair.first] + resolutions[pair.second] - 2;
        if (pair.messages.count > 0 || pair.ambiguous > 0)
            found.items[found.count++] = pair;
    }
    free(resolutions);
    return found;
}

void host_pairs_free(struct host_pairs *pairs)
{
    for (size_t i = 0; i < pairs->count; i++)
        free(pairs->items[i].messages.items);
    free(pairs->items);
    *pairs = (struct host_pairs){0};
}

struct clock_track *host_pair_track(const struct host_pair *pair, size_t local, bool to_corrected,
                                    int64_t *worst_bound)
{
    struct clock_message *messages = must_calloc(pair->messages.count + 1, sizeof *messages);
    size_t count = 0;

    *worst_bound = 0;
    for (size_t i = 0; i < pair->messages.count; i++) {
        const struct pair_message *one = &pair->messages.items[i];
        bool is_outbound = one->is_outbound == (local == pair->first);
        const struct message_time *here = is_outbound ? &one->sent : &one->received;
        const struct message_time *there = is_outbound ? &one->received : &one->sent;
        int64_t remote = (to_corrected ? there->time : there->wall) +
                         (is_outbound ? pair->granularity : -pair->granularity);

        if ((to_corrected && there->bound < 0) || !clock_time_is_valid(remote))
            continue;
        if (to_corrected)
            *worst_bound = max_i64(*worst_bound, there->bound);
        messages[count++] = (struct clock_message){here->wall, remote, is_outbound};
    }
    struct clock_track *track = count ? clock_track_new(messages, count) : NULL;

    free(messages);
    return track;
}
