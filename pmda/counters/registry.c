#include "pmda/counters/registry.h"

#include "metrics/util/text.h"
#include "metrics/util/hash_table.h"

#include <pthread.h>
#include <stdlib.h>

struct cell {
    enum metric_id metric;
    pmAtomValue value;
};

/* One instance; the metrics without instances share a row of INDOM_NONE. */
struct row {
    struct hash_link link; /* by `number` */
    struct row *previous, *next;
    enum indom_id indom;
    int number;
    char *name;
    struct cell *cells;
    size_t cell_count;
};

/* So that the rare names with the same number are still found from it. */
enum {
    PROBES = 4
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct hash_table table;
static struct row *first_rows[1 + INDOM_SERIALS], *last_rows[1 + INDOM_SERIALS];

int instance_number(const char *name)
{
    return (int)(text_hash(text_of(name)) % (INSTANCE_NUMBER_LIMIT - PROBES));
}

static struct row *row_numbered(enum indom_id indom, int number)
{
    struct row *row = NULL;

    while ((row = hash_table_find(&table, (uint64_t)number, row)) && row->indom != indom)
        ;
    return row;
}

/* Without such a row, `*free_number` is the number for a new one, or -1. */
static struct row *find_row(enum indom_id indom, const char *name, int *free_number)
{
    int first = instance_number(name);

    *free_number = -1;
    for (int number = first; number < first + PROBES; number++) {
        struct row *row = row_numbered(indom, number);
        if (row && strcmp(row->name, name) == 0)
            return row;
        if (!row && *free_number < 0)
            *free_number = number;
    }
    return NULL;
}

static struct row *add_row(enum indom_id indom, const char *name, int number)
{
    struct row *row = must_calloc(1, sizeof *row), **last = &last_rows[1 + indom];

    *row = (struct row){
        .previous = *last, .indom = indom, .number = number, .name = must_strdup(name)};
    *(*last ? &(*last)->next : &first_rows[1 + indom]) = row;
    *last = row;
    hash_table_insert(&table, &row->link, (uint64_t)number);
    return row;
}

static struct cell *find_cell(const struct row *row, enum metric_id metric)
{
    for (size_t i = 0; i < row->cell_count; i++)
        if (row->cells[i].metric == metric)
            return &row->cells[i];
    return NULL;
}

static void clear_cell(struct cell *cell)
{
    if (catalog_metrics[cell->metric].type == PM_TYPE_STRING)
        free(cell->value.cp);
}

static void post(enum metric_id metric, const char *instance, pmAtomValue value)
{
    enum indom_id indom = catalog_metrics[metric].indom;
    const char *name = instance ? instance : "";
    struct cell posted = {metric, value};
    int number;

    pthread_mutex_lock(&mutex);
    struct row *row = find_row(indom, name, &number);
    if (!row && number >= 0)
        row = add_row(indom, name, number);
    struct cell *cell = row ? find_cell(row, metric) : NULL;
    if (cell) {
        clear_cell(cell);
        *cell = posted;
    } else if (row) {
        row->cells = must_realloc(row->cells, row->cell_count + 1, sizeof *row->cells);
        row->cells[row->cell_count++] = posted;
    } else {
        clear_cell(&posted);
    }
    pthread_mutex_unlock(&mutex);
}

void registry_post_int(enum metric_id metric, const char *instance, int64_t value)
{
    switch (catalog_metrics[metric].type) {
    case PM_TYPE_32:
    case PM_TYPE_U32:
        post(metric, instance, (pmAtomValue){.ul = (uint32_t)value});
        break;
    case PM_TYPE_DOUBLE:
        post(metric, instance, (pmAtomValue){.d = (double)value});
        break;
    default:
        post(metric, instance, (pmAtomValue){.ll = value});
    }
}

void registry_post_double(enum metric_id metric, const char *instance, double value)
{
    post(metric, instance, (pmAtomValue){.d = value});
}

void registry_post_string(enum metric_id metric, const char *instance, const char *value)
{
    post(metric, instance, (pmAtomValue){.cp = must_strdup(value)});
}

void registry_withdraw(enum metric_id metric, const char *instance)
{
    int unused;

    pthread_mutex_lock(&mutex);
    struct row *row = find_row(catalog_metrics[metric].indom, instance ? instance : "", &unused);
    struct cell *cell = row ? find_cell(row, metric) : NULL;
    if (cell) {
        clear_cell(cell);
        *cell = row->cells[--row->cell_count];
    }
    pthread_mutex_unlock(&mutex);
}

void registry_remove(enum indom_id indom, const char *instance)
{
    int unused;

    pthread_mutex_lock(&mutex);
    struct row *row = find_row(indom, instance, &unused);
    if (row) {
        *(row->previous ? &row->previous->next : &first_rows[1 + indom]) = row->next;
        *(row->next ? &row->next->previous : &last_rows[1 + indom]) = row->previous;
        hash_table_remove(&table, &row->link);
        for (size_t i = 0; i < row->cell_count; i++)
            clear_cell(&row->cells[i]);
        free(row->cells);
        free(row->name);
        free(row);
    }
    pthread_mutex_unlock(&mutex);
}

void registry_visit_values(enum metric_id metric, registry_value_visitor *visit, void *context)
{
    enum indom_id indom = catalog_metrics[metric].indom;

    pthread_mutex_lock(&mutex);
    for (const struct row *row = first_rows[1 + indom]; row; row = row->next) {
        const struct cell *cell = find_cell(row, metric);
        if (cell)
            visit(context, indom == INDOM_NONE ? (int)PM_IN_NULL : row->number, cell->value);
    }
    pthread_mutex_unlock(&mutex);
}

void registry_visit_instances(enum indom_id indom, instance_visitor *visit, void *context)
{
    pthread_mutex_lock(&mutex);
    for (const struct row *row = first_rows[1 + indom]; row; row = row->next)
        visit(context, row->number, row->name);
    pthread_mutex_unlock(&mutex);
}
