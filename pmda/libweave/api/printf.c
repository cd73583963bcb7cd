/* Printf-style markers. The arguments are copied, and the agent formats them. */
#include "pmda/libweave/api/quick.h"
#include "pmda/ring/conversion.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

/* A site's `shape` is its plan: a step for each argument, four bits each, the first lowest. */
enum step {
    STEP_INT = 1,
    STEP_LONG,
    STEP_LONG_LONG,
    STEP_DOUBLE,
    STEP_POINTER,
    STEP_ERRNO,
    STEP_STRING,
    STEP_STRING_BY_ARGUMENT, /* no longer than the argument before it says */
    STEP_STRING_BY_FORMAT,   /* no longer than the next two steps say */
    STEP_NOTHING,            /* a plan for a format with no arguments */
    STEP_BITS = 4,
    STEP_MASK = 15,
    STEPS_MAX = 16,
};

#define PLAN_FORMAT_HERE UINT64_MAX

enum {
    FORMAT_MAX = 4096,
    MESSAGE_MAX = 2048 /* when it is formatted here */
};

struct argument_plan {
    uint64_t steps;
    unsigned count;
};

static void add_step(struct argument_plan *plan, unsigned step)
{
    if (plan->count < STEPS_MAX)
        plan->steps |= (uint64_t)step << STEP_BITS * plan->count;
    plan->count++;
}

static bool plan_conversion(struct argument_plan *plan, const struct conversion *conversion)
{
    static const enum step steps[] = {
        [ARGUMENT_INT] = STEP_INT,         [ARGUMENT_LONG] = STEP_LONG,
        [ARGUMENT_DOUBLE] = STEP_DOUBLE,   [ARGUMENT_LONG_LONG] = STEP_LONG_LONG,
        [ARGUMENT_POINTER] = STEP_POINTER, [ARGUMENT_STRING] = STEP_STRING,
        [ARGUMENT_ERRNO] = STEP_ERRNO};
    if (conversion->type == ARGUMENT_UNSUPPORTED || conversion->type == ARGUMENT_NONE)
        return conversion->type == ARGUMENT_NONE;
    if (conversion->width == AMOUNT_FROM_ARGUMENT)
        add_step(plan, STEP_INT);
    if (conversion->precision == AMOUNT_FROM_ARGUMENT)
        add_step(plan, STEP_INT);
    if (conversion->type != ARGUMENT_STRING || conversion->precision == AMOUNT_NONE) {
        add_step(plan, steps[conversion->type]);
    } else if (conversion->precision == AMOUNT_FROM_ARGUMENT) {
        add_step(plan, STEP_STRING_BY_ARGUMENT);
    } else {
        add_step(plan, STEP_STRING_BY_FORMAT);
        add_step(plan, conversion->precision & STEP_MASK);
        add_step(plan, conversion->precision >> STEP_BITS & STEP_MASK);
        return conversion->precision <= UINT8_MAX;
    }
    return true;
}

static uint64_t make_plan(const char *format)
{
    struct argument_plan plan = {0};
    size_t length = strlen(format);
    const char *end = format + length;
    for (struct conversion next; conversion_find(format, end, &next); format = next.end)
        if (!plan_conversion(&plan, &next))
            return PLAN_FORMAT_HERE;
    if (plan.count > STEPS_MAX || length > FORMAT_MAX)
        return PLAN_FORMAT_HERE;
    return plan.count ? plan.steps : STEP_NOTHING;
}

/* `last` is the value of the argument before. */
ALWAYS_INLINE struct weave_field take_argument(uint64_t *plan, va_list *arguments, int64_t last)
{
    enum step step = *plan & STEP_MASK;
    *plan >>= STEP_BITS;
    if (step == STEP_INT)
        return WEAVE_INT("", va_arg(*arguments, int));
    if (step >= STEP_STRING) {
        const char *string = va_arg(*arguments, const char *);
        if (step == STEP_STRING_BY_FORMAT) {
            last = (uint8_t)*plan;
            *plan >>= 2 * STEP_BITS;
        }
        if (step == STEP_STRING || last < 0 || !string)
            return WEAVE_STR("", string);
        return WEAVE_STRN("", string, strnlen(string, last));
    }
    if (step == STEP_LONG)
        return WEAVE_INT("", va_arg(*arguments, long));
    if (step == STEP_POINTER)
        return WEAVE_INT("", (uintptr_t)va_arg(*arguments, void *));
    if (step == STEP_DOUBLE)
        return WEAVE_DOUBLE("", va_arg(*arguments, double));
    return WEAVE_INT("", step == STEP_ERRNO ? errno : va_arg(*arguments, long long));
}

static __attribute__((noinline)) void format_here(struct weave_site_ *site, const char *format,
                                                  va_list *arguments)
{
    char message[MESSAGE_MAX];
    int saved_errno = errno, length = vsnprintf(message, sizeof message, format, *arguments);
    errno = saved_errno;
    bool is_cut = length < 0 || length >= MESSAGE_MAX;
    const struct weave_field fields[] = {WEAVE_STR("message", length < 0 ? format : message),
                                         WEAVE_BOOL("cut", true)};
    hit_record(site,
               (struct marker_hit){.kind = KIND_POINT, .fields = fields, .count = 1 + is_cut});
}

static __attribute__((noinline)) void record_slowly(struct weave_site_ *site, const char *format,
                                                    va_list *arguments)
{
    uint64_t plan = SHARED_LOAD(site->shape);
    if (!plan)
        SHARED_STORE(site->shape, plan = make_plan(format));
    if (plan == PLAN_FORMAT_HERE || SHARED_LOAD(site->probe)) {
        format_here(site, format, arguments);
        return;
    }
    struct weave_field fields[STEPS_MAX];
    size_t count = 0;
    for (; plan && plan != STEP_NOTHING; count++)
        fields[count] =
            take_argument(&plan, arguments, count ? fields[count - 1].value.integer : 0);
    hit_record(
        site, (struct marker_hit){KIND_POINT, fields, count, format, SHARED_LOAD(site->number), 0});
}

/* A site whose text is formatted here never has a definition of its own, and so fails this. */
ALWAYS_INLINE bool record_quickly(struct weave_site_ *site, va_list *arguments)
{
    const size_t size = STEPS_MAX * sizeof(uint64_t);
    struct ring_record head = {.kind = KIND_POINT};
    uint32_t number = SHARED_LOAD(site->number);
    char *at = number && !SHARED_LOAD(site->probe)
                   ? quick_begin(number, size, writer_ticks(), &head)
                   : NULL;
    if (UNLIKELY(!at))
        return false;
    int64_t last = 0;
    for (uint64_t plan = SHARED_LOAD(site->shape); plan && plan != STEP_NOTHING;) {
        struct weave_field field = take_argument(&plan, arguments, last);
        if (!field_is_text(&field)) {
            last = field.value.integer;
            at = put_bytes(at, &last, sizeof last);
        } else if (LIKELY(size + field.length <= (size_t)(thread_writers->limit - at))) {
            at = put_text(at, field.value.data, field.length);
        } else {
            writer_leave(thread_writers);
            return false;
        }
    }
    quick_end(head, at);
    return true;
}

void weave_printf_(struct weave_site_ *site, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool is_done = record_quickly(site, &arguments);
    va_end(arguments);
    if (LIKELY(is_done))
        return;
    va_list again;
    va_start(again, format);
    record_slowly(site, format, &again);
    va_end(again);
}
