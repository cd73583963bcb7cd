/* Points, spans and gauges. */
#include "pmda/libweave/api/quick.h"
#include "pmda/libweave/api/sites.h"

#include <errno.h>

_Static_assert(WEAVE_FIELDS_MAX == EMIT_FIELDS_MAX, "a probe can fill a record");

static bool write_hit(const char *name, struct hit hit)
{
    context_prepare();
    bool is_gauge = hit.kind == RECORD_GAUGE;
    return writer_write(&(struct record){.kind = hit.kind,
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

static __attribute__((noinline)) bool write_probed(const struct probe *probe, const char *name,
                                                   struct hit hit)
{
    struct weave_field fields[WEAVE_FIELDS_MAX];
    struct weave_hit shown = {sizeof shown, name, fields,
                              hit.count < WEAVE_FIELDS_MAX ? hit.count : WEAVE_FIELDS_MAX};
    memcpy(fields, hit.fields, shown.field_count * sizeof *fields);
    int saved_errno = errno;
    is_in_probe = true;
    int is_wanted = probe->function(&shown, probe->data);
    is_in_probe = false;
    errno = saved_errno;

    hit.fields = shown.fields;
    hit.count = shown.field_count;
    hit.site = 0;
    bool is_bad_gauge =
        hit.kind == RECORD_GAUGE && (hit.count != 1 || hit.fields->type != WEAVE_TYPE_DOUBLE);
    return is_wanted && !is_bad_gauge && write_hit(shown.name ? shown.name : name, hit);
}

bool hit_record(const struct weave_site_ *site, struct hit hit)
{
    const struct probe *probe = SHARED_LOAD(site->probe);
    return probe && !is_in_probe ? write_probed(probe, site->name, hit)
                                 : write_hit(site->name, hit);
}

/* Keys are literals, so this tells when a site chooses among fields at run time. */
ALWAYS_INLINE uint64_t add_to_shape(uint64_t shape, const struct weave_field *field)
{
    return (shape << 21 | shape >> 43) + (uintptr_t)field->key * 8 + field->type;
}

static __attribute__((noinline)) bool record_slowly(struct weave_site_ *site, enum ring_kind kind,
                                                    const struct weave_field *fields, size_t count,
                                                    uint64_t id)
{
    uint64_t shape = 1;
    for (size_t i = 0; i < count; i++)
        shape = add_to_shape(shape, &fields[i]);
    if (!SHARED_LOAD(site->shape))
        SHARED_SWAP_IF(site->shape, 0, shape);
    uint32_t number = SHARED_LOAD(site->shape) == shape ? SHARED_LOAD(site->number) : 0;
    return hit_record(site, (struct hit){kind, fields, count, NULL, number, id});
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
    char *at = number && !SHARED_LOAD(site->probe) ? quick_begin(number, size, &head) : NULL;
    if (UNLIKELY(!at))
        return record_slowly(site, kind, fields, count, id);

    if (kind == RECORD_START)
        at = put_bytes(at, &(struct ring_span){.id = id}, sizeof(struct ring_span));
    uint64_t shape = 1;
    for (const struct weave_field *field = fields; field < fields + count; field++) {
        shape = add_to_shape(shape, field);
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
    record(site, RECORD_POINT, fields, count, 0);
}

void weave_gauge_(struct weave_site_ *site, double value)
{
    const struct weave_field field = WEAVE_DOUBLE("value", value);
    record(site, RECORD_GAUGE, &field, 1, 0);
}

weave_span_t weave_start_(struct weave_site_ *site, const struct weave_field *fields, size_t count)
{
    weave_span_t span = context_new_span();
    if (!record(site, RECORD_START, fields, count, span.id)) {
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
    struct ring_record head = {.kind = RECORD_END};
    char *at = count ? NULL : quick_begin(0, 0, &head);
    if (at)
        quick_end(head, put_bytes(at, &end, sizeof end));
    else
        writer_write(&(struct record){
            .kind = RECORD_END, .fields = fields, .field_count = count, .span = end});
    weave_leave(span);
}
