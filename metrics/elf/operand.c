#include "metrics/elf/operand.h"

#include <inttypes.h>
#include <stdio.h>

static bool read_integer(const char *text, int64_t *value)
{
    char *end;

    *value = (int64_t)strtoull(text, &end, 0);
    return end > text && !*end;
}

/* The kernel names each register once, whatever part of it is meant. */
static bool name_x86_register(const char *name, char kernel_name[static 4])
{
    static const char *const names[] = {"ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip"};
    char *end;
    long number = *name == 'r' ? strtol(name + 1, &end, 10) : 0;

    if (number >= 8 && number <= 15)
        return snprintf(kernel_name, 4, "r%ld", number);
    name += *name == 'r' || *name == 'e';
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strncmp(name, names[i], 2) == 0 ||
            (i < 4 && *name == *names[i] && (name[1] == 'l' || name[1] == 'h')))
            return snprintf(kernel_name, 4, "%s", names[i]);
    return false;
}

/* Static variables of one name may be several, and the note does not say which is meant. */
static bool find_variable(const struct elf_file *file, const char *name, int64_t *address)
{
    *address = 0;
    for (const struct elf_symbol *symbol = file->symbols.items;
         symbol < file->symbols.items + file->symbols.count; symbol++) {
        if (!symbol->is_defined || symbol->type == STT_TLS || strcmp(symbol->name, name) != 0)
            continue;
        if (*address && *address != (int64_t)symbol->address)
            return false;
        *address = (int64_t)symbol->address;
    }
    return *address;
}

/* Adds up a displacement such as 40+stats or stats-8, and counts the variables in it. */
static bool add_up(char *terms, const struct elf_file *file, uint64_t *sum, int *variables)
{
    for (char *term = terms, *end; *term; term = end) {
        bool is_negative = *term == '-';
        term += *term == '-' || *term == '+';
        end = term + strcspn(term, "+-");
        char next = *end;
        int64_t value;
        *end = '\0';
        bool is_number = read_integer(term, &value);
        if (!is_number && (is_negative || !find_variable(file, term, &value)))
            return false;
        *end = next;
        *variables += !is_number;
        *sum += is_negative ? -(uint64_t)value : (uint64_t)value;
    }
    return true;
}

static void translate_x86(char *text, const struct elf_file *file, uint64_t site,
                          struct operand *operand)
{
    char *base = strstr(text, "(%"), name[4] = "ip";
    uint64_t displacement = 0;
    int64_t constant;
    int variables = 0;

    if (*text == '$' && read_integer(text + 1, &constant))
        snprintf(operand->fetch, sizeof operand->fetch, "\\%" PRId64, constant);
    if (*text == '%' && !strchr(text, ':') && name_x86_register(text + 1, name)) {
        snprintf(operand->fetch, sizeof operand->fetch, "%%%s", name);
        if (text[2] == 'h')
            strcpy(operand->type, "b8@8/16");
    }
    /* The kernel cannot add two registers. */
    if (*text == '$' || *text == '%' || strchr(text, ',') ||
        (base && !name_x86_register(base + 2, name)))
        return;
    if (base)
        *base = '\0';
    /* A variable lies at a fixed distance from the probe, whose address the kernel puts in ip. */
    if (add_up(text, file, &displacement, &variables) && variables == (strcmp(name, "ip") == 0))
        snprintf(operand->fetch, sizeof operand->fetch, "%+" PRId64 "(%%%s)",
                 (int64_t)(displacement - (variables ? site : 0)), name);
}

static bool name_arm_register(const char *name, char kernel_name[static 4])
{
    int64_t number;

    if (strcmp(name, "sp") == 0)
        return snprintf(kernel_name, 4, "sp");
    return (*name == 'x' || *name == 'w') && read_integer(name + 1, &number) && number >= 0 &&
           number <= 30 && snprintf(kernel_name, 4, "x%d", (int)number);
}

static void translate_arm(char *text, struct operand *operand)
{
    char name[4];
    int64_t number = 0;

    if (read_integer(text + (*text == '#'), &number)) {
        snprintf(operand->fetch, sizeof operand->fetch, "\\%" PRId64, number);
    } else if (name_arm_register(text, name)) {
        snprintf(operand->fetch, sizeof operand->fetch, "%%%s", name);
    } else if (*text == '[') {
        text[strcspn(text, "]")] = '\0';
        const char *base = strsep(&text, ",") + 1;
        if (name_arm_register(base, name) &&
            read_integer(text ? text + strspn(text, " #") : "0", &number))
            snprintf(operand->fetch, sizeof operand->fetch, "%+" PRId64 "(%%%s)", number, name);
    }
}

bool operand_take(const char **rest, const struct elf_file *file, uint64_t site,
                  struct operand *operand)
{
    const char *start = *rest + strspn(*rest, " "), *end = start;

    for (bool in_brackets = false; *end && (in_brackets || *end != ' '); end++)
        in_brackets = *end == '[' || (in_brackets && *end != ']');
    *rest = end;
    *operand = (struct operand){0};

    /* A negative size is that of a signed number, and an f after it marks floating point. */
    char *text = text_dup((struct text){start, (size_t)(end - start)}), *at = text;
    long size = strchr(text, '@') ? strtol(text, &at, 10) : 8;
    at += *at == '@';
    if (size >= -8 && size <= 8 && __builtin_popcountl(labs(size)) == 1 && !strchr(at, '@')) {
        snprintf(operand->type, sizeof operand->type, "%c%ld", size < 0 ? 's' : 'u',
                 8 * labs(size));
        if (file->header.e_machine == EM_X86_64)
            translate_x86(at, file, site, operand);
        else if (file->header.e_machine == EM_AARCH64)
            translate_arm(at, operand);
    }
    free(text);
    return end > start;
}
