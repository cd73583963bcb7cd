#include "client/query/percentile.h"

#include "client/analysis/runs.h"
#include "metrics/util/array.h"

#include <math.h>

/* A percentage is taken to six decimals, so that 99.9% of 1,000 is exactly 999. */
#define PARTS_OF_PERCENT 1000000
#define PARTS_OF_ALL (UINT64_C(100) * PARTS_OF_PERCENT)

/* SQLite starts it as zeros. */
struct percentile_state {
    ARRAY_OF(int64_t) keys; /* integers; or once a real has come, key_of_real() of each value */
    bool has_reals, has_percent;
    double percent;
};

/* Turns a double's bits into an integer that sorts as the double does, and back. */
static int64_t flip_negative(int64_t bits)
{
    return bits < 0 ? bits ^ INT64_MAX : bits;
}

static int64_t key_of_real(double real)
{
    int64_t bits;

    memcpy(&bits, &real, sizeof bits);
    return flip_negative(bits);
}

static int64_t key_of(const struct percentile_state *state, sqlite3_value *value)
{
    return state->has_reals ? key_of_real(sqlite3_value_double(value)) : sqlite3_value_int64(value);
}

/* Text that is a number becomes one. */
static int number_type(sqlite3_value *value)
{
    int type = sqlite3_value_type(value);

    return type == SQLITE_TEXT ? sqlite3_value_numeric_type(value) : type;
}

static bool take_percent(struct percentile_state *state, sqlite3_value *given)
{
    if (state->has_percent)
        return sqlite3_value_double(given) == state->percent;
    state->has_percent = true;
    state->percent = sqlite3_value_double(given);
    return number_type(given) <= SQLITE_FLOAT && state->percent >= 0 && state->percent <= 100;
}

static void add_value(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    struct percentile_state *state = sqlite3_aggregate_context(context, sizeof *state);
    int type = number_type(arguments[0]);

    (void)count;
    if (!state) {
        sqlite3_result_error_nomem(context);
    } else if (!take_percent(state, arguments[1])) {
        sqlite3_result_error(context, "P in percentile(X, P) must be one number from 0 to 100", -1);
    } else if (type == SQLITE_TEXT || type == SQLITE_BLOB) {
        sqlite3_result_error(context, "X in percentile(X, P) must be a number or NULL", -1);
    } else if (type != SQLITE_NULL) {
        for (size_t i = 0; type == SQLITE_FLOAT && !state->has_reals && i < state->keys.count; i++)
            state->keys.items[i] = key_of_real((double)state->keys.items[i]);
        state->has_reals |= type == SQLITE_FLOAT;
        *ARRAY_PUSH(state->keys) = key_of(state, arguments[0]);
    }
}

/* For a window that moves on. */
static void remove_value(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    struct percentile_state *state = sqlite3_aggregate_context(context, 0);

    (void)count;
    if (number_type(arguments[0]) == SQLITE_NULL)
        return;
    int64_t key = key_of(state, arguments[0]);
    size_t at = 0;
    while (at + 1 < state->keys.count && state->keys.items[at] != key)
        at++;
    state->keys.items[at] = ARRAY_LAST(state->keys);
    state->keys.count--;
}

static void give_value(sqlite3_context *context)
{
    struct percentile_state *state = sqlite3_aggregate_context(context, 0);

    if (!state || state->keys.count == 0)
        return;
    uint64_t parts = (uint64_t)llround(state->percent * PARTS_OF_PERCENT) * state->keys.count;
    int64_t rank = max_i64(1, (int64_t)((parts + PARTS_OF_ALL - 1) / PARTS_OF_ALL));
    int64_t key = value_of_rank(state->keys.items, state->keys.count, (size_t)rank - 1);
    double real;

    memcpy(&real, &(int64_t){flip_negative(key)}, sizeof real);
    if (state->has_reals)
        sqlite3_result_double(context, real);
    else
        sqlite3_result_int64(context, key);
}

static void finish(sqlite3_context *context)
{
    struct percentile_state *state = sqlite3_aggregate_context(context, 0);

    give_value(context);
    if (state)
        free(state->keys.items);
}

bool percentile_add(sqlite3 *database)
{
    return sqlite3_create_window_function(database, "percentile", 2,
                                          SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL, add_value,
                                          finish, give_value, remove_value, NULL) == SQLITE_OK;
}
