/*
 * Samples the stacks of some processes while they use a CPU in user mode.
 * Time in the kernel is in no sample. One thread at a time; reading opens the programs' files.
 */
#pragma once

#include "metrics/util/text.h"

enum {
    STACK_TEXT_MAX = 4000
};

/* The equal stacks of one thread during a stretch of time, or else a loss. */
struct stack_sample {
    int32_t pid, tid;
    int64_t time; /* of the first, on CLOCK_MONOTONIC_RAW */
    int64_t cpu;  /* the nanoseconds that they stand for */
    /* "main;compress;deflate", safe to print. Code without a name is "[libz.so.1]", "[anonymous]"
     * or "[unknown]". "[truncated]" stands for outer frames that are missing. */
    struct text stack;
    struct text function; /* the last frame */
    int64_t lost;         /* if not 0, so many records were lost, and only `time` is set */
};

typedef void stack_sample_taker(void *context, const struct stack_sample *sample);

/* One for each job: it thins its samples as the job grows old, and shares files within it. */
struct stack_sampler *stack_sampler_new(void);
void stack_sampler_free(struct stack_sampler *sampler);

/* Follows one thread of `pid`, and the threads that it starts from now on, but no child process.
 * False, with errno, if the kernel refuses or the architecture is unknown. */
bool stack_sampler_follow(struct stack_sampler *sampler, int32_t pid, int32_t tid);
/* Of a process that has ended, after a read: gives its last samples, and frees what it took. */
void stack_sampler_forget(struct stack_sampler *sampler, int32_t pid, stack_sample_taker *take,
                          void *context);

/* Call it at least every 40 ms. It gives a process's samples when their stretch is over, at its
 * exec, and on `flush`. They are in no order, and valid during their call. */
void stack_sampler_read(struct stack_sampler *sampler, bool flush, stack_sample_taker *take,
                        void *context);
