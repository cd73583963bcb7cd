/* Finds the statically defined probes that a pattern names, in a file's SystemTap notes. */
#pragma once

#include "metrics/elf/probe.h"

/* Adds usdt:PROVIDER:NAME for every site. False if there is none. */
bool usdt_find(const struct elf_file *file, const struct probe_pattern *pattern,
               struct probe_sites *sites, struct error *error);

/* An event that must be on for `event` to fire or to be paired, or NULL. */
const char *usdt_prerequisite(const char *event);
