/* Whether a program has a file open for writing, and so may add to it after its rotation. */
#pragma once

enum file_writers {
    WRITERS_NONE,
    WRITERS_SOME,
    WRITERS_UNKNOWN
};

enum file_writers writers_of(int file);
