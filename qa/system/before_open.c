/*
 * A library to load into the agent, which puts a rotation at the worst moment: between the
 * listing of a directory and the opening of a file. If the file `before-open.NAME` is beside a file
 * that is about to be opened, it is run as a script, once.
 */
#include <dlfcn.h>
#include <linux/limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/types.h>
#include <sys/wait.h>
#include <unistd.h>

/* Not from <fcntl.h>, whose parameters have reserved names. */
__attribute__((visibility("default"))) int openat(int directory, const char *name, int flags, ...);

static void run_script(int directory, const char *name)
{
    char script[PATH_MAX];
    snprintf(script, sizeof script, "before-open.%s", name);
    if (renameat(directory, script, directory, "before-open") != 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        if (fchdir(directory) == 0)
            execlp("sh", "sh", "before-open", NULL);
        _exit(1);
    }
    waitpid(child, NULL, 0);
}

int openat(int directory, const char *name, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    run_script(directory, name);
    return ((typeof(openat) *)dlsym(RTLD_NEXT, "openat"))(directory, name, flags, mode);
}
