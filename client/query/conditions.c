#include "client/query/conditions.h"

static int order_of(const struct field *a, const struct field *b)
{
    return a->type == FIELD_INT ? ORDER(a->integer, b->integer) : bytes_order(a->string, b->string);
}

static bool are_same(const condition_list *first, const condition_list *second)
{
    for (size_t i = 0; i < first->count && first->count == second->count; i++) {
        const struct row_condition *a = &first->items[i], *b = &second->items[i];
        if (a->column_id != b->column_id || a->allows != b->allows ||
            order_of(&a->constant, &b->constant) != 0)
            return false;
    }
    return first->count == second->count;
}

void row_demand_add(struct row_demand *demand, const condition_list *conditions)
{
    condition_list copy = {0};

    demand->wants_all |= conditions->count == 0;
    /* SQLite asks about each mention several times. */
    for (size_t i = 0; i < demand->mentions.count; i++)
        if (are_same(&demand->mentions.items[i], conditions))
            return;
    for (size_t i = 0; i < conditions->count; i++) {
        struct row_condition condition = conditions->items[i];
        if (condition.constant.type == FIELD_STRING)
            condition.constant.string.data = text_dup(condition.constant.string);
        *ARRAY_PUSH(copy) = condition;
    }
    *ARRAY_PUSH(demand->mentions) = copy;
}

void row_demand_clear(struct row_demand *demand)
{
    for (size_t i = 0; i < demand->mentions.count; i++) {
        const condition_list *list = &demand->mentions.items[i];
        for (size_t k = 0; k < list->count; k++)
            if (list->items[k].constant.type == FIELD_STRING)
                free((char *)list->items[k].constant.string.data);
        free(list->items);
    }
    free(demand->mentions.items);
    *demand = (struct row_demand){0};
}

static bool meets_all(const condition_list *conditions, candidate_reader *read, void *candidate)
{
    for (size_t i = 0; i < conditions->count; i++) {
        const struct row_condition *condition = &conditions->items[i];
        struct field value;
        if (!read(candidate, condition->column_id, &value))
            return false;
        int order = order_of(&value, &condition->constant);
        if (!(condition->allows & (order < 0 ? ALLOWS_LESS
                                   : order   ? ALLOWS_GREATER
                                             : ALLOWS_EQUAL)))
            return false;
    }
    return true;
}

bool row_demand_wants(const struct row_demand *demand, candidate_reader *read, void *candidate)
{
    for (size_t i = 0; i < demand->mentions.count && !demand->wants_all; i++)
        if (meets_all(&demand->mentions.items[i], read, candidate))
            return true;
    return demand->wants_all;
}
