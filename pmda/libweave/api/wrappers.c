#include "pmda/libweave/api/context.h"

#include "pmda/libweave/api/wrappers.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

int64_t weave_now_(void)
{
    return SHARED_LOAD(confinement) == CONFINED_TO_NOTHING ? 0 : emit_now();
}

static bool write_past(enum ring_kind kind, const char *name, uint64_t id, int64_t start,
                       int64_t end, const struct weave_field *fields, size_t count)
{
    return writer_write(&(struct pending_record){.kind = kind,
                                                 .account = RING_MARKER,
                                                 .name = name,
                                                 .fields = fields,
                                                 .field_count = count,
                                                 .trace = thread_context.trace,
                                                 .parent = thread_context.span,
                                                 .time = start,
                                                 .span.id = id,
                                                 .end_time = end});
}

void weave_point_at_(const char *name, int64_t time, const struct weave_field *fields, size_t count)
{
    context_prepare();
    write_past(KIND_POINT, name, 0, time, 0, fields, count);
}

void weave_span_at_(const char *name, int64_t start, int64_t end, const struct weave_field *fields,
                    size_t count)
{
    write_past(KIND_SPAN, name, context_new_span().id, start, end, fields, count);
    context_cancel();
}

void weave_start_at_(const char *name, weave_span_t *span, int64_t start,
                     const struct weave_field *fields, size_t count)
{
    weave_span_t made = context_new_span();

    if (write_past(KIND_START, name, made.id, start, 0, fields, count)) {
        thread_context.span = made.id;
        *span = made;
    }
    context_cancel();
}

void weave_visit_file_(const char *path, void (*visit)(void *, const char *, size_t), void *context)
{
    struct critical section;
    struct stat status;
    char *data = MAP_FAILED;

    critical_begin(&section);
    int fd = SHARED_LOAD(confinement) ? -1 : system_open(path, O_RDONLY | O_NONBLOCK, 0);
    if (fd >= 0) {
        if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
            data = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        system_close(fd);
    }
    if (data != MAP_FAILED) {
        visit(context, data, status.st_size);
        munmap(data, status.st_size);
    }
    critical_end(&section);
}
