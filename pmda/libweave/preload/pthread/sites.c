/* dladdr() knows only exported functions, and waits for any thread that is in dlopen(). */
#include "pmda/libweave/preload/pthread/sites.h"

#include "pmda/libweave/preload/pthread/symbols.h"
#include "pmda/libweave/preload/wrap.h"

#include <dlfcn.h>
#include <link.h>

enum {
    ADDRESS_SIZE = sizeof "0x" + 2 * sizeof(uintptr_t),
    SITE_BITS = 9,
    SITES_TRIED = 32,
    HEADERS_SIZE = 1024, /* of an ELF file; its build id is among them */
    LIBRARY_FRAMES_MAX = 8,
};

struct named_site {
    uint64_t key;
    bool is_ready;
    bool is_in_library; /* C++'s, in a function that has a frame pointer */
    char name[SITE_SIZE];
};

static struct named_site named_sites[1 << SITE_BITS];

/* "0x7f3a40", in `text`. */
static const char *address_name(uintptr_t address, char text[ADDRESS_SIZE])
{
    char *at = text + ADDRESS_SIZE;

    *--at = '\0';
    do
        *--at = "0123456789abcdef"[address % 16];
    while (address /= 16);
    *--at = 'x';
    *--at = '0';
    return at;
}

/* Byte by byte, since a ThreadSanitizer that is linked statically would see memcpy() as a race. */
static void spell_site(volatile char *text, const char *base, uintptr_t offset)
{
    char digits[ADDRESS_SIZE];

    for (size_t i = 0; i < SITE_SIZE - ADDRESS_SIZE - 1 && base[i]; i++)
        *text++ = base[i];
    *text++ = '+';
    for (const char *digit = address_name(offset, digits); (*text++ = *digit); digit++)
        continue;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_library_function(const char *name)
{
    return strstr(name, "__gthread_") || strstr(name, "__glibcxx_") || starts_with(name, "_ZNSt") ||
           starts_with(name, "_ZSt");
}

static bool has_frame_pointer(const char *code)
{
#ifdef __x86_64__
    code += starts_with(code, "\xf3\x0f\x1e\xfa") ? 4 : 0; /* endbr64 */
    return starts_with(code, "\x55\x48\x89\xe5");          /* push %rbp; mov %rsp, %rbp */
#else
    return code == NULL;
#endif
}

struct symbol_search {
    struct named_site *named;
    const char *site;
    const char *loaded; /* the file's start in memory */
    uintptr_t address;  /* of the site, in the file's terms */
};

static void find_symbol(void *context, const char *file, size_t size)
{
    const struct symbol_search *search = context;
    uintptr_t start;

    /* An upgrade may have put another file under the name. */
    if (size < HEADERS_SIZE || memcmp(file, search->loaded, HEADERS_SIZE) != 0)
        return;
    const char *name = elf_function_at(file, size, search->address, &start);
    if (!name)
        return;
    spell_site(search->named->name, name, search->address - start);
    search->named->is_in_library =
        is_library_function(name) && has_frame_pointer(search->site - (search->address - start));
}

/* A library that is loaded in place of another has other names for the same addresses. */
static uint64_t key_of(const char *site, const char *path)
{
    uint64_t key = (uintptr_t)site;

    while (*path)
        key = key * 31 + (unsigned char)*path++;
    return key * UINT64_C(0x9e3779b97f4a7c15) | 1;
}

/* Writes the name by file to `text`. NULL if it is the best to be had at the moment. */
static const struct named_site *look_up(const char *site, char text[SITE_SIZE])
{
    struct dl_find_object object;

    site--; /* into the call, which may be the last of its line or function */
    if (_dl_find_object((void *)site, &object) != 0) {
        spell_site(text, "?", (uintptr_t)site);
        return NULL;
    }
    const char *path = object.dlfo_link_map->l_name;
    uintptr_t address = (uintptr_t)site - object.dlfo_link_map->l_addr;
    uint64_t key = key_of(site, path);
    struct named_site *named = NULL;

    for (size_t i = 0; i < SITES_TRIED && !named; i++) {
        struct named_site *tried = &named_sites[((key >> (64 - SITE_BITS)) + i) % (1 << SITE_BITS)];
        uint64_t found = __atomic_load_n(&tried->key, __ATOMIC_RELAXED);

        if (found == key && __atomic_load_n(&tried->is_ready, __ATOMIC_ACQUIRE))
            return tried;
        if (!found && __atomic_compare_exchange_n(&tried->key, &found, key, false, __ATOMIC_RELAXED,
                                                  __ATOMIC_RELAXED))
            named = tried;
        /* If another thread is naming the same site, both do: neither may wait. */
    }
    spell_site(named ? named->name : text, *path ? basename(path) : program_invocation_short_name,
               address);
    if (named) {
        weave_visit_file_(*path ? path : "/proc/self/exe", find_symbol,
                          &(struct symbol_search){named, site, object.dlfo_map_start, address});
        __atomic_store_n(&named->is_ready, true, __ATOMIC_RELEASE);
    }
    return named;
}

const char *site_name(const void *site, const struct lock_call *call, char text[SITE_SIZE])
{
    const struct named_site *named = look_up(site, text);

    if (named && named->is_in_library && call) {
        void *const *frame = call->frame;

        named = look_up(call->site, text);
        for (int i = 0; named && named->is_in_library && i < LIBRARY_FRAMES_MAX; i++) {
            frame = frame[0];
            named = look_up(frame[1], text);
        }
    }
    return named ? named->name : text;
}
