/*
 * kernel_peer TRACEFS INSTANCE count|print: empties an instance with tracefs_iterate_raw_events(),
 * and prints the number of events and the nanoseconds of CPU time that it took.
 */
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <tracefs.h>

static struct trace_seq text;

static int count_event(struct tep_event *event, struct tep_record *record, int cpu, void *count)
{
    (void)event, (void)record, (void)cpu;
    ++*(long *)count;
    return 0;
}

static int print_event(struct tep_event *event, struct tep_record *record, int cpu, void *count)
{
    trace_seq_reset(&text);
    tep_print_event(event->tep, &text, record, "%d %s %s", TEP_PRINT_PID, TEP_PRINT_NAME,
                    TEP_PRINT_INFO);
    return count_event(event, record, cpu, count);
}

static long long cpu_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv)
{
    static const char *const systems[] = {"syscalls", NULL};
    long count = 0;

    if (argc != 4)
        return 2;
    tep_set_loglevel(TEP_LOG_NONE);
    tracefs_set_tracing_dir(argv[1]);
    struct tep_handle *formats = tracefs_local_events_system(argv[1], systems);
    struct tracefs_instance *instance = tracefs_instance_alloc(argv[1], argv[2]);
    if (!formats || !instance)
        return 1;
    trace_seq_init(&text);
    long long start = cpu_time();
    if (tracefs_iterate_raw_events(formats, instance, NULL, 0,
                                   strcmp(argv[3], "print") == 0 ? print_event : count_event,
                                   &count) < 0)
        return 1;
    printf("%ld %lld\n", count, cpu_time() - start);
    return 0;
}
