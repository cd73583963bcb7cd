/* The typed fields of a marker. Programs include <pcp/weave.h> instead. */
#ifndef PCP_WEAVE_FIELD_H
#define PCP_WEAVE_FIELD_H

#include <stddef.h>
#include <stdint.h>

enum weave_type {
    WEAVE_TYPE_INT = 1,
    WEAVE_TYPE_UINT,
    WEAVE_TYPE_DOUBLE,
    WEAVE_TYPE_BOOL,
    WEAVE_TYPE_STR,
    WEAVE_TYPE_BYTES,
    WEAVE_TYPE_WORD,  /* text that becomes a number if it reads as one */
    WEAVE_TYPE_OBJECT /* JSON; if it is the only field, its members take its place */
};

struct weave_field {
    const char *key;
    uint32_t type;   /* enum weave_type */
    uint32_t length; /* of `data` */
    union {
        int64_t integer;
        uint64_t unsigned_integer;
        double real;
        const void *data;
    } value;
};

#endif
