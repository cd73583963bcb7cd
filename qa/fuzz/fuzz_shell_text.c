#include "qa/fuzz/fuzz.h"
#include "metrics/shell/mask.h"
#include "metrics/shell/syntax.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    char name[COMMAND_NAME_SIZE], result[100];

    name_of_command(text, name);
    mask_text(text, result, sizeof result);
    mask_written_words(text, result, sizeof result);
    runs_builtin(command_word(text), "eval");
    if (!name[0] || strlen(name) >= sizeof name || strlen(result) >= sizeof result)
        abort();
    free(text);
    return 0;
}
