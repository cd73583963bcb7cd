#include "pmda/source/process/stacks/address_space.h"

#include "metrics/util/format.h"
#include "metrics/util/procfs.h"
#include "pmda/source/process/stacks/code_file.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    CACHE_MAX = 192 << 20,
    FRAMES_MAX = 256
};

#define TRUNCATED TEXT("[truncated];")

void code_cache_clear(struct code_cache *cache)
{
    for (uint32_t id = 0; id < table_limit(&cache->files); id++)
        code_file_free(*(struct code_file **)table_value(&cache->files, id));
    table_clear(&cache->files);
    *cache = (struct code_cache){.files.value_size = sizeof(struct code_file *),
                                 .generation = cache->generation + 1,
                                 .cleared = clock_read(CLOCK_MONOTONIC_RAW)};
}

static int64_t to_wall_time(int64_t time)
{
    return time + clock_read(CLOCK_REALTIME) - clock_read(CLOCK_MONOTONIC_RAW);
}

/* `descriptor` is -1 for the vdso. */
static struct code_file *cached_file(struct code_cache *cache, int descriptor,
                                     const struct stat *status)
{
    uint64_t key[] = {status->st_dev, status->st_ino, status->st_size, status->st_ctim.tv_sec,
                      status->st_ctim.tv_nsec};
    bool added;

    if (cache->bytes > CACHE_MAX && !table_has(&cache->files, KEY_OF(key)))
        return NULL;
    struct code_file **file =
        table_value(&cache->files, table_add(&cache->files, KEY_OF(key), &added));
    if (added)
        *file = descriptor < 0 ? code_file_of_vdso(&cache->bytes)
                               : code_file_read(descriptor, &cache->bytes);
    return *file;
}

/* On btrfs and overlayfs, stat() gives a device of its own. That is weaker proof, so it never opens
 * what the process could not read. */
static bool is_same_inode(const struct address_space *space, const struct code_range *mapping,
                          const struct stat *status)
{
    return status->st_ino == mapping->inode &&
           (status->st_dev == mapping->device ||
            (major(status->st_dev) == 0 &&
             (status->st_uid == space->owner || status->st_mode & S_IROTH)));
}

/* Then it may hold another program, since files are overwritten and inodes used again. */
static bool has_changed_since(const struct stat *status, int64_t time)
{
    return status->st_ctime <= clock_read(CLOCK_REALTIME) / SECOND &&
           status->st_ctime * SECOND + status->st_ctim.tv_nsec > to_wall_time(time);
}

/* Looks in the process's view of the files, in ours if it has gone, and then at its executable,
 * which nobody can write to and which outlasts its name. */
static struct code_file *find_file(const struct address_space *space, struct code_cache *cache,
                                   const struct code_range *mapping)
{
    char inside[PATH_MAX + 32], executable[32];
    const char *paths[] = {inside, mapping->name, executable};
    struct code_file *file = NULL;
    struct stat status = {0};

    if (strcmp(mapping->name, "[vdso]") == 0 && mapping->start > UINT32_MAX)
        return cached_file(cache, -1, &status);
    int32_t living = proc_living_thread(space->pid);
    snprintf(inside, sizeof inside, "/proc/%d/root%s", living, mapping->name);
    snprintf(executable, sizeof executable, "/proc/%d/exe", living);
    for (size_t i = 0; i < COUNT_OF(paths) && mapping->inode && !file; i++) {
        int descriptor = open_regular_file(paths[i], 0, &status);
        if (descriptor < 0)
            continue;
        if (is_same_inode(space, mapping, &status) &&
            (paths[i] == executable || !has_changed_since(&status, mapping->time)))
            file = cached_file(cache, descriptor, &status);
        close(descriptor);
    }
    return file;
}

static void load_identity(struct address_space *space)
{
    struct proc_stat process;
    struct stat status;

    space->owner = (uid_t)-1;
    if (stat(format_short("/proc/%d/stat", space->pid).text, &status) == 0 &&
        proc_read_stat(space->pid, 0, &process)) {
        space->owner = status.st_uid;
        space->born = process.birth;
    }
}

void address_space_load(struct address_space *space)
{
    struct code_range range = {.time = clock_read(CLOCK_MONOTONIC_RAW)};
    FILE *maps = fopen(format_short("/proc/%d/maps", proc_living_thread(space->pid)).text, "re");
    char *line = NULL, executable;
    size_t capacity;
    unsigned high, low;
    uint64_t offset;
    int name;

    load_identity(space);
    if (!maps)
        return;
    while (getline(&line, &capacity, maps) > 0) {
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*2c%c%*c %" SCNx64 " %x:%x %" SCNu64 " %n",
                   &range.start, &range.end, &executable, &offset, &high, &low, &range.inode,
                   &name) != 7 ||
            executable != 'x')
            continue;
        range.base = range.start - offset;
        range.device = makedev(high, low);
        code_ranges_add(&space->mappings, range,
                        (struct text){line + name, strcspn(line + name, "\n")});
    }
    free(line);
    fclose(maps);
}

void address_space_clear(struct address_space *space)
{
    code_ranges_clear(&space->mappings);
    code_ranges_clear(&space->compiled.functions);
    space->compiled = (struct perf_map){0};
}

static const char *compiled_function(struct address_space *space, uint64_t address)
{
    const struct code_range *range = code_ranges_find(&space->compiled.functions, address);

    return range && !space->compiled.is_behind ? range->name : NULL;
}

struct named_frame {
    const char *function;
    const struct code_range *mapping;
};

static void add_frame(struct buffer *folded, struct named_frame frame)
{
    size_t start = folded->length;

    if (frame.function) {
        buffer_add_printable(folded, text_of(frame.function));
    } else if (!frame.mapping) {
        buffer_add_text(folded, TEXT("[unknown]"));
    } else if (!frame.mapping->inode) {
        buffer_add_text(folded, strcmp(frame.mapping->name, "[vdso]") == 0 ? TEXT("[vdso]")
                                                                           : TEXT("[anonymous]"));
    } else {
        buffer_add_char(folded, '[');
        buffer_add_printable(folded,
                             text_cut(text_of(basename(frame.mapping->name)), FUNCTION_NAME_MAX));
        buffer_add_char(folded, ']');
    }
    for (size_t i = start; i < folded->length; i++)
        if (folded->data[i] == ';')
            folded->data[i] = ',';
}

/* Innermost first. A run of frames without names in one file counts as one. */
static size_t name_frames(struct address_space *space, struct code_cache *cache,
                          struct unwinder *unwinder, int64_t time, struct named_frame *frames)
{
    size_t count = 0;
    bool has_caller = true;

    for (size_t depth = 0; has_caller && depth < FRAMES_MAX; depth++) {
        uint64_t address = unwinder_address(unwinder);
        struct code_range *mapping = code_ranges_find(&space->mappings, address);
        struct named_frame frame = {NULL, mapping};
        Dwarf_Frame *rules = NULL;
        if (!mapping) {
            frames[count] = frame;
            return count ?: 1;
        }
        if (mapping->cache_generation != cache->generation) {
            mapping->file = find_file(space, cache, mapping);
            mapping->cache_generation = cache->generation;
        }
        if (mapping->file) {
            frame.function = code_file_function(mapping->file, address - mapping->base);
            rules = code_file_frame(mapping->file, address - mapping->base);
        }
        /* Once read, it holds for the whole sample, whose frames borrow its names. */
        if (!frame.function && !rules && space->compiled_read < time) {
            perf_map_update(&space->compiled, space->pid, space->owner, to_wall_time(space->born));
            space->compiled_read = max_i64(time, clock_read(CLOCK_MONOTONIC_RAW));
        }
        if (!frame.function && !rules)
            frame.function = compiled_function(space, address);
        if (frame.function || count == 0 || frames[count - 1].function ||
            frames[count - 1].mapping != mapping)
            frames[count++] = frame;
        /* In a file that cannot be read, the frame pointer is most likely some other number. */
        has_caller =
            (mapping->file || !mapping->inode || frame.function) && unwinder_step(unwinder, rules);
        free(rules);
    }
    return count;
}

void address_space_fold(struct address_space *space, struct code_cache *cache,
                        struct unwinder *unwinder, int64_t time, size_t limit,
                        struct buffer *folded)
{
    struct named_frame frames[FRAMES_MAX];
    size_t start = folded->length;

    /* Seldom, or a job whose files do not fit would have them read over and over. */
    if (cache->bytes > CACHE_MAX && time - cache->cleared > 60 * SECOND)
        code_cache_clear(cache);
    size_t count = name_frames(space, cache, unwinder, time, frames);
    if (!unwinder->is_done)
        buffer_add_text(folded, TRUNCATED);
    while (count-- > 0) {
        add_frame(folded, frames[count]);
        if (count > 0)
            buffer_add_char(folded, ';');
    }
    if (folded->length - start > limit) {
        const char *end = folded->data + folded->length;
        const char *kept = (char *)rawmemchr(end - limit + TRUNCATED.length, ';') + 1;
        memmove(folded->data + start + TRUNCATED.length, kept, end - kept);
        memcpy(folded->data + start, TRUNCATED.data, TRUNCATED.length);
        folded->length = start + TRUNCATED.length + (end - kept);
    }
}
