#include "pmda/serve/clients.h"

#include "metrics/batch/chart.h"

#include <fcntl.h>

struct served served;

/* By context number, which pmcd reuses at once. Its own requests have a negative one. */
static struct table clients = {.value_size = sizeof(struct client)};

static struct client *client_at(int context)
{
    bool added;
    struct client *client = table_value(&clients, table_add(&clients, KEY_OF(context), &added));

    if (added)
        *client = (struct client){
            .pmcd = getppid(), .context = context, .who = {.uid = UID_UNKNOWN, .gid = UID_UNKNOWN}};
    return client;
}

struct client *client_of(const pmdaExt *pmda)
{
    return client_at(pmda->e_context);
}

size_t client_count(void)
{
    return clients.count;
}

bool client_is_admin(const struct client *client)
{
    return policy_is_admin(&served.core->settings->policy, &client->who);
}

static void read_program(struct identity *who)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/comm", who->pid);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    ssize_t length = read(descriptor, who->program, sizeof who->program);
    who->program[length > 0 ? length - 1 : 0] = '\0'; /* in place of the newline */
    close(descriptor);
}

int serve_attribute(int context, int attribute, const char *value, int length, pmdaExt *pmda)
{
    struct identity *who = &client_at(context)->who;
    uint32_t id =
        identity_parse_id((struct text){value, value && length > 0 ? strnlen(value, length) : 0});

    (void)pmda;
    if (attribute == PMDA_ATTR_USERID) {
        who->uid = id;
    } else if (attribute == PMDA_ATTR_GROUPID) {
        who->gid = id;
    } else if (attribute == PMDA_ATTR_PROCESSID && id <= INT32_MAX) {
        who->pid = (int32_t)id;
        read_program(who);
    }
    return 0;
}

void serve_end_context(int context)
{
    lock_take(&served.core->lock);
    streams_disconnect(served.core->subscriptions, client_at(context));
    lock_release(&served.core->lock);
    chart_free(client_at(context)->chart);
    table_remove(&clients, table_find(&clients, KEY_OF(context)));
}
