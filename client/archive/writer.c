#include "client/archive/writer.h"

#include "client/archive/wire.h"
#include "client/base/files.h"
#include "metrics/catalog/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    INDEX_SPACING = 100000,
    PACKED_ALL = 0, /* the number that we give the instance "all" */
};

enum file_kind {
    FILE_META,
    FILE_DATA,
    FILE_INDEX,
    FILE_KINDS
};

struct archive_file {
    char *path;
    int descriptor;
    off_t size;
    struct buffer pending;
};

struct index_entry {
    int64_t time;
    off_t meta, data;
};

struct archive_writer {
    char *base;
    struct archive_label label;
    struct archive_file files[FILE_KINDS];
    struct archive_limits limits;
    int domain, volume;
    uint64_t size_before; /* of the volumes that are closed */
    bool described_events, described_packed;
    struct index_entry last; /* of the latest record; `data` is 0 before the first */
    off_t indexed;           /* the `data` of the volume's latest entry in the index, or 0 */
    struct buffer blocks, indoms;
};

static bool refuse_write(const char *path, struct error *error)
{
    return error_set(error, "cannot write %s: %s%s", path, strerror(errno),
                     errno == EFBIG ? "; see 'ulimit -f'" : "");
}

static bool is_in_place(const struct archive_file *file, struct error *error)
{
    struct stat status;

    return fstat(file->descriptor, &status) < 0 || status.st_nlink > 0 ||
           error_set(error, "%s was removed", file->path);
}

bool archive_writer_is_in_place(const struct archive_writer *writer)
{
    for (size_t i = 0; i < FILE_KINDS; i++)
        if (access(writer->files[i].path, F_OK) < 0)
            return false;
    return true;
}

/* Writes all that is pending or none of it, so that the archive stays readable. */
static bool flush(struct archive_writer *writer, struct error *error)
{
    struct archive_file *files = writer->files, *end = files + FILE_KINDS;
    size_t bytes = 0;

    for (const struct archive_file *file = files; file < end; file++)
        bytes += file->pending.length;
    bool ok = is_in_place(&files[FILE_DATA], error) &&
              (!writer->limits.allow || writer->limits.allow(writer->limits.context, bytes, error));
    for (const struct archive_file *file = files; ok && file < end; file++)
        ok = descriptor_write(file->descriptor, buffer_text(&file->pending)) ||
             refuse_write(file->path, error);
    for (struct archive_file *file = files; file < end; file++) {
        if (ok)
            file->size += (off_t)file->pending.length;
        else if (ftruncate(file->descriptor, file->size) < 0)
            error_set(error, "%s; the end of %s is damaged", error->message, file->path);
        file->pending.length = 0;
    }
    return ok;
}

static bool close_file(struct archive_file *file, bool ok, struct error *error)
{
    if (file->path && close(file->descriptor) < 0 && ok)
        ok = refuse_write(file->path, error);
    buffer_free(&file->pending);
    free(file->path);
    return ok;
}

static bool release(struct archive_writer *writer, bool ok, struct error *error)
{
    for (size_t i = 0; i < FILE_KINDS; i++)
        ok = close_file(&writer->files[i], ok, error);
    buffer_free(&writer->blocks);
    buffer_free(&writer->indoms);
    free(writer->base);
    free(writer);
    return ok;
}

/* Makes the file of that volume, with its label. */
static bool make_file(const struct archive_writer *writer, int volume, struct archive_file *file,
                      struct error *error)
{
    char *path = volume >= 0
                     ? must_format("%s.%d", writer->base, volume)
                     : must_format("%s.%s", writer->base, volume == VOLUME_META ? "meta" : "index");
    int descriptor = open(path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct buffer label = {0};

    wire_add_label(&label, &writer->label, volume);
    bool ok = descriptor >= 0 && descriptor_write(descriptor, buffer_text(&label));
    if (ok) {
        *file = (struct archive_file){path, descriptor, (off_t)label.length, {0}};
    } else {
        refuse_write(path, error);
        if (descriptor >= 0) {
            unlink(path);
            close(descriptor);
        }
        free(path);
    }
    buffer_free(&label);
    return ok;
}

struct archive_writer *archive_writer_open(const char *base, const char *host, const char *zone,
                                           int64_t start, int domain, struct error *error)
{
    struct archive_writer *writer = must_calloc(1, sizeof *writer);
    struct archive_file *files = writer->files;

    snprintf(writer->label.host, sizeof writer->label.host, "%s", host);
    snprintf(writer->label.zone, sizeof writer->label.zone, "%s", *zone ? zone : "UTC");
    writer->base = must_strdup(base);
    writer->domain = domain;
    writer->last.time = writer->label.start = max_i64(start, 0);
    if (make_file(writer, VOLUME_META, &files[FILE_META], error) &&
        make_file(writer, 0, &files[FILE_DATA], error) &&
        make_file(writer, VOLUME_INDEX, &files[FILE_INDEX], error)) {
        /* For archive.is_growing. Without locks, the archive looks cut short until it ends. */
        fcntl(files[FILE_INDEX].descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
        return writer;
    }
    for (size_t i = 0; i < FILE_KINDS && files[i].path; i++)
        unlink(files[i].path);
    release(writer, false, error);
    return NULL;
}

uint64_t archive_writer_size(const struct archive_writer *writer)
{
    return writer->size_before + writer->files[FILE_DATA].size;
}

void archive_writer_limit(struct archive_writer *writer, struct archive_limits limits)
{
    writer->limits = limits;
}

static size_t begin_record(struct buffer *buffer)
{
    size_t start = buffer->length;

    wire_add_word(buffer, 0);
    return start;
}

static void set_word(struct buffer *buffer, size_t at, uint32_t word)
{
    word = htonl(word);
    memcpy(buffer->data + at, &word, sizeof word);
}

static void end_record(struct buffer *buffer, size_t start)
{
    uint32_t length = buffer->length + WORD - start;

    wire_add_word(buffer, length);
    set_word(buffer, start, length);
}

static void add_text(struct buffer *meta, pmID pmid, int kind, const char *text)
{
    if (!text || !*text)
        return;
    size_t start = begin_record(meta);
    wire_add_word(meta, TAG_TEXT);
    wire_add_word(meta, kind | PM_TEXT_PMID);
    wire_add_word(meta, pmid);
    buffer_add(meta, text, strlen(text) + 1);
    end_record(meta, start);
}

void archive_writer_describe(struct archive_writer *writer, const pmDesc *desc, const char *name,
                             const char *summary, const char *description)
{
    struct buffer *meta = &writer->files[FILE_META].pending;
    size_t start = begin_record(meta);
    uint32_t units;

    memcpy(&units, &desc->units, sizeof units);
    const uint32_t words[] = {TAG_DESC,  desc->pmid, desc->type, desc->indom,
                              desc->sem, units,      1,          strlen(name)};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        wire_add_word(meta, words[i]);
    buffer_add_text(meta, text_of(name));
    end_record(meta, start);
    add_text(meta, desc->pmid, PM_TEXT_ONELINE, summary);
    add_text(meta, desc->pmid, PM_TEXT_HELP, description);
}

static int compare_instances(const void *left, const void *right)
{
    const struct archive_instance *a = left, *b = right;

    return ORDER(a->number, b->number);
}

static bool is_first_mention(struct archive_writer *writer, pmInDom indom)
{
    const pmInDom *known = (const pmInDom *)writer->indoms.data;

    for (size_t i = 0; i < writer->indoms.length / sizeof indom; i++)
        if (known[i] == indom)
            return false;
    buffer_add(&writer->indoms, &indom, sizeof indom);
    return true;
}

void archive_writer_add_instances(struct archive_writer *writer, pmInDom indom, int64_t time,
                                  struct archive_instance *instances, size_t count)
{
    struct buffer *meta = &writer->files[FILE_META].pending;
    size_t start = begin_record(meta), offset = 0;

    qsort(instances, count, sizeof *instances, compare_instances);
    wire_add_word(meta, is_first_mention(writer, indom) ? TAG_INDOM : TAG_INDOM_DELTA);
    wire_add_time(meta, max_i64(time, writer->last.time));
    wire_add_word(meta, indom);
    wire_add_word(meta, count);
    for (size_t i = 0; i < count; i++)
        wire_add_word(meta, instances[i].number);
    for (size_t i = 0; i < count; offset += strlen(instances[i++].name) + 1)
        wire_add_word(meta, offset);
    for (size_t i = 0; i < count; i++)
        buffer_add(meta, instances[i].name, strlen(instances[i].name) + 1);
    end_record(meta, start);
}

static bool is_parameter(const struct metric *metric)
{
    return metric->cluster == catalog_metrics[METRIC_PARAM_ID].cluster;
}

static pmDesc describe_ours(struct archive_writer *writer, const struct metric *metric)
{
    pmDesc desc = catalog_describe(metric, writer->domain);

    archive_writer_describe(writer, &desc, metric->name, metric->summary, metric->description);
    return desc;
}

static void describe_batch(struct archive_writer *writer, bool is_packed, int64_t time)
{
    bool *described = is_packed ? &writer->described_packed : &writer->described_events;

    if (*described)
        return;
    *described = true;
    pmDesc desc =
        describe_ours(writer, &catalog_metrics[is_packed ? METRIC_PACKED : METRIC_EVENTS]);
    if (is_packed)
        archive_writer_add_instances(writer, desc.indom, time,
                                     &(struct archive_instance){PACKED_ALL, "all"}, 1);
    for (size_t i = 0; !is_packed && i < METRIC_COUNT; i++)
        if (is_parameter(&catalog_metrics[i]))
            describe_ours(writer, &catalog_metrics[i]);
}

void archive_writer_describe_events(struct archive_writer *writer)
{
    describe_batch(writer, false, 0);
}

/* Offsets of blocks are first counted from the start of `blocks`; `fixes` says where they are. */
static void add_set(struct archive_writer *writer, const pmValueSet *set, struct buffer *fixes)
{
    struct buffer *data = &writer->files[FILE_DATA].pending, *blocks = &writer->blocks;
    bool is_torn = false; /* as it came, so it goes */

    wire_add_word(data, set->pmid);
    wire_add_word(data, set->numval);
    if (set->numval > 0)
        wire_add_word(data, set->valfmt == PM_VAL_INSITU ? PM_VAL_INSITU : PM_VAL_DPTR);
    for (const pmValue *value = set->vlist; value - set->vlist < set->numval; value++) {
        wire_add_word(data, value->inst);
        if (set->valfmt == PM_VAL_INSITU) {
            wire_add_word(data, value->value.lval);
            continue;
        }
        size_t start = blocks->length, length = value->value.pval->vlen;
        buffer_add(fixes, &data->length, sizeof data->length);
        wire_add_word(data, start / WORD);
        buffer_add(blocks, value->value.pval, length);
        buffer_add(blocks, "~~~", wire_padded(length) - length);
        wire_swap_value(blocks->data + start, blocks->length - start, false, &is_torn);
    }
}

/* pmlogextract keeps the parameters' names only if they come with the events, without values. */
static size_t add_batch(struct archive_writer *writer, const pmValueBlock *batch,
                        struct buffer *fixes)
{
    bool is_packed = batch->vtype == PM_TYPE_AGGREGATE;
    pmValueSet set = {
        .pmid = catalog_pmid(is_packed ? METRIC_PACKED : METRIC_EVENTS, writer->domain),
        .numval = 1,
        .valfmt = PM_VAL_DPTR,
        .vlist = {{is_packed ? PACKED_ALL : (int)PM_IN_NULL, {.pval = (pmValueBlock *)batch}}}};
    size_t count = 1;

    describe_batch(writer, is_packed, writer->last.time);
    add_set(writer, &set, fixes);
    for (size_t i = 0; !is_packed && i < METRIC_COUNT; i++) {
        if (is_parameter(&catalog_metrics[i])) {
            add_set(writer, &(pmValueSet){.pmid = catalog_pmid(i, writer->domain)}, fixes);
            count++;
        }
    }
    return count;
}

static void add_index_entry(struct archive_writer *writer, struct index_entry entry)
{
    struct buffer *index = &writer->files[FILE_INDEX].pending;
    const off_t offsets[] = {entry.meta, entry.data};

    wire_add_time(index, entry.time);
    wire_add_word(index, writer->volume);
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        wire_add_word(index, (uint64_t)offsets[i] >> 32);
        wire_add_word(index, offsets[i]);
    }
}

/* The pending record goes to a new volume if it does not fit this one. */
static bool choose_volume(struct archive_writer *writer, struct error *error)
{
    struct archive_file *data = &writer->files[FILE_DATA], next;

    if (!writer->limits.volume_size || !writer->indexed ||
        data->size + (off_t)data->pending.length <= writer->limits.volume_size)
        return true;
    if (!make_file(writer, writer->volume + 1, &next, error))
        return false;
    writer->size_before += data->size;
    next.pending = data->pending;
    data->pending = (struct buffer){0};
    bool ok = close_file(data, true, error);
    *data = next;
    writer->volume++;
    writer->indexed = writer->last.data = 0;
    return ok;
}

bool archive_writer_put(struct archive_writer *writer, int64_t time, const pmValueBlock *batch,
                        const pmValueSet *const *sets, size_t count, struct error *error)
{
    struct buffer *data = &writer->files[FILE_DATA].pending, fixes = {0};
    size_t start = begin_record(data);

    time = max_i64(time, writer->last.time);
    writer->blocks.length = 0;
    wire_add_time(data, time);
    size_t count_at = begin_record(data);
    size_t total = count + (batch ? add_batch(writer, batch, &fixes) : 0);
    for (size_t i = 0; i < count; i++)
        add_set(writer, sets[i], &fixes);
    set_word(data, count_at, total);

    size_t first_block = VALUE_OFFSET_BASE + (data->length - start - WORD) / WORD;
    const size_t *places = (const size_t *)fixes.data;
    for (size_t i = 0; i < fixes.length / sizeof *places; i++)
        set_word(data, places[i], first_block + wire_word(data->data + places[i]));
    buffer_free(&fixes);
    buffer_add_text(data, buffer_text(&writer->blocks));
    end_record(data, start);
    if (!choose_volume(writer, error)) {
        data->length = 0;
        return false;
    }
    struct index_entry entry = {time, writer->files[FILE_META].size, writer->files[FILE_DATA].size};
    bool is_indexed = !writer->indexed || entry.data - writer->indexed > INDEX_SPACING;
    if (is_indexed)
        add_index_entry(writer, entry);
    if (!flush(writer, error))
        return false;
    writer->last = entry;
    if (is_indexed)
        writer->indexed = entry.data;
    return true;
}

bool archive_writer_close(struct archive_writer *writer, struct error *error)
{
    if (writer->last.data > writer->indexed)
        add_index_entry(writer, writer->last);
    return release(writer, flush(writer, error), error);
}
