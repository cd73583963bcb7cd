#include "metrics/pairing/interrupts.h"

/* Each may come inside those before it. */
enum level {
    LEVEL_SOFTIRQ,
    LEVEL_IRQ,
    LEVEL_TIMER,
    LEVEL_COUNT
};

struct cpu_interrupts {
    const char *kinds[LEVEL_COUNT]; /* NULL where none is being served */
};

static bool ends_with(struct text text, struct text end)
{
    return text.length >= end.length && text_equal(text_after(text, text.length - end.length), end);
}

/* By the kernel's numbers and names for them. */
static const char *softirq_kind(struct text fields)
{
    static const struct {
        const char *name, *kind;
    } vectors[] = {{"HI", "softirq"},
                   {"TIMER", "timer"},
                   {"NET_TX", "network"},
                   {"NET_RX", "network"},
                   {"BLOCK", "block"}};
    struct field vector;

    if (fields_find(fields, TEXT("vec"), &vector))
        for (size_t i = 0; i < COUNT_OF(vectors); i++)
            if (vector.type == FIELD_STRING ? text_equal(vector.string, text_of(vectors[i].name))
                                            : vector.integer == (int64_t)i)
                return vectors[i].kind;
    return "softirq";
}

static enum level level_of(struct text name)
{
    if (ends_with(name, TEXT("softirq")))
        return LEVEL_SOFTIRQ;
    if (ends_with(name, TEXT("irq_handler")))
        return LEVEL_IRQ;
    return ends_with(name, TEXT("hrtimer_expire")) ? LEVEL_TIMER : LEVEL_COUNT;
}

static struct cpu_interrupts *find_cpu(const struct interrupts *interrupts, int cpu)
{
    return interrupts->by_cpu.count
               ? table_value(&interrupts->by_cpu, table_find(&interrupts->by_cpu, KEY_OF(cpu)))
               : NULL;
}

void interrupts_learn(struct interrupts *interrupts, const struct event *point, int cpu)
{
    struct text name = point->name;
    bool is_entry = ends_with(name, TEXT("_entry"));

    /* No interrupt lasts across a switch, so its end was lost. */
    if (ends_with(name, TEXT("sched_switch")) && find_cpu(interrupts, cpu))
        *find_cpu(interrupts, cpu) = (struct cpu_interrupts){0};
    if (!is_entry && !ends_with(name, TEXT("_exit")))
        return;
    name.length -= is_entry ? strlen("_entry") : strlen("_exit");

    enum level level = level_of(name);
    if (level == LEVEL_COUNT)
        return;
    interrupts->by_cpu.value_size = sizeof(struct cpu_interrupts);
    interrupts->levels_seen |= 1U << level;

    struct cpu_interrupts *own =
        table_value(&interrupts->by_cpu, table_add(&interrupts->by_cpu, KEY_OF(cpu), NULL));
    own->kinds[level] = !is_entry              ? NULL
                        : level == LEVEL_TIMER ? "timer"
                        : level == LEVEL_IRQ   ? "irq"
                                               : softirq_kind(point->fields);
}

static bool is_from_ftrace(const struct event *point)
{
    return point->name.length && memchr(point->name.data, ':', point->name.length);
}

struct text interrupt_of(const struct interrupts *interrupts, const struct event *point, int cpu)
{
    const struct cpu_interrupts *own = find_cpu(interrupts, cpu);
    struct field flag;
    bool is_flagged =
        fields_find(point->fields, TEXT("interrupt"), &flag) && flag.type == FIELD_STRING;
    /* A softirq that a hard one broke into is a bystander too. */
    int lowest = is_flagged && text_equal(flag.string, TEXT("irq")) ? LEVEL_IRQ : LEVEL_SOFTIRQ;

    if (!is_flagged && is_from_ftrace(point))
        return TEXT("");
    for (int level = LEVEL_COUNT - 1; own && level >= lowest; level--)
        if (own->kinds[level])
            return text_of(own->kinds[level]);
    return is_flagged ? flag.string : TEXT("");
}

bool is_threads_own(const struct interrupts *interrupts, const struct event *point, int cpu)
{
    const unsigned needed = 1U << LEVEL_SOFTIRQ | 1U << LEVEL_TIMER;

    return point->head.tid > 0 && interrupt_of(interrupts, point, cpu).length == 0 &&
           (is_from_ftrace(point) || (interrupts->levels_seen & needed) == needed);
}
