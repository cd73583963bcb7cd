/*
 * log_load HOST METRIC REGEX_FILTER EVERY FILE LINES
 *
 * Appends that many numbered 100-byte lines to FILE in one second, while it fetches METRIC every 10
 * ms through the filter, which must keep one line in EVERY. Every hundredth line says "timed out".
 * It finds lines by searching the fetched bytes, so it treats every agent alike. It prints:
 *
 *   LOST  SECONDS_WRITING  SECONDS_TO_LAST_LINE  MEDIAN_LATENCY_MS  WORST_LATENCY_MS  BYTES_FETCHED
 *
 * pmdalogger reads a file only when the second of its last change is a new one. To spare it,
 * writing starts as a second does, and the file is touched afterwards.
 */
#include "client/base/pcp.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NUMBER_MARK "request "
#define USUAL_LINE \
    "2025-01-15T12:00:00.000000Z INFO  " NUMBER_MARK \
    "000000000 to /api/v2/orders was served in good time.     \n"
#define RARE_LINE \
    "2025-01-15T12:00:00.000000Z ERROR " NUMBER_MARK \
    "000000000 to /api/v2/orders timed out in the queue.      \n"
#define POLL_INTERVAL (10 * MILLISECOND)
#define TIMEOUT (3 * SECOND)

enum {
    LINE_SIZE = 100,
    GROUP = 100, /* lines, of which the last is rare */
    GROUPS_A_WRITE_MAX = 50,
    NUMBER_DIGITS = 9
};

_Static_assert(sizeof USUAL_LINE == LINE_SIZE + 1 && sizeof RARE_LINE == LINE_SIZE + 1, "size");

struct load {
    int file;
    int64_t groups, every, started;
    _Atomic int64_t *written_at; /* for each group */
    _Atomic int64_t finished;

    int64_t next, received, last_arrival, bytes;
    int64_t *latencies; /* of the rare lines */
    size_t latency_count;
};

static int64_t now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static void number_group(char *lines, int64_t group)
{
    size_t at = (size_t)(strstr(USUAL_LINE, NUMBER_MARK) - USUAL_LINE) + strlen(NUMBER_MARK);
    char digits[32];
    snprintf(digits, sizeof digits, "%0*lld", NUMBER_DIGITS - 2, (long long)group);
    for (int line = 0; line < GROUP; line++, at += LINE_SIZE) {
        memcpy(lines + at, digits, NUMBER_DIGITS - 2);
        lines[at + NUMBER_DIGITS - 2] = (char)('0' + line / 10);
        lines[at + NUMBER_DIGITS - 1] = (char)('0' + line % 10);
    }
}

static void *write_lines(void *context)
{
    static char block[GROUPS_A_WRITE_MAX * GROUP * LINE_SIZE];
    struct load *load = context;
    for (int line = 0; line < GROUPS_A_WRITE_MAX * GROUP; line++)
        memcpy(block + line * LINE_SIZE, line % GROUP == GROUP - 1 ? RARE_LINE : USUAL_LINE,
               LINE_SIZE);
    for (int64_t group = 0; group < load->groups;) {
        int64_t time = now(), count = 0;
        int64_t due = min_i64(load->groups, (time - load->started) * load->groups / SECOND);
        for (; group < due && count < GROUPS_A_WRITE_MAX; group++, count++) {
            number_group(block + count * GROUP * LINE_SIZE, group);
            load->written_at[group] = time;
        }
        if (write(load->file, block, (size_t)count * GROUP * LINE_SIZE) !=
            count * GROUP * LINE_SIZE)
            err(1, "write");
        if (group >= due)
            sleep_for(MILLISECOND);
    }
    load->finished = now();
    return NULL;
}

static void take_lines(struct load *load, const pmValueBlock *value)
{
    const char *at = value->vbuf, *end = (const char *)value + value->vlen;
    int64_t time = now();
    load->bytes += value->vlen;
    while ((at = memmem(at, (size_t)(end - at), NUMBER_MARK, strlen(NUMBER_MARK)))) {
        at += strlen(NUMBER_MARK);
        int64_t number = end - at > NUMBER_DIGITS ? strtoll(at, NULL, 10) : -1;
        if (number < load->next || number >= load->groups * GROUP || (number + 1) % load->every)
            continue; /* a repeated or damaged line must not make up for a lost one */
        load->next = number + 1;
        load->received++;
        load->last_arrival = time;
        if (number % GROUP == GROUP - 1)
            load->latencies[load->latency_count++] = time - load->written_at[number / GROUP];
    }
}

/* False if the agent is gone or has refused. */
static bool fetch(struct load *load, pmID metric)
{
    pcp_result *result;
    if (pmFetchHighRes(1, &metric, &result) < 0)
        return false;
    int count = result->vset[0]->numval;
    if (count > 0)
        take_lines(load, result->vset[0]->vlist[0].value.pval);
    pcp_free_result(result);
    return count >= 0;
}

static pmID subscribe(const char *host, const char *name, const char *filter)
{
    if (pmNewContext(PM_CONTEXT_HOST, host) < 0)
        errx(1, "cannot connect to %s", host);
    pmID metric = pcp_lookup(name);
    pmValueSet values = {.pmid = metric, .numval = 1, .valfmt = PM_VAL_DPTR};
    pmValueBlock *block = must_calloc(1, sizeof *block + strlen(filter) + 1);
    block->vtype = PM_TYPE_STRING;
    block->vlen = PM_VAL_HDR_SIZE + strlen(filter) + 1;
    memcpy((char *)block + PM_VAL_HDR_SIZE, filter, strlen(filter));
    values.vlist[0] = (pmValue){.inst = PM_IN_NULL, .value.pval = block};
    int status = pmStore(&(pmResult){.numpmid = 1, .vset = {&values}});
    if (status < 0)
        errx(1, "%s: %s", name, PCP_ERROR(status));
    free(block);
    return metric;
}

static int ascending(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void report(struct load *load)
{
    size_t count = load->latency_count;
    qsort(load->latencies, count, sizeof *load->latencies, ascending);
    int64_t median = load->latencies[count / 2];
    printf("%lld %.3f %.3f %.1f %.1f %lld\n",
           (long long)(load->groups * GROUP / load->every - load->received),
           (double)(load->finished - load->started) / SECOND,
           (double)(load->last_arrival - load->started) / SECOND, (double)median / MILLISECOND,
           (double)load->latencies[count - (count > 0)] / MILLISECOND, (long long)load->bytes);
}

int main(int argc, char **argv)
{
    static struct load load;
    if (argc != 7)
        errx(2, "usage: log_load HOST METRIC FILTER EVERY FILE LINES");
    load.every = strtoll(argv[4], NULL, 10);
    load.groups = strtoll(argv[6], NULL, 10) / GROUP;
    load.written_at = must_calloc((size_t)load.groups, sizeof *load.written_at);
    load.latencies = must_calloc((size_t)load.groups, sizeof *load.latencies);
    if ((load.file = open(argv[5], O_WRONLY | O_APPEND)) < 0)
        err(1, "%s", argv[5]);
    pmID metric = subscribe(argv[1], argv[2], argv[3]);
    if (!fetch(&load, metric))
        errx(1, "cannot fetch %s", argv[2]);

    pthread_t writer;
    sleep_for(SECOND - clock_read(CLOCK_REALTIME) % SECOND + POLL_INTERVAL);
    load.last_arrival = load.started = now();
    if (pthread_create(&writer, NULL, write_lines, &load) != 0)
        errx(1, "cannot start the writer");
    for (int64_t due = load.started; load.next < load.groups * GROUP;) {
        due = max_i64(due + POLL_INTERVAL, now());
        sleep_for(max_i64(0, due - now()));
        if (load.finished)
            futimens(load.file, NULL);
        if (!fetch(&load, metric) || (load.finished && now() - load.last_arrival > TIMEOUT))
            break;
    }
    pthread_join(writer, NULL);
    report(&load);
    return 0;
}
