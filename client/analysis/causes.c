#include "client/analysis/causes.h"

#include "client/analysis/critical_path.h"
#include "client/trace/hot_functions.h"

enum {
    STEP_STRETCHES = 4096,
    RANKED_MAX = 1000,
    CALLERS_MAX = 32,
    CALLER_DISTANCE_MAX = 256,
    RECENT_SITES = 256,
    LONG_STRETCHES_MAX = 50000,
    LONG_PROGRAMS_MAX = 5, /* in a row, in one run */
};

/* A shorter step is not split into its shares. */
#define SHORTEST_SPLIT MILLISECOND

struct cause_key {
    /* Hashes: of the name, file, line and host; of a lock or a peer; and of a long command. */
    uint64_t site, object, command;
    int32_t rank;
    uint32_t why;
};

struct cause_sum {
    int64_t critical;
    int64_t in_span,
        longest; /* the time in `span` since another had its turn, and the most so far */
    int64_t longest_wait;
    int64_t holding; /* the time for which it held up `held_up` */
    struct text held_up;
    int64_t by_evidence[EVIDENCE_COUNT];
    uint32_t span, best_span, woken;
    record_ref wait;
    int32_t rank;
    uint32_t place; /* in `ranked` */
    uint8_t why;
    bool is_between;
};

struct cause_search {
    struct causes_options options;
    struct activity_reader reader;
    struct path_walk *walk;
    struct table sums;
    struct table ranks;   /* by process_key() */
    uint32_t *line_spans; /* for each span, the nearest of a script's at or above it */
    struct hot_functions functions;
    struct recent_site {
        struct site_id {
            uint64_t fields, line_fields;
            uint32_t name, host;
        } id;
        uint64_t hash, command;
        struct cause_key key; /* of its last stretch, and the sum for that or NULL */
        struct cause_sum *sum;
    } sites[RECENT_SITES];
};

bool causes_need(const struct event *event)
{
    const struct source_traits *traits = source_traits(event->head.source);
    struct field field;

    if (event->head.type == EVENT_LOSS || traits->is_text)
        return false;
    if (traits->is_system)
        return event->head.type == EVENT_SPAN;
    if (traits->is_process || (traits->is_script && event->head.type == EVENT_SPAN) ||
        text_starts_with(event->name, TEXT("mpi.")))
        return true;
    for (struct text rest = event->fields; fields_next(&rest, &field);)
        if (text_equal(field.key, TEXT("send")) || text_equal(field.key, TEXT("receive")) ||
            text_equal(field.key, TEXT("lock")) || text_equal(field.key, TEXT("rank")))
            return true;
    return false;
}

static void find_ranks(struct cause_search *search)
{
    const struct tree *tree = search->reader.tree;
    uint64_t last = 0;
    struct field rank;

    search->ranks.value_size = sizeof(int32_t);
    for (uint32_t span = 0; tree->has_marker_fields && span < tree->spans.count; span++) {
        record_ref ref = tree->spans.items[span].ref;
        uint64_t process = process_key(store_origin(tree->store, ref));
        if (process == last || !store_is_marker(tree->store, ref) ||
            !fields_find(store_fields(tree->store, ref), TEXT("rank"), &rank) ||
            rank.type != FIELD_INT)
            continue;
        *(int32_t *)table_value(&search->ranks, table_add(&search->ranks, KEY_OF(process), NULL)) =
            (int32_t)rank.integer;
        last = process;
    }
}

static int32_t rank_of(const struct cause_search *search, uint32_t span)
{
    uint64_t process = process_key(tree_origin(search->reader.tree, span));
    const int32_t *rank =
        search->ranks.count
            ? table_value(&search->ranks, table_find(&search->ranks, KEY_OF(process)))
            : NULL;

    return rank ? *rank : -1;
}

static bool is_of_script(const struct tree *tree, uint32_t span)
{
    return store_traits(tree->store, tree->spans.items[span].ref)->is_script;
}

static uint32_t line_span_of(struct cause_search *search, uint32_t span)
{
    const struct tree *tree = search->reader.tree;

    if (!tree->has_scripts || is_of_script(tree, span))
        return span;
    if (!search->line_spans) {
        search->line_spans = must_calloc(tree->spans.count, sizeof *search->line_spans);
        for (uint32_t i = 0; i < tree->spans.count; i++) {
            uint32_t own = tree->top_down[i], parent = tree->spans.items[own].parent;
            search->line_spans[own] =
                parent == NO_SPAN || is_of_script(tree, own) ? own : search->line_spans[parent];
        }
    }
    return search->line_spans[span];
}

/* Between its spans, a thread goes by the name that the kernel gave it, if any. */
static struct text name_of(struct cause_search *search, uint32_t span, bool is_between)
{
    const struct tree *tree = search->reader.tree;
    record_ref ref = tree->spans.items[span].ref;
    struct text name = activity_script(&search->reader, span)->program;

    if (store_traits(tree->store, ref)->is_system &&
        (is_between || text_equal(store_name(tree->store, ref), TEXT("process:life"))))
        name = string_field(store_fields(tree->store, ref), TEXT("process"));
    return name.length ? name : is_between ? TEXT("(between spans)") : store_name(tree->store, ref);
}

static struct recent_site *site_of(struct cause_search *search, const struct path_step *step)
{
    const struct tree *tree = search->reader.tree;
    uint32_t line_span = line_span_of(search, step->span);
    record_ref ref = tree->spans.items[step->span].ref;
    struct site_id id = {store_fields_key(tree->store, ref),
                         store_fields_key(tree->store, tree->spans.items[line_span].ref),
                         step->is_between ? UINT32_MAX : store_record(tree->store, ref)->name,
                         store_origin(tree->store, ref)->host + 1};
    struct recent_site *site = &search->sites[(id.fields + UINT64_C(31) * id.name) % RECENT_SITES];

    if (site->id.fields != id.fields || site->id.line_fields != id.line_fields ||
        site->id.name != id.name || site->id.host != id.host) {
        uint64_t name = text_hash(name_of(search, step->span, step->is_between));
        const struct script_span *place = activity_script(&search->reader, line_span);
        uint64_t parts[] = {name, text_hash(place->file), place->line, id.host};
        *site = (struct recent_site){
            id, text_hash(KEY_OF(parts)),
            text_hash(activity_script(&search->reader, step->span)->command), .sum = NULL};
    }
    return site;
}

static struct text object_of(const struct tree *tree, uint32_t span, record_ref wait,
                             enum cause_why why)
{
    struct text fields = store_fields(tree->store, tree->spans.items[span].ref);

    if (wait)
        return wait_details_of(tree->store, wait).object;
    return why == WHY_LOCK ? string_field(fields, TEXT("lock")) : TEXT("");
}

/* The wait that tells of that share of the step. */
static record_ref wait_behind(const struct path_step *step, enum cause_why why)
{
    const struct tree_wait *wait = step->slice.wait;

    return wait && wait->kind != WAITS_CHILD && !wait->is_misnamed && why == step->slice.why
               ? wait->ref
               : NO_RECORD;
}

static void note_example(struct cause_sum *sum, const struct tree *tree,
                         const struct path_step *step, int64_t length)
{
    record_ref wait = wait_behind(step, sum->why);
    uint32_t woken = sum->why == step->slice.why ? step->woken : NO_SPAN;

    sum->in_span = (sum->span == step->span ? sum->in_span : 0) + length;
    sum->span = step->span;
    if (sum->in_span > sum->longest) {
        sum->longest = sum->in_span;
        sum->best_span = step->span;
        sum->is_between = step->is_between;
    }
    if (step->held_up.length && sum->holding && text_equal(step->held_up, sum->held_up)) {
        sum->holding += length;
    } else if (step->held_up.length && length > sum->holding) {
        sum->held_up = step->held_up;
        sum->holding = length;
    }
    if (!wait && woken == NO_SPAN)
        return;

    /* One that names the other party comes first. */
    bool names_holder = wait && wait_details_of(tree->store, wait).holder_pid;
    int64_t weight = names_holder ? length : length / 4;
    if (weight >= sum->longest_wait) {
        sum->longest_wait = weight;
        sum->wait = wait;
        sum->woken = woken;
    }
}

static struct cause_sum *sum_for(struct cause_search *search, struct recent_site *site,
                                 struct cause_key key)
{
    bool added;

    if (site->sum && site->key.object == key.object && site->key.command == key.command &&
        site->key.rank == key.rank && site->key.why == key.why)
        return site->sum;
    site->key = key;

    uint32_t id = table_add(&search->sums, KEY_OF(site->key), &added);
    site->sum = table_value(&search->sums, id);
    if (added)
        *site->sum =
            (struct cause_sum){.why = key.why, .rank = key.rank, .woken = NO_SPAN, .place = id};
    return site->sum;
}

static void add_stretch(struct causes *causes, const struct path_step *step, enum cause_why why,
                        struct time_range range)
{
    struct cause_search *search = causes->search;
    const struct tree *tree = search->reader.tree;
    record_ref wait = wait_behind(step, why);
    struct recent_site *site = site_of(search, step);
    const struct tree_span *span = &tree->spans.items[step->span];
    struct cause_key key = {site->hash, .rank = rank_of(search, step->span), .why = why};
    int64_t length = range.end - range.start;

    if (why == WHY_LOCK || why == WHY_SOCKET)
        key.object = text_hash(object_of(tree, step->span, wait, why));
    /* A program has no line of its own, so one that stands out is told apart by its files. */
    if (store_is_program(tree->store, span->ref) &&
        span->end - span->start > (causes->range.end - causes->range.start) / LONG_PROGRAMS_MAX)
        key.command = site->command;

    struct cause_sum *sum = sum_for(search, site, key);
    uint32_t id = sum->place;
    sum->critical += length;
    sum->by_evidence[step->slice.evidence] += length;
    note_example(sum, tree, step, length);
    if (why == WHY_CPU)
        hot_functions_note(&search->functions, tree, step->span,
                           step->slice.wait && step->slice.wait->kind == WAITS_FUTEX ? 0
                                                                                     : step->thread,
                           id, range);
    if (!wait && step->slice.state != NO_SPAN)
        wait = tree->spans.items[step->slice.state].ref;

    struct path_stretch stretch = {range.start,
                                   range.end,
                                   step->span,
                                   id,
                                   wait,
                                   range.end == step->to ? step->edge : EDGE_NONE,
                                   step->is_between};
    if (search->options.visit)
        search->options.visit(search->options.context, &stretch, why);
    if (!search->options.skips_short ||
        length >= (causes->range.end - causes->range.start) / LONG_STRETCHES_MAX)
        *ARRAY_PUSH(causes->path) = stretch;
}

/* The evidence gives the shares of a step, but not their order. */
static void add_step(struct causes *causes, const struct path_step *step)
{
    int64_t length = step->to - step->from, to = step->to;
    enum cause_why most = step->slice.why;
    float shares[WHY_COUNT];

    if (slice_awake(&step->slice) > 0) {
        slice_shares(&step->slice, shares);
        for (enum cause_why why = 0; why < WHY_COUNT; why++)
            most = shares[why] > shares[most] ? why : most;
        for (enum cause_why why = 0; length >= SHORTEST_SPLIT && why < WHY_COUNT; why++) {
            int64_t part = (int64_t)((double)length * shares[why]);
            if (why == most || shares[why] < 0.05 || part >= to - step->from)
                continue;
            add_stretch(causes, step, why, (struct time_range){to - part, to});
            to -= part;
        }
    }
    add_stretch(causes, step, most, (struct time_range){step->from, to});
}

static void find_callers(struct cause *cause, struct cause_search *search, uint32_t span)
{
    const struct tree *tree = search->reader.tree;

    for (int up = 0; up < CALLER_DISTANCE_MAX && cause->callers.count < CALLERS_MAX; up++) {
        const struct script_span *script = activity_script(&search->reader, span);
        /* A script has no line if it was called by another word, such as `exec`. */
        uint32_t called = script->is_container && !script->line ? span : NO_SPAN;
        if ((span = tree->spans.items[span].parent) == NO_SPAN)
            return;
        script = activity_script(&search->reader, span);
        if (called == NO_SPAN || script->is_container)
            called = span;
        struct cause_caller caller = {span_real_name(tree->store, tree->spans.items[called].ref),
                                      script->file, script->line};
        /* A command with a script's spans below it is the call of that script. */
        if (script->line > 0 && !script->is_grouping &&
            (script->is_container || caller.line != cause->line ||
             !text_equal(caller.file, cause->file)))
            *ARRAY_PUSH(cause->callers) = caller;
    }
}

static void find_holder(struct cause *cause, const struct tree *tree, const struct cause_sum *sum)
{
    if (sum->wait) {
        struct wait_details wait = wait_details_of(tree->store, sum->wait);
        cause->holder = wait.holder;
        cause->holder_pid = wait.holder_pid;
    }
    if (!cause->holder_pid && sum->woken != NO_SPAN) {
        struct text fields = store_fields(tree->store, tree->spans.items[sum->woken].ref);
        cause->holder = string_field(fields, TEXT("waker_name"));
        cause->holder_pid = (int32_t)number_field(fields, TEXT("waker"));
    }
}

static struct cause describe(struct cause_search *search, const struct cause_sum *sum)
{
    const struct tree *tree = search->reader.tree;
    uint32_t span = sum->best_span, line_span = line_span_of(search, span);
    uint32_t owner = activity_owner(&search->reader, span);
    struct script_span place = *activity_script(&search->reader, line_span);
    struct cause cause = {
        .critical = sum->critical,
        .why = sum->why,
        .host = tree_origin(tree, span)->host,
        .span = span,
        .name = name_of(search, span, sum->is_between),
        .command = sum->is_between ? TEXT("") : activity_script(&search->reader, span)->command,
        .file = place.file,
        .object = object_of(tree, span, sum->wait, sum->why),
        .holder = TEXT(""),
        .function = TEXT(""),
        .held_up = sum->holding > sum->critical / 2 ? sum->held_up : TEXT(""),
        .line = place.line,
        .rank = sum->rank,
    };

    for (enum cause_evidence evidence = 0; evidence < EVIDENCE_COUNT; evidence++)
        if (sum->by_evidence[evidence] > sum->by_evidence[cause.evidence])
            cause.evidence = evidence;
    /* A shell's peak is that of its largest command. */
    if (owner != NO_SPAN && !tree_is_container(tree, owner))
        cause.max_rss = number_field(store_fields(tree->store, tree->spans.items[owner].ref),
                                     TEXT("max_rss_bytes"));
    find_holder(&cause, tree, sum);
    find_callers(&cause, search, line_span);
    return cause;
}

/* Of equals, the earliest: the walk found that one last. */
static int by_length(const void *left, const void *right)
{
    const struct cause_sum *a = *(struct cause_sum *const *)left,
                           *b = *(struct cause_sum *const *)right;

    return ORDER(b->critical, a->critical) ?: ORDER(b->place, a->place);
}

static void rank_causes(struct causes *causes)
{
    struct cause_search *search = causes->search;
    ARRAY_OF(struct cause_sum *) sums = {0};

    for (uint32_t id = table_limit(&search->sums); id-- > 0;)
        *ARRAY_PUSH(sums) = table_value(&search->sums, id);
    ARRAY_SORT(sums, by_length);
    hot_functions_find(&search->functions, search->reader.tree);
    for (size_t i = 0; i < sums.count; i++) {
        struct cause_sum *sum = sums.items[i];
        if (i < RANKED_MAX) {
            *ARRAY_PUSH(causes->ranked) = describe(search, sum);
            ARRAY_LAST(causes->ranked).function =
                hot_function_of(&search->functions, sum->place, ARRAY_LAST(causes->ranked).name);
        } else if (i == RANKED_MAX) {
            *ARRAY_PUSH(causes->ranked) = (struct cause){
                sum->critical, .host = tree_origin(search->reader.tree, sum->best_span)->host,
                .span = sum->best_span, .name = TEXT("(others)"), .rank = -1};
        } else {
            ARRAY_LAST(causes->ranked).critical += sum->critical;
        }
        sum->place = causes->ranked.count - 1;
    }
    free(sums.items);
}

static void put_in_order(struct causes *causes)
{
    struct path_stretch *path = causes->path.items;

    for (size_t i = 0, count = causes->path.count; i < count / 2; i++) {
        struct path_stretch later = path[i];
        path[i] = path[count - 1 - i];
        path[count - 1 - i] = later;
    }
    for (uint32_t i = 0; i < causes->path.count; i++) {
        path[i].cause =
            ((struct cause_sum *)table_value(&causes->search->sums, path[i].cause))->place;
        *ARRAY_PUSH(causes->ranked.items[path[i].cause].stretches) = i;
    }
}

static void end_search(struct causes *causes)
{
    struct cause_search *search = causes->search;

    if (!search)
        return;
    path_walk_free(search->walk);
    activity_reader_clear(&search->reader);
    hot_functions_clear(&search->functions);
    table_clear(&search->sums);
    table_clear(&search->ranks);
    free(search->line_spans);
    free(search);
    causes->search = NULL;
}

void causes_begin(struct causes *causes, const struct tree *tree, struct causes_options options)
{
    struct cause_search *search = must_calloc(1, sizeof *search);

    *causes = (struct causes){.search = search};
    search->options = options;
    search->reader.tree = tree;
    search->sums.value_size = sizeof(struct cause_sum);
    search->walk = path_walk_new(&search->reader, options.member, &causes->whole, &causes->range);
    find_ranks(search);
}

bool causes_advance(struct causes *causes)
{
    struct path_step step;

    if (!causes->search)
        return false;
    for (int i = 0; i < STEP_STRETCHES; i++) {
        if (!path_walk_next(causes->search->walk, &step)) {
            rank_causes(causes);
            put_in_order(causes);
            end_search(causes);
            return false;
        }
        add_step(causes, &step);
    }
    return true;
}

void causes_clear(struct causes *causes)
{
    end_search(causes);
    for (size_t i = 0; i < causes->ranked.count; i++) {
        free(causes->ranked.items[i].callers.items);
        free(causes->ranked.items[i].stretches.items);
    }
    free(causes->ranked.items);
    free(causes->path.items);
    *causes = (struct causes){0};
}
