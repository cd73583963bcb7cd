#include "client/query/sample_table.h"

#include "client/feed/counters/metric_request.h"
#include "metrics/util/table.h"

enum {
    SAMPLE_TYPE,
    SAMPLE_HOST,
    SAMPLE_METRIC,
    SAMPLE_INSTANCE,
    SAMPLE_TIME_TEXT,
    SAMPLE_TIME,
    SAMPLE_INTERVAL,
    SAMPLE_BOUND,
    SAMPLE_CLOCK,
    SAMPLE_VALUE,
    SAMPLE_UNITS,
};

static const struct query_column columns[] = {
    COLUMN("type", TEXT, FEW, SAMPLE_TYPE, .is_of_class = true),
    COLUMN("host", TEXT, FEW, SAMPLE_HOST, .is_of_class = true),
    COLUMN("metric", TEXT, SOME, SAMPLE_METRIC, .is_of_class = true),
    COLUMN("instance", TEXT, FEW, SAMPLE_INSTANCE, .is_of_class = true),
    COLUMN("time", TEXT, MANY, SAMPLE_TIME_TEXT),
    COLUMN("time_ns", INTEGER, MANY, SAMPLE_TIME),
    COLUMN("interval_ns", INTEGER, SOME, SAMPLE_INTERVAL),
    COLUMN("bound_ns", INTEGER, SOME, SAMPLE_BOUND),
    COLUMN("clock", TEXT, FEW, SAMPLE_CLOCK),
    COLUMN("value", ANY, MANY, SAMPLE_VALUE),
    COLUMN("units", TEXT, FEW, SAMPLE_UNITS, .is_of_class = true),
};

struct stored_sample {
    int64_t time, interval, bound; /* the last is -1 for none */
    uint64_t value;                /* a number's bits, or a string's number in `strings` */
    uint32_t series;
    uint8_t type, quality;
};

struct host_series {
    const struct series *series; /* NULL until it has a sample */
    const char *host;
};

/* A row is a place in `samples`. */
struct sample_table {
    struct query_table table;
    ARRAY_OF(struct stored_sample) samples;
    ARRAY_OF(struct host_series) series; /* by id */
    ARRAY_OF(const char *) metrics;
    struct table strings;
    struct time_cache time_cache;
    struct buffer scratch;
};

static bool read_row(struct query_table *table, uint32_t row, int id, struct field *value,
                     struct buffer *scratch)
{
    struct sample_table *samples = (struct sample_table *)table;
    const struct stored_sample *sample = &samples->samples.items[row];
    const struct series *series = samples->series.items[sample->series].series;

    switch (id) {
    case SAMPLE_TYPE:
        return give_string(value, "sample");
    case SAMPLE_HOST:
        return give_string(value, samples->series.items[sample->series].host);
    case SAMPLE_METRIC:
        return give_string(value, series->metric);
    case SAMPLE_INSTANCE:
        return give_string(value, series->instance);
    case SAMPLE_TIME_TEXT:
        return give_time(value, sample->time, &samples->time_cache, scratch);
    case SAMPLE_TIME:
        return give_integer(value, sample->time);
    case SAMPLE_INTERVAL:
        return series->is_rate && give_integer(value, sample->interval);
    case SAMPLE_BOUND:
        return sample->bound >= 0 && give_integer(value, sample->bound);
    case SAMPLE_CLOCK:
        return give_string(value, clock_quality_name(sample->quality));
    case SAMPLE_VALUE:
        *value = (struct field){.type = sample->type, .unsigned_integer = sample->value};
        if (sample->type == FIELD_STRING)
            value->string = table_key(&samples->strings, sample->value);
        return true;
    default:
        return *series->units_text && give_string(value, series->units_text);
    }
}

static uint64_t class_of(const struct query_table *table, uint32_t row)
{
    return ((const struct sample_table *)table)->samples.items[row].series;
}

struct query_table *sample_table_new(void)
{
    struct sample_table *samples = must_calloc(1, sizeof *samples);

    samples->table = (struct query_table)QUERY_TABLE("samples", columns, read_row, class_of);
    return &samples->table;
}

void sample_table_free(struct query_table *table)
{
    struct sample_table *samples = (struct sample_table *)table;

    query_table_clear(table);
    free(samples->samples.items);
    free(samples->series.items);
    free(samples->metrics.items);
    table_clear(&samples->strings);
    buffer_free(&samples->scratch);
    free(samples);
}

static const char *named_metric(const condition_list *conditions)
{
    struct error unused;

    for (size_t i = 0; i < conditions->count; i++) {
        const struct row_condition *condition = &conditions->items[i];
        struct text name = condition->constant.string;
        if (condition->column_id == SAMPLE_METRIC && condition->allows == ALLOWS_EQUAL &&
            metric_request_check(name.data, &unused) &&
            metric_request_name(name.data).length == name.length)
            return name.data;
    }
    return NULL;
}

static bool is_at_or_under(const char *name, const char *branch)
{
    size_t length = strlen(branch);

    return !strncmp(name, branch, length) && (!name[length] || name[length] == '.');
}

bool sample_table_metrics(struct query_table *table, struct string_list *metrics)
{
    struct sample_table *samples = (struct sample_table *)table;
    bool names_all = true;

    for (size_t i = 0, k; i < table->demand.mentions.count; i++) {
        const char *name = named_metric(&table->demand.mentions.items[i]);
        const char **known = samples->metrics.items;
        names_all &= name != NULL;
        /* A metric that is asked for twice, once in its branch, would come twice. */
        for (k = 0; name && k < samples->metrics.count; k++)
            if (is_at_or_under(name, known[k]) || is_at_or_under(known[k], name))
                break;
        if (name && k == samples->metrics.count)
            *ARRAY_PUSH(samples->metrics) = name;
        else if (name && strcmp(known[k], name) != 0)
            names_all = false;
    }
    *metrics = (struct string_list){samples->metrics.items, samples->metrics.count};
    return names_all;
}

static bool read_last(void *table, int id, struct field *value)
{
    struct sample_table *samples = table;

    return read_row(table, samples->samples.count - 1, id, value, &samples->scratch);
}

void sample_table_add(struct query_table *table, const char *host, const struct sample *sample)
{
    struct sample_table *samples = (struct sample_table *)table;
    const struct field *exact = &sample->exact;

    while (samples->series.count <= sample->series->id)
        *ARRAY_PUSH(samples->series) = (struct host_series){0};
    samples->series.items[sample->series->id] = (struct host_series){sample->series, host};
    *ARRAY_PUSH(samples->samples) = (struct stored_sample){
        .time = sample->time,
        .interval = sample->interval,
        .bound = clock_tag_is_bounded(&sample->clock) ? sample->clock.bound : -1,
        .value = exact->type == FIELD_STRING ? table_add(&samples->strings, exact->string, NULL)
                                             : exact->unsigned_integer,
        .series = sample->series->id,
        .type = exact->type,
        .quality = sample->clock.quality,
    };
    if (row_demand_wants(&table->demand, read_last, samples))
        *ARRAY_PUSH(table->rows) = samples->samples.count - 1;
    else
        samples->samples.count--;
}

bool sample_table_has_seen(const struct query_table *table, const char *metric)
{
    const struct sample_table *samples = (const struct sample_table *)table;

    for (size_t i = 0; i < samples->series.count; i++)
        if (samples->series.items[i].series &&
            !strcmp(samples->series.items[i].series->metric, metric))
            return true;
    return false;
}
