/*
 * libpcp as pmweave uses it: times in nanoseconds, and the same names in PCP 6 and 7.
 * The functions act on the calling thread's current context, and return PCP's error codes.
 */
#pragma once

#include "metrics/util/text.h"

#include <pcp/pmapi.h>

#ifdef PMAPI_VERSION_4
typedef pmResult pcp_result;
#define pcp_free_result pmFreeResult
#else
typedef pmHighResResult pcp_result;
#define pcp_free_result pmFreeHighResResult
#endif

/* A value in a struct, since pmErrStr() is not for threads: use PCP_ERROR(code). */
struct pcp_error_text {
    char text[PM_MAXERRMSGLEN];
};
struct pcp_error_text pcp_error_text(int code);
#define PCP_ERROR(code) (pcp_error_text(code).text)

/* Times beyond the year 2262 are cut. */
int64_t nanoseconds_of(struct timespec time);
struct timespec timespec_of(int64_t time);
void sleep_for(int64_t duration);

/* PM_ID_NULL if there is no such metric. */
pmID pcp_lookup(const char *name);
bool pmid_is_derived(pmID pmid);

/*
 * libpcp takes its two locks for names and for derived metrics in one order to walk or name the
 * metrics, and in the other to bind a derived one. Threads that did both at once would deadlock, so
 * every such call is made as PCP_ALONE(call).
 */
#define PCP_ALONE(call) (pcp_lock_names(), pcp_unlock_names(call))
void pcp_lock_names(void);
int pcp_unlock_names(int result);

/* The first value of a metric without instances. */
int pcp_fetch_integer(const char *name, int64_t *value);
/* For the caller to free; NULL if there is none. */
char *pcp_fetch_string(const char *name);
/* A live host's value for TZ, or "", for the caller to free. */
char *pcp_fetch_zone(void);
int pcp_store_u32(const char *name, uint32_t value);
int pcp_store_string(const char *name, const char *value);

/* Waits until the weave agent has read its sources up to the present; else gives -ETIME. */
int pcp_await_drain(int64_t timeout);

/* The first value in `values`, which are unsigned 32-bit or any 64-bit integers. */
bool pcp_integer_value(const pmValueSet *values, int64_t *value);

/* These take what PCPIntro(1) describes, and what parse_duration() and parse_time() do. */
bool pcp_parse_interval(const char *text, int64_t *interval, struct error *error);
/* `start` and `finish` may be NULL. `*first` and `*last` come in as the source's range. */
bool pcp_parse_window(const char *start, const char *finish, int64_t *first, int64_t *last,
                      struct error *error);
