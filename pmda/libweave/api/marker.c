/* Points, spans and gauges. */
#include "pmda/libweave/api/quick.h"
#include "pmda/libweave/api/sites.h"

#include <errno.h>

_Static_assert(WEAVE_FIELDS_MAX == EMIT_FIELDS_MAX, "a probe can fill a record");

static bool write_hit(const char *name, struct marker_hit hit)
{
    context_prepare();
    bool is_gauge = hit.kind == KIND_GAUGE;
    return writer_write(&(struct pending_record){.kind = hit.kind,
                                                 .account = is_gauge ? RING_GAUGE : RING_MARKER,
                                                 .name = name,
                                                 .format = hit.format,
                                                 .site = hit.site,
                                                 .fields = hit.fields,
                                                 .field_count = hit.count,
                                                 .trace = thread_context.trace,
                                                 .parent = thread_context.span,
                                                 .span.id = hit.id});
}

static THREAD_LOCAL bool is_in_probe;

static __attribute__((noinline)) bool write_probed(const struct marker_probe *probe,
                                                   const char *name, struct marker_hit hit)
{
    struct weave_field fields[WEAVE_FIELDS_MAX];
    struct weave_hit shown = {sizeof shown, name, fields,
                              hit.count < WEAVE_FIELDS_MAX ? hit.count : WEAVE_FIELDS_MAX};
    for (size_t i = 0; i < shown.field_count; i++)
        fields[i] = hit.fields[i];
    int saved_errno = errno;
    is_in_probe = true;
    int is_wanted = probe->function(&shown, probe->data);
    is_in_probe = false;
    errno = saved_errno;

    hit.fields = shown.fields;
    hit.count = shown.field_count;
    hit.site = 0;
    bool is_bad_gauge =
        hit.kind == KIND_GAUGE && (hit.count != 1 || hit.fields->type != WEAVE_TYPE_DOUBLE);
    return is_wanted && !is_bad_gauge && write_hit(shown.name ? shown.name : name, hit);
}

bool hit_record(const struct weave_site_ *site, struct marker_hit hit)
{
    const struct marker_probe *probe = SHARED_LOAD(site->probe);
    return probe && !is_in_probe ? write_probed(probe, site->name, hit)
                                 : write_hit(site->name, hit);
}

static __attribute__((noinline)) bool record_slowly(struct weave_site_ *site, enum ring_kind kind,
                                                    const struct weave_field *fields, size_t count,
                                                    uint64_t id)
{
    uint64_t shape = 1;
    for (size_t i = 0; i < count; i++)
        shape = weave_shape_(shape, &fields[i]);
    if (!SHARED_LOAD(site->shape)) {
        SHARED_STORE(site->count, count);
        SHARED_SWAP_IF(site->shape, 0, shape);
    }
    uint32_t number = SHARED_LOAD(site->shape) == shape ? SHARED_LOAD(site->number) : 0;
    return hit_record(site, (struct marker_hit){kind, fields, count, NULL, number, id});
}

/* `size` is the room that numbers need. NULL if the text does not fit. */
static __attribute__((noinline)) char *put_field_text(char *at, const struct weave_field *field,
                                                      size_t size)
{
    if (size + field->length > (size_t)(thread_writers->limit - at))
        return NULL;
    return put_text(at, field->value.data, field->length);
}

ALWAYS_INLINE bool record(struct weave_site_ *site, enum ring_kind kind,
                          const struct weave_field *fields, size_t count, uint64_t id)
{
    struct ring_record head = {.kind = kind};
    uint32_t number = SHARED_LOAD(site->number);
    size_t size = count * sizeof fields->value;
    char *at = number && !SHARED_LOAD(site->probe)
                   ? quick_begin(number, size, writer_ticks(), &head)
                   : NULL;
    if (UNLIKELY(!at))
        return record_slowly(site, kind, fields, count, id);

    if (kind == KIND_START)
        at = put_bytes(at, &(struct ring_span){.id = id}, sizeof(struct ring_span));
    uint64_t shape = 1;
    for (const struct weave_field *field = fields; field < fields + count; field++) {
        shape = weave_shape_(shape, field);
        if (LIKELY(!field_is_text(field)))
            at = put_bytes(at, &field->value, sizeof field->value);
        else if (!(at = put_field_text(at, field, size)))
            break;
    }
    if (UNLIKELY(!at || shape != SHARED_LOAD(site->shape))) {
        writer_leave(thread_writers);
        return record_slowly(site, kind, fields, count, id);
    }
    quick_end(head, at);
    return true;
}

void weave_point_(struct weave_site_ *site, const struct weave_field *fields, size_t count)
{
    record(site, KIND_POINT, fields, count, 0);
}

ALWAYS_INLINE int record_numbers(const struct weave_site_ *site, uint64_t ticks, int64_t first,
                                 int64_t second, int64_t third, int64_t fourth)
{
    struct ring_record head = {.kind = KIND_POINT};
    uint32_t number = SHARED_LOAD(site->number);
    char *at = LIKELY(number) ? quick_begin(number, 4 * sizeof first, ticks, &head) : NULL;
    if (UNLIKELY(!at))
        return false;
    /* What is past the site's count is left for the next record to overwrite. */
    char *end = put_bytes(at, &first, sizeof first);
    end = put_bytes(end, &second, sizeof second);
    end = put_bytes(end, &third, sizeof third);
    put_bytes(end, &fourth, sizeof fourth);
    quick_end(head, at + SHARED_LOAD(site->count) * sizeof first);
    return true;
}

/* Apart, so that the usual way calls nothing and saves no register. */
static __attribute__((noinline)) int record_numbers_by_clock(const struct weave_site_ *site,
                                                             int64_t first, int64_t second,
                                                             int64_t third, int64_t fourth)
{
    return record_numbers(site, writer_ticks(), first, second, third, fourth);
}

int weave_numbers_(struct weave_site_ *site, uint64_t shape, int64_t first, int64_t second,
                   int64_t third, int64_t fourth)
{
    if (UNLIKELY(shape != SHARED_LOAD(site->shape) || SHARED_LOAD(site->probe)))
        return false;
    if (UNLIKELY(!process.uses_tsc))
        return record_numbers_by_clock(site, first, second, third, fourth);
    return record_numbers(site, system_tsc(), first, second, third, fourth);
}

void weave_gauge_(struct weave_site_ *site, double value)
{
    const struct weave_field field = WEAVE_DOUBLE("value", value);
    record(site, KIND_GAUGE, &field, 1, 0);
}

weave_span_t weave_start_(struct weave_site_ *site, const struct weave_field *fields, size_t count)
{
    weave_span_t span = context_new_span();
    if (!record(site, KIND_START, fields, count, span.id)) {
        context_cancel();
        return (weave_span_t){0, 0};
    }
    thread_context.span = span.id;
    return span;
}

void weave_finish_(weave_span_t span, const int *status, const struct weave_field *fields,
                   size_t count)
{
    struct ring_span end = {span.id, status ? SPAN_HAS_STATUS : 0, status ? *status : 0};
    struct ring_record head = {.kind = KIND_END};
    char *at = count ? NULL : quick_begin(0, 0, writer_ticks(), &head);
    if (at)
        quick_end(head, put_bytes(at, &end, sizeof end));
    else
        writer_write(&(struct pending_record){
            .kind = KIND_END, .fields = fields, .field_count = count, .span = end});
    weave_leave(span);
}
