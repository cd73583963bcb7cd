/*
 * night_archives DIR NIGHTS: writes DIR/NNN/{etl,db1,db2}, a made-up import that starts at 02:00
 * UTC on each night from 2026-11-01, the same every time. A night takes about 10 s. The extract
 * varies by up to a second. On night 17 db2 waits 20 s for a lock, and on night 23 psql fails on
 * db1.
 */
#include "client/import/recorder.h"
#include "metrics/event/json.h"
#include "metrics/util/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define FIRST_NIGHT (INT64_C(1793498400) * SECOND)
#define DAY (SECOND * 24 * 3600)

enum {
    ETL,
    DB1,
    DB2,
    HOST_COUNT,
    SLOW_NIGHT = 17,
    FAILED_NIGHT = 23,
    ROWS = 200, /* quick commands, so that an archive takes some reading */
};

struct night {
    int number;
    struct recorder *hosts[HOST_COUNT];
    struct error error;
    bool is_well;
};

/* Times are in ms from the night's start. A step without an id is a log line. */
struct step {
    int host, id, parent, start, end;
    const char *name, *fields;
    int status;
};

static void add(struct night *night, struct step step)
{
    bool is_wait = !strncmp(step.name, "wait:", 5);
    struct buffer fields = {0};
    struct event event = {
        .head = {.time = FIRST_NIGHT + (night->number - 1) * DAY + step.start * MILLISECOND,
                 .clock = {.bound = MICROSECOND, .quality = CLOCK_LOCKED},
                 .source = SOURCE_LOG},
        .name = text_of(step.name)};
    struct event_head *head = &event.head;

    if (step.id) {
        uint64_t trace = (night->number + 1) * UINT64_C(0x9e3779b97f4a7c15);
        memcpy(head->trace, &trace, sizeof trace);
        head->type = EVENT_SPAN;
        head->source = is_wait ? SOURCE_PROCESS : SOURCE_SHELL;
        head->duration = (step.end - step.start) * MILLISECOND;
        head->id = (uint64_t)night->number << 16 | step.id;
        head->parent = step.parent ? (uint64_t)night->number << 16 | step.parent : 0;
        head->pid = 1000 + (is_wait ? step.parent : step.id);
        head->tid = is_wait ? head->pid : 0;
        head->status = step.status;
        head->has_status = !is_wait;
    }
    json_to_fields(text_of(step.fields), &fields);
    event.fields = buffer_text(&fields);
    night->is_well = night->is_well && recorder_add(night->hosts[step.host], &event, &night->error);
    buffer_free(&fields);
}

#define STEP(...) add(night, (struct step){.host = __VA_ARGS__})
#define LINE(file, line, command, more) \
    "{\"file\":\"" file "\",\"line\":" #line ",\"command\":\"" command "\"" more "}"
#define BUSY ",\"runnable_ns\":0,\"cpu_ns\":4000000000"

/* Returns when it ends. */
static int add_load(struct night *night, int host, int start, int status)
{
    int ssh = 10 * host, locked = start + (host == DB2 && night->number == SLOW_NIGHT ? 20000 : 0);
    int end = locked + (status ? 1000 : 4000);

    if (locked > start) {
        STEP(host, 0, 0, start + 5000, 0, "postgres",
             "{\"level\":\"WARN\",\"message\":\"the backup is late\"}");
        STEP(host, 0, 0, start + 6000, 0, "postgres",
             "{\"level\":\"info\",\"message\":\"routine\"}");
        STEP(host, ssh + 4, ssh + 2, start, locked, "wait:lock",
             "{\"object\":\"/srv/table.lock\",\"holder\":\"pg_dump\",\"holder_pid\":812}");
    }
    STEP(host, ssh + 2, ssh + 1, start, locked, "flock", LINE("load.sh", 14, "flock 9", ""));
    STEP(host, ssh + 3, ssh + 1, locked, end, "psql", LINE("load.sh", 15, "psql", BUSY), status);
    STEP(host, ssh + 1, ssh, start, end, "load.sh", "{\"kind\":\"script\"}", status);
    STEP(ETL, ssh, 1, start, end, "ssh", LINE("import.sh", 8, "ssh $host load.sh", ""), status);
    return end;
}

static void add_import(struct night *night)
{
    int status = night->number == FAILED_NIGHT ? 3 : 0, time = 1500 + night->number * 379 % 1000;

    STEP(ETL, 2, 1, 0, time, "awk", LINE("import.sh", 3, "awk -f extract.awk", BUSY));
    for (int row = 0; row < ROWS; row++)
        STEP(ETL, 100 + row, 1, time, time, "[", LINE("import.sh", 5, "[ -s $part ]", ""), row % 2);
    time = add_load(night, DB1, time, status);
    if (!status)
        time = add_load(night, DB2, time, 0);
    STEP(ETL, 1, 0, 0, time, "import.sh", "{\"kind\":\"script\"}", status);
}

int main(int argc, char **argv)
{
    static const char *const names[HOST_COUNT] = {"etl", "db1", "db2"};
    struct night night = {.error = {"usage: night_archives DIR NIGHTS"}, .is_well = argc == 3};

    while (night.is_well && ++night.number <= strtol(argv[2], NULL, 10)) {
        mkdir(argv[1], 0700);
        mkdir(format_short("%s/%03d", argv[1], night.number).text, 0700);
        for (int i = 0; i < HOST_COUNT && night.is_well; i++)
            night.is_well =
                (night.hosts[i] = recorder_open(
                     format_short("%s/%03d/%s", argv[1], night.number, names[i]).text, names[i],
                     FIRST_NIGHT + (night.number - 1) * DAY, BATCH_PACKED, &night.error));
        add_import(&night);
        for (int i = 0; i < HOST_COUNT; i++)
            night.is_well = night.is_well && recorder_commit(night.hosts[i], &night.error);
    }
    if (!night.is_well)
        fprintf(stderr, "%s\n", night.error.message);
    return !night.is_well;
}
