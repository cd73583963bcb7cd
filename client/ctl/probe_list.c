#include "client/ctl/probe_list.h"

#include "metrics/elf/usdt.h"
#include "metrics/event/json.h"
#include "metrics/tracepoint/tracepoint.h"

#include <unistd.h>

static bool is_whole_file(const char *pattern)
{
    return access(pattern + strlen(USDT_PREFIX), F_OK) == 0 ||
           (strchr(pattern, '/') && !strchr(strrchr(pattern, '/'), ':'));
}

bool probe_list_takes(const char *pattern)
{
    return text_starts_with(text_of(pattern), TEXT(USDT_PREFIX)) &&
           (probe_names_file(pattern) || is_whole_file(pattern));
}

static int compare_sites(const void *a, const void *b)
{
    const struct probe_site *left = a, *right = b;

    return strcmp(left->event, right->event) ?: ORDER(left->offset, right->offset);
}

/* Leaves out how each is fetched: "query=+0(%bx):string" becomes "query:string". */
static void add_arguments(struct buffer *out, const char *arguments)
{
    for (const char *at = arguments; *at; at += strcspn(at, " ") + 1) {
        const char *type = strchr(at, ':');
        if (!text_starts_with(text_of(at), TEXT(LENGTH_FIELD)))
            buffer_format(out, "%s%.*s%.*s", at == arguments ? "" : " ", (int)strcspn(at, "="), at,
                          (int)strcspn(type, " "), type);
    }
}

static void add_probe(struct buffer *out, const char *file, const struct probe_site *site,
                      size_t site_count, bool json)
{
    char *name = must_format(USDT_PREFIX "%s:%s", file, site->event + strlen(USDT_PREFIX));
    struct buffer arguments = {0};

    add_arguments(&arguments, site->arguments);
    if (json) {
        JSON_OPEN(out, NULL, '{');
        JSON_STRING(out, "name", name);
        JSON_INT(out, "sites", (int64_t)site_count);
        JSON_STRING(out, "arguments", buffer_string(&arguments));
        buffer_add_text(out, TEXT("}\n"));
    } else {
        buffer_add_printable(out, text_of(name));
        buffer_format(out, "%s%s\n", arguments.length ? "  " : "", buffer_string(&arguments));
    }
    buffer_free(&arguments);
    free(name);
}

bool probe_list_format(const char *pattern, bool json, struct buffer *out, struct error *error)
{
    char *whole = must_format("%s%s", pattern, is_whole_file(pattern) ? ":*:*" : "");
    struct probe_pattern parsed;
    struct probe_sites sites = {0};
    struct elf_file file = {0};
    int descriptor = -1;
    bool found = probe_pattern_parse(&parsed, whole, error) &&
                 (descriptor = probe_open_file(parsed.file, ".", error)) >= 0 &&
                 elf_file_open(&file, descriptor, error) &&
                 usdt_find(&file, &parsed, &sites, error);

    ARRAY_SORT(sites, compare_sites);
    for (size_t first = 0, next = 0; found && first < sites.count; first = next) {
        while (next < sites.count && strcmp(sites.items[next].event, sites.items[first].event) == 0)
            next++;
        add_probe(out, parsed.file, &sites.items[first], next - first, json);
    }
    elf_file_close(&file);
    if (descriptor >= 0)
        close(descriptor);
    probe_sites_free(&sites);
    free(parsed.text);
    free(whole);
    return found || error_set(error, "%.200s: %s", pattern, error->message);
}
