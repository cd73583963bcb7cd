/* SLOG2, for Jumpshot: spans are states, points are events, and messages are arrows. */
#include "client/analysis/messages.h"
#include "client/export/export.h"
#include "client/export/slog2/rows.h"
#include "client/export/slog2/tree.h"
#include "client/trace/threads.h"
#include "metrics/util/format.h"

#include <math.h>

enum {
    HEADER_SIZE = 108
};

/* A drawable that waits for its end, since the tree takes them in that order. */
struct open_drawable {
    struct slog2_drawable drawable;
    struct open_drawable *outer; /* the state around this one */
    uint64_t sequence;
    char info[];
};

struct message_half {
    int64_t time;
    int32_t row;
};

/* The ends with one key that have no partner yet. The nth send goes with the nth receive. */
struct unpaired {
    enum message_side side;
    ARRAY_OF(struct message_half) halves;
    size_t paired;
};

struct slog2 {
    struct destination *destination;
    const struct feed *feed;
    int64_t origin;
    uint64_t drawable_count;
    struct slog2_tree tree;
    struct slog2_rows rows;
    struct table categories;                    /* of struct slog2_weight, by shape and name */
    struct table messages;                      /* of struct unpaired, by key */
    ARRAY_OF(struct open_drawable *) open;      /* a heap: the first ends first */
    ARRAY_OF(struct open_drawable *) innermost; /* by row */
    struct buffer text, scratch;
};

/* Of two that end together, the later lies inside the earlier. */
static bool ends_before(const struct open_drawable *a, const struct open_drawable *b)
{
    int order = ORDER(slog2_end(&a->drawable), slog2_end(&b->drawable));

    return order ? order < 0 : a->sequence > b->sequence;
}

static struct open_drawable *take_first(struct slog2 *slog2)
{
    struct open_drawable **heap = slog2->open.items, *first = heap[0];
    size_t count = --slog2->open.count, at = 0;

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && ends_before(heap[child + 1], heap[child]);
        if (!ends_before(heap[child], heap[count]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return first;
}

static void write_until(struct slog2 *slog2, int64_t time)
{
    while (slog2->open.count > 0 && slog2_end(&slog2->open.items[0]->drawable) <= time) {
        struct open_drawable *ended = take_first(slog2);
        const struct slog2_drawable *drawable = &ended->drawable;
        if (drawable->shape == SLOG2_STATE)
            slog2->innermost.items[drawable->rows[0]] = ended->outer;
        slog2_weight_add(table_value(&slog2->categories, drawable->category), drawable);
        slog2_tree_add(&slog2->tree, drawable);
        free(ended);
    }
}

/* Its info is slog2->text. */
static struct open_drawable *open_drawable(struct slog2 *slog2, struct slog2_drawable drawable)
{
    struct text info = text_cut(buffer_text(&slog2->text), SLOG2_INFO_MAX);
    struct open_drawable *added = must_calloc(1, sizeof *added + info.length);
    size_t at = slog2->open.count;

    *added = (struct open_drawable){drawable, .sequence = slog2->drawable_count++};
    added->drawable.info = (struct text){memcpy(added->info, info.data, info.length), info.length};
    (void)ARRAY_PUSH(slog2->open);
    for (; at > 0 && ends_before(added, slog2->open.items[(at - 1) / 2]); at = (at - 1) / 2)
        slog2->open.items[at] = slog2->open.items[(at - 1) / 2];
    slog2->open.items[at] = added;
    return added;
}

static int32_t category_of(struct slog2 *slog2, enum slog2_shape shape, struct text name,
                           struct text variant)
{
    struct buffer *key = &slog2->scratch;

    key->length = 0;
    buffer_add_char(key, (char)shape);
    /* Java would render a label that starts with <html>. */
    if (text_starts_with(name, TEXT("<")))
        buffer_add_char(key, ' ');
    buffer_add_text(key, name);
    if (variant.length > 0)
        buffer_add_char(key, ' ');
    buffer_add_printable(key, variant);
    return (int32_t)table_add(&slog2->categories, buffer_text(key), NULL);
}

static void add_info_line(struct slog2 *slog2, const struct field *field)
{
    struct buffer *info = &slog2->text;

    buffer_add_char(info, '\n');
    buffer_add_printable(info, field->key);
    buffer_add_char(info, '=');
    if (field->type == FIELD_STRING)
        buffer_add_printable(info, field->string);
    else
        buffer_add_value(info, field);
}

/* What Jumpshot shows on a right click. */
static void describe(struct slog2 *slog2, struct text host, const struct event *event)
{
    struct export_attributes ours = {event, .scratch = &slog2->scratch, .skips_ids = true};
    struct field field;

    slog2->text.length = 0;
    buffer_add_text(&slog2->text, TEXT("host="));
    buffer_add_text(&slog2->text, host);
    while (export_next_attribute(&ours, &field))
        add_info_line(slog2, &field);
    for (struct text rest = event->fields; fields_next(&rest, &field);)
        add_info_line(slog2, &field);
}

static void add_message_half(struct slog2 *slog2, const struct event *event, enum message_side side,
                             struct message_half half)
{
    struct text key = message_key(event->fields, side, &slog2->scratch);

    if (key.length == 0)
        return;
    uint32_t number = table_add(&slog2->messages, key, NULL);
    struct unpaired *unpaired = table_value(&slog2->messages, number);
    if (unpaired->halves.count == 0 || unpaired->side == side) {
        unpaired->side = side;
        *ARRAY_PUSH(unpaired->halves) = half;
        return;
    }
    struct message_half ends[2];
    ends[side] = half;
    ends[unpaired->side] = unpaired->halves.items[unpaired->paired++];
    if (unpaired->paired == unpaired->halves.count) {
        free(unpaired->halves.items);
        table_remove(&slog2->messages, number);
    }
    open_drawable(slog2, (struct slog2_drawable){
                             .shape = SLOG2_ARROW,
                             .category = category_of(slog2, SLOG2_ARROW, TEXT("message"), TEXT("")),
                             .rows = {ends[MESSAGE_SEND].row, ends[MESSAGE_RECEIVE].row},
                             .times = {ends[MESSAGE_SEND].time, ends[MESSAGE_RECEIVE].time}});
}

static void put_event(void *export, size_t host, const struct event *event)
{
    struct slog2 *slog2 = export;
    struct text host_name = text_of(feed_host(slog2->feed, host)->name);
    struct time_range extent = event_extent(&event->head);
    enum slog2_shape shape = event->head.type == EVENT_POINT ? SLOG2_EVENT : SLOG2_STATE;
    /* The legend tells a lock's modes apart. */
    struct text mode = shape == SLOG2_STATE && source_traits(event->head.source)->is_system
                           ? string_field(event->fields, TEXT("mode"))
                           : TEXT("");

    if (slog2->drawable_count == 0)
        slog2->origin = extent.start;
    int64_t start = extent.start - slog2->origin, end = extent.end - slog2->origin;
    int32_t row = slog2_rows_place(&slog2->rows, host, host_name, event);
    if ((size_t)row == slog2->innermost.count)
        *ARRAY_PUSH(slog2->innermost) = NULL;
    write_until(slog2, start);
    describe(slog2, host_name, event);
    struct open_drawable *added = open_drawable(
        slog2, (struct slog2_drawable){shape,
                                       category_of(slog2, shape, export_name(event), mode),
                                       {row, row},
                                       {start, end},
                                       .self = end - start});
    if (shape == SLOG2_STATE) {
        added->outer = slog2->innermost.items[row];
        slog2->innermost.items[row] = added;
    }
    if (added->outer)
        added->outer->drawable.self -= end - start;
    add_message_half(slog2, event, MESSAGE_RECEIVE, (struct message_half){end, row});
    add_message_half(slog2, event, MESSAGE_SEND, (struct message_half){start, row});
}

/* Hues a golden angle apart, so that neighbours in the legend differ. */
static uint32_t colour_of(uint32_t number)
{
    uint32_t colour = 0xff;

    for (int channel = 0; channel < 3; channel++)
        colour = colour << 8 | (uint32_t)(150 + 105 * cos(2.4 * number - channel * 2 * M_PI / 3));
    return colour;
}

static void add_category(struct buffer *out, int32_t number, struct text name,
                         enum slog2_shape shape, const struct slog2_weight *weight, int64_t whole)
{
    const uint32_t white = 0xffffffff, yellow = 0xffffff00;
    bool is_preview = number < 0;

    slog2_add_integer(out, 4, number);
    slog2_add_string(out, name);
    slog2_add_integer(out, 4, shape);
    slog2_add_integer(out, 4,
                      shape == SLOG2_ARROW ? is_preview ? yellow : white
                      : is_preview         ? white
                                           : colour_of(number));
    slog2_add_integer(out, 1, true);               /* the user may change the colour */
    slog2_add_integer(out, 1, is_preview ? 5 : 1); /* the width */
    /* Its info is one label, which is empty, and one value, which is a string. */
    slog2_add_integer(out, 2, !is_preview);
    if (!is_preview)
        slog2_add_string(out, TEXT(""));
    slog2_add_integer(out, 2, !is_preview);
    if (!is_preview)
        buffer_add_char(out, 's');
    slog2_add_integer(out, 2, 0); /* methods */
    slog2_add_weight(out, weight, whole);
}

static void add_legend(const struct slog2 *slog2, struct buffer *out)
{
    static const char *const previews[] = {"Preview_Event", "Preview_State", "Preview_Arrow"};

    slog2_add_integer(out, 4, (int64_t)slog2->categories.count + SLOG2_SHAPE_COUNT);
    for (enum slog2_shape shape = 0; shape < SLOG2_SHAPE_COUNT; shape++)
        add_category(out, slog2_preview_category(shape), text_of(previews[shape]), shape,
                     &(struct slog2_weight){0}, 0);
    for (uint32_t i = 0; i < slog2->categories.count; i++) {
        struct text key = table_key(&slog2->categories, i);
        add_category(out, (int32_t)i, text_after(key, 1), (uint8_t)key.data[0],
                     table_value(&slog2->categories, i), slog2->tree.end - 1);
    }
}

/* Of what was added to the file since `pending` had that length. */
static struct slog2_block close_block(struct slog2 *slog2, size_t before)
{
    struct slog2_block block = {slog2->tree.size,
                                (int64_t)(slog2->destination->pending.length - before)};

    slog2->tree.size += block.size;
    slog2->tree.largest_node = max_i64(slog2->tree.largest_node, block.size);
    return block;
}

static void write_ending(struct slog2 *slog2)
{
    struct buffer *out = &slog2->destination->pending, header = {0};
    struct slog2_tree *tree = &slog2->tree;
    size_t depth = slog2_tree_finish(tree), before = out->length;

    add_legend(slog2, out);
    struct slog2_block legend = close_block(slog2, before);
    before = out->length;
    slog2_rows_finish(&slog2->rows, out,
                      format_short("0 is %s", format_exact_time(slog2->origin).text).text);
    struct slog2_block maps = close_block(slog2, before);
    before = out->length;
    slog2_add_integer(out, 4, (int64_t)tree->node_count);
    buffer_add_text(out, buffer_text(&tree->directory));
    /* There are no methods, annotations or postamble. */
    const struct slog2_block blocks[] = {legend, {0}, maps, tree->root, close_block(slog2, before),
                                         {0},    {0}};

    slog2_add_string(&header, TEXT("SLOG 2.0.6"));
    slog2_add_integer(&header, 2, SLOG2_CHILDREN);
    slog2_add_integer(&header, 4, SLOG2_LEAF_SIZE);
    slog2_add_integer(&header, 2, (int64_t)depth);
    slog2_add_integer(&header, 4, tree->largest_node);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        slog2_add_block(&header, blocks[i]);
    if (tree->largest_node > INT32_MAX)
        error_set(&slog2->destination->failure, "too much happens at once for SLOG2; give -x");
    destination_rewrite_start(slog2->destination, buffer_text(&header));
    buffer_free(&header);
    buffer_free(&tree->directory);
}

static void *begin(struct destination *destination, const struct feed *feed)
{
    struct slog2 *slog2 = must_calloc(1, sizeof *slog2);

    *slog2 = (struct slog2){destination, feed, .tree = {&destination->pending, HEADER_SIZE},
                            .categories.value_size = sizeof(struct slog2_weight),
                            .messages.value_size = sizeof(struct unpaired)};
    if (!destination->temporary)
        error_set(&destination->failure, "slog2 needs a file, since its header is written last");
    buffer_add(&destination->pending, (char[HEADER_SIZE]){0}, HEADER_SIZE);
    return slog2;
}

static void group_by(void *export, const char *attributes)
{
    ((struct slog2 *)export)->rows.group = must_strdup(attributes);
}

static void end(void *export)
{
    struct slog2 *slog2 = export;

    write_until(slog2, INT64_MAX);
    slog2_rows_check(&slog2->rows, &slog2->destination->warning);
    write_ending(slog2);
    for (uint32_t i = 0; i < table_limit(&slog2->messages); i++) {
        struct unpaired *unpaired = table_value(&slog2->messages, i);
        free(unpaired ? unpaired->halves.items : NULL);
    }
    table_clear(&slog2->messages);
    table_clear(&slog2->categories);
    free(slog2->open.items);
    free(slog2->innermost.items);
    buffer_free(&slog2->text);
    buffer_free(&slog2->scratch);
    free(slog2);
}

const struct export_format slog2_format = {
    .name = "slog2",
    .wants_outermost_first = true,
    .begin = begin,
    .put_event = put_event,
    .end = end,
    .group_by = group_by,
};
