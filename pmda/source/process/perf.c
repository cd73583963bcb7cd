#include "pmda/source/process/perf.h"

#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    BUFFER_SIZE = 256 << 10, /* half of what a user may lock for perf on each CPU */
    EVENTS_MAX = 2048
};

struct perf_buffer {
    struct perf_event_mmap_page *page; /* NULL until the CPU has an event */
    int descriptor;
};

/* Each record ends with its time. */
union perf_record {
    struct perf_event_header header;
    struct {
        struct perf_event_header header;
        uint32_t pid, parent, tid;
    } fork;
    struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        union {
            char name[16];
            uint64_t count;
            struct {
                uint64_t address, length, offset;
                char path[PATH_MAX];
            } map;
        };
    } task;
};

static int open_event(int32_t tid, int cpu)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK, /* it counts time in the kernel whatever is excluded */
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .inherit = 1,
        .inherit_stat = 1,
        .task = 1,
        .comm = 1,
        .comm_exec = 1,
        .mmap = 1,
        .sample_id_all = 1,
        .sample_type = PERF_SAMPLE_TIME,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC_RAW,
        .watermark = 1,
        .wakeup_watermark = BUFFER_SIZE / 2,
    };

    return (int)syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static size_t mapped_size(void)
{
    return BUFFER_SIZE + sysconf(_SC_PAGESIZE);
}

static bool attach_buffer(struct perf_buffer *buffer, int event, int epoll)
{
    if (buffer->page)
        return ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, buffer->descriptor) == 0;
    void *page = mmap(NULL, mapped_size(), PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    if (page == MAP_FAILED)
        return false;
    *buffer = (struct perf_buffer){page, event};
    epoll_ctl(epoll, EPOLL_CTL_ADD, event, &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    return true;
}

bool task_tracer_follow(struct task_tracer *tracer, int32_t tid, int epoll)
{
    size_t cpus = sysconf(_SC_NPROCESSORS_CONF), before = tracer->events.count;

    while (tracer->buffers.count < cpus)
        *ARRAY_PUSH(tracer->buffers) = (struct perf_buffer){0};
    errno = EMFILE;
    for (size_t cpu = 0; cpu < cpus && before + cpus <= EVENTS_MAX; cpu++) {
        int event = open_event(tid, (int)cpu);
        if (event >= 0)
            *ARRAY_PUSH(tracer->events) = event;
        if (event >= 0 ? !attach_buffer(&tracer->buffers.items[cpu], event, epoll)
                       : errno != ENODEV) /* that CPU is off */
            return false;
    }
    return tracer->events.count > before;
}

static void copy_out(const struct perf_buffer *buffer, size_t offset, void *to, size_t size)
{
    const char *data = (const char *)buffer->page + buffer->page->data_offset;
    size_t at = (buffer->page->data_tail + offset) % BUFFER_SIZE;
    size_t first = min_size(size, BUFFER_SIZE - at);

    memcpy(mempcpy(to, data + at, first), data, size - first);
}

/* The time of the buffer's next record, or INT64_MAX. */
static int64_t peek(const struct perf_buffer *buffer, struct perf_event_header *header)
{
    int64_t time = INT64_MAX;

    if (buffer->page &&
        __atomic_load_n(&buffer->page->data_head, __ATOMIC_ACQUIRE) != buffer->page->data_tail) {
        copy_out(buffer, 0, header, sizeof *header);
        copy_out(buffer, header->size - sizeof time, &time, sizeof time);
    }
    return time;
}

static bool translate(const union perf_record *raw, struct task_record *record)
{
    record->pid = (int32_t)raw->task.pid;
    switch (raw->header.type) {
    case PERF_RECORD_FORK:
        record->change = raw->fork.pid == raw->fork.tid ? TASK_FORK : TASK_THREAD;
        record->child = (int32_t)raw->fork.pid;
        record->pid = (int32_t)raw->fork.parent;
        return true;
    case PERF_RECORD_COMM:
        record->change = TASK_EXEC;
        record->text = raw->task.name;
        return raw->header.misc & PERF_RECORD_MISC_COMM_EXEC;
    case PERF_RECORD_MMAP:
        record->change = TASK_MAP;
        record->text = raw->task.map.path;
        return true;
    case PERF_RECORD_READ:
    case PERF_RECORD_LOST:
        record->change = raw->header.type == PERF_RECORD_READ ? TASK_CPU : TASK_LOST;
        record->amount = (int64_t)raw->task.count;
        return true;
    default:
        record->change = TASK_EXIT;
        return raw->header.type == PERF_RECORD_EXIT;
    }
}

/* What led to a record was written before it, on whichever CPU, so none is given too early. */
void task_tracer_read(struct task_tracer *tracer, int64_t until,
                      void (*take)(void *context, const struct task_record *record), void *context)
{
    struct merge *merge = &tracer->merge;
    union perf_record raw;

    for (size_t cpu = 0; cpu < tracer->buffers.count; cpu++) {
        int64_t time = peek(&tracer->buffers.items[cpu], &raw.header);
        if (time <= until)
            merge_add(merge, cpu, time);
    }
    while (merge->count > 0) {
        const struct perf_buffer *buffer = &tracer->buffers.items[merge->entries[0].stream];
        struct task_record record = {.time = peek(buffer, &raw.header)};
        copy_out(buffer, 0, &raw, min_size(raw.header.size, sizeof raw));
        __atomic_store_n(&buffer->page->data_tail, buffer->page->data_tail + raw.header.size,
                         __ATOMIC_RELEASE);
        if (translate(&raw, &record))
            take(context, &record);
        int64_t next = peek(buffer, &raw.header);
        if (next <= until)
            merge_advance(merge, next);
        else
            merge_drop(merge);
    }
}

void task_tracer_close(struct task_tracer *tracer)
{
    for (size_t i = 0; i < tracer->buffers.count; i++)
        if (tracer->buffers.items[i].page)
            munmap(tracer->buffers.items[i].page, mapped_size());
    for (size_t i = 0; i < tracer->events.count; i++)
        close(tracer->events.items[i]);
    free(tracer->buffers.items);
    free(tracer->events.items);
    merge_free(&tracer->merge);
    *tracer = (struct task_tracer){0};
}
