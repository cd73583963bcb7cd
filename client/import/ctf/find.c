#include "client/import/ctf/find.h"

#include "client/import/settings.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    DEPTH_MAX = 6, /* SESSION/archives/CHUNK/ust/uid/1000/64-bit */
    HEAD_SIZE = 4096,
    METADATA_MAGIC = 0x75d11d57,
    PACKET_SIZE_AT = 28,
    PACKET_VERSION_AT = 35, /* both in the header of a packet of metadata */
    RECORD_SEPARATOR = 0x1e
};

int ctf_metadata_version(struct text head)
{
    uint32_t magic;

    if (head.length <= PACKET_VERSION_AT)
        return 0;
    memcpy(&magic, head.data, sizeof magic);
    if (magic == METADATA_MAGIC || __builtin_bswap32(magic) == METADATA_MAGIC)
        return head.data[PACKET_VERSION_AT] == 2 ? 2 : 1;
    if (head.data[0] == RECORD_SEPARATOR && memmem(head.data, head.length, "\"preamble\"", 10))
        return 2;
    return memcmp(head.data, "/* CTF 1", 8) == 0;
}

/* Either version gives it near the start, as hostname = "NAME" or "hostname": "NAME". */
static uint64_t hash_of_host(struct text head)
{
    const char *end = head.data + head.length;
    const char *key = memmem(head.data, head.length, "hostname", strlen("hostname"));
    const char *stop = key ? key + strlen("hostname") : NULL, *start = NULL;

    for (int quotes = 0; quotes < 2 && stop && stop + 1 < end; quotes++) {
        start = stop + 1;
        stop = memchr(start, '"', end - start);
    }
    return start && stop ? text_hash((struct text){start, stop - start}) : 0;
}

/* libbabeltrace2 2.0 never comes back from metadata that ends inside a packet's content. */
static bool is_cut_short(int descriptor)
{
    uint32_t header[PACKET_SIZE_AT / 4 + 1];

    for (off_t at = 0; pread(descriptor, header, sizeof header, at) == sizeof header;) {
        bool is_swapped = header[0] == __builtin_bswap32(METADATA_MAGIC);
        uint32_t content_bits = header[PACKET_SIZE_AT / 4 - 1], bits = header[PACKET_SIZE_AT / 4];
        if ((header[0] != METADATA_MAGIC && !is_swapped) || bits == 0)
            break;
        off_t last = at + (is_swapped ? __builtin_bswap32(content_bits) : content_bits) / 8 - 1;
        if (pread(descriptor, &(char){0}, 1, last) != 1)
            return true;
        at += max_i64((is_swapped ? __builtin_bswap32(bits) : bits) / 8, 1);
    }
    return false;
}

static bool add_if_trace(const char *directory, struct ctf_traces *found)
{
    char *path = must_format("%s/metadata", directory), bytes[HEAD_SIZE];
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    free(path);
    if (descriptor < 0)
        return false;
    struct text head = {bytes, max_i64(read(descriptor, bytes, sizeof bytes), 0)};
    found->is_cut_short |= is_cut_short(descriptor);
    close(descriptor);
    if (!ctf_metadata_version(head))
        return false;
    found->has_version_2 |= ctf_metadata_version(head) == 2;
    found->has_kernel |= memmem(head.data, head.length, "\"kernel\"", strlen("\"kernel\"")) != NULL;
    found->is_mixed |= found->count > 0 && found->host != hash_of_host(head);
    found->host = hash_of_host(head);
    found->paths = must_realloc(found->paths, found->count + 1, sizeof *found->paths);
    found->paths[found->count++] = must_strdup(directory);
    return true;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void find_below(const char *directory, int depth, struct ctf_traces *found)
{
    struct dirent **entries;
    struct stat status;

    if (add_if_trace(directory, found) || depth == DEPTH_MAX)
        return;
    int count = scandir(directory, &entries, is_visible, versionsort);
    for (int i = 0; i < count; i++) {
        char *path = must_format("%s/%s", directory, entries[i]->d_name);
        if (found->is_mixed || stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
            found->is_mixed = true;
        else
            find_below(path, depth + 1, found);
        free(path);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

struct ctf_traces ctf_traces_find(struct string_list paths)
{
    struct ctf_traces found = {0};

    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i], *name = path_last_part(path);
        size_t length = strcmp(name, "metadata") ? strlen(path) : (size_t)(name - path);
        char *directory = length ? text_dup((struct text){path, length}) : must_strdup(".");
        find_below(directory, 0, &found);
        free(directory);
    }
    return found;
}

void ctf_traces_free(struct ctf_traces *found)
{
    for (size_t i = 0; i < found->count; i++)
        free(found->paths[i]);
    free(found->paths);
}
