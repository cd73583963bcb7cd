/*
 * Markers for C and C++ programs: see libpcp_weave(3). It needs GCC or Clang.
 * Names that end in an underscore are there for the macros, and are not for programs.
 */
#ifndef PCP_WEAVE_H
#define PCP_WEAVE_H

#include "weave_field.h"

#include <string.h>

#define WEAVE_TRACEPARENT_SIZE 56
#define WEAVE_FIELDS_MAX 63

/* All zeros is a span that is not being recorded. */
typedef struct weave_span {
    uint64_t id;
    uint64_t parent;
} weave_span_t;

/* What a probe is shown, and may change. Later releases may add members. */
struct weave_hit {
    size_t size; /* of this structure */
    const char *name;
    struct weave_field *fields; /* with room for WEAVE_FIELDS_MAX */
    size_t field_count;
};

/* Returns 0 to leave the hit unrecorded. */
typedef int weave_probe(struct weave_hit *hit, void *data);

/* Fields. A key is a string literal. */
#define WEAVE_INT(key, ...) weave_int_("" key, WEAVE_TYPE_INT, WEAVE_AS_(int64_t, __VA_ARGS__))
#define WEAVE_UINT(key, ...) weave_uint_("" key, WEAVE_AS_(uint64_t, __VA_ARGS__))
#define WEAVE_BOOL(key, ...) weave_int_("" key, WEAVE_TYPE_BOOL, (__VA_ARGS__) ? 1 : 0)
#define WEAVE_DOUBLE(key, ...) weave_double_("" key, WEAVE_AS_(double, __VA_ARGS__))
#define WEAVE_STR(key, ...) weave_string_("" key, (__VA_ARGS__))
#define WEAVE_STRN(key, text, length) weave_data_("" key, WEAVE_TYPE_STR, (text), (length))
#define WEAVE_BYTES(key, data, length) weave_data_("" key, WEAVE_TYPE_BYTES, (data), (length))

/* Markers. A name is a string literal, and what follows it is evaluated only if it is on. */

/* weave_mark(name, field...) */
#define weave_mark(...) WEAVE_MARK_(__VA_ARGS__, weave_last_())
/* weave_markf(name, format, argument...), where the format is a string literal. */
#define weave_markf(name, ...) WEAVE_IF_ON_(name, weave_printf_(&weave_here_, "" __VA_ARGS__))
/* weave_send(name, key, field...) and its twin: the same key on both sides pairs them. */
#define weave_send(name, ...) WEAVE_MESSAGE_(name, "send", __VA_ARGS__, weave_last_())
#define weave_receive(name, ...) WEAVE_MESSAGE_(name, "receive", __VA_ARGS__, weave_last_())
/* weave_value(name, number) */
#define weave_value(name, ...) \
    WEAVE_IF_ON_(name, weave_gauge_(&weave_here_, WEAVE_AS_(double, __VA_ARGS__)))
/* weave_span_t weave_begin(name, field...) */
#define weave_begin(...) WEAVE_BEGIN_(__VA_ARGS__, weave_last_())
/* weave_end(span, status, field...). The status is always evaluated. */
#define weave_end(span, ...) WEAVE_END_(span, __VA_ARGS__, weave_last_())
/* WEAVE_SCOPE(name, field...): a span that ends with the enclosing block. */
#define WEAVE_SCOPE(...) \
    weave_span_t WEAVE_JOIN_(weave_scope_, __COUNTER__) \
        __attribute__((unused, cleanup(weave_scope_end_))) = weave_begin(__VA_ARGS__)

#define WEAVE_INLINE_ static inline __attribute__((always_inline, unused))

#ifdef __cplusplus
#define WEAVE_AS_(type, ...) static_cast<type>(__VA_ARGS__)
#define WEAVE_ADDRESS_(pointer) reinterpret_cast<uintptr_t>(pointer)
#define WEAVE_NULL_ nullptr
extern "C" {
#else
#define WEAVE_AS_(type, ...) ((type)(__VA_ARGS__))
#define WEAVE_ADDRESS_(pointer) ((uintptr_t)(pointer))
#define WEAVE_NULL_ NULL
#endif

/* The markers of one program or shared library. */
struct weave_module_ {
    const char *names, *names_end;
    struct weave_module_ *next;
    uint64_t users;
};

/* One use of a marker. Only the first three members are the program's to set. */
struct weave_site_ {
    const char *mode; /* 0 for off and 1 for on; else the library must be asked */
    const char *name;
    struct weave_module_ *module;
    struct weave_site_ *next;
    const void *probe;
    uint64_t shape;
    uint32_t number;
    uint32_t count; /* of fields in `shape` */
    uint64_t spare;
};

#if defined(__clang__) || !defined(__x86_64__)
#define WEAVE_API_ __attribute__((visibility("default")))
#else
#define WEAVE_API_ __attribute__((visibility("default"), noplt))
#endif

WEAVE_API_ void weave_load_(struct weave_module_ *module, const char *names, const char *end);
WEAVE_API_ void weave_unload_(struct weave_module_ *module);
WEAVE_API_ int weave_admit_(struct weave_site_ *site);
WEAVE_API_ void weave_point_(struct weave_site_ *site, const struct weave_field *fields,
                             size_t count);
WEAVE_API_ int weave_numbers_(struct weave_site_ *site, uint64_t shape, int64_t first,
                              int64_t second, int64_t third, int64_t fourth);
WEAVE_API_ void weave_printf_(struct weave_site_ *site, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
WEAVE_API_ void weave_gauge_(struct weave_site_ *site, double value);
WEAVE_API_ weave_span_t weave_start_(struct weave_site_ *site, const struct weave_field *fields,
                                     size_t count);
WEAVE_API_ void weave_finish_(weave_span_t span, const int *status,
                              const struct weave_field *fields, size_t count);
/* For the wrappers of weave-preload(7): reports lost records, -1 for an unknown number;
 * reports a loss and stops all markers, before seccomp's strict mode; and is our mlockall(). */
WEAVE_API_ void weave_lost_(int64_t count);
WEAVE_API_ void weave_stop_(void);
WEAVE_API_ int weave_mlockall_(int flags);

#ifndef WEAVE_DISABLE

/* The span goes on, but this thread's later markers are no longer part of it. */
WEAVE_API_ void weave_leave(weave_span_t span);

/* Fills in `text` and returns it, or returns NULL if the thread is in no trace. */
WEAVE_API_ char *weave_get_traceparent(char text[WEAVE_TRACEPARENT_SIZE]);
/* NULL goes back to what the program was started with. Returns -1 if `text` is malformed. */
WEAVE_API_ int weave_set_traceparent(const char *text);

/* Calls `probe` at each hit of the markers that match `pattern`; NULL takes it off again. Returns
 * -1 if there is no memory. */
WEAVE_API_ int weave_set_probe(const char *pattern, weave_probe *probe, void *data);

/* From now on, markers make no system call. Call it before installing a seccomp filter. */
WEAVE_API_ void weave_confine(void);

#ifndef WEAVE_LIBRARY_
/* Each marker leaves its name in a section, so that it can be listed before it is hit. */
extern const char __start_weave_markers[] __attribute__((weak, visibility("hidden")));
extern const char __stop_weave_markers[] __attribute__((weak, visibility("hidden")));
extern struct weave_module_ weave_this_module_;
__attribute__((weak, visibility("hidden"))) struct weave_module_ weave_this_module_;

__attribute__((constructor(102))) static void weave_on_load_(void)
{
    weave_load_(&weave_this_module_, __start_weave_markers, __stop_weave_markers);
}

__attribute__((destructor(102))) static void weave_on_unload_(void)
{
    weave_unload_(&weave_this_module_);
}
#endif

#define WEAVE_IF_ON_(name, ...) \
    __extension__({ \
        static struct weave_site_ weave_here_ = { \
            "?", "" name, &weave_this_module_, WEAVE_NULL_, WEAVE_NULL_, 0, 0, 0, 0}; \
        const char weave_mode_ = __atomic_load_n( \
            __atomic_load_n(&weave_here_.mode, __ATOMIC_ACQUIRE), __ATOMIC_RELAXED); \
        if (__builtin_expect(weave_mode_ != 0, 0)) { \
            __asm__(".pushsection weave_markers, \"a\"\n" \
                    ".ascii " #name "\n.byte 0\n.popsection"); \
            if (weave_mode_ == 1 || weave_admit_(&weave_here_)) { \
                __VA_ARGS__; \
            } \
        } \
    })
#define WEAVE_IS_RECORDED_(span) ((span).id != 0)

#else

/* The arguments are still checked and count as used, but nothing is left of them. */
#define WEAVE_IF_ON_(name, ...) \
    __extension__({ \
        if (0) { \
            static struct weave_site_ weave_here_; \
            (void)("" name); \
            __VA_ARGS__; \
        } \
    })
#define WEAVE_IS_RECORDED_(span) 0

WEAVE_INLINE_ void weave_leave(weave_span_t span)
{
    (void)span;
}

WEAVE_INLINE_ char *weave_get_traceparent(char text[WEAVE_TRACEPARENT_SIZE])
{
    text[0] = '\0';
    return WEAVE_NULL_;
}

WEAVE_INLINE_ int weave_set_traceparent(const char *text)
{
    (void)text;
    return 0;
}

WEAVE_INLINE_ int weave_set_probe(const char *pattern, weave_probe *probe, void *data)
{
    (void)pattern, (void)probe, (void)data;
    return 0;
}

WEAVE_INLINE_ void weave_confine(void)
{
}

#endif

#ifdef __cplusplus
}

/* One full expression, so that temporaries such as a std::string outlive the call. */
extern "C++" {
template <typename Call, size_t count>
WEAVE_INLINE_ auto weave_call_(Call call, const weave_field (&fields)[count])
    -> decltype(call(fields, count))
{
    return call(fields, count - 1);
}
}
#define WEAVE_CALL_(call, leading, ...) \
    weave_call_( \
        [&](const weave_field *weave_fields_, size_t weave_count_) __attribute__(( \
            always_inline)) { return call(WEAVE_OPEN_ leading, weave_fields_, weave_count_); }, \
        {__VA_ARGS__})
#else
#define WEAVE_CALL_(call, leading, ...) \
    __extension__({ \
        const struct weave_field weave_fields_[] = {__VA_ARGS__}; \
        call(WEAVE_OPEN_ leading, weave_fields_, \
             sizeof weave_fields_ / sizeof *weave_fields_ - 1); \
    })
#endif

#define WEAVE_OPEN_(...) __VA_ARGS__
#define WEAVE_JOIN_(a, b) WEAVE_JOINED_(a, b)
#define WEAVE_JOINED_(a, b) a##b

#define WEAVE_MARK_(name, ...) \
    WEAVE_IF_ON_(name, WEAVE_CALL_(WEAVE_POINT_, (&weave_here_), __VA_ARGS__))
#define WEAVE_MESSAGE_(name, side, key, ...) WEAVE_MARK_(name, WEAVE_STR(side, key), __VA_ARGS__)
#define WEAVE_BEGIN_(name, ...) \
    __extension__({ \
        weave_span_t weave_begun_ = {0, 0}; \
        WEAVE_IF_ON_(name, weave_begun_ = WEAVE_CALL_(weave_start_, (&weave_here_), __VA_ARGS__)); \
        weave_begun_; \
    })
#define WEAVE_END_(span, status, ...) \
    __extension__({ \
        const weave_span_t weave_ended_ = (span); \
        const int weave_status_ = WEAVE_AS_(int, status); \
        if (WEAVE_IS_RECORDED_(weave_ended_)) { \
            WEAVE_CALL_(weave_finish_, (weave_ended_, &weave_status_), __VA_ARGS__); \
        } \
    })

/* Keys are literals, so this tells when a site chooses among fields at run time. */
WEAVE_INLINE_ uint64_t weave_shape_(uint64_t shape, const struct weave_field *field)
{
    return (shape << 21 | shape >> 43) + WEAVE_ADDRESS_(field->key) * 8 + field->type;
}

#define WEAVE_EACH_(step) \
    step(0); \
    step(1); \
    step(2); \
    step(3)

/* Up to four numbers travel in registers. The optimiser leaves only one of the two ways. */
WEAVE_INLINE_ void weave_small_point_(struct weave_site_ *site, const struct weave_field *fields,
                                      size_t count)
{
    int is_small = count <= 4;
#define WEAVE_TEST_(i) is_small = is_small && ((i) >= count || fields[i].type < WEAVE_TYPE_STR)
    WEAVE_EACH_(WEAVE_TEST_);
    if (!is_small) {
        weave_point_(site, fields, count);
        return;
    }
    uint64_t shape = 1;
#define WEAVE_MIX_(i) shape = (i) < count ? weave_shape_(shape, &fields[i]) : shape
#define WEAVE_VALUE_(i) ((i) < count ? fields[i].value.integer : 0)
    WEAVE_EACH_(WEAVE_MIX_);
    if (__builtin_expect(weave_numbers_(site, shape, WEAVE_VALUE_(0), WEAVE_VALUE_(1),
                                        WEAVE_VALUE_(2), WEAVE_VALUE_(3)),
                         1))
        return;
    /* A copy, so that the fields are put in memory only on this path. */
    struct weave_field copy[4];
#define WEAVE_COPY_(i) \
    if ((i) < count) \
    copy[i] = fields[i]
    WEAVE_EACH_(WEAVE_COPY_);
    weave_point_(site, count ? copy : WEAVE_NULL_, count);
}

#ifdef __OPTIMIZE__
#define WEAVE_POINT_ weave_small_point_
#else
#define WEAVE_POINT_ weave_point_
#endif

WEAVE_INLINE_ void weave_scope_end_(const weave_span_t *span)
{
    if (WEAVE_IS_RECORDED_(*span))
        weave_finish_(*span, WEAVE_NULL_, WEAVE_NULL_, 0);
}

WEAVE_INLINE_ struct weave_field weave_int_(const char *key, uint32_t type, int64_t value)
{
    struct weave_field field = {key, type, 0, {value}};
    return field;
}

/* Ends a list of fields, which may otherwise be empty. */
WEAVE_INLINE_ struct weave_field weave_last_(void)
{
    return weave_int_(WEAVE_NULL_, 0, 0);
}

WEAVE_INLINE_ struct weave_field weave_uint_(const char *key, uint64_t value)
{
    return weave_int_(key, WEAVE_TYPE_UINT, WEAVE_AS_(int64_t, value));
}

WEAVE_INLINE_ struct weave_field weave_double_(const char *key, double value)
{
    struct weave_field field = weave_int_(key, WEAVE_TYPE_DOUBLE, 0);
    field.value.real = value;
    return field;
}

WEAVE_INLINE_ struct weave_field weave_data_(const char *key, uint32_t type, const void *data,
                                             size_t length)
{
    struct weave_field field = weave_int_(key, type, 0);
    field.value.data = data;
    field.length = !data ? 0 : length < INT32_MAX ? WEAVE_AS_(uint32_t, length) : INT32_MAX;
    return field;
}

WEAVE_INLINE_ struct weave_field weave_string_(const char *key, const char *string)
{
    const char *text = string ? string : "(null)";
    return weave_data_(key, WEAVE_TYPE_STR, text, strlen(text));
}

#endif
