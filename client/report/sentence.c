#include "client/report/sentence.h"

void add_source_line(struct buffer *out, struct text file, int32_t line)
{
    buffer_add_printable(out, path_last_part(file));
    buffer_format(out, file.length ? ":%d" : "line %d", line);
}

static void add_place(struct buffer *out, struct text host, const struct cause *cause)
{
    buffer_add_text(out, host);
    if (cause->line <= 0)
        return;
    if (host.length)
        buffer_add_char(out, ' ');
    add_source_line(out, cause->file, cause->line);
}

void cause_add_place(struct buffer *out, const struct store *store, const struct cause *cause)
{
    add_place(out, text_of(store->host_names.count > 1 ? store_host_name(store, cause->host) : ""),
              cause);
}

/* Each part but the first is said only if the cause has what follows it. */
static const struct {
    const char *alone, *before_object, *before_holder;
} phrases[WHY_COUNT] = {
    [WHY_UNKNOWN] = {"took this time, and nothing shows why", "waited for ", ", held by "},
    [WHY_CPU] = {"was computing", "was computing, on ", ", for "},
    [WHY_STARVED] = {"waited for a CPU", "was held to the CPU quota of ", ", taken by "},
    [WHY_LOCK] = {"waited for a lock", "waited for the lock ", ", held by "},
    [WHY_PIPE] = {"waited on a pipe", "waited on ", ", whose other end was "},
    [WHY_SOCKET] = {"waited on a socket", "waited on the connection to ", ", served by "},
    [WHY_DISK] = {"waited for the disk", "waited for the disk, on ", ", used by "},
    [WHY_MEMORY] = {"waited for memory", "waited for memory, in ", ", taken by "},
    [WHY_SLEEP] = {"slept", "slept on ", ", for "},
    [WHY_STOPPED] = {"was stopped", "was stopped, on ", ", by "},
    [WHY_INPUT] = {"waited for input", "waited for input from ", ", given by "},
    [WHY_MESSAGE] = {"waited for a message", "waited for the message ", ", from "},
};

static void add_part(struct buffer *out, const char *lead, struct text part)
{
    if (part.length == 0)
        return;
    buffer_add_text(out, text_of(lead));
    buffer_add_printable(out, part);
}

void cause_add_sentence(struct buffer *out, const struct cause *cause)
{
    bool is_futex = cause->why == WHY_UNKNOWN && text_starts_with(cause->object, TEXT("0x"));

    buffer_add_printable(out, cause->name);
    if (cause->rank >= 0)
        buffer_format(out, " on rank %d", cause->rank);
    buffer_format(out, " %s", cause->object.length ? "" : phrases[cause->why].alone);
    add_part(out, is_futex ? "waited on the futex " : phrases[cause->why].before_object,
             cause->object);
    add_part(out, phrases[cause->why].before_holder, cause->holder);
    if (cause->holder_pid && cause->holder.length)
        buffer_format(out, " (%d)", cause->holder_pid);
    else if (cause->holder_pid)
        buffer_format(out, "%sprocess %d", phrases[cause->why].before_holder, cause->holder_pid);
    add_part(out, cause->why == WHY_CPU ? ", mostly in " : ", in ", cause->function);
    add_part(out, ", and so held up the lock ", cause->held_up);
}

void cause_add_whole(struct buffer *out, struct text host, const struct cause *cause)
{
    add_place(out, host, cause);
    if (host.length || cause->line > 0)
        buffer_add_text(out, TEXT("  "));
    cause_add_sentence(out, cause);
}
