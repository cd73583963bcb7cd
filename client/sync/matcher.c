#include "client/sync/matcher.h"

#include "metrics/util/array.h"
#include "metrics/clock/link.h"

#include <stdio.h>
#include <stdlib.h>

/* One end of a message. */
struct end {
    uint64_t key;
    struct sighting at;
    uint32_t source, target; /* hashes of the addresses, if the direction is only a guess */
    uint32_t host;
    bool is_send, is_guess;
    bool is_packet; /* its key is random, so two senders are two traces of one host */
};

/* What one host saw of one key, in order of time. */
struct group {
    const struct end *ends;
    size_t count;
    bool is_passing; /* the host both received and sent it */
};

/* A message whose direction follows only from the rest of its conversation. */
struct undirected {
    uint32_t first, second; /* hosts */
    uint64_t conversation;
    bool is_forward; /* from the conversation's lower address to its higher */
    struct sighting at_first, at_second;
};

struct matcher {
    const char *const *names;
    size_t host_count;
    int64_t *resolutions;
    ARRAY_OF(struct end) ends;
    ARRAY_OF(struct group) groups;
    ARRAY_OF(struct undirected) undirected;
    struct host_pair *pairs; /* host_count by host_count */
    struct buffer *messages; /* as pairs */
};

struct matcher *matcher_new(const char *const *host_names, size_t host_count)
{
    struct matcher *matcher = must_calloc(1, sizeof *matcher);

    matcher->names = host_names;
    matcher->host_count = host_count;
    matcher->resolutions = must_calloc(host_count, sizeof *matcher->resolutions);
    for (size_t i = 0; i < host_count; i++)
        matcher->resolutions[i] = SECOND;
    return matcher;
}

/* A key that looks like a number may have become one, on both sides alike. */
static uint64_t hash_of(const struct field *field)
{
    if (field->type == FIELD_STRING || field->type == FIELD_JSON)
        return text_hash(field->string);
    char digits[32];
    int length = field->type == FIELD_DOUBLE
                     ? snprintf(digits, sizeof digits, "%.17g", field->real)
                     : snprintf(digits, sizeof digits, field->type == FIELD_INT ? "%jd" : "%ju",
                                (intmax_t)field->integer);

    return text_hash((struct text){digits, (size_t)length});
}

static uint32_t hash_of_address(struct text fields, struct text key)
{
    struct field field;

    return fields_find(fields, key, &field) && field.type != FIELD_BOOL ? (uint32_t)hash_of(&field)
                                                                        : 0;
}

static void add_end(struct matcher *matcher, size_t host, const struct event *event,
                    const struct field *key, bool is_send)
{
    const struct event_head *head = &event->head;
    int64_t wall = clock_tag_raw_time(&head->clock, head->time);
    /* A span sends no sooner than it starts, and has received only when it ends. */
    int64_t later = is_send || head->type != EVENT_SPAN ? 0 : head->duration;
    struct field guessed;
    struct end end = {
        .key = hash_of(key),
        .at = {wrapping_add(wall, later), wrapping_add(head->time, later),
               clock_tag_is_bounded(&head->clock) ? head->clock.bound : -1},
        .host = (uint32_t)host,
        .is_send = is_send,
        .is_packet =
            key->type == FIELD_STRING && text_equal(text_cut(key->string, 4), TEXT("tcp:")),
        .is_guess = fields_find(event->fields, TEXT("guessed"), &guessed) &&
                    guessed.type == FIELD_BOOL && guessed.boolean,
    };

    if (!clock_time_is_valid(end.at.wall) || !clock_time_is_valid(end.at.time))
        return;
    if (end.is_guess) {
        end.is_send = false;
        end.source = hash_of_address(event->fields, TEXT("src"));
        end.target = hash_of_address(event->fields, TEXT("dst"));
    }
    while (end.at.wall % matcher->resolutions[host] != 0)
        matcher->resolutions[host] /= 10;
    *ARRAY_PUSH(matcher->ends) = end;
}

void matcher_add(struct matcher *matcher, size_t host, const struct event *event)
{
    struct text rest = event->fields;
    struct field field;

    if (event->head.type == EVENT_LOSS ||
        (event->head.type == EVENT_SPAN && event->head.state != SPAN_DONE))
        return;
    while (fields_next(&rest, &field)) {
        bool is_send = text_equal(field.key, TEXT("send"));

        if ((is_send || text_equal(field.key, TEXT("receive"))) && field.type != FIELD_BOOL)
            add_end(matcher, host, event, &field, is_send);
    }
}

static int compare_ends(const void *left, const void *right)
{
    const struct end *a = left, *b = right;

    return ORDER(a->key, b->key) ?: ORDER(a->host, b->host) ?: ORDER(a->is_guess, b->is_guess) ?: ORDER(a->is_send, b->is_send) ?: ORDER(a->at.wall, b->at.wall);
}

static int compare_undirected(const void *left, const void *right)
{
    const struct undirected *a = left, *b = right;

    return ORDER(a->first, b->first) ?: ORDER(a->second, b->second) ?: ORDER(a->conversation, b->conversation);
}

static size_t pair_index(const struct matcher *matcher, size_t first, size_t second)
{
    return first * matcher->host_count + second;
}

static void add_message(struct matcher *matcher, size_t pair, struct sighting at_first,
                        struct sighting at_second, bool is_outbound)
{
    struct message message = {is_outbound ? at_first : at_second,
                              is_outbound ? at_second : at_first, is_outbound};

    buffer_add(&matcher->messages[pair], &message, sizeof message);
}

static void add_undirected(struct matcher *matcher, const struct end *first,
                           const struct end *second)
{
    bool is_forward = first->source < first->target;
    uint64_t low = is_forward ? first->source : first->target;
    struct undirected message = {
        .first = first->host,
        .second = second->host,
        .conversation = low << 32 | (is_forward ? first->target : first->source),
        .is_forward = is_forward,
        .at_first = first->at,
        .at_second = second->at,
    };

    *ARRAY_PUSH(matcher->undirected) = message;
}

/* `first` is of the host with the lower number. */
static void match_groups(struct matcher *matcher, const struct group *first,
                         const struct group *second, bool has_rival_senders)
{
    const struct end *a = first->ends, *b = second->ends;
    size_t pair = pair_index(matcher, a->host, b->host);

    /* Of two hosts that passed it on, either may have been the first; and a guess may be of any
     * side of such a host. */
    if (a->host == b->host || (!a->is_guess && !b->is_guess && a->is_send == b->is_send) ||
        (first->is_passing && (second->is_passing || b->is_guess)) ||
        (second->is_passing && a->is_guess))
        return;
    if (first->count != second->count || has_rival_senders) {
        matcher->pairs[pair].ambiguous++;
        return;
    }
    /* However repeats overtake each other, the nth to arrive is not before the nth to leave. */
    for (size_t i = 0; i < first->count; i++) {
        if (a->is_guess && b->is_guess)
            add_undirected(matcher, &a[i], &b[i]);
        else
            add_message(matcher, pair, a[i].at, b[i].at, a->is_guess ? !b->is_send : a->is_send);
    }
}

/* Whether unrelated hosts used one key, so that nobody knows whose message arrived. */
static bool find_rival_senders(const struct matcher *matcher, const struct group *groups,
                               size_t count)
{
    const char *sender = NULL;

    for (size_t i = 0; i < count; i++) {
        const char *name = matcher->names[groups[i].ends->host];

        if (!groups[i].ends->is_send || groups[i].is_passing)
            continue;
        if (sender && strcmp(sender, name) != 0)
            return true;
        sender = name;
    }
    return false;
}

static void match_key(struct matcher *matcher, const struct end *ends, size_t end_count)
{
    matcher->groups.count = 0;
    for (const struct end *end = ends; end < ends + end_count; end++) {
        bool is_same_host = end > ends && end[-1].host == end->host;

        if (!is_same_host || end[-1].is_send != end->is_send || end[-1].is_guess != end->is_guess) {
            if (is_same_host)
                ARRAY_LAST(matcher->groups).is_passing = true;
            *ARRAY_PUSH(matcher->groups) = (struct group){end, 0, is_same_host};
        }
        ARRAY_LAST(matcher->groups).count++;
    }
    const struct group *groups = matcher->groups.items;
    size_t count = matcher->groups.count;
    bool has_rival_senders = !ends->is_packet && find_rival_senders(matcher, groups, count);

    for (size_t i = 0; i < count; i++) {
        for (size_t j = i + 1; j < count; j++)
            match_groups(matcher, &groups[i], &groups[j], has_rival_senders);
    }
}

/* How much room there is for a line if the forward messages are the outbound ones, or are not. */
static int64_t room_if(const struct undirected *messages, size_t count, bool forward_is_outbound)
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
static void direct_conversation(struct matcher *matcher, const struct undirected *messages,
                                size_t count)
{
    size_t pair = pair_index(matcher, messages->first, messages->second);
    int64_t forward = room_if(messages, count, true), backward = room_if(messages, count, false);

    if (forward == backward || min_i64(forward, backward) >= 0) {
        matcher->pairs[pair].ambiguous += count;
        return;
    }
    for (size_t i = 0; i < count; i++)
        add_message(matcher, pair, messages[i].at_first, messages[i].at_second,
                    messages[i].is_forward == (forward > backward));
}

static void match_all(struct matcher *matcher)
{
    const struct end *ends = matcher->ends.items;
    size_t count = matcher->ends.count;

    ARRAY_SORT(matcher->ends, compare_ends);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && ends[end].key == ends[start].key)
            end++;
        match_key(matcher, ends + start, end - start);
    }
}

static void direct_all(struct matcher *matcher)
{
    const struct undirected *messages = matcher->undirected.items;
    size_t count = matcher->undirected.count;

    ARRAY_SORT(matcher->undirected, compare_undirected);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && compare_undirected(&messages[end], &messages[start]) == 0)
            end++;
        direct_conversation(matcher, messages + start, end - start);
    }
}

struct matches matcher_finish(struct matcher *matcher)
{
    size_t hosts = matcher->host_count;

    matcher->pairs = must_calloc(hosts * hosts, sizeof *matcher->pairs);
    matcher->messages = must_calloc(hosts * hosts, sizeof *matcher->messages);
    match_all(matcher);
    free(matcher->ends.items);
    direct_all(matcher);

    struct matches matches = {matcher->pairs, 0};

    for (size_t i = 0; i < hosts * hosts; i++) {
        struct host_pair pair = {
            .first = i / hosts,
            .second = i % hosts,
            .messages = (struct message *)matcher->messages[i].data,
            .count = matcher->messages[i].length / sizeof *pair.messages,
            .ambiguous = matcher->pairs[i].ambiguous,
            .granularity = matcher->resolutions[i / hosts] + matcher->resolutions[i % hosts] - 2,
        };

        if (pair.count > 0 || pair.ambiguous > 0)
            matches.pairs[matches.count++] = pair;
    }
    free(matcher->groups.items);
    free(matcher->undirected.items);
    free(matcher->messages);
    free(matcher->resolutions);
    free(matcher);
    return matches;
}

void matches_free(struct matches *matches)
{
    for (size_t i = 0; i < matches->count; i++)
        free(matches->pairs[i].messages);
    free(matches->pairs);
    *matches = (struct matches){0};
}

struct clock_track *host_pair_track(const struct host_pair *pair, size_t local, bool to_corrected,
                                    int64_t *worst_bound)
{
    struct clock_message *messages = must_calloc(pair->count + 1, sizeof *messages);
    size_t count = 0;

    *worst_bound = 0;
    for (const struct message *one = pair->messages; one < pair->messages + pair->count; one++) {
        bool is_outbound = one->is_outbound == (local == pair->first);
        const struct sighting *here = is_outbound ? &one->sent : &one->received;
        const struct sighting *there = is_outbound ? &one->received : &one->sent;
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
