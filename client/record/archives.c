#include "client/record/archives.h"

#include "client/archive/archive.h"
#include "client/record/counters.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>

/* Belongs to its host's thread until the feed is closed. */
struct recorded_host {
    char *base;
    struct host_archive *archive;
    struct counter_plan plan;
    bool has_stream;
};

struct record_archives {
    const struct record_options *options;
    char *directory;
    bool is_new_directory;
    atomic_bool has_any;
    struct allowance allowance;
    struct root_span *root; /* or NULL */
    pthread_mutex_t lock;   /* for each `base` */
    size_t count;
    struct recorded_host hosts[];
};

static bool holds_archive(const char *path)
{
    struct directory_listing files = directory_list(path);
    bool found = false;

    for (size_t i = 0; i < files.count && !found; i++) {
        const char *name = files.entries[i]->d_name;
        char *base = strstr(name, ".meta") ? archive_base_of(name) : NULL;
        found = base;
        free(base);
    }
    directory_listing_free(&files);
    return found;
}

static bool check_name(const struct record_options *options, struct error *error)
{
    const char *output = options->output;
    bool has_slash = output[strlen(output) - 1] == '/';
    struct stat status;

    if (records_hosts(options))
        return options->replaces || !holds_archive(output) ||
               error_set(error,
                         "%s already holds archives; choose another directory, or give --force",
                         output);
    if (has_slash || (stat(output, &status) == 0 && S_ISDIR(status.st_mode)))
        return error_set(error, "%s is a directory; give a name inside it, such as %s%sjob", output,
                         output, has_slash ? "" : "/");
    return archive_name_is_usable(output, error) &&
           (options->replaces || !archive_exists(output) ||
            error_set(error, "the archive %s already exists; choose another name, or give --force",
                      output));
}

struct record_archives *archives_open(const struct record_options *options, struct error *error)
{
    size_t count = records_hosts(options) ? options->sources.hosts.count : 1;
    struct record_archives *archives =
        must_calloc(1, sizeof *archives + count * sizeof *archives->hosts);
    char *copy = must_strdup(options->output);
    char *directory = must_strdup(records_hosts(options) ? copy : dirname(copy));

    free(copy);
    *archives = (struct record_archives){.options = options,
                                         .directory = directory,
                                         .is_new_directory = access(directory, F_OK) < 0,
                                         .allowance.directory = -1,
                                         .lock = PTHREAD_MUTEX_INITIALIZER,
                                         .count = count};
    if (check_name(options, error) && directory_make(directory, error) &&
        (access(directory, W_OK | X_OK) == 0 ||
         error_set(error, "cannot write the archive %s: %s", options->output, strerror(errno))))
        return archives;
    archives_free(archives);
    return NULL;
}

static bool is_taken(const struct record_archives *archives, const char *base)
{
    for (size_t i = 0; i < archives->count; i++)
        if (archives->hosts[i].base && !strcmp(archives->hosts[i].base, base))
            return true;
    return false;
}

/* A host names itself, so the name is not trusted. It must not end as a volume does. */
char *archives_name_for(const char *host)
{
    char *name = text_dup(text_cut(text_of(host), 100));

    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '-' &&
            (*c != '.' || !isalpha((unsigned char)c[1]) || c == name))
            *c = '_';
    return name;
}

static char *choose_base(const struct record_archives *archives, const char *host)
{
    if (!records_hosts(archives->options))
        return must_strdup(archives->options->output);
    char *name = archives_name_for(host);
    char *base = must_format("%s/%s", archives->directory, name);
    for (int number = 2; is_taken(archives, base); number++) {
        free(base);
        base = must_format("%s/%s-%d", archives->directory, name, number);
    }
    free(name);
    return base;
}

static void open_archive(struct record_archives *archives, struct recorded_host *host,
                         const struct fetched *first)
{
    struct error error;

    pthread_mutex_lock(&archives->lock);
    host->base = choose_base(archives, first->host->name);
    pthread_mutex_unlock(&archives->lock);
    if (archive_name_is_usable(host->base, &error)) {
        if (archives->options->replaces)
            archive_remove(host->base);
        host->archive = host_archive_open(host->base, first, archives->options->packed,
                                          &archives->allowance, &error);
    }
    if (!host->archive)
        return allowance_stop(&archives->allowance, &error);
    host_archive_watch_root(host->archive, archives->root);
    archives->has_any = true;
}

static void take(void *context, size_t index, const struct fetched *fetched)
{
    struct record_archives *archives = context;
    struct recorded_host *host = &archives->hosts[index];

    host->has_stream |= fetched->batch != NULL;
    if (!host->base && !archives->allowance.stopped)
        open_archive(archives, host, fetched);
    if (host->archive)
        host_archive_add(host->archive, fetched);
}

static int64_t choose(void *context, size_t index, struct sample_occasion occasion,
                      pmid_list *pmids)
{
    struct record_archives *archives = context;

    return counter_plan_choose(&archives->hosts[index].plan, archives->options, occasion, pmids);
}

struct feed_observer archives_observer(struct record_archives *archives, struct root_span *root)
{
    archives->root = root;
    /* The command's span gets as much room as the end of an archive. */
    allowance_init(&archives->allowance, archives->directory, archives->options->max_size,
                   archives->count + (root != NULL));
    return (struct feed_observer){archives, !records_hosts(archives->options), choose, take,
                                  root ? root->head.parent : 0};
}

const struct allowance *archives_allowance(const struct record_archives *archives)
{
    return &archives->allowance;
}

bool archives_exist(const struct record_archives *archives)
{
    return archives->has_any;
}

struct recorded_totals archives_close(struct record_archives *archives, bool keeps)
{
    struct recorded_host *hosts = archives->hosts, *end = hosts + archives->count;
    struct recorded_totals totals = {0};
    bool has_stream = false;

    for (const struct recorded_host *host = hosts; host < end; host++)
        has_stream |= host->has_stream;
    for (struct recorded_host *host = hosts; host < end; host++) {
        if (host->archive && archives->root && archives->root->ended)
            host_archive_end_root(host->archive, archives->options->sources.filter);
        totals.gone += host->archive && !host_archive_is_in_place(host->archive);
        if (host->archive)
            host_archive_close(host->archive, &totals);
        if (host->archive && !(keeps && has_stream))
            archive_remove(host->base);
        counter_plan_free(&host->plan);
        free(host->base);
    }
    if (archives->is_new_directory)
        rmdir(archives->directory); /* if it is empty */
    return keeps && has_stream ? totals : (struct recorded_totals){0};
}

void archives_free(struct record_archives *archives)
{
    allowance_free(&archives->allowance);
    free(archives->directory);
    free(archives);
}
