#include "client/record/root_span.h"

#include "metrics/filter/filter.h"

#include <sys/wait.h>

/* The archive keeps only so much room for it. */
#define FIELDS_MAX (4 * KIBIBYTE)

void root_span_expect(struct root_span *root, const struct watched_job *job, pid_t pid)
{
    struct traceparent outer = {0};
    struct buffer scratch = {0};

    traceparent_read(getenv("TRACEPARENT"), &outer);
    *root = (struct root_span){.head = {.id = job->root.span,
                                        .parent = outer.span,
                                        .pid = pid,
                                        .uid = geteuid(),
                                        .type = EVENT_SPAN,
                                        .source = SOURCE_PROCESS,
                                        .state = SPAN_RUNNING}};
    memcpy(root->head.trace, job->root.trace, sizeof root->head.trace);
    buffer_add_text(&root->name, event_clean_name(text_of(job->name ?: ""), &scratch));
    buffer_free(&scratch);
}

void root_span_free(struct root_span *root)
{
    buffer_free(&root->name);
    buffer_free(&root->fields);
}

/* A script's span stands for its shell, with an id of its own. */
static bool is_root(const struct root_span *root, const struct event_head *head)
{
    return is_program_below(head, root->head.parent) && head->pid == root->head.pid &&
           (!root->was_seen || head->id == root->head.id);
}

static void remember(struct root_span *root, const struct event *event)
{
    root->was_seen = true;
    root->head = event->head;
    root->name.length = root->fields.length = 0;
    buffer_add_text(&root->name, event->name);
    if (event->fields.length <= FIELDS_MAX)
        buffer_add_text(&root->fields, event->fields);
}

/* Returns whether the batch has its end. */
static bool find(struct root_span *root, const pmValueBlock *batch)
{
    struct batch_reader *reader = batch_reader_new();
    struct error reported_by_feed;
    struct batch_header header;
    struct event event;
    bool is_intact = batch_open(reader, batch, &header, &reported_by_feed), has_end = false;

    while (is_intact && !has_end && batch_read_head(reader, &event, &reported_by_feed) > 0) {
        if (!is_root(root, &event.head) || !batch_read_rest(reader, &event, &reported_by_feed))
            continue;
        has_end = event.head.state != SPAN_RUNNING;
        if (has_end || root->head.state == SPAN_RUNNING)
            remember(root, &event);
    }
    batch_reader_free(reader);
    return has_end;
}

/* A script that has turned tracing off has ended its span on purpose. */
static bool lacks_status(const struct event_head *head)
{
    return head->state != SPAN_DONE || (!head->has_status && head->source == SOURCE_PROCESS);
}

bool root_span_note(struct root_span *root, const pmValueBlock *batch)
{
    bool has_end = find(root, batch);

    root->is_written |= has_end;
    root->was_running |= root->was_seen && !root->is_written;
    return has_end && root->ended && lacks_status(&root->head);
}

bool root_span_rescue(struct root_span *root, const pmValueBlock *batch)
{
    if (root->is_dropped || !find(root, batch))
        return false;
    root->is_written = false;
    return root->is_dropped = true;
}

void root_span_take_exit(struct root_span *root, int64_t lead)
{
    const struct recorded_command *child = root->ended;
    struct event_head *head = &root->head;
    int64_t shift = clock_read(CLOCK_REALTIME) + lead - clock_read(CLOCK_MONOTONIC_RAW);

    if (!lacks_status(head))
        return;
    if (!root->was_seen)
        head->time = child->raw_start + shift;
    head->duration = max_i64(0, child->raw_end + shift - head->time);
    head->state = SPAN_DONE;
    head->has_status = true;
    head->status =
        WIFSIGNALED(child->status) ? 128 + WTERMSIG(child->status) : WEXITSTATUS(child->status);
}

bool root_span_is_owed(const struct root_span *root, const char *filter, const char *host,
                       struct event *event)
{
    struct error checked_before;

    *event = (struct event){root->head, buffer_text(&root->name), buffer_text(&root->fields)};
    if (root->is_written || !root->head.id)
        return false;
    if (!filter || root->is_dropped)
        return true;
    struct filter *compiled = filter_compile(filter, &checked_before);
    bool passes = filter_passes(compiled, event, text_of(host));
    filter_free(compiled);
    return passes;
}
