/* Each qa/fuzz/fuzz_*.c is a libFuzzer target; qa/fuzz/seeds/NAME/ may hold inputs to start from.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
