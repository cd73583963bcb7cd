/*
 * An agent that runs as root looks at each user's processes with that user's rights, so the kernel
 * decides what they may learn. This changes the calling thread only.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The agent's, without a system call. */
uint32_t credentials_own_uid(void);

/* False if it cannot; then nothing may be read on the user's behalf. */
bool credentials_assume(uint32_t uid, uint32_t gid);

/* The real group of a process of that user's, which /proc wants the reader to share. */
uint32_t credentials_group_of(uint32_t uid, int32_t pid);
