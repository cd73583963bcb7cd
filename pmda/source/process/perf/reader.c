#include "pmda/source/process/perf/reader.h"

#include <errno.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    BUFFER_SIZE_MIN = 128 << 10,
    MAP_RECORD_MAX = PATH_MAX + 256,
    DESCRIPTOR_SHARE = 5 /* of the process's limit */
};

struct perf_open_event {
    int descriptor, cpu;
    int32_t group;
};

struct perf_cpu_buffer {
    struct perf_event_mmap_page *page; /* NULL until the CPU has an event */
    size_t size;
    int descriptor;
};

static bool attach_buffer(struct perf_reader *reader, size_t cpu, int event, int epoll)
{
    struct perf_cpu_buffer *buffer = &reader->buffers.items[cpu];
    void *page;

    if (buffer->page)
        return ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, buffer->descriptor) == 0;
    while ((page = mmap(NULL, reader->buffer_size + getpagesize(), PROT_READ | PROT_WRITE,
                        MAP_SHARED, event, 0)) == MAP_FAILED) {
        if (reader->buffer_size <= BUFFER_SIZE_MIN)
            return false;
        reader->buffer_size /= 2;
    }
    *buffer = (struct perf_cpu_buffer){page, reader->buffer_size, event};
    if (epoll >= 0)
        epoll_ctl(epoll, EPOLL_CTL_ADD, event, &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    return true;
}

bool perf_reader_follow(struct perf_reader *reader, struct perf_event_attr attributes, int32_t tid,
                        int32_t group, int epoll)
{
    size_t most = sysconf(_SC_OPEN_MAX) / DESCRIPTOR_SHARE;
    size_t cpus = sysconf(_SC_NPROCESSORS_CONF), before = reader->events.count;

    attributes.size = sizeof attributes;
    attributes.inherit = attributes.exclude_kernel = attributes.exclude_hv = 1;
    attributes.sample_id_all = attributes.use_clockid = 1;
    attributes.sample_type |= PERF_SAMPLE_TIME;
    attributes.clockid = CLOCK_MONOTONIC_RAW;
    reader->sample_time_offset = attributes.sample_type & PERF_SAMPLE_TID ? 16 : 8;
    while (reader->buffers.count < cpus)
        *ARRAY_PUSH(reader->buffers) = (struct perf_cpu_buffer){0};
    errno = EMFILE;
    for (size_t cpu = 0; cpu < cpus && before + cpus <= most; cpu++) {
        int event =
            (int)syscall(SYS_perf_event_open, &attributes, tid, (int)cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (event >= 0)
            *ARRAY_PUSH(reader->events) = (struct perf_open_event){event, (int)cpu, group};
        if (event >= 0 ? !attach_buffer(reader, cpu, event, epoll)
                       : errno != ENODEV) /* that CPU is off */
            return false;
    }
    return reader->events.count > before;
}

void perf_reader_forget(struct perf_reader *reader, int32_t group)
{
    for (size_t i = reader->events.count; i-- > 0;) {
        struct perf_open_event *event = &reader->events.items[i];
        /* The first on each CPU has the buffer that the others write to. */
        if (event->group != group ||
            event->descriptor == reader->buffers.items[event->cpu].descriptor)
            continue;
        close(event->descriptor);
        *event = reader->events.items[--reader->events.count];
    }
}

/* The epoll cannot tell: perf says that it is readable only to the first who asks, a poll(). */
bool perf_reader_is_filling(const struct perf_reader *reader)
{
    for (size_t i = 0; i < reader->buffers.count; i++) {
        const struct perf_event_mmap_page *page = reader->buffers.items[i].page;
        uint64_t tail = page ? __atomic_load_n(&page->data_tail, __ATOMIC_ACQUIRE) : 0;
        if (page && __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE) - tail >
                        reader->buffers.items[i].size / 4)
            return true;
    }
    return false;
}

/* Records are aligned to 8 bytes, so a word of one is never split. */
static const char *unread_at(const struct perf_cpu_buffer *buffer, size_t offset)
{
    return (const char *)buffer->page + buffer->page->data_offset +
           ((buffer->page->data_tail + offset) & (buffer->size - 1));
}

/* Of the buffer's next record, or INT64_MAX. */
static int64_t next_time(struct perf_reader *reader, const struct perf_cpu_buffer *buffer)
{
    if (!buffer->page)
        return INT64_MAX;
    size_t unread =
        __atomic_load_n(&buffer->page->data_head, __ATOMIC_ACQUIRE) - buffer->page->data_tail;
    if (unread == 0)
        return INT64_MAX;
    reader->was_full |= unread + MAP_RECORD_MAX > buffer->size;
    const struct perf_event_header *header = (const void *)unread_at(buffer, 0);
    size_t offset = header->type == PERF_RECORD_SAMPLE ? reader->sample_time_offset
                                                       : header->size - sizeof(int64_t);
    return (int64_t)word_at(unread_at(buffer, offset));
}

/* What led to a record was written before it, on whichever CPU, so none is given too early. */
void perf_reader_read(struct perf_reader *reader, int64_t until,
                      void (*take)(void *context, const void *record, int64_t time), void *context)
{
    struct merge *merge = &reader->merge;

    for (size_t cpu = 0; cpu < reader->buffers.count; cpu++) {
        int64_t time = next_time(reader, &reader->buffers.items[cpu]);
        if (time <= until && time != INT64_MAX)
            merge_add(merge, cpu, time);
    }
    while (merge->count > 0) {
        const struct perf_cpu_buffer *buffer = &reader->buffers.items[merge->entries[0].stream];
        const void *record = unread_at(buffer, 0);
        size_t size = ((const struct perf_event_header *)record)->size;
        size_t before_end = buffer->size - (buffer->page->data_tail & (buffer->size - 1));
        if (size > before_end) {
            char *whole = buffer_reserve(&reader->wrapped, size);
            memcpy(mempcpy(whole, record, before_end), unread_at(buffer, before_end),
                   size - before_end);
            record = whole;
        }
        take(context, record, merge->entries[0].time);
        next_time(reader, buffer); /* it may have filled meanwhile */
        __atomic_store_n(&buffer->page->data_tail, buffer->page->data_tail + size,
                         __ATOMIC_RELEASE);
        int64_t next = next_time(reader, buffer);
        if (next <= until && next != INT64_MAX)
            merge_advance(merge, next);
        else
            merge_drop(merge);
    }
}

void perf_reader_close(struct perf_reader *reader)
{
    for (size_t i = 0; i < reader->buffers.count; i++)
        if (reader->buffers.items[i].page)
            munmap(reader->buffers.items[i].page, reader->buffers.items[i].size + getpagesize());
    for (size_t i = 0; i < reader->events.count; i++)
        close(reader->events.items[i].descriptor);
    free(reader->buffers.items);
    free(reader->events.items);
    merge_free(&reader->merge);
    buffer_free(&reader->wrapped);
    *reader = (struct perf_reader){0};
}
