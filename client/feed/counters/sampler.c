#include "client/feed/counters/sampler.h"

#include "client/feed/counters/metric_request.h"
#include "client/feed/counters/name_space.h"
#include "client/base/pcp.h"
#include "client/feed/counters/units.h"

#include <float.h>
#include <math.h>
#include <search.h>
#include <stdlib.h>

enum {
    DERIVED_DOMAIN = 511,
    LOGGED_DERIVED_CLUSTER = 2048
};

/* A series and its last value. It outlives contexts, since the consumer keeps the series. */
struct track {
    struct series series;
    char units_text[UNITS_TEXT_SIZE];
    unsigned stretch; /* the sampler's, when `previous` was taken */
    long double previous;
    int64_t previous_time;
};

struct instance {
    int number;
    struct track *track; /* NULL if it is not wanted */
};

/* One metric, as one request wants it. */
struct column {
    pmDesc desc;
    struct plain_units plain;
    const char *request; /* in the orders */
    char *metric;
    void *instances;     /* a tree */
    bool starts_at_zero; /* an instance appears with its first hit */
    unsigned stretch;    /* the sampler's, when the metric was last fetched */
    int64_t fetched;
};

struct sampler {
    struct outlet *outlet;
    struct column *columns; /* in order of PMID */
    size_t column_count;
    struct buffer pmids;
    void *tracks; /* a tree */
    unsigned stretch;
};

bool pmid_is_derived(pmID pmid)
{
    return pmID_domain(pmid) == DERIVED_DOMAIN && !(pmID_cluster(pmid) & LOGGED_DERIVED_CLUSTER);
}

struct sampler *sampler_new(struct outlet *outlet)
{
    struct sampler *sampler = must_calloc(1, sizeof *sampler);

    sampler->outlet = outlet;
    sampler->stretch = 1;
    return sampler;
}

static void drop_columns(struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->column_count; i++) {
        free(sampler->columns[i].metric);
        tdestroy(sampler->columns[i].instances, free);
    }
    sampler->column_count = sampler->pmids.length = 0;
}

static void leave_to_hub(void *track)
{
    (void)track;
}

void sampler_free(struct sampler *sampler)
{
    drop_columns(sampler);
    free(sampler->columns);
    buffer_free(&sampler->pmids);
    tdestroy(sampler->tracks, leave_to_hub);
    free(sampler);
}

static void add_column(struct sampler *sampler, const char *request, const char *name,
                       const pmDesc *desc)
{
    sampler->columns =
        must_realloc(sampler->columns, sampler->column_count + 1, sizeof *sampler->columns);
    sampler->columns[sampler->column_count++] =
        (struct column){.desc = *desc,
                        .plain = plain_units_of(desc),
                        .request = request,
                        .metric = must_strdup(name),
                        .starts_at_zero = desc->sem == PM_SEM_COUNTER &&
                                          !strncmp(name, "weave.hits.", strlen("weave.hits."))};
}

/* Returns 0 if any metric at or under `branch` has values that can be shown. */
static int bind_branch(struct sampler *sampler, const char *request, const char *branch)
{
    size_t before = sampler->column_count;
    struct buffer names = {0};
    int code = name_space_collect(branch, &names);
    pmDesc desc;

    FOR_EACH_NAME(name, names)
    {
        if ((code = name_space_describe(name, &desc)) < 0)
            continue;
        if (type_is_number(desc.type) || desc.type == PM_TYPE_STRING)
            add_column(sampler, request, name, &desc);
        else
            code = PM_ERR_TYPE;
    }
    buffer_free(&names);
    return sampler->column_count > before ? 0 : code < 0 ? code : PM_ERR_NAME;
}

static bool define(struct sampler *sampler, const char *request, const char *name)
{
    char *message = NULL;
    bool ok = pmAddDerivedMetric(name, metric_request_expression(request), &message) >= 0;

    if (!ok) {
        const char *cause = message ? message : "";
        for (const char *line; (line = strchr(cause, '\n')) && line[1];)
            cause = line + 1;
        outlet_notice(sampler->outlet, NOTICE_METRIC, request, "cannot derive %s: %.*s", request,
                      (int)strcspn(cause, "\n"), cause);
    }
    free(message);
    return ok;
}

static bool has_wanted_instance(const struct column *column, bool is_live)
{
    int *numbers = NULL;
    char **names = NULL;
    bool found = false;

    if (column->desc.indom == PM_INDOM_NULL)
        return false;
    int count = (is_live ? pmGetInDom : pmGetInDomArchive)(column->desc.indom, &numbers, &names);
    for (int i = 0; i < count && !found; i++)
        found = metric_request_wants(column->request, names[i]);
    if (count > 0) {
        free(numbers);
        free(names);
    }
    return found;
}

/* On a live host the instance may yet appear. */
static void check_instances(struct sampler *sampler, size_t first_column, const char *request)
{
    bool is_live = sampler->outlet->status.live;

    for (size_t i = first_column; i < sampler->column_count; i++)
        if (has_wanted_instance(&sampler->columns[i], is_live))
            return;
    outlet_notice(sampler->outlet, is_live ? NOTICE_OTHER : NOTICE_METRIC, request,
                  "no instance matches %s%s; 'pminfo -f' lists them", request,
                  is_live ? " so far" : "");
}

static void bind_request(struct sampler *sampler, const char *request)
{
    struct outlet *outlet = sampler->outlet;
    char *name = text_dup(metric_request_name(request));
    size_t first_column = sampler->column_count;
    int code = 0;

    if (!metric_request_expression(request) || define(sampler, request, name))
        code = bind_branch(sampler, request, name);
    if (outlet->orders.fixed.metrics_optional)
        code = 0;
    else if (code == 0 && metric_request_lists_instances(request))
        check_instances(sampler, first_column, request);
    if (code == PM_ERR_NAME)
        outlet_notice(outlet, NOTICE_METRIC, request, "no metric %s; 'pminfo -%c %s' lists them",
                      name, outlet->status.live ? 'h' : 'a', outlet->status.source);
    else if (code == PM_ERR_TYPE)
        outlet_notice(outlet, NOTICE_METRIC, request, "%s is neither a number nor a string", name);
    else if (code < 0)
        outlet_notice(outlet, NOTICE_METRIC, request, "%s: %s", name, PCP_ERROR(code));
    free(name);
}

static void bind_the_rest(struct sampler *sampler)
{
    size_t requested = sampler->column_count;
    struct buffer names = {0};
    pmDesc desc;

    name_space_collect("", &names);
    FOR_EACH_NAME(name, names)
    {
        bool is_new = !pmid_is_derived(pcp_lookup(name)) && name_space_describe(name, &desc) >= 0 &&
                      is_measurement(name, &desc);
        for (size_t i = 0; is_new && i < requested; i++)
            is_new = sampler->columns[i].desc.pmid != desc.pmid;
        if (is_new)
            add_column(sampler, "", name, &desc);
    }
    buffer_free(&names);
}

static int compare_columns(const void *left, const void *right)
{
    const struct column *a = left, *b = right;

    if (a->desc.pmid != b->desc.pmid)
        return a->desc.pmid < b->desc.pmid ? -1 : 1;
    return strcmp(a->request, b->request);
}

void sampler_bind(struct sampler *sampler, bool has_context)
{
    const struct orders *orders = &sampler->outlet->orders;

    drop_columns(sampler);
    if (!has_context)
        return;
    for (size_t i = 0; i < orders->metric_count; i++)
        bind_request(sampler, orders->metrics[i]);
    if (orders->fixed.every_metric && !sampler->outlet->status.live)
        bind_the_rest(sampler);
    if (sampler->column_count > 0)
        qsort(sampler->columns, sampler->column_count, sizeof *sampler->columns, compare_columns);
    for (size_t i = 0; i < sampler->column_count; i++)
        if (i == 0 || sampler->columns[i].desc.pmid != sampler->columns[i - 1].desc.pmid)
            buffer_add(&sampler->pmids, &sampler->columns[i].desc.pmid, sizeof(pmID));
}

const pmID *sampler_metrics(const struct sampler *sampler, size_t *count)
{
    *count = sampler->pmids.length / sizeof(pmID);
    return (const pmID *)sampler->pmids.data;
}

bool sampler_has_derived(const struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->column_count; i++)
        if (pmid_is_derived(sampler->columns[i].desc.pmid))
            return true;
    return false;
}

static int compare_tracks(const void *left, const void *right)
{
    const struct series *a = left, *b = right;
    int order = strcmp(a->metric, b->metric);

    if (order == 0)
        order = strcmp(a->request, b->request);
    return order ? order : strcmp(a->instance ? a->instance : "", b->instance ? b->instance : "");
}

static const char *keep(struct sampler *sampler, const char *string)
{
    return string ? hub_keep(sampler->outlet->hub, must_strdup(string)) : NULL;
}

static struct track *track_of(struct sampler *sampler, const struct column *column,
                              const char *instance)
{
    struct series key = {
        .request = column->request, .metric = column->metric, .instance = instance};
    struct track *const *found = tfind(&key, &sampler->tracks, compare_tracks);
    struct hub *hub = sampler->outlet->hub;

    if (found)
        return *found;
    struct track *track = hub_keep(hub, must_calloc(1, sizeof *track));
    track->series = (struct series){
        .id = hub_new_series_id(hub),
        .host = sampler->outlet->host,
        .request = keep(sampler, column->request),
        .metric = keep(sampler, column->metric),
        .instance = keep(sampler, instance),
        .units = column->plain.units,
        .units_text = memcpy(track->units_text, column->plain.text, UNITS_TEXT_SIZE),
        .is_rate = column->plain.is_rate,
        .is_utilisation = column->plain.is_utilisation,
    };
    tsearch(track, &sampler->tracks, compare_tracks);
    return track;
}

static struct track *track_of_instance(struct sampler *sampler, const struct column *column,
                                       int number)
{
    const struct outlet *outlet = sampler->outlet;
    struct buffer printable = {0};
    struct track *track = NULL;
    char *name;

    if (column->desc.indom == PM_INDOM_NULL)
        return track_of(sampler, column, NULL);
    hub_set_waiting(outlet->hub, outlet->host, outlet->status.live);
    if ((outlet->status.live ? pmNameInDom : pmNameInDomArchive)(column->desc.indom, number,
                                                                 &name) < 0)
        name = must_format("%d", number);
    hub_set_waiting(outlet->hub, outlet->host, false);
    buffer_add_printable(&printable, text_of(name));
    if (metric_request_wants(column->request, name))
        track = track_of(sampler, column, buffer_string(&printable));
    buffer_free(&printable);
    free(name);
    return track;
}

static int compare_instances(const void *left, const void *right)
{
    const struct instance *a = left, *b = right;

    return (a->number > b->number) - (a->number < b->number);
}

static struct track *find_track(struct sampler *sampler, struct column *column, int number)
{
    struct instance *const *found =
        tfind(&(struct instance){.number = number}, &column->instances, compare_instances);

    if (found)
        return (*found)->track;
    struct instance *instance = must_calloc(1, sizeof *instance);
    *instance = (struct instance){number, track_of_instance(sampler, column, number)};
    tsearch(instance, &column->instances, compare_instances);
    return instance->track;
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
static bool make_number(const struct column *column, struct track *track, long double number,
                        struct sample *sample)
{
    long double change = number - track->previous;
    bool is_whole = column->desc.type < PM_TYPE_FLOAT && column->plain.scale >= 1;

    track->previous = number;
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

static void take_value(struct sampler *sampler, struct column *column, int format,
                       const pmValue *value, struct stamp now)
{
    struct track *track = find_track(sampler, column, value->inst);
    long double number = 0;

    if (!track || (track->stretch == sampler->stretch && track->previous_time == now.time))
        return;
    struct sample sample = {.series = &track->series, .time = now.time, .clock = now.tag};
    if (track->stretch == sampler->stretch)
        sample.interval = max_i64(0, wrapping_sub(now.time, track->previous_time));
    else if (column->starts_at_zero && column->stretch == sampler->stretch) {
        sample.interval = max_i64(0, wrapping_sub(now.time, column->fetched));
        track->previous = 0;
    }
    track->stretch = sampler->stretch;
    track->previous_time = now.time;

    if (column->desc.type == PM_TYPE_STRING && format != PM_VAL_INSITU) {
        const pmValueBlock *block = value->value.pval;
        sample.value = NAN;
        sample.exact = (struct field){
            .type = FIELD_STRING,
            .string = {block->vbuf, strnlen(block->vbuf, block->vlen - PM_VAL_HDR_SIZE)}};
    } else if (!type_is_number(column->desc.type) ||
               !extract_number(format, value, column->desc.type, &number)) {
        track->stretch = 0;
        return;
    } else if (!make_number(column, track, number, &sample)) {
        return;
    }
    outlet_put_sample(sampler->outlet, &sample);
}

void sampler_take(struct sampler *sampler, const pmValueSet *values, struct stamp now)
{
    size_t low = 0, high = sampler->column_count;

    if (values->numval < 0)
        return;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (sampler->columns[middle].desc.pmid < values->pmid)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < sampler->column_count && sampler->columns[low].desc.pmid == values->pmid; low++) {
        struct column *column = &sampler->columns[low];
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
