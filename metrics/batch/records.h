/* The layout of a PCP high-resolution event array, which we write and walk in place. */
#pragma once

#include "metrics/batch/codec.h"
#include "metrics/catalog/catalog.h"

enum {
    RECORDS_VERSION = 1
};

/* The array's length and its count of records. */
enum {
    ARRAY_HEAD_SIZE = PM_VAL_HDR_SIZE + sizeof(int32_t)
};

/* pmHighResEventRecord without its first parameter. In an array it is not aligned. */
struct record_head {
    int64_t seconds, nanoseconds;
    uint32_t flags;
    int32_t parameters;
};

_Static_assert(sizeof(struct record_head) == offsetof(pmHighResEventRecord, er_param),
               "PCP's event records have changed");

/* Each parameter's value is padded to whole words. */
static inline size_t padded_size(size_t size)
{
    return (size + 3) & ~(size_t)3;
}
