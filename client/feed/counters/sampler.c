#include "client/feed/counters/sampler.h"

#include "client/base/pcp.h"
#include "client/feed/counters/columns.h"
#include "client/feed/counters/metric_request.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* A series and its last value. It outlives contexts, since the consumer keeps the series. */
struct series_state {
    struct series series;
    char units_text[UNITS_TEXT_SIZE];
    unsigned stretch; /* the sampler's, when `previous` was taken */
    long double previous;
    int64_t previous_time;
};

struct sampler {
    struct host_output *output;
    struct sampled_metrics columns;
    struct table states; /* of struct series_state *, by metric, request and instance */
    unsigned stretch;
};

struct sampler *counter_sampler_new(struct host_output *output)
{
    struct sampler *sampler = must_calloc(1, sizeof *sampler);

    sampler->output = output;
    sampler->states.value_size = sizeof(struct series_state *);
    sampler->stretch = 1;
    return sampler;
}

void counter_sampler_free(struct sampler *sampler)
{
    columns_clear(&sampler->columns);
    table_clear(&sampler->states);
    free(sampler);
}

void sampler_bind(struct sampler *sampler, enum notice_kind lack)
{
    columns_clear(&sampler->columns);
    columns_find(&sampler->columns, sampler->output, lack);
}

void sampler_unbind(struct sampler *sampler)
{
    columns_clear(&sampler->columns);
}

const pmID *sampler_metrics(const struct sampler *sampler, size_t *count)
{
    *count = sampler->columns.pmids.count;
    return sampler->columns.pmids.items;
}

bool sampler_has_derived(const struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->columns.pmids.count; i++)
        if (pmid_is_derived(sampler->columns.pmids.items[i]))
            return true;
    return false;
}

static const char *keep(struct sampler *sampler, const char *string)
{
    return string ? hub_keep(sampler->output->hub, must_strdup(string)) : NULL;
}

static struct series_state *state_of(struct sampler *sampler, const struct sampled_metric *column,
                                     const char *instance)
{
    struct hub *hub = sampler->output->hub;
    struct buffer key = {0};

    buffer_format(&key, "%s%c%s%c%s", column->metric, 0, column->request, 0, instance ?: "");
    struct series_state **known =
        table_value(&sampler->states, table_add(&sampler->states, buffer_text(&key), NULL));
    buffer_free(&key);
    if (*known)
        return *known;
    struct series_state *state = *known = hub_keep(hub, must_calloc(1, sizeof *state));
    state->series = (struct series){
        .id = hub_new_series_id(hub),
        .host = sampler->output->host,
        .request = keep(sampler, column->request),
        .metric = keep(sampler, column->metric),
        .instance = keep(sampler, instance),
        .units = column->plain.units,
        .units_text = memcpy(state->units_text, column->plain.text, UNITS_TEXT_SIZE),
        .is_rate = column->plain.is_rate,
        .is_utilisation = column->plain.is_utilisation,
    };
    return state;
}

static struct series_state *state_of_instance(struct sampler *sampler,
                                              const struct sampled_metric *column, int number)
{
    const struct host_output *output = sampler->output;
    struct buffer printable = {0};
    struct series_state *state = NULL;
    char *name;

    if (column->desc.indom == PM_INDOM_NULL)
        return state_of(sampler, column, NULL);
    hub_set_waiting(output->hub, output->host, output->status.live);
    if ((output->status.live ? pmNameInDom : pmNameInDomArchive)(column->desc.indom, number,
                                                                 &name) < 0)
        name = must_format("%d", number);
    hub_set_waiting(output->hub, output->host, false);
    buffer_add_printable(&printable, text_of(name));
    if (metric_request_wants(column->request, name))
        state = state_of(sampler, column, buffer_string(&printable));
    buffer_free(&printable);
    free(name);
    return state;
}

/* NULL if the instance is not wanted. */
static struct series_state *find_state(struct sampler *sampler, struct sampled_metric *column,
                                       int number)
{
    bool is_new;

    column->instances.value_size = sizeof(struct series_state *);
    struct series_state **state =
        table_value(&column->instances, table_add(&column->instances, KEY_OF(number), &is_new));
    if (is_new)
        *state = state_of_instance(sampler, column, number);
    return *state;
}

/* A load average of 0.44 is not to become 0.4399999976. */
static double widen(float value)
{
    double scale = value == 0 ? 1 : pow(10, FLT_DIG - floor(log10(fabs((double)value))));
    double rounded = round(value * scale) / scale;

    return (float)rounded == value ? rounded : value;
}

static bool extract_number(int format, const pmValue *value, int type, long double *number)
{
    bool is_long = type == PM_TYPE_64 || type == PM_TYPE_U64 || type == PM_TYPE_DOUBLE;
    pmAtomValue atom;

    if ((is_long && format == PM_VAL_INSITU) ||
        pmExtractValue(format, value, type, &atom, type) < 0)
        return false;
    *number = type == PM_TYPE_32      ? (long double)atom.l
              : type == PM_TYPE_U32   ? (long double)atom.ul
              : type == PM_TYPE_64    ? (long double)atom.ll
              : type == PM_TYPE_U64   ? (long double)atom.ull
              : type == PM_TYPE_FLOAT ? (long double)widen(atom.f)
                                      : (long double)atom.d;
    return isfinite(*number);
}

/* False if there is nothing to show: a counter's first value, or one after it was reset. */
static bool make_number(const struct sampled_metric *column, struct series_state *state,
                        long double number, struct sample *sample)
{
    long double change = number - state->previous;
    bool is_whole = column->desc.type < PM_TYPE_FLOAT && column->plain.scale >= 1;

    state->previous = number;
    if (column->plain.is_rate && (sample->interval == 0 || change < 0))
        return false;
    number = column->plain.is_rate ? change * SECOND / sample->interval : number;
    number *= column->plain.scale;
    sample->value = (double)number;
    if (column->plain.is_rate || !is_whole || number > UINT64_MAX || number < INT64_MIN)
        sample->exact = (struct field){.type = FIELD_DOUBLE, .real = sample->value};
    else if (number > INT64_MAX)
        sample->exact = (struct field){.type = FIELD_UINT, .unsigned_integer = (uint64_t)number};
    else
        sample->exact = (struct field){.type = FIELD_INT, .integer = (int64_t)number};
    return isfinite(sample->value);
}

static void take_value(struct sampler *sampler, struct sampled_metric *column, int format,
                       const pmValue *value, struct stamp now)
{
    struct series_state *state = find_state(sampler, column, value->inst);
    long double number = 0;

    if (!state || (state->stretch == sampler->stretch && state->previous_time == now.time))
        return;
    struct sample sample = {.series = &state->series, .time = now.time, .clock = now.tag};
    if (state->stretch == sampler->stretch)
        sample.interval = max_i64(0, wrapping_sub(now.time, state->previous_time));
    else if (column->starts_at_zero && column->stretch == sampler->stretch) {
        sample.interval = max_i64(0, wrapping_sub(now.time, column->fetched));
        state->previous = 0;
    }
    state->stretch = sampler->stretch;
    state->previous_time = now.time;

    if (column->desc.type == PM_TYPE_STRING && format != PM_VAL_INSITU) {
        const pmValueBlock *block = value->value.pval;
        sample.value = NAN;
        sample.exact = (struct field){
            .type = FIELD_STRING,
            .string = {block->vbuf, strnlen(block->vbuf, block->vlen - PM_VAL_HDR_SIZE)}};
    } else if (!type_is_number(column->desc.type) ||
               !extract_number(format, value, column->desc.type, &number)) {
        state->stretch = 0;
        return;
    } else if (!make_number(column, state, number, &sample)) {
        return;
    }
    output_put_sample(sampler->output, &sample);
}

void sampler_take(struct sampler *sampler, const pmValueSet *values, struct stamp now)
{
    struct sampled_metric *columns = sampler->columns.all.items;
    size_t count = sampler->columns.all.count, low = 0, high = count;

    if (values->numval < 0)
        return;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (columns[middle].desc.pmid < values->pmid)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < count && columns[low].desc.pmid == values->pmid; low++) {
        struct sampled_metric *column = &columns[low];
        for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++)
            take_value(sampler, column, values->valfmt, value, now);
        column->stretch = sampler->stretch;
        column->fetched = now.time;
    }
}

void sampler_break(struct sampler *sampler)
{
    sampler->stretch++;
}
