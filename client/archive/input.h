/* One file of an archive as a stream of bytes, decompressed if need be. One thread at a time. */
#pragma once

#include "metrics/util/text.h"

#include <sys/types.h>

/* The length of a compression suffix at the end of `path`, or 0. */
size_t input_suffix_length(const char *path);
/* The file that holds `path`, itself or compressed, for the caller to free; or NULL. */
char *input_locate(const char *path);

struct input;

struct input *input_open(const char *path, struct error *error);
/* Whatever its name: `program -dc` decompresses it, or it is plain if that is NULL. */
struct input *input_open_with(const char *path, const char *program, struct error *error);
void input_close(struct input *input);

/* The next `length` bytes, aligned to a word, or NULL if the file ends before them. They may be
 * changed, and last until the next call. */
char *input_peek(struct input *input, size_t length);
char *input_peek_unaligned(struct input *input, size_t length);
/* The same, but fewer than `most` bytes where the file ends. */
struct text input_peek_some(struct input *input, size_t most);
/* Only bytes that were peeked at. */
void input_skip(struct input *input, size_t length);
/* Going back in a compressed file starts it again. */
void input_seek(struct input *input, off_t offset);

off_t input_offset(const struct input *input);
/* Why the file ended early, or NULL. */
const char *input_failure(const struct input *input);
