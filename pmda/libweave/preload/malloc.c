/* A point for each allocation and each release of memory. */
#include "pmda/libweave/preload/wrap.h"

#include <malloc.h>
#include <stdlib.h>

#define ADDRESS(key, pointer) WEAVE_UINT(key, (uintptr_t)(pointer))

/* dlsym() may call calloc() and free() while it looks for them, and makes do without. */
static WRAPPER_THREAD_LOCAL volatile bool is_looking_up;

#define NEXT_ALLOCATOR(function) \
    __extension__({ \
        is_looking_up = true; \
        __auto_type found = NEXT(function); \
        is_looking_up = false; \
        found; \
    })

WRAPPER void *malloc(size_t size)
{
    void *memory = NEXT(malloc)(size);
    MARK("malloc.malloc", WEAVE_UINT("size", size), ADDRESS("address", memory));
    return memory;
}

WRAPPER void *calloc(size_t nmemb, size_t size)
{
    if (is_looking_up)
        return NULL;
    void *memory = NEXT_ALLOCATOR(calloc)(nmemb, size);
    MARK("malloc.calloc", WEAVE_UINT("size", nmemb * size), ADDRESS("address", memory));
    return memory;
}

WRAPPER void *realloc(void *ptr, size_t size)
{
    uintptr_t old = (uintptr_t)ptr;
    void *memory = NEXT(realloc)(ptr, size);
    MARK("malloc.realloc", WEAVE_UINT("size", size), ADDRESS("address", memory),
         WEAVE_UINT("old", old));
    return memory;
}

/* Marked first, or another thread could be seen to get the address while it is still in use. */
WRAPPER void free(void *ptr)
{
    if (!ptr || is_looking_up)
        return;
    MARK("malloc.free", ADDRESS("address", ptr));
    NEXT_ALLOCATOR(free)(ptr);
}

static void *mark_aligned(void *memory, size_t alignment, size_t size)
{
    MARK("malloc.aligned", WEAVE_UINT("size", size), ADDRESS("address", memory),
         WEAVE_UINT("alignment", alignment));
    return memory;
}

WRAPPER void *aligned_alloc(size_t alignment, size_t size)
{
    return mark_aligned(NEXT(aligned_alloc)(alignment, size), alignment, size);
}

WRAPPER void *memalign(size_t alignment, size_t size)
{
    return mark_aligned(NEXT(memalign)(alignment, size), alignment, size);
}

WRAPPER int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    int result = NEXT(posix_memalign)(memptr, alignment, size);
    mark_aligned(result == 0 ? *memptr : NULL, alignment, size);
    return result;
}
