/*
 * A span for each call of AMD's HIP and HSA runtimes that allocates, copies, launches or waits, and
 * for each roctx range. It needs none of their headers: every argument but a launch's is an
 * integer, a pointer or a handle of that size.
 */
#include "pmda/libweave/preload/wrap.h"

#include <link.h>
#include <stdatomic.h>

enum {
    /* What a program gets that asks dlvsym() for a function of a library which it has not loaded.
     */
    HIP_NOT_INITIALIZED = 3,
    HSA_NOT_INITIALIZED = 0x100b,
    PUSHED_MAX = 32,
    STARTED_MAX = 1024,
};

/* No call has more. Only the low half of a 32-bit argument is defined. */
#define PARAMETERS \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k
#define QUOTED(text) #text

#define CALL(function, version, name, library, missing, status, ...) \
    WRAPPER long function(PARAMETERS); \
    ONLY_AS(function, version); \
    long function(PARAMETERS) \
    { \
        long (*next)(PARAMETERS) = NEXT_LOADED(function, library); \
        if (!next) \
            return missing; \
        weave_span_t span = BEGIN(name, ##__VA_ARGS__); \
        long result = next(ARGUMENTS); \
        weave_end(span, status); \
        return result; \
    }
#define HIP_OF(version, call, ...) \
    CALL(hip##call, version, QUOTED(hip.call), "amdhip", HIP_NOT_INITIALIZED, result, ##__VA_ARGS__)
#define HIP(...) HIP_OF("hip_4.2", __VA_ARGS__)
#define HSA(call, ...) \
    CALL(hsa_##call, "ROCR_1", QUOTED(hsa.call), "hsa-runtime", HSA_NOT_INITIALIZED, result, \
         ##__VA_ARGS__)
/* These return the signal's value. */
#define HSA_WAIT(call) CALL(hsa_##call, "ROCR_1", "hsa.signal_wait", "hsa-runtime", 0, 0)

#define BYTES(count) WEAVE_UINT("bytes", count)
#define STREAM(handle) WEAVE_UINT("stream", handle)
#define KIND(kind) WEAVE_STR("kind", copy_kind(kind))
#define SIZE(key, x, y, z) WEAVE_UINT(key, (uint64_t)(uint32_t)(x) * (uint32_t)(y) * (uint32_t)(z))

static const char *copy_kind(long kind)
{
    static const char *const names[] = {"HtoH", "HtoD", "DtoH", "DtoD", "default"};

    return (uint32_t)kind < sizeof names / sizeof *names ? names[(uint32_t)kind] : "other";
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* clang-format off */
HIP(Init) HIP(GetDeviceCount) HIP(SetDevice, WEAVE_INT("device", (int)a)) HIP(DeviceReset)
HIP(ModuleLoad) HIP(ModuleLoadData)

HIP(Malloc, BYTES(b)) HIP(MallocManaged, BYTES(b))
HIP_OF("hip_5.1", MallocAsync, BYTES(b), STREAM(c))
HIP(HostMalloc, BYTES(b)) HIP(HostRegister, BYTES(b))
HIP(Free) HIP_OF("hip_5.1", FreeAsync, STREAM(b)) HIP(HostFree) HIP(HostUnregister)

HIP(Memcpy, BYTES(c), KIND(d)) HIP(MemcpyAsync, BYTES(c), KIND(d), STREAM(e))
HIP(MemcpyWithStream, BYTES(c), KIND(d), STREAM(e))
HIP(MemcpyHtoD, BYTES(c)) HIP(MemcpyHtoDAsync, BYTES(c), STREAM(d))
HIP(MemcpyDtoH, BYTES(c)) HIP(MemcpyDtoHAsync, BYTES(c), STREAM(d))
HIP(MemcpyDtoD, BYTES(c)) HIP(MemcpyDtoDAsync, BYTES(c), STREAM(d))
HIP(MemcpyPeer, BYTES(e)) HIP(MemcpyPeerAsync, BYTES(e), STREAM(f))
HIP(Memcpy2D, BYTES((uint64_t)e * f), KIND(g))
HIP(Memcpy2DAsync, BYTES((uint64_t)e * f), KIND(g), STREAM(h))
HIP(MemcpyToSymbol, BYTES(c)) HIP(MemcpyFromSymbol, BYTES(c))
HIP(Memset, BYTES(c)) HIP(MemsetAsync, BYTES(c), STREAM(d))
HIP(MemPrefetchAsync, BYTES(b), STREAM(d))

HIP(ModuleLaunchKernel, SIZE("blocks", b, c, d), SIZE("threads", e, f, g), STREAM(i))
HIP_OF("hip_4.3", GraphLaunch, STREAM(b))
HIP(StreamCreate) HIP(StreamCreateWithFlags) HIP(StreamDestroy, STREAM(a))
HIP(EventRecord, STREAM(b)) HIP(StreamWaitEvent, STREAM(a))
HIP(DeviceSynchronize) HIP(StreamSynchronize, STREAM(a)) HIP(EventSynchronize)

HSA(init) HSA(shut_down) HSA(queue_create) HSA(queue_destroy) HSA(executable_freeze)
HSA(memory_allocate, BYTES(b)) HSA(memory_free) HSA(memory_copy, BYTES(c))
HSA(amd_memory_pool_allocate, BYTES(b)) HSA(amd_memory_pool_free)
HSA(amd_memory_lock, BYTES(b)) HSA(amd_memory_async_copy, BYTES(e))
HSA_WAIT(signal_wait_scacquire) HSA_WAIT(signal_wait_relaxed)

/* NOLINTEND(bugprone-macro-parentheses) */

struct launch_size {
    uint32_t x, y, z;
};
/* clang-format on */

WRAPPER int hipLaunchKernel(const void *kernel, struct launch_size grid, struct launch_size block,
                            void **arguments, size_t shared, void *stream);
ONLY_AS(hipLaunchKernel, "hip_4.2");
int hipLaunchKernel(const void *kernel, struct launch_size grid, struct launch_size block,
                    void **arguments, size_t shared, void *stream)
{
    __typeof__(&hipLaunchKernel) next = NEXT_LOADED(hipLaunchKernel, "amdhip");

    if (!next)
        return HIP_NOT_INITIALIZED;
    weave_span_t span =
        BEGIN("hip.LaunchKernel", SIZE("blocks", grid.x, grid.y, grid.z),
              SIZE("threads", block.x, block.y, block.z), STREAM((uintptr_t)stream));
    int result = next(kernel, grid, block, arguments, shared, stream);

    weave_end(span, result);
    return result;
}

/* roctx. Its callback has room for one tool, so that is left to AMD's. */

WRAPPER void roctxMarkA(const char *message);
WRAPPER int roctxRangePushA(const char *message);
WRAPPER int roctxRangePop(void);
WRAPPER uint64_t roctxRangeStartA(const char *message);
WRAPPER void roctxRangeStop(uint64_t id);
ONLY_AS(roctxMarkA, "ROCTX_4.1");
ONLY_AS(roctxRangePushA, "ROCTX_4.1");
ONLY_AS(roctxRangePop, "ROCTX_4.1");
ONLY_AS(roctxRangeStartA, "ROCTX_4.1");
ONLY_AS(roctxRangeStop, "ROCTX_4.1");

/* This roctx has no versions, so its ranges pass the wrapper by. dl_iterate_phdr() would take a
 * lock, which a fork can leave held. */
__attribute__((destructor)) static void report_unseen_ranges(void)
{
    for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next)
        if (strstr(library->l_name, "librocprofiler-sdk-roctx"))
            weave_lost_(-1);
}

static WRAPPER_THREAD_LOCAL struct {
    size_t depth;
    weave_span_t spans[PUSHED_MAX];
} pushed;

/* Ranges that any thread may stop. */
static struct started_range {
    uint64_t _Atomic key; /* the id + 1, or 0 for a free place */
    weave_span_t span;
} started[STARTED_MAX];

static weave_span_t begin_range(const char *message)
{
    return BEGIN("roctx.range", WEAVE_STR("message", message));
}

void roctxMarkA(const char *message)
{
    void (*next)(const char *) = NEXT_LOADED(roctxMarkA, "roctx");

    MARK("roctx.mark", WEAVE_STR("message", message));
    if (next)
        next(message);
}

int roctxRangePushA(const char *message)
{
    int (*next)(const char *) = NEXT_LOADED(roctxRangePushA, "roctx");
    size_t depth = pushed.depth++;

    if (depth < PUSHED_MAX)
        pushed.spans[depth] = begin_range(message);
    else if (!is_sanitized())
        weave_lost_(1);
    return next ? next(message) : -1;
}

int roctxRangePop(void)
{
    int (*next)(void) = NEXT_LOADED(roctxRangePop, "roctx");

    if (pushed.depth > 0 && --pushed.depth < PUSHED_MAX)
        weave_end(pushed.spans[pushed.depth], 0);
    return next ? next() : -1;
}

uint64_t roctxRangeStartA(const char *message)
{
    uint64_t (*next)(const char *) = NEXT_LOADED(roctxRangeStartA, "roctx");
    uint64_t id = next ? next(message) : 0;

    if (!next || is_sanitized())
        return id;
    for (size_t i = 0; i < STARTED_MAX; i++) {
        struct started_range *range = &started[(id + i) % STARTED_MAX];
        if (!range->key && atomic_compare_exchange_strong(&range->key, &(uint64_t){0}, id + 1)) {
            range->span = begin_range(message);
            weave_leave(range->span);
            return id;
        }
    }
    weave_lost_(1);
    return id;
}

void roctxRangeStop(uint64_t id)
{
    void (*next)(uint64_t) = NEXT_LOADED(roctxRangeStop, "roctx");

    for (size_t i = 0; i < STARTED_MAX && id + 1; i++) {
        struct started_range *range = &started[(id + i) % STARTED_MAX];
        if (range->key == id + 1) {
            weave_end(range->span, 0);
            range->key = 0;
            break;
        }
    }
    if (next)
        next(id);
}
