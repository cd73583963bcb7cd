#include "client/analysis/runs.h"

#include "client/base/spill.h"
#include "client/trace/store.h"

#include <strings.h>

enum {
    SELECTION_ROUNDS_MAX = 48 /* unlucky values are sorted after that */
};

static bool is_running(const struct event_head *head)
{
    return head->state == SPAN_RUNNING;
}

static void set_root(struct run_summary *run, uint32_t source, const struct event *root)
{
    run->texts.length = 0;
    buffer_reserve(&run->texts, root->name.length + root->fields.length);
    buffer_add_text(&run->texts, root->name);
    buffer_add_text(&run->texts, root->fields);
    run->root = (struct event){root->head,
                               {run->texts.data, root->name.length},
                               {run->texts.data + root->name.length, root->fields.length}};
    run->source = source;
}

/* The root's `id` is that of the span that gave it its state. */
static void add_sibling(struct run_summary *run, uint32_t source, const struct event *sibling)
{
    struct event_head had = run->root.head, *head = &run->root.head;
    struct time_range ours = event_extent(&had), theirs = event_extent(&sibling->head);
    bool ends_run = is_running(&had) == is_running(&sibling->head)
                        ? theirs.end >= ours.end
                        : is_running(&sibling->head) != (had.id == sibling->head.id);
    const struct event_head *last = ends_run ? &sibling->head : &had;

    if (theirs.start < ours.start || (theirs.start == ours.start && ends_run))
        set_root(run, source, sibling);
    head->time = min_i64(ours.start, theirs.start);
    head->duration = max_i64(ours.end, theirs.end) - head->time;
    head->id = last->id;
    head->state = last->state;
    head->status = last->status;
    head->has_status = last->has_status;
}

static int64_t reach(const struct event_head *head)
{
    return is_running(head) ? TIME_MAX : head->duration;
}

/* A root may have a parent that was never recorded, and two hosts' clocks may disagree. */
static bool is_further_out(const struct run_summary *run, uint32_t source,
                           const struct event_head *head)
{
    const struct event_head *root = &run->root.head;

    if (!head->parent || head->id == root->parent)
        return true;
    if (!root->parent || root->id == head->parent)
        return false;
    return source == run->source && head->time != root->time ? head->time < root->time
                                                             : reach(head) > reach(root);
}

static struct run_summary *run_of(struct run_list *list, const uint8_t *trace)
{
    bool added;

    if (list->recent && !memcmp(list->recent->root.head.trace, trace, TRACE_ID_SIZE))
        return list->recent;
    list->by_trace.value_size = sizeof *list->recent;
    list->recent = table_value(
        &list->by_trace,
        table_add(&list->by_trace, (struct text){(const char *)trace, TRACE_ID_SIZE}, &added));
    if (added) {
        list->recent->extent = NO_RANGE;
        memcpy(list->recent->root.head.trace, trace, TRACE_ID_SIZE);
    }
    return list->recent;
}

const struct run_summary *run_list_merge(struct run_list *list, uint32_t source,
                                         const struct event *root, struct time_range extent)
{
    MAY_SPILL();
    struct run_summary *run = run_of(list, root->head.trace);
    bool has_root = run->root.head.type == EVENT_SPAN;

    run->extent = range_union(run->extent, extent);
    if (root->head.type != EVENT_SPAN || event_is_state(&root->head))
        return run;
    if (has_root && root->head.parent == run->root.head.parent)
        add_sibling(run, source, root);
    else if (!has_root || is_further_out(run, source, &root->head))
        set_root(run, source, root);
    return run;
}

void run_list_add(struct run_list *list, uint32_t source, const struct event *event)
{
    if (event->head.type == EVENT_LOSS)
        loss_total_add(&list->lost, event->head.count);
    else if (event_has_trace(&event->head))
        run_list_merge(list, source, event, event_extent(&event->head));
}

bool run_is_sound(const struct run_summary *run)
{
    return !is_running(&run->root.head) && !event_has_failed(&run->root);
}

static int by_value(const void *left, const void *right)
{
    return ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

/* Hoare's selection. It leaves no greater value before that rank. */
int64_t value_of_rank(int64_t *values, size_t count, size_t rank)
{
    ptrdiff_t first = 0, last = (ptrdiff_t)count - 1;

    for (int rounds = 0; first < last && rounds < SELECTION_ROUNDS_MAX; rounds++) {
        int64_t pivot = values[rank];
        ptrdiff_t low = first, high = last;
        while (low <= high) {
            while (values[low] < pivot)
                low++;
            while (values[high] > pivot)
                high--;
            if (low > high)
                break;
            int64_t moved = values[low];
            values[low++] = values[high];
            values[high--] = moved;
        }
        first = high < (ptrdiff_t)rank ? low : first;
        last = (ptrdiff_t)rank < low ? high : last;
    }
    if (first < last)
        array_sort(values + first, (size_t)(last - first + 1), sizeof *values, by_value);
    return values[rank];
}

int64_t median_of(int64_t *values, size_t count)
{
    int64_t high = value_of_rank(values, count, count / 2), low = count % 2 ? high : values[0];

    for (size_t i = 1; i < count / 2; i++)
        low = max_i64(low, values[i]);
    return wrapping_add(low, (int64_t)((uint64_t)wrapping_sub(high, low) / 2));
}

static int by_start(const void *left, const void *right)
{
    const struct event_head *a = &(*(struct run_summary *const *)left)->root.head;
    const struct event_head *b = &(*(struct run_summary *const *)right)->root.head;

    return ORDER(a->time, b->time) ?: memcmp(a->trace, b->trace, TRACE_ID_SIZE);
}

/* `run` is the last of its name, and `lengths` has room for them all. */
static void set_usual(struct run_summary *run, int64_t *lengths)
{
    uint32_t count = 0;

    for (const struct run_summary *peer = run; peer; peer = peer->previous)
        if (run_is_sound(peer))
            lengths[count++] = peer->root.head.duration;
    for (int64_t usual = count ? median_of(lengths, count) : 0; run;
         run = (struct run_summary *)run->previous) {
        run->usual = usual;
        run->peers = count;
    }
}

void run_list_finish(struct run_list *list)
{
    struct table names = {.value_size = sizeof(struct run_summary *)};
    MAY_SPILL();

    list->runs.count = 0;
    for (uint32_t i = 0; i < table_limit(&list->by_trace); i++) {
        struct run_summary *run = table_value(&list->by_trace, i);
        struct event_head *head = &run->root.head;
        struct time_range own = event_extent(head);
        head->time = own.start;
        head->duration =
            (is_running(head) ? max_i64(own.end, run->extent.end) : own.end) - own.start;
        if (head->type == EVENT_SPAN)
            *ARRAY_PUSH(list->runs) = run;
    }
    ARRAY_SORT(list->runs, by_start);
    for (size_t i = 0; i < list->runs.count; i++) {
        struct run_summary *run = list->runs.items[i];
        struct run_summary **last = table_value(&names, table_add(&names, run->root.name, NULL));
        run->previous = *last;
        *last = run;
    }

    int64_t *lengths = must_calloc(list->runs.count + 1, sizeof *lengths);
    for (uint32_t i = 0; i < table_limit(&names); i++)
        set_usual(*(struct run_summary **)table_value(&names, i), lengths);
    free(lengths);
    table_clear(&names);
}

void run_list_clear(struct run_list *list)
{
    for (uint32_t i = 0; i < table_limit(&list->by_trace); i++)
        buffer_free(&((struct run_summary *)table_value(&list->by_trace, i))->texts);
    table_clear(&list->by_trace);
    free(list->runs.items);
    *list = (struct run_list){0};
}

const struct run_summary *run_list_find(const struct run_list *list, const uint8_t *trace)
{
    const struct run_summary *run =
        table_value(&list->by_trace,
                    table_find(&list->by_trace, (struct text){(const char *)trace, TRACE_ID_SIZE}));

    return run && run->root.head.type == EVENT_SPAN ? run : NULL;
}

/* Lower is better. */
enum likeness {
    EARLIER_AND_SOUND,
    SOUND,
    SAME_NAME,
    OTHER_NAME,
    ITSELF,
};

/* Jobs that were given one TRACEPARENT share a trace, but not a root. */
static enum likeness likeness_of(const struct run_summary *other, const struct run_summary *run)
{
    const struct event_head *a = &other->root.head, *b = &run->root.head;

    if (a->id == b->id && !memcmp(a->trace, b->trace, TRACE_ID_SIZE))
        return ITSELF;
    if (!text_equal(other->root.name, run->root.name))
        return OTHER_NAME;
    return !run_is_sound(other) ? SAME_NAME : a->time < b->time ? EARLIER_AND_SOUND : SOUND;
}

size_t run_list_find_peers(const struct run_list *list, const struct run_summary *run,
                           const struct run_summary **peers, size_t limit)
{
    enum likeness best = list->runs.count == 1 ? OTHER_NAME : SAME_NAME;
    size_t count = 0;

    for (size_t i = list->runs.count; i-- > 0;) {
        enum likeness likeness = likeness_of(list->runs.items[i], run);
        if (likeness < best) {
            best = likeness;
            count = 0;
        }
        if (likeness == best && count < limit)
            peers[count++] = list->runs.items[i];
    }
    return count;
}

struct run_id run_id_of(const uint8_t *trace)
{
    struct run_id id = {{0}};

    for (int i = 0; i < RUN_ID_LENGTH; i++)
        id.text[i] = "0123456789abcdef"[trace[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return id;
}

static bool is_id(const char *choice)
{
    size_t length = strlen(choice);

    return length > 0 && length <= RUN_ID_LENGTH &&
           strspn(choice, "0123456789abcdefABCDEF") == length;
}

bool run_choice_is_valid(const char *choice)
{
    return is_id(choice) || !strcmp(choice, "last") || !strcmp(choice, "slowest") ||
           !strcmp(choice, "failed");
}

const struct run_summary *run_list_choose(const struct run_list *list, const char *choice,
                                          struct error *error)
{
    bool by_id = is_id(choice), wants_failed = !strcmp(choice, "failed");
    bool wants_slowest = !strcmp(choice, "slowest");
    const struct run_summary *chosen = NULL;
    size_t fitting = 0;

    for (size_t i = 0; i < list->runs.count; i++) {
        const struct run_summary *run = list->runs.items[i];
        if ((by_id &&
             strncasecmp(run_id_of(run->root.head.trace).text, choice, strlen(choice)) != 0) ||
            (wants_failed && !event_has_failed(&run->root)) ||
            (wants_slowest && chosen && run->root.head.duration < chosen->root.head.duration))
            continue;
        chosen = run;
        fitting++;
    }
    if (by_id && fitting > 1)
        error_set(error, "%zu runs have an id that starts with %s; give more of it", fitting,
                  choice);
    else if (chosen)
        return chosen;
    else if (list->runs.count == 0)
        error_set(error, "there are no runs to choose from");
    else if (by_id)
        error_set(error, "there is no run %s; 'pmweave runs' lists them", choice);
    else
        error_set(error, "no run has failed");
    return NULL;
}
