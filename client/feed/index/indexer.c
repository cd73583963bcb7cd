#include "client/feed/index/indexer.h"

#include "client/feed/events/slots.h"
#include "metrics/util/table.h"

enum {
    LEAF_EVENTS = 64 * 1024,
    EVENTS_PER_FOLD = 40,
    FOLDS_PER_FOLD = 12, /* of a node's children, for each of its own */
    SHIFT_STEP_BACK = 6, /* a leaf's stretches start that much shorter than the last one's */
    OLD_ENDS_MAX = 256,
    SERIES_MAX = 256 * 1024,
};

struct indexer {
    struct archive_index *index;
    const struct archive *archive;
    struct archive_position reached;
    struct batch_tap tap;
    struct batch_reader *reader;
    struct buffer bytes;

    struct running_spans running;
    struct table series;  /* the time of the last value of each metric, and of each instance */
    bool has_lost_series; /* one that is not in the table may have had values */
    bool follows_fetch;

    struct index_node leaf;
    struct node_details details;
    struct folder *folder;
    struct clock_tag tag; /* the last that counted for the leaf's offsets */
    struct moment now;
    uint32_t recording;
    struct stream_note batch;
};

static void begin_leaf(struct indexer *indexer, struct agent_clock clock)
{
    unsigned shift = folder_shift(indexer->folder);

    indexer->leaf = node_at(indexer->reached, &clock);
    indexer->tag.quality = CLOCK_QUALITY_COUNT; /* unlike any */
    details_clear(&indexer->details);
    folder_clear(indexer->folder, shift > SHIFT_STEP_BACK ? shift - SHIFT_STEP_BACK : 0);
}

static void add_tree(struct indexer *indexer, struct index_node node,
                     const struct node_details *details, const struct folder *folder)
{
    struct archive_index *index = indexer->index;

    node.flags |= details->notes.has_repeats ? NODE_MUST_BE_READ : 0;
    node.shift = folder_shift(folder);
    indexer->bytes.length = 0;
    details_encode(&indexer->bytes, details);
    node.details = index_add(index, buffer_text(&indexer->bytes));
    indexer->bytes.length = 0;
    encode_folds(&indexer->bytes, folder);
    node.summary = index_add(index, buffer_text(&indexer->bytes));
    *ARRAY_PUSH(index->root.trees) = node;
    index->root.head.end = node.end;
}

static void add_fold(void *folder, const struct fold *fold)
{
    folder_add_fold(folder, fold);
}

static bool add_child(struct archive_index *index, const struct index_node *child,
                      struct node_details *details, struct folder *folder)
{
    struct node_details own = {0};
    struct text summary;
    bool ok = index_read_details(index, child, &own) &&
              index_read(index, child->summary, &summary) &&
              decode_folds(summary, add_fold, folder);

    *ARRAY_PUSH(details->children) = *child;
    notes_join(&details->notes, &own.notes);
    details_clear(&own);
    return ok;
}

/* Puts a node above the last trees, if there are enough of one height. */
static bool join_trees(struct indexer *indexer)
{
    node_list *trees = &indexer->index->root.trees;

    if (trees->count < NODE_CHILDREN || indexer->index->has_failed)
        return false;
    const struct index_node *children = trees->items + trees->count - NODE_CHILDREN;
    struct index_node node = children[0];
    struct node_details details = {0};

    if (node.level != ARRAY_LAST(*trees).level || node.level++ == NODE_LEVEL_MAX)
        return false;
    for (size_t i = 1; i < NODE_CHILDREN; i++)
        node_extend(&node, &children[i]);
    struct folder *folder = folder_new(node.shift, FOLDS_PER_FOLD);
    for (size_t i = 0; i < NODE_CHILDREN; i++)
        indexer->index->has_failed |= !add_child(indexer->index, &children[i], &details, folder);
    trees->count -= NODE_CHILDREN;
    add_tree(indexer, node, &details, folder);
    details_clear(&details);
    folder_free(folder);
    return true;
}

static void end_leaf(struct indexer *indexer)
{
    bool has_joined = false;

    if (position_compare(indexer->leaf.start, indexer->reached) == 0)
        return;
    indexer->leaf.end = indexer->reached;
    add_tree(indexer, indexer->leaf, &indexer->details, indexer->folder);
    while (join_trees(indexer))
        has_joined = true;
    if (has_joined)
        index_commit(indexer->index, indexer->archive, false);
    begin_leaf(indexer, indexer->leaf.end_clock);
}

static void move_on(struct indexer *indexer, struct archive_position next)
{
    const struct index_node *leaf = &indexer->leaf;

    indexer->reached = next;
    if (next.volume != leaf->start.volume || next.offset - leaf->start.offset >= LEAF_SIZE ||
        leaf->events >= LEAF_EVENTS)
        end_leaf(indexer);
}

static inline void note_tag(struct indexer *indexer, const struct clock_tag *tag)
{
    if (!memcmp(tag, &indexer->tag, sizeof *tag))
        return;
    int64_t offset = time_clamp(tag->offset), drift = 2 * llabs(tag->rate_ppb);

    indexer->tag = *tag;
    indexer->leaf.offsets =
        range_union(indexer->leaf.offsets, (struct time_range){offset - drift, offset + drift});
}

static void note_end(struct indexer *indexer, const struct event_head *head)
{
    struct held_event *span = running_take(&indexer->running, head->id, head->uid);
    int64_t start = span ? min_i64(span->event.head.time, head->time) : head->time;
    struct end_note note = {head->id, head->uid, start <= indexer->index->root.head.old_until};

    if (!span && !note.is_old)
        return;
    if (span || indexer->details.notes.ends.count < OLD_ENDS_MAX)
        notes_add_end(&indexer->details.notes, note);
    else
        indexer->leaf.flags |= NODE_ENDS_OLD_SPANS;
    free(span);
}

static void begin_batch(void *context, uint64_t slot, const struct batch_header *header)
{
    struct indexer *indexer = context;
    struct index_head *head = &indexer->index->root.head;
    struct stream_place place = {header->sequence, header->losses, header->resume.index};

    if (!(head->flags & INDEX_HAS_OLD_UNTIL))
        head->old_until = wrapping_add(head->label.start, indexer->leaf.end_clock.lead);
    head->flags |= INDEX_HAS_OLD_UNTIL;
    indexer->batch = (struct stream_note){{.slot = slot}, indexer->now, indexer->now, false};
    if (header->stream)
        indexer->batch.batches = (struct batch_sequence){
            slot, header->stream, header->resume.epoch, place, place, 0, indexer->recording};
}

static void take_event(void *context, const struct event *event)
{
    struct indexer *indexer = context;
    struct batch_sequence *batch = &indexer->batch.batches;
    struct index_node *leaf = &indexer->leaf;
    const struct event_head *head = &event->head;

    if (batch->stream && head->type == EVENT_SPAN && head->state == SPAN_RUNNING) {
        if (running_hold(&indexer->running, event, batch->epoch))
            running_hold(&indexer->details.notes.running, event, batch->epoch);
        return;
    }
    if (head->type == EVENT_SPAN)
        note_end(indexer, head);
    if (!batch->stream) {
        if (head->type != EVENT_POINT)
            notes_add_own(&indexer->details.notes, event);
        return;
    }
    struct time_range extent = fold_extent_of(head);
    batch->next.sequence++;
    if (head->type == EVENT_LOSS)
        loss_tally_add(&batch->next.losses, head);
    leaf->extent = range_union(leaf->extent, extent);
    leaf->ends = range_union(leaf->ends, (struct time_range){extent.end, extent.end});
    leaf->events++;
    note_tag(indexer, &head->clock);
    folder_add_event(indexer->folder, event, 0);
}

static void end_batch(void *context, bool is_intact)
{
    struct indexer *indexer = context;
    struct batch_sequence *batch = &indexer->batch.batches;

    batch->second_sequence = batch->next.sequence;
    if (is_intact)
        notes_add_stream(&indexer->details.notes, &indexer->batch);
    else
        indexer->leaf.flags |= NODE_MUST_BE_READ;
}

static void note_series(struct indexer *indexer, pmID pmid, int instance)
{
    uint64_t key = (uint64_t)pmid << 32 | (uint32_t)instance;
    bool is_new;

    if (indexer->series.count == SERIES_MAX) {
        table_clear(&indexer->series);
        indexer->has_lost_series = true;
    }
    int64_t *last =
        table_value(&indexer->series, table_add(&indexer->series, KEY_OF(key), &is_new));
    if (!is_new || indexer->has_lost_series)
        indexer->leaf.counters_since =
            min_i64(indexer->leaf.counters_since, is_new ? TIME_MIN : *last);
    *last = indexer->now.stamp.time;
}

static void note_values(struct indexer *indexer, const pmValueSet *values, int domain)
{
    struct index_node *leaf = &indexer->leaf;

    if (holds_batches(values, domain)) {
        leaf->flags |= values->numval != PM_ERR_PERMISSION ? NODE_HAS_BATCHES : 0;
        leaf->flags |=
            values->numval > 0 && values->valfmt == PM_VAL_INSITU ? NODE_MUST_BE_READ : 0;
        return;
    }
    if (values->numval > 0 && !is_bookkeeping(values->pmid, domain))
        leaf->flags |= NODE_HAS_COUNTERS;
    if (values->numval != 1 || values->vlist[0].inst != (int)PM_IN_NULL)
        note_series(indexer, values->pmid, PM_IN_NULL);
    for (int i = 0; i < values->numval; i++)
        note_series(indexer, values->pmid, (values->vlist + i)->inst);
}

static void note_clock(struct indexer *indexer, const struct archive_record *record, int domain)
{
    struct index_node *leaf = &indexer->leaf;
    struct agent_clock before = leaf->end_clock, *clock = &leaf->end_clock;
    struct stamp now = agent_clock_read(clock, domain, record->time, record->sets, record->count);

    indexer->now = (struct moment){now, clock->is_known};
    if (clock->is_known != before.is_known || clock->knows_gap != before.knows_gap ||
        clock->gap.end != before.gap.end)
        *ARRAY_PUSH(indexer->details.notes.steps) = (struct step_note){before, *clock};
    leaf->flags |= clock->is_known ? 0 : NODE_LACKS_CLOCK;
    leaf->records = range_union(leaf->records, (struct time_range){now.time, now.time});
    leaf->last_time = record->time;
    note_tag(indexer, &now.tag);
    first_clock_take(&indexer->index->root.head.first, record, domain);
}

const struct batch_tap *indexer_begin_record(struct indexer *indexer,
                                             const struct archive_record *record)
{
    int domain = indexer->index->root.head.domain;
    struct probe_note probes = {0};

    note_clock(indexer, record, domain);
    indexer->recording = record_mark_number(record, MARK_OPEN, domain);
    indexer->leaf.flags |= (record->is_torn ? NODE_MUST_BE_READ : 0) |
                           (record->count == 0 ? NODE_HAS_BREAK : 0) |
                           (record_has_mark(record, MARK_STOPPED, domain) ? NODE_HAS_STOPPED : 0);
    if (probe_record_read(domain, record->sets, record->count, &probes.burst)) {
        probes.when = indexer->now;
        probes.follows_fetch = indexer->follows_fetch;
        *ARRAY_PUSH(indexer->details.notes.probes) = probes;
        indexer->follows_fetch = false;
        return NULL;
    }
    indexer->follows_fetch = true;
    for (size_t i = 0; i < record->count; i++)
        note_values(indexer, record->sets[i], domain);
    return &indexer->tap;
}

void indexer_end_record(struct indexer *indexer, const struct archive_record *record,
                        struct archive_position next)
{
    struct notes *notes = &indexer->details.notes;
    uint32_t ended = record_mark_number(record, MARK_ENDED, indexer->index->root.head.domain);

    if (indexer->recording)
        notes_add_recording(notes, (struct recording_note){indexer->recording, true, indexer->now});
    if (ended) {
        notes_add_recording(notes, (struct recording_note){ended, false, indexer->now});
        notes_add_stream(notes, &(struct stream_note){.batches.recording = ended, .is_end = true});
    }
    move_on(indexer, next);
}

void indexer_add_gap(struct indexer *indexer, struct archive_position next)
{
    indexer->leaf.flags |= NODE_MUST_BE_READ;
    indexer->leaf.gaps++;
    move_on(indexer, next);
}

static void read_batch(struct indexer *indexer, uint64_t slot, const pmValueBlock *batch)
{
    struct batch_header header;
    struct event event;
    struct error left_to_readers;
    bool is_intact = batch_open(indexer->reader, batch, &header, &left_to_readers);
    int got = -1;

    if (is_intact) {
        begin_batch(indexer, slot, &header);
        while ((got = batch_read_head(indexer->reader, &event, &left_to_readers)) > 0)
            if (batch_read_rest(indexer->reader, &event, &left_to_readers))
                take_event(indexer, &event);
            else
                is_intact = false;
    }
    end_batch(indexer, is_intact && got == 0);
}

void indexer_read_record(struct indexer *indexer, const struct archive_record *record,
                         struct archive_position next)
{
    size_t count = indexer_begin_record(indexer, record) ? record->count : 0;

    for (size_t i = 0; i < count; i++) {
        const pmValueSet *values = record->sets[i];
        if (!holds_batches(values, indexer->index->root.head.domain) ||
            values->valfmt == PM_VAL_INSITU)
            continue;
        for (const pmValue *value = values->vlist; value - values->vlist < values->numval; value++)
            read_batch(indexer, slot_of(record, values, value), value->value.pval);
    }
    indexer_end_record(indexer, record, next);
}

/* Takes up the work of another indexer. */
static bool recall_running(struct indexer *indexer)
{
    const node_list *trees = &indexer->index->root.trees;
    struct notes all = {0};
    bool ok = true;

    for (size_t i = 0; ok && i < trees->count; i++) {
        struct node_details details = {0};
        ok = index_read_details(indexer->index, &trees->items[i], &details);
        notes_join(&all, &details.notes);
        details_clear(&details);
    }
    running_clear(&indexer->running);
    indexer->running = all.running;
    all.running = (struct running_spans){0};
    notes_clear(&all);
    table_clear(&indexer->series);
    indexer->has_lost_series = indexer->follows_fetch = trees->count > 0;
    return ok;
}

bool indexer_start(struct indexer *indexer, struct archive_index *index,
                   const struct archive *archive)
{
    const struct index_root *root = &index->root;
    bool carries_on = position_compare(indexer->reached, root->head.end) == 0;

    indexer->index = index;
    indexer->archive = archive;
    indexer->reached = root->head.end;
    begin_leaf(indexer,
               root->trees.count ? ARRAY_LAST(root->trees).end_clock : (struct agent_clock){0});
    return carries_on || recall_running(indexer);
}

void indexer_finish(struct indexer *indexer, bool has_reached_end)
{
    end_leaf(indexer);
    index_commit(indexer->index, indexer->archive, has_reached_end);
}

struct indexer *indexer_new(void)
{
    struct indexer *indexer = must_calloc(1, sizeof *indexer);

    indexer->tap = (struct batch_tap){indexer, begin_batch, take_event, end_batch};
    indexer->reader = batch_reader_new();
    indexer->series.value_size = sizeof(int64_t);
    indexer->folder = folder_new(0, EVENTS_PER_FOLD);
    return indexer;
}

void indexer_free(struct indexer *indexer)
{
    if (!indexer)
        return;
    batch_reader_free(indexer->reader);
    buffer_free(&indexer->bytes);
    running_clear(&indexer->running);
    table_clear(&indexer->series);
    details_clear(&indexer->details);
    folder_free(indexer->folder);
    free(indexer);
}
