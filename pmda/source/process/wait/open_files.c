#include "pmda/source/process/wait/open_files.h"

#include <fcntl.h>

#define SEARCH_SLICE (3 * MILLISECOND)

enum {
    ANCESTORS_MAX = 64,
    ASKED_MAX = 4096
};

struct open_file {
    uint64_t inode;
    uint32_t order;
    int32_t pid, descriptor;
    bool is_unfit[USE_LOCKED]; /* by use: a crowd may share one end of a pipe */
};

struct holder_query {
    const struct file_identity *file;
    enum file_use use;
    int32_t waiter;
    bool prefers_waiter;
};

static int by_inode(const void *first, const void *second)
{
    const struct open_file *a = first, *b = second;

    return ORDER(a->inode, b->inode) ?: ORDER(a->order, b->order);
}

static void add_files_of(open_file_list *index, int32_t pid, uint32_t order)
{
    id_list descriptors = {0};
    struct file_identity file;

    if (!proc_is_own_thread(pid))
        proc_list(&descriptors, "/proc/%d/fd", pid);
    for (size_t i = 0; i < descriptors.count; i++)
        if (proc_identify(&file, "/proc/%d/fd/%d", pid, descriptors.items[i]))
            *ARRAY_PUSH(*index) =
                (struct open_file){file.inode, order, pid, descriptors.items[i], {0}};
    free(descriptors.items);
}

static void search_likely(struct open_files *files)
{
    files->of_likely.count = 0;
    for (size_t i = 0; i < files->likely.count; i++)
        add_files_of(&files->of_likely, files->likely.items[i], i);
    ARRAY_SORT(files->of_likely, by_inode);
}

static void search_machine(struct open_files *files, int64_t now)
{
    if (files->unsearched.count == 0) {
        proc_list(&files->unsearched, "/proc");
        files->search_time = now;
    }
    while (files->unsearched.count > 0 &&
           clock_read(CLOCK_THREAD_CPUTIME_ID) - files->budget->cpu_at_start < SEARCH_SLICE) {
        int32_t pid = files->unsearched.items[--files->unsearched.count];
        add_files_of(&files->found, pid, pid);
    }
    if (files->unsearched.count > 0)
        return;
    free(files->of_machine.items);
    files->of_machine = files->found;
    files->found = (open_file_list){0};
    files->machine_time = files->search_time;
    ARRAY_SORT(files->of_machine, by_inode);
}

/* The index may be old, so each entry is checked as it is used. */
static bool still_fits(struct open_file *entry, const struct holder_query *query)
{
    struct file_identity now;
    struct buffer text = {0};

    if ((query->use != USE_LOCKED && entry->is_unfit[query->use]) ||
        !proc_identify(&now, "/proc/%d/fd/%d", entry->pid, entry->descriptor) ||
        now.inode != query->file->inode || now.device != query->file->device)
        return false;
    if (query->use == USE_ANY)
        return true;
    const char *info = proc_read(&text, "/proc/%d/fdinfo/%d", entry->pid, entry->descriptor);
    const char *flags = info ? strstr(info, "flags:") : NULL;
    long access = flags ? strtol(flags + strlen("flags:"), NULL, 8) & O_ACCMODE : -1;
    bool fits = flags && (query->use == USE_LOCKED    ? strstr(info, "\nlock:") != NULL
                          : query->use == USE_READING ? access != O_WRONLY
                                                      : access != O_RDONLY);
    if (query->use != USE_LOCKED)
        entry->is_unfit[query->use] = !fits;
    buffer_free(&text);
    return fits;
}

static bool is_ancestor(int32_t candidate, int32_t pid)
{
    struct proc_stat stat;

    for (int i = 0; i < ANCESTORS_MAX && pid > 1 && proc_read_stat(pid, 0, &stat); i++)
        if ((pid = stat.parent) == candidate)
            return true;
    return false;
}

bool is_busy_ancestor(int32_t candidate, int32_t pid)
{
    struct proc_stat stat;

    return candidate > 0 && proc_read_stat(candidate, 0, &stat) && stat.state != 'S' &&
           is_ancestor(candidate, pid);
}

/* Descriptors are inherited. Of a family that shares one the eldest is named, since it outlives the
 * others, but the waiter's own ancestors have usually just left theirs open. */
static int32_t search_index(const open_file_list *index, const struct holder_query *query)
{
    struct open_file *entry = index->items;
    size_t count = index->count, first = 0;
    int32_t found = HOLDER_NONE, ancestor = HOLDER_NONE, own = HOLDER_NONE;

    for (size_t high = count; first < high;) {
        size_t middle = first + (high - first) / 2;
        if (entry[middle].inode < query->file->inode)
            first = middle + 1;
        else
            high = middle;
    }
    for (size_t i = first; i < count && entry[i].inode == query->file->inode; i++) {
        bool is_own = entry[i].pid == query->waiter;
        if ((found && !is_own) || !still_fits(&entry[i], query))
            continue;
        if (is_own)
            own = query->waiter;
        else if (is_ancestor(entry[i].pid, query->waiter))
            ancestor = entry[i].pid;
        else
            found = entry[i].pid;
    }
    return own && query->prefers_waiter ? own : found ?: ancestor ?: own;
}

int32_t open_files_find(struct open_files *files, const struct file_identity *file,
                        enum file_use use, int32_t waiter, bool prefers_waiter)
{
    struct holder_query query = {file, use, waiter, prefers_waiter};
    int32_t holder =
        search_index(&files->of_likely, &query) ?: search_index(&files->of_machine, &query);
    int64_t now = clock_read(CLOCK_MONOTONIC_RAW);

    if (files->asked.count >= ASKED_MAX)
        table_clear(&files->asked);
    files->asked.value_size = sizeof now;
    uint32_t id = table_add(&files->asked, KEY_OF(file->inode), NULL);
    int64_t *asked = table_value(&files->asked, id);
    if (!holder && *asked && *asked <= files->machine_time)
        return HOLDER_NONE;
    if (!holder && scan_begin(files->budget)) {
        if (!*asked) {
            *asked = now;
            search_likely(files);
            holder = search_index(&files->of_likely, &query);
        } else {
            search_machine(files, now);
            holder = search_index(&files->of_machine, &query);
        }
        scan_end(files->budget);
    }
    if (holder)
        table_remove(&files->asked, id);
    return holder ?: HOLDER_NOT_YET;
}

void open_files_free(struct open_files *files)
{
    free(files->likely.items);
    free(files->of_likely.items);
    free(files->of_machine.items);
    free(files->unsearched.items);
    free(files->found.items);
    table_clear(&files->asked);
}
