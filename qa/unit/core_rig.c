#include "qa/unit/core_rig.h"

#include "client/base/files.h"

#include <check.h>

static struct core_settings *settings_from(const char *text)
{
    char *whole = must_format("%s\n%s", text, strstr(text, "[agent]") ? "" : "[agent]\nmemory=4M");
    struct error error;
    struct config *config = config_parse("weave.conf", text_of(whole), &error);
    struct core_settings *settings =
        config
            ? core_settings_read(config, (struct special_users){.owner = OWNER, .pcp = PCP}, &error)
            : NULL;

    if (!settings)
        ck_abort_msg("%s", error.message);
    config_free(config);
    free(whole);
    return settings;
}

void rig_configure(struct rig *rig, const char *config)
{
    core_configure(rig->core, settings_from(config));
}

void rig_start(struct rig *rig, const char *config)
{
    struct core_settings *settings = settings_from(config);

    rig->clock = clock_new(NULL);
    rig->core = core_open(rig->directory, settings->memory, rig->clock, "here");
    core_configure(rig->core, settings);
    rig->sink = core_add_sink(rig->core, "test");
}

void rig_open(struct rig *rig, const char *config)
{
    *rig = (struct rig){.directory = "/tmp/weave-unit.XXXXXX"};
    ck_assert_ptr_nonnull(mkdtemp(rig->directory));
    rig_start(rig, config);
}

void rig_stop(struct rig *rig)
{
    core_close(rig->core);
    clock_free(rig->clock);
}

void rig_close(struct rig *rig)
{
    rig_stop(rig);
    directory_remove(rig->directory);
}

struct client rig_connect(struct rig *rig, uint32_t uid)
{
    return (struct client){.pmcd = 1, .context = rig->contexts++, .who = {.uid = uid, .gid = uid}};
}

struct subscription *rig_subscribe(struct rig *rig, struct client *client, const char *name)
{
    struct subscriptions *subscriptions = rig->core->subscriptions;
    enum stream_kind kind = !*name                   ? STREAM_EVENTS
                            : rig->subscribes_packed ? STREAM_PACKED
                                                     : STREAM_FILTERED;
    int instance = !*name             ? (int)PM_IN_NULL
                   : request_is(name) ? streams_request(subscriptions, client, kind, name)
                                      : instance_number(name);
    int status;
    struct subscription *subscription =
        streams_open(subscriptions, client, kind, instance, &status);

    if (subscription)
        subscription_collect(subscriptions, subscription);
    return subscription;
}

static void count(struct tally *tally, const struct history_record *record)
{
    struct field number;

    tally->last = record->head;
    if (record->head.type == EVENT_LOSS) {
        *(record->head.count < 0 ? &tally->uncounted_losses : &tally->lost) +=
            llabs(record->head.count);
        return;
    }
    tally->running += record->kind == RECORD_START;
    tally->ends += record->kind == RECORD_END;
    tally->events += record->kind != RECORD_START;
    if (!fields_find(record_event(record).fields, TEXT("n"), &number))
        return;
    if (number.integer < tally->next)
        ck_abort_msg("%lld came after %lld", (long long)number.integer, (long long)tally->next - 1);
    tally->next = number.integer + 1;
}

bool rig_fetch_once(struct rig *rig, struct subscription *subscription, struct tally *tally)
{
    struct buffer records = {0};
    struct bundle_cursor cursor = {0};
    bool done =
        subscription_deliver(rig->core->subscriptions, subscription, &records) == DELIVERED_ALL;

    for (size_t at = 0; at < records.length;) {
        const struct history_record *record = (const struct history_record *)(records.data + at);
        at += record->size;
        if (record->kind != RECORD_BUNDLE) {
            count(tally, record);
            continue;
        }
        tally->bundles++;
        for (uint64_t index = record->index; index < record_next_index(record); index++)
            count(tally, bundle_cursor_at(&cursor, record, index));
    }
    bundle_cursor_free(&cursor);
    buffer_free(&records);
    return done;
}

void rig_fetch(struct rig *rig, struct subscription *subscription, struct tally *tally)
{
    while (!rig_fetch_once(rig, subscription, tally))
        continue;
}

void rig_mark(struct rig *rig, uint32_t uid, int64_t first, int64_t count)
{
    struct buffer fields = {0};

    for (int64_t n = first; n < first + count;) {
        struct bookmark bookmark = {.key = 1, .length = sizeof n};
        sink_begin_batch(rig->sink);
        if (rig->makes_bundles)
            sink_make_bundles(rig->sink);
        for (; n < first + count && !sink_batch_is_full(rig->sink); n++) {
            fields.length = 0;
            fields_add_int(&fields, TEXT("n"), n);
            struct event event = {{.time = clock_raw_now(), .source = SOURCE_MARKER, .uid = uid},
                                  n % 100 == 0 ? TEXT("hundredth") : TEXT("other"),
                                  buffer_text(&fields)};
            sink_add(rig->sink, &event, STAMP_RAW);
        }
        memcpy(bookmark.value, &n, sizeof n);
        sink_commit(rig->sink, &bookmark);
    }
    buffer_free(&fields);
}

bool rig_start_span(struct rig *rig, uint32_t uid, uint64_t id, int64_t start)
{
    struct event span = {
        {.time = start, .id = id, .source = SOURCE_SHELL, .uid = uid}, TEXT("job"), {0}};

    sink_begin_batch(rig->sink);
    bool started = sink_start_span(rig->sink, &span, STAMP_RAW, 0);
    sink_commit(rig->sink, NULL);
    return started;
}

bool rig_end_span(struct rig *rig, uint32_t uid, uint64_t id, int64_t end, int32_t status)
{
    sink_begin_batch(rig->sink);
    bool ended = sink_end_span(
        rig->sink, uid, id, &(struct span_end){.time = end, .has_status = true, .status = status});
    sink_commit(rig->sink, NULL);
    return ended;
}
