#include "pmda/source/process/stacks/stacks.h"

#include "pmda/source/process/perf/reader.h"
#include "pmda/source/process/stacks/address_space.h"

#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    RATE = 49,           /* a second on each CPU, and out of step with timers */
    FULL_RATE_CPUS = 32, /* more than these share that many samples */
    STACK_COPY = 30 << 10,
    /* After each so many samples of a process, or of the job, one more in a row is passed over. */
    PROCESS_THINNING = 1000,
    JOB_THINNING = 10000,
    THINNING_MAX = 64,
    SUMS_MAX = 1 << 20 /* bytes for each process */
};

#define STRETCH_MIN SECOND
#define STRETCH_MAX (300 * SECOND)

struct stack_sum {
    int64_t time, cpu;
};

struct sampled_process {
    struct address_space space;
    bool is_known;                /* its mappings are up to date */
    int64_t samples, passed, gap; /* in all; since one was used; until the next is */
    int64_t since, due;           /* when it was first seen; when its stretch ends */
    struct table sums;            /* by tid and stack */
};

struct stack_sampler {
    struct perf_reader reader;
    struct table processes; /* by pid */
    struct code_cache cache;
    struct buffer key;
    int64_t period, samples, next_sweep;
    unsigned seed;
    stack_sample_taker *take;
    void *context;
};

union stack_record {
    struct perf_event_header header;
    struct {
        struct perf_event_header header;
        int32_t pid, tid;
        uint64_t time, abi, registers[UNWIND_REGISTERS], size;
        char stack[STACK_COPY]; /* `size` bytes, and then how many of them were filled */
    } sample;
    struct {
        struct perf_event_header header;
        int32_t pid, tid;
        uint64_t address, length, offset;
        uint32_t major, minor;
        uint64_t inode, generation;
        uint32_t protection, flags;
        char path[8];
    } map;
    struct {
        struct perf_event_header header;
        int32_t pid;
    } task;
    struct {
        struct perf_event_header header;
        int64_t id, count;
    } lost;
};

static struct sampled_process *get_process(struct stack_sampler *sampler, int32_t pid, int64_t time)
{
    bool added;
    struct sampled_process *process =
        table_value(&sampler->processes, table_add(&sampler->processes, KEY_OF(pid), &added));

    if (added)
        *process = (struct sampled_process){
            .space = {.pid = pid, .owner = (uid_t)-1, .born = time},
            .since = time,
            .sums.value_size = sizeof(struct stack_sum),
        };
    return process;
}

static void give_sums(struct stack_sampler *sampler, struct sampled_process *process)
{
    for (uint32_t id = 0; sampler->take && id < table_limit(&process->sums); id++) {
        const struct stack_sum *sum = table_value(&process->sums, id);
        struct text key = table_key(&process->sums, id);
        struct stack_sample sample = {
            .pid = process->space.pid, .time = sum->time, .cpu = sum->cpu};
        memcpy(&sample.tid, key.data, sizeof sample.tid);
        sample.stack = sample.function = text_after(key, sizeof sample.tid);
        const char *last = memrchr(sample.stack.data, ';', sample.stack.length);
        if (last)
            sample.function = text_after(sample.stack, last + 1 - sample.stack.data);
        sampler->take(sampler->context, &sample);
    }
    table_clear(&process->sums);
}

static void end_process(struct stack_sampler *sampler, struct sampled_process *process)
{
    give_sums(sampler, process);
    address_space_clear(&process->space);
    table_remove(&sampler->processes, table_find(&sampler->processes, KEY_OF(process->space.pid)));
}

static void know_mappings(struct sampled_process *process)
{
    if (!process->is_known)
        address_space_load(&process->space);
    process->is_known = true;
}

/* A sample that is used stands for those passed over before it. The gaps vary, so that threads
 * which take turns are treated alike. */
static int64_t weigh_sample(struct stack_sampler *sampler, struct sampled_process *process)
{
    int64_t thinning = min_i64(THINNING_MAX, max_i64(process->samples++ / PROCESS_THINNING,
                                                     sampler->samples++ / JOB_THINNING));

    if (process->passed == 0)
        process->gap = rand_r(&sampler->seed) % (2 * thinning + 1);
    if (process->passed++ < process->gap)
        return 0;
    process->passed = 0;
    return (process->gap + 1) * sampler->period;
}

static void take_sample(struct stack_sampler *sampler, const union stack_record *record,
                        int64_t time)
{
    struct sampled_process *process = get_process(sampler, record->sample.pid, time);
    struct text stack = {record->sample.stack, 0};
    struct unwinder unwinder;
    bool added;

    int64_t cpu = weigh_sample(sampler, process);
    if (cpu == 0 || record->sample.abi == PERF_SAMPLE_REGS_ABI_NONE)
        return;
    if (record->sample.abi == PERF_SAMPLE_REGS_ABI_64 && record->sample.size > 0)
        stack.length = word_at(stack.data + record->sample.size);
    know_mappings(process);
    unwinder_start(&unwinder, record->sample.registers, stack);
    sampler->key.length = 0;
    buffer_add_text(&sampler->key, KEY_OF(record->sample.tid));
    address_space_fold(&process->space, &sampler->cache, &unwinder, time, STACK_TEXT_MAX,
                       &sampler->key);

    if (time >= process->due || process->sums.bytes > SUMS_MAX) {
        give_sums(sampler, process);
        process->due =
            time + max_i64(STRETCH_MIN, min_i64(STRETCH_MAX, (time - process->since) / 8));
    }
    struct stack_sum *sum =
        table_value(&process->sums, table_add(&process->sums, buffer_text(&sampler->key), &added));
    if (added)
        sum->time = time;
    sum->cpu += cpu;
}

static void take_exec(struct stack_sampler *sampler, struct sampled_process *process, int64_t time)
{
    give_sums(sampler, process);
    address_space_clear(&process->space);
    process->is_known = true;
    process->samples = process->passed = process->due = 0;
    process->since = time;
}

/* Mostly it is samples that do not fit. If an exec or a mapping may be missing, old mappings would
 * give wrong names. */
static void distrust_mappings(struct stack_sampler *sampler)
{
    for (uint32_t id = 0; id < table_limit(&sampler->processes); id++) {
        struct sampled_process *process = table_value(&sampler->processes, id);
        if (process) {
            address_space_clear(&process->space);
            process->is_known = false;
        }
    }
    sampler->reader.was_full = false;
}

static void take_record(void *context, const void *data, int64_t time)
{
    struct stack_sampler *sampler = context;
    const union stack_record *record = data;

    switch (record->header.type) {
    case PERF_RECORD_SAMPLE:
        take_sample(sampler, record, time);
        break;
    case PERF_RECORD_MMAP2:
        code_ranges_add(&get_process(sampler, record->map.pid, time)->space.mappings,
                        (struct code_range){
                            .start = record->map.address,
                            .end = record->map.address + record->map.length,
                            .base = record->map.address - record->map.offset,
                            .device = makedev(record->map.major, record->map.minor),
                            .inode = record->map.inode,
                            .time = time,
                        },
                        text_of((const char *)data + offsetof(union stack_record, map.path)));
        break;
    case PERF_RECORD_COMM:
        if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
            take_exec(sampler, get_process(sampler, record->task.pid, time), time);
        break;
    case PERF_RECORD_LOST:
        if (sampler->reader.was_full)
            distrust_mappings(sampler);
        sampler->take(sampler->context,
                      &(struct stack_sample){.time = time, .lost = record->lost.count});
        break;
    default:
        break;
    }
}

void stack_sampler_read(struct stack_sampler *sampler, bool flush, stack_sample_taker *take,
                        void *context)
{
    int64_t now = clock_read(CLOCK_MONOTONIC_RAW);

    sampler->take = take;
    sampler->context = context;
    perf_reader_read(&sampler->reader, now, take_record, sampler);
    if (!flush && now < sampler->next_sweep)
        return;
    sampler->next_sweep = now + STRETCH_MIN;
    for (uint32_t id = 0; id < table_limit(&sampler->processes); id++) {
        struct sampled_process *process = table_value(&sampler->processes, id);
        if (process && (flush || now >= process->due))
            give_sums(sampler, process);
    }
}

void stack_sampler_forget(struct stack_sampler *sampler, int32_t pid, stack_sample_taker *take,
                          void *context)
{
    sampler->take = take;
    sampler->context = context;
    end_process(sampler, get_process(sampler, pid, 0));
    perf_reader_forget(&sampler->reader, pid);
}

bool stack_sampler_follow(struct stack_sampler *sampler, int32_t pid, int32_t tid)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = sampler->period,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = UNWIND_PERF_MASK,
        .sample_stack_user = STACK_COPY,
        .inherit_thread = 1,
        .comm = 1,
        .comm_exec = 1,
        .mmap = 1,
        .mmap2 = 1,
    };

    if (!perf_reader_follow(&sampler->reader, attributes, tid, pid, -1))
        return false;
    know_mappings(get_process(sampler, pid, clock_read(CLOCK_MONOTONIC_RAW)));
    return true;
}

struct stack_sampler *stack_sampler_new(void)
{
    struct stack_sampler *sampler = must_calloc(1, sizeof *sampler);
    int64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);

    /* With the tracer's buffers, 128 KiB still fits what a user may lock for perf on each CPU. */
    sampler->reader.buffer_size = (cpus <= 8 ? 512 : cpus <= 64 ? 256 : 128) * KIBIBYTE;
    sampler->period = SECOND / RATE * max_i64(cpus, FULL_RATE_CPUS) / FULL_RATE_CPUS;
    sampler->processes.value_size = sizeof(struct sampled_process);
    code_cache_clear(&sampler->cache);
    return sampler;
}

void stack_sampler_free(struct stack_sampler *sampler)
{
    if (!sampler)
        return;
    sampler->take = NULL;
    for (uint32_t id = 0; id < table_limit(&sampler->processes); id++)
        if (table_value(&sampler->processes, id))
            end_process(sampler, table_value(&sampler->processes, id));
    table_clear(&sampler->processes);
    code_cache_clear(&sampler->cache);
    perf_reader_close(&sampler->reader);
    buffer_free(&sampler->key);
    free(sampler);
}
