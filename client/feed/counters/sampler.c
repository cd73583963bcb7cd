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

/* What a column knows of an instance's number. */
struct instance_state {
    struct series_state *state; /* NULL if it is not wanted */
    struct time_range named;    /* in an archive, when the number had that name */
    double count;               /* these two are an operand's, as of its last value */
    bool was_reset;
};

/* An archive's derived metrics have a pass of their own. */
enum pass {
    PASS_LOGGED = 1,
    PASS_DERIVED = 2
};

struct sampler {
    struct host_output *output;
    struct sampled_metrics columns;
    struct table states; /* of struct series_state *, by metric, request and instance */
    const struct instance_names *names; /* NULL for a live host */
    int64_t logged;                     /* the time of the archive's record */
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

void sampler_bind(struct sampler *sampler, const struct instance_names *names,
                  enum notice_kind lack)
{
    sampler->names = names;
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

/* The first column of that metric or, if there is none, of a later one. */
static size_t find_column(const struct sampler *sampler, pmID pmid)
{
    size_t low = 0, high = sampler->columns.all.count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (sampler->columns.all.items[middle].desc.pmid < pmid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct sampled_metric *find_operand(const struct sampler *sampler, pmID pmid)
{
    struct sampled_metric *columns = sampler->columns.all.items;

    for (size_t i = find_column(sampler, pmid);
         i < sampler->columns.all.count && columns[i].desc.pmid == pmid; i++)
        if (columns[i].is_operand)
            return &columns[i];
    return NULL;
}

bool sampler_needs_for_derived(const struct sampler *sampler, pmID pmid)
{
    return pmid_is_derived(pmid) || find_operand(sampler, pmid);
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

/* For the caller to free. */
static char *name_instance(struct sampler *sampler, pmInDom indom, int number,
                           struct time_range *named)
{
    const struct host_output *output = sampler->output;
    char *name;

    if (sampler->names) {
        const char *logged =
            instance_name_at(sampler->names, indom, number, sampler->logged, named);
        return logged ? must_strdup(logged) : must_format("%d", number);
    }
    hub_set_waiting(output->hub, output->host, true);
    if (pmNameInDom(indom, number, &name) < 0)
        name = must_format("%d", number);
    hub_set_waiting(output->hub, output->host, false);
    return name;
}

static void identify(struct sampler *sampler, const struct sampled_metric *column, int number,
                     struct instance_state *instance)
{
    struct buffer printable = {0};

    instance->named = (struct time_range){TIME_MIN, TIME_MAX};
    if (column->desc.indom == PM_INDOM_NULL) {
        instance->state = column->is_operand ? NULL : state_of(sampler, column, NULL);
        return;
    }
    char *name = name_instance(sampler, column->desc.indom, number, &instance->named);
    buffer_add_printable(&printable, text_of(name));
    instance->state = !column->is_operand && metric_request_wants(column->request, name)
                          ? state_of(sampler, column, buffer_string(&printable))
                          : NULL;
    buffer_free(&printable);
    free(name);
}

static struct instance_state *find_instance(struct sampler *sampler, struct sampled_metric *column,
                                            int number, bool *is_renamed)
{
    bool is_new;

    column->instances.value_size = sizeof(struct instance_state);
    struct instance_state *instance =
        table_value(&column->instances, table_add(&column->instances, KEY_OF(number), &is_new));
    *is_renamed = !is_new && (sampler->logged < instance->named.start ||
                              sampler->logged > instance->named.end);
    if (is_new || *is_renamed)
        identify(sampler, column, number, instance);
    return instance;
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

static void take_operand(struct sampler *sampler, struct sampled_metric *column,
                         const pmValueSet *values)
{
    bool follows_gap = column->stretch != sampler->stretch, is_renamed;
    long double count;

    column->was_reset = follows_gap;
    for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++) {
        struct instance_state *instance = find_instance(sampler, column, value->inst, &is_renamed);
        if (!extract_number(values->valfmt, value, column->desc.type, &count))
            continue;
        instance->was_reset = follows_gap || is_renamed || (double)count < instance->count;
        instance->count = (double)count;
        column->was_reset |= instance->was_reset;
    }
}

static bool has_reset_operand(struct sampler *sampler, const struct sampled_metric *column,
                              int number)
{
    bool is_renamed;

    for (size_t i = 0; i < column->operands.count; i++) {
        struct sampled_metric *operand = find_operand(sampler, column->operands.items[i]);
        if (operand->was_reset &&
            (column->has_aggregate || operand->desc.indom != column->desc.indom ||
             find_instance(sampler, operand, number, &is_renamed)->was_reset))
            return true;
    }
    return false;
}

static void take_value(struct sampler *sampler, struct sampled_metric *column, int format,
                       const pmValue *value, struct stamp now)
{
    bool is_renamed;
    struct series_state *state = find_instance(sampler, column, value->inst, &is_renamed)->state;
    long double number = 0;

    if (!state || (state->stretch == sampler->stretch && state->previous_time == now.time))
        return;
    if (has_reset_operand(sampler, column, value->inst)) {
        state->stretch = 0;
        if (column->has_difference)
            return;
    }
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

static void take_values(struct sampler *sampler, const pmValueSet *values, struct stamp now,
                        unsigned passes)
{
    struct sampled_metric *columns = sampler->columns.all.items;

    if (values->numval < 0)
        return;
    for (size_t i = find_column(sampler, values->pmid);
         i < sampler->columns.all.count && columns[i].desc.pmid == values->pmid; i++) {
        struct sampled_metric *column = &columns[i];
        if (!(passes &
              (column->is_operand || pmid_is_derived(values->pmid) ? PASS_DERIVED : PASS_LOGGED)))
            continue;
        if (column->is_operand)
            take_operand(sampler, column, values);
        for (int k = 0; k < values->numval && !column->is_operand; k++)
            take_value(sampler, column, values->valfmt, values->vlist + k, now);
        column->stretch = sampler->stretch;
        column->fetched = now.time;
    }
}

void sampler_take(struct sampler *sampler, const pmValueSet *values, struct stamp now)
{
    take_values(sampler, values, now, PASS_LOGGED | PASS_DERIVED);
}

void sampler_take_logged(struct sampler *sampler, const pmValueSet *values, int64_t logged,
                         struct stamp now)
{
    sampler->logged = logged;
    take_values(sampler, values, now, PASS_LOGGED);
}

void sampler_take_derived(struct sampler *sampler, const pmValueSet *values, int64_t logged,
                          struct stamp now)
{
    sampler->logged = logged;
    take_values(sampler, values, now, PASS_DERIVED);
}

void sampler_break(struct sampler *sampler)
{
    sampler->stretch++;
}
