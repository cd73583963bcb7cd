#include "pmda/source/journal/entry.h"

#include "metrics/event/json.h"
#include "metrics/log/parser.h"
#include "metrics/log/logfmt.h"

enum {
    NAME_LENGTH_MAX = 64 /* the journal's own limit */
};

void journal_entry_reset(struct journal_entry *entry)
{
    entry->message.length = entry->fields.length = 0;
    entry->time = entry->pid = 0;
    entry->matched = 0;
}

void journal_entry_free(struct journal_entry *entry)
{
    buffer_free(&entry->message);
    buffer_free(&entry->fields);
}

/* -1 unless `value` is a whole number up to `high`. */
static int64_t whole_number(struct text value, int64_t high)
{
    struct field number;
    if (value.length == 0 || json_read_number(value, &number) != value.length ||
        number.type != FIELD_INT)
        return -1;
    return number.integer >= 0 && number.integer <= high ? number.integer : -1;
}

/* A field may repeat in an entry; the first counts. */
static void add_field(struct journal_entry *entry, struct text key, struct text value)
{
    struct field earlier;
    if (entry->fields.length < LOG_ENTRY_MAX &&
        !fields_find(buffer_text(&entry->fields), key, &earlier))
        log_add_value(&entry->fields, key, value);
}

/* The names that journald's own fields get. A sender cannot set them: see add_senders_field(). */
static const char *const vouched[][2] = {
    {"_SYSTEMD_UNIT", "unit"}, {"_SYSTEMD_USER_UNIT", "user_unit"}, {"_COMM", "process"},
    {"_UID", "sender_uid"},    {"_HOSTNAME", "hostname"},           {"_TRANSPORT", "transport"},
};

static void add_journalds_field(struct journal_entry *entry, struct text name, struct text value)
{
    if (text_equal(name, TEXT("_PID")))
        entry->pid = (int32_t)max_i64(0, whole_number(value, INT32_MAX));
    if (text_equal(name, TEXT("_SOURCE_REALTIME_TIMESTAMP")))
        entry->time = max_i64(0, whole_number(value, INT64_MAX / MICROSECOND)) * MICROSECOND;
    for (size_t i = 0; i < COUNT_OF(vouched); i++)
        if (text_equal(name, text_of(vouched[i][0])))
            add_field(entry, text_of(vouched[i][1]), value);
}

static void add_senders_field(struct journal_entry *entry, struct text name, struct text value)
{
    static const struct text prefix = TEXT("sent_");
    char key[sizeof "sent_" + NAME_LENGTH_MAX];
    struct text lower = {key + prefix.length, min_size(name.length, NAME_LENGTH_MAX)};
    memcpy(key, prefix.data, prefix.length);
    for (size_t i = 0; i < lower.length; i++) {
        char c = name.data[i];
        key[prefix.length + i] = (char)(c >= 'A' && c <= 'Z' ? c + 'a' - 'A' : c);
    }
    bool is_taken = false;
    for (size_t i = 0; i < COUNT_OF(vouched); i++)
        is_taken |= text_equal(lower, text_of(vouched[i][1]));
    add_field(entry, is_taken ? (struct text){key, prefix.length + lower.length} : lower, value);
}

void journal_entry_add(struct journal_entry *entry, struct text item)
{
    const char *equals = memchr(item.data, '=', item.length);
    if (!equals || equals == item.data)
        return;
    for (size_t i = 0; i < entry->matches->count; i++)
        entry->matched |= (uint64_t)text_equal(item, text_of(entry->matches->items[i])) << i;

    struct text name = {item.data, (size_t)(equals - item.data)};
    struct text value = text_cut(text_after(item, name.length + 1), LOG_ENTRY_MAX);
    if (name.data[0] == '_') {
        add_journalds_field(entry, name, value);
    } else if (text_equal(name, TEXT("MESSAGE"))) {
        if (entry->message.length == 0)
            buffer_add_text(&entry->message, value);
    } else if (text_equal(name, TEXT("PRIORITY")) && whole_number(value, 7) >= 0) {
        add_field(entry, TEXT("level"),
                  level_name(level_of_priority((unsigned)whole_number(value, 7))));
    } else {
        add_senders_field(entry, name, value);
    }
}

bool journal_entry_matches(const struct journal_entry *entry)
{
    char *const *matches = entry->matches->items;
    for (size_t i = 0; i < entry->matches->count; i++) {
        size_t name_length = strcspn(matches[i], "=") + 1;
        bool satisfied = false;
        for (size_t other = 0; other < entry->matches->count; other++)
            satisfied |= (entry->matched >> other & 1) &&
                         strncmp(matches[i], matches[other], name_length) == 0;
        if (!satisfied)
            return false;
    }
    return true;
}
