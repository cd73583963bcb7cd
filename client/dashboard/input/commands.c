#include "client/dashboard/input/commands.h"

#include "client/dashboard/input/event_actions.h"
#include "client/dashboard/input/view_file.h"
#include "client/dashboard/pane/panes.h"
#include "client/dashboard/state/navigate.h"
#include "metrics/util/format.h"

/* Returns the index of `word`, or -1 with an error that lists the choices. */
static int choose(const char *word, const char *const *choices, int count, struct error *error)
{
    for (int i = 0; i < count; i++)
        if (!strcasecmp(word, choices[i]))
            return i;
    error_set(error, "expected %s", choices[0]);
    for (int i = 1; i < count; i++)
        error_set(error, "%s%s%s", error->message, i < count - 1 ? ", " : " or ", choices[i]);
    return -1;
}

static bool needs(const char *argument, const char *what, struct error *error)
{
    return *argument || error_set(error, "expected %s", what);
}

static bool set_server_filter(struct view_state *view, const char *text, struct error *error)
{
    struct filter *filter = filter_compile(text, error);

    if (!filter)
        return false;
    filter_free(filter);
    if (strcmp(text, view->server_filter) != 0)
        view->wants |= WANTS_SERVER_FILTER;
    free(view->server_filter);
    view->server_filter = must_strdup(text);
    return true;
}

static bool set_search(struct view_state *view, const char *text, struct error *error)
{
    (void)error;
    view_set_search(view, text);
    return true;
}

static bool find(struct view_state *view, const char *text, struct error *error)
{
    (void)error;
    if (*text)
        view_set_search(view, text);
    act_match(view, 1);
    return true;
}

static bool some_event_has_field(const struct store *store, struct attribute attribute)
{
    struct buffer value = {0}, scratch = {0};
    uint64_t tried = UINT64_MAX;
    bool has = false;

    for (record_ref ref = store->first; ref != store->end && !has; ref++) {
        if (!store_holds(store, ref) || store_fields_key(store, ref) == tried)
            continue;
        tried = store_fields_key(store, ref);
        has = !text_equal(record_value(store, ref, attribute, &value, &scratch), NO_VALUE);
    }
    buffer_free(&value);
    buffer_free(&scratch);
    return has;
}

/* It is no error, since an event with the field may yet come. */
static void tell_of_absent_field(struct view_state *view, const char *list)
{
    struct attribute attributes[GROUP_FIELDS_MAX];

    if (!*list || !strcmp(list, GROUP_BY_FLOW) || !view->model || !view->model->store->count ||
        !model_is_whole(view->model))
        return;
    for (size_t i = 0, count = attributes_named(list, attributes); i < count; i++) {
        struct text name = attributes[i].path;
        if (attributes[i].id == ATTRIBUTE_FIELD &&
            !some_event_has_field(view->model->store, attributes[i])) {
            view_inform(view, "No loaded event has the field \"%.*s\".", TEXT_ARGS(name));
            return;
        }
    }
}

static bool set_group(struct view_state *view, const char *field, struct error *error)
{
    struct attribute attributes[GROUP_FIELDS_MAX];

    if (*field && !attributes_named(field, attributes))
        return error_set(error, "expected up to %d fields, such as name or table,host",
                         GROUP_FIELDS_MAX);
    view_set_group(view, field);
    tell_of_absent_field(view, field);
    return true;
}

static bool set_colour(struct view_state *view, const char *field, struct error *error)
{
    struct attribute attributes[GROUP_FIELDS_MAX];

    if (*field && attributes_named(field, attributes) != 1)
        return error_set(error, "expected one field, such as mode or status");
    palette_set(&view->palette, field + strspn(field, " \t"));
    view_drop_stats(view);
    tell_of_absent_field(view, field);
    return true;
}

static bool set_order(struct view_state *view, const char *word, struct error *error)
{
    int order = choose(word, lane_order_names, ORDER_KINDS, error);

    if (order >= 0)
        view->outline.order = order;
    return order >= 0;
}

static bool set_charts(struct view_state *view, const char *word, struct error *error)
{
    int mode = choose(word, chart_mode_names, CHART_MODES, error);

    if (mode >= 0)
        view->outline.charts = mode;
    return mode >= 0;
}

static bool set_time(struct view_state *view, const char *word, struct error *error)
{
    int is_raw = choose(word, (const char *const[]){"corrected", "raw"}, 2, error);

    if (is_raw < 0)
        return false;
    view->is_raw = is_raw;
    view_lay_out(view);
    return true;
}

static bool set_pane(struct view_state *view, const char *word, struct error *error)
{
    const char *words[PANE_COUNT + PANE_SIZE_COUNT];

    for (int i = 0; i < PANE_COUNT + PANE_SIZE_COUNT; i++)
        words[i] = i < PANE_COUNT ? panes[i]->name : pane_size_names[i - PANE_COUNT];

    int choice = choose(word, words, COUNT_OF(words), error);
    if (choice >= PANE_COUNT)
        view->pane_size = choice - PANE_COUNT;
    else if (choice >= 0)
        pane_show(view, choice);
    return choice >= 0;
}

static bool add_chart(struct view_state *view, const char *metric, struct error *error)
{
    if (*metric && view_metric_index(view, metric) < 0)
        view_toggle_metric(view, metric);
    return needs(metric, "a metric", error);
}

static bool drop_chart(struct view_state *view, const char *metric, struct error *error)
{
    const struct outline_line *line = outline_current(&view->outline);

    if (!*metric && line->chart)
        metric = line->chart->series.request;
    if (view_metric_index(view, metric) < 0)
        return error_set(error, "expected a metric that is charted; M lists them");
    view_toggle_metric(view, metric);
    return true;
}

static bool hide(struct view_state *view, const char *name, struct error *error)
{
    if (*name && !table_has(&view->hidden_names, text_of(name)))
        view_toggle_name(view, text_of(name));
    return needs(name, "the name of a span or point", error);
}

static bool show(struct view_state *view, const char *name, struct error *error)
{
    if (!*name)
        view_show_all_names(view);
    else if (table_has(&view->hidden_names, text_of(name)))
        view_toggle_name(view, text_of(name));
    else
        return error_set(error, "%s is not hidden", name);
    return true;
}

static bool fold(struct view_state *view, const char *key, struct error *error)
{
    if (*key)
        table_add(&view->outline.folded, text_of(key), NULL);
    return needs(key, "a host", error);
}

static bool pin(struct view_state *view, const char *key, struct error *error)
{
    if (*key)
        table_add(&view->outline.pinned, text_of(key), NULL);
    return needs(key, "a host and a lane", error);
}

static bool read_time(const struct view_state *view, const char *text, int64_t near, int64_t *time,
                      struct error *error)
{
    return parse_time(text, near, model_extent(view->model), time) ||
           error_set(error, "expected a time such as 14:02:07.3, 2026-12-25T14:02 or +2s");
}

/* Two times, of which the second may be given from the first. */
static bool read_range(const struct view_state *view, const char *text, struct time_range *range,
                       struct error *error)
{
    size_t length = strcspn(text, " ");
    char *first = text_dup((struct text){text, length});
    bool is_read = read_time(view, first, view->cursor, &range->start, error) &&
                   read_time(view, text + length + strspn(text + length, " "), range->start,
                             &range->end, error);

    free(first);
    return is_read && (range->start <= range->end || error_set(error, "it ends before it starts"));
}

static bool go_to(struct view_state *view, const char *text, struct error *error)
{
    struct time_range all = model_extent(view->model);
    int64_t time;

    if (!read_time(view, text, view->cursor, &time, error))
        return false;
    if (!range_holds(all, time))
        view_inform(view, "There is data only from %s to %s.", format_date(all.start, "%F %T").text,
                    format_date(all.end, "%F %T").text);
    navigate_to_time(view, clamp_i64(time, all.start, all.end));
    return true;
}

static bool set_window(struct view_state *view, const char *text, struct error *error)
{
    struct time_range range;

    if (!read_range(view, text, &range, error))
        return false;
    if (ranges_meet(range, model_extent(view->model)))
        navigate_fit(view, range);
    else
        view_inform(view, "There is no data from %s to %s.", format_date(range.start, "%F %T").text,
                    format_date(range.end, "%F %T").text);
    return true;
}

static bool set_marks(struct view_state *view, const char *text, struct error *error)
{
    struct time_range range;

    if (!read_range(view, text, &range, error))
        return false;
    if (ranges_meet(range, model_extent(view->model))) {
        view->mark_a = range.start;
        view->mark_b = range.end;
    }
    return true;
}

static bool set_zoom(struct view_state *view, const char *text, struct error *error)
{
    int64_t step;

    if (!parse_duration(text, &step) || step <= 0)
        return error_set(error, "expected the time for one column, such as 10ms");
    view->is_fitted = false;
    navigate_set_axis(view, navigate_fine_step(step), view->axis.columns / 2);
    return true;
}

static bool set_speed(struct view_state *view, const char *text, struct error *error)
{
    char *end;
    double speed = strtod(text, &end);

    if ((*end && strcmp(end, "x") != 0) || !(speed >= SPEED_MIN && speed <= SPEED_MAX))
        return error_set(error, "expected a factor such as 10 or 0.5");
    view->speed = speed;
    return true;
}

static bool mark_critical(struct view_state *view, const char *argument, struct error *error)
{
    (void)argument, (void)error;
    view_choose_path(view);
    view->marks_path = true;
    return true;
}

static bool choose_run(struct view_state *view, const char *choice, struct error *error)
{
    if (*choice && (strlen(choice) > RUN_ID_LENGTH || !run_choice_is_valid(choice)))
        return error_set(error, "expected last, slowest, failed or a run's id; R lists the runs");
    snprintf(view->runs.choice.text, sizeof view->runs.choice.text, "%s", choice);
    view->wants |= WANTS_RUN | (*choice ? WANTS_RUN_LIST : 0);
    return true;
}

/* No shell has seen what is typed here. The caller frees the result. */
static char *expand_home(const char *path)
{
    const char *home = getenv("HOME");

    return home && !strncmp(path, "~/", 2) ? must_format("%s%s", home, path + 1)
                                           : must_strdup(path);
}

static bool save(struct view_state *view, const char *file, struct error *error)
{
    char *path = expand_home(file);
    bool is_saved = needs(path, "a file", error) && view_file_write(view, path, error);

    if (is_saved)
        view_inform(view, "Saved the view in %s.", file);
    free(path);
    return is_saved;
}

static bool load(struct view_state *view, const char *file, struct error *error)
{
    char *path = expand_home(file);
    struct config *saved =
        needs(path, "a file", error) ? view_load_settings(view, path, error) : NULL;
    bool is_loaded = saved && view_load_position(view, saved, error);

    config_free(saved);
    free(path);
    return is_loaded;
}

static bool quit(struct view_state *view, const char *argument, struct error *error)
{
    (void)argument, (void)error;
    view->wants |= WANTS_QUIT;
    return true;
}

const struct view_command view_commands[] = {
    {"goto", "TIME", "move the cursor", COMMAND_POSITION, go_to},
    {"window", "TIME TIME", "fit that range", COMMAND_POSITION, set_window},
    {"marks", "TIME TIME", "set marks A and B", COMMAND_POSITION, set_marks},
    {"zoom", "LENGTH", "set the time for one column", COMMAND_POSITION, set_zoom},
    {"speed", "FACTOR", "set the speed of a replay", COMMAND_SETTING, set_speed},
    {"time", "HOW", "corrected or raw", COMMAND_SETTING, set_time},
    {"find", "[TEXT]", "go to the next match", COMMAND_ACTION, find},
    {"search", "[TEXT]", "mark the matches, without moving", COMMAND_SETTING, set_search},
    {"filter", "[FILTER]", "filter the view", COMMAND_SETTING, view_set_filter},
    {"server", "[FILTER]", "filter at the server", COMMAND_SETTING, set_server_filter},
    {"critical", "", "mark the critical path", COMMAND_ACTION, mark_critical},
    {"run", "[RUN]", "show one run, or else all", COMMAND_ACTION, choose_run},
    {"hide", "NAME", "hide the events of that name", COMMAND_SETTING, hide},
    {"show", "[NAME]", "show them, or all, again", COMMAND_ACTION, show},
    {"group", "[FIELD,...]", "group lanes by fields, or else by process", COMMAND_SETTING,
     set_group},
    {"colour", "[FIELD]", "colour events by a field, or else by name", COMMAND_SETTING, set_colour},
    {"sort", "ORDER", "start, name, busy or count", COMMAND_SETTING, set_order},
    {"fold", "HOST [LANE]", "fold a host or a lane", COMMAND_SETTING, fold},
    {"pin", "HOST LANE", "pin a lane", COMMAND_SETTING, pin},
    {"chart", "METRIC", "add a chart", COMMAND_SETTING, add_chart},
    {"unchart", "[METRIC]", "remove it, or the one under the cursor", COMMAND_ACTION, drop_chart},
    {"charts", "WHICH", "auto, all, first or none", COMMAND_SETTING, set_charts},
    {"pane", "WHICH", "the name of a pane, or small, large or hidden", COMMAND_SETTING, set_pane},
    {"save", "FILE", "save the view", COMMAND_ACTION, save},
    {"load", "FILE", "load a view", COMMAND_ACTION, load},
    {"quit", "", "leave", COMMAND_ACTION, quit},
    {0},
};

static const struct view_command *command_named(const char *name)
{
    for (const struct view_command *command = view_commands; command->name; command++)
        if (!strcmp(command->name, name))
            return command;
    return NULL;
}

bool view_command_run(struct view_state *view, const char *name, const char *argument,
                      struct error *error)
{
    return command_named(name)->run(view, argument, error);
}

bool view_command_run_line(struct view_state *view, const char *line, struct error *error)
{
    const struct view_command *found = NULL;
    size_t matches = 0;

    line += strspn(line, " ");

    size_t length = strcspn(line, " ");
    if (length == 0)
        return true;
    const char *name = text_equal((struct text){line, length}, TEXT("color")) ? "colour" : line;
    for (const struct view_command *command = view_commands; command->name; command++) {
        if (strncmp(command->name, name, length) != 0)
            continue;
        found = command;
        matches++;
        if (!command->name[length]) {
            matches = 1;
            break;
        }
    }
    if (matches != 1)
        return error_set(error, "%s command \"%.*s\"; ? lists them",
                         matches ? "more than one" : "there is no", (int)length, line);

    struct text rest = text_of(line + length + strspn(line + length, " "));
    while (rest.length && rest.data[rest.length - 1] == ' ')
        rest.length--;

    char *argument = text_dup(rest);
    bool has_run = found->run(view, argument, error);
    free(argument);
    return has_run;
}

static bool apply(const struct config *saved, enum command_kind kind, struct view_state *view,
                  struct error *error)
{
    const struct config_section *section = &saved->sections[0];

    for (size_t i = 0; i < section->entry_count; i++) {
        const struct config_entry *entry = &section->entries[i];
        const struct view_command *command = command_named(entry->key);
        struct error cause;
        if (!strcmp(entry->key, "version") || (!strcmp(entry->key, "chart") && !*entry->value))
            continue;
        if (!command || command->kind == COMMAND_ACTION)
            return config_entry_error(entry, error, "a view has no setting \"%s\"", entry->key);
        if (command->kind == kind && !command->run(view, entry->value, &cause))
            return config_entry_error(entry, error, "%s: %s", entry->key, cause.message);
    }
    return true;
}

/* Tries the commands on an empty view. */
static bool is_valid(const struct config *saved, struct error *error)
{
    const struct feed_host *host = &(struct feed_host){.name = ""};
    struct model *model = model_new(&host, 1, 1);
    struct view_state *view = view_state_new((struct string_list){0}, NULL);

    view_attach(view, model);

    bool is_applied =
        apply(saved, COMMAND_SETTING, view, error) && apply(saved, COMMAND_POSITION, view, error);
    view_state_free(view);
    model_free(model);
    return is_applied;
}

struct config *view_load_settings(struct view_state *view, const char *path, struct error *error)
{
    static const char *const defaults[] = {
        "show",        "filter",         "search",     "group",   "sort start", "charts auto",
        "pane detail", "time corrected", "pane small", "speed 1", "colour"};
    struct config *saved = view_file_read(path, error);

    if (!saved || !is_valid(saved, error)) {
        config_free(saved);
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        view_command_run_line(view, defaults[i], error);
    table_clear(&view->outline.folded);
    table_clear(&view->outline.pinned);
    while (config_find(&saved->sections[0], "chart") && view->metrics.count)
        view_toggle_metric(view, view->metrics.items[0]);
    apply(saved, COMMAND_SETTING, view, error);
    return saved;
}

bool view_load_position(struct view_state *view, const struct config *saved, struct error *error)
{
    navigate_select(view, NO_RECORD);
    view->mark_a = view->mark_b = NO_MARK;
    if (!view->model->is_live)
        navigate_fit_all(view);
    return apply(saved, COMMAND_POSITION, view, error);
}
