#include "pmda/source/ring/markers.h"

#include "pmda/counters/registry.h"
#include "pmda/ring/system.h"

#include <fcntl.h>

enum {
    PROBES_AT_ONCE = 64,     /* each is a system call that walks all the ring's locks */
    MARKERS_AT_ONCE = 20000, /* whose modes are worked out */
    LISTED_MAX = 20000       /* for each user */
};

/* What was last seen of a table. */
struct table_view {
    uint32_t token, changes, edition;
    int32_t pid;
    struct buffer instances; /* names on the registry, each with its NUL */
    size_t listed;
};

struct marker_tables {
    uint32_t turn;
    size_t listed;
    struct buffer instance;
    struct table_view views[RING_TABLES];
};

/* One call of markers_tend(), at one table. */
struct tending {
    struct ring_file *ring;
    struct rulebook *book;
    struct sink *sink;
    struct marker_tables *tables;
    struct ring_table *table;
    struct table_view *view;
    uint32_t chunk;
    size_t position; /* of the marker in its table; those that are listed come first */
    size_t work;
    size_t listed_elsewhere; /* in the user's other rings */
};

typedef void marker_visitor(struct tending *tending, struct ring_marker *marker, struct text name);

static uint32_t chunk_of(const struct tending *tending, size_t part)
{
    const struct ring_header *header = tending->ring->header;
    uint32_t index = (uint32_t)SHARED_LOAD(tending->table->chunks[part]) - 1;
    uint32_t holder = RING_SLOTS + (tending->table - header->tables);
    bool is_its_own = index < tending->ring->allocated &&
                      ring_holder_of(SHARED_LOAD(header->claims[index])) == holder;
    return is_its_own ? index : UINT32_MAX;
}

/* Stops if another process takes the table over. */
static void visit_markers(struct tending *tending, marker_visitor *visit)
{
    tending->position = 0;
    for (size_t part = 0; part < RING_TABLE_CHUNKS; part++) {
        if ((tending->chunk = chunk_of(tending, part)) == UINT32_MAX)
            continue;
        struct ring_chunk *chunk = ring_chunk_at(tending->ring->header, tending->chunk);
        size_t written = min_size(SHARED_LOAD(chunk->written), sizeof chunk->data);
        for (size_t at = 0, size; at + ring_marker_size(0) <= written; at += size) {
            struct ring_marker *marker = (struct ring_marker *)(chunk->data + at);
            char name[RING_NAME_MAX];
            size_t length = SHARED_LOAD(marker->name_length);
            size = ring_marker_size(length);
            if (at + size > written || SHARED_LOAD(tending->table->token) != tending->view->token)
                return;
            memcpy(name, marker->name, length);
            visit(tending, marker, (struct text){name, length});
            tending->position++;
        }
    }
}

/* An instance's name is one word. */
static const char *instance_of(const struct tending *tending, struct text name)
{
    struct buffer *instance = &tending->tables->instance;
    instance->length = 0;
    buffer_format(instance, "%u:%d:", tending->ring->name.uid, tending->view->pid);
    for (size_t i = 0; i < name.length; i++) {
        unsigned char c = name.data[i];
        if (c <= ' ' || c == '%' || c >= 0x7f)
            buffer_format(instance, "%%%02X", c);
        else
            buffer_add_char(instance, (char)c);
    }
    return buffer_string(instance);
}

static void unlist(struct marker_tables *tables, struct table_view *view)
{
    for (size_t at = 0; at < view->instances.length; at += strlen(view->instances.data + at) + 1)
        registry_remove(INDOM_MARKER, view->instances.data + at);
    buffer_free(&view->instances);
    tables->listed -= view->listed;
    view->listed = 0;
}

static void apply_rules(struct tending *tending, struct ring_marker *marker, struct text name)
{
    struct table_view *view = tending->view;
    enum marker_mode mode =
        rules_mode(buffer_string(&tending->book->text), name.data, name.length, view->pid);
    if (mode == MARKER_COUNT)
        SHARED_STORE(tending->table->counting, 1);
    if (SHARED_LOAD(marker->mode) != mode && SHARED_LOAD(tending->table->token) == view->token)
        SHARED_STORE(marker->mode, mode);
    tending->work++;
    if (tending->tables->listed + tending->listed_elsewhere >= LISTED_MAX)
        return;

    char program[sizeof tending->table->program + 1] = "";
    const char *instance = instance_of(tending, name);
    memcpy(program, tending->table->program, sizeof program - 1);
    registry_post_string(METRIC_MARKER_MODE, instance, marker_mode_name(mode));
    registry_post_string(METRIC_MARKER_PROGRAM, instance, program);
    registry_post_int(METRIC_MARKER_COUNTED, instance, (int64_t)SHARED_LOAD(marker->reported));
    buffer_add(&view->instances, instance, strlen(instance) + 1);
    view->listed++;
    tending->tables->listed++;
}

static void take_hits(struct tending *tending, struct ring_marker *marker, struct text name)
{
    uint64_t hits = SHARED_LOAD(marker->hits), reported = SHARED_LOAD(marker->reported);
    if (hits == reported)
        return;
    sink_begin_batch(tending->sink);
    sink_count(tending->sink, tending->ring->name.uid, SOURCE_MARKER, name, hits - reported);
    ring_file_commit(tending->ring, tending->sink, tending->chunk, &marker->reported, hits);
    /* Only where it is sure to be among the instances that unlist() removes. */
    if (tending->view->changes == SHARED_LOAD(tending->table->changes) &&
        tending->position < tending->view->listed)
        registry_post_int(METRIC_MARKER_COUNTED, instance_of(tending, name), (int64_t)hits);
}

/* After an exec, the next table of that pid may have instances of the same names. */
static void forget_view(struct marker_tables *tables, struct table_view *view)
{
    for (size_t i = 0; view->listed && i < RING_TABLES; i++)
        if (tables->views[i].pid == view->pid)
            tables->views[i].edition = 0;
    unlist(tables, view);
    *view = (struct table_view){0};
}

static void follow_token(struct tending *tending)
{
    uint32_t token = SHARED_LOAD(tending->table->token);
    if (token == tending->view->token)
        return;
    forget_view(tending->tables, tending->view);
    tending->view->token = token;
    tending->view->pid = SHARED_LOAD(tending->table->pid);
}

/* Getting the lock shows that the process has gone, and keeps new ones out meanwhile. */
static void free_if_dead(struct tending *tending, uint32_t index)
{
    struct ring_table *table = tending->table;
    if (!system_lock_byte(tending->ring->fd, F_WRLCK, RING_LOCK_TABLES + index))
        return;
    follow_token(tending);
    if (SHARED_LOAD(table->counting))
        visit_markers(tending, take_hits);
    SHARED_STORE(table->token, 0);
    for (size_t part = 0; part < RING_TABLE_CHUNKS; part++) {
        uint32_t chunk = chunk_of(tending, part);
        SHARED_STORE(table->chunks[part], 0);
        if (chunk != UINT32_MAX)
            ring_file_free_chunk(tending->ring, chunk);
    }
    SHARED_STORE(table->counting, 0);
    system_lock_byte(tending->ring->fd, F_UNLCK, RING_LOCK_TABLES + index);
    follow_token(tending);
}

static void tend_table(struct tending *tending)
{
    struct table_view *view = tending->view;
    uint32_t changes = SHARED_LOAD(tending->table->changes);
    if (view->changes != changes || view->edition != tending->book->edition) {
        if (tending->work >= MARKERS_AT_ONCE) {
            tending->ring->is_caught_up = false;
            return;
        }
        /* A table only grows, so every instance is about to be posted again. */
        tending->tables->listed -= view->listed;
        view->listed = view->instances.length = 0;
        view->changes = changes;
        view->edition = tending->book->edition;
        visit_markers(tending, apply_rules);
    }
    if (SHARED_LOAD(tending->table->counting))
        visit_markers(tending, take_hits);
}

static void turn_to(struct tending *tending, uint32_t index)
{
    tending->table = &tending->ring->header->tables[index];
    tending->view = &tending->tables->views[index];
    follow_token(tending);
}

void markers_tend(struct ring_file *ring, const struct ring_file *all, struct rulebook *book,
                  struct sink *sink, struct reaper *reaper)
{
    uint32_t count = min_size(SHARED_LOAD(ring->header->tables_used), RING_TABLES);
    if (count == 0)
        return;
    if (!ring->tables)
        ring->tables = must_calloc(1, sizeof *ring->tables);
    struct tending tending = {.ring = ring, .book = book, .sink = sink, .tables = ring->tables};
    for (const struct ring_file *other = all; other; other = other->next)
        if (other != ring && other->name.uid == ring->name.uid && other->tables)
            tending.listed_elsewhere += other->tables->listed;

    /* Tables that are new to us are always probed: most belong to programs that soon exit. */
    for (uint32_t i = 0, probes = 0, first = ring->tables->turn; i < count; i++) {
        uint32_t index = (first + i) % count;
        turn_to(&tending, index);
        if (tending.view->token && (!tending.view->edition || probes++ < PROBES_AT_ONCE)) {
            ring->tables->turn = probes <= PROBES_AT_ONCE ? index + 1 : ring->tables->turn;
            free_if_dead(&tending, index);
        }
    }
    for (uint32_t index = 0; index < count; index++) {
        turn_to(&tending, index);
        if (!tending.view->token)
            continue;
        reaper_note_alive(reaper, ring->name.uid, tending.view->token);
        tend_table(&tending);
    }
}

bool markers_have_pid(const struct ring_file *ring, int32_t pid)
{
    for (size_t i = 0; ring->tables && i < RING_TABLES; i++)
        if (ring->tables->views[i].token && ring->tables->views[i].pid == pid)
            return true;
    return false;
}

void markers_forget(struct ring_file *ring)
{
    if (!ring->tables)
        return;
    for (size_t i = 0; i < RING_TABLES; i++)
        unlist(ring->tables, &ring->tables->views[i]);
    buffer_free(&ring->tables->instance);
    free(ring->tables);
    ring->tables = NULL;
}
