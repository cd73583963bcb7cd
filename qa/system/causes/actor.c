/*
 * Plays one part in a job, under whatever name it is linked to. It takes the steps in its
 * arguments: cpu:MS nap:MS        computes for that much CPU time, or sleeps emit:N copy:N writes N
 * blocks, or copies its input; N is then how many to expect cpus:MS naps:MS      spreads that much
 * over the blocks of the next emit or copy touch:FILE await:FILE lock:FILE sync:FILE run:COMMAND
 *   listen:ADDRESS accept reply ask:ADDRESS
 * An address is a Unix socket or, if it ends in ".port", a file with a TCP port of the loopback.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char block[32768];
static long spread_cpu, spread_nap; /* in us */
static int listener = -1, client = -1;

static long must(long result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static void compute(long microseconds)
{
    static volatile unsigned sum;

    for (clock_t end = clock() + microseconds; clock() < end;)
        for (int i = 0; i < 20000; i++)
            sum = sum * 3 + i;
}

static void pass_blocks(long count, int reads)
{
    for (long i = 0; reads || i < count; i++) {
        size_t size = reads ? fread(block, 1, sizeof block, stdin) : sizeof block;
        if (size == 0)
            return;
        compute(spread_cpu / count);
        if (spread_nap)
            usleep(spread_nap / count);
        must(write(STDOUT_FILENO, block, size), "write");
    }
}

static int create(const char *file)
{
    return (int)must(open(file, O_WRONLY | O_CREAT | O_CLOEXEC, 0666), file);
}

static int open_socket(const char *name, int (*join)(int, __CONST_SOCKADDR_ARG, socklen_t))
{
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    struct sockaddr_in port = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int is_tcp = strstr(name, ".port") != NULL;
    int end = (int)must(socket(is_tcp ? AF_INET : AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), name);

    if (!is_tcp) {
        snprintf(path.sun_path, sizeof path.sun_path, "%s", name);
        must(join(end, (struct sockaddr *)&path, sizeof path), name);
        return end;
    }

    int file = (int)must(open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0666), name);
    if (read(file, &port.sin_port, sizeof port.sin_port) == 0 && join == connect)
        errx(1, "%s has no port", name);
    must(join(end, (struct sockaddr *)&port, sizeof port), name);
    must(getsockname(end, (struct sockaddr *)&port, &(socklen_t){sizeof port}), name);
    must(write(file, &port.sin_port, sizeof port.sin_port), name);
    close(file);
    return end;
}

static void run(const char *command)
{
    if (must(fork(), "fork") == 0)
        _exit(execlp("sh", "sh", "-c", command, NULL));
    wait(NULL);
}

static void write_to_disk(const char *name)
{
    for (int file = create(name);; usleep(5000)) {
        for (int i = 0; i < 16; i++)
            must(pwrite(file, block, sizeof block, i * (off_t)sizeof block), name);
        fsync(file);
    }
}

static void take_step(const char *verb, const char *object)
{
    long number = strtol(object, NULL, 10);

#define IS(word) (strcmp(verb, word) == 0)
    if (IS("cpu"))
        compute(number * 1000);
    else if (IS("nap"))
        usleep(number * 1000);
    else if (IS("cpus") || IS("naps"))
        *(IS("cpus") ? &spread_cpu : &spread_nap) = number * 1000;
    else if (IS("emit") || IS("copy"))
        pass_blocks(number ?: 1, IS("copy"));
    else if (IS("touch"))
        close(create(object));
    else if (IS("await"))
        while (access(object, F_OK) != 0)
            usleep(3000);
    else if (IS("lock"))
        must(flock(create(object), LOCK_EX), object);
    else if (IS("sync"))
        write_to_disk(object);
    else if (IS("run"))
        run(object);
    else if (IS("listen"))
        must(listen(listener = open_socket(object, bind), 1), object);
    else if (IS("accept"))
        client = (int)must(accept4(listener, NULL, NULL, SOCK_CLOEXEC), verb);
    else if (IS("reply"))
        must(write(client, block, 1), verb);
    else if (IS("ask"))
        must(read(open_socket(object, connect), block, 1), object);
    else
        errx(2, "no such step: %s", verb);
}

int main(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        char *object = strdupa(words[i]);
        const char *verb = strsep(&object, ":");
        take_step(verb, object ?: "");
    }
    return 0;
}
