#include "client/analysis/activity.h"

#include "client/analysis/self_time.h"
#include "metrics/pairing/breakdown.h"

#include <math.h>

enum {
    CACHED_SCRIPTS = 256,
    /* The kernel's time for one page fault, in ns, above which that time went on something else. */
    FAULT_COST_MAX = 20000,
    PAGE_BYTES = 4096,
};

#define WEIGHT_OF_OTHERS 0.1F

struct cached_script {
    uint64_t key;
    struct script_span script;
};

/* How a process spent the self time that none of its waits explains. */
struct process_use {
    struct activity_slice slice;
    double unexplained, cpu, runnable; /* in ns */
    float life_cpus;                   /* that all its threads kept busy, over its whole life */
    float fault_share;                 /* of its time on a CPU */
};

const char *cause_why_name(enum cause_why why)
{
    static const char *const names[WHY_COUNT] = {"unknown", "cpu",     "starved", "lock",
                                                 "pipe",    "socket",  "disk",    "memory",
                                                 "sleep",   "stopped", "input",   "message"};

    return names[why];
}

const char *cause_evidence_name(enum cause_evidence evidence)
{
    static const char *const names[EVIDENCE_COUNT] = {"inferred", "sampled", "exact"};

    return names[evidence];
}

void activity_reader_clear(struct activity_reader *reader)
{
    free(reader->states.items);
    free(reader->owners);
    free(reader->scripts);
    table_clear(&reader->uses);
    *reader = (struct activity_reader){0};
}

const struct script_span *activity_script(struct activity_reader *reader, uint32_t span)
{
    const struct store *store = reader->tree->store;
    record_ref ref = reader->tree->spans.items[span].ref;
    uint64_t fields = store_fields_key(store, ref);
    uint64_t key = (fields << 8 | store_origin(store, ref)->source) + 1;

    if (!reader->scripts)
        reader->scripts = must_calloc(CACHED_SCRIPTS, sizeof *reader->scripts);

    struct cached_script *cached = &reader->scripts[fields % CACHED_SCRIPTS];
    if (cached->key != key)
        *cached = (struct cached_script){key, script_span_of(store, ref)};
    return &cached->script;
}

static enum thread_state state_of(const struct tree *tree, uint32_t span)
{
    struct event event;

    store_event(tree->store, tree->spans.items[span].ref, &event);

    enum thread_state state = thread_state_of(&event);
    /* The kernel left out the switch that ended it, so the thread may have run meanwhile. */
    return state == THREAD_RUNNABLE && event.head.state == SPAN_UNFINISHED ? THREAD_UNKNOWN : state;
}

const struct span_index *activity_states(struct activity_reader *reader)
{
    const struct tree *tree = reader->tree;

    if (reader->has_states)
        return &reader->states;
    reader->has_states = true;
    for (uint32_t span = 0; tree->has_system_spans && span < tree->spans.count; span++)
        if (store_traits(tree->store, tree->spans.items[span].ref)->is_system &&
            state_of(tree, span) != THREAD_UNKNOWN)
            *ARRAY_PUSH(reader->states) = (struct indexed_span){
                thread_key(tree_origin(tree, span)), tree->spans.items[span].start, span};
    span_index_sort(&reader->states);
    return &reader->states;
}

/* A shell that is not watched knows only the CPU time of each command with all that is below it. */
static uint32_t choose_owner(struct activity_reader *reader, uint32_t span, uint32_t parents)
{
    const struct tree *tree = reader->tree;
    bool is_parent_watched = parents != NO_SPAN && activity_script(reader, parents)->is_watched;
    const struct script_span *script = activity_script(reader, span);
    struct span_list children = tree_children(tree, span);

    if (store_is_marker(tree->store, tree->spans.items[span].ref))
        return parents;
    if (script->is_watched)
        return span;
    if (is_parent_watched)
        return parents;
    return script->cpu >= 0 && !script->is_container && !script->is_grouping &&
                   (children.count == 0 ||
                    store_is_marker(tree->store, tree->spans.items[children.items[0]].ref))
               ? span
               : NO_SPAN;
}

uint32_t activity_owner(struct activity_reader *reader, uint32_t span)
{
    const struct tree *tree = reader->tree;

    if (!tree->has_cpu_times)
        return NO_SPAN;
    if (!reader->owners) {
        reader->owners = must_calloc(tree->spans.count, sizeof *reader->owners);
        for (uint32_t i = 0; i < tree->spans.count; i++) {
            uint32_t own = tree->top_down[i], parent = tree->spans.items[own].parent;
            bool inherits = parent != NO_SPAN && tree_is_same_process(tree, own, parent);
            reader->owners[own] =
                choose_owner(reader, own, inherits ? reader->owners[parent] : NO_SPAN);
        }
    }
    return reader->owners[span];
}

/* A wait for children that were too short to be seen. Their CPU time is their parent's. */
static bool is_for_unseen(const struct tree_wait *wait)
{
    return wait->kind == WAITS_CHILD && wait->other == NO_SPAN;
}

struct use_count {
    const struct tree *tree;
    struct process_use *use;
};

static void count_unexplained(void *context, uint32_t span, int64_t from, int64_t to)
{
    const struct use_count *count = context;
    int64_t shift = tree_shift(count->tree, span);
    struct time_range range = {from - shift, wrapping_sub(to, shift)};
    struct wait_list waits = tree_waits(count->tree, span, range);

    count->use->unexplained += (double)(to - from);
    for (const struct tree_wait *wait = waits.first; wait != waits.end; wait++) {
        double length = is_for_unseen(wait) ? 0 : (double)wait_overlap(wait, range);
        count->use->unexplained -= length;
        count->use->cpu -= wait->cpu * length;
        count->use->runnable -=
            (wait->kind == WAITS_STARVED ? wait->share : 1 - wait->share - wait->cpu) * length;
    }
}

static void count_spans_of(struct activity_reader *reader, uint32_t owner, struct process_use *use)
{
    ARRAY_OF(uint32_t) left = {0};
    /* It then includes the programs that took its place. */
    bool has_one_figure = activity_script(reader, owner)->own_cpu < 0;

    for (*ARRAY_PUSH(left) = owner; left.count;) {
        uint32_t span = left.items[--left.count];
        struct span_list children = tree_children(reader->tree, span);
        childless_time_visit(reader->tree, span, count_unexplained,
                             &(struct use_count){reader->tree, use});
        for (const uint32_t *child = children.items; child < children.items + children.count;
             child++) {
            if (reader->tree->spans.items[*child].is_background)
                continue;
            if (reader->owners[*child] == owner)
                *ARRAY_PUSH(left) = *child;
            else if (has_one_figure && tree_is_same_process(reader->tree, *child, owner))
                use->cpu -= (double)max_i64(activity_script(reader, *child)->cpu, 0);
        }
    }
    free(left.items);
}

/* The share of its CPU time that went on page faults, if they dominated; or else 0. */
static double fault_share(struct text fields, double cpu)
{
    double system = (double)number_field(fields, TEXT("own_system_ns"));
    /* One fault may bring a huge page. */
    double pages = fmax((double)number_field(fields, TEXT("own_minor_faults")),
                        (double)number_field(fields, TEXT("max_rss_bytes")) / PAGE_BYTES);

    return system > cpu / 2 && system < pages * FAULT_COST_MAX &&
                   number_field(fields, TEXT("max_rss_bytes")) > 64 * (int64_t)MEBIBYTE
               ? fmin(1, system / cpu)
               : 0;
}

/* A process that was awake for most of that time is taken to have been awake for all of it: the
 * rest is the error of the waits' ends. */
static struct activity_slice judge_use(const struct process_use *use, bool is_watched)
{
    double length = fmax(use->unexplained, 1), cpu = fmax(use->cpu, 0) / length;
    double starved = fmax(0, fmin(use->runnable / length, 1 - cpu)), awake = cpu + starved;
    struct activity_slice slice = {
        .cpu = (float)(awake >= 0.5 ? cpu / awake : cpu),
        .starved = (float)(awake >= 0.5 ? starved / awake : starved),
        .evidence = awake >= 0.9 ? EVIDENCE_EXACT : EVIDENCE_INFERRED,
        .measured_cpus = (float)fmin(cpu, fmax(1, use->life_cpus)),
        .most_awake = (float)(2 * (fmax(use->cpu, 0) + fmax(use->runnable, 0)) + MILLISECOND),
    };

    if (is_watched && slice.evidence != EVIDENCE_EXACT && awake >= 0.5)
        slice.evidence = EVIDENCE_SAMPLED;
    return slice;
}

static void measure_use(struct activity_reader *reader, uint32_t owner, struct process_use *use)
{
    const struct tree *tree = reader->tree;
    const struct tree_span *span = &tree->spans.items[owner];
    struct script_span script = *activity_script(reader, owner);
    struct text fields = store_fields(tree->store, span->ref);
    double own_cpu = (double)(script.own_cpu >= 0 ? script.own_cpu : script.cpu);

    /* Figures come when it ends. Had it been blocked so far, a wait would say so. */
    if (script.cpu < 0) {
        use->slice = (struct activity_slice){.cpu = store_record(tree->store, span->ref)->is_open,
                                             .measured_cpus = -1};
        return;
    }
    use->life_cpus = (float)(own_cpu / (double)max_i64(span->end - span->start, 1));
    use->fault_share = (float)fault_share(fields, own_cpu);
    use->cpu = own_cpu;
    if (script.own_cpu >= 0)
        use->cpu += (double)number_field(fields, TEXT("short_children_cpu_ns"));
    /* It includes that of the descendants. */
    use->runnable = (double)script.runnable * fmin(1, use->cpu / (double)max_i64(script.cpu, 1));
    count_spans_of(reader, owner, use);
    use->slice = judge_use(use, script.is_watched);
    /* Outside the scope its waits are missing, and so its totals explain too little. */
    if (script.is_watched && slice_awake(&use->slice) < 0.5 &&
        !range_covers(tree->scope.hosts[tree_origin(tree, owner)->host].range,
                      tree_scope_extent(&tree->scope, tree->store, span->ref)))
        use->slice = (struct activity_slice){.cpu = 1, .measured_cpus = -1};
    if (use->cpu > 2 * own_cpu)
        use->slice.evidence = EVIDENCE_INFERRED;
}

static const struct process_use *use_of(struct activity_reader *reader, uint32_t span)
{
    static const struct process_use unknown = {.slice.measured_cpus = -1};
    uint32_t owner = activity_owner(reader, span);
    bool added;

    if (owner == NO_SPAN)
        return &unknown;
    reader->uses.value_size = sizeof(struct process_use);

    struct process_use *use =
        table_value(&reader->uses, table_add(&reader->uses, KEY_OF(owner), &added));
    if (added)
        measure_use(reader, owner, use);
    return use;
}

static enum cause_why why_of(const struct tree_wait *wait)
{
    static const enum cause_why whys[WAIT_KIND_COUNT] = {
        [WAITS_DISK] = WHY_DISK,     [WAITS_INPUT] = WHY_INPUT,     [WAITS_LOCK] = WHY_LOCK,
        [WAITS_MEMORY] = WHY_MEMORY, [WAITS_PIPE] = WHY_PIPE,       [WAITS_SLEEP] = WHY_SLEEP,
        [WAITS_SOCKET] = WHY_SOCKET, [WAITS_STARVED] = WHY_STARVED, [WAITS_STOPPED] = WHY_STOPPED,
    };

    return whys[wait->kind];
}

/* On the times of the records. */
static struct activity_slice sampled_slice(struct activity_reader *reader, uint32_t span,
                                           uint64_t thread, int64_t time)
{
    const struct tree *tree = reader->tree;
    struct time_range before = {TIME_MIN, time};
    struct wait_list waits =
        thread ? tree_waits_of(tree, thread, before) : tree_waits(tree, span, before);
    const struct tree_wait *wait = waits.first ? waits.end - 1 : NULL;
    const struct process_use *use = use_of(reader, span);
    struct activity_slice slice = use->slice;

    if (!wait || wait->range.end < time) {
        /* The counters are not the thread's, but it was looked at and found awake. */
        if (thread && wait)
            slice = (struct activity_slice){
                .cpu = 1, .evidence = EVIDENCE_SAMPLED, .measured_cpus = -1};
        slice.from = wait ? wait->range.end : TIME_EARLIEST;
    } else if (!is_for_unseen(wait)) {
        slice = (struct activity_slice){
            .cpu = wait->cpu,
            .starved = wait->kind == WAITS_STARVED ? 0 : fmaxf(0, 1 - wait->share - wait->cpu),
            .why = why_of(wait),
            .evidence = wait->is_inferred ? EVIDENCE_INFERRED : EVIDENCE_SAMPLED,
            .measured_cpus = slice.measured_cpus < 0 ? -1 : wait->cpu,
        };
        /* It waited for its other threads, or took turns with them, and they worked. */
        if (wait->kind == WAITS_FUTEX && use->life_cpus >= 0.5 &&
            (!thread || wait->range.end - wait->range.start < SAMPLED_END_ERROR))
            slice = (struct activity_slice){.cpu = 1, .measured_cpus = use->life_cpus};
    }
    if (wait && wait->range.end >= time) {
        slice.from = wait->range.start;
        slice.wait = wait;
    }
    slice.memory = slice.cpu * use->fault_share;
    slice.cpu -= slice.memory;
    return slice;
}

/* The interrupt that ended a wait tells its kind. Where it has no name, an uninterruptible wait was
 * most likely for a disk, and any other for a timer: a network wakes from a softirq. */
static void explain_blocked(struct activity_reader *reader, const struct indexed_span *state,
                            struct activity_slice *slice)
{
    const struct tree *tree = reader->tree;
    const struct tree_span *blocked = &tree->spans.items[state->span];
    const struct indexed_span *next = span_index_from(&reader->states, state->key, blocked->end);
    struct text fields = store_fields(tree->store, blocked->ref);
    struct text reason = string_field(fields, TEXT("reason")), interrupt = TEXT("");

    if (next)
        interrupt = string_field(store_fields(tree->store, tree->spans.items[next->span].ref),
                                 TEXT("interrupt"));
    if (text_equal(interrupt, TEXT("timer"))) {
        slice->why = WHY_SLEEP;
    } else if (text_equal(interrupt, TEXT("block"))) {
        slice->why = WHY_DISK;
    } else if (text_equal(interrupt, TEXT("network"))) {
        slice->why = WHY_SOCKET;
    } else if (text_equal(reason, TEXT("T"))) {
        slice->why = WHY_STOPPED;
    } else {
        /* LTTng gives the reason as a number. */
        if (interrupt.length &&
            (text_equal(reason, TEXT("D")) || number_field(fields, TEXT("reason")) == 2))
            slice->why = WHY_DISK;
        else if (text_equal(interrupt, TEXT("irq")))
            slice->why = WHY_SLEEP;
        slice->evidence = EVIDENCE_INFERRED;
    }
}

/* The kernel says exactly when the thread ran. Why it did not is still up to the wait, whose ends
 * are less exact. */
static struct activity_slice exact_slice(struct activity_reader *reader, uint32_t span,
                                         uint64_t thread, const struct indexed_span *state,
                                         int64_t time)
{
    struct activity_slice sampled =
        sampled_slice(reader, span, thread, state->time + (time - state->time + 1) / 2);
    struct activity_slice slice = {state->time, .evidence = EVIDENCE_EXACT};
    bool is_starved = sampled.wait && sampled.wait->kind == WAITS_STARVED;
    enum thread_state kind = state_of(reader->tree, state->span);

    if (kind == THREAD_RUNNING) {
        slice.memory = use_of(reader, span)->fault_share;
        slice.cpu = 1 - slice.memory;
        slice.measured_cpus = 1;
    } else if (kind == THREAD_RUNNABLE) {
        slice.why = WHY_STARVED;
        slice.wait = is_starved ? sampled.wait : NULL;
    } else {
        slice.wait = is_starved ? NULL : sampled.wait;
        slice.why = slice.wait ? why_of(slice.wait) : WHY_UNKNOWN;
        if (slice.why == WHY_UNKNOWN)
            explain_blocked(reader, state, &slice);
        slice.is_blocked = true;
    }
    return slice;
}

struct activity_slice activity_before(struct activity_reader *reader, uint32_t span,
                                      uint64_t thread, int64_t time)
{
    const struct tree *tree = reader->tree;

    if (!activity_may_be_known(tree))
        return (struct activity_slice){TIME_EARLIEST, .measured_cpus = -1, .state = NO_SPAN};

    int64_t shift = tree_shift(tree, span), recorded = wrapping_sub(time, shift);
    const struct indexed_span *state = span_index_before(
        activity_states(reader), thread ?: thread_key(tree_origin(tree, span)), recorded);
    int64_t state_end = state ? tree->spans.items[state->span].end : TIME_MIN;
    struct activity_slice slice;

    if (state && state_end >= recorded) {
        slice = exact_slice(reader, span, thread, state, recorded);
        slice.state = state->span;
    } else {
        slice = sampled_slice(reader, span, thread, recorded);
        slice.from = max_i64(slice.from, state_end);
        slice.state = NO_SPAN;
    }
    slice.from = min_i64(wrapping_add(slice.from, shift), time - 1);
    return slice;
}

static float slice_rest(const struct activity_slice *slice)
{
    return slice_awake(slice) < 1 ? 1 - slice_awake(slice) : 0;
}

void slice_shares(const struct activity_slice *slice, float shares[static WHY_COUNT])
{
    memset(shares, 0, WHY_COUNT * sizeof *shares);
    shares[WHY_CPU] = slice->cpu;
    shares[WHY_STARVED] = slice->starved;
    shares[WHY_MEMORY] = slice->memory;
    shares[slice->why] += slice_rest(slice);
}

double activity_add(struct activity *activity, struct activity_reader *reader, uint32_t span,
                    int64_t from, int64_t to)
{
    double cpu = -1;

    while (to > from) {
        struct activity_slice slice = activity_before(reader, span, 0, to);
        double seconds = (double)(to - max_i64(slice.from, from)) / SECOND;
        activity->seconds[WHY_CPU] += slice.cpu * seconds;
        activity->seconds[WHY_STARVED] += slice.starved * seconds;
        activity->seconds[WHY_MEMORY] += slice.memory * seconds;
        activity->seconds[slice.why] += slice_rest(&slice) * seconds;
        if (slice.measured_cpus >= 0)
            cpu = (cpu < 0 ? 0 : cpu) + slice.measured_cpus * seconds;
        to = slice.from;
    }
    return cpu;
}

struct others_count {
    struct activity *activity;
    const struct tree *tree;
};

static void add_waits_for_others(void *context, uint32_t span, int64_t from, int64_t to)
{
    const struct others_count *count = context;
    int64_t shift = tree_shift(count->tree, span);
    struct time_range range = {from - shift, wrapping_sub(to, shift)};
    struct wait_list waits = tree_waits(count->tree, span, range);

    for (const struct tree_wait *wait = waits.first; wait != waits.end; wait++)
        if (wait->other != NO_SPAN && why_of(wait) != WHY_UNKNOWN)
            count->activity->seconds[why_of(wait)] +=
                WEIGHT_OF_OTHERS * wait->share * (double)wait_overlap(wait, range) / SECOND;
}

void activity_add_waits_for_others(struct activity *activity, const struct tree *tree,
                                   uint32_t span)
{
    childless_time_visit(tree, span, add_waits_for_others, &(struct others_count){activity, tree});
}

const char *activity_verdict(const struct activity *activity)
{
    enum cause_why most = WHY_UNKNOWN;

    for (enum cause_why why = 0; why < WHY_COUNT; why++)
        most = activity->seconds[why] > activity->seconds[most] ? why : most;
    return activity->seconds[most] > 0 ? cause_why_name(most) : NULL;
}
