#include "client/report/ranks.h"

#include "client/analysis/ranks.h"
#include "metrics/event/json.h"
#include "metrics/util/format.h"

#include <inttypes.h>

struct rank_pair {
    int32_t from;
    struct rank_traffic sent;
};

static int by_delaying(const void *left, const void *right)
{
    const struct rank_times *a = left, *b = right;

    return ORDER(b->delaying, a->delaying) ?: ORDER(a->rank, b->rank) ?: ORDER(a->pid, b->pid);
}

static int by_bytes(const void *left, const void *right)
{
    const struct rank_pair *a = left, *b = right;

    return ORDER(b->sent.bytes, a->sent.bytes)
               ?: ORDER(a->from, b->from) ?: ORDER(a->sent.to, b->sent.to);
}

static void add_rest(struct buffer *out, size_t count, size_t top)
{
    if (count > top)
        buffer_format(out, "  and %zu more\n", count - top);
}

static void add_traffic(struct buffer *out, const struct ranks *ranks, size_t top)
{
    ARRAY_OF(struct rank_pair) pairs = {0};

    for (const struct rank_times *rank = ranks->items; rank < ranks->items + ranks->count; rank++)
        for (size_t i = 0; i < rank->sent.count; i++)
            *ARRAY_PUSH(pairs) = (struct rank_pair){rank->rank, rank->sent.items[i]};
    ARRAY_SORT(pairs, by_bytes);
    if (pairs.count > 0)
        buffer_format(out, "\nMessages between ranks\n%6s %6s %9s %8s\n", "from", "to", "messages",
                      "bytes");
    for (size_t i = 0; i < min_size(pairs.count, top); i++) {
        const struct rank_pair *pair = &pairs.items[i];
        buffer_format(out, "%6d %6d %9" PRIu64 " %8s\n", pair->from, pair->sent.to,
                      pair->sent.messages, format_scaled((double)pair->sent.bytes, 1000, "B").text);
    }
    add_rest(out, pairs.count, top);
    free(pairs.items);
}

void report_add_ranks_text(struct buffer *out, const struct tree *tree, size_t top)
{
    struct ranks ranks = ranks_find(tree);

    ARRAY_SORT(ranks, by_delaying);
    if (ranks.count > 0)
        buffer_format(out, "\nBy MPI rank\n%6s %10s %8s %14s %17s  %s\n", "rank", "computing",
                      "waiting", "communicating", "made others wait", "process");
    for (size_t i = 0; i < min_size(ranks.count, top); i++) {
        const struct rank_times *rank = &ranks.items[i];
        buffer_format(out, "%6s %10s %8s %14s %17s  %s %d\n",
                      rank->rank < 0 ? "?" : format_short("%d", rank->rank).text,
                      format_duration(rank->computing).text, format_duration(rank->waiting).text,
                      format_duration(rank->communicating).text,
                      format_duration(rank->delaying).text,
                      store_host_name(tree->store, rank->host), rank->pid);
    }
    add_rest(out, ranks.count, top);
    add_traffic(out, &ranks, top);
    ranks_free(&ranks);
}

static void add_rank_json(struct buffer *out, const struct store *store,
                          const struct rank_times *rank)
{
    json_separate(out);
    buffer_add_text(out, TEXT("\n{"));
    if (rank->rank >= 0)
        JSON_INT(out, "rank", rank->rank);
    JSON_STRING(out, "host", store_host_name(store, rank->host));
    JSON_INT(out, "pid", rank->pid);
    JSON_INT(out, "computing_ns", rank->computing);
    JSON_INT(out, "waiting_ns", rank->waiting);
    JSON_INT(out, "communicating_ns", rank->communicating);
    JSON_INT(out, "delaying_ns", rank->delaying);
    JSON_OPEN(out, "sent", '[');
    for (size_t i = 0; i < rank->sent.count; i++) {
        JSON_OPEN(out, NULL, '{');
        JSON_INT(out, "to", rank->sent.items[i].to);
        JSON_INT(out, "messages", rank->sent.items[i].messages);
        JSON_INT(out, "bytes", rank->sent.items[i].bytes);
        JSON_CLOSE(out, '}');
    }
    buffer_add_text(out, TEXT("]}"));
}

void report_add_ranks_json(struct buffer *out, const struct tree *tree)
{
    struct ranks ranks = ranks_find(tree);

    if (ranks.count == 0)
        return;
    JSON_OPEN(out, "ranks", '[');
    for (size_t i = 0; i < ranks.count; i++)
        add_rank_json(out, tree->store, &ranks.items[i]);
    JSON_CLOSE(out, ']');
    ranks_free(&ranks);
}
