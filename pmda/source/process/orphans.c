#include "pmda/source/process/orphans.h"

#include "pmda/source/process/proc/credentials.h"

#include <unistd.h>

void orphans_expect(struct orphans *orphans, struct process *job, int32_t subreaper)
{
    id_list children = {0};

    proc_list_children(&children, subreaper, subreaper);
    table_clear(&orphans->bystanders);
    for (size_t i = 0; i < children.count; i++)
        table_add(&orphans->bystanders, KEY_OF(children.items[i]), NULL);
    free(children.items);
    orphans->job = proc_is_ours() ? job : NULL;
    orphans->subreaper = subreaper;
}

static bool is_recorders_own(int32_t pid)
{
    struct buffer text = {0};
    struct proc_stat stat;
    const char *environment = proc_read(&text, "/proc/%d/environ", pid);
    bool is_own =
        pid == getppid() || pid == getpid() ||
        (environment && strcmp(environment, "WEAVE_RECORDER=1") == 0) ||
        (proc_read_stat(pid, 0, &stat) && stat.is_forked && strcmp(stat.name, "pmweave") == 0);

    /* Nothing above can be told of one that is in an exec, or that ended meanwhile. */
    is_own = is_own || !proc_read(&text, "/proc/%d/cmdline", pid) || text.length == 0;
    buffer_free(&text);
    return is_own;
}

void orphans_list(struct orphans *orphans, id_list *pids)
{
    struct table before = orphans->adopted;
    id_list all = {0};

    orphans->adopted = (struct table){0};
    credentials_assume(geteuid(), getegid());
    proc_list_children(&all, orphans->subreaper, orphans->subreaper);
    for (size_t i = 0; i < all.count; i++) {
        int32_t pid = all.items[i];
        if (table_has(&orphans->bystanders, KEY_OF(pid)) ||
            (!table_has(&before, KEY_OF(pid)) && is_recorders_own(pid)))
            continue;
        table_add(&orphans->adopted, KEY_OF(pid), NULL);
        *ARRAY_PUSH(*pids) = pid;
    }
    table_clear(&before);
    free(all.items);
}

void orphans_free(struct orphans *orphans)
{
    table_clear(&orphans->bystanders);
    table_clear(&orphans->adopted);
}
