/* The store and its indexes, each against a plain and slow way to the same answer. */
#include "client/trace/search.h"
#include "qa/unit/scene.h"
#include "qa/unit/unit.h"

#include <math.h>

static uint64_t seed = 1;

static int64_t below(int64_t limit)
{
    seed = seed * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (seed >> 24) % limit;
}

static struct store *new_store(void)
{
    struct store *store = store_new();

    store->names_threads = true;
    store_name_host(store, 0, "host");
    return store;
}

static record_ref add(struct store *store, int64_t start, int64_t length, uint64_t id,
                      uint64_t parent)
{
    struct event event = {{start, length, .id = id, .parent = parent, .pid = 1, .type = EVENT_SPAN,
                           .source = SOURCE_MARKER},
                          .name = TEXT("work")};

    return store_add(store, 0, &event);
}

static struct lane_layout *lay_out(const struct store *store)
{
    struct lane_layout *layout =
        layout_new((struct timebase){.store = store}, NULL, (struct record_filter){0});

    while (layout_advance(layout))
        ;
    return layout;
}

static int depth_of(const struct lane_layout *layout, record_ref ref)
{
    struct event_place place;

    return query_locate(layout, ref, &place) ? place.row : ROW_FIRST - 1;
}

START_TEST(an_event_comes_back_as_it_went_in)
{
    struct store *store = new_store();
    struct buffer fields = {0};
    struct event in, out;

    fields_add_string(&fields, TEXT("table"), TEXT("orders"));
    for (int i = 1; i < 3 * CHUNK_RECORDS; i++) {
        memset(&in, 0, sizeof in);
        in.head.time = i, in.head.duration = i % 7, in.head.id = i, in.head.parent = i % 3;
        in.head.trace[3] = i % 5, in.head.clock.offset = i / 1000, in.head.uid = i % 2;
        in.head.pid = i % 4, in.head.tid = i % 4 ? i % 6 : 0, in.head.status = i % 3 - 1;
        in.head.has_status = true, in.head.type = EVENT_SPAN, in.head.source = SOURCE_MARKER;
        in.name = i % 2 ? TEXT("odd") : TEXT("even");
        in.fields = i % 5 ? buffer_text(&fields) : TEXT("");
        store_event(store, store_add(store, i % 2, &in), &out);
        if (memcmp(&in.head, &out.head, offsetof(struct event_head, has_status) + 1) != 0 ||
            !text_equal(in.name, out.name) || !text_equal(in.fields, out.fields))
            ck_abort_msg("event %d changed", i);
    }
    ck_assert_uint_eq(store->count, 3 * CHUNK_RECORDS - 1);
    buffer_free(&fields);
    store_free(store);
}

START_TEST(parents_and_children_are_found_in_any_chunk)
{
    struct store *store = new_store();
    record_ref late = add(store, 900, 1, 2, 1), children[4];

    for (int i = 0; i < 5 * CHUNK_RECORDS; i++)
        add(store, i, 1, 100 + i, 0);

    record_ref early = add(store, 5, 1, 3, 1), parent = add(store, 0, 1000, 1, 99);
    ck_assert_uint_eq(store_find(store, store_parent_id(store, late), late, ALL_TIME), parent);
    ck_assert_uint_eq(store_find(store, store_parent_id(store, parent), parent, ALL_TIME),
                      NO_RECORD);
    ck_assert_uint_eq(store_children(store, parent, children, 4), 2);
    ck_assert(children[0] == early && children[1] == late);
    store_free(store);
}

static void sample_slowly(const struct row_entries *entries, const struct axis *axis, int at,
                          struct column_summary *column)
{
    int64_t start = axis_time(axis, at), end = start + axis->step;

    *column = (struct column_summary){0};
    for (size_t i = 0; i < entries->count; i++) {
        int64_t length =
            min_i64(entries->items[i].end, end) - max_i64(entries->items[i].start, start);
        if (length <= 0)
            continue;
        column->count++;
        column->busy += length;
        column->length = max_i64(column->length, length);
    }
}

START_TEST(a_row_samples_exactly_at_every_zoom)
{
    struct store *store = new_store();
    struct timebase timebase = {.store = store};
    struct row_entries kept = {0};
    struct row row = {0};

    for (int i = 0; i < 6000; i++) {
        int64_t start = i % 3 ? i * 100 : below(600000);
        struct row_entry entry =
            row_entry_of(&timebase, add(store, start, 1 + below(i % 50 ? 90 : 9000), 0, 0));
        row_insert(&row, &timebase, &entry);
        *ARRAY_PUSH(kept) = entry;
        if (i % 5)
            continue;
        struct row_entry *gone = &kept.items[below(kept.count)];
        ck_assert(row_remove(&row, &timebase, gone));
        *gone = kept.items[--kept.count];
    }
    ck_assert_uint_eq(row_count(&row), kept.count);
    for (int64_t step = 1; step < 1000000; step *= 3) {
        struct axis axis = {time_floor(below(300000), step), step, 40};
        struct column_summary fast[40] = {0}, slow;
        row_sample(&row, &timebase, &axis, 0, 0, fast);
        for (int at = 0; at < axis.columns; at++) {
            sample_slowly(&kept, &axis, at, &slow);
            ck_assert_uint_eq(fast[at].count, slow.count);
            ck_assert_int_eq(fast[at].busy, slow.busy);
            ck_assert_int_eq(fast[at].length, slow.length);
        }
    }
    free(kept.items);
    row_clear(&row);
    store_free(store);
}

struct planted {
    record_ref ref;
    int depth;
};
typedef ARRAY_OF(struct planted) forest;

/* Adds a random tree, children first, and returns when it ends. */
static int64_t plant(struct store *store, forest *all, int64_t start, int depth, uint64_t parent)
{
    static uint64_t ids;
    uint64_t id = ++ids;
    int64_t end = start + below(2);

    for (int64_t children = depth == 0 ? 150 : depth < 5 ? below(6) : 0; children > 0; children--)
        end = plant(store, all, end + below(2), depth + 1, id);
    end = max_i64(end + below(2), start + 1);
    *ARRAY_PUSH(*all) = (struct planted){add(store, start, end - start, id, parent), depth};
    return end;
}

START_TEST(spans_that_come_before_their_parents_nest_under_them)
{
    struct store *store = new_store();
    struct lane_layout *eager =
        layout_new((struct timebase){.store = store}, NULL, (struct record_filter){0});
    forest all = {0};

    plant(store, &all, plant(store, &all, 0, 0, 0), 0, 0);
    ck_assert_uint_gt(all.count, 2 * CHUNK_RECORDS);

    /* One layout sees them in large batches, and the other a few at a time. */
    struct lane_layout *batched = lay_out(store);
    for (record_ref end = store->end; eager->next != end; store->end = end) {
        store->end = eager->next + min_size(end - eager->next, 1 + below(5));
        layout_advance(eager);
    }
    for (size_t i = 0; i < all.count; i++)
        if (depth_of(batched, all.items[i].ref) != all.items[i].depth ||
            depth_of(eager, all.items[i].ref) != all.items[i].depth)
            ck_abort_msg("span %zu is at %d and %d, not %d", i, depth_of(batched, all.items[i].ref),
                         depth_of(eager, all.items[i].ref), all.items[i].depth);
    free(all.items);
    layout_free(batched);
    layout_free(eager);
    store_free(store);
}

static bool follows_last(struct row_walk *walk, const struct row_entry *entry)
{
    int64_t *last_end = walk->context;
    bool follows = entry->start >= *last_end;

    *last_end = entry->end;
    return follows;
}

START_TEST(spans_that_cross_never_share_a_row)
{
    struct store *store = new_store();
    struct lane_layout *layout =
        layout_new((struct timebase){.store = store}, NULL, (struct record_filter){0});

    for (int i = 0; i < 5000; i++) {
        int64_t length = 1 + below(i % 10 ? 40 : 400);
        add(store, 1000 + i * 10 - length, length, i + 1, 0);
        if (below(4) == 0)
            layout_advance(layout);
    }
    layout_advance(layout);

    const struct lane *lane = layout_lane(layout, 0);
    ck_assert_uint_eq(lane_summary(lane).count, 5000);
    ck_assert_int_lt(lane_depth(lane), 20);
    for (int number = 0; number < lane_depth(lane); number++) {
        int64_t end = 0;
        struct row_walk walk = {{TIME_MIN, TIME_MAX}, .visit = follows_last, .context = &end};
        ck_assert(row_walk(lane_row(lane, number), &layout->timebase, &walk));
    }
    layout_free(layout);
    store_free(store);
}

START_TEST(a_child_stays_below_a_parent_that_was_pushed_down)
{
    struct store *store = new_store();
    record_ref a = add(store, 10, 20, 1, 0), child = add(store, 35, 5, 3, 2);
    record_ref b = add(store, 20, 30, 2, 0);
    struct lane_layout *layout = lay_out(store);

    ck_assert_int_eq(depth_of(layout, a), 0);
    ck_assert_int_eq(depth_of(layout, b), 1);
    ck_assert_int_eq(depth_of(layout, child), 2);
    layout_free(layout);
    store_free(store);
}

START_TEST(nesting_deeper_than_the_rows_loses_nothing)
{
    struct store *store = new_store();

    for (int i = 500; i > 0; i--)
        add(store, i, 2000 - 2 * i, i, i - 1);

    struct lane_layout *layout = lay_out(store);
    ck_assert_int_eq(lane_depth(layout_lane(layout, 0)), LANE_DEPTH_MAX);
    ck_assert_uint_eq(lane_summary(layout_lane(layout, 0)).count, 500);
    layout_free(layout);
    store_free(store);
}

static size_t count_laid_out(void)
{
    size_t count = 0;

    scene_settle();
    for (uint32_t i = 0; i < layout_lane_count(scene.model->layout); i++)
        count += lane_summary(layout_lane(scene.model->layout, i)).count;
    return count;
}

START_TEST(a_running_span_counts_once)
{
    scene_open((struct scene_options){.is_live = true});
    for (int repeat = 0; repeat < 2; repeat++)
        scene_span((struct sketch){"job", 0, 5, .id = 1, .state = SPAN_RUNNING});
    ck_assert_uint_eq(count_laid_out(), 1);
    scene_span((struct sketch){"step", 6, 8, .id = 2, .parent = 1});
    scene_span((struct sketch){"job", 0, 10, .id = 1});
    scene_span((struct sketch){"next", 10, 20, .id = 3});
    ck_assert_uint_eq(count_laid_out(), 3);
    ck_assert_uint_eq(row_count(lane_row(layout_lane(scene.model->layout, 0), 0)), 2);
    view_lay_out(scene.view);
    ck_assert_uint_eq(count_laid_out(), 3);
    ck_assert_uint_eq(scene.model->store->count, 3);
    scene_close();
}

START_TEST(a_running_span_goes_when_the_server_will_not_send_its_end)
{
    scene_open((struct scene_options){.is_live = true});
    scene_span((struct sketch){"kept", 0, 5, .id = 1, .state = SPAN_RUNNING});
    scene_span((struct sketch){"refused", 1, 5, .id = 2, .parent = 1, .state = SPAN_RUNNING});
    scene_type("/refused\n");
    model_note_server_filter(scene.model, "name == \"kept\" || status == 3");
    ck_assert_uint_eq(count_laid_out(), 1);
    ck_assert_str_eq(scene_selected(), "");
    scene_span((struct sketch){"refused", 1, 8, .id = 2, .parent = 1, .status = 3});
    ck_assert_uint_eq(count_laid_out(), 2);
    ck_assert_uint_eq(scene.model->store->count, 2);
    scene_close();
}

START_TEST(a_live_view_keeps_to_its_memory_and_keeps_running_spans)
{
    scene_open((struct scene_options){.is_live = true, .memory = 2 * MEBIBYTE});
    scene_span((struct sketch){"daemon", 0, 0, .id = 1, .state = SPAN_RUNNING});
    for (int i = 1; i < 100000; i++) {
        scene_span((struct sketch){format_short("name %d", i / 4).text, i, i + 0.5, i + 1, 1,
                                   .pid = 2 + i / 500});
        if (i % 1000)
            continue;
        ck_assert_uint_eq(count_laid_out(), scene.model->store->count);
        ck_assert_uint_lt(model_bytes(scene.model), 5 * MEBIBYTE / 2);
    }
    ck_assert_uint_lt(layout_lane_count(scene.model->layout), 120);
    ck_assert_int_gt(scene.model->range.start, scene_time(50000));
    ck_assert(
        store_record(scene.model->store, store_find(scene.model->store, 1, 0, ALL_TIME))->is_open);
    scene_span((struct sketch){"daemon", 0, 100000, .id = 1});
    ck_assert_uint_eq(count_laid_out(), scene.model->store->count);
    ck_assert_uint_eq(scene.model->store->open.count, 0);
    scene_close();
}

START_TEST(large_fields_are_evicted_too)
{
    char *fields = must_format("{\"text\":\"%050000d\"}", 1);

    scene_open((struct scene_options){.is_live = true, .memory = 4 * MEBIBYTE});
    for (int i = 0; i < 400; i++)
        scene_point((struct sketch){"big", i, .fields = fields});
    ck_assert_uint_lt(model_bytes(scene.model), 5 * MEBIBYTE);
    ck_assert_uint_eq(count_laid_out(), scene.model->store->count);
    ck_assert_uint_gt(scene.model->store->count, 10);
    free(fields);
    scene_close();
}

START_TEST(a_spike_survives_zooming_out_and_thinning)
{
    struct curve curve = {0};

    for (int i = 1; i <= 10000; i++)
        curve_add(&curve, i * 10, 10, i == 777 ? 99 : i == 3001 ? -5 : 1);

    struct curve_summary level = curve_summarise(&curve, (struct time_range){0, 100000});
    ck_assert_double_eq_tol(curve_mean(&level), (9998 + 99 - 5) / 10000.0, 1e-9);
    ck_assert_double_eq(curve_summarise(&curve, (struct time_range){7771, 30000}).most, 1);
    for (int i = 0; i < 6; i++) {
        level = curve_summarise(&curve, (struct time_range){0, 100000});
        ck_assert(level.most == 99 && level.least == -5 && level.covered == 100000);
        curve_thin(&curve);
    }
    ck_assert_uint_lt(curve.readings.count, 2000);
    curve_add(&curve, 200000, 10, NAN);
    curve_add(&curve, 200010, 10, 1);
    ck_assert_uint_eq(curve_summarise(&curve, (struct time_range){100001, 199999}).count, 0);
    curve_clear(&curve);
}

START_TEST(the_density_keeps_every_event_as_it_widens)
{
    static struct density density;
    bool has_failures;

    for (int64_t i = 0; i < 1000; i++) {
        int64_t time = SCENE_START + (i % 2 ? i : -i) * i * SECOND;
        density_add(&density, (struct time_range){time, time}, 1, i == 999);
    }
    ck_assert_double_eq_tol(
        density_count(&density, (struct time_range){0, TIME_LATEST}, &has_failures), 1000, 1e-6);
    ck_assert(has_failures);
    ck_assert_double_eq_tol(
        density_count(&density, (struct time_range){0, SCENE_START}, &has_failures), 500, 15);
    ck_assert(!has_failures);
}

static const struct name_entry *profile_of(struct profile *profile, const struct store *store,
                                           int64_t start, int64_t end, const char *name)
{
    struct tree_scope scope = {.hosts = must_calloc(1, sizeof *scope.hosts)};

    scope.hosts->range = (struct time_range){start, end};
    profile_clear(profile);
    profile_begin(profile, store, (struct profile_options){1 << BY_NAME, .scope = scope});
    while (profile_advance(profile))
        ;
    return profile_find_name(profile, name, false);
}

START_TEST(self_time_is_exact_for_very_many_children)
{
    struct store *store = new_store();
    struct profile profile = {0};

    add(store, 0, 1000000, 1, 0);
    for (int i = 0; i < 100000; i++)
        add(store, i * 10, 3, 2 + i, 1);
    ck_assert_int_eq(profile_of(&profile, store, 0, 1000000, "work")->entry.self, 1000000);
    profile_clear(&profile);
    store_free(store);
}

START_TEST(percentiles_are_exact_for_few_and_close_for_many)
{
    struct store *store = new_store();
    struct profile profile = {0};
    uint64_t bins[8], sum = 0;

    for (int64_t i = 20000; i > 0; i--)
        add(store, i * SECOND, i * 1000, 0, 0);

    const struct histogram *few = &profile_of(&profile, store, 0, 100 * SECOND, "work")->lengths;
    ck_assert_int_eq(histogram_percentile(few, 50), 50000);
    ck_assert_int_eq(histogram_percentile(few, 99), 99000);

    const struct histogram *many = &profile_of(&profile, store, 0, TIME_LATEST, "work")->lengths;
    for (int percent = 1; percent <= 100; percent++)
        ck_assert_double_eq_tol(histogram_percentile(many, percent) / (percent * 2e5), 1, 0.032);
    histogram_bin(many, bins, COUNT_OF(bins));
    for (size_t i = 0; i < COUNT_OF(bins); i++)
        sum += bins[i];
    ck_assert_uint_eq(sum, 20000);
    ck_assert_uint_gt(bins[7], bins[6]);
    profile_clear(&profile);
    store_free(store);
}

START_TEST(stepping_visits_each_event_once_though_times_are_equal)
{
    scene_open((struct scene_options){0});
    for (int i = 0; i < 300; i++) {
        int start = i / 100;
        (i % 2 ? scene_span
               : scene_point)((struct sketch){"e", start, start + 1, .pid = 1 + i % 7});
    }
    scene_settle();
    for (int backwards = 0; backwards < 2; backwards++) {
        struct event_query query = {backwards ? TIME_MAX : TIME_MIN, .backwards = backwards};
        struct event_place place;
        int count = 0;
        for (; count < 999 && query_run(scene.model->layout, &query, &place, 1); count++) {
            query.time = place.entry.start;
            query.past = place.entry.ref;
        }
        ck_assert_int_eq(count, 300);
    }
    scene_close();
}

UNIT_SUITE("store", an_event_comes_back_as_it_went_in, parents_and_children_are_found_in_any_chunk,
           a_row_samples_exactly_at_every_zoom,
           spans_that_come_before_their_parents_nest_under_them, spans_that_cross_never_share_a_row,
           a_child_stays_below_a_parent_that_was_pushed_down,
           nesting_deeper_than_the_rows_loses_nothing, a_running_span_counts_once,
           a_running_span_goes_when_the_server_will_not_send_its_end,
           a_live_view_keeps_to_its_memory_and_keeps_running_spans, large_fields_are_evicted_too,
           a_spike_survives_zooming_out_and_thinning, the_density_keeps_every_event_as_it_widens,

           self_time_is_exact_for_very_many_children,
           percentiles_are_exact_for_few_and_close_for_many,
           stepping_visits_each_event_once_though_times_are_equal)
