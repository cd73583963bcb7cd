#include "client/import/ctf/streams.h"

#include "metrics/util/table.h"

#include <stdio.h>

/* The library's errors are chains, from the root cause outwards. They end in a dump of its own
 * objects, as in "cause: addr=0x1234, ...". */
static bool take_library_error(struct error *error)
{
    const bt_error *chain = bt_current_thread_take_error();

    if (!chain || bt_error_get_cause_count(chain) == 0)
        return error_set(error, "not a readable CTF trace");
    const char *cause = bt_error_cause_get_message(bt_error_borrow_cause_by_index(chain, 0));
    const char *equals = strchr(cause, '=');
    const char *end = equals ? memrchr(cause, ':', equals - cause) : NULL;

    error_set(error, "this CTF trace is cut short, damaged or unsupported: %.*s",
              (int)(end ? end - cause : INT16_MAX), cause);
    bt_error_release(chain);
    return false;
}

static const bt_component_class_source *find_source_class(void)
{
    const bt_plugin *plugin;

    /* The system's plugins, or those of BABELTRACE_PLUGIN_PATH. */
    if (bt_plugin_find("ctf", BT_TRUE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, &plugin) !=
        BT_PLUGIN_FIND_STATUS_OK)
        return NULL;
    return bt_plugin_borrow_source_component_class_by_name_const(plugin, "fs");
}

static const bt_value *entry_of(const bt_value *map, const char *key)
{
    return map && bt_value_is_map(map) ? bt_value_map_borrow_entry_value_const(map, key) : NULL;
}

static uint64_t length_of(const bt_value *array)
{
    return array && bt_value_is_array(array) ? bt_value_array_get_length(array) : 0;
}

/* NULL on failure. */
static const bt_value *ask(const bt_component_class_source *class, const char *question,
                           const bt_value *parameters)
{
    bt_query_executor *query = bt_query_executor_create(
        bt_component_class_source_as_component_class_const(class), question, parameters);
    const bt_value *answer = NULL;

    if (bt_query_executor_query(query, &answer) != BT_QUERY_EXECUTOR_QUERY_STATUS_OK)
        bt_current_thread_clear_error();
    bt_query_executor_put_ref(query);
    return answer;
}

/* What the snapshots or the chunks of one trace share, which is its UUID; or else its path. */
static const char *group_of(const bt_component_class_source *class, const char *trace)
{
    bt_value *parameters = bt_value_map_create();

    bt_value_map_insert_string_entry(parameters, "input", trace);
    bt_value_map_insert_string_entry(parameters, "type", "directory");
    const bt_value *group = entry_of(ask(class, "babeltrace.support-info", parameters), "group");
    return group && bt_value_is_string(group) ? bt_value_string_get(group) : trace;
}

/* Given together, the library reads a group's shared packets once, and counts losses across it. */
static bt_value *group_traces(const bt_component_class_source *class, struct string_list traces,
                              uint64_t *id)
{
    bt_value *all = bt_value_array_create(), *inputs;
    struct table groups = {0};
    bool is_new;

    for (size_t i = 0; i < traces.count; i++) {
        const char *group = group_of(class, traces.items[i]);
        uint32_t index = table_add(&groups, text_of(group), &is_new);
        if (is_new)
            bt_value_array_append_empty_map_element(all, NULL);
        bt_value *parameters = bt_value_array_borrow_element_by_index(all, index);
        if (is_new)
            bt_value_map_insert_empty_array_entry(parameters, "inputs", NULL);
        inputs = bt_value_map_borrow_entry_value(parameters, "inputs");
        bt_value_array_append_string_element(inputs, traces.items[i]);
        if (group != traces.items[i] && text_hash(text_of(group)) > *id)
            *id = text_hash(text_of(group));
    }
    table_clear(&groups);
    return all;
}

static void widen_range(struct time_range *range, const bt_component_class_source *class,
                        const bt_value *parameters)
{
    const bt_value *traces = ask(class, "babeltrace.trace-infos", parameters);

    for (uint64_t t = 0; t < length_of(traces); t++) {
        const bt_value *streams =
            entry_of(bt_value_array_borrow_element_by_index_const(traces, t), "stream-infos");
        for (uint64_t s = 0; s < length_of(streams); s++) {
            const bt_value *times =
                entry_of(bt_value_array_borrow_element_by_index_const(streams, s), "range-ns");
            const bt_value *begin = entry_of(times, "begin"), *end = entry_of(times, "end");
            if (!begin || !end)
                continue;
            range->start = min_i64(range->start, bt_value_integer_signed_get(begin));
            range->end = max_i64(range->end, bt_value_integer_signed_get(end));
        }
    }
    bt_value_put_ref(traces);
}

/* A sink for each stream, whose only job is to make its iterator. */
static bt_graph_simple_sink_component_initialize_func_status
keep_iterator(bt_message_iterator *iterator, void *context)
{
    struct ctf_streams *streams = context;

    streams->items = must_realloc(streams->items, streams->count + 1, sizeof *streams->items);
    streams->items[streams->count++] = (struct ctf_stream){.iterator = iterator};
    return BT_GRAPH_SIMPLE_SINK_COMPONENT_INITIALIZE_FUNC_STATUS_OK;
}

static bt_graph_simple_sink_component_consume_func_status
consume_nothing(bt_message_iterator *iterator, void *context)
{
    (void)iterator, (void)context;
    return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_OK;
}

/* Returns the number of streams, or -1. */
static int64_t add_trace(struct ctf_streams *streams, bt_graph *graph,
                         const bt_component_class_source *class, const bt_value *parameters,
                         size_t number)
{
    const bt_component_source *source;
    char name[64];

    snprintf(name, sizeof name, "trace%zu", number);
    if (bt_graph_add_source_component(graph, class, name, parameters, BT_LOGGING_LEVEL_NONE,
                                      &source) != BT_GRAPH_ADD_COMPONENT_STATUS_OK)
        return -1;
    widen_range(&streams->range, class, parameters);

    size_t count = bt_component_source_get_output_port_count(source);
    for (size_t i = 0; i < count; i++) {
        const bt_component_sink *sink;
        snprintf(name, sizeof name, "sink%zu.%zu", number, i);
        if (bt_graph_add_simple_sink_component(graph, name, keep_iterator, consume_nothing, NULL,
                                               streams,
                                               &sink) != BT_GRAPH_ADD_COMPONENT_STATUS_OK ||
            bt_graph_connect_ports(graph,
                                   bt_component_source_borrow_output_port_by_index_const(source, i),
                                   bt_component_sink_borrow_input_port_by_index_const(sink, 0),
                                   NULL) != BT_GRAPH_CONNECT_PORTS_STATUS_OK)
            return -1;
    }
    return (int64_t)count;
}

bool ctf_streams_open(struct ctf_streams *streams, struct string_list traces, struct error *error)
{
    const bt_component_class_source *class = find_source_class();
    int64_t total = 0;

    if (!class)
        return error_set(error, "libbabeltrace2 has no ctf plugin, which CTF traces need");
    bt_graph *graph = bt_graph_create(bt_get_maximal_mip_version());
    *streams = (struct ctf_streams){.range = {TIME_MAX, TIME_MIN}};
    const bt_value *groups = group_traces(class, traces, &streams->id);
    for (size_t i = 0; i < length_of(groups); i++) {
        int64_t count = add_trace(streams, graph, class,
                                  bt_value_array_borrow_element_by_index_const(groups, i), i);
        if (count < 0)
            return take_library_error(error);
        total += count;
    }
    return total == 0 || bt_graph_run_once(graph) == BT_GRAPH_RUN_ONCE_STATUS_OK ||
           take_library_error(error);
}

int ctf_stream_next(struct ctf_stream *stream, const bt_message **message, struct error *error)
{
    while (stream->next == stream->count) {
        stream->next = stream->count = 0;
        bt_message_iterator_next_status status =
            bt_message_iterator_next(stream->iterator, &stream->messages, &stream->count);
        if (status == BT_MESSAGE_ITERATOR_NEXT_STATUS_END)
            return 0;
        if (status < 0) {
            take_library_error(error);
            return -1;
        }
    }
    *message = stream->messages[stream->next++];
    return 1;
}
