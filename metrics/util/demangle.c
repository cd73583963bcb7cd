#include "metrics/util/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdlib.h>

struct demangling {
    struct buffer name;
    jmp_buf enough; /* a short symbol can stand for gigabytes */
};

static void add_piece(const char *piece, size_t length, void *context)
{
    struct demangling *work = context;

    buffer_add(&work->name, piece, length);
    if (work->name.length > FUNCTION_NAME_MAX)
        longjmp(work->enough, 1);
}

/* Rust comes first, since its older names are valid C++ ones too. */
static void demangle_into(struct demangling *work, const char *symbol)
{
    if (setjmp(work->enough))
        return;
    if (rust_demangle_callback(symbol, 0, add_piece, work))
        return;
    work->name.length = 0;
    if (cplus_demangle_v3_callback(symbol, 0, add_piece, work))
        return;
    work->name.length = 0;
    buffer_add_text(&work->name, text_of(symbol));
}

char *demangle(const char *symbol)
{
    struct demangling work = {0};
    char *bare = text_dup((struct text){symbol, min_size(strcspn(symbol, "@"), MANGLED_MAX)});

    demangle_into(&work, bare);
    char *name = text_dup(text_cut(buffer_text(&work.name), FUNCTION_NAME_MAX));
    buffer_free(&work.name);
    free(bare);
    return name;
}
