#include "client/archive/writer.h"

#include "client/archive/wire.h"
#include "client/base/files.h"
#include "metrics/catalog/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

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
    struct archive_file files[FILE_KINDS];
    int domain;
    bool described_events, described_packed;
    struct index_entry last; /* of the latest record; `data` is 0 before the first */
    off_t indexed;           /* the `data` of the latest entry in the index */
    struct buffer blocks, indoms;
    struct error failure;
};

static bool flush_file(struct archive_writer *writer, struct archive_file *file)
{
    if (!descriptor_write(file->descriptor, buffer_text(&file->pending))) {
        error_set(&writer->failure, "cannot write %s: %s", file->path, strerror(errno));
        /* What is there stays readable. */
        if (ftruncate(file->descriptor, file->size) < 0)
            error_set(&writer->failure, "%s; its end is damaged", writer->failure.message);
        return false;
    }
    file->size += (off_t)file->pending.length;
    return true;
}

static bool flush(struct archive_writer *writer, struct error *error)
{
    bool ok = !writer->failure.message[0];

    for (size_t i = 0; i < FILE_KINDS; i++) {
        ok = ok && flush_file(writer, &writer->files[i]);
        writer->files[i].pending.length = 0;
    }
    if (!ok)
        *error = writer->failure;
    return ok;
}

static bool release(struct archive_writer *writer, bool ok, struct error *error)
{
    for (size_t i = 0; i < FILE_KINDS; i++) {
        struct archive_file *file = &writer->files[i];
        if (file->path && close(file->descriptor) < 0 && ok)
            ok = error_set(error, "cannot write %s: %s", file->path, strerror(errno));
        buffer_free(&file->pending);
        free(file->path);
    }
    buffer_free(&writer->blocks);
    buffer_free(&writer->indoms);
    free(writer);
    return ok;
}

struct archive_writer *archive_writer_open(const char *base, const char *host, const char *zone,
                                           int64_t start, int domain, struct error *error)
{
    static const char *const endings[FILE_KINDS] = {"meta", "0", "index"};
    static const int volumes[FILE_KINDS] = {VOLUME_META, 0, VOLUME_INDEX};
    struct archive_writer *writer = must_calloc(1, sizeof *writer);
    struct archive_label label = {.start = max_i64(start, 0)};

    snprintf(label.host, sizeof label.host, "%s", host);
    snprintf(label.zone, sizeof label.zone, "%s", *zone ? zone : "UTC");
    writer->domain = domain;
    writer->last.time = label.start;
    for (size_t i = 0; i < FILE_KINDS && !writer->failure.message[0]; i++) {
        char *path = must_format("%s.%s", base, endings[i]);
        int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (descriptor < 0) {
            error_set(&writer->failure, "cannot make %s: %s", path, strerror(errno));
            free(path);
            break;
        }
        writer->files[i] = (struct archive_file){.path = path, .descriptor = descriptor};
        wire_add_label(&writer->files[i].pending, &label, volumes[i]);
    }
    if (flush(writer, error))
        return writer;
    for (size_t i = 0; i < FILE_KINDS && writer->files[i].path; i++)
        unlink(writer->files[i].path);
    release(writer, false, error);
    return NULL;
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

static void add_index_entry(struct archive_writer *writer)
{
    struct buffer *index = &writer->files[FILE_INDEX].pending;
    const off_t offsets[] = {writer->last.meta, writer->last.data};

    wire_add_time(index, writer->last.time);
    wire_add_word(index, 0); /* the volume */
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        wire_add_word(index, (uint64_t)offsets[i] >> 32);
        wire_add_word(index, offsets[i]);
    }
    writer->indexed = writer->last.data;
}

bool archive_writer_put(struct archive_writer *writer, int64_t time, const pmValueBlock *batch,
                        const pmValueSet *const *sets, size_t count, struct error *error)
{
    struct buffer *data = &writer->files[FILE_DATA].pending, fixes = {0};
    size_t start = begin_record(data);

    writer->last =
        (struct index_entry){max_i64(time, writer->last.time), writer->files[FILE_META].size,
                             writer->files[FILE_DATA].size};
    writer->blocks.length = 0;
    wire_add_time(data, writer->last.time);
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
    if (writer->indexed == 0 || writer->last.data - writer->indexed > INDEX_SPACING)
        add_index_entry(writer);
    return flush(writer, error);
}

bool archive_writer_close(struct archive_writer *writer, struct error *error)
{
    if (writer->last.data > writer->indexed)
        add_index_entry(writer);
    return release(writer, flush(writer, error), error);
}
