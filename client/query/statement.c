#include "client/query/statement.h"

#include "client/query/percentile.h"
#include "client/query/virtual_table.h"

#define READS_ONLY "a query can only read: begin it with SELECT or WITH"

/* The first loads code, and the second takes a pointer. */
static bool is_unsafe(const char *function)
{
    return !sqlite3_stricmp(function, "load_extension") ||
           !sqlite3_stricmp(function, "fts3_tokenizer");
}

static int authorize(void *is_refused, int action, const char *first, const char *second,
                     const char *database, const char *view)
{
    (void)database, (void)view;
    /* SQLite asks to update its schema when it first meets json_each() and the like. */
    if (action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_RECURSIVE ||
        (action == SQLITE_FUNCTION && !is_unsafe(second)) ||
        (action == SQLITE_PRAGMA && !sqlite3_stricmp(first, "table_info")) ||
        (action == SQLITE_UPDATE && !strcmp(first, "sqlite_master")))
        return SQLITE_OK;
    *(bool *)is_refused = action != SQLITE_FUNCTION;
    return SQLITE_DENY;
}

/* The cache's size is also what a sort holds before it turns to a temporary file. */
static bool set_up(sqlite3 *database, struct query_table *const *tables, size_t count,
                   size_t memory)
{
    char *settings =
        must_format("PRAGMA temp_store = FILE; PRAGMA cache_size = -%zu", memory / 16 / 1024);
    bool ok =
        sqlite3_exec(database, settings, NULL, NULL, NULL) == SQLITE_OK && percentile_add(database);

    free(settings);
    for (size_t i = 0; ok && i < count; i++)
        ok = virtual_table_add(database, tables[i]);
    sqlite3_limit(database, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    return ok;
}

static void add_names(struct buffer *message, const char *sql, struct query_table *const *tables,
                      size_t count)
{
    bool lacks_column = strstr(buffer_string(message), "no such column");
    bool lacks_table = strstr(buffer_string(message), "no such table");
    size_t listed = 0;

    for (size_t i = 0; lacks_column && i < count; i++) {
        if (!strcasestr(sql, tables[i]->name))
            continue;
        buffer_format(message, "; %s has", tables[i]->name);
        for (size_t k = 0; k < tables[i]->column_count; k++)
            buffer_format(message, "%s %s", k ? "," : "", tables[i]->columns[k].name);
        listed++;
    }
    if (listed > 0 && strstr(buffer_string(message), ", fields"))
        buffer_format(message, "; an event's own field is fields ->> 'NAME'");
    for (size_t i = 0; (lacks_column || lacks_table) && !listed && i < count; i++)
        buffer_format(message, "%s %s", i ? "," : "; the tables are", tables[i]->name);
}

static bool has_statement(sqlite3 *database, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    bool has_any =
        sqlite3_prepare_v2(database, sql, -1, &statement, NULL) != SQLITE_OK || statement;

    sqlite3_finalize(statement);
    return has_any;
}

sqlite3_stmt *statement_prepare(const char *sql, struct query_table *const *tables, size_t count,
                                size_t memory, struct buffer *message)
{
    static bool is_refused; /* SQLite may ask again while the statement runs */
    sqlite3_stmt *statement = NULL;
    sqlite3 *database;
    const char *rest, *mistake = NULL;

    is_refused = false;
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* which takes a lock for each allocation */
    if (sqlite3_open_v2(":memory:", &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) ||
        !set_up(database, tables, count, memory) ||
        sqlite3_set_authorizer(database, authorize, &is_refused) ||
        sqlite3_prepare_v2(database, sql, -1, &statement, &rest))
        buffer_format(message, "%s%s", sqlite3_errmsg(database), is_refused ? "; " READS_ONLY : "");
    else if (!statement)
        mistake = "there is no statement";
    else if (!sqlite3_stmt_readonly(statement))
        mistake = READS_ONLY;
    else if (sqlite3_bind_parameter_count(statement) > 0)
        mistake = "parameters such as ? and $NAME have no values here";
    else if (has_statement(database, rest))
        mistake = "give one statement; WITH can name the results of others";
    else
        return statement;
    if (mistake)
        buffer_add_text(message, text_of(mistake));
    add_names(message, sql, tables, count);
    sqlite3_finalize(statement);
    sqlite3_close(database);
    return NULL;
}

void statement_free(sqlite3_stmt *statement)
{
    sqlite3 *database = sqlite3_db_handle(statement);

    sqlite3_finalize(statement);
    sqlite3_close(database);
}
