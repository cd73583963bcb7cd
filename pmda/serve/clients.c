/* Who is behind each of pmcd's connections. pmcd numbers them, and reuses a number at once. */
#include "pmda/serve/serve.h"

#include <fcntl.h>

static struct client **clients;
static size_t client_places, client_count;

/* Requests of pmcd's own come with no connection; they get a place, and no identity. */
static size_t place_of(int context)
{
    return context < 0 ? 0 : (size_t)context + 1;
}

static struct client *client_at(int context)
{
    size_t place = place_of(context);

    if (place >= client_places) {
        clients = must_realloc(clients, place + 1, sizeof *clients);
        while (client_places <= place)
            clients[client_places++] = NULL;
    }
    if (!clients[place]) {
        clients[place] = must_calloc(1, sizeof **clients);
        *clients[place] =
            (struct client){.pmcd = getppid(), .context = context, .who = NO_IDENTITY};
        client_count++;
    }
    return clients[place];
}

struct client *serve_client(const pmdaExt *pmda)
{
    return client_at(pmda->e_context);
}

size_t serve_client_count(void)
{
    return client_count;
}

static uint32_t id_from(struct text text)
{
    uint64_t id = 0;

    for (size_t i = 0; i < text.length && id < UID_UNKNOWN; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return UID_UNKNOWN;
        id = id * 10 + (uint64_t)(text.data[i] - '0');
    }
    return text.length > 0 && id < UID_UNKNOWN ? (uint32_t)id : UID_UNKNOWN;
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
    struct text text = {value, value && length > 0 ? strnlen(value, length) : 0};

    (void)pmda;
    if (attribute == PMDA_ATTR_USERID) {
        who->uid = id_from(text);
    } else if (attribute == PMDA_ATTR_GROUPID) {
        who->gid = id_from(text);
    } else if (attribute == PMDA_ATTR_PROCESSID && id_from(text) <= INT32_MAX) {
        who->pid = (int32_t)id_from(text);
        read_program(who);
    }
    return 0;
}

void serve_end_context(int context)
{
    struct client *client = client_at(context);
    struct core *core = served_agent->core;

    lock_take(&core->lock);
    streams_disconnect(core->subscriptions, client);
    lock_release(&core->lock);
    clients[place_of(context)] = NULL;
    client_count--;
    free(client);
}
