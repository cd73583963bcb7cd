#include "client/base/pcp.h"

#include "metrics/util/format.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

struct pcp_error_text pcp_error_text(int code)
{
    struct pcp_error_text result;

    pmErrStr_r(code, result.text, sizeof result.text);
    return result;
}

int64_t nanoseconds_of(struct timespec time)
{
    const int64_t limit = INT64_MAX / SECOND - 5;

    return max_i64(-limit, min_i64(time.tv_sec, limit)) * SECOND + (int32_t)time.tv_nsec;
}

struct timespec timespec_of(int64_t time)
{
    int64_t rest = time % SECOND;

    return (struct timespec){time / SECOND - (rest < 0), rest < 0 ? rest + SECOND : rest};
}

void sleep_for(int64_t duration)
{
    struct timespec time = timespec_of(duration);

    nanosleep(&time, NULL);
}

enum {
    DERIVED_DOMAIN = 511,
    LOGGED_DERIVED_CLUSTER = 2048
};

bool pmid_is_derived(pmID pmid)
{
    return pmID_domain(pmid) == DERIVED_DOMAIN && !(pmID_cluster(pmid) & LOGGED_DERIVED_CLUSTER);
}

static pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER;

void pcp_lock_names(void)
{
    pthread_mutex_lock(&names_lock);
}

int pcp_unlock_names(int result)
{
    pthread_mutex_unlock(&names_lock);
    return result;
}

pmID pcp_lookup(const char *name)
{
    pmID pmid;

    return pmLookupName(1, &name, &pmid) == 1 ? pmid : PM_ID_NULL;
}

static int fetch_one(const char *name, int type, pmAtomValue *value)
{
    pcp_result *result;
    pmDesc desc;
    pmID pmid;
    int code;

    if ((code = pmLookupName(1, &name, &pmid)) < 0 || (code = pmLookupDesc(pmid, &desc)) < 0 ||
        (code = pmFetchHighRes(1, &pmid, &result)) < 0)
        return code;
    const pmValueSet *values = result->vset[0];
    if (values->numval > 0)
        code = pmExtractValue(values->valfmt, values->vlist, desc.type, value, type);
    else
        code = values->numval < 0 ? values->numval : PM_ERR_VALUE;
    pcp_free_result(result);
    return code;
}

int pcp_fetch_integer(const char *name, int64_t *value)
{
    pmAtomValue atom = {0};
    int code = fetch_one(name, PM_TYPE_64, &atom);

    *value = atom.ll;
    return code;
}

char *pcp_fetch_string(const char *name)
{
    pmAtomValue atom = {0};

    return fetch_one(name, PM_TYPE_STRING, &atom) < 0 ? NULL : atom.cp;
}

char *pcp_fetch_zone(void)
{
    char *zone = pcp_fetch_string("pmcd.zoneinfo");

    if (zone && *zone)
        return zone;
    free(zone);
    zone = pcp_fetch_string("pmcd.timezone");
    return zone ? zone : must_strdup("");
}

int pcp_store_u32(const char *name, uint32_t value)
{
    pmValueSet values = {.numval = 1, .valfmt = PM_VAL_INSITU};
    pcp_result result = {.numpmid = 1, .vset = {&values}};
    int code = pmLookupName(1, &name, &values.pmid);

    values.vlist[0] = (pmValue){.inst = PM_IN_NULL, .value.lval = (int)value};
    return code < 0 ? code : pmStoreHighRes(&result);
}

int pcp_store_string(const char *name, const char *value)
{
    size_t size = PM_VAL_HDR_SIZE + strlen(value) + 1;
    pmValueBlock *block = must_calloc(1, size + sizeof *block);
    pmValueSet values = {pcp_lookup(name), 1, PM_VAL_SPTR, {{PM_IN_NULL, {.pval = block}}}};

    block->vtype = PM_TYPE_STRING;
    block->vlen = size;
    memcpy((char *)block + PM_VAL_HDR_SIZE, value, strlen(value));
    int code = pmStoreHighRes(&(pcp_result){.numpmid = 1, .vset = {&values}});
    free(block);
    return code;
}

int pcp_await_drain(int64_t timeout)
{
    int64_t deadline = clock_read(CLOCK_MONOTONIC) + timeout, now, drained;
    int code = pcp_fetch_integer("weave.clock.now", &now);

    while (code >= 0) {
        code = pcp_fetch_integer("weave.agent.drained", &drained);
        if (code >= 0 && drained >= now)
            return 0;
        if (code >= 0 || code == PM_ERR_VALUE)
            code = clock_read(CLOCK_MONOTONIC) < deadline ? 0 : -ETIME;
        sleep_for(MILLISECOND);
    }
    return code;
}

bool pcp_integer_value(const pmValueSet *values, int64_t *value)
{
    if (values->numval < 1)
        return false;
    if (values->valfmt == PM_VAL_INSITU)
        *value = (uint32_t)values->vlist[0].value.lval;
    else if (values->vlist[0].value.pval->vlen == PM_VAL_HDR_SIZE + sizeof *value)
        memcpy(value, (const char *)values->vlist[0].value.pval + PM_VAL_HDR_SIZE, sizeof *value);
    else
        return false;
    return true;
}

/* PCP's messages repeat the text and point into it; the cause follows the pointer. */
static const char *cause_in(char *message)
{
    char *cause = strstr(message, "^ -- ");

    cause = cause ? cause + strlen("^ -- ") : message;
    cause[strcspn(cause, "\n")] = '\0';
    return cause;
}

bool pcp_parse_interval(const char *text, int64_t *interval, struct error *error)
{
    struct timespec parsed;
    char *message;

    if (*text != '-' && parse_duration(text, interval))
        return true;
    if (pmParseHighResInterval(text, &parsed, &message) >= 0) {
        *interval = nanoseconds_of(parsed);
        return true;
    }
    error_set(error, "'%s' is not an interval such as 0.5 or 2min: %s", text, cause_in(message));
    free(message);
    return false;
}

/* Offsets count from either end of the window, and PCP takes up to four digits after an @ for a
 * year. */
static bool is_left_to_pcp(const char *text)
{
    size_t digits = *text == '@' ? strspn(text + 1, "0123456789") : 0;

    return *text == '+' || *text == '-' || (digits && digits <= 4 && !text[1 + digits]);
}

/* Sets `*time` and returns NULL; or returns what PCP is to parse, for the caller to free. */
static char *read_or_spell_out(const char *text, struct time_range range, int64_t *time)
{
    int64_t length;

    if (!text || (!is_left_to_pcp(text) && parse_time(text, range.start, range, time)))
        return NULL;
    if (!parse_duration(text, &length))
        return must_strdup(text);
    return must_format("%s%lld.%09lld", *text == '-' ? "-" : "", llabs(length) / SECOND,
                       llabs(length) % SECOND);
}

bool pcp_parse_window(const char *start, const char *finish, int64_t *first, int64_t *last,
                      struct error *error)
{
    /* On a live host, a time that has passed today is meant to be in the past. */
    char *from = read_or_spell_out(
        start, (struct time_range){time_clamp(*first), *last == INT64_MAX ? *first : *last}, first);
    char *to = read_or_spell_out(finish, (struct time_range){time_clamp(*first), *last}, last),
         *message;
    struct timespec begin = timespec_of(*first), end = timespec_of(*last), window[2], origin;

    if (*last == INT64_MAX)
        end = (struct timespec){PM_MAX_TIME_T, 0};
    bool ok = pmParseHighResTimeWindow(from, to, NULL, NULL, &begin, &end, &window[0], &window[1],
                                       &origin, &message) >= 0;
    if (ok) {
        *first = nanoseconds_of(window[0]);
        *last = nanoseconds_of(window[1]);
    } else {
        error_set(error, "bad time window%s%s%s%s: %s", start ? " -S " : "", start ? start : "",
                  finish ? " -T " : "", finish ? finish : "", cause_in(message));
        free(message);
    }
    free(from);
    free(to);
    return ok;
}
