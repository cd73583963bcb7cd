// Uses the CPU under known call chains, in the way that its first argument names. It stops when
// its standard input ends, or with "brief" by itself.
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

static bool goes_on()
{
    pollfd input = {0, POLLIN, 0};
    return poll(&input, 1, 0) == 0;
}

namespace work
{
template <typename T> __attribute__((noipa)) void spin(T count)
{
    for (volatile T i = 0; i < count; i = i + 1)
        continue;
}
} // namespace work

extern "C" {
void middle(bool brief)
{
    while (brief ? clock() < CLOCKS_PER_SEC / 5 : goes_on())
        work::spin(1000000);
}

void outer(bool brief)
{
    middle(brief);
}

void handler(int)
{
    outer(false);
}

int recurse(int depth)
{
    volatile char room[1000] = {};
    depth ? (void)recurse(depth - 1) : outer(false);
    return room[0];
}

// Runs a copy of a function, as a runtime runs what it has compiled.
void run_compiled()
{
    void *code =
        mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[32];
    memcpy(code, (void *)work::spin<long>, 128);
    __builtin___clear_cache((char *)code, (char *)code + 128);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%p 1000 replaced\n%p 80 JS:*hot a.js;1\n", code, code);
    fclose(map);
    while (goes_on())
        ((void (*)(long))code)(1000000);
    unlink(path);
}
}

int main(int, char **argv)
{
    auto is = [&](const char *way) { return strcmp(argv[1], way) == 0; };
    timespec now;

    if (is("thread")) {
        std::thread(outer, false).join();
    } else if (is("signal")) {
        signal(SIGUSR1, handler);
        raise(SIGUSR1);
    } else if (is("deep")) {
        recurse(100);
    } else if (is("compiled")) {
        run_compiled();
    } else if (is("vdso")) {
        for (int i = 1; i % 10000 || goes_on(); i++)
            clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#ifndef STATIC
    } else if (is("dlopen")) {
        auto function = (void (*)(bool))dlsym(dlopen(argv[2], RTLD_NOW), "outer");
        printf("loaded\n");
        fflush(stdout);
        function(false);
#endif
    } else {
        if (is("delete"))
            unlink(argv[0]);
        outer(is("brief"));
    }
}
