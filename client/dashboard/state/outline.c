#include "client/dashboard/state/outline.h"

const char *const lane_order_names[ORDER_KINDS] = {"start", "name", "busy", "count"};
const char *const chart_mode_names[CHART_MODES] = {"auto", "all", "first", "none"};

void outline_free(struct outline *outline)
{
    table_clear(&outline->folded);
    table_clear(&outline->pinned);
    free(outline->lines.items);
    buffer_free(&outline->place.path);
    buffer_free(&outline->key);
}

struct text outline_key(struct outline *outline, uint32_t host, const char *path)
{
    struct buffer *key = &outline->key;

    key->length = 0;
    buffer_add_text(key, text_of(host == NO_HOST ? "*" : outline->model->hosts[host].feed->name));
    if (*path)
        buffer_add_char(key, ' ');
    buffer_add_text(key, text_of(path));
    return buffer_text(key);
}

bool outline_set_has(struct outline *outline, const struct table *set, uint32_t host,
                     const char *path)
{
    return set->count && table_has(set, outline_key(outline, host, path));
}

bool outline_is_place(const struct outline *outline, uint32_t host, const char *path)
{
    return outline->place.is_set && outline->place.host == host &&
           text_equal(buffer_text(&outline->place.path), text_of(path));
}

static void set_place(struct outline *outline, uint32_t host, const char *path, int row,
                      bool is_pinned)
{
    outline->place.is_set = true;
    outline->place.is_pinned = is_pinned;
    outline->place.host = host;
    outline->place.row = row;
    outline->place.path.length = 0;
    buffer_add_text(&outline->place.path, text_of(path));
}

void outline_go_to_line(struct outline *outline, size_t index)
{
    const struct outline_line *line = &outline->lines.items[index];

    outline->current = index;
    set_place(outline, line->host, line->path, line->row, line->is_pinned);
}

static void unfold(struct outline *outline, uint32_t host, const char *path)
{
    if (outline_set_has(outline, &outline->folded, host, path))
        table_toggle(&outline->folded, outline_key(outline, host, path));
}

bool outline_has_traced(const struct outline *outline, uint32_t host)
{
    const struct lane_layout *layout = outline->model->layout;

    for (uint32_t i = 0; i < layout_lane_count(layout); i++) {
        const struct lane *lane = layout_lane(layout, i);
        if (lane->host == host && lane->kind == LANE_THREAD && lane->is_traced)
            return true;
    }
    return false;
}

void outline_go_to_lane(struct outline *outline, const struct lane *lane, int row)
{
    bool is_pinned = outline_set_has(outline, &outline->pinned, lane->host, lane->path);

    set_place(outline, lane->host, lane->path, row, is_pinned);
    unfold(outline, lane->host, lane->path);
    if (!is_pinned && lane_is_bystander(lane) && outline_has_traced(outline, lane->host))
        table_add(&outline->folded, outline_key(outline, lane->host, BYSTANDERS_PATH), NULL);
    for (; !is_pinned && lane; lane = lane->parent) {
        unfold(outline, lane->host, lane->path);
        if (!lane->parent)
            unfold(outline, lane->host, "");
    }
}

bool line_covers(const struct outline_line *line, const struct lane *lane)
{
    if (lane->kind == LANE_LOSS)
        return false;
    if (line->kind == LINE_BYSTANDERS)
        return lane->host == line->host && lane_is_bystander(lane);
    for (; lane; lane = lane->parent)
        if (line->kind == LINE_HOST ? lane->host == line->host : lane == line->lane)
            return true;
    return false;
}

/* The place's own row is best, then its lane, and then its host. */
static void find_current(struct outline *outline)
{
    int best = 0;

    outline->current =
        outline->place.is_set ? min_size(outline->current, outline->lines.count - 1) : 0;
    for (size_t i = 0; outline->place.is_set && i < outline->lines.count; i++) {
        const struct outline_line *line = &outline->lines.items[i];
        int score = line->kind == LINE_HOST && line->host == outline->place.host;
        if (outline_is_place(outline, line->host, line->path))
            score = 2 + 2 * (line->row == outline->place.row) +
                    (line->is_pinned == outline->place.is_pinned);
        if (score > best) {
            best = score;
            outline->current = i;
        }
    }
}

int outline_rows_shown(const struct outline *outline, int height)
{
    size_t left = outline->lines.count - outline->scroll;

    return left <= (size_t)height ? (int)left : height - (height > 2);
}

size_t outline_index_at(const struct outline *outline, int y)
{
    return (size_t)y < outline->pinned_count ? (size_t)y : y + outline->scroll;
}

static void scroll_to_current(struct outline *outline, int height)
{
    size_t count = outline->lines.count, current = outline->current;

    outline->scroll = min_size(outline->scroll, count > (size_t)height ? count - height : 0);
    if (current < outline->pinned_count || height == 0)
        return;
    outline->scroll = min_size(outline->scroll, current - outline->pinned_count);
    while (current >= outline->scroll + outline_rows_shown(outline, height))
        outline->scroll++;
}

void outline_find_place(struct outline *outline, int height)
{
    find_current(outline);
    scroll_to_current(outline, height);
}
