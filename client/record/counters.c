#include "client/record/counters.h"

#include "client/base/pcp.h"

/* Without -t, the interval is this fraction of the recording's age, within bounds. */
enum {
    SAMPLES_PER_AGE = 200,
    SAMPLES_PER_SUMMARY = 10 /* once the interval has widened */
};

#define COMMAND_INTERVAL (100 * MILLISECOND)
#define HOSTS_INTERVAL SECOND
#define WIDEST_INTERVAL (30 * SECOND)
#define SUMMARY_INTERVAL SECOND

typedef ARRAY_OF(char *) name_list;

static const char *const counters[] = {
    "kernel.all.cpu.user",
    "kernel.all.cpu.nice",
    "kernel.all.cpu.sys",
    "kernel.all.cpu.idle",
    "kernel.all.cpu.intr",
    "kernel.all.cpu.wait.total",
    "kernel.all.cpu.steal",
    "kernel.all.load",
    "kernel.all.runnable",
    "kernel.all.pswitch",
    "hinv.ncpu",
    "hinv.ndisk",
    "mem.physmem",
    "mem.util.used",
    "mem.util.free",
    "mem.util.available",
    "mem.util.cached",
    "disk.all.read",
    "disk.all.write",
    "disk.all.total",
    "disk.all.read_bytes",
    "disk.all.write_bytes",
    "disk.all.total_bytes",
    "disk.all.avactive",
    "network.all.in.bytes",
    "network.all.out.bytes",
    "network.interface.in.bytes",
    "network.interface.out.bytes",
    "weave.value",
    "weave.lost.total",
};

static const char *const summaries[] = {"weave.hits", "weave.clock", "weave.lost.records"};

static void add_name(const char *name, void *names)
{
    static const char *const event_metrics[] = {"weave.events", "weave.filtered", "weave.packed",
                                                "weave.param."};

    for (size_t i = 0; i < COUNT_OF(event_metrics); i++)
        if (text_starts_with(text_of(name), text_of(event_metrics[i])))
            return;
    *ARRAY_PUSH(*(name_list *)names) = must_strdup(name);
}

static void add_known(const char **names, size_t count, pmid_list *pmids)
{
    pmID *found = must_calloc(count + 1, sizeof *found);
    bool has_any = count > 0 && pmLookupName((int)count, names, found) > 0;

    for (size_t i = 0; has_any && i < count; i++)
        if (found[i] != PM_ID_NULL)
            *ARRAY_PUSH(*pmids) = found[i];
    free(found);
}

void counters_look_up(const char *branch, pmid_list *pmids)
{
    name_list names = {0};

    PCP_ALONE(pmTraversePMNS_r(branch, add_name, &names));
    add_known((const char **)names.items, names.count, pmids);
    while (names.count > 0)
        free(names.items[--names.count]);
    free(names.items);
}

static void look_up_all(struct counter_plan *plan, struct string_list extra)
{
    plan->counters.count = plan->summaries.count = 0;
    add_known((const char **)counters, COUNT_OF(counters), &plan->counters);
    counters_look_up("weave.process", &plan->counters);
    for (size_t i = 0; i < extra.count; i++)
        counters_look_up(extra.items[i], &plan->counters);
    for (size_t i = 0; i < COUNT_OF(summaries); i++)
        counters_look_up(summaries[i], &plan->summaries);
}

static void add_missing(const pmid_list *from, pmid_list *to)
{
    for (size_t i = 0, k; i < from->count; i++) {
        for (k = 0; k < to->count && to->items[k] != from->items[i];)
            k++;
        if (k == to->count)
            *ARRAY_PUSH(*to) = from->items[i];
    }
}

int64_t counter_plan_choose(struct counter_plan *plan, const struct record_options *options,
                            struct sample_occasion occasion, pmid_list *pmids)
{
    int64_t interval = options->sources.interval;
    int64_t widened = interval ? 0 : min_i64(occasion.age / SAMPLES_PER_AGE, WIDEST_INTERVAL);

    if (!interval)
        interval = max_i64(widened, records_hosts(options) ? HOSTS_INTERVAL : COMMAND_INTERVAL);
    if (occasion.is_new_connection)
        look_up_all(plan, options->metrics);
    add_missing(&plan->counters, pmids);
    if (occasion.is_last || occasion.age + interval / 2 >= plan->summaries_due) {
        add_missing(&plan->summaries, pmids);
        plan->summaries_due =
            occasion.age + max_i64(SUMMARY_INTERVAL, SAMPLES_PER_SUMMARY * widened);
    }
    return interval;
}

void counter_plan_free(struct counter_plan *plan)
{
    free(plan->counters.items);
    free(plan->summaries.items);
}
