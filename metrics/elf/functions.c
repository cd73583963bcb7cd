#include "metrics/elf/functions.h"

#include "metrics/config/config.h"
#include "metrics/util/glob.h"

typedef ARRAY_OF(struct elf_symbol) symbol_list;

/* The file's language if that walks the stack, where a probe on a return puts a strange address. */
static const char *find_unwinder(const struct elf_file *file)
{
    static const char *const signs[][2] = {
        {"rust_eh_personality", "Rust"}, {"__cxa_throw", "C++"}, {"__gxx_personality_v0", "C++"}};
    GElf_Shdr header;

    if (elf_file_section(file, ".gopclntab", &header) ||
        elf_file_section(file, ".go.buildinfo", &header))
        return "Go";
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        for (size_t j = 0; j < file->symbols.count; j++)
            if (strcmp(file->symbols.items[j].name, signs[i][0]) == 0)
                return signs[i][1];
    return NULL;
}

/* These are not called and do not return once, or look at who called them. */
static bool returns_oddly(const char *name)
{
    static const char *const globs[] = {
        "setjmp",       "sigsetjmp", "*etcontext",      "swapcontext",  "start_context", "dlopen",
        "dlmopen",      "dlsym",     "dlvsym",          "backtrace",    "clone",         "clone3",
        "restore_rt",   "*mcount",   "dl_start_user",   "dl_runtime_*", "dl_tlsdesc_*",  "fentry__",
        "x86.get_pc_*", "Unwind_*",  "dl_iterate_phdr", "x86_*_thunk*", "morestack*",    "*.cold*"};

    for (size_t i = 0; i < COUNT_OF(globs); i++)
        if (glob_match(text_of(globs[i]), text_of(name + strspn(name, "_"))))
            return true;
    return false;
}

static bool is_function(const struct elf_symbol *symbol)
{
    return symbol->is_defined && (symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC);
}

/* Inside a function, the top of the stack is no return address. Any of its names may be odd. */
static bool has_odd_return(const struct elf_file *file, uint64_t address)
{
    for (const struct elf_symbol *symbol = file->symbols.items;
         symbol < file->symbols.items + file->symbols.count; symbol++)
        if (is_function(symbol) &&
            (address == symbol->address ? returns_oddly(symbol->name)
                                        : address - symbol->address < symbol->size))
            return true;
    return address == file->header.e_entry;
}

/* Of the names of one function, the plainest comes first. */
static int compare_symbols(const void *a, const void *b)
{
    const struct elf_symbol *left = a, *right = b;

    return ORDER(left->address, right->address)
               ?: ORDER(strspn(left->name, "_"), strspn(right->name, "_"))
               ?: strcmp(left->name, right->name);
}

/* A glob passes over what is no call: the part of a function that the compiler has put aside. */
static symbol_list find_by_name(const struct elf_file *file, const char *glob, bool superseded)
{
    symbol_list found = {0};

    for (const struct elf_symbol *symbol = file->symbols.items;
         symbol < file->symbols.items + file->symbols.count; symbol++)
        if (symbol->is_defined && symbol->type == STT_FUNC && symbol->is_superseded == superseded &&
            (strcmp(glob, symbol->name) == 0 ||
             (glob_match(text_of(glob), text_of(symbol->name)) && !strstr(symbol->name, ".cold") &&
              !strchr(symbol->name, ':') && text_is_plain(text_of(symbol->name)))) &&
            elf_file_offset(file, symbol->address, PF_X))
            *ARRAY_PUSH(found) = *symbol;
    ARRAY_SORT(found, compare_symbols);
    return found;
}

static symbol_list find_by_offset(const struct elf_file *file, const char *name)
{
    symbol_list found = {0};
    char *end;
    uint64_t offset = strncmp(name, "0x", 2) == 0 ? strtoull(name, &end, 16) : 0;
    GElf_Phdr segment;

    for (int i = 0; offset && !*end && gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
            offset - segment.p_offset < segment.p_filesz)
            *ARRAY_PUSH(found) = (struct elf_symbol){
                .name = name, .address = offset - segment.p_offset + segment.p_vaddr};
    return found;
}

static bool is_indirect(const struct elf_file *file, const char *name)
{
    for (size_t i = 0; i < file->symbols.count; i++)
        if (file->symbols.items[i].type == STT_GNU_IFUNC &&
            strcmp(file->symbols.items[i].name, name) == 0)
            return true;
    return false;
}

static bool refuse(const struct elf_file *file, const char *name, struct error *error)
{
    const char **names = must_calloc(file->symbols.count + 1, sizeof *names), **next = names;

    for (size_t i = 0; i < file->symbols.count; i++)
        if (is_function(&file->symbols.items[i]))
            *next++ = file->symbols.items[i].name;
    const char *nearest = config_nearest(name, names);
    free(names);
    if (is_indirect(file, name))
        return error_set(error, "%s only chooses an implementation at start-up; name that instead",
                         name);
    if (strncmp(name, "0x", 2) == 0 || (nearest && strcmp(nearest, name) == 0))
        return error_set(error, "%s is not in the file's code", name);
    if (nearest)
        return error_set(error, "no function %s; did you mean %s?", name, nearest);
    return error_set(error, "no function %s; is the file stripped, or the name mangled?", name);
}

static void add_site(struct probe_sites *sites, const char *function, uint64_t offset,
                     bool is_return, const char *arguments)
{
    *ARRAY_PUSH(*sites) = (struct probe_site){
        .event = must_format(UPROBE_PREFIX "%s_%s", is_return ? "exit" : "enter", function),
        .offset = offset,
        .arguments = must_strdup(arguments),
        .is_return = is_return,
    };
}

bool functions_find(const struct elf_file *file, const struct probe_pattern *pattern,
                    enum returns returns, struct probe_sites *sites, struct error *error)
{
    const char *unwinder = find_unwinder(file);
    symbol_list found = find_by_offset(file, pattern->name);

    if (found.count == 0)
        found = find_by_name(file, pattern->name, false);
    if (found.count == 0 && !is_indirect(file, pattern->name))
        found = find_by_name(file, pattern->name, true);
    for (size_t i = 0; i < found.count && sites->count <= PROBE_SITES_MAX; i++) {
        const struct elf_symbol *symbol = &found.items[i];
        uint64_t offset = elf_file_offset(file, symbol->address, PF_X);
        if (i > 0 && symbol[-1].address == symbol->address)
            continue;
        bool is_unsafe =
            returns == RETURNS_SAFE && (unwinder || has_odd_return(file, symbol->address));
        add_site(sites, symbol->name, offset, false, pattern->arguments);
        if (!is_unsafe && returns != RETURNS_NEVER)
            add_site(sites, symbol->name, offset, true, "ret=$retval:s64");
        if (is_unsafe && !*sites->notice.message)
            error_set(&sites->notice,
                      "the return of %s is not traced: that can %s%s program (see returns in "
                      "weave-kernel(5))",
                      symbol->name, unwinder ? "crash a " : "break the", unwinder ?: "");
    }
    free(found.items);
    return found.count > 0 || refuse(file, pattern->name, error);
}
