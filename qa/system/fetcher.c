/*
 * A client that does as it is told, so that a test decides when each fetch happens.
 *
 *   fetcher HOST METRIC [INSTANCE]
 *
 * Each line of standard input is answered by lines that end with one holding "ok" or "error:".
 *
 *   fetch        every waiting event, as "TYPE NAME FIELDS", or "loss COUNT CAUSE"
 *   store TEXT   into the metric
 *   request NAME another instance, which is fetched too and not shown
 *   list         the names of the instances
 *   name NUMBER  the name of one
 *   number       that of INSTANCE
 */
#include "metrics/batch/batch.h"
#include "metrics/event/json.h"

static pmDesc metric;
static int instance = (int)PM_IN_NULL;

static void print_event(const struct event *event)
{
    const struct event_head *head = &event->head;
    struct buffer json = {0};

    json_add_fields(&json, event->fields);
    if (head->type == EVENT_LOSS)
        printf("loss %lld %s\n", (long long)head->count, loss_cause_name(head->cause));
    else
        printf("%s %.*s %s\n", head->type == EVENT_SPAN ? span_state_name(head->state) : "point",
               TEXT_ARGS(event->name), buffer_string(&json));
    buffer_free(&json);
}

/* 1 if more is waiting. */
static int print_batch(const pmValueBlock *value)
{
    struct batch_reader *reader = batch_reader_new();
    struct batch_header header;
    struct event event;
    struct error error;
    int status = batch_open(reader, value, &header, &error) ? 1 : -1;

    while (status == 1 && (status = batch_read(reader, &event, &error)) == 1)
        print_event(&event);
    batch_reader_free(reader);
    return status < 0 ? PM_ERR_CONV : header.more;
}

static int fetch(void)
{
    for (int status = 1;;) {
        pmResult *result;
        if (status != 1 || (status = pmFetch(1, &metric.pmid, &result)) < 0)
            return status;
        const pmValueSet *set = result->vset[0];
        status = set->numval > 0    ? print_batch(set->vlist[0].value.pval)
                 : set->numval == 0 ? PM_ERR_VALUE
                                    : set->numval;
        pmFreeResult(result);
    }
}

static int store(const char *text)
{
    pmValueBlock *block = must_calloc(1, sizeof *block + strlen(text));
    pmValueSet set = {metric.pmid, 1, PM_VAL_DPTR, {{.inst = instance, .value.pval = block}}};

    block->vtype = PM_TYPE_STRING;
    block->vlen = PM_VAL_HDR_SIZE + strlen(text) + 1;
    memcpy((char *)block + PM_VAL_HDR_SIZE, text, strlen(text));
    int status = pmStore(&(pmResult){.numpmid = 1, .vset = {&set}});
    free(block);
    return status;
}

static int request(const char *name)
{
    int number = pmLookupInDom(metric.indom, name);

    return number < 0 ? number : pmAddProfile(metric.indom, 1, &number);
}

static int list(void)
{
    int *numbers;
    char **names;
    int count = pmGetInDom(metric.indom, &numbers, &names);

    for (int i = 0; i < count; i++)
        puts(names[i]);
    if (count > 0) {
        free(numbers);
        free(names);
    }
    return count;
}

static int print_name(const char *number)
{
    char *name;
    int status = pmNameInDom(metric.indom, (int)strtol(number, NULL, 10), &name);

    if (status >= 0) {
        puts(name);
        free(name);
    }
    return status;
}

static int obey(const char *line)
{
    if (strcmp(line, "fetch") == 0)
        return fetch();
    if (strncmp(line, "store ", 6) == 0)
        return store(line + 6);
    if (strncmp(line, "request ", 8) == 0)
        return request(line + 8);
    if (strcmp(line, "list") == 0)
        return list();
    if (strncmp(line, "name ", 5) == 0)
        return print_name(line + 5);
    return strcmp(line, "number") == 0 ? printf("%d\n", instance) : PM_ERR_NYI;
}

static int prepare(const char *host, const char *name, const char *instance_name)
{
    pmID pmid;
    int status;

    if ((status = pmNewContext(PM_CONTEXT_HOST, host)) < 0 ||
        (status = pmLookupName(1, &name, &pmid)) < 0 ||
        (status = pmLookupDesc(pmid, &metric)) < 0 || !instance_name ||
        (status = instance = pmLookupInDom(metric.indom, instance_name)) < 0)
        return status;
    pmDelProfile(metric.indom, 0, NULL);
    return pmAddProfile(metric.indom, 1, &instance);
}

static void print_refusal(void)
{
    const char *name = "weave.agent.refusal";
    pmResult *result;
    pmID pmid;

    if (pmLookupName(1, &name, &pmid) < 0 || pmFetch(1, &pmid, &result) < 0)
        return;
    if (result->vset[0]->numval > 0)
        printf(": %s", (const char *)result->vset[0]->vlist[0].value.pval + PM_VAL_HDR_SIZE);
    pmFreeResult(result);
}

static void conclude(int status)
{
    if (status < 0) {
        printf("error: %s", pmErrStr(status));
        print_refusal();
    }
    puts(status < 0 ? "" : "ok");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    char line[8192];
    int status = argc < 3 ? PM_ERR_TOOSMALL : prepare(argv[1], argv[2], argv[3]);

    if (status < 0) {
        conclude(status);
        return EXIT_FAILURE;
    }
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        conclude(obey(line));
    }
    return EXIT_SUCCESS;
}
