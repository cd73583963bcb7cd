#include "pmda/source/kernel/flow.h"

#include "metrics/event/message.h"
#include "pmda/clock/clock.h"
#include "pmda/source/kernel/processes.h"

#include <event-parse.h>
#include <stdlib.h>
#include <sys/random.h>
#include <tracefs.h>

/* Most spans are over long before this, and cost one record rather than two. */
#define RUNNING_AFTER (100 * MILLISECOND)

/* Further spans are delivered only when they end, to leave the sink room for other sources'. */
enum {
    RUNNING_MAX = 2048
};

static bool passes(struct flow *flow, const struct event *event)
{
    return filter_test(flow->filter, event, flow->host) == VERDICT_YES;
}

static void take_span(void *context, const struct event *span, bool shown)
{
    struct flow *flow = context;

    flow->running -= shown;
    if (shown || passes(flow, span))
        output_add(flow->output, shown ? DELIVER_END : DELIVER_WHOLE, span);
}

static bool show_span(void *context, const struct event *span)
{
    struct flow *flow = context;
    struct event so_far = *span;

    so_far.head.duration = flow->horizon - span->head.time;
    if (flow->running == RUNNING_MAX || !passes(flow, &so_far))
        return false;
    flow->running++;
    output_add(flow->output, DELIVER_START, span);
    return true;
}

static const struct kernel_channel *member_of(const struct kernel_channel *bundle,
                                              const struct raw_record *record)
{
    uint16_t index = UINT16_MAX;

    if (bundle->member_offset + sizeof index <= record->size)
        memcpy(&index, (const char *)record->data + bundle->member_offset, sizeof index);
    return index < bundle->members.count ? bundle->members.items[index] : NULL;
}

static void take_record(void *context, const struct raw_record *record)
{
    struct flow *flow = context;
    const struct kernel_channel *channel = flow->by_id[record->id];
    struct event point = {.head = {.time = record->time, .uid = flow->output->uid}};

    if (channel && channel->members.count)
        channel = member_of(channel, record);
    if (!channel)
        return;
    const struct treatment *treatment = &channel->treatment;
    /* What started on other CPUs during the gap may have ended in it. */
    if (record->follows_loss && treatment->role != INSTANCE_TASKS)
        pairing_break(flow->pairing, record->time);
    tracepoint_decode(channel->tracepoint, record->data, record->size, record->cpu, &flow->fields,
                      &point);
    struct text process = tasks_learn(flow->tasks, &point, record->cpu);
    bool is_ours = !treatment->may_be_foreign || tasks_is_of_interest(flow->tasks, point.head.tid);
    if (treatment->rules)
        is_ours |= pairing_add(flow->pairing, &point, record->cpu, treatment->rules);
    if (treatment->use == USE_NONE || !is_ours)
        return;

    message_add_key(point.name, &flow->fields);
    point.fields = buffer_text(&flow->fields);
    tracepoint_add_process(channel->tracepoint, process, &flow->fields, &point);
    if (treatment->needs_filter && !passes(flow, &point))
        return;
    if (treatment->use == USE_POINT)
        output_add(flow->output, DELIVER_WHOLE, &point);
    else
        flow->client.counts[channel->id]++;
}

static void add_loss(struct flow *flow, enum loss_cause cause, int64_t count, int64_t from,
                     int64_t until)
{
    struct event loss = {.head = {.time = from,
                                  .duration = until - from,
                                  .count = count,
                                  .type = EVENT_LOSS,
                                  .cause = cause}};

    pairing_break(flow->pairing, from);
    if (count != 0)
        output_add(flow->output, DELIVER_WHOLE, &loss);
}

static void take_loss(void *context, int role, int64_t count, int64_t from, int64_t until)
{
    struct flow *flow = context;

    flow->has_lost = true;
    if (role != INSTANCE_TASKS)
        add_loss(flow, LOSS_KERNEL_OVERRUN, count, from, until);
}

void flow_lose(struct flow *flow, int64_t since)
{
    flow->has_lost = true;
    add_loss(flow, LOSS_OTHER, COUNT_UNKNOWN, since, clock_raw_now());
}

struct flow *flow_new(struct output *output, const struct kernel_settings *settings,
                      const char *host)
{
    struct flow *flow = must_calloc(1, sizeof *flow);
    struct pairing_options options = {.take = take_span, .context = flow, .ends_are_traced = true};

    if (getrandom(&options.seed, sizeof options.seed, GRND_NONBLOCK) < 0)
        options.seed = (uint64_t)clock_raw_now();
    flow->output = output;
    flow->filter = settings->filter;
    flow->show = settings->show;
    flow->host = text_of(host);
    flow->tasks = tasks_new(processes_have_kernel_ids() ? processes_find : NULL, NULL);
    flow->pairing = pairing_new(settings->rules, flow->tasks, &options);
    flow->client.take = take_record;
    flow->client.lose = take_loss;
    flow->client.context = flow;
    flow->reader = reader_new(&flow->client);
    return flow;
}

static void drop_channel(struct flow *flow, struct kernel_channel **link)
{
    struct kernel_channel *channel = *link;

    *link = channel->next;
    if (flow->by_id[channel->id] == channel) {
        flow->by_id[channel->id] = NULL;
        flow->client.only_counted[channel->id] = false;
    }
    tracepoint_free(channel->tracepoint);
    tep_free(channel->format);
    free(channel->members.items);
    free(channel->name);
    free(channel->event);
    free(channel);
}

void flow_drop_disabled(struct flow *flow)
{
    for (struct kernel_channel **link = &flow->channels; *link;)
        if ((*link)->enabled)
            link = &(*link)->next;
        else
            drop_channel(flow, link);
}

void flow_free(struct flow *flow)
{
    pairing_finish(flow->pairing, flow->horizon, EVERY_RULE);
    output_commit(flow->output, flow->horizon);
    while (flow->channels)
        drop_channel(flow, &flow->channels);
    reader_free(flow->reader);
    pairing_free(flow->pairing);
    tasks_free(flow->tasks);
    buffer_free(&flow->fields);
    free(flow);
}

/* Only the formats that are needed are read: all of them would take half a second. */
static struct tep_event *read_format(struct tep_handle *into, const char *event)
{
    char *file = must_format("events/%s/format", event);
    char *system = text_dup((struct text){event, strcspn(event, "/")});
    struct tep_event *format = NULL;
    int size = 0;
    char *text = tracefs_instance_file_read(NULL, file, &size);

    tep_set_long_size(into, sizeof(long));
    tep_set_file_bigendian(into, tep_is_bigendian());
    if (text)
        tep_parse_format(into, &format, text, (unsigned long)size, system);
    free(text);
    free(system);
    free(file);
    return format && format->id > 0 && format->id < EVENT_ID_COUNT ? format : NULL;
}

struct kernel_channel *flow_channel(struct flow *flow, const char *name, const char *event)
{
    for (struct kernel_channel *channel = flow->channels; channel; channel = channel->next)
        if (strcmp(channel->event, event) == 0)
            return channel;
    struct tep_handle *handle = tep_alloc();
    struct tep_event *format = handle ? read_format(handle, event) : NULL;
    if (!format) {
        tep_free(handle);
        return NULL;
    }
    struct kernel_channel *channel = must_calloc(1, sizeof *channel);
    *channel = (struct kernel_channel){
        .next = flow->channels,
        .format = handle,
        .tracepoint = tracepoint_new(format, name, flow->show),
        .name = must_strdup(name),
        .event = must_strdup(event),
        .id = (uint16_t)format->id,
    };
    for (const struct tep_format_field *field = format->format.fields; field; field = field->next)
        channel->member_offset = (size_t)field->offset;
    return flow->channels = flow->by_id[channel->id] = channel;
}

void flow_treat(struct flow *flow, struct kernel_channel *channel,
                const struct treatment *treatment)
{
    channel->treatment = *treatment;
    flow->client.only_counted[channel->id] = treatment->use == USE_COUNT && !treatment->rules &&
                                             !treatment->needs_filter &&
                                             !treatment->may_be_foreign && !treatment->tracks_tasks;
}

static void deliver_counts(struct flow *flow)
{
    for (const struct kernel_channel *channel = flow->channels; channel; channel = channel->next) {
        uint64_t *count = &flow->client.counts[channel->id];
        if (*count)
            output_add(
                flow->output, DELIVER_COUNT,
                &(struct event){.head.count = (int64_t)*count, .name = text_of(channel->name)});
        *count = 0;
    }
}

bool flow_drain(struct flow *flow, bool flush, int64_t timeout)
{
    uint64_t before = flow->client.records;

    flow->horizon = clock_raw_now();
    bool done = reader_drain(flow->reader, flow->horizon, flow->horizon + timeout);
    if (flow->client.records != before)
        deliver_counts(flow);
    if (done) {
        pairing_show_running(flow->pairing, flow->horizon - (flush ? 0 : RUNNING_AFTER), show_span);
        flow->noted = flow->horizon;
    }
    output_commit(flow->output, flow->noted ? flow->noted : flow->horizon);
    return done;
}
