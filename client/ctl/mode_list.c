#include "client/ctl/mode_list.h"

#include "client/base/pcp.h"
#include "metrics/event/json.h"
#include "metrics/util/glob.h"

#include <inttypes.h>

/* The values of one metric, with the names of its instances. */
struct instance_values {
    pcp_result *result;
    int *numbers;
    char **names;
    int name_count;
};

static int instances_fetch(struct instance_values *instances, const char *metric, bool wants_names)
{
    pmID pmid = pcp_lookup(metric);
    pmDesc description;
    *instances = (struct instance_values){0};
    int code = pmid == PM_ID_NULL ? PM_ERR_NAME : pmFetchHighRes(1, &pmid, &instances->result);
    if (code < 0)
        return code;
    pmValueSet *values = instances->result->vset[0];
    pmSortHighResInstances(instances->result);
    if (wants_names && values->numval > 0 && pmLookupDesc(pmid, &description) >= 0)
        instances->name_count =
            pmGetInDom(description.indom, &instances->numbers, &instances->names);
    return values->numval;
}

static void instances_free(struct instance_values *instances)
{
    if (instances->result)
        pcp_free_result(instances->result);
    if (instances->name_count > 0) {
        free(instances->numbers);
        free(instances->names);
    }
}

static int compare_instances(const void *number, const void *value)
{
    return ORDER(*(const int *)number, ((const pmValue *)value)->inst);
}

/* False if the instance went away between two fetches. A string is the caller's to free. */
static bool instances_get(const struct instance_values *instances, int number, int type,
                          pmAtomValue *atom)
{
    const pmValueSet *values = instances->result ? instances->result->vset[0] : NULL;
    const pmValue *value = values && values->numval > 0
                               ? bsearch(&number, values->vlist, values->numval,
                                         sizeof *values->vlist, compare_instances)
                               : NULL;
    return value && pmExtractValue(values->valfmt, value, type, atom, type) >= 0;
}

static char *instances_string(const struct instance_values *instances, int number)
{
    pmAtomValue atom;
    return instances_get(instances, number, PM_TYPE_STRING, &atom) ? atom.cp : must_strdup("");
}

/* Decodes %XX. */
static char *unescape_name(const char *text)
{
    char *name = must_strdup(text), *out = name;

    for (; *text; text++, out++) {
        *out = *text;
        if (*text == '%' && text[1] && text_decode_hex((struct text){text + 1, 2}, out, 1))
            text += 2;
    }
    *out = '\0';
    return name;
}

static void entry_free(struct mode_entry *entry)
{
    free(entry->name);
    free(entry->mode);
    free(entry->program);
}

/* Takes over the entry's strings. One with no mode has gone since its name was fetched. */
static void add_if_selected(mode_list *list, struct mode_selection selection,
                            struct mode_entry entry)
{
    bool matches = selection.patterns.count == 0;

    for (size_t i = 0; i < selection.patterns.count; i++)
        matches |= glob_match(text_of(selection.patterns.items[i]), text_of(entry.name));
    if (matches && *entry.mode && (!selection.pid || selection.pid == entry.pid))
        *ARRAY_PUSH(*list) = entry;
    else
        entry_free(&entry);
}

void mode_list_free(mode_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        entry_free(&list->items[i]);
    free(list->items);
}

/* A marker's instance is named UID:PID:NAME. */
static int fetch_markers(mode_list *list, struct mode_selection selection)
{
    struct instance_values modes, programs, counts;
    int code = instances_fetch(&modes, "weave.marker.mode", true);
    instances_fetch(&programs, "weave.marker.program", false);
    instances_fetch(&counts, "weave.marker.counted", false);
    for (int i = 0; i < modes.name_count; i++) {
        int number = modes.numbers[i];
        pmAtomValue counted = {0};
        char *rest;
        instances_get(&counts, number, PM_TYPE_U64, &counted);
        struct mode_entry entry = {.uid = strtoul(modes.names[i], &rest, 10),
                                   .mode = instances_string(&modes, number),
                                   .program = instances_string(&programs, number),
                                   .counted = counted.ull};
        entry.pid = strtol(rest + (*rest == ':'), &rest, 10);
        entry.name = unescape_name(rest + (*rest == ':'));
        add_if_selected(list, selection, entry);
    }
    instances_free(&modes);
    instances_free(&programs);
    instances_free(&counts);
    return code;
}

static void fetch_kernel_events(mode_list *list, struct mode_selection selection)
{
    struct instance_values modes;
    instances_fetch(&modes, "weave.kernel.events", true);
    for (int i = 0; i < modes.name_count; i++)
        add_if_selected(list, selection,
                        (struct mode_entry){.name = must_strdup(modes.names[i]),
                                            .is_kernel = true,
                                            .mode = instances_string(&modes, modes.numbers[i]),
                                            .program = must_strdup("kernel")});
    instances_free(&modes);
}

int mode_list_fetch(mode_list *list, struct mode_selection selection)
{
    int code = fetch_markers(list, selection);

    if (code >= 0)
        fetch_kernel_events(list, selection);
    return code;
}

static int compare_entries(const void *a, const void *b)
{
    const struct mode_entry *left = a, *right = b;
    return left->pid != right->pid ? ORDER(left->pid, right->pid) : strcmp(left->name, right->name);
}

static void add_json(struct buffer *out, const struct mode_entry *entry)
{
    JSON_OPEN(out, NULL, '{');
    JSON_STRING(out, "source", entry->is_kernel ? "kernel" : "marker");
    JSON_STRING(out, "name", entry->name);
    JSON_STRING(out, "mode", entry->mode);
    if (!entry->is_kernel) {
        JSON_INT(out, "uid", entry->uid);
        JSON_INT(out, "pid", entry->pid);
        buffer_add_uint(json_key(out, "counted"), entry->counted);
        JSON_STRING(out, "program", entry->program);
    }
    buffer_add_text(out, TEXT("}\n"));
}

static void add_padded(struct buffer *out, const char *text, int width)
{
    size_t start = out->length;
    buffer_add_printable(out, text_of(text));
    buffer_format(out, "%*s ", (int)max_i64(width - (int64_t)(out->length - start), 0), "");
}

static void add_row(struct buffer *out, const struct mode_entry *entry)
{
    if (entry->is_kernel)
        buffer_format(out, "%7s %7s ", "-", "-");
    else
        buffer_format(out, "%7ld %7lu ", entry->pid, entry->uid);
    add_padded(out, entry->program, 16);
    add_padded(out, entry->mode, 7);
    buffer_format(out, "%10" PRIu64 " ", entry->counted);
    buffer_add_printable(out, text_of(entry->name));
    buffer_add_char(out, '\n');
}

void mode_list_format(mode_list *list, bool json, struct buffer *out)
{
    ARRAY_SORT(*list, compare_entries);
    if (!json)
        buffer_format(out, "%7s %7s %-16s %-7s %10s %s\n", "PID", "UID", "PROGRAM", "MODE",
                      "COUNTED", "NAME");
    for (size_t i = 0; i < list->count; i++)
        (json ? add_json : add_row)(out, &list->items[i]);
}
