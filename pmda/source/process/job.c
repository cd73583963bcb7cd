#include "pmda/source/process/job.h"

#include "pmda/counters/registry.h"
#include "pmda/source/process/proc/credentials.h"
#include "metrics/util/procfs.h"

#include <sys/random.h>
#include <unistd.h>

/* perf knows nothing of time namespaces. */
static bool has_kernels_clock(void)
{
    struct buffer text = {0};
    const char *offsets = proc_read(&text, "/proc/self/timens_offsets");
    bool is_shifted = offsets && strcspn(offsets, "123456789") < strcspn(offsets, "\n");

    buffer_free(&text);
    return !is_shifted;
}

/* The children are listed first: one that is born after the tracer follows its parent is followed
 * already, and the first look finds any from in between. */
static void attach(struct process_tree *tree, struct sink *sink, int epoll, struct process *process)
{
    id_list threads = {0}, children = {0};

    if (proc_is_ours())
        proc_list(&threads, "/proc/%d/task", process->pid);
    for (size_t i = 0; i < threads.count; i++)
        proc_list_children(&children, process->pid, threads.items[i]);
    sink_begin_batch(sink);
    process->is_exact = threads.count > 0 && has_kernels_clock();
    for (size_t i = 0; process->is_exact && i < threads.count; i++)
        process->is_exact = task_tracer_follow(&tree->tracer, threads.items[i], epoll);
    process->threads = (int)threads.count;
    sink_commit(sink, NULL);
    for (size_t i = 0; i < children.count && process->is_attached; i++) {
        sink_begin_batch(sink);
        struct process *child =
            tree_find(tree, process->uid, children.items[i], clock_read(CLOCK_MONOTONIC_RAW));
        bool is_new = !child && children.items[i] != getppid();
        if (is_new) {
            child = tree_add(tree, process, process->uid, children.items[i], process->birth);
            child->is_attached = true;
            child->found_at = clock_read(CLOCK_MONOTONIC_RAW);
        }
        sink_commit(sink, NULL);
        if (is_new)
            attach(tree, sink, epoll, child);
    }
    free(threads.items);
    free(children.items);
}

static void take_exit(struct process *root, const struct job_request *request)
{
    root->awaits_report = false;
    root->has_status = true;
    root->wait_status = request->wait_status;
    root->end =
        min_i64(root->end ?: INT64_MAX,
                max_i64(min_i64(request->time, clock_read(CLOCK_MONOTONIC_RAW)), root->birth));
    process_set_usage(root, USAGE_MAX_RSS, request->max_rss);
    process_set_usage(root, USAGE_MAJOR_FAULTS, request->major_faults);
    process_set_total_cpu(root, request->cpu);
}

struct process *job_take_request(struct process_tree *tree, struct sink *sink, int epoll,
                                 const struct job_request *request)
{
    uint32_t uid = geteuid();

    credentials_assume(uid, getegid());
    sink_begin_batch(sink);
    tree_catch_up(tree);
    struct process *root =
        tree_find(tree, uid, request->pid,
                  request->kind == JOB_EXIT ? clock_read(CLOCK_MONOTONIC_RAW) - 2 * REPORT_TIMEOUT
                                            : clock_read(CLOCK_MONOTONIC_RAW));
    bool is_new = !root && request->kind != JOB_EXIT;
    if (is_new) {
        root = tree_add(tree, NULL, uid, request->pid, clock_read(CLOCK_MONOTONIC_RAW));
        root->is_attached = request->kind == JOB_ATTACH;
        root->awaits_report = request->kind == JOB_START;
        root->parent_span = request->parent;
        memcpy(root->trace, request->trace, sizeof root->trace);
        if (root->is_attached && getrandom(root->trace, sizeof root->trace, 0) < 0)
            memcpy(root->trace, &root->serial, sizeof root->serial);
        if (!root->is_attached) {
            process_program(root)->id = root->job_span = request->id;
            process_program(root)->name = must_strdup(request->name);
        }
    }
    if (root && request->kind == JOB_EXIT)
        take_exit(root, request);
    else if (root)
        root->is_of_job = true;
    sink_commit(sink, NULL);
    if (is_new) {
        attach(tree, sink, epoll, root);
        registry_post_string(METRIC_PROCESS_LEVEL, NULL, root->is_exact ? "exact" : "sampled");
    }
    return root;
}
