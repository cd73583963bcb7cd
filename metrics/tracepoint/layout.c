/* Decides, once for each kind of record, which fields are shown and as what. */
#include "metrics/tracepoint/layout.h"

#include <stdlib.h>

/* Up to a socket address, an array of bytes is a value rather than a piece of somebody's data. */
enum {
    SMALL_ARRAY_MAX = 32
};

static bool has_type(const struct tep_format_field *field, const char *types)
{
    const char *type = field->type + (strncmp(field->type, "const ", 6) == 0 ? 6 : 0);
    size_t length = strlen(type);

    for (const char *at = types; (at = strchr(at, ',')) && *++at;)
        if (strncmp(at, type, length) == 0 && at[length] == ',')
            return true;
    return false;
}

/* The formats of system calls give every argument as an unsigned long. */
static void type_argument(struct tracepoint_field *member)
{
    const struct tep_format_field *field = member->field;

    if (has_type(field, ",int,pid_t,clockid_t,timer_t,mqd_t,key_t,key_serial_t,rwf_t,__s32,s32,")) {
        member->width = 4;
        member->is_signed = true;
    } else if (has_type(field, ",unsigned int,unsigned,u32,__u32,uint32_t,uid_t,gid_t,qid_t,")) {
        member->width = 4;
    } else if (has_type(field, ",umode_t,")) {
        member->width = 2;
    } else if (has_type(field, ",long,off_t,loff_t,")) {
        member->is_signed = true;
    }
}

static bool is_number_size(size_t size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

static bool shape_number(const struct tracepoint *tracepoint, struct tracepoint_field *member,
                         const struct field_usage *usage)
{
    const struct tep_format_field *field = member->field;

    if ((field->flags & TEP_FIELD_IS_POINTER) || usage->pointer.length ||
        strncmp(field->name, "__probe_", 8) == 0) {
        member->shape = SHAPE_ADDRESS;
        member->is_signed = false;
        return tracepoint->show & SHOW_POINTERS;
    }
    if (field->size == 8 && strcmp(tracepoint->format->system, "syscalls") == 0)
        type_argument(member);
    if (has_type(field, ",bool,_Bool,")) {
        member->shape = SHAPE_BOOL;
    } else if (usage->words.count) {
        member->shape = SHAPE_WORDS;
        member->words = must_calloc(1, sizeof *member->words);
        *member->words = usage->words;
    }
    return true;
}

/* Recent kernels add __NAME_val to a system call, for what its argument NAME points to. */
static bool is_pointed_at(struct text key)
{
    return key.length > 6 && memcmp(key.data, "__", 2) == 0 &&
           memcmp(key.data + key.length - 4, "_val", 4) == 0;
}

static bool shape_array(const struct tracepoint *tracepoint, struct tracepoint_field *member,
                        const struct field_usage *usage)
{
    const struct tep_format_field *field = member->field;
    const char *type = field->type;
    bool is_small = !(field->flags & TEP_FIELD_IS_DYNAMIC) && field->size > 0;

    member->shape = SHAPE_STRING;
    if (is_pointed_at(member->key)) {
        member->key = (struct text){member->key.data + 2, member->key.length - 6};
        if (usage->as_string)
            return true;
    } else if (usage->as_string || (strstr(type, "char") && !strstr(type, "unsigned") &&
                                    !strchr(type, '*') && usage->pointer.length == 0)) {
        return true;
    }
    member->shape = SHAPE_BYTES;
    member->width = (int)field->elementsize;
    if (field->flags & TEP_FIELD_IS_POINTER)
        return tracepoint->show & SHOW_POINTERS;
    if (is_small && member->width > 1 && is_number_size(member->width)) {
        member->shape = SHAPE_NUMBERS;
        return true;
    }
    if (is_small && usage->pointer.length > 2 && usage->pointer.data[1] == 'I' &&
        (field->size == 4 || field->size == 16))
        member->shape = SHAPE_INTERNET;
    /* Without the name of its resource a lock means nothing. */
    return (is_small && field->size <= SMALL_ARRAY_MAX) || (tracepoint->show & SHOW_BUFFERS) ||
           text_equal(member->key, TEXT("res_name"));
}

static bool is_length(const struct tep_format_field *field)
{
    return text_starts_with(text_of(field->name), TEXT(LENGTH_FIELD));
}

/* False if the field is left out. */
static bool shape_member(const struct tracepoint *tracepoint, struct tracepoint_field *member)
{
    const struct tep_format_field *field = member->field;
    struct field_usage usage = usage_of(tracepoint->format, field);

    if (field->offset < 0 || field->size < 0 || text_equal(member->key, TEXT("__syscall_nr")) ||
        is_length(field))
        return false;
    if (field->next && is_length(field->next) && (field->flags & TEP_FIELD_IS_DYNAMIC))
        member->length = field->next;
    if (strcmp(tracepoint->format->system, "ftrace") == 0 && text_equal(member->key, TEXT("buf")) &&
        strcmp(tracepoint->format->name, "print") == 0) {
        member->key = TEXT("message");
        member->shape = SHAPE_LINE;
        return true;
    }
    if ((field->flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC)) ||
        !is_number_size(field->size))
        return shape_array(tracepoint, member, &usage);
    return shape_number(tracepoint, member, &usage);
}

/* Of two with one key the later stays: what an argument points to, rather than its address. */
static void add_member(struct tracepoint *tracepoint, struct tracepoint_field member)
{
    size_t at = 0;

    while (at < tracepoint->member_count && !text_equal(tracepoint->members[at].key, member.key))
        at++;
    if (at == tracepoint->member_count)
        tracepoint->members =
            must_realloc(tracepoint->members, ++tracepoint->member_count, sizeof member);
    else
        words_free(tracepoint->members[at].words);
    tracepoint->members[at] = member;
    tracepoint->has_cpu |= text_equal(member.key, TEXT("cpu"));
    tracepoint->has_process |= text_equal(member.key, TEXT("process"));
}

struct tracepoint *tracepoint_new(struct tep_event *format, const char *name, unsigned show)
{
    struct tracepoint *tracepoint = must_calloc(1, sizeof *tracepoint);
    char *whole = name ? must_strdup(name) : must_format("%s:%s", format->system, format->name);

    tracepoint->format = format;
    tracepoint->name = text_dup(event_clean_name(text_of(whole), &tracepoint->scratch));
    tracepoint->show = show;
    tracepoint->swapped = tep_is_file_bigendian(format->tep) != (BYTE_ORDER == BIG_ENDIAN);
    tracepoint->thread = tep_find_common_field(format, "common_pid");
    if (text_starts_with(text_of(format->name), TEXT("sched_wak")))
        tracepoint->flags = tep_find_common_field(format, "common_flags");
    free(whole);
    for (const struct tep_format_field *field = format->format.fields; field; field = field->next) {
        struct tracepoint_field member = {
            .field = field,
            .key = text_of(field->name),
            .width = field->size,
            .is_signed = field->flags & TEP_FIELD_IS_SIGNED,
        };
        if (shape_member(tracepoint, &member))
            add_member(tracepoint, member);
    }
    return tracepoint;
}

void tracepoint_free(struct tracepoint *tracepoint)
{
    if (!tracepoint)
        return;
    for (size_t i = 0; i < tracepoint->member_count; i++)
        words_free(tracepoint->members[i].words);
    free(tracepoint->members);
    free(tracepoint->name);
    buffer_free(&tracepoint->scratch);
    free(tracepoint);
}

struct text tracepoint_name(const struct tracepoint *tracepoint)
{
    return text_of(tracepoint->name);
}
