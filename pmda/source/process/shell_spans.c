#include "pmda/source/process/shell_spans.h"

#include "metrics/util/format.h"
#include "pmda/source/process/tree.h"

#include <sys/eventfd.h>
#include <sys/stat.h>

#define END_TIMEOUT (2 * SECOND)
#define SHORTEST_FORK (20 * MICROSECOND)

enum {
    PROCESSES_MAX = 1 << 16
};

struct shell_span {
    struct hash_link link;
    uint32_t uid;
    uint64_t id, parent;
    int64_t start, asked_at;
    struct process *process;
    struct process *command; /* a child of `process` that it stands for */
    uint64_t name_hash;
    bool is_command;          /* of its shell, and not the whole of its process */
    bool is_variable;         /* its name is that of a variable */
    bool is_script, is_named; /* of the kind script; made by `pcp_trace begin` */
    bool is_barred;           /* its user may not learn of its process */
    bool may_move;            /* its parent is only the nearest that the environment named */
};

static struct {
    struct process_tree *tree;
    bool watches_scripts;
    int wake;
    int64_t horizon;
    struct hash_table by_id;
    struct buffer own_fields, fields;
} shells;

static bool free_span(void *span, void *unused)
{
    (void)unused;
    free(span);
    return false;
}

void shell_spans_connect(struct process_tree *tree, bool watches_scripts, int wake)
{
    shells.tree = tree;
    shells.watches_scripts = watches_scripts;
    shells.wake = wake;
    if (tree)
        return;
    hash_table_sift(&shells.by_id, free_span, NULL);
    hash_table_free(&shells.by_id);
    buffer_free(&shells.own_fields);
    buffer_free(&shells.fields);
}

void shell_spans_read_until(int64_t time)
{
    if (time > shell_spans_horizon())
        __atomic_store_n(&shells.horizon, time, __ATOMIC_RELAXED);
}

int64_t shell_spans_horizon(void)
{
    return __atomic_load_n(&shells.horizon, __ATOMIC_RELAXED);
}

/* Users choose their ids, so they must not be able to choose the bucket. */
static uint64_t hash_of(uint64_t id)
{
    static uint64_t seed;

    seed = seed ?: new_span_id() | 1;
    return __builtin_bswap64(id * seed);
}

static struct shell_span *find_span(uint32_t uid, uint64_t id)
{
    struct shell_span *span = NULL;

    if (shells.by_id.count == 0)
        return NULL;
    do
        span = hash_table_find(&shells.by_id, hash_of(id), span);
    while (span && (span->uid != uid || span->id != id));
    return span;
}

static uint64_t hash_name(struct text name)
{
    return text_hash(text_cut(name, 15)) | 1;
}

/* The shell's span takes the place of the process's programs, from the `first` on. */
static void stand_for(struct process *process, size_t first, uint64_t id, int64_t start)
{
    const struct program *last = process_program(process);
    struct program program = {.id = id,
                              .start = start,
                              .first_child = INT64_MAX,
                              .state = PROGRAM_OF_SHELL,
                              .is_forked = last->is_forked};

    if (last->name && last->state != PROGRAM_OF_SHELL) {
        free(process->real_name);
        process->real_name = must_strdup(last->name);
    }
    process_drop_programs(process, first);
    *ARRAY_PUSH(process->programs) = program;
}

/* Before `time`, and other than copies of itself and our own helper. */
static bool has_run_programs(const struct process *process, int64_t time)
{
    for (const struct process *child = process->youngest_child; child; child = child->elder_sibling)
        if (child->found_at <= time && !process_is_helper(child) &&
            (!process_program(child)->is_forked || has_run_programs(child, time)))
            return true;
    return false;
}

/* A script's span stands for what led up to it in its process, unless that did work of its own. */
static size_t first_replaceable(const struct process *process, int64_t start)
{
    size_t first = process->programs.count;

    while (first > 0 && process->programs.items[first - 1].state == PROGRAM_NEW &&
           (process->programs.items[first - 1].first_child > start ||
            (process->is_shell && !has_run_programs(process, start))))
        first--;
    return first;
}

static uint64_t refer_to(struct program *program)
{
    if (program->state == PROGRAM_NEW)
        program->state = PROGRAM_REFERRED_TO;
    return program->id;
}

/* The span of the program that started a script, where the environment named one further up. */
static uint64_t true_parent(struct shell_span *span)
{
    struct process *process = span->process, *parent = process->parent;
    const struct shell_span *named = find_span(span->uid, span->parent);

    if (!parent && !process->is_of_job)
        return span->parent;
    span->may_move = false;
    if (span->parent && span->parent != process->job_span && (!named || named->process == process))
        return span->parent;
    if (process->programs.count > 1)
        return refer_to(process_program(process) - 1);
    if (!parent)
        return process->parent_span;
    if (parent->is_elsewhere)
        return span->parent;
    struct program *starter = process_program_at(parent, process->birth);
    bool may_be_shells =
        starter->state == PROGRAM_OF_SHELL ||
        (starter->state == PROGRAM_NEW && starter == parent->programs.items && parent->parent &&
         parent->parent->is_shell && parent->parent->shell_spans.count);
    return may_be_shells ? span->parent : refer_to(starter);
}

static void begin_process(struct shell_span *span, struct event *event)
{
    struct process *process = span->process;
    bool is_script = span->is_script;
    size_t first = first_replaceable(process, is_script ? span->start : INT64_MIN);
    /* perf may have told of the script's `exec` before its span was read. */
    bool is_replaced = process->is_exact && process->programs.count > 1 &&
                       process_program(process)->start > span->start;

    memcpy(process->trace, event->head.trace, sizeof process->trace);
    if (process->is_of_job && span->is_named)
        return;
    if (is_script && first < process->programs.count)
        event->head.time = span->start = min_i64(span->start, process->programs.items[first].start);
    stand_for(process, first, span->id, span->start);
    process->is_shell |= is_script && !is_replaced;
    span->may_move = is_script;
    if (is_script)
        event->head.parent = true_parent(span);
}

/* Root's jobs may run programs as any user, and any user may claim any pid. So a span joins one
 * of root's processes if that is its user's or has gone, and learns of it only in the first case.
 */
static struct process *find_process(const struct event_head *head, bool *is_barred)
{
    struct process *process = tree_find(shells.tree, head->uid, head->pid, head->time);
    struct stat status;

    *is_barred = false;
    if (process || head->uid == 0 ||
        !(process = tree_find(shells.tree, 0, head->pid, head->time)) || !process->is_of_job)
        return process && process->uid == head->uid ? process : NULL;
    *is_barred = process->end || stat(format_short("/proc/%d", head->pid).text, &status) != 0;
    return *is_barred || status.st_uid == head->uid ? process : NULL;
}

static struct process *add_script(const struct event_head *head)
{
    struct process_tree *tree = shells.tree;

    if (tree->by_pid.count >= PROCESSES_MAX) {
        tree->has_refused = true;
        tree->refused_uid = head->uid;
        return NULL;
    }
    if (!tree->eldest)
        eventfd_write(shells.wake, 1);
    struct process *process = tree_add(tree, NULL, head->uid, head->pid, head->time);
    /* A command's span starts before its fork, on a busy machine long before. */
    process->found_at =
        min_i64(clock_read(CLOCK_MONOTONIC_RAW), wrapping_add(head->time, 10 * SECOND));
    return process;
}

static bool is_watching(void)
{
    return shells.tree && (shells.watches_scripts || shells.tree->eldest);
}

/* A job may run a shell as another user. */
static void note_other_users_span(const struct event_head *head)
{
    struct process *process =
        tree_find(shells.tree, shells.tree->traced_uid, head->pid, head->time);

    if (process && process->job_span)
        process->bash.last_sign = INT64_MAX;
}

/* A command that ends with its process has a CPU time, or an inferred end. A builtin may be read
 * before the running span of its script, and must not be taken for that whole process. */
static bool is_builtin(const struct event *span, struct text kind)
{
    struct field field;

    return text_equal(kind, TEXT("command")) &&
           !fields_find(span->fields, TEXT("cpu_ns"), &field) &&
           !fields_find(span->fields, TEXT("inferred"), &field);
}

/* Returns whether the span is now known. */
static bool take_start(struct event *event, bool has_ended)
{
    const struct event_head *head = &event->head;
    struct process_tree *tree = shells.tree;
    struct field kind;
    int64_t given_start = head->time;
    bool is_barred;

    struct process *process = find_process(head, &is_barred);
    if (!process && tree->tracer.events.count > 0 && head->time > tree->read_until - SECOND) {
        tree_catch_up(tree);
        process = find_process(head, &is_barred);
    }
    if (!process && head->uid != tree->traced_uid)
        note_other_users_span(head);
    /* Most spans are of a shell's own commands, which start nothing. */
    if (has_ended && (!process || (process->shell_spans.count && head->duration < SHORTEST_FORK)))
        return false;
    /* A pipeline carries the pid of its first stage. */
    if (head->pid <= 0 || !fields_find(event->fields, TEXT("kind"), &kind) ||
        kind.type != FIELD_STRING || text_equal(kind.string, TEXT("pipeline")) ||
        find_span(head->uid, head->id))
        return false;
    if (has_ended && process->shell_spans.count == 0 && is_builtin(event, kind.string))
        return false;
    if (!process && (shells.watches_scripts || tree->eldest->is_of_job))
        process = add_script(head);
    if (!process)
        return false;
    struct shell_span *span = must_calloc(1, sizeof *span);
    *span = (struct shell_span){.uid = head->uid,
                                .id = head->id,
                                .parent = head->parent,
                                .start = head->time,
                                .process = process,
                                .is_barred = is_barred};
    span->is_script = text_equal(kind.string, TEXT("script"));
    span->is_named = text_equal(kind.string, TEXT("span"));
    span->name_hash = hash_name(event->name);
    span->is_variable = event->name.length > 0 && memchr(event->name.data, '$', event->name.length);
    span->is_command = process->shell_spans.count > 0 && text_equal(kind.string, TEXT("command"));
    if (process->shell_spans.count == 0) {
        tree_catch_up(tree);
        process->is_command |= text_equal(kind.string, TEXT("command"));
        if (span->is_script || span->is_named)
            eventfd_write(shells.wake, 1);
        begin_process(span, event);
    }
    if (span->is_script || span->is_named) {
        process->bash.last_sign = max_i64(process->bash.last_sign, given_start);
        process->is_elsewhere = false;
    }
    hash_table_insert(&shells.by_id, &span->link, hash_of(span->id));
    *ARRAY_PUSH(process->shell_spans) = span;
    return true;
}

void shell_span_started(struct event *span)
{
    if (is_watching())
        take_start(span, false);
}

/* Without perf, a birth is known only to a tick of the kernel's clock. */
static int64_t latest_birth(const struct process *process)
{
    return process->is_exact ? process->birth
                             : min_i64(process->found_at, process->birth + 10 * MILLISECOND);
}

/* Where a command's span carries the shell's pid, the child is known by its name. Without perf its
 * first name may have been missed, so any will do in a command that runs alone. */
static bool is_command_of(const struct shell_span *span, const struct process *child, bool is_alone)
{
    const struct program *first = child->programs.items;

    return span->is_command && !span->command &&
           (span->process->is_shell || child->is_born_of_shell) && !first->is_forked &&
           first->name && first_replaceable(child, INT64_MIN) == 0 && !process_is_helper(child) &&
           (span->name_hash == hash_name(text_of(first->name)) ||
            (is_alone && (span->is_variable || !child->is_exact)));
}

/* `is_within` is false if the child may have been born after the span's end. */
static void place_in(struct shell_span *span, struct process *child, bool is_within, bool is_alone)
{
    if (child->programs.items->state != PROGRAM_NEW || child->shell_spans.count)
        return;
    if (!is_command_of(span, child, is_within && is_alone && !child->parent_span)) {
        if (is_within && !child->parent_span) {
            child->parent_span = span->id;
            process_start_after(child, span->start);
        }
        return;
    }
    stand_for(child, 0, span->id, max_i64(child->birth, span->start));
    memcpy(child->trace, span->process->trace, sizeof child->trace);
    span->command = child;
    child->is_command = true;
    child->holds++;
}

void shell_spans_place(struct process *process)
{
    const struct process *parent = process->parent;
    size_t count = parent ? parent->shell_spans.count : 0;

    while (count > 0 && parent->shell_spans.items[count - 1]->start > latest_birth(process))
        count--;
    bool is_alone = count < 2 || !parent->shell_spans.items[count - 2]->is_command;
    while (count > 0)
        place_in(parent->shell_spans.items[--count], process, true, is_alone);
    /* A copy of a traced shell does what that shell's spans tell of. */
    if (parent && process->is_shell && process->programs.count == 1 &&
        process->programs.items->is_forked && process->programs.items->state == PROGRAM_NEW &&
        process_program(parent)->state == PROGRAM_OF_SHELL) {
        stand_for(process, 0, process->parent_span ?: process_program(parent)->id, process->birth);
    }
}

static void place_children(struct shell_span *span, const struct span_end *end)
{
    if (end->time - span->start < SHORTEST_FORK)
        return;
    if (end->time > shells.tree->read_until)
        tree_catch_up(shells.tree);
    /* The stages of a pipeline have inferred ends. */
    bool is_alone = !fields_find(end->fields, TEXT("inferred"), &(struct field){0});
    /* A child that was surely born within it has the first claim. */
    for (int is_within = 1; is_within >= 0; is_within--)
        for (struct process *child = span->process->youngest_child;
             child && child->found_at >= span->start; child = child->elder_sibling)
            if (child->birth <= end->time && latest_birth(child) >= span->start &&
                (latest_birth(child) <= end->time) == is_within)
                place_in(span, child, is_within, is_alone);
}

static void add_evidence(struct shell_span *span, struct process *process, bool is_whole,
                         struct span_end *end)
{
    struct buffer *own = &shells.own_fields;
    struct field cpu;

    if (span->is_barred || span->is_named)
        return;
    /* The shell has it from wait4(), which is exact. */
    if (fields_find(end->fields, TEXT("cpu_ns"), &cpu) && cpu.type == FIELD_INT &&
        cpu.integer >= 0 && cpu.integer < (INT64_C(1) << 48))
        process_set_total_cpu(process, cpu.integer);
    own->length = shells.fields.length = 0;
    if (is_whole)
        process_describe_usage(process, process->programs.count - 1, own);
    if (!span->is_script && process->real_name && !process_program(process)->is_forked &&
        (span->is_variable || !process->is_shell) &&
        span->name_hash != hash_name(text_of(process->real_name)))
        fields_add_string(own, TEXT("program"), text_of(process->real_name));
    fields_merge(&shells.fields, buffer_text(own), end->fields);
    end->fields = buffer_text(&shells.fields);
}

void shell_span_ended(uint32_t uid, uint64_t id, struct span_end *end)
{
    struct shell_span *span = find_span(uid, id);

    if (!span)
        return;
    struct process *process = span->process;
    size_t at = process->shell_spans.count - 1;
    while (process->shell_spans.items[at] != span)
        at--;
    place_children(span, end);
    int64_t process_end = process->end ?: process->last_record;
    /* The CPU time of a command that its shell outlives is that of a child. */
    bool is_outlived =
        span->is_command && (process->is_exact ? !process_end || process_end > end->time
                                               : process->shell_spans.items[0]->is_script);
    bool is_whole = span->id == process_program(process)->id ||
                    (!is_outlived && fields_find(end->fields, TEXT("cpu_ns"), &(struct field){0}));
    if (span->command)
        add_evidence(span, span->command, true, end);
    else if (is_whole || (process_end && process_end <= end->time))
        add_evidence(span, process, is_whole, end);
    if (span->may_move)
        end->parent = true_parent(span);

    if (span->command)
        span->command->holds--;
    memmove(&process->shell_spans.items[at], &process->shell_spans.items[at + 1],
            (--process->shell_spans.count - at) * sizeof span);
    hash_table_remove(&shells.by_id, &span->link);
    free(span);
}

void shell_span_whole(struct event *span)
{
    struct event_head *head = &span->head;
    struct span_end end = {.time = wrapping_add(head->time, head->duration),
                           .fields = span->fields};

    if (!is_watching() || !take_start(span, true))
        return;
    shell_span_ended(head->uid, head->id, &end);
    head->duration = wrapping_sub(end.time, head->time);
    head->parent = end.parent ?: head->parent;
    span->fields = end.fields;
}

bool shell_span_complete_end(uint32_t uid, uint64_t id, struct span_end *end)
{
    struct shell_span *span = find_span(uid, id);
    int64_t now = clock_read(CLOCK_MONOTONIC_RAW);

    if (!span || span->is_barred)
        return true;
    struct process *process = span->process;
    if (!process->end || process->awaits_report) {
        if (!span->asked_at)
            eventfd_write(shells.wake, 1);
        span->asked_at = span->asked_at ?: now;
        return now - span->asked_at > END_TIMEOUT;
    }
    end->time = max_i64(end->time, process->end);
    end->has_status = process->has_status;
    end->status = process_status(process);
    return true;
}
