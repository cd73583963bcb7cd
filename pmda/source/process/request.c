#include "pmda/source/process/request.h"

#include <stdio.h>
#include <stdlib.h>

static bool take_word(const char **rest, const char *word)
{
    size_t length = strcspn(*rest, " ");

    if (!text_equal((struct text){*rest, length}, text_of(word)))
        return false;
    *rest += length;
    return true;
}

static bool take_number(const char **rest, int base, void *number)
{
    char *end;

    *(uint64_t *)number = strtoull(*rest, &end, base);
    return end != *rest && (*rest = end, *end == ' ' || !*end);
}

static bool parse_start(const char *rest, struct job_request *request)
{
    int64_t subreaper;

    if (strlen(rest) < 1 + 2 * TRACE_ID_SIZE ||
        !text_decode_hex((struct text){rest + 1, 2 * (size_t)TRACE_ID_SIZE}, request->trace,
                         TRACE_ID_SIZE))
        return false;
    rest += 1 + 2 * TRACE_ID_SIZE;
    if (!take_number(&rest, 16, &request->id) || !take_number(&rest, 16, &request->parent) ||
        !take_number(&rest, 10, &subreaper) || !*rest || !request->id)
        return false;
    request->kind = JOB_START;
    request->subreaper = (int32_t)subreaper;
    snprintf(request->name, sizeof request->name, "%s", rest + 1);
    return true;
}

static bool parse_exit(const char *rest, struct job_request *request)
{
    int64_t status;

    request->kind = JOB_EXIT;
    if (!take_number(&rest, 10, &status))
        return false;
    request->wait_status = (int)status;
    return take_number(&rest, 10, &request->time) && take_number(&rest, 10, &request->cpu) &&
           take_number(&rest, 10, &request->max_rss) &&
           take_number(&rest, 10, &request->major_faults) && !*rest;
}

bool job_request_parse(const char *pattern, int32_t pid, struct job_request *request,
                       struct error *error)
{
    const char *rest = pattern + strlen(JOB_PREFIX);

    *request = (struct job_request){.kind = JOB_ATTACH, .pid = pid};
    request->is_again = strcmp(rest, "tree again") == 0;
    if (request->is_again && pid > 0)
        return true;
    if (pid > 0 &&
        (take_word(&rest, "tree")    ? !*rest
         : take_word(&rest, "start") ? parse_start(rest, request)
                                     : take_word(&rest, "exit") && parse_exit(rest, request)))
        return true;
    return error_set(error, "expected " JOB_PREFIX "tree, with a process id");
}
