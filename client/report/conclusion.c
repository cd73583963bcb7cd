#include "client/report/conclusion.h"

#include "client/analysis/failures.h"
#include "client/report/sentence.h"
#include "metrics/util/format.h"

enum {
    CAUSES_SHOWN = 5,
    CAUSE_INDENT = 15,
    COMMAND_SHOWN_MAX = 48,
    USUAL_PERCENT = 10, /* that a run may differ by and be as usual, if the spread is not known */
};

void report_end_line(struct buffer *out, const struct report_view *view)
{
    const char *newline = out->length ? memrchr(out->data, '\n', out->length) : NULL;
    size_t columns = 0, cut = 0;

    for (size_t at = newline ? newline + 1 - out->data : 0; view->width && at < out->length; at++) {
        if ((out->data[at] & 0xc0) == 0x80)
            continue;
        cut = columns + strlen("...") <= view->width ? at : cut;
        if (++columns > view->width) {
            out->length = cut;
            buffer_add_text(out, TEXT("..."));
            break;
        }
    }
    buffer_add_char(out, '\n');
}

/* A line break and the indentation after it become one space. */
static void add_on_one_line(struct buffer *out, struct text rest)
{
    for (const char *end; rest.length && (end = memchr(rest.data, '\n', rest.length));) {
        buffer_add_printable(out, (struct text){rest.data, end - rest.data});
        buffer_add_char(out, ' ');
        rest = text_after(rest, end + 1 - rest.data);
        while (rest.length && (*rest.data == ' ' || *rest.data == '\t'))
            rest = text_after(rest, 1);
    }
    buffer_add_printable(out, rest);
}

void report_add_subject(struct buffer *out, const struct report_view *view,
                        const struct subject *subject)
{
    if (view->run->store->host_names.count > 1 && subject->host.length)
        buffer_format(out, "%.*s ", TEXT_ARGS(subject->host));
    if (subject->line > 0) {
        add_source_line(out, subject->file, subject->line);
        buffer_add_text(out, TEXT("  "));
    }
    add_on_one_line(out, subject->command.length ? subject->command : subject->real_name);
    if (subject->command.length && subject->program.length) {
        buffer_format(out, "  (");
        buffer_add_printable(out, subject->program);
        buffer_add_char(out, ')');
    }
}

bool report_add_loss(struct buffer *out, const struct loss_total *lost)
{
    if (!loss_total_is_any(lost))
        return false;
    if (lost->records == 0)
        buffer_format(out, "LOST: an unknown number of records");
    else
        buffer_format(out, "LOST: %lld records%s", (long long)lost->records,
                      lost->uncounted ? " and more" : "");
    buffer_format(out, ", so these figures are incomplete");
    return true;
}

static void add_against_usual(struct buffer *out, const struct report_view *view)
{
    const struct comparison *comparison = view->comparison;
    bool is_one = comparison && comparison->runs.count == 1;
    int64_t excess = view->length - view->usual;
    int64_t noise = !comparison ? view->usual / 100 * USUAL_PERCENT
                    : is_one    ? 0
                                : max_i64(comparison->spread, view->usual / 100);

    if (!comparison && !view->usual)
        return;
    if (llabs(excess) <= noise)
        buffer_format(out, is_one ? ", as before" : ", about as usual");
    else
        buffer_format(out, ", %s %s than %s", format_duration(llabs(excess)).text,
                      excess > 0 ? "more" : "less", is_one ? "before" : "usual");
}

static void add_headline(struct buffer *out, const struct report_view *view)
{
    const struct profiled_run *run = view->run;
    const struct causes *causes = &run->profile.causes;
    const struct event *root = &run->summary->root;
    bool is_running = root->head.state == SPAN_RUNNING;

    if (view->is_whole) {
        buffer_format(out, "The spans cover %s", format_duration(view->length).text);
        add_against_usual(out, view);
        buffer_format(out, ".\n");
        return;
    }
    buffer_add_printable(out, root->name);
    buffer_format(out, " %s %s", is_running ? "has been running for" : "took",
                  format_duration(view->length).text);
    if (run->host_count > 1)
        buffer_format(out, " on %zu hosts", run->host_count);
    if (!is_running || view->length > view->usual)
        add_against_usual(out, view);
    if (root->head.has_status && root->head.status)
        buffer_format(out, ", and failed with status %d", root->head.status);
    else if (event_has_failed(root))
        buffer_format(out,
                      root->head.state == SPAN_UNFINISHED ? ", and was cut off" : ", and failed");
    buffer_add_char(out, '.');
    if (!range_covers(causes->range, causes->whole))
        buffer_format(out, " Of its %s inside the window:",
                      format_duration(causes->range.end - causes->range.start).text);
    buffer_add_char(out, '\n');
}

static void add_log(struct buffer *out, const struct report_view *view, const struct cause_log *log)
{
    const struct store *store = view->run->store;

    for (size_t i = 0; i < log->lines.count; i++) {
        const struct log_line *line = &log->lines.items[i];
        buffer_format(out, "%*s%s ", CAUSE_INDENT, "", format_time(line->time, MILLISECOND).text);
        if (store->host_names.count > 1)
            buffer_format(out, "%s ", store_host_name(store, line->host));
        buffer_add_printable(out, text_of(line->log));
        buffer_format(out, "%s%.*s: ", line->level ? " " : "", TEXT_ARGS(level_name(line->level)));
        buffer_add_printable(out, buffer_text(&line->message));
        report_end_line(out, view);
    }
    if (log->count > log->lines.count)
        buffer_format(out, "%*sand %llu more lines\n", CAUSE_INDENT, "",
                      (unsigned long long)(log->count - log->lines.count));
}

static void add_share(struct buffer *out, const struct causes *causes, int64_t length)
{
    buffer_format(out, "%4.0f%% %7s  ",
                  100.0 * (double)length /
                      (double)max_i64(causes->range.end - causes->range.start, 1),
                  format_duration(length).text);
}

static struct text text_after_quote(struct text text)
{
    return text_after(text, text_starts_with(text, TEXT("\"")));
}

/* The outermost function of that file among the callers, unless the file was run as a script. */
static const struct cause_caller *entry_into(const struct cause *cause, struct text file)
{
    const struct cause_caller *callers = cause->callers.items, *entry = NULL;

    for (size_t i = 0; i < cause->callers.count; i++)
        if (text_equal(i ? callers[i - 1].file : cause->file, file) &&
            !text_equal(callers[i].file, file))
            entry = &callers[i];
    return entry && !text_equal(entry->name, path_last_part(file)) ? entry : NULL;
}

/* A line of a library or of a test, or one such as `"$@"`, says little without the call that led to
 * it. */
static void add_caller(struct buffer *out, const struct cause *cause)
{
    const struct cause_caller *caller = entry_into(cause, cause->file);
    bool is_wrapper = text_starts_with(text_after_quote(cause->command), TEXT("$"));

    if (!caller && is_wrapper && cause->callers.count)
        caller = cause->callers.items;
    if (!caller)
        return;
    buffer_format(out, " (in ");
    buffer_add_printable(out, caller->name);
    buffer_format(out, ", called from ");
    add_source_line(out, caller->file, caller->line);
    if (is_wrapper && (caller = entry_into(cause, caller->file))) {
        buffer_format(out, " in ");
        buffer_add_printable(out, caller->name);
    }
    buffer_add_char(out, ')');
}

static bool is_one_span(const struct causes *causes, const struct cause *cause)
{
    for (size_t i = 0; i < cause->stretches.count; i++)
        if (causes->path.items[cause->stretches.items[i]].span != cause->span)
            return false;
    return true;
}

/* A program's command names its files, as in `cc1 parse.c`. It is that of the longest of them. */
static void add_cause(struct buffer *out, const struct profiled_run *run, struct cause cause)
{
    const struct store *store = run->store;
    bool names_files = !cause.object.length &&
                       store_is_program(store, run->profile.tree.spans.items[cause.span].ref) &&
                       cause.command.length > cause.name.length;
    bool is_alone = names_files && is_one_span(&run->profile.causes, &cause);
    struct buffer command = {0};

    if (names_files) {
        struct text shown = text_cut(cause.command, COMMAND_SHOWN_MAX);
        buffer_format(&command, "%.*s%s", TEXT_ARGS(shown),
                      shown.length < cause.command.length ? "..." : "");
    }
    if (is_alone)
        cause.name = buffer_text(&command);
    cause_add_whole(out,
                    text_of(store->host_names.count > 1 ? store_host_name(store, cause.host) : ""),
                    &cause);
    if (names_files && !is_alone) {
        buffer_format(out, " (longest: ");
        buffer_add_printable(out, buffer_text(&command));
        buffer_add_char(out, ')');
    }
    if (!names_files)
        add_caller(out, &cause);
    buffer_add_char(out, '\n');
    buffer_free(&command);
}

/* These lines are never cut: they are the answer. */
static void add_causes(struct buffer *out, const struct report_view *view)
{
    const struct causes *causes = &view->run->profile.causes;
    int64_t whole = causes->range.end - causes->range.start, rest = whole;
    size_t shown = 0;

    for (; shown < min_size(causes->ranked.count, view->top ?: CAUSES_SHOWN); shown++) {
        const struct cause *cause = &causes->ranked.items[shown];
        if (shown > 0 && cause->critical < whole / 100)
            break;
        add_share(out, causes, cause->critical);
        add_cause(out, view->run, *cause);
        if (shown < LOGGED_CAUSES)
            add_log(out, view, &view->run->logs.of[shown]);
        rest -= cause->critical;
    }
    if (shown < causes->ranked.count && rest >= whole / 10) {
        size_t left = causes->ranked.count - shown;
        add_share(out, causes, rest);
        buffer_format(out, "%zu smaller cause%s\n", left, left == 1 ? "" : "s");
    }
}

/* Only its parent is told a program's status. The last one to run is then the best lead. */
static void add_last_program(struct buffer *out, const struct report_view *view, uint32_t failed)
{
    const struct tree *tree = &view->run->profile.tree;
    struct span_list children = tree_children(tree, failed);

    if (children.count == 0)
        return;

    uint32_t last = children.items[children.count - 1];
    record_ref ref = tree->spans.items[last].ref;
    if (!store_record(tree->store, tree->spans.items[failed].ref)->has_failed ||
        !store_is_program(tree->store, ref) || store_record(tree->store, ref)->has_status)
        return;

    struct subject subject = subject_of_span(view->run, last);
    subject.line = 0;
    buffer_format(out, "The last program to end in it, with an unknown status, was ");
    report_add_subject(out, view, &subject);
    buffer_add_char(out, '\n');
}

static void add_failure(struct buffer *out, const struct report_view *view)
{
    const struct profile *profile = &view->run->profile;
    uint32_t root = view->run->root;
    uint32_t origin = profile->fatal ? failure_origin(&profile->tree, profile->fatal, root) : root;
    struct subject subject = subject_of_span(view->run, origin);
    struct event event;

    if (origin != root) {
        store_event(view->run->store, profile->tree.spans.items[origin].ref, &event);
        if (event.head.has_status && event.head.status)
            buffer_format(out, "The failure began with status %d from ", event.head.status);
        else
            buffer_format(out, "The failure began in ");
        report_add_subject(out, view, &subject);
        buffer_add_char(out, '\n');
    }
    add_last_program(out, view, origin);
}

static void add_peak(struct buffer *out, const struct report_view *view)
{
    const struct peak_memory *peak = &view->run->peak;

    if (!peak->bytes)
        return;

    struct subject subject = subject_of_span(view->run, peak->span);
    buffer_format(out, "Memory peaked at %s in %s",
                  format_scaled((double)peak->bytes, 1000, "B").text,
                  peak->may_be_childs ? "or below " : "");
    report_add_subject(out, view, &subject);
    report_end_line(out, view);
}

void report_add_conclusion(struct buffer *out, const struct report_view *view)
{
    add_headline(out, view);
    if (!view->is_whole) {
        add_causes(out, view);
        add_failure(out, view);
    }
    add_peak(out, view);
    if (report_add_loss(out, &view->run->lost))
        buffer_add_char(out, '\n');
}
