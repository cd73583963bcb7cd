/*
 * Jobs for the tests of the process source. Each prints the pids or tids that it started.
 *   process_load crowd|threads COUNT   they all live until standard input ends
 *   process_load reuse COUNT SEED      children with few pids, in a PID namespace; "PID NAME"
 *   process_load spin MILLISECONDS     of CPU time, with 64 MiB
 *   process_load leave MILLISECONDS    likewise, in a thread that outlives the first
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void *await_input(void *unused)
{
    dprintf(STDOUT_FILENO, "%d\n", gettid());
    return read(STDIN_FILENO, &(char){0}, 1) < 0 ? NULL : unused;
}

static void crowd(long count)
{
    for (long i = 0; i < count; i++)
        if (fork() == 0)
            _exit(await_input(NULL) != NULL);
    while (wait(NULL) > 0)
        continue;
}

static void threads(long count)
{
    pthread_t *all = calloc(count, sizeof *all);

    for (long i = 0; i < count; i++)
        if (pthread_create(&all[i], NULL, await_input, NULL) != 0)
            exit(1);
    for (long i = 0; i < count; i++)
        pthread_join(all[i], NULL);
    free(all);
}

static void reuse(long count, unsigned seed)
{
    static const char *const programs[][2] = {{"true", NULL}, {"false", NULL}, {"sleep", "0.03"}};

    for (long i = 0; i < count; i++) {
        const char *const *program = programs[rand_r(&seed) % 3];
        FILE *last = fopen("/proc/sys/kernel/ns_last_pid", "we");
        if (!last || fprintf(last, "%d", 5000 + rand_r(&seed) % 3) < 0 || fclose(last) != 0)
            exit(1);
        pid_t child = fork();
        if (child == 0)
            _exit(execlp(program[0], program[0], program[1], NULL));
        waitpid(child, NULL, 0);
        dprintf(STDOUT_FILENO, "%d %s\n", child, program[0]);
    }
}

__attribute__((noinline)) static void spin(long milliseconds)
{
    static volatile char memory[64 << 20];

    for (size_t at = 0; at < sizeof memory; at += 4096)
        memory[at] = 1;
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
        for (int i = 0; i < 1000000; i++)
            memory[0] = (char)i;
}

static void *spin_later(void *milliseconds)
{
    usleep(100000);
    spin(strtol(milliseconds, NULL, 10));
    usleep(200000);
    return NULL;
}

int main(int count, char **words)
{
    if (count < 3)
        return 2;
    long number = strtol(words[2], NULL, 10);

    if (strcmp(words[1], "crowd") == 0)
        crowd(number);
    else if (strcmp(words[1], "threads") == 0)
        threads(number);
    else if (strcmp(words[1], "reuse") == 0 && count > 3)
        reuse(number, strtoul(words[3], NULL, 10));
    else if (strcmp(words[1], "leave") == 0 &&
             pthread_create(&(pthread_t){0}, NULL, spin_later, words[2]) == 0)
        pthread_exit(NULL);
    else
        spin(number);
    return 0;
}
