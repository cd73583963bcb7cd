#include "client/ctl/listing.h"

#include "client/base/pcp.h"
#include "metrics/event/json.h"

#include <fnmatch.h>
#include <inttypes.h>

/* The values of one metric, with the names of its instances. */
struct column {
    pcp_result *result;
    int *numbers;
    char **names;
    int name_count;
};

struct listing_entry {
    char *name;
    bool is_kernel;
    unsigned long uid;
    long pid;
    char *mode, *program;
    uint64_t counted;
};

static int column_fetch(struct column *column, const char *metric, bool wants_names)
{
    pmID pmid = pcp_lookup(metric);
    pmDesc description;
    *column = (struct column){0};
    int code = pmid == PM_ID_NULL ? PM_ERR_NAME : pmFetchHighRes(1, &pmid, &column->result);
    if (code < 0)
        return code;
    pmValueSet *values = column->result->vset[0];
    pmSortHighResInstances(column->result);
    if (wants_names && values->numval > 0 && pmLookupDesc(pmid, &description) >= 0)
        column->name_count = pmGetInDom(description.indom, &column->numbers, &column->names);
    return values->numval;
}

static void column_free(struct column *column)
{
    if (column->result)
        pcp_free_result(column->result);
    if (column->name_count > 0) {
        free(column->numbers);
        free(column->names);
    }
}

static int compare_instances(const void *number, const void *value)
{
    return ORDER(*(const int *)number, ((const pmValue *)value)->inst);
}

/* False if the instance went between two fetches. A string is the caller's to free. */
static bool column_get(const struct column *column, int number, int type, pmAtomValue *atom)
{
    const pmValueSet *values = column->result ? column->result->vset[0] : NULL;
    const pmValue *value = values && values->numval > 0
                               ? bsearch(&number, values->vlist, values->numval,
                                         sizeof *values->vlist, compare_instances)
                               : NULL;
    return value && pmExtractValue(values->valfmt, value, type, atom, type) >= 0;
}

static char *column_string(const struct column *column, int number)
{
    pmAtomValue atom;
    return column_get(column, number, PM_TYPE_STRING, &atom) ? atom.cp : must_strdup("");
}

static char *unescaped(const char *text)
{
    char *result = must_strdup(text), *out = result;
    for (; *text; text++) {
        bool is_escape = text[0] == '%' && text[1] && text[2];
        *out++ = (char)(is_escape ? strtol((char[]){text[1], text[2], 0}, NULL, 16) : *text);
        text += is_escape ? 2 : 0;
    }
    *out = '\0';
    return result;
}

static void entry_free(struct listing_entry *entry)
{
    free(entry->name);
    free(entry->mode);
    free(entry->program);
}

static bool is_selected(struct selection selection, const struct listing_entry *entry)
{
    bool matches = selection.patterns.count == 0;
    for (size_t i = 0; i < selection.patterns.count; i++)
        matches |= fnmatch(selection.patterns.items[i], entry->name, FNM_NOESCAPE) == 0;
    return matches && entry->mode[0] && (!selection.pid || selection.pid == entry->pid);
}

static void listing_add(struct listing *listing, struct selection selection,
                        struct listing_entry entry)
{
    if (!is_selected(selection, &entry)) {
        entry_free(&entry);
        return;
    }
    *ARRAY_PUSH(*listing) = entry;
}

void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        entry_free(&listing->items[i]);
    free(listing->items);
}

int listing_fetch_markers(struct listing *listing, struct selection selection)
{
    struct column modes, programs, counts;
    int code = column_fetch(&modes, "weave.marker.mode", true);
    column_fetch(&programs, "weave.marker.program", false);
    column_fetch(&counts, "weave.marker.counted", false);
    for (int i = 0; i < modes.name_count; i++) {
        int number = modes.numbers[i];
        pmAtomValue counted = {0};
        char *rest;
        column_get(&counts, number, PM_TYPE_U64, &counted);
        struct listing_entry entry = {.uid = strtoul(modes.names[i], &rest, 10),
                                      .mode = column_string(&modes, number),
                                      .program = column_string(&programs, number),
                                      .counted = counted.ull};
        entry.pid = strtol(rest + (*rest == ':'), &rest, 10);
        entry.name = unescaped(rest + (*rest == ':'));
        listing_add(listing, selection, entry);
    }
    column_free(&modes);
    column_free(&programs);
    column_free(&counts);
    return code;
}

void listing_fetch_kernel_events(struct listing *listing, struct selection selection)
{
    struct column modes;
    column_fetch(&modes, "weave.kernel.events", true);
    for (int i = 0; i < modes.name_count; i++)
        listing_add(listing, selection,
                    (struct listing_entry){.name = must_strdup(modes.names[i]),
                                           .is_kernel = true,
                                           .mode = column_string(&modes, modes.numbers[i]),
                                           .program = must_strdup("kernel")});
    column_free(&modes);
}

static int compare_entries(const void *a, const void *b)
{
    const struct listing_entry *left = a, *right = b;
    return left->pid != right->pid ? ORDER(left->pid, right->pid) : strcmp(left->name, right->name);
}

static void add_json(struct buffer *out, const struct listing_entry *entry)
{
    buffer_format(out, "{\"source\":\"%s\",\"name\":", entry->is_kernel ? "kernel" : "marker");
    json_add_string(out, text_of(entry->name));
    buffer_format(out, ",\"mode\":");
    json_add_string(out, text_of(entry->mode));
    if (!entry->is_kernel) {
        buffer_format(out,
                      ",\"uid\":%lu,\"pid\":%ld,\"counted\":%" PRIu64 ",\"program\":", entry->uid,
                      entry->pid, entry->counted);
        json_add_string(out, text_of(entry->program));
    }
    buffer_format(out, "}\n");
}

static void add_padded(struct buffer *out, const char *text, int width)
{
    size_t start = out->length;
    buffer_add_printable(out, text_of(text));
    buffer_format(out, "%*s ", (int)max_i64(width - (int64_t)(out->length - start), 0), "");
}

static void add_row(struct buffer *out, const struct listing_entry *entry)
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

void listing_format(struct listing *listing, bool json, struct buffer *out)
{
    ARRAY_SORT(*listing, compare_entries);
    if (!json)
        buffer_format(out, "%7s %7s %-16s %-7s %10s %s\n", "PID", "UID", "PROGRAM", "MODE",
                      "COUNTED", "NAME");
    for (size_t i = 0; i < listing->count; i++)
        (json ? add_json : add_row)(out, &listing->items[i]);
}
