#include "pmda/agent.h"

#include "pmda/counters/past.h"
#include "pmda/subscription/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/stat.h>

/* The agent that we replace may still be on its way out; pmcd gives us three seconds. */
static bool lock_with_retries(int descriptor)
{
    enum {
        TRIES = 200,
        PAUSE_US = 10000
    };

    for (int i = 0; i < TRIES; i++, usleep(PAUSE_US))
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0)
            return true;
    return false;
}

static bool claim_state(struct agent *agent, struct error *error)
{
    const char *path = agent->options.state_directory;
    struct stat status;

    if ((mkdir(path, 0700) != 0 && errno != EEXIST) ||
        (agent->state_lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fstat(agent->state_lock, &status) != 0)
        return error_set(error, "cannot use %s for the agent's state: %s", path, strerror(errno));
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(error, "%s must belong to the agent's user, and no other may write there",
                         path);
    return lock_with_retries(agent->state_lock) ||
           error_set(error, "another agent is using %s; stop it, or name another with -s", path);
}

/* `error` is NULL if the file was good. */
static void report_configuration(const struct agent *agent, const struct error *error,
                                 const char *instead)
{
    if (error)
        pmNotifyErr(LOG_ERR, "%s; %s", error->message, instead);
    registry_post_int(METRIC_AGENT_CONFIG_FAILED, NULL, error != NULL);
    registry_post_string(METRIC_AGENT_CONFIG_ERROR, NULL, error ? error->message : "");
    registry_post_int(METRIC_AGENT_RELOADS, NULL, agent->reloads);
}

static void configure_core(struct agent *agent, struct core_settings *settings)
{
    past_set_sampling(!settings->sources_wait); /* its one client is there from the start */
    lock_take(&agent->core->lock);
    core_configure(agent->core, settings);
    lock_release(&agent->core->lock);
}

bool agent_start(struct agent *agent, const struct agent_options *options, struct error *error)
{
    struct agent_settings settings;

    *agent = (struct agent){.options = *options, .reload_descriptor = eventfd(0, EFD_CLOEXEC)};
    if (!claim_state(agent, error))
        return false;
    bool good = settings_read(&settings, options->config, true, options->special, error);
    report_configuration(agent, good ? NULL : error, "using the defaults");
    if (!good && !settings_read(&settings, NULL, true, options->special, error))
        return false;

    agent->clock = clock_new(options->state_directory);
    agent->core =
        core_open(options->state_directory, settings.core->memory, agent->clock, options->host);
    if (!good) {
        settings.core->is_fallback = true;
        settings.core->memory = core_stored_memory(agent->core);
    }
    configure_core(agent, settings.core);
    agent->config = settings.config;
    struct source_context context = {
        .clock = agent->clock,
        .ring_directory = options->ring_directory,
        .state_directory = options->state_directory,
        .host = options->host,
        .uses_defaults = !good,
    };
    agent->runners = runners_start(agent->core, &context, settings.of_sources);
    free(settings.of_sources);
    return true;
}

void agent_stop(struct agent *agent)
{
    /* The state is always consistent, so there is no need to wait for a thread that is stuck. */
    if (!runners_stop(agent->runners) || agent->reloading)
        return;
    core_close(agent->core);
    clock_free(agent->clock);
    config_free(agent->config);
    close(agent->reload_descriptor);
    close(agent->state_lock);
}

static void *reload(void *argument)
{
    struct agent *agent = argument;
    struct special_users special = agent->options.special;

    if (agent->only_groups)
        agent->reloaded.core = core_settings_read(agent->config, special, &agent->reload_error);
    else
        settings_read(&agent->reloaded, agent->options.config, false, special,
                      &agent->reload_error);
    eventfd_write(agent->reload_descriptor, 1);
    return NULL;
}

static void start_reloader(struct agent *agent, bool only_groups)
{
    agent->only_groups = only_groups;
    int failure = pthread_create(&agent->reloader, NULL, reload, agent);
    agent->reloading = failure == 0;
    if (failure)
        pmNotifyErr(LOG_ERR, "cannot read %s again: %s", agent->options.config, strerror(failure));
}

void agent_begin_reload(struct agent *agent)
{
    agent->reload_again = agent->reloading;
    if (!agent->reloading)
        start_reloader(agent, false);
}

void agent_finish_reload(struct agent *agent)
{
    struct agent_settings *settings = &agent->reloaded;
    eventfd_t unused;

    eventfd_read(agent->reload_descriptor, &unused);
    pthread_join(agent->reloader, NULL);
    agent->reloading = false;
    if (settings->core)
        configure_core(agent, settings->core);
    if (settings->config) {
        runners_reconfigure(agent->runners, settings->of_sources);
        free(settings->of_sources);
        config_free(agent->config);
        agent->config = settings->config;
        agent->reloads++;
        pmNotifyErr(LOG_INFO, "%s is in force", agent->options.config);
    }
    if (!agent->only_groups)
        report_configuration(agent, settings->core ? NULL : &agent->reload_error,
                             "the last good configuration stays in force");
    else if (!settings->core)
        pmNotifyErr(LOG_WARNING, "%s; the readers stay as they were", agent->reload_error.message);
    *settings = (struct agent_settings){0};
    if (agent->reload_again)
        agent_begin_reload(agent);
}

void agent_do_housekeeping(struct agent *agent)
{
    lock_take(&agent->core->lock);
    streams_expire(agent->core->subscriptions, time(NULL));
    lock_release(&agent->core->lock);
    if (agent->core->settings->policy.readers.has_groups && !agent->reloading)
        start_reloader(agent, true);
}
