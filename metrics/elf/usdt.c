#include "metrics/elf/usdt.h"

#include "metrics/config/config.h"
#include "metrics/elf/operand.h"
#include "metrics/tracepoint/tracepoint.h"
#include "metrics/util/glob.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    NOTE_TYPE = 3,
    ARGUMENTS_MAX = 12
};

/* A note gives only the sizes of arguments. The first row that matches names them. */
static const char *const known_arguments[][2] = {
    {"postgresql:query__*", "query=arg0:string"},
    {"postgresql:statement__status", "statement=arg0:string"},
    {"postgresql:transaction__*", "transaction=arg0"},
    {"postgresql:lwlock__*", "lock=arg0:string mode=arg1"},
    {"postgresql:lock__wait__*", "tag1=arg0 tag2=arg1 tag3=arg2 tag4=arg3 tag_type=arg4 mode=arg5"},
    {"python:function__*", "file=arg0:string function=arg1:string line=arg2"},
    {"python:line", "file=arg0:string function=arg1:string line=arg2"},
    {"python:import__*", "module=arg0:string found=arg1"},
    {"python:gc__start", "generation=arg0"},
    {"python:gc__done", "collected=arg0"},
    {"python:audit", "event=arg0:string"},
    {"hotspot:class__*", "class=arg0:string:arg1"},
    {"hotspot:compiled__method__*",
     "class=arg0:string:arg1 method=arg2:string:arg3 signature=arg4:string:arg5"},
    {"hotspot:mem__pool__gc__*", "manager=arg0:string:arg1 pool=arg2:string:arg3 used=arg5"},
    {"hotspot:method__compile__*", "compiler=arg0:string:arg1 class=arg2:string:arg3 "
                                   "method=arg4:string:arg5 signature=arg6:string:arg7"},
    {"hotspot:method__*",
     "class=arg1:string:arg2 method=arg3:string:arg4 signature=arg5:string:arg6"},
    {"hotspot:monitor__*", "monitor=arg1 class=arg2:string:arg3"},
    {"hotspot:object__alloc", "class=arg1:string:arg2 size=arg3"},
    {"hotspot:thread__st*", "thread=arg0:string:arg1"},
    {"hotspot:vmops__*", "operation=arg0:string:arg1"},
};

const char *usdt_prerequisite(const char *event)
{
    /* Python 3.11 tests for its calls only in the code that it runs for line. */
    if (glob_match(TEXT(USDT_PREFIX "python:function__*"), text_of(event)))
        return USDT_PREFIX "python:line";
    if (glob_match(TEXT(USDT_PREFIX "postgresql:*__done"), text_of(event)))
        return USDT_PREFIX "postgresql:statement__status";
    return NULL;
}

struct note {
    uint64_t site, semaphore; /* addresses */
    const char *provider, *name, *operands;
};

typedef ARRAY_OF(struct note) note_list;

static bool is_name(const char *name)
{
    return *name && !name[strspn(name, NAME_CHARACTERS "-.")];
}

/* Three addresses, then three strings. `base` is where .stapsdt.base is now, if prelink moved it.
 */
static void add_note(note_list *notes, struct text body, uint64_t base)
{
    const char *strings[3];
    uint64_t addresses[3];

    if (body.length < sizeof addresses)
        return;
    memcpy(addresses, body.data, sizeof addresses);
    body = text_after(body, sizeof addresses);
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        if (!memchr(body.data, '\0', body.length))
            return;
        strings[i] = body.data;
        body = text_after(body, strlen(body.data) + 1);
    }
    uint64_t moved = base ? base - addresses[1] : 0;
    if (is_name(strings[0]) && is_name(strings[1]))
        *ARRAY_PUSH(*notes) =
            (struct note){addresses[0] + moved, addresses[2] ? addresses[2] + moved : 0, strings[0],
                          strings[1], strings[2]};
}

static note_list read_notes(const struct elf_file *file)
{
    note_list notes = {0};
    GElf_Shdr header;
    GElf_Nhdr note;
    uint64_t base = elf_file_section(file, ".stapsdt.base", &header) ? header.sh_addr : 0;
    Elf_Data *data = elf_getdata(elf_file_section(file, ".note.stapsdt", &header), NULL);

    for (size_t at = 0, name, body; (at = gelf_getnote(data, at, &note, &name, &body));)
        if (note.n_type == NOTE_TYPE)
            add_note(&notes, (struct text){(char *)data->d_buf + body, note.n_descsz}, base);
    return notes;
}

struct argument_name {
    struct text name;
    bool is_string, is_length;
    const struct argument_name *length; /* of a string that need not end in a NUL */
};

static bool take_word(const char **at, const char *word)
{
    bool is_there = strncmp(*at, word, strlen(word)) == 0;

    *at += is_there ? strlen(word) : 0;
    return is_there;
}

/* The number after `prefix`, or ARGUMENTS_MAX. */
static size_t take_index(const char **at, const char *prefix)
{
    return take_word(at, prefix) && strspn(*at, "0123456789")
               ? min_size(strtoul(*at, (char **)at, 10), ARGUMENTS_MAX)
               : ARGUMENTS_MAX;
}

/* Reads a list such as "query=arg0:string rows=arg1 user=arg2:string:arg3". */
static bool read_names(const char *list, struct argument_name *names, struct error *error)
{
    for (const char *at = list; *(at += strspn(at, " "));) {
        struct text word = {at, strcspn(at, " ")}, name = {at, strspn(at, NAME_CHARACTERS)};
        const char *end = at + name.length;
        size_t index = take_index(&end, "=arg");
        bool is_string = take_word(&end, ":string"), has_length = is_string && *end == ':';
        size_t length = has_length ? take_index(&end, ":arg") : 0;
        at += word.length;
        if (name.length == 0 || index == ARGUMENTS_MAX || length == ARGUMENTS_MAX || end != at)
            return error_set(
                error, "expected NAME=argN, NAME=argN:string or NAME=argN:string:argM, not '%.*s'",
                TEXT_ARGS(word));
        names[index].name = name;
        names[index].is_string = is_string;
        names[index].length = has_length ? &names[length] : NULL;
        names[length].is_length |= has_length;
    }
    return true;
}

static const char *known_names(const char *event)
{
    for (size_t i = 0; i < COUNT_OF(known_arguments); i++)
        if (glob_match(text_of(known_arguments[i][0]), text_of(event + strlen(USDT_PREFIX))))
            return known_arguments[i][1];
    return "";
}

/* A string is left out where its length cannot be fetched, since other data would follow it. */
static void add_argument(struct buffer *out, const struct argument_name *names,
                         const struct operand *operands, int index)
{
    const struct argument_name *name = &names[index];
    const struct operand *value = &operands[index];
    const struct operand *length = name->length ? &operands[name->length - names] : NULL;

    if (!*value->fetch || (length && !*length->fetch) || (name->is_length && !name->name.length))
        return;
    if (name->name.length)
        buffer_format(out, "%.*s=", TEXT_ARGS(name->name));
    else
        buffer_format(out, "arg%d=", index);
    if (name->is_string && strcmp(value->type + 1, "64") == 0)
        buffer_format(out, "+0(%s):string ", value->fetch);
    else
        buffer_format(out, "%s:%s ", value->fetch, value->type);
    if (length)
        buffer_format(out, LENGTH_FIELD "%d=%s:%s ", index, length->fetch, length->type);
}

static bool add_site(const struct elf_file *file, const struct note *note, const char *given_names,
                     struct probe_sites *sites, struct error *error)
{
    struct argument_name names[ARGUMENTS_MAX] = {0};
    struct buffer arguments = {0};
    struct operand operands[ARGUMENTS_MAX] = {0};
    struct probe_site *site = ARRAY_PUSH(*sites);
    const char *rest = note->operands;

    *site = (struct probe_site){
        .event = must_format(USDT_PREFIX "%s:%s", note->provider, note->name),
        .offset = elf_file_offset(file, note->site, PF_X),
        .semaphore = note->semaphore ? elf_file_offset(file, note->semaphore, PF_W) : 0};
    if (!read_names(*given_names ? given_names : known_names(site->event), names, error))
        return false;
    if (note->semaphore && !site->semaphore && !*sites->notice.message)
        error_set(&sites->notice, "%s may never fire: its semaphore has no place in the file",
                  site->event);
    for (int i = 0; i < ARGUMENTS_MAX && operand_take(&rest, file, note->site, &operands[i]); i++)
        if (!*operands[i].fetch && !*sites->notice.message)
            error_set(&sites->notice, "%s lacks arg%d, which the kernel cannot fetch, in '%.100s'",
                      site->event, i, note->operands);
    for (int i = 0; i < ARGUMENTS_MAX; i++)
        add_argument(&arguments, names, operands, i);
    site->arguments = text_dup(buffer_text(&arguments));
    buffer_free(&arguments);
    return true;
}

static bool refuse(const note_list *notes, const struct probe_pattern *pattern, struct error *error)
{
    const char **names = must_calloc(notes->count + 1, sizeof *names);

    for (size_t i = 0; i < notes->count; i++)
        names[i] = notes->items[i].name;
    const char *nearest = config_nearest(pattern->name, names);
    free(names);
    for (size_t i = 0; nearest && i < notes->count; i++)
        if (notes->items[i].name == nearest)
            return error_set(error, "no such probe; did you mean %s:%s?", notes->items[i].provider,
                             nearest);
    return error_set(error, notes->count ? "no such probe; 'pmweave ctl list usdt:FILE' shows them"
                                         : "the file has no USDT probes");
}

bool usdt_find(const struct elf_file *file, const struct probe_pattern *pattern,
               struct probe_sites *sites, struct error *error)
{
    if (gelf_getclass(file->elf) != ELFCLASS64)
        return error_set(error, "not a 64-bit program or library");
    note_list notes = read_notes(file);
    size_t before = sites->count;
    bool is_valid = true;

    /* The linker may have dropped a probe's code, and kept its note. */
    for (const struct note *note = notes.items; is_valid && note < notes.items + notes.count;
         note++)
        if (glob_match(text_of(pattern->provider), text_of(note->provider)) &&
            glob_match(text_of(pattern->name), text_of(note->name)) &&
            elf_file_offset(file, note->site, PF_X))
            is_valid = add_site(file, note, pattern->arguments, sites, error);
    is_valid = is_valid && (sites->count > before || refuse(&notes, pattern, error));
    free(notes.items);
    return is_valid;
}
