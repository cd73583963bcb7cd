/*
 * A span fails by one of its children if that failed and little was started afterwards. Nothing
 * records which child it was, so the search goes by order and by status.
 */
#include "client/analysis/failures.h"

#include "client/trace/script.h"

#include <signal.h>

enum {
    LAST_WORDS = 4, /* commands between a failure and the end, as in `|| { log; rm; exit 1; }` */
    TRAP_COMMANDS = 64,
    TIMED_OUT = 124, /* the status of timeout(1) when it has ended its child */
};

static const struct store_record *record_of(const struct tree *tree, uint32_t span)
{
    return store_record(tree->store, tree->spans.items[span].ref);
}

static int32_t status_of(const struct tree *tree, uint32_t span)
{
    return store_origin(tree->store, tree->spans.items[span].ref)->status;
}

static bool may_fail_parent(const struct tree *tree, uint32_t span)
{
    return record_of(tree, span)->has_failed && !tree->spans.items[span].is_background;
}

/* A span that was replaced by an exec has no status of its own, but its process had. */
static bool hands_on_status(const struct tree *tree, uint32_t child, uint32_t parent)
{
    return !record_of(tree, child)->has_status && tree_is_same_process(tree, child, parent) &&
           store_traits(tree->store, tree->spans.items[child].ref)->is_script;
}

/* Such a command, or a function such as `die` that ends in one, only passes a verdict on. */
static bool is_exit(const struct tree *tree, uint32_t span)
{
    struct span_list children = tree_children(tree, span);
    uint32_t last = children.count ? children.items[children.count - 1] : span;
    struct text name = store_name(tree->store, tree->spans.items[last].ref);

    return text_equal(name, TEXT("exit")) || (last == span && text_equal(name, TEXT("return")));
}

/* The place of the last of the first `end` children to fail, among the last `depth` of those; or
 * `end`. With a `status`, it must have that one. */
static uint32_t last_failed(const struct tree *tree, struct span_list children, uint32_t end,
                            uint32_t depth, const int32_t *status)
{
    for (uint32_t i = end; i-- > 0 && end - i <= depth;)
        if (may_fail_parent(tree, children.items[i]) &&
            (!status || status_of(tree, children.items[i]) == *status))
            return i;
    return end;
}

static bool is_test(const struct tree *tree, uint32_t span)
{
    struct text command = script_span_of(tree->store, tree->spans.items[span].ref).command;

    return text_starts_with(command, TEXT("[")) || text_starts_with(command, TEXT("((")) ||
           text_starts_with(command, TEXT("test "));
}

/* The place of what led to the exit at `end`, or `end`. A status that comes from a variable was
 * kept from an earlier command, and the test of that variable is not to blame. */
static uint32_t reason_for_exit(const struct tree *tree, struct span_list children, uint32_t end)
{
    uint32_t span = children.items[end];
    struct text command = script_span_of(tree->store, tree->spans.items[span].ref).command;
    bool has_variable = tree_children(tree, span).count == 0 && command.length &&
                        memchr(command.data, '$', command.length);

    for (uint32_t i = end; has_variable && i-- > 0 && end - i <= TRAP_COMMANDS;)
        if (may_fail_parent(tree, children.items[i]) && !is_test(tree, children.items[i]) &&
            status_of(tree, children.items[i]) == status_of(tree, span))
            return i;
    return last_failed(tree, children, end, LAST_WORDS, NULL);
}

/* The stages of a pipeline, or the jobs of `make -j`, after which nothing more was started. A stage
 * that SIGPIPE ended has only lost its reader. */
static bool mark_last_to_run(const struct tree *tree, struct span_list children, bool *fatal)
{
    const struct tree_span *spans = tree->spans.items;
    int64_t last_start = TIME_MIN;
    bool has_any = false;

    for (uint32_t i = 0; i < children.count; i++)
        last_start = max_i64(last_start, spans[children.items[i]].start);
    for (uint32_t i = children.count; i-- > 0 && spans[children.items[i]].end > last_start;)
        if (may_fail_parent(tree, children.items[i]) &&
            status_of(tree, children.items[i]) != 128 + SIGPIPE)
            has_any = fatal[children.items[i]] = true;
    return has_any;
}

static void mark_children(const struct tree *tree, uint32_t span, bool *fatal)
{
    struct span_list children = tree_children(tree, span);
    struct script_span script = script_span_of(tree->store, tree->spans.items[span].ref);
    uint32_t awaited = tree_awaited(tree, span, TIME_MAX), count = children.count, at = count;
    int32_t status = status_of(tree, span);

    if (awaited != NO_SPAN && record_of(tree, awaited)->has_failed)
        fatal[awaited] = true;
    if (count == 0)
        return;
    if (hands_on_status(tree, children.items[count - 1], span)) {
        fatal[children.items[count - 1]] = true;
        return;
    }
    if (script.is_pipeline) {
        for (uint32_t i = 0; i < count; i++)
            fatal[children.items[i]] =
                may_fail_parent(tree, children.items[i]) &&
                (status_of(tree, children.items[i]) != 128 + SIGPIPE || status == 128 + SIGPIPE);
        return;
    }
    if (status == TIMED_OUT && last_failed(tree, children, count, TRAP_COMMANDS, &status) == count)
        return;
    /* A script's status is that of one of its commands, though its trap may run more. */
    if (script.is_container && status)
        at = last_failed(tree, children, count, TRAP_COMMANDS, &status);
    if (at == count && !mark_last_to_run(tree, children, fatal) && status)
        at = last_failed(tree, children, count, LAST_WORDS, &status);
    if (at == count)
        return;
    fatal[children.items[at]] = true;
    if (is_exit(tree, children.items[at]))
        fatal[children.items[reason_for_exit(tree, children, at)]] = true;
}

/* `top_down` has the last sibling first, and so a `wait` before the job that it waited for. */
bool *failures_find_fatal(const struct tree *tree)
{
    struct span_list roots = tree_children(tree, NO_SPAN);
    bool *fatal = NULL;

    for (uint32_t i = 0; tree->has_failures && i < roots.count; i++) {
        if (!record_of(tree, roots.items[i])->has_failed ||
            store_traits(tree->store, tree->spans.items[roots.items[i]].ref)->is_system)
            continue;
        fatal = fatal ?: must_calloc(tree->spans.count, sizeof *fatal);
        fatal[roots.items[i]] = true;
    }
    for (size_t i = 0; fatal && i < tree->spans.count; i++)
        if (fatal[tree->top_down[i]])
            mark_children(tree, tree->top_down[i], fatal);
    return fatal;
}

uint32_t failure_origin(const struct tree *tree, const bool *fatal, uint32_t root)
{
    uint32_t origin = root;

    for (uint32_t at = root; at != NO_SPAN;) {
        struct span_list children = tree_children(tree, at);
        uint32_t i = 0;
        origin = record_of(tree, at)->has_failed ? at : origin;
        while (i < children.count && !fatal[children.items[i]])
            i++;
        at = i < children.count ? children.items[i] : NO_SPAN;
    }
    return origin;
}
