#include "pmda/source/process/perf/task_tracer.h"

#include <limits.h>

enum {
    BUFFER_SIZE = 256 << 10 /* half of what a user may lock for perf on each CPU */
};

struct task_reading {
    void (*take)(void *context, const struct task_record *record);
    void *context;
};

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

bool task_tracer_follow(struct perf_reader *tracer, int32_t tid, int epoll)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK, /* it counts time in the kernel whatever is excluded */
        .inherit_stat = 1,
        .task = 1,
        .comm = 1,
        .comm_exec = 1,
        .mmap = 1,
    };

    tracer->buffer_size = tracer->buffer_size ?: BUFFER_SIZE;
    return perf_reader_follow(tracer, attributes, tid, 0, epoll);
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

static void take_raw(void *context, const void *raw, int64_t time)
{
    const struct task_reading *reading = context;
    struct task_record record = {.time = time};

    if (translate(raw, &record))
        reading->take(reading->context, &record);
}

void task_tracer_read(struct perf_reader *tracer, int64_t until,
                      void (*take)(void *context, const struct task_record *record), void *context)
{
    perf_reader_read(tracer, until, take_raw, &(struct task_reading){take, context});
    /* The kernel counts a loss only with the next record, and there may never be one. */
    if (tracer->was_full)
        take(context, &(struct task_record){.change = TASK_LOST, .time = until});
    tracer->was_full = false;
}
