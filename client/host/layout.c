#include "client/host/layout.h"

#include "client/host/daemon.h"
#include "client/base/files.h"
#include "metrics/catalog/catalog.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>

#define PLAIN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789/._+-"
#define AGENT_LINK "pcp/pmdaweave"
#define SETUP_LOG "log/setup.log"

static bool is_plain(const char *directory)
{
    return !directory[strspn(directory, PLAIN_CHARACTERS)] &&
           strlen(directory) + sizeof "/" HOST_SOCKET < sizeof((struct sockaddr_un){0}.sun_path);
}

static char *alias_of(const char *directory)
{
    return must_format("/tmp/pmweave-%016" PRIx64, text_hash(text_of(directory)));
}

char *layout_address(const char *directory)
{
    if (is_plain(directory))
        return must_format("unix:%s/" HOST_SOCKET, directory);
    char *alias = alias_of(directory);
    char *address = must_format("unix:%s/host/" HOST_SOCKET, alias);
    free(alias);
    return address;
}

static bool is_own_directory(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

static bool make_link(const char *directory, const char *name, const char *target,
                      struct error *error)
{
    char *path = must_format("%s/%s", directory, name);

    unlink(path);
    bool ok = symlink(target, path) == 0 ||
              error_set(error, "cannot make the link %s: %s", path, strerror(errno));
    free(path);
    return ok;
}

/* The link is in a directory of its own, since other users may not follow one in /tmp itself. */
bool layout_link_address(const char *directory, struct error *error)
{
    if (is_plain(directory))
        return true;
    char *alias = alias_of(directory);
    mkdir(alias, 0700);
    bool ok = is_own_directory(alias) && chmod(alias, 0711) == 0
                  ? make_link(alias, "host", directory, error)
                  : error_set(error, "cannot make %s; choose a short, plain directory name", alias);
    free(alias);
    return ok;
}

void layout_unlink_address(const char *directory)
{
    char *alias = alias_of(directory);

    if (is_own_directory(alias))
        directory_remove(alias);
    free(alias);
}

static bool write_in(const char *directory, const char *name, struct text contents,
                     struct error *error)
{
    char *path = must_format("%s/%s", directory, name);

    unlink(path);
    bool ok = file_write(path, contents, error);
    free(path);
    return ok;
}

static bool make_directories(const char *directory, struct error *error)
{
    static const char *const names[] = {"log", "state", "pcp/config/pmda"};
    bool ok = true;

    for (size_t i = 0; ok && i < COUNT_OF(names); i++) {
        char *path = must_format("%s/%s", directory, names[i]);
        ok = directory_make(path, error);
        free(path);
    }
    return ok;
}

static bool check_config(const char *directory, const char *path, struct error *error)
{
    char *agent = library_path("pmdaweave");
    const char *arguments[] = {agent, "-C", "-c", path, NULL};
    bool ok = daemon_run(
        &(struct daemon_options){.arguments = arguments, .directory = directory, .log = SETUP_LOG},
        error);

    if (!ok && !strncmp(error->message, "pmdaweave: ", strlen("pmdaweave: ")))
        error_set(error, "%s", error->message + strlen("pmdaweave: "));
    free(agent);
    return ok;
}

/* What the user wrote there is put aside, not lost. */
static void keep_old_config(const char *path)
{
    char *old = must_format("%s.old", path);
    struct stat status;

    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0)
        rename(path, old);
    free(old);
}

/* A link, so that editing either name and reloading works. A pipe can only be copied. */
static bool adopt_config(const char *directory, const char *path, const char *file,
                         struct error *error)
{
    char *target = realpath(file, NULL), *own = realpath(path, NULL);
    struct buffer contents = {0};
    struct stat status;
    bool ok;

    if (target && stat(target, &status) == 0 && S_ISREG(status.st_mode)) {
        ok = check_config(directory, target, error);
        if (ok && (!own || strcmp(own, target) != 0)) {
            keep_old_config(path);
            ok = make_link(directory, HOST_CONFIG, target, error);
        }
    } else if ((ok = file_read(file, &contents, error))) {
        keep_old_config(path);
        ok = write_in(directory, HOST_CONFIG, buffer_text(&contents), error) &&
             check_config(directory, path, error);
    }
    buffer_free(&contents);
    free(target);
    free(own);
    return ok;
}

static bool write_config(const char *directory, const char *config_file, struct text config,
                         struct error *error)
{
    char *path = must_format("%s/" HOST_CONFIG, directory);
    struct stat status;
    bool ok = true;

    if (config_file) {
        ok = adopt_config(directory, path, config_file, error);
    } else {
        if (config.length > 0 || lstat(path, &status) < 0)
            ok = write_in(directory, HOST_CONFIG, config, error);
        /* A text of one section is pmweave's own, with nothing in it from the user. */
        if (config.length == 0 || memchr(config.data + 1, '[', config.length - 1))
            ok = ok && check_config(directory, path, error);
    }
    free(path);
    return ok;
}

/* Adds the entries of the file's root to `root`, and the rest of it to `rest`. */
static bool split_name_space(const char *agent, struct buffer *root, struct buffer *rest,
                             struct error *error)
{
    char *path = must_format("%s/pmns/root_%s", pmGetConfig("PCP_VAR_DIR"), agent);
    struct buffer file = {0};

    buffer_add_char(&file, '\n');
    bool ok = file_read(path, &file, error);
    const char *start = strstr(buffer_string(&file), "\nroot"), *open, *close;
    if (ok && start && (open = strchr(start, '{')) && (close = strchr(open, '}'))) {
        buffer_add(root, open + 1, close - open - 1);
        buffer_format(rest, "%.*s%s", (int)(start - file.data), file.data, close + 1);
    } else if (ok) {
        ok = error_set(error, "%s is not a name space with a root", path);
    }
    buffer_free(&file);
    free(path);
    return ok;
}

/* pmcd's name space must be one file: PCP's two agents' and ours. pmnsmerge would run five
 * programs, and so take a quarter of a short recording's time. */
static bool write_name_space(const char *directory, struct error *error)
{
    char *ours = library_path("pmns");
    struct buffer merged = {0}, rest = {0};

    buffer_format(&merged, "#define WEAVE %d\nroot {\n    weave\n", WEAVE_DEFAULT_DOMAIN);
    bool ok = split_name_space("pmcd", &merged, &rest, error) &&
              split_name_space("linux", &merged, &rest, error) && file_read(ours, &rest, error);
    buffer_format(&merged, "}\n%s", buffer_string(&rest));
    ok = ok && write_in(directory, HOST_PMNS, buffer_text(&merged), error);
    buffer_free(&merged);
    buffer_free(&rest);
    free(ours);
    return ok;
}

/* pmcd.conf cannot quote every path. pmcd runs in the directory, so relative ones do as well. */
static bool write_pmcd_config(const char *directory, const char *name, struct error *error)
{
    const char *agents = pmGetConfig("PCP_PMDAS_DIR");
    const char *base = is_plain(directory) ? directory : ".";
    char *agent = library_path("pmdaweave"), *rings = must_format("%s/" HOST_RINGS, directory);
    /* Whoever made a link there also restores it. The agent cannot make a name that ends in ".". */
    const char *dot = readlink(rings, &(char){0}, 1) > 0 ? "/." : "";
    struct buffer config = {0};

    buffer_format(&config, "pmcd 2 dso pmcd_init %s/pmcd/pmda_pmcd.so\n", agents);
    buffer_format(&config, "linux 60 dso linux_init %s/linux/pmda_linux.so\n", agents);
    buffer_format(&config,
                  "weave %d pipe binary %s/" AGENT_LINK " -d %d -p -l %s/" HOST_AGENT_LOG
                  " -c %s/" HOST_CONFIG " -r %s/" HOST_RINGS "%s -s %s/state%s%s\n",
                  WEAVE_DEFAULT_DOMAIN, base, WEAVE_DEFAULT_DOMAIN, base, base, base, dot, base,
                  name ? " -H " : "", name ? name : "");
    bool ok = make_link(directory, AGENT_LINK, agent, error) &&
              write_in(directory, HOST_PMCD_CONFIG, buffer_text(&config), error);
    buffer_free(&config);
    free(rings);
    free(agent);
    return ok;
}

bool layout_write(const char *directory, const char *name, const char *config_file,
                  struct text config, struct error *error)
{
    return make_directories(directory, error) &&
           write_config(directory, config_file, config, error) &&
           write_name_space(directory, error) && write_pmcd_config(directory, name, error);
}
