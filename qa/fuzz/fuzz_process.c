/* A recorder's request, and a line of /proc/PID/stat, in which a program chooses its own name. */
#include "metrics/util/procfs.h"
#include "pmda/source/process/request.h"
#include "qa/fuzz/fuzz.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_dup((struct text){(const char *)data, size});
    char *pattern = must_format(JOB_PREFIX "%s", text);
    char *line = must_format("7 (%.15s) S 42 1 1 0", text);
    struct job_request request;
    struct proc_stat stat;
    struct error error;

    if (job_request_parse(pattern, 7, &request, &error) &&
        (request.pid != 7 || (request.kind == JOB_START && !request.id)))
        abort();
    if (!proc_parse_stat(line, &stat) || stat.state != 'S' || stat.parent != 42 ||
        strncmp(stat.name, text, COMM_LENGTH) != 0)
        abort();
    proc_parse_stat(text, &stat);
    free(line);
    free(pattern);
    free(text);
    return 0;
}
