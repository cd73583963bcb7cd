/* pmweave query: SQL over events, samples and runs. */
#include "client/cmd/command.h"

#include "client/query/query.h"

static int run(const struct invocation *invocation)
{
    bool json = option_given(invocation, "json"), csv = option_given(invocation, "csv");
    struct query_options options = {
        .sql = invocation->operands.items[0],
        .format = json  ? RESULTS_JSON
                  : csv ? RESULTS_CSV
                        : RESULTS_TABLE,
        .sources = invocation->sources,
        .memory = invocation->memory,
        .chosen = &invocation->chosen,
    };

    if (invocation->operands.count != 1)
        return command_misuse("give one statement of SQL, in quotes");
    if (json && csv)
        return command_misuse("give --json or --csv, not both");
    options.sources.metrics = option_values(invocation, "metric");
    setlocale(LC_CTYPE, "C.UTF-8"); /* for the widths of characters */
    return query_answer(&options);
}

static const struct command query_command = {
    .name = "query",
    .summary = "ask a question in SQL",
    .usage = "[sources] [--json | --csv] SQL",
    .description =
        "Runs one SELECT, in SQLite's dialect, over the tables spans, points, samples,\n"
        "losses and runs. Columns are named as the keys of 'dump --json' and 'runs --json';\n"
        "spans also have self_ns. percentile(X, P) takes P from 0 to 100. A live host\n"
        "gives its recent history. For example:\n"
        "\n"
        "  SELECT name, count(*), percentile(duration_ns, 99) FROM spans GROUP BY name",
    .takes = TAKES_SOURCES | TAKES_RUN | TAKES_MEMORY,
    .options =
        (const struct command_option[]){
            {"json", 0, NULL, "print one JSON object a row"},
            {"csv", 0, NULL, "print CSV, with a line of headings"},
            {"metric", 'm', "METRIC", "sample just these metrics, which may be derived"},
            {0},
        },
    .takes_operands = true,
    .run = run,
};
COMMAND_REGISTER(query_command);
