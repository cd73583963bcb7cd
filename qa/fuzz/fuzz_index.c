/* The parts of an index by time, from inside their checksums: sound ones with bytes changed, and
 * the input as it is. What is accepted can be joined, and is accepted when it is written back. */
#include "client/feed/index/index.h"
#include "qa/fuzz/fuzz.h"

enum part {
    PART_ROOT,
    PART_DETAILS,
    PART_FOLDS,
    PART_COUNT
};

static struct event span_at(int64_t time)
{
    return (struct event){{.time = time, .duration = time % 7, .id = time, .type = EVENT_SPAN},
                          time % 2 ? TEXT("odd") : TEXT("even"),
                          TEXT("")};
}

static node_list sound_nodes(void)
{
    node_list nodes = {0};

    for (int i = 0; i < NODE_CHILDREN; i++) {
        *ARRAY_PUSH(nodes) = node_at((struct archive_position){0, i}, &(struct agent_clock){0});
        ARRAY_LAST(nodes).end.offset++;
    }
    return nodes;
}

static void encode_sound(enum part part, struct buffer *bytes)
{
    struct index_root root = {
        .head = {.label = {.version = 3, .size = LABEL_V3_SIZE}, .end.offset = NODE_CHILDREN},
        .trees = sound_nodes()};
    struct node_details details = {.children = sound_nodes()};
    struct folder *folder = folder_new(3, 0);

    *ARRAY_PUSH(root.volumes) = (struct indexed_volume){0};
    for (int i = 1; i < 12; i++) {
        struct event span = span_at(i);
        folder_add_event(folder, &span, 0);
        running_hold(&details.notes.running, &span, 1);
        notes_add_end(&details.notes, (struct end_note){.id = 2 * (uint64_t)i});
        notes_add_stream(&details.notes, &(struct stream_note){.batches.stream = i % 3});
    }
    if (part == PART_ROOT)
        index_root_encode(bytes, &root);
    else if (part == PART_DETAILS)
        details_encode(bytes, &details);
    else
        encode_folds(bytes, folder);
    index_root_free(&root);
    details_clear(&details);
    folder_free(folder);
}

static void add_fold(void *folder, const struct fold *fold)
{
    if (range_is_empty(fold->sums.extent) || fold->sums.count == 0)
        abort();
    folder_add_fold(folder, fold);
}

static void check_details(struct text bytes)
{
    const struct index_node parent = {.end.offset = NODE_CHILDREN, .level = 1};
    struct node_details details = {0}, joined = {.children = sound_nodes()}, again = {0};
    struct buffer written = {0};

    if (details_decode(bytes, &parent, &details)) {
        notes_join(&joined.notes, &details.notes);
        notes_join(&joined.notes, &details.notes);
        details_encode(&written, &joined);
        if (!details_decode(buffer_text(&written), &parent, &again))
            abort();
    }
    details_clear(&details);
    details_clear(&joined);
    details_clear(&again);
    buffer_free(&written);
}

static void check(enum part part, struct text bytes)
{
    struct index_root root = {0};
    struct folder *folder = folder_new(2, 4);

    if (part == PART_ROOT)
        index_root_decode(bytes, &root);
    else if (part == PART_DETAILS)
        check_details(bytes);
    else
        decode_folds(bytes, add_fold, folder);
    index_root_free(&root);
    folder_free(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum part part = size ? data[0] % PART_COUNT : PART_ROOT;
    struct buffer bytes = {0};

    encode_sound(part, &bytes);
    for (size_t at = 1; at + 3 <= size; at += 3)
        bytes.data[(data[at] << 8 | data[at + 1]) % bytes.length] = (char)data[at + 2];
    check(part, buffer_text(&bytes));
    check(part, (struct text){(const char *)data, size});
    buffer_free(&bytes);
    return 0;
}
