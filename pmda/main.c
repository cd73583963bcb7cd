#include "pmda/agent.h"
#include "pmda/serve/serve.h"
#include "pmda/source/kernel/privilege.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <sys/signalfd.h>

#define DEFAULT_RING_DIRECTORY "/run/pcp-weave"

enum {
    EXIT_USAGE = 2,
    HOUSEKEEPING_SECONDS = 60
};

static pmLongOptions long_options[] = {
    PMDA_OPTIONS_HEADER("Options"),
    PMOPT_DEBUG,
    PMDAOPT_DOMAIN,
    PMDAOPT_LOGFILE,
    {"config", 1, 'c', "FILE", "the configuration [$PCP_SYSCONF_DIR/weave/weave.conf]"},
    {"check", 0, 'C', NULL, "check the configuration and exit"},
    {"hostname", 1, 'H', "NAME", "the name that filters know this host by"},
    {"private", 0, 'p', NULL, "let the agent's own user see all and control tracing"},
    {"rings", 1, 'r', "DIR", "where traced programs write [" DEFAULT_RING_DIRECTORY "]"},
    {"state", 1, 's', "DIR", "where the history is kept [$PCP_VAR_DIR/weave]"},
    PMOPT_HELP,
    PMDA_OPTIONS_END,
};

static uint32_t uid_of(const char *user)
{
    const struct passwd *entry = getpwnam(user);

    return entry ? entry->pw_uid : UID_UNKNOWN;
}

static struct agent_options default_options(void)
{
    static char config[MAXPATHLEN], state[MAXPATHLEN], host[MAXHOSTNAMELEN];

    snprintf(config, sizeof config, "%s/weave/weave.conf", pmGetConfig("PCP_SYSCONF_DIR"));
    snprintf(state, sizeof state, "%s/weave", pmGetConfig("PCP_VAR_DIR"));
    gethostname(host, sizeof host - 1);
    return (struct agent_options){
        .config = config,
        .ring_directory = DEFAULT_RING_DIRECTORY,
        .state_directory = state,
        .host = host,
        .special = {.owner = UID_UNKNOWN, .pcp = uid_of(pmGetConfig("PCP_USER"))},
    };
}

/* libpcp_pmda would take -p to mean a pipe, which is the default anyway. */
static int is_our_option(int option, pmdaOptions *parser)
{
    (void)parser;
    return option == 'p';
}

/* Returns whether only a check is wanted. */
static bool read_options(int argc, char **argv, pmdaInterface *dispatch,
                         struct agent_options *options)
{
    pmdaOptions parser = {.short_options = "c:CD:d:H:l:pr:s:?",
                          .long_options = long_options,
                          .override = is_our_option};
    bool check = false;

    for (int option; (option = pmdaGetOptions(argc, argv, &parser, dispatch)) != EOF;) {
        if (option == 'c') {
            options->config = parser.optarg;
        } else if (option == 'C') {
            check = true;
        } else if (option == 'H') {
            options->host = parser.optarg;
        } else if (option == 'p') {
            /* A private pmcd's PCP_USER is its owner. */
            options->special = (struct special_users){.owner = geteuid(), .pcp = uid_of("pcp")};
        } else if (option == 'r') {
            options->ring_directory = parser.optarg;
        } else if (option == 's') {
            options->state_directory = parser.optarg;
        }
    }
    if (parser.errors || parser.optind < argc) {
        pmdaUsageMessage(&parser);
        exit(EXIT_USAGE);
    }
    return check;
}

static int check_configuration(const struct agent_options *options)
{
    struct agent_settings settings;
    struct error error;

    if (!settings_read(&settings, options->config, false, options->special, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    settings_free(&settings);
    return EXIT_SUCCESS;
}

/* Before any thread starts, so that all of them leave these signals to the descriptor. */
static int watch_signals(void)
{
    sigset_t signals;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* An ignored signal would not come at all, and pmcd may have been started so. */
    signal(SIGHUP, SIG_DFL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    /* SIGCONT stays pending, to tell the process source that the agent was stopped. */
    sigset_t blocked = signals;
    sigaddset(&blocked, SIGCONT);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* False if the signal ends the agent. */
static bool take_signal(int signals, struct agent *agent)
{
    struct signalfd_siginfo received;

    if (read(signals, &received, sizeof received) != sizeof received)
        return true;
    if (received.ssi_signo == SIGHUP)
        agent_begin_reload(agent);
    return received.ssi_signo == SIGHUP;
}

static void serve_until_stopped(pmdaInterface *dispatch, struct agent *agent, int signals)
{
    struct pollfd inputs[] = {
        {.fd = __pmdaInFd(dispatch), .events = POLLIN},
        {.fd = signals, .events = POLLIN},
        {.fd = agent->reload_descriptor, .events = POLLIN},
    };
    time_t last_housekeeping = 0;

    for (;;) {
        if (llabs(time(NULL) - last_housekeeping) >= HOUSEKEEPING_SECONDS) {
            last_housekeeping = time(NULL);
            agent_do_housekeeping(agent);
        }
        if (poll(inputs, COUNT_OF(inputs), HOUSEKEEPING_SECONDS * 1000) <= 0)
            continue;
        if ((inputs[1].revents && !take_signal(signals, agent)) ||
            (inputs[0].revents && __pmdaMainPDU(dispatch) < 0))
            return;
        if (inputs[2].revents)
            agent_finish_reload(agent);
    }
}

int main(int argc, char **argv)
{
    static struct agent agent;
    struct agent_options options = default_options();
    pmdaInterface dispatch = {0};
    struct error error;

    pmSetProgname(argv[0]);
    pmdaDaemon(&dispatch, PMDA_INTERFACE_7, pmGetProgname(), WEAVE_DEFAULT_DOMAIN, "weave.log",
               NULL);
    if (read_options(argc, argv, &dispatch, &options))
        return check_configuration(&options);
    pmdaOpenLog(&dispatch);

    privilege_reduce();
    keep_freed_memory();
    int signals = watch_signals();
    if (!agent_start(&agent, &options, &error)) {
        pmNotifyErr(LOG_CRIT, "%s", error.message);
        return EXIT_FAILURE;
    }
    serve_install(&dispatch, agent.core, agent.runners);
    pmdaConnect(&dispatch);
    if (dispatch.status == 0) {
        fcntl(dispatch.version.any.ext->e_outfd, F_SETPIPE_SZ, (int)MEBIBYTE);
        serve_until_stopped(&dispatch, &agent, signals);
    }
    agent_stop(&agent);
    return dispatch.status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
