#include "pmda/subscription/subscription_file.h"

static const struct state_format format = {"subscriptions", "WEAVESU", 2, 2};
static const struct state_format format_1 = {"subscriptions", "WEAVESU", 1, 1};

/* Its progress ends before the tally of losses. */
struct file_1 {
    struct state_header header;
    uint64_t epoch;
    struct {
        uint64_t stream, saves;
        char saved[2][offsetof(struct subscription_progress, losses)];
        struct subscription_terms terms;
    } places[SUBSCRIPTIONS_MAX];
};

_Static_assert(sizeof(struct file_1) == 3428376, "version 1 stays as it was");

static void copy_from_1(struct subscriptions_file *file, const struct file_1 *old)
{
    file->epoch = old->epoch;
    for (size_t i = 0; i < SUBSCRIPTIONS_MAX; i++) {
        __auto_type from = &old->places[i];
        if (!from->stream)
            continue;
        file->places[i].stream = from->stream;
        file->places[i].terms = from->terms;
        memcpy(file->places[i].saved, from->saved[from->saves % 2], sizeof *from->saved);
    }
}

void subscription_file_open(struct state_file *file, const char *directory)
{
    struct state_file old;
    bool has_old = state_file_try(&old, directory, &format_1, sizeof(struct file_1));

    if (!has_old && state_file_open(file, directory, &format, sizeof(struct subscriptions_file)) ==
                        STATE_OPENED)
        return;
    state_file_create(file, directory, &format, sizeof(struct subscriptions_file));
    if (has_old) {
        copy_from_1((struct subscriptions_file *)file->data, (const struct file_1 *)old.data);
        state_file_close(&old);
    }
    state_file_publish(file, directory, &format);
}
