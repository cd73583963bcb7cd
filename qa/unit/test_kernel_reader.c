/* The reader, on pages that a kernel writes too seldom to wait for: files stand in for tracefs. */
#include "metrics/util/text.h"
#include "pmda/clock/clock.h"
#include "pmda/source/kernel/reader.h"
#include "qa/unit/unit.h"

#include <ftw.h>
#include <kbuffer.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <tracefs.h>
#include <unistd.h>

#define MISSED (UINT64_C(1) << 31)
#define MISSED_IS_STORED (UINT64_C(1) << 30)

static char directory[] = "/tmp/weave-reader.XXXXXX";
static struct buffer seen;
static struct kernel_reader *reader;

static void take(void *context, const struct raw_record *record)
{
    (void)context;
    buffer_format(&seen, "%d;", record->id);
}

static void lose(void *context, int tag, int64_t count, int64_t from, int64_t until)
{
    (void)context, (void)tag, (void)from, (void)until;
    buffer_format(&seen, "lost %ld;", (long)count);
}

static void begin(void)
{
    static struct reader_client client = {.take = take, .lose = lose};

    ck_assert(mkdtemp(directory) && chdir(directory) == 0);
    ck_assert(mkdir("per_cpu", 0700) == 0 && mkdir("per_cpu/cpu0", 0700) == 0);
    reader = reader_new(&client);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void end(void)
{
    reader_free(reader);
    buffer_free(&seen);
    ck_assert_int_eq(nftw(directory, remove_one, 4, FTW_DEPTH | FTW_PHYS), 0);
}

static void set_overruns(int total)
{
    FILE *file = fopen("per_cpu/cpu0/stats", "we");

    ck_assert(file && fprintf(file, "entries: 0\noverrun: %d\n", total) > 0 && fclose(file) == 0);
}

static uint32_t record_header(uint32_t type)
{
    return BYTE_ORDER == BIG_ENDIAN ? type << 27 : type;
}

/* It has one record. `missed` is 0, a count, or -1 for a loss that there was no room to count. */
static void add_page(uint16_t id, int64_t missed, bool starts_with_time)
{
    uint32_t extend[] = {record_header(KBUFFER_TYPE_TIME_EXTEND), 0};
    uint32_t record[] = {record_header(1), id << 16 | id};
    uint64_t header[] = {0, (starts_with_time ? sizeof extend : 0) + sizeof record};
    FILE *file = fopen("per_cpu/cpu0/trace_pipe_raw", "ae");
    struct buffer page = {0};

    header[1] |= (missed ? MISSED : 0) | (missed > 0 ? MISSED_IS_STORED : 0);
    buffer_add(&page, header, sizeof header);
    buffer_add(&page, extend, starts_with_time ? sizeof extend : 0);
    buffer_add(&page, record, sizeof record);
    buffer_add(&page, &missed, sizeof missed);
    while (page.length < (size_t)getpagesize())
        buffer_add_char(&page, 0);
    ck_assert(file && fwrite(page.data, page.length, 1, file) == 1 && fclose(file) == 0);
    buffer_free(&page);
}

static const char *drain(void)
{
    seen.length = 0;
    ck_assert(reader_drain(reader, clock_raw_now(), INT64_MAX));
    return buffer_string(&seen);
}

START_TEST(every_loss_is_counted_once)
{
    struct error error;

    begin();
    struct tracefs_instance *instance = tracefs_instance_alloc(directory, NULL);

    add_page(1, 5, false);
    set_overruns(5);
    ck_assert(reader_add(reader, instance, 0, &error));
    ck_assert_str_eq(drain(), "lost 5;1;");

    add_page(2, 7, true);
    add_page(3, -1, true);
    set_overruns(20);
    ck_assert_str_eq(drain(), "lost 7;2;lost 8;3;");

    /* The kernel starts its total again when it empties the buffer. */
    add_page(4, 3, false);
    set_overruns(3);
    ck_assert_str_eq(drain(), "lost 3;4;");
    end();
    tracefs_instance_free(instance);
}
END_TEST

START_TEST(nothing_is_kept_of_an_instance_that_cannot_be_opened)
{
    struct error error;

    begin();
    struct tracefs_instance *instance = tracefs_instance_alloc(directory, NULL);

    add_page(1, 5, false);
    ck_assert_int_eq(symlink("cpu1", "per_cpu/cpu1"), 0);
    ck_assert(!reader_add(reader, instance, 0, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "cpu1"));
    tracefs_instance_free(instance);
    ck_assert_str_eq(drain(), "");
    end();
}
END_TEST

UNIT_SUITE("kernel reader", every_loss_is_counted_once,
           nothing_is_kept_of_an_instance_that_cannot_be_opened)
