#include "pmda/source/process/stacks/perf_map.h"

#include "pmda/source/process/stacks/code_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    READ_MAX = 1 << 20
};

/* Takes a number and a space. The line's newline stops it. */
static bool take_hex(const char **at, uint64_t *value)
{
    char *end;

    if (!isxdigit((unsigned char)**at))
        return false;
    *value = strtoull(*at, &end, 16);
    *at = end + 1;
    return *end == ' ';
}

size_t perf_map_parse(struct code_ranges *functions, struct text text)
{
    size_t done = 0;
    const char *end;

    while (done < text.length && (end = memchr(text.data + done, '\n', text.length - done))) {
        const char *at = text.data + done;
        uint64_t start, size;
        if (take_hex(&at, &start) && take_hex(&at, &size) && at < end)
            code_ranges_add(functions, (struct code_range){.start = start, .end = start + size},
                            text_cut((struct text){at, end - at}, FUNCTION_NAME_MAX));
        done = end + 1 - text.data;
    }
    return done;
}

void perf_map_update(struct perf_map *map, int32_t pid, uid_t owner, int64_t born)
{
    char path[32];
    struct stat status;

    snprintf(path, sizeof path, "/tmp/perf-%d.map", pid);
    int file = open_regular_file(path, O_NOFOLLOW, &status);
    if (file < 0)
        return;
    if (status.st_uid == owner && status.st_nlink == 1 && status.st_mtime >= born / SECOND - 1 &&
        status.st_size != map->offset) {
        if (status.st_size < map->offset) {
            code_ranges_clear(&map->functions);
            map->offset = 0;
        }
        char *data = must_realloc(NULL, READ_MAX, 1);
        size_t length = max_i64(0, pread(file, data, READ_MAX, map->offset));
        size_t taken = perf_map_parse(&map->functions, (struct text){data, length});
        map->is_behind = length == READ_MAX;
        map->offset += (off_t)taken;
        free(data);
    }
    close(file);
}
