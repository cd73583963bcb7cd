#include "client/query/event_tables.h"
#include "client/query/results.h"
#include "client/query/statement.h"
#include "qa/unit/unit.h"

enum {
    EVENTS = 200
};

static const char *const hosts[] = {"web", "db", "5"};

static unsigned draw(unsigned *seed, unsigned limit)
{
    return (unsigned)rand_r(seed) / 7 % limit;
}

#define DRAW(seed, choices) ((choices)[draw(seed, COUNT_OF(choices))])

static void add_events(struct event_tables *tables, bool has_early_spans)
{
    static const char *const names[] = {"a", "A", "ab", "b", "007", "7", "", "é"};
    unsigned seed = 1;

    for (uint64_t id = 1; id <= EVENTS; id++) {
        struct event event = {.name = text_of(DRAW(&seed, names))};
        struct event_head *head = &event.head;
        size_t host = draw(&seed, COUNT_OF(hosts));
        head->type = draw(&seed, 4) ? EVENT_SPAN : EVENT_POINT;
        head->time = (int64_t)draw(&seed, 60) - 10;
        head->parent = draw(&seed, id);
        head->pid = (int32_t)draw(&seed, 9) - 1;
        head->source = draw(&seed, 3);
        head->id = id;
        if (id % 3 == 0) { /* so that one class fills several blocks */
            event.name = TEXT("b");
            host = head->source = 0;
        }
        if (head->type == EVENT_SPAN && has_early_spans) {
            head->state = SPAN_RUNNING;
            event_tables_add(tables, host, hosts[host], &event);
            head->state = SPAN_DONE;
        }
        head->duration = head->type == EVENT_SPAN ? draw(&seed, 12) : 0;
        head->has_status = draw(&seed, 2);
        head->status = (int32_t)draw(&seed, 3);
        event_tables_add(tables, host, hosts[host], &event);
    }
}

static char *printed(sqlite3_stmt *statement, enum result_format format)
{
    struct error error;
    size_t size;
    char *text;
    FILE *file = open_memstream(&text, &size);

    if (!results_print(statement, format, file, &error))
        fputs(error.message, file);
    fclose(file);
    return text;
}

struct prepared_query {
    struct event_tables *tables;
    sqlite3_stmt *statement; /* or NULL */
    struct buffer mistake;
};

static struct prepared_query prepare_for(const char *sql, bool has_early_spans)
{
    struct prepared_query query = {.tables = event_tables_new()};
    struct query_table *const tables[] = {event_tables_get(query.tables, EVENT_SPAN),
                                          event_tables_get(query.tables, EVENT_POINT)};

    query.statement = statement_prepare(sql, tables, COUNT_OF(tables), MEBIBYTE, &query.mistake);
    event_tables_begin(query.tables, has_early_spans);
    add_events(query.tables, has_early_spans);
    event_tables_finish(query.tables, ALL_TIME);
    return query;
}

static struct prepared_query prepare(const char *sql)
{
    return prepare_for(sql, false);
}

static void release(struct prepared_query *query)
{
    statement_free(query->statement);
    event_tables_free(query->tables);
    buffer_free(&query->mistake);
}

/* The rows, or the mistake. */
static char *answer(const char *sql, enum result_format format)
{
    struct prepared_query query = prepare(sql);
    char *text = query.statement ? printed(query.statement, format)
                                 : must_strdup(buffer_string(&query.mistake));

    release(&query);
    return text;
}

static void assert_answer(const char *sql, enum result_format format, const char *expected)
{
    char *text = answer(sql, format);

    ck_assert_str_eq(text, expected);
    free(text);
}

static void assert_mistake(const char *sql, const char *part)
{
    char *text = answer(sql, RESULTS_JSON);

    ck_assert_msg(strstr(text, part), "%s gives: %s", sql, text);
    free(text);
}

static void copy_table(sqlite3 *plain, const char *name)
{
    struct prepared_query query = prepare(format_short("SELECT * FROM %s", name).text);
    struct buffer create = {0}, values = {0};
    int count = sqlite3_column_count(query.statement);
    sqlite3_stmt *insert;

    buffer_format(&create, "CREATE TABLE %s(", name);
    buffer_format(&values, "INSERT INTO %s VALUES(", name);
    for (int i = 0; i < count; i++) {
        buffer_format(&create, "%s %s%c", sqlite3_column_name(query.statement, i),
                      sqlite3_column_decltype(query.statement, i), i + 1 < count ? ',' : ')');
        buffer_format(&values, "?%c", i + 1 < count ? ',' : ')');
    }
    ck_assert_int_eq(sqlite3_exec(plain, buffer_string(&create), NULL, NULL, NULL), SQLITE_OK);
    sqlite3_prepare_v2(plain, buffer_string(&values), -1, &insert, NULL);
    for (; sqlite3_step(query.statement) == SQLITE_ROW; sqlite3_reset(insert)) {
        for (int i = 0; i < count; i++)
            sqlite3_bind_value(insert, i + 1, sqlite3_column_value(query.statement, i));
        ck_assert_int_eq(sqlite3_step(insert), SQLITE_DONE);
    }
    sqlite3_finalize(insert);
    buffer_free(&create);
    buffer_free(&values);
    release(&query);
}

static const char *const columns[] = {"name",    "name",        "host",    "source",
                                      "time_ns", "time_ns",     "status",  "pid",
                                      "parent",  "duration_ns", "self_ns", "state"};

/* `other` is the name of a second table that it may refer to, or NULL. */
static void add_condition(struct buffer *sql, unsigned *seed, const char *own, const char *other)
{
    static const char *const operators[] = {"=", "=", "=", "<", "<=", ">", ">=", "!=", "IS"};
    static const char *const constants[] = {
        "'a'",  "'web'", "'shell'",   "'7'",  "7",      "5",
        "0",    "20",    "-3",        "2.5",  "-2.5",   "7.0",
        "'20'", "1e300", "'running'", "NULL", "'done'", "'a' COLLATE NOCASE"};
    const char *column = DRAW(seed, columns);

    buffer_format(sql, "%s.%s ", own, column);
    switch (draw(seed, other ? 9 : 5)) {
    case 0:
        buffer_format(sql, "IN ('a', 7, 'db', %s)", DRAW(seed, constants));
        break;
    case 1 ... 4:
        buffer_format(sql, "%s ", DRAW(seed, operators));
        buffer_format(sql, "%s", DRAW(seed, constants));
        break;
    case 5:
        buffer_format(sql, "BETWEEN %s.time_ns - 0.5 AND %s.time_ns + 3", other, other);
        break;
    default:
        buffer_format(sql, "%s ", DRAW(seed, operators));
        buffer_format(sql, "%s.%s", other, draw(seed, 3) ? column : DRAW(seed, columns));
    }
    if (draw(seed, 2)) {
        buffer_format(sql, "%s", draw(seed, 4) ? " AND " : " OR ");
        add_condition(sql, seed, own, other);
    }
}

/* Each has only one right order of rows. */
static void draw_statement(struct buffer *sql, unsigned seed)
{
    static const char *const joins[] = {"", "LEFT", "RIGHT"}, *const orders[] = {"", "DESC"};
    const char *first = DRAW(&seed, columns), *second = DRAW(&seed, columns);
    const char *order = DRAW(&seed, orders);

    switch (draw(&seed, 6)) {
    case 0:
        buffer_format(sql, "SELECT %s, %s, count(*), sum(time_ns) FROM spans s WHERE ", first,
                      second);
        add_condition(sql, &seed, "s", NULL);
        buffer_format(sql, " GROUP BY 2, 1 ORDER BY %s",
                      draw(&seed, 2) ? "2 DESC, 1" : "3 DESC, 1, 2");
        break;
    case 1:
        buffer_format(sql, "SELECT DISTINCT %s, %s FROM spans s WHERE ", first, second);
        add_condition(sql, &seed, "s", NULL);
        buffer_format(sql, " ORDER BY 1 %s, 2", order);
        break;
    case 2:
        buffer_format(sql, "SELECT %s FROM spans s WHERE ", first);
        add_condition(sql, &seed, "s", NULL);
        buffer_format(sql, " ORDER BY 1 %s LIMIT 20 OFFSET 1", order);
        break;
    case 3:
        buffer_format(sql, "SELECT (SELECT time_ns FROM spans t WHERE ");
        add_condition(sql, &seed, "t", "s");
        buffer_format(sql, " ORDER BY time_ns %s LIMIT 1) FROM spans s ORDER BY id LIMIT 30",
                      order);
        break;
    default:
        buffer_format(sql, "SELECT s.%s, count(*), sum(t.time_ns) FROM spans s %s JOIN spans t ON ",
                      first, DRAW(&seed, joins));
        add_condition(sql, &seed, "t", "s");
        buffer_format(sql, " WHERE ");
        add_condition(sql, &seed, draw(&seed, 2) ? "s" : "t", NULL);
        buffer_format(sql, " GROUP BY 1 ORDER BY 1 %s", order);
    }
}

START_TEST(any_statement_gives_what_it_gives_on_an_ordinary_table)
{
    struct buffer sql = {0};
    unsigned with_rows = 0, narrow = 0;
    sqlite3_stmt *statement;
    sqlite3 *plain;

    sqlite3_open(":memory:", &plain);
    copy_table(plain, "spans");
    for (unsigned seed = 0; seed < 1000; seed++, sql.length = 0) {
        draw_statement(&sql, seed * 2654435761U);
        ck_assert_int_eq(sqlite3_prepare_v2(plain, buffer_string(&sql), -1, &statement, NULL),
                         SQLITE_OK);
        struct prepared_query query = prepare_for(sql.data, seed % 4 == 0);
        char *expected = printed(statement, RESULTS_JSON);
        char *got = printed(query.statement, RESULTS_JSON);
        narrow += event_tables_get(query.tables, EVENT_SPAN)->narrow != NULL;
        release(&query);
        ck_assert_msg(!strcmp(expected, got), "%s\ngives\n%.300s\nand not\n%.300s", sql.data, got,
                      expected);
        with_rows += *got != 0;
        sqlite3_finalize(statement);
        free(expected);
        free(got);
    }
    ck_assert_uint_gt(with_rows, 400);
    ck_assert_uint_gt(narrow, 50);
    sqlite3_close(plain);
    buffer_free(&sql);
}
END_TEST

static size_t rows_stored_for(const char *sql)
{
    struct prepared_query query = prepare(sql);
    size_t count = event_tables_get(query.tables, EVENT_SPAN)->rows.count +
                   event_tables_get(query.tables, EVENT_POINT)->rows.count;

    release(&query);
    return count;
}

START_TEST(only_rows_that_meet_the_conditions_are_stored)
{
    static const char *const conditions[] = {"name = 'a'",       "host = 'db'",
                                             "source = 'shell'", "time_ns BETWEEN 3 AND 20",
                                             "name GLOB 'a*'",   "time >= '1970'"};

    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        char *sql = must_format("SELECT count(id) n FROM spans WHERE %s", conditions[i]);
        size_t stored = rows_stored_for(sql);
        ck_assert_uint_gt(stored, 0);
        assert_answer(sql, RESULTS_CSV, format_short("n\n%zu\n", stored).text);
        free(sql);
    }
    ck_assert_uint_eq(rows_stored_for("SELECT * FROM spans, points"), EVENTS);
    assert_answer("SELECT count(*) = count(DISTINCT rowid) a, count(*) > 100 b FROM spans",
                  RESULTS_CSV, "a,b\n1,1\n");
}
END_TEST

static int steps_of(const char *sql, int counter)
{
    struct prepared_query query = prepare(sql);

    while (sqlite3_step(query.statement) == SQLITE_ROW)
        continue;
    int steps = sqlite3_stmt_status(query.statement, counter, 0);
    release(&query);
    return steps;
}

START_TEST(joins_and_groups_use_indexes)
{
    int one_pass = steps_of("SELECT sum(pid) FROM spans", SQLITE_STMTSTATUS_VM_STEP);

    ck_assert_int_lt(steps_of("SELECT sum(p.pid) FROM spans p JOIN spans c ON c.parent = p.id",
                              SQLITE_STMTSTATUS_VM_STEP),
                     10 * one_pass);
    ck_assert_int_lt(steps_of("SELECT sum(p.pid) FROM points p JOIN spans s ON p.host = s.host "
                              "AND p.time_ns BETWEEN s.time_ns AND s.time_ns + s.duration_ns",
                              SQLITE_STMTSTATUS_VM_STEP),
                     15 * one_pass);
    ck_assert_int_eq(steps_of("SELECT count(*) FROM spans WHERE source IN ('shell', 'marker') "
                              "GROUP BY host, name",
                              SQLITE_STMTSTATUS_SORT),
                     0);
}
END_TEST

#define NUMBERS(last) \
    "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n WHERE x < " #last ") "

START_TEST(percentiles_are_exact_and_by_nearest_rank)
{
    assert_answer(
        NUMBERS(1000) "SELECT percentile(y, 0) a, percentile(y, 50) b, "
                      "percentile(y, 99.9) c, percentile(y, 99.95) d, percentile(y, 100) e "
                      "FROM (SELECT x * 7 % 1000 + 1 y FROM n)",
        RESULTS_CSV, "a,b,c,d,e\n1,500,999,1000,1000\n");
    assert_answer("SELECT percentile(value, 40) a, percentile(value, 60) b, percentile(NULL, 5) c "
                  "FROM json_each('[3, -1, null, -2.5, \"9\", -0.5]')",
                  RESULTS_CSV, "a,b,c\n-1.0,-0.5,\n");
    assert_answer("SELECT percentile(1798200000000000001, 50) a", RESULTS_CSV,
                  "a\n1798200000000000001\n");
    assert_answer(
        NUMBERS(4) "SELECT percentile(x % 3, 100) OVER (ORDER BY x ROWS 1 PRECEDING) a FROM n",
        RESULTS_CSV, "a\n1\n2\n2\n1\n");
    assert_mistake("SELECT percentile(1, 101)", "from 0 to 100");
    assert_mistake("SELECT percentile(1, NULL)", "from 0 to 100");
    assert_mistake(NUMBERS(2) "SELECT percentile(1, x) FROM n", "one number");
    assert_mistake("SELECT percentile(host, 50) FROM spans", "must be a number");
}
END_TEST

START_TEST(a_statement_can_only_read)
{
    static const char *const statements[] = {"ATTACH ':memory:' AS other",
                                             "VACUUM INTO ':memory:'",
                                             "CREATE TABLE t(x)",
                                             "CREATE TEMP VIEW v AS SELECT 1",
                                             "DROP TABLE spans",
                                             "PRAGMA temp_store = FILE",
                                             "BEGIN"};

    for (size_t i = 0; i < COUNT_OF(statements); i++)
        assert_mistake(statements[i], "can only read");
    assert_mistake("DELETE FROM spans", "may not be modified");
    assert_mistake("UPDATE sqlite_master SET name = 1", "may not be modified");
    assert_mistake("SELECT load_extension('absent')", "not authorized to use function");
    assert_mistake("SELECT 1; SELECT 2", "give one statement");
    assert_answer("SELECT name FROM pragma_table_info('points') LIMIT 1; -- fine", RESULTS_CSV,
                  "name\ntype\n");
}
END_TEST

START_TEST(a_wrong_name_gets_those_that_exist)
{
    assert_mistake("SELECT * FROM span", "no such table: span; the tables are spans, points");
    assert_mistake("SELECT duration FROM Spans", "no such column: duration; spans has type, host,");
    assert_mistake("SELECT line FROM points", "fields ->> 'NAME'");
    assert_mistake("SELEC 1", "near \"SELEC\": syntax error");
    assert_mistake(" -- nothing", "no statement");
    assert_mistake("SELECT $name", "have no values");
}
END_TEST

START_TEST(text_stays_text_in_every_format)
{
    assert_answer("SELECT '=1+1' \"@a\", -1 b, '-1' c, ' +x' d, char(9) || 'x' e, 'a;=b' f, "
                  "'\"' || char(10) g, '' h, NULL i, x'00ff' j",
                  RESULTS_CSV,
                  "'@a,b,c,d,e,f,g,h,i,j\n"
                  "'=1+1,-1,'-1,' +x,\"'\tx\",\"a;=b\",\"\"\"\n\",\"\",,00ff\n");
    assert_answer("SELECT char(27) || '[2J' \"a\"\"\", NULL b, 1e999 c, 0.5 d", RESULTS_JSON,
                  "{\"a\\\"\":\"\\u001b[2J\",\"b\":null,\"c\":\"inf\",\"d\":0.5}\n");
    ck_assert(setlocale(LC_CTYPE, "C.UTF-8"));
    assert_answer("SELECT char(27) name, 1 n, NULL z UNION ALL SELECT '日本', 22.5, NULL",
                  RESULTS_TABLE, "name     n  z\n\\x1b     1\n日本  22.5\n");
}
END_TEST

UNIT_SUITE("query", any_statement_gives_what_it_gives_on_an_ordinary_table,
           only_rows_that_meet_the_conditions_are_stored, joins_and_groups_use_indexes,
           percentiles_are_exact_and_by_nearest_rank, a_statement_can_only_read,
           a_wrong_name_gets_those_that_exist, text_stays_text_in_every_format)
