/*
 * The kernel merges an event with an identical one just before it, so one watch cannot count
 * changes. But a change is told first to the directory's watch and then to the file's, and with
 * both in one queue no two neighbours are alike.
 */
#include "pmda/source/log/watcher.h"

#include "metrics/util/text.h"

#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

enum {
    NAME_EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_MOVE_SELF | IN_DELETE_SELF,
    BURST_MAX = 64,
    READS_MAX = 64 /* enough for the kernel's usual queue; writers must not keep us here */
};

void watcher_open(struct watcher *watcher)
{
    watcher->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

void watcher_close(struct watcher *watcher)
{
    if (watcher->inotify >= 0)
        close(watcher->inotify);
    free(watcher->files.items);
    *watcher = (struct watcher){.inotify = -1, .now = watcher->now};
}

static int add_watch(const struct watcher *watcher, int descriptor, uint32_t events)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return inotify_add_watch(watcher->inotify, path, events | IN_MASK_ADD);
}

void watcher_add_directory(const struct watcher *watcher, int directory, bool contents_too)
{
    add_watch(watcher, directory, NAME_EVENTS | (contents_too ? IN_MODIFY : 0));
}

static int by_watch(const void *a, const void *b)
{
    const struct watched_file *one = a, *other = b;
    return ORDER(one->watch, other->watch);
}

static struct watched_file *find_file(const struct watcher *watcher, int watch)
{
    if (watcher->files.count == 0)
        return NULL;
    return bsearch(&(struct watched_file){.watch = watch}, watcher->files.items,
                   watcher->files.count, sizeof *watcher->files.items, by_watch);
}

/* Any number of changes may have come before now. */
static void lose_count(struct watcher *watcher, struct watched_file *file)
{
    watcher->now++;
    for (size_t i = 0; i < WATCHED_CHANGES; i++)
        file->changes[i] = watcher->now;
}

int watcher_add_file(struct watcher *watcher, int file)
{
    int watch = add_watch(watcher, file, IN_MODIFY);
    if (watch < 0 || find_file(watcher, watch))
        return watch;
    struct watched_file *added = ARRAY_PUSH(watcher->files);
    *added = (struct watched_file){.watch = watch};
    lose_count(watcher, added);
    if (watcher->files.count > 1 && added[-1].watch > watch) /* the kernel's numbers have wrapped */
        ARRAY_SORT(watcher->files, by_watch);
    return watch;
}

bool watcher_has(const struct watcher *watcher, int watch)
{
    return find_file(watcher, watch) != NULL;
}

void watcher_remove(struct watcher *watcher, int watch)
{
    struct watched_file *file = find_file(watcher, watch);
    if (!file)
        return;
    inotify_rm_watch(watcher->inotify, watch);
    size_t from_here = (size_t)(watcher->files.items + watcher->files.count-- - file);
    array_drop(file, from_here, 1, sizeof *file);
}

static uint64_t find_creation(const struct watcher *watcher, int directory, const char *name)
{
    uint64_t wanted = text_hash(text_of(name)), moment = 0;
    for (size_t i = 0; i < WATCHED_CREATIONS; i++)
        if (watcher->creations[i].name == wanted && watcher->creations[i].directory == directory &&
            watcher->creations[i].moment > moment)
            moment = watcher->creations[i].moment;
    return moment;
}

static void note_creation(struct watcher *watcher, int directory, const char *name)
{
    uint64_t previous = find_creation(watcher, directory, name);
    watcher->creations[watcher->creation_count++ % WATCHED_CREATIONS] =
        (struct watched_creation){directory, text_hash(text_of(name)), ++watcher->now, previous};
    if (previous > watcher->latest_previous)
        watcher->latest_previous = previous;
}

static void note_change(struct watcher *watcher, struct watched_file *file)
{
    memmove(file->changes + 1, file->changes, sizeof file->changes - sizeof *file->changes);
    file->changes[0] = ++watcher->now;
    if (!watcher->follows_directory)
        lose_count(watcher, file);
    if (++file->burst > BURST_MAX)
        watcher_remove(watcher, file->watch);
}

static void note_event(struct watcher *watcher, const struct inotify_event *event)
{
    struct watched_file *file = event->len == 0 ? find_file(watcher, event->wd) : NULL;
    if (event->mask & IN_Q_OVERFLOW) {
        for (size_t i = 0; i < watcher->files.count; i++)
            lose_count(watcher, &watcher->files.items[i]);
    } else if (event->mask & IN_CREATE) {
        note_creation(watcher, event->wd, event->name);
    } else if (file && (event->mask & IN_MODIFY)) {
        note_change(watcher, file);
    } else if (file) {
        watcher_remove(watcher, event->wd);
    }
    watcher->follows_directory = event->len > 0 && (event->mask & IN_MODIFY);
    watcher->event_masks |= event->mask & ~IN_IGNORED;
}

bool watcher_read_events(struct watcher *watcher)
{
    char events[16384] __attribute__((aligned(__alignof__(struct inotify_event))));
    for (int reads = 0; reads < READS_MAX; reads++) {
        ssize_t length = watcher->inotify < 0 ? 0 : read(watcher->inotify, events, sizeof events);
        for (ssize_t at = 0; at < length;) {
            const struct inotify_event *event = (const struct inotify_event *)(events + at);
            note_event(watcher, event);
            at += (ssize_t)(sizeof *event + event->len);
        }
        if (length <= (ssize_t)sizeof events / 2)
            return true;
    }
    return false;
}

enum watcher_changes watcher_take_changes(struct watcher *watcher)
{
    watcher_read_events(watcher);
    uint32_t changes = watcher->event_masks;
    watcher->event_masks = 0;
    for (size_t i = 0; changes && i < watcher->files.count; i++)
        watcher->files.items[i].burst = 0;
    return changes & ~IN_MODIFY ? CHANGED_NAMES : changes ? CHANGED_CONTENTS : CHANGED_NOTHING;
}

bool watcher_is_unchanged(const struct watcher *watcher, int watch, uint64_t since)
{
    const struct watched_file *file = watcher->is_polling ? NULL : find_file(watcher, watch);
    return file && file->changes[0] <= since;
}

uint64_t watcher_last_change(struct watcher *watcher, int watch, uint64_t since, size_t skipped)
{
    const struct watched_file *file =
        watcher_read_events(watcher) ? find_file(watcher, watch) : NULL;
    return file && file->changes[0] > since ? file->changes[skipped] : MOMENT_UNKNOWN;
}

uint64_t watcher_creation(const struct watcher *watcher, int directory, const char *name)
{
    return find_creation(watcher, add_watch(watcher, directory, NAME_EVENTS), name);
}

bool watcher_saw_made_twice(const struct watcher *watcher, const char *name, uint64_t since)
{
    for (size_t i = 0; i < WATCHED_CREATIONS && watcher->latest_previous > since; i++)
        if (watcher->creations[i].previous > since &&
            watcher->creations[i].name == text_hash(text_of(name)))
            return true;
    return false;
}
