#include "pmda/source/ring/reaper.h"

#include "metrics/util/procfs.h"
#include "pmda/clock/clock.h"
#include "pmda/ring/system.h"
#include "pmda/source/process/shell_spans.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* An owner is two tokens and these flags. It is stored, so its layout is for good. */
#define OWNER_INFERS (UINT64_C(1) << 63)
#define OWNER_HAS_OUR_PIDS (UINT64_C(1) << 62)
#define OWNER_IS_OF_EARLIER_BOOT (UINT64_C(1) << 61)

enum {
    TOKEN_BITS = 30,
    TOKEN_MASK = (1 << TOKEN_BITS) - 1,
    SEEN_MAX = 1 << 15,
    INFERRED_MAX = 1 << 16,
    PID_CHECKS_MAX = 1024, /* at one go */
};

/* Added to, then sorted, then searched. */
struct key_set {
    struct buffer keys;
};

/* A span whose writer has gone. */
struct orphan_span {
    uint64_t key;
    int64_t time;
    uint32_t uid, token;
    int32_t pid; /* 0 if it cannot be looked up */
};

struct reaper {
    struct sink *sink;
    struct clock *clock;
    uint64_t pid_namespace;
    struct key_set alive, marked, inferred, still_inferred;
    uint64_t alive_digest, last_digest;
    bool must_look;
    bool has_looked, has_resumed; /* since the agent started */
    bool awaits_ends;             /* that the process source is about to learn */
    struct buffer orphans, fields;
    size_t turn; /* whose pid is checked first */
    const struct ring_user *users;
    struct {
        uint64_t key;
        int64_t time;
    } last_seen[SEEN_MAX];
};

static size_t set_count(const struct key_set *set)
{
    return set->keys.length / sizeof(uint64_t);
}

static void set_add(struct key_set *set, uint64_t key)
{
    buffer_add(&set->keys, &key, sizeof key);
}

static int compare_keys(const void *a, const void *b)
{
    return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void set_sort(struct key_set *set)
{
    if (set_count(set))
        qsort(set->keys.data, set_count(set), sizeof(uint64_t), compare_keys);
}

static bool set_has(const struct key_set *set, uint64_t key)
{
    return set_count(set) &&
           bsearch(&key, set->keys.data, set_count(set), sizeof key, compare_keys) != NULL;
}

static uint64_t process_key(uint32_t uid, uint64_t token)
{
    return (uint64_t)uid << 32 | (token & TOKEN_MASK);
}

/* Users choose their ids, so the key must not let one aim at another's span. */
static uint64_t span_key(uint32_t uid, uint64_t id)
{
    return (uint64_t)(uid & 0xfffff) << 44 ^ (id * UINT64_C(0x9e3779b97f4a7c15) + uid) >> 20;
}

struct reaper *reaper_new(const struct source_context *context)
{
    struct reaper *reaper = must_calloc(1, sizeof *reaper);
    reaper->sink = context->sink;
    reaper->clock = context->clock;
    reaper->pid_namespace = system_pid_namespace();
    reaper->must_look = true;
    fields_add_bool(&reaper->fields, TEXT("inferred"), true);
    return reaper;
}

void reaper_free(struct reaper *reaper)
{
    buffer_free(&reaper->alive.keys);
    buffer_free(&reaper->marked.keys);
    buffer_free(&reaper->inferred.keys);
    buffer_free(&reaper->still_inferred.keys);
    buffer_free(&reaper->orphans);
    buffer_free(&reaper->fields);
    free(reaper);
}

bool reaper_knows_pids(const struct reaper *reaper, const struct ring_context *writer,
                       enum stamp stamp)
{
    return stamp == STAMP_RAW && writer->pid_namespace == reaper->pid_namespace;
}

uint64_t reaper_owner(struct reaper *reaper, const struct ring_context *writer, uint32_t flags,
                      enum stamp stamp)
{
    uint64_t owner = writer->token & TOKEN_MASK;
    if (flags & SPAN_PARENT_MAY_END)
        owner |= (uint64_t)(writer->parent_token & TOKEN_MASK) << TOKEN_BITS;
    if (flags & SPAN_INFER_END)
        owner |= OWNER_INFERS;
    if (stamp == STAMP_WALL)
        owner |= OWNER_IS_OF_EARLIER_BOOT;
    if (reaper_knows_pids(reaper, writer, stamp))
        owner |= OWNER_HAS_OUR_PIDS;
    reaper->must_look = true;
    return owner;
}

void reaper_infer(struct reaper *reaper, uint32_t uid, uint64_t id)
{
    if (set_count(&reaper->inferred) < INFERRED_MAX)
        set_add(&reaper->inferred, span_key(uid, id));
    reaper->must_look = true;
}

void reaper_note_seen(struct reaper *reaper, uint32_t uid, uint32_t token, int64_t time)
{
    uint64_t key = process_key(uid, token);
    if (reaper->last_seen[key % SEEN_MAX].key == key)
        time = max_i64(time, reaper->last_seen[key % SEEN_MAX].time);
    reaper->last_seen[key % SEEN_MAX].key = key;
    reaper->last_seen[key % SEEN_MAX].time = time;
}

void reaper_note_alive(struct reaper *reaper, uint32_t uid, uint32_t token, int64_t now)
{
    set_add(&reaper->alive, process_key(uid, token));
    reaper->alive_digest += process_key(uid, token);
    reaper_note_seen(reaper, uid, token, now);
}

/* Whether the pid is alive, and is not that of a process younger than the span. */
static bool is_running(const struct reaper *reaper, const struct orphan_span *orphan)
{
    struct proc_stat stat;

    if (orphan->pid <= 0 || (kill(orphan->pid, 0) != 0 && errno == ESRCH))
        return false;
    if (!proc_read_stat(orphan->pid, 0, &stat))
        return true; /* hidden from us, or going: the next look will tell */
    int64_t age = clock_read(CLOCK_MONOTONIC_RAW) - stat.birth;
    int64_t slack = SECOND + age / 1000; /* the two clocks run at different rates */
    return !proc_has_ended(&stat) &&
           clock_place_raw(reaper->clock, clock_raw_now() - age - slack).time <= orphan->time;
}

static bool resume_script(void *context, const struct event *span, int64_t start, uint64_t owner,
                          struct span_end *end)
{
    struct event earlier = *span;
    (void)context;
    (void)end;
    earlier.head.time = start;
    if ((owner & OWNER_HAS_OUR_PIDS) && source_traits(span->head.source)->is_script)
        shell_span_started(&earlier);
    return false;
}

void reaper_resume_scripts(struct reaper *reaper)
{
    if (reaper->has_resumed)
        return;
    sink_begin_batch(reaper->sink);
    sink_visit_spans(reaper->sink, resume_script, NULL);
    sink_commit(reaper->sink, NULL);
    reaper->has_resumed = true;
}

static bool look_at_span(void *context, const struct event *span, int64_t start, uint64_t owner,
                         struct span_end *end)
{
    struct reaper *reaper = context;
    const struct event_head *head = &span->head;
    uint64_t key = span_key(head->uid, head->id), parent = owner >> TOKEN_BITS & TOKEN_MASK;
    (void)start;
    (void)end;
    if (set_has(&reaper->inferred, key))
        set_add(&reaper->still_inferred, key);
    if (set_has(&reaper->alive, process_key(head->uid, owner)) ||
        (parent && set_has(&reaper->alive, process_key(head->uid, parent))))
        return false;
    struct orphan_span orphan = {key, head->time, head->uid, owner & TOKEN_MASK,
                                 owner & OWNER_HAS_OUR_PIDS ? head->pid : 0};
    buffer_add(&reaper->orphans, &orphan, sizeof orphan);
    return false;
}

static void find_orphans(struct reaper *reaper)
{
    set_sort(&reaper->alive);
    set_sort(&reaper->inferred);
    reaper->orphans.length = reaper->still_inferred.keys.length = 0;
    sink_begin_batch(reaper->sink);
    sink_visit_spans(reaper->sink, look_at_span, reaper);
    reaper->has_looked = true;
    sink_commit(reaper->sink, NULL);
    reaper->inferred.keys.length = 0;
    buffer_add_text(&reaper->inferred.keys, buffer_text(&reaper->still_inferred.keys));
}

static void mark_orphans(struct reaper *reaper)
{
    const struct orphan_span *orphans = (const struct orphan_span *)reaper->orphans.data,
                             *last = NULL;
    size_t count = reaper->orphans.length / sizeof *orphans, checks = 0, i;
    bool runs = false;
    for (i = 0; i < count && checks < PID_CHECKS_MAX; i++) {
        const struct orphan_span *orphan = &orphans[(reaper->turn + i) % count];
        if (!last || last->pid != orphan->pid || last->token != orphan->token) {
            runs = is_running(reaper, orphan);
            checks += runs;
        }
        last = orphan;
        if (runs)
            reaper_note_seen(reaper, orphan->uid, orphan->token ^ orphan->pid, clock_raw_now());
        else
            set_add(&reaper->marked, orphan->key);
    }
    reaper->turn = i < count ? reaper->turn + i : 0;
    reaper->must_look = count > 0;
}

bool reaper_mark(struct reaper *reaper)
{
    reaper->marked.keys.length = 0;
    if (reaper->must_look || !reaper->has_looked || reaper->alive_digest != reaper->last_digest) {
        find_orphans(reaper);
        mark_orphans(reaper);
        set_sort(&reaper->marked);
    }
    reaper->last_digest = reaper->alive_digest;
    reaper->alive_digest = reaper->alive.keys.length = 0;
    return set_count(&reaper->marked) > 0;
}

static int64_t when_last_seen(const struct reaper *reaper, uint32_t uid, uint64_t token)
{
    uint64_t key = process_key(uid, token);
    return reaper->last_seen[key % SEEN_MAX].key == key ? reaper->last_seen[key % SEEN_MAX].time
                                                        : INT64_MIN;
}

static bool end_if_marked(void *context, const struct event *span, int64_t start, uint64_t owner,
                          struct span_end *end)
{
    struct reaper *reaper = context;
    const struct event_head *head = &span->head;
    uint64_t key = span_key(head->uid, head->id);
    if (!set_has(&reaper->marked, key))
        return false;
    for (const struct ring_user *user = reaper->users; user; user = user->next)
        if (user->uid == head->uid && user->backlog)
            return false;

    /* The writer, or the span's own process where that outlived it. */
    end->time = max_i64(start, max_i64(when_last_seen(reaper, head->uid, owner),
                                       when_last_seen(reaper, head->uid, owner ^ head->pid)));
    end->stamp = owner & OWNER_IS_OF_EARLIER_BOOT ? STAMP_WALL : STAMP_RAW;
    end->state = SPAN_UNFINISHED;
    if ((owner & OWNER_INFERS) || set_has(&reaper->inferred, key)) {
        end->state = SPAN_DONE;
        end->fields = buffer_text(&reaper->fields);
    }
    if (!shell_span_complete_end(head->uid, head->id, end)) {
        reaper->awaits_ends = true;
        return false;
    }
    shell_span_ended(head->uid, head->id, end);
    return true;
}

bool reaper_end_marked(struct reaper *reaper, const struct ring_user *users)
{
    reaper->users = users;
    reaper->awaits_ends = false;
    set_sort(&reaper->inferred);
    sink_begin_batch(reaper->sink);
    bool is_done = sink_visit_spans(reaper->sink, end_if_marked, reaper);
    sink_commit(reaper->sink, NULL);
    if (reaper->awaits_ends)
        usleep(500);
    return is_done && !reaper->awaits_ends;
}
