/* Finds the CTF traces in and below a directory, by their metadata files. */
#pragma once

#include "client/feed/types/options.h"

struct ctf_traces {
    char **paths;
    size_t count;
    bool has_version_2, is_cut_short, has_kernel;
    bool is_mixed; /* with other hosts' traces or other files: the feed opens each by itself */
    uint64_t host;
};

/* The major version of CTF whose metadata starts so, or 0. */
int ctf_metadata_version(struct text head);

/* A trace's metadata file stands for its directory. */
struct ctf_traces ctf_traces_find(struct string_list paths);
void ctf_traces_free(struct ctf_traces *found);
