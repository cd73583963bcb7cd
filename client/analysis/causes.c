#include "client/analysis/causes.h"

#include "client/analysis/critical_path.h"
#include "client/trace/script.h"

const char *cause_why_name(enum cause_why why)
{
    static const char *const names[WHY_COUNT] = {"unknown", "cpu",     "starved", "lock",
                                                 "pipe",    "socket",  "disk",    "memory",
                                                 "sleep",   "stopped", "input",   "message"};

    return names[why];
}

const char *cause_evidence_name(enum cause_evidence evidence)
{
    static const char *const names[] = {"inferred", "sampled", "exact"};

    return names[evidence];
}

bool causes_need(const struct event *event)
{
    return event->head.type != EVENT_LOSS && !source_traits(event->head.source)->is_text;
}

static void add_stretch(void *context, uint32_t span, int64_t from, int64_t to)
{
    struct causes *causes = context;

    *ARRAY_PUSH(causes->path) = (struct path_stretch){from, to, span, .edge = EDGE_CHILD};
}

static int by_time(const void *left, const void *right)
{
    const struct path_stretch *a = left, *b = right;

    return ORDER(a->from, b->from);
}

static int by_length(const void *left, const void *right)
{
    const struct cause *a = left, *b = right;

    return ORDER(b->critical, a->critical) ?: ORDER(a->stretches.items[0], b->stretches.items[0]);
}

void causes_find(struct causes *causes, const struct tree *tree, uint32_t member)
{
    struct table keys = {0};
    bool added;

    *causes = (struct causes){0};
    critical_path_visit(tree, member, add_stretch, causes);
    ARRAY_SORT(causes->path, by_time);
    for (uint32_t i = 0; i < causes->path.count; i++) {
        const struct path_stretch *stretch = &causes->path.items[i];
        record_ref ref = tree->spans.items[stretch->span].ref;
        struct script_span script = script_span_of(tree->store, ref);
        uint32_t key[] = {store_record(tree->store, ref)->name,
                          store_origin(tree->store, ref)->host, script.line};
        uint32_t id = table_add(&keys, KEY_OF(key), &added);
        if (added)
            *ARRAY_PUSH(causes->ranked) = (struct cause){
                .host = key[1],
                .span = stretch->span,
                .name = span_real_name(tree->store, ref),
                .command = script.command,
                .file = script.file,
                .line = script.line,
                .rank = -1,
            };
        causes->ranked.items[id].critical += stretch->to - stretch->from;
        *ARRAY_PUSH(causes->ranked.items[id].stretches) = i;
        causes->range = (struct time_range){causes->path.items[0].from, stretch->to};
    }
    table_clear(&keys);
    ARRAY_SORT(causes->ranked, by_length);
    for (uint32_t i = 0; i < causes->ranked.count; i++)
        for (size_t j = 0; j < causes->ranked.items[i].stretches.count; j++)
            causes->path.items[causes->ranked.items[i].stretches.items[j]].cause = i;
}

void causes_clear(struct causes *causes)
{
    for (size_t i = 0; i < causes->ranked.count; i++) {
        free(causes->ranked.items[i].callers.items);
        free(causes->ranked.items[i].stretches.items);
    }
    free(causes->ranked.items);
    free(causes->path.items);
    *causes = (struct causes){0};
}
