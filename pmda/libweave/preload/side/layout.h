/*
 * What a program that uses libside has in its memory, as far as we read it. Checked against
 * efficios/libside at 4df4e80e9ba790b35b4b1b6771d19cf3e5eaa205.
 */
#pragma once

#include <stdint.h>

#pragma pack(push, 1)

/* Every pointer takes 16 bytes. */
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define WIDE(type, name) \
    type name; \
    char name##_padding[16 - sizeof(void *)]
#else
#define WIDE(type, name) \
    char name##_padding[16 - sizeof(void *)]; \
    type name
#endif

enum side_label {
    LABEL_NULL,
    LABEL_BOOL,
    LABEL_FIRST_INTEGER,
    LABEL_BYTE = 12,
    LABEL_POINTER,
    LABEL_FIRST_FLOAT,
    LABEL_FIRST_STRING = 18,
    LABEL_STRUCT = 21,
    LABEL_VARIANT,
    LABEL_OPTIONAL,
    LABEL_ARRAY,
    LABEL_VLA,
    LABEL_VLA_VISITOR,
    LABEL_ENUM,
    LABEL_BITMAP,
    LABEL_DYNAMIC,
    /* The argument points to the value. */
    LABEL_GATHER_BOOL,
    LABEL_GATHER_INTEGER,
    LABEL_GATHER_BYTE,
    LABEL_GATHER_POINTER,
    LABEL_GATHER_FLOAT,
    LABEL_GATHER_STRING,
    LABEL_GATHER_STRUCT,
    LABEL_GATHER_ARRAY,
    LABEL_GATHER_VLA,
    LABEL_GATHER_ENUM,
    /* The argument has its type with it. */
    LABEL_DYNAMIC_NULL,
    LABEL_DYNAMIC_BOOL,
    LABEL_DYNAMIC_INTEGER,
    LABEL_DYNAMIC_BYTE,
    LABEL_DYNAMIC_POINTER,
    LABEL_DYNAMIC_FLOAT,
    LABEL_DYNAMIC_STRING,
    LABEL_DYNAMIC_STRUCT,
    LABEL_DYNAMIC_STRUCT_VISITOR,
    LABEL_DYNAMIC_VLA,
    LABEL_DYNAMIC_VLA_VISITOR,
    LABEL_COUNT
};

enum {
    ATTRIBUTE_TYPE_COUNT = 17
};

struct side_list {
    WIDE(const void *, items);
    uint32_t count;
};

struct side_boolean {
    struct side_list attributes;
    uint16_t size, bits; /* the latter is 0 for all */
    uint8_t is_big_endian;
};

struct side_integer {
    struct side_list attributes;
    uint16_t size, bits;
    uint8_t is_signed, is_big_endian;
};

struct side_float {
    struct side_list attributes;
    uint16_t size;
    uint8_t is_big_endian;
};

struct side_string {
    struct side_list attributes;
    uint8_t unit, is_big_endian;
};

union side_scalar {
    struct side_list byte;
    struct side_boolean boolean;
    struct side_integer integer;
    struct side_float real;
    struct side_string string;
};

struct side_array {
    WIDE(const struct side_type *, element);
    uint32_t count;
};

/* Optionals start likewise. */
struct side_sequence {
    WIDE(const struct side_type *, element);
    WIDE(const struct side_type *, length);
};

struct side_type {
    uint16_t label;
    union {
        union side_scalar scalar;
        struct {
            WIDE(const void *, details); /* of a compound, or a list of an enumeration's names */
            WIDE(const struct side_type *, element); /* of the latter */
        };
        struct {
            uint64_t offset;
            uint8_t is_indirect;
            union {
                union side_scalar scalar;
                struct side_array array;
                struct side_sequence sequence;
            };
        } gather;
        struct {
            uint64_t offset;
            uint16_t first_bit;
            uint8_t is_indirect;
            union side_scalar scalar;
        } gather_bits; /* booleans, integers and pointers */
        struct {
            WIDE(const struct side_list *, fields);
            uint64_t offset;
            uint8_t is_indirect;
            uint32_t size;
        } gather_struct;
        char padding[62];
    };
};

struct side_field {
    WIDE(const char *, name);
    struct side_type type;
};

struct side_named_range {
    int64_t first, last;
    WIDE(const char *, name);
    uint8_t unit, is_big_endian;
};

struct side_choice {
    int64_t first, last;
    struct side_type type;
};

struct side_variant {
    struct side_list choices;
    struct side_type selector;
};

/* The program's function gives each element or field to `take`. Both return 0 for success. */
struct side_taker {
    int (*take)(const struct side_taker *self, const void *item);
    void *unused;
};
typedef int side_visit(const struct side_taker *taker, void *context);

struct side_visited_sequence {
    struct side_sequence sequence;
    WIDE(side_visit *, visit);
};

struct side_visitor {
    WIDE(side_visit *, visit);
    WIDE(void *, context);
};

struct side_argument {
    uint16_t label, is_incomplete;
    union {
        struct {
            WIDE(const void *, pointer);
            WIDE(const void *, length); /* of a gathered sequence */
        };
        union side_scalar type; /* of a dynamic one, whose value follows its own member */
        char bytes[60];
    };
};

struct side_dynamic_field {
    WIDE(const char *, name);
    struct side_argument value;
};

struct side_optional_argument {
    struct side_argument value;
    uint8_t is_present;
};

struct side_description {
    uint32_t size, version;
    WIDE(struct side_state *, state);
    WIDE(const char *, provider);
    WIDE(const char *, name);
    struct side_list fields, attributes;
    uint64_t flags;
    uint16_t label_count, attribute_type_count;
    uint32_t level;
};

#pragma pack(pop)

struct side_state {
    uint32_t version, callback_count;
    uintptr_t enabled; /* counts tracers; the program calls libside only if it is not 0 */
    const void *callbacks;
    const struct side_description *description;
};
