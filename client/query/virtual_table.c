/*
 * SQLite tests every condition again on the rows that it is given. So an index may give too many,
 * and is simply not used where SQL would convert or collate a value before comparing it.
 */
#include "client/query/virtual_table.h"

#include "client/query/index.h"

/* Plans are made before the sources are read. */
#define ASSUMED_ROWS 1e6

enum {
    PLAN_TERMS_MAX = INDEX_COLUMNS_MAX
};

/* How to go through a table once. SQLite gives a value for each term when the scan starts. */
struct scan_plan {
    struct plan_term {
        int column;
        unsigned allows; /* ALLOWS_EQUAL, except on the time */
    } terms[PLAN_TERMS_MAX];
    size_t term_count;
    struct index_key order; /* if SQLite is promised one; with columns, there are no terms */
    bool goes_backwards;
};

struct virtual_table {
    sqlite3_vtab base;
    struct query_table *table;
    int time_column;
    ARRAY_OF(struct scan_plan) plans;
    struct table indexes; /* from an index_key to a struct row_index * */
};

struct table_cursor {
    sqlite3_vtab_cursor base;
    struct query_table *table;
    struct row_index *index;
    uint32_t next_group, end_group;
    struct time_range range;
    struct row_list left;
    bool goes_backwards;
    uint32_t row;
    uint32_t left_in_block; /* with `row` itself; 0 at the end */
    struct buffer scratch;
};

static int connect_table(sqlite3 *database, void *context, int argc, const char *const *argv,
                         sqlite3_vtab **made, char **message)
{
    static const char *const types[] = {[COLUMN_TEXT] = "TEXT",
                                        [COLUMN_INTEGER] = "INTEGER",
                                        [COLUMN_JSON] = JSON_COLUMN_TYPE,
                                        [COLUMN_ANY] = ""};
    struct query_table *table = context;
    struct buffer schema = {0};

    (void)argc, (void)argv, (void)message;
    for (size_t i = 0; i < table->column_count; i++)
        buffer_format(&schema, "%s%s %s", i ? ", " : "CREATE TABLE x(", table->columns[i].name,
                      types[table->columns[i].type]);
    buffer_add_char(&schema, ')');
    int code = sqlite3_declare_vtab(database, buffer_string(&schema));
    buffer_free(&schema);
    if (code != SQLITE_OK)
        return code;

    struct virtual_table *virtual = must_calloc(1, sizeof *virtual);
    virtual->table = table;
    virtual->time_column = table_time_column(table);
    virtual->indexes.value_size = sizeof(struct row_index *);
    *made = &virtual->base;
    return SQLITE_OK;
}

static int disconnect_table(sqlite3_vtab *base)
{
    struct virtual_table *virtual = (struct virtual_table *)base;

    for (uint32_t i = 0; i < table_limit(&virtual->indexes); i++)
        row_index_free(*(struct row_index **)table_value(&virtual->indexes, i));
    table_clear(&virtual->indexes);
    free(virtual->plans.items);
    free(virtual);
    return SQLITE_OK;
}

static bool can_be_key(const struct query_table *table, int column)
{
    return column >= 0 && table->columns[column].type <= COLUMN_INTEGER;
}

/* 0 for a constraint that is of no use here. */
static unsigned what_is_allowed(const struct query_table *table, sqlite3_index_info *info, int at)
{
    const struct sqlite3_index_constraint *constraint = &info->aConstraint[at];

    if (!constraint->usable || !can_be_key(table, constraint->iColumn) ||
        sqlite3_stricmp(sqlite3_vtab_collation(info, at), "BINARY") != 0)
        return 0;
    switch (constraint->op) {
    case SQLITE_INDEX_CONSTRAINT_EQ:
        return ALLOWS_EQUAL;
    case SQLITE_INDEX_CONSTRAINT_LT:
        return ALLOWS_LESS;
    case SQLITE_INDEX_CONSTRAINT_LE:
        return ALLOWS_LESS | ALLOWS_EQUAL;
    case SQLITE_INDEX_CONSTRAINT_GT:
        return ALLOWS_GREATER;
    case SQLITE_INDEX_CONSTRAINT_GE:
        return ALLOWS_GREATER | ALLOWS_EQUAL;
    default:
        return 0;
    }
}

/* False unless the value is of the column's own type. */
static bool read_as_column(sqlite3_value *given, const struct query_column *column,
                           struct field *value)
{
    if (sqlite3_value_type(given) != (column->type == COLUMN_TEXT ? SQLITE_TEXT : SQLITE_INTEGER))
        return false;
    if (column->type == COLUMN_INTEGER) {
        *value = (struct field){.type = FIELD_INT, .integer = sqlite3_value_int64(given)};
    } else {
        const char *data = (const char *)sqlite3_value_text(given);
        *value = (struct field){.type = FIELD_STRING, .string = {data, sqlite3_value_bytes(given)}};
    }
    return true;
}

/* Returns whether some condition is on no constant, as in the inner loop of a join. */
static bool note_demand(struct query_table *table, sqlite3_index_info *info)
{
    condition_list conditions = {0};
    bool has_variable = false;

    for (int i = 0; i < info->nConstraint; i++) {
        struct row_condition condition = {.allows = what_is_allowed(table, info, i)};
        sqlite3_value *constant;
        if (!condition.allows)
            continue;
        const struct query_column *column = &table->columns[info->aConstraint[i].iColumn];
        condition.column_id = column->id;
        if (sqlite3_vtab_rhs_value(info, i, &constant) != SQLITE_OK)
            has_variable |= !sqlite3_vtab_in(info, i, -1);
        else if (!column->is_derived && read_as_column(constant, column, &condition.constant))
            *ARRAY_PUSH(conditions) = condition;
    }
    row_demand_add(&table->demand, &conditions);
    table->used_columns |= info->colUsed;
    free(conditions.items);
    return has_variable;
}

/* SQLite would sort every row to group them. An index sorts only the groups. */
static bool plan_groups(const struct query_table *table, sqlite3_index_info *info,
                        struct index_key *order)
{
    bool is_grouping = sqlite3_vtab_distinct(info) != 0;
    struct index_key key = {.count = info->nOrderBy, .is_sorted = true};

    if (info->nOrderBy == 0 || info->nOrderBy > INDEX_COLUMNS_MAX)
        return false;
    for (int i = 0; i < info->nOrderBy; i++) {
        int column = info->aOrderBy[i].iColumn;
        if (!can_be_key(table, column) || !(is_grouping || table->columns[column].is_of_class))
            return false;
        key.columns[i] = column;
        key.descends[i] = info->aOrderBy[i].desc;
    }
    *order = key;
    return true;
}

/* Outside a join the table is gone through once, and mostly holds no rows but those that are
 * wanted. An index of single rows would then cost more than it saves. */
static bool is_worth_a_term(const struct virtual_table *virtual, sqlite3_index_info *info, int at,
                            const struct scan_plan *plan, bool is_joined)
{
    unsigned allows = what_is_allowed(virtual->table, info, at);
    int place = info->aConstraint[at].iColumn;

    /* For a list SQLite starts a scan with each value, and so would not trust our order. */
    if (!allows || (info->orderByConsumed && sqlite3_vtab_in(info, at, -1)))
        return false;
    if (place == virtual->time_column)
        return is_joined || plan->order.is_timed;

    const struct query_column *column = &virtual->table->columns[place];
    return allows == ALLOWS_EQUAL && !plan->order.count &&
           (is_joined || column->is_of_class || column->spread == SPREAD_MANY);
}

/* Returns the share of the rows that the terms leave. */
static double plan_terms(const struct virtual_table *virtual, sqlite3_index_info *info,
                         struct scan_plan *plan, bool is_joined)
{
    static const double shares[] = {[SPREAD_FEW] = 0.5, [SPREAD_SOME] = 0.05, [SPREAD_MANY] = 1e-5};
    unsigned on_time = 0;
    double share = 1;

    for (int i = 0; i < info->nConstraint && plan->term_count < PLAN_TERMS_MAX; i++) {
        if (!is_worth_a_term(virtual, info, i, plan, is_joined))
            continue;
        struct plan_term term = {info->aConstraint[i].iColumn,
                                 what_is_allowed(virtual->table, info, i)};
        if (term.allows == ALLOWS_EQUAL)
            share *= shares[virtual->table->columns[term.column].spread];
        else
            on_time |= term.allows;
        plan->terms[plan->term_count++] = term;
        info->aConstraintUsage[i].argvIndex = (int)plan->term_count;
    }
    bool is_between = (on_time & ALLOWS_LESS) && (on_time & ALLOWS_GREATER);
    return share * (is_between ? 1e-3 : on_time ? 0.5 : 1);
}

static bool goes_by_row(const struct query_table *table, const struct scan_plan *plan)
{
    bool by_class = !plan->order.is_timed;

    for (size_t i = 0; i < plan->term_count; i++)
        by_class &= table->columns[plan->terms[i].column].is_of_class;
    for (size_t i = 0; i < plan->order.count; i++)
        by_class &= table->columns[plan->order.columns[i]].is_of_class;
    return !by_class;
}

static int plan_scan(sqlite3_vtab *base, sqlite3_index_info *info)
{
    struct virtual_table *virtual = (struct virtual_table *)base;
    struct scan_plan plan = {0};
    bool is_joined = note_demand(virtual->table, info);

    if (info->nOrderBy == 1 && info->aOrderBy[0].iColumn == virtual->time_column) {
        info->orderByConsumed = plan.order.is_timed = true;
        plan.goes_backwards = info->aOrderBy[0].desc;
    } else if (!is_joined) {
        info->orderByConsumed = plan_groups(virtual->table, info, &plan.order);
    }
    double rows = ASSUMED_ROWS * plan_terms(virtual, info, &plan, is_joined);
    virtual->table->is_searched_by_row |= goes_by_row(virtual->table, &plan);
    info->estimatedRows = (int64_t)rows + 1;
    info->estimatedCost = rows + 10;
    info->idxNum = (int)virtual->plans.count;
    *ARRAY_PUSH(virtual->plans) = plan;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **made)
{
    struct table_cursor *cursor = must_calloc(1, sizeof *cursor);

    cursor->table = ((struct virtual_table *)base)->table;
    *made = &cursor->base;
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *base)
{
    buffer_free(&((struct table_cursor *)base)->scratch);
    free(base);
    return SQLITE_OK;
}

static int next_row(sqlite3_vtab_cursor *base)
{
    struct table_cursor *cursor = (struct table_cursor *)base;
    const struct query_table *table = cursor->table;
    struct row_list *left = &cursor->left;

    if (cursor->left_in_block > 1) {
        cursor->left_in_block--;
        cursor->row++;
        return SQLITE_OK;
    }
    while (left->first == left->end && cursor->next_group < cursor->end_group)
        *left = row_index_rows(cursor->index, cursor->next_group++, cursor->range);
    cursor->left_in_block = 0;
    if (left->first != left->end) {
        cursor->row = cursor->goes_backwards ? *--left->end : *left->first++;
        cursor->left_in_block = table->block_length ? table->block_length(table, cursor->row) : 1;
    }
    return SQLITE_OK;
}

static void limit_range(struct time_range *range, unsigned allows, sqlite3_value *given)
{
    int type = sqlite3_value_type(given);
    int64_t low = sqlite3_value_int64(given), high = low;

    if (type != SQLITE_INTEGER && type != SQLITE_FLOAT)
        return;
    if (type == SQLITE_FLOAT) { /* which was rounded towards zero */
        low = time_clamp(low) - 1;
        high = time_clamp(high) + 1;
    }
    if (!(allows & ALLOWS_LESS))
        range->start = max_i64(range->start, low);
    if (!(allows & ALLOWS_GREATER))
        range->end = min_i64(range->end, high);
}

static struct row_index *index_for(struct virtual_table *virtual, const struct index_key *key)
{
    struct table *indexes = &virtual->indexes;
    struct row_index **index = table_value(indexes, table_add(indexes, KEY_OF(*key), NULL));

    return *index = *index ?: row_index_new(virtual->table, key);
}

static int start_scan(sqlite3_vtab_cursor *base, int number, const char *name, int count,
                      sqlite3_value **given)
{
    struct table_cursor *cursor = (struct table_cursor *)base;
    struct virtual_table *virtual = (struct virtual_table *)base->pVtab;
    const struct scan_plan *plan = &virtual->plans.items[number];
    const struct query_table *table = cursor->table;
    struct index_key key = plan->order;
    struct field values[PLAN_TERMS_MAX];

    (void)name;
    cursor->range = (struct time_range){TIME_MIN, TIME_MAX};
    cursor->goes_backwards = plan->goes_backwards;
    cursor->left = (struct row_list){0};
    cursor->next_group = cursor->end_group = cursor->left_in_block = 0;
    for (int i = 0; i < count; i++) {
        struct plan_term term = plan->terms[i];
        if (sqlite3_value_type(given[i]) == SQLITE_NULL)
            return next_row(base);
        if (term.column == virtual->time_column) {
            key.is_timed = true;
            limit_range(&cursor->range, term.allows, given[i]);
        } else if (read_as_column(given[i], &table->columns[term.column], &values[key.count])) {
            key.columns[key.count++] = term.column;
        }
    }
    if (!key.count && !key.is_timed) {
        if (table->rows.count > 0)
            cursor->left = (struct row_list){table->rows.items, &ARRAY_LAST(table->rows) + 1};
        return next_row(base);
    }
    cursor->index = index_for(virtual, &key);
    if (key.is_sorted) {
        cursor->end_group = row_index_group_count(cursor->index);
    } else {
        uint32_t group = row_index_find(cursor->index, values);
        if (group != TABLE_NONE)
            cursor->left = row_index_rows(cursor->index, group, cursor->range);
    }
    return next_row(base);
}

static int has_ended(sqlite3_vtab_cursor *base)
{
    return ((struct table_cursor *)base)->left_in_block == 0;
}

static int read_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int place)
{
    struct table_cursor *cursor = (struct table_cursor *)base;
    struct query_table *table = cursor->table;
    struct field value;

    if (!table->read(table, cursor->row, table->columns[place].id, &value, &cursor->scratch))
        sqlite3_result_null(context);
    else if (value.type == FIELD_INT)
        sqlite3_result_int64(context, value.integer);
    else if (value.type == FIELD_STRING)
        sqlite3_result_text(context, value.string.data ?: "", (int)value.string.length,
                            table->columns[place].is_of_class ? SQLITE_STATIC : SQLITE_TRANSIENT);
    else
        sqlite3_result_double(context, (double)field_number(&value));
    return SQLITE_OK;
}

static int read_row_id(sqlite3_vtab_cursor *base, sqlite3_int64 *id)
{
    *id = ((struct table_cursor *)base)->row;
    return SQLITE_OK;
}

bool virtual_table_add(sqlite3 *database, struct query_table *table)
{
    static const sqlite3_module module = {
        .xCreate = connect_table,
        .xConnect = connect_table,
        .xBestIndex = plan_scan,
        .xDisconnect = disconnect_table,
        .xDestroy = disconnect_table,
        .xOpen = open_cursor,
        .xClose = close_cursor,
        .xFilter = start_scan,
        .xNext = next_row,
        .xEof = has_ended,
        .xColumn = read_column,
        .xRowid = read_row_id,
    };
    char *create = must_format("CREATE VIRTUAL TABLE %s USING %s", table->name, table->name);
    bool ok = sqlite3_create_module(database, table->name, &module, table) == SQLITE_OK &&
              sqlite3_exec(database, create, NULL, NULL, NULL) == SQLITE_OK;

    free(create);
    return ok;
}
