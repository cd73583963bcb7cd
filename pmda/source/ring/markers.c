#include "pmda/source/ring/markers.h"

#include "pmda/counters/registry.h"

enum {
    LISTED_MAX = 20000 /* for each user */
};

/* What the agent has made of a ring's table. */
struct marker_listing {
    struct hash_link by_pid;
    uint32_t edition;        /* of the rules that it follows */
    size_t switched;         /* bytes of the table that follow them */
    size_t listed_size;      /* bytes of the table that are in the registry */
    size_t listed;           /* markers */
    struct buffer instances; /* their names, each with its NUL */
};

static struct hash_table listings;

/* A marker, with a copy of the name that its process could change. */
struct table_cursor {
    size_t at, next;
    struct ring_marker *marker;
    struct text name;
    char copy[RING_NAME_MAX];
};

static bool next_marker(const struct ring_file *ring, struct table_cursor *cursor)
{
    struct ring_header *header = ring->header;
    size_t size = min_size(SHARED_LOAD(header->table.size), sizeof header->markers);
    cursor->at = cursor->next;
    if (cursor->at + ring_marker_size(0) > size)
        return false;
    cursor->marker = (struct ring_marker *)(header->markers + cursor->at);
    cursor->name = (struct text){cursor->copy, SHARED_LOAD(cursor->marker->name_length)};
    if (cursor->at + ring_marker_size(cursor->name.length) > size)
        return false;
    cursor->next += ring_marker_size(cursor->name.length);
    memcpy(cursor->copy, cursor->marker->name, cursor->name.length);
    return true;
}

static int32_t pid_of(const struct ring_file *ring)
{
    return (int32_t)ring->listing->by_pid.hash;
}

/* Adds the name of the marker's instance, which is one word, and returns it. */
static const char *add_instance(struct buffer *names, const struct ring_file *ring,
                                struct text name)
{
    size_t start = names->length;
    buffer_format(names, "%u:%d:", ring->name.uid, pid_of(ring));
    for (size_t i = 0; i < name.length; i++) {
        unsigned char c = name.data[i];
        if (c <= ' ' || c == '%' || c >= 0x7f)
            buffer_format(names, "%%%02X", c);
        else
            buffer_add_char(names, (char)c);
    }
    buffer_add_char(names, '\0');
    return names->data + start;
}

static void list_marker(struct ring_user *user, struct ring_file *ring,
                        const struct table_cursor *cursor, enum marker_mode mode)
{
    struct marker_listing *listing = ring->listing;
    char program[sizeof ring->header->table.program + 1] = "";
    const char *instance = add_instance(&listing->instances, ring, cursor->name);
    memcpy(program, ring->header->table.program, sizeof program - 1);
    registry_post_string(METRIC_MARKER_MODE, instance, marker_mode_name(mode));
    registry_post_string(METRIC_MARKER_PROGRAM, instance, program);
    registry_post_int(METRIC_MARKER_COUNTED, instance,
                      (int64_t)SHARED_LOAD(cursor->marker->reported));
    listing->listed_size = cursor->next;
    listing->listed++;
    user->listed++;
}

static void apply_rules(struct ring_user *user, struct ring_file *ring, struct rule_store *rules,
                        int64_t *allowance)
{
    struct marker_listing *listing = ring->listing;
    if (listing->edition != rules->edition) {
        /* A table only grows, so every instance is about to be posted again. */
        user->listed -= listing->listed;
        listing->switched = listing->listed_size = listing->listed = listing->instances.length = 0;
        listing->edition = rules->edition;
    }
    struct table_cursor cursor;
    for (cursor.next = listing->switched; next_marker(ring, &cursor); --*allowance) {
        enum marker_mode mode = rules_mode(buffer_string(&rules->text), cursor.name, pid_of(ring));
        if (SHARED_LOAD(cursor.marker->mode) != mode && !SHARED_LOAD(ring->header->state))
            SHARED_STORE(cursor.marker->mode, mode);
        if (user->listed < LISTED_MAX && listing->listed_size == cursor.at)
            list_marker(user, ring, &cursor, mode);
    }
    listing->switched = cursor.next;
}

static uint64_t hits_of(const struct ring_header *header, const struct ring_marker *marker)
{
    uint64_t hits = SHARED_LOAD(marker->hits);
    uint32_t index = SHARED_LOAD(marker->counter) - 1;
    uint32_t stripes = index < RING_COUNTERS ? SHARED_LOAD(header->table.stripes_used) : 0;
    for (; stripes; stripes &= stripes - 1)
        hits += SHARED_LOAD(header->counters[__builtin_ctz(stripes)][index]);
    return hits;
}

static void take_hits(struct ring_file *ring, struct sink *sink)
{
    struct buffer instance = {0};
    for (struct table_cursor cursor = {0}; next_marker(ring, &cursor);) {
        uint64_t hits = hits_of(ring->header, cursor.marker);
        uint64_t reported = SHARED_LOAD(cursor.marker->reported);
        if (hits <= reported)
            continue;
        sink_begin_batch(sink);
        sink_count(sink, ring->name.uid, SOURCE_MARKER, cursor.name, hits - reported);
        ring_file_commit(ring, sink, UINT32_MAX, &cursor.marker->reported, hits);
        if (!ring->listing || cursor.at >= ring->listing->listed_size)
            continue;
        /* Only under a name that markers_forget() will remove. */
        instance.length = 0;
        add_instance(&instance, ring, cursor.name);
        const struct buffer *names = &ring->listing->instances;
        if (memmem(names->data, names->length, instance.data, instance.length))
            registry_post_int(METRIC_MARKER_COUNTED, instance.data, (int64_t)hits);
    }
    buffer_free(&instance);
}

uint32_t markers_update(struct ring_user *user, struct ring_file *ring, struct rule_store *rules,
                        struct sink *sink, int64_t *allowance)
{
    if (ring->name.role != RING_PRIVATE || !ring->allocated)
        return 0;
    const struct ring_table *table = &ring->header->table;
    uint32_t token = ring->is_abandoned ? 0 : SHARED_LOAD(table->token);
    if (!token) {
        markers_forget(user, ring);
    } else if (*allowance <= 0) {
        user->has_more_rules |= !ring->listing || ring->listing->edition != rules->edition ||
                                ring->listing->switched != SHARED_LOAD(table->size);
    } else {
        if (!ring->listing) {
            ring->listing = must_calloc(1, sizeof *ring->listing);
            hash_table_insert(&listings, &ring->listing->by_pid, SHARED_LOAD(table->pid));
        }
        apply_rules(user, ring, rules, allowance);
    }
    if (SHARED_LOAD(table->counters_used))
        take_hits(ring, sink);
    return token;
}

void markers_unbind(struct ring_file *ring)
{
    for (struct table_cursor cursor = {0}; ring->listing && next_marker(ring, &cursor);)
        SHARED_STORE(cursor.marker->mode, MARKER_UNBOUND);
}

bool markers_have_pid(int32_t pid)
{
    return hash_table_find(&listings, pid, NULL);
}

void markers_forget(struct ring_user *user, struct ring_file *ring)
{
    struct marker_listing *listing = ring->listing, *other = NULL;
    if (!listing)
        return;
    const struct buffer *names = &listing->instances;
    for (size_t at = 0; at < names->length; at += strlen(names->data + at) + 1)
        registry_remove(INDOM_MARKER, names->data + at);
    user->listed -= listing->listed;
    hash_table_remove(&listings, &listing->by_pid);
    /* After an exec or a move, the pid's next table has instances of the same names. */
    while ((other = hash_table_find(&listings, listing->by_pid.hash, other)))
        other->edition = 0;
    if (listings.count == 0)
        hash_table_free(&listings);
    buffer_free(&listing->instances);
    free(listing);
    ring->listing = NULL;
}
