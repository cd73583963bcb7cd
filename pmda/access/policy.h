/*
 * The agent's own part of weave.conf: who may see what, the named subscriptions, and memory.
 * A policy's filters are tested with the agent's lock held.
 */
#pragma once

#include "metrics/config/config.h"
#include "metrics/filter/filter.h"

enum {
    NAMED_SUBSCRIPTIONS_MAX = 32
};

/* A client, as far as PCP vouches for it. The agent's state holds it as it is. */
struct identity {
    uint32_t uid, gid; /* UID_UNKNOWN for none */
    int32_t pid;       /* 0 unless it is local */
    char program[16];  /* its own word, and no proof of anything */
};

#define NO_IDENTITY ((struct identity){.uid = UID_UNKNOWN, .gid = UID_UNKNOWN})

/* The users who are special, or UID_UNKNOWN. */
struct trust {
    uint32_t owner; /* of a private host */
    uint32_t pcp;   /* whose uid pmproxy lends to anyone */
};

enum sight {
    SEES_NONE,
    SEES_SOME,
    SEES_ALL
};

/* What one client may see. It points into its policy. */
struct view {
    enum sight sight;
    struct filter *filter; /* of [access]; else the next two say */
    uint32_t uid;
    uint32_t *audiences;
    size_t audience_count;
};

struct named_subscription {
    char *name;
    int instance;
    struct filter *filter;
    bool durable;
};

struct access_rule {
    enum sight sight;
    struct filter *filter;
};

struct policy {
    struct trust trust;
    bool stands_in; /* for a file that was refused: nothing stored is to be given up for it */
    size_t memory;
    struct access_rule remote, pcp;
    struct reader *readers;
    size_t reader_count;
    struct named_subscription named[NAMED_SUBSCRIPTIONS_MAX];
    size_t named_count;
};

/* The kinds of section that a policy reads, up to a NULL. */
extern const char *const policy_sections[];

/* It looks up users and groups, so it may block. NULL on failure. */
struct policy *policy_read(const struct config *config, struct trust trust, struct error *error);
void policy_free(struct policy *policy);

const struct named_subscription *policy_find_named(const struct policy *policy, const char *name);

bool policy_lets_control(const struct policy *policy, const struct identity *who);

/* Free it with view_free(). */
struct view policy_view(const struct policy *policy, const struct identity *who);
void view_free(struct view *view);
bool view_shows(const struct view *view, const struct event *event, struct text host);

/* Whether two connections are of one user. All those without an identity are. */
static inline bool identity_is_same_user(const struct identity *a, const struct identity *b)
{
    return a->uid == b->uid;
}
