#include "pmda/source/process/tree.h"

#include "metrics/util/table.h"
#include "pmda/source/process/proc/names.h"

#include <sys/random.h>
#include <sys/wait.h>

/* The kernel divides CPU time into user and system time by ticks. */
#define LEAST_CPU_DIVIDED (20 * MILLISECOND)

uint64_t new_span_id(void)
{
    static uint64_t state[2];

    if (!state[0] && getrandom(state, sizeof state, 0) < 0)
        state[0] = clock_read(CLOCK_REALTIME);
    state[1]++;
    return text_hash(KEY_OF(state)) ?: 1;
}

struct process *tree_find(const struct process_tree *tree, uint32_t uid, int32_t pid, int64_t time)
{
    struct process *found = NULL;

    for (struct process *p = NULL; (p = hash_table_find(&tree->by_pid, (uint32_t)pid, p));)
        if (p->uid == uid && (!p->end || p->end >= time))
            found = p;
    return found;
}

static int64_t total_of(const struct process *process, enum usage_kind kind)
{
    int64_t own = max_i64(process->own.of[kind], 0);

    if (kind != USAGE_MAX_RSS)
        own -= max_i64(process->baseline.of[kind], 0);
    return kind < USAGE_MAX_RSS ? own + process->descendants[kind]
                                : max_i64(own, process->descendants[kind]);
}

static int64_t own_cpu_of(const struct process *process)
{
    return total_of(process, USAGE_CPU) - process->descendants[USAGE_CPU];
}

void process_see_peak(struct process *process, int64_t time, int64_t bytes)
{
    for (size_t i = 0; i < process->programs.count && process->programs.items[i].start <= time; i++)
        process->programs.items[i].peak = max_i64(process->programs.items[i].peak, bytes);
}

/* Its total has grown by `amount` or, for memory, to it. */
static void add_to_ancestors(struct process *process, enum usage_kind kind, int64_t amount)
{
    for (struct process *parent; (parent = process->parent); process = parent) {
        int64_t before = total_of(parent, kind);
        if (kind == USAGE_MAX_RSS) {
            parent->descendants[kind] = max_i64(parent->descendants[kind], amount);
            process_see_peak(parent, process->birth, amount);
        } else {
            parent->descendants[kind] += amount;
            amount = total_of(parent, kind) - before;
        }
    }
}

void process_set_parent(struct process *process, struct process *parent)
{
    const struct process *above = parent;

    do
        if (above == process)
            return;
    while ((above = above->parent));
    struct program *program = process_program_at(parent, process->birth);

    program->first_child = min_i64(program->first_child, process->birth);
    process->sibling_link = &parent->youngest_child;
    if ((process->elder_sibling = parent->youngest_child))
        process->elder_sibling->sibling_link = &process->elder_sibling;
    parent->youngest_child = process;
    process->parent = parent;
    process->is_of_job = parent->is_of_job;
    process->job_span = parent->job_span;
    process->is_elsewhere = parent->is_elsewhere;
    for (enum usage_kind kind = 0; kind < USAGE_COUNT; kind++)
        add_to_ancestors(process, kind, total_of(process, kind));
}

static void add_program(struct process *process, int64_t start, const char *name)
{
    *ARRAY_PUSH(process->programs) = (struct program){.id = new_span_id(),
                                                      .start = start,
                                                      .first_child = INT64_MAX,
                                                      .name = name ? must_strdup(name) : NULL,
                                                      .own_cpu_before = own_cpu_of(process)};
    for (enum usage_kind kind = 0; kind < USAGE_COUNT; kind++)
        process_program(process)->before[kind] = total_of(process, kind);
}

struct process *tree_add(struct process_tree *tree, struct process *parent, uint32_t uid,
                         int32_t pid, int64_t birth)
{
    struct process *process = must_calloc(1, sizeof *process);

    *process = (struct process){.serial = new_span_id(),
                                .uid = uid,
                                .pid = pid,
                                .birth = birth,
                                .found_at = birth,
                                .own = USAGE_UNKNOWN};
    add_program(process, birth, !parent ? NULL : parent->real_name ?: process_program(parent)->name);
    process_program(process)->is_forked = true;
    process->is_born_of_shell = process->is_shell = parent && parent->is_shell;
    if (parent)
        process_set_parent(process, parent);
    *(tree->youngest ? &tree->youngest->younger : &tree->eldest) = process;
    tree->youngest = process;
    hash_table_insert(&tree->by_pid, &process->link, (uint32_t)pid);
    return process;
}

void process_drop_programs(struct process *process, size_t first)
{
    for (; process->programs.count > first; process->programs.count--) {
        free(process_program(process)->name);
        free(process_program(process)->command);
    }
}

void tree_remove(struct process_tree *tree, struct process *older, struct process *process)
{
    *(older ? &older->younger : &tree->eldest) = process->younger;
    if (tree->youngest == process)
        tree->youngest = older;
    hash_table_remove(&tree->by_pid, &process->link);
    if (process->parent && (*process->sibling_link = process->elder_sibling))
        process->elder_sibling->sibling_link = process->sibling_link;
    process_drop_programs(process, 0);
    free(process->programs.items);
    free(process->shell_spans.items);
    free(process->real_name);
    free(process);
}

static char **last_name(struct process *process)
{
    return process_program(process)->state == PROGRAM_OF_SHELL ? &process->real_name
                                                               : &process_program(process)->name;
}

static bool complete_name(char **known, const char *name)
{
    if (!*known || strncmp(*known, name, COMM_LENGTH) != 0)
        return false;
    if (strlen(*known) < strlen(name)) {
        free(*known);
        *known = must_strdup(name);
    }
    return true;
}

bool process_complete_name(struct process *process, const char *name)
{
    return complete_name(last_name(process), name);
}

void process_complete_script_name(struct process *process, const char *name)
{
    for (struct program *program = process->programs.items; program < process_program(process);
         program++)
        if (program->name && strlen(program->name) == COMM_LENGTH)
            complete_name(&program->name, name);
}

void process_exec(struct process *process, int64_t time, const char *name)
{
    struct program *last = process_program(process);
    /* A job's first process is named in advance, and its TRACEPARENT names that span. */
    bool is_foretold = last->id == process->job_span && last->is_forked;

    if (is_foretold && process_complete_name(process, name)) {
        last->is_forked = false;
        if (process->is_exact && last->state == PROGRAM_NEW)
            process->birth = last->start = time;
    } else if (last->state == PROGRAM_OF_SHELL || !last->name ||
               (!is_foretold && last->is_forked && last->state == PROGRAM_NEW &&
                last->first_child > time)) {
        free(*last_name(process));
        *last_name(process) = must_strdup(name);
        free(last->command); /* its parent's */
        last->command = NULL;
        last->is_forked = false;
    } else {
        last->is_forked &= !is_foretold;
        add_program(process, max_i64(time, last->start), name);
    }
}

struct program *process_program_at(const struct process *process, int64_t time)
{
    struct program *program = process_program(process);

    while (program > process->programs.items && program->start > time)
        program--;
    return program;
}

void process_start_after(struct process *process, int64_t time)
{
    int64_t earliest = min_i64(time + MICROSECOND, process->found_at);

    for (size_t i = 0; i < process->programs.count && !process->is_exact; i++)
        process->programs.items[i].start = max_i64(process->programs.items[i].start, earliest);
}

bool process_is_helper(const struct process *process)
{
    const char *name = process_program(process)->name;

    return name && strncmp(name, "pcp_trace_helper", COMM_LENGTH) == 0;
}

void process_set_usage(struct process *process, enum usage_kind kind, int64_t value)
{
    int64_t *own = &process->own.of[kind], before = total_of(process, kind);

    if (value <= *own)
        return;
    bool is_baseline = *own < 0 && process->is_attached;
    *own = value;
    if (is_baseline)
        process->baseline.of[kind] = value;
    else
        add_to_ancestors(process, kind,
                         kind == USAGE_MAX_RSS ? value : total_of(process, kind) - before);
}

void process_set_children_cpu(struct process *process, int64_t total)
{
    int64_t unseen = total - process->descendants[USAGE_CPU];

    if (unseen <= 0 || process->is_attached)
        return;
    process->unseen_cpu += unseen;
    process->descendants[USAGE_CPU] = total;
    add_to_ancestors(process, USAGE_CPU, unseen);
}

void process_set_total_cpu(struct process *process, int64_t total)
{
    /* Without perf, what is left over is as likely to be its children's as its own. */
    if (process->is_exact ||
        (!process->unseen_cpu && process->programs.items->first_child == INT64_MAX))
        process_set_usage(process, USAGE_CPU, max_i64(total - process->descendants[USAGE_CPU], 0));
    else
        process_set_children_cpu(process, total - max_i64(process->own.of[USAGE_CPU], 0));
}

static int64_t used_since(const struct process *process, const struct program *program,
                          enum usage_kind kind)
{
    int64_t total = total_of(process, kind);

    if (kind != USAGE_MAX_RSS)
        return total - program->before[kind];
    /* The process's peak is more exact, if it is clearly not that of an earlier program. */
    return total / 2 >= program->before[kind] ? total : program->peak ?: -1;
}

void process_describe_usage(const struct process *process, size_t first, struct buffer *fields)
{
    static const char *const keys[USAGE_COUNT] = {
        "cpu_ns",     "runnable_ns", "max_rss_bytes",   "major_faults",
        "read_bytes", "write_bytes", "disk_read_bytes", "disk_write_bytes",
    };
    const struct program *program = &process->programs.items[first];
    bool was_replaced = program < process_program(process) && program[1].state != PROGRAM_OF_SHELL;
    int64_t own_cpu =
        (was_replaced ? program[1].own_cpu_before : own_cpu_of(process)) - program->own_cpu_before;

    for (enum usage_kind kind = 0; kind < USAGE_COUNT; kind++) {
        int64_t used = used_since(process, program, kind);
        if (process->own.of[kind] >= 0 && used >= (kind < USAGE_DISK_READ ? 0 : 1))
            fields_add_int(fields, text_of(keys[kind]), used);
    }
    if (process->own.of[USAGE_CPU] >= 0 && own_cpu < used_since(process, program, USAGE_CPU))
        fields_add_int(fields, TEXT("own_cpu_ns"), own_cpu);
    if (!was_replaced && own_cpu >= LEAST_CPU_DIVIDED &&
        program->own_cpu_before < LEAST_CPU_DIVIDED && !process->is_attached &&
        process->minor_faults) {
        fields_add_int(fields, TEXT("own_system_ns"), min_i64(process->system_cpu, own_cpu));
        fields_add_int(fields, TEXT("own_minor_faults"), process->minor_faults);
    }
    if (process->unseen_cpu > 0 && !process->is_exact &&
        process_program(process)->state != PROGRAM_OF_SHELL)
        fields_add_int(fields, TEXT("short_children_cpu_ns"), process->unseen_cpu);
    if (process->has_status && WIFSIGNALED(process->wait_status))
        fields_add_int(fields, TEXT("signal"), WTERMSIG(process->wait_status));
    if (!process->parent && process->is_of_job)
        fields_add_string(fields, TEXT("level"),
                          process->is_exact ? TEXT("exact") : TEXT("sampled"));
}

int process_status(const struct process *process)
{
    return WIFSIGNALED(process->wait_status) ? 128 + WTERMSIG(process->wait_status)
                                             : WEXITSTATUS(process->wait_status);
}

static void take_fork(struct process_tree *tree, struct process *parent,
                      const struct task_record *record)
{
    struct process *child = tree_find(tree, parent->uid, record->child, record->time);

    /* An earlier owner of the pid whose end nobody has looked into yet. */
    if (child &&
        (child->last_record || child->is_privileged || child->birth < record->time - SECOND)) {
        child->end = child->last_record ?: record->time - 1;
        child = NULL;
    }
    if (!child)
        child = tree_add(tree, parent, parent->uid, record->child, record->time);
    child->is_exact = true;
    child->threads = 1;
}

/* perf lets go of a program that gains privileges after its exec, and before its code is mapped. */
static void take_exit(struct process *process, int64_t time)
{
    process->is_privileged = process->awaits_map;
    process->is_exact = !process->is_privileged;
    process->last_record = process->is_privileged ? 0 : time;
}

static void take_exec(struct process *process, const struct task_record *record)
{
    /* A fork alone is no sign: our own BASH_ENV makes one, to test for a closed directory. */
    for (struct process *shell = process; shell;
         shell = process_program(shell)->is_forked ? shell->parent : NULL)
        shell->bash.has_run_programs = true;
    process_exec(process, record->time, record->text);
    process->awaits_map = true;
    if (!process_is_helper(process))
        return;
    do
        process = process->parent;
    while (process && process_program(process)->is_forked);
    if (process)
        process->bash.last_sign = record->time;
}

static void take_map(const struct process_tree *tree, struct process *process,
                     const struct task_record *record)
{
    const char *file = basename(record->text);

    if (strcmp(file, "pcp_trace.so") == 0)
        process->bash.last_sign = record->time;
    if (!process->awaits_map)
        return;
    process->awaits_map = false;
    process->is_shell = is_traceable_shell(record->text);
    /* perf gives a script's name, and not the name by which its interpreter was called. */
    bool is_by_name = process_complete_name(process, file);
    if (strcmp(file, "bash") == 0 &&
        (is_by_name || !(tree->sh_is_bash || process_complete_name(process, "sh"))))
        process->bash = (struct bash_run){.start = record->time};
}

static void take_record(void *context, const struct task_record *record)
{
    struct process_tree *tree = context;
    struct process *process = tree_find(tree, tree->traced_uid, record->pid, record->time);

    if (record->change == TASK_LOST) {
        tree->lost += record->amount;
        tree->lost_at = record->time;
        for (process = tree->eldest; process; process = process->younger)
            process->is_exact &= process->last_record != 0;
    } else if (!process) {
        return;
    } else if (record->change == TASK_FORK) {
        take_fork(tree, process, record);
    } else if (record->change == TASK_THREAD) {
        process->threads++;
    } else if (record->change == TASK_EXEC && process->is_exact) {
        take_exec(process, record);
    } else if (record->change == TASK_MAP) {
        take_map(tree, process, record);
    } else if (record->change == TASK_CPU && !process->is_attached) {
        process_set_usage(process, USAGE_CPU, process->traced_cpu += record->amount);
    } else if (record->change == TASK_EXIT && process->is_exact && --process->threads == 0) {
        take_exit(process, record->time);
    }
}

void tree_catch_up(struct process_tree *tree)
{
    tree->read_until = clock_read(CLOCK_MONOTONIC_RAW);
    task_tracer_read(&tree->tracer, tree->read_until, take_record, tree);
}
