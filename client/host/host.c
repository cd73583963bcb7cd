#include "client/host/host.h"

#include "client/base/pcp.h"
#include "client/host/daemon.h"
#include "client/base/files.h"
#include "client/host/layout.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>

#define START_TIMEOUT (60 * SECOND)
#define DRAIN_TIMEOUT (10 * SECOND)

static char *path_in(const struct private_host *host, const char *name)
{
    return must_format("%s/%s", host->directory, name);
}

static void remove_in(const struct private_host *host, const char *name)
{
    char *path = path_in(host, name);

    unlink(path);
    free(path);
}

static bool describe(struct private_host *host, const char *directory, struct error *error)
{
    *host = (struct private_host){.directory = realpath(directory, NULL)};
    if (!host->directory)
        return error_set(error, "%s: %s; make a host with 'pmweave host start'", directory,
                         strerror(errno));
    host->address = layout_address(host->directory);
    host->rings = path_in(host, HOST_RINGS);
    return true;
}

static pid_t running_pmcd(const struct private_host *host)
{
    char *lock = path_in(host, HOST_LOCK);
    pid_t holder = file_lock_holder(lock);

    free(lock);
    return holder;
}

bool private_host_find(struct private_host *host, const char *directory, struct error *error)
{
    if (!describe(host, directory, error))
        return false;
    char *config = path_in(host, HOST_PMCD_CONFIG), *socket = path_in(host, HOST_SOCKET);
    /* Another user may be let in as far as the socket. */
    bool found = access(socket, F_OK) == 0 || access(config, F_OK) == 0;
    if (found) {
        host->pmcd = running_pmcd(host);
    } else {
        error_set(error,
                  errno == EACCES ? "%s is another user's, and closed to you"
                                  : "%s is not a private host; make one with 'pmweave host start'",
                  directory);
        private_host_free(host);
    }
    free(socket);
    free(config);
    return found;
}

/* pmcd would carry on without the port. */
static bool check_port(int port, struct error *error)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    bool ok = probe >= 0 && setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
              bind(probe, (struct sockaddr *)&address, sizeof address) == 0;

    if (!ok)
        error_set(error, "cannot listen on port %d: %s; choose another", port, strerror(errno));
    if (probe >= 0)
        close(probe);
    return ok;
}

static bool start_pmcd(struct private_host *host, const struct private_host_options *options,
                       struct error *error)
{
    static const char *const environment[] = {HOST_PCP_ENVIRONMENT,
                                              "PMCD_ROOT_AGENT=0",
                                              ("PMCD_SOCKET=/proc/self/cwd/" HOST_SOCKET),
                                              "PMCD_MAXPENDING=128",
                                              "PMCD_PORT",
                                              "PMCD_LOCAL",
                                              NULL};
    char *program = pcp_program_path("pmcd"), *config = path_in(host, HOST_PMCD_CONFIG);
    char port[16];

    snprintf(port, sizeof port, "%d", options->port);
    /* pmcd has no option for "no TCP", but it passes over an address that is none. */
    const char *arguments[] = {program,
                               "-f",
                               "-A",
                               "-c",
                               config,
                               "-n",
                               HOST_PMNS,
                               "-s",
                               HOST_SOCKET,
                               "-l",
                               HOST_PMCD_LOG,
                               "-x",
                               "/dev/null",
                               "-q",
                               "30",
                               "-p",
                               port,
                               "-i",
                               options->port ? "127.0.0.1" : "none",
                               options->name ? "-H" : NULL,
                               options->name,
                               NULL};
    remove_in(host, HOST_SOCKET);
    host->pmcd =
        daemon_start(&(struct daemon_options){.arguments = arguments,
                                              .environment = environment,
                                              .directory = host->directory,
                                              .log = HOST_PMCD_LOG,
                                              .lock = HOST_LOCK,
                                              .ends_with_caller = options->ends_with_caller},
                     error);
    free(config);
    free(program);
    return host->pmcd > 0;
}

static bool blame(const struct private_host *host, const char *program, const char *log,
                  struct error *error)
{
    char *path = path_in(host, log), *complaint = file_last_complaint(path);

    error_set(error, "%s did not start%s%s", program, *complaint ? ": " : "", complaint);
    if (!host->is_temporary)
        error_set(error, "%s; see %s", error->message, path);
    free(complaint);
    free(path);
    return false;
}

static bool await_agent(struct private_host *host, struct error *error)
{
    int64_t deadline = clock_read(CLOCK_MONOTONIC) + START_TIMEOUT;
    int previous = pmWhichContext(), context;

    while ((context = pmNewContext(PM_CONTEXT_HOST, host->address)) < 0) {
        if (daemon_has_ended(host->pmcd))
            host->pmcd = 0;
        if (!host->pmcd)
            return blame(host, "pmcd", HOST_PMCD_LOG, error);
        if (clock_read(CLOCK_MONOTONIC) > deadline)
            return error_set(error, "pmcd did not answer within %d s: %s",
                             (int)(START_TIMEOUT / SECOND), pmErrStr(context));
        sleep_for(2 * MILLISECOND);
    }
    /* A log takes its place in the first drain: a line written before that would count as old. */
    int code = pcp_await_drain(DRAIN_TIMEOUT);
    pmDestroyContext(context);
    if (previous >= 0)
        pmUseContext(previous);
    return code >= 0 || code == -ETIME || blame(host, "pmdaweave", HOST_AGENT_LOG, error);
}

static bool write_pid(const struct private_host *host, struct error *error)
{
    char *path = path_in(host, HOST_PID), *line = must_format("%d\n", host->pmcd);
    bool ok = file_write(path, text_of(line), error);

    free(line);
    free(path);
    return ok;
}

static bool start_locked(struct private_host *host, int directory,
                         const struct private_host_options *options, struct error *error)
{
    struct stat status;

    /* Whoever can write there chooses what pmcd runs. */
    if (directory < 0 || fstat(directory, &status) < 0 || status.st_uid != geteuid())
        return error_set(error, "%s is another user's; choose a directory of your own",
                         host->directory);
    if (status.st_mode & S_IWOTH)
        return error_set(error, "anyone can write in %s; choose a directory of your own",
                         host->directory);
    if (TEMP_FAILURE_RETRY(flock(directory, LOCK_EX)) < 0)
        return error_set(error, "cannot lock %s: %s", host->directory, strerror(errno));
    if (running_pmcd(host))
        return error_set(error, "a host is already running in %s; 'pmweave host stop' ends it",
                         host->directory);
    if ((options->port && !check_port(options->port, error)) ||
        !layout_write(host->directory, options->name, options->config_file, options->config, error))
        return false;
    if (layout_link_address(host->directory, error) && start_pmcd(host, options, error) &&
        write_pid(host, error) && await_agent(host, error))
        return true;
    private_host_stop(host);
    return false;
}

bool private_host_start(struct private_host *host, const char *directory,
                        const struct private_host_options *options, struct error *error)
{
    if (!directory_make(directory, error) || !describe(host, directory, error))
        return false;
    host->is_temporary = options->ends_with_caller;
    int lock = open(host->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = start_locked(host, lock, options, error);
    if (lock >= 0)
        close(lock);
    if (!ok)
        private_host_free(host);
    return ok;
}

void private_host_stop(struct private_host *host)
{
    if (host->pmcd > 0)
        daemon_stop(host->pmcd);
    host->pmcd = 0;
    remove_in(host, HOST_PID);
    remove_in(host, HOST_SOCKET);
    layout_unlink_address(host->directory);
}

void private_host_free(struct private_host *host)
{
    free(host->directory);
    free(host->address);
    free(host->rings);
    *host = (struct private_host){0};
}
