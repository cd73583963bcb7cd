#include "metrics/filter/glob.h"

#include "metrics/util/search.h"

bool glob_is_simple(struct text glob)
{
    for (size_t i = 0; i < glob.length; i++)
        if (glob.data[i] == '?' || glob.data[i] == '[' || glob.data[i] == '\\')
            return false;
    return true;
}

bool glob_match_simple(struct text glob, struct text subject)
{
    const char *star = memchr(glob.data, '*', glob.length);
    if (!star)
        return text_equal(glob, subject);

    const char *last = memrchr(glob.data, '*', glob.length);
    size_t head = (size_t)(star - glob.data), tail = glob.length - (size_t)(last + 1 - glob.data);
    if (subject.length < head + tail)
        return false;
    const char *at = subject.length ? subject.data : "", *end = at + subject.length - tail;
    if (memcmp(at, glob.data, head) != 0 || memcmp(end, last + 1, tail) != 0)
        return false;

    /* The earliest place for each piece leaves the most room for the others. */
    for (at += head; star < last;) {
        const char *piece = star + 1;
        star = rawmemchr(piece, '*');
        at = text_search((struct text){at, (size_t)(end - at)},
                         (struct text){piece, (size_t)(star - piece)});
        if (!at)
            return false;
        at += star - piece;
    }
    return true;
}

static void add_literal(struct buffer *regex, char c)
{
    if (c != '\0' && strchr("\\^$.[]|()?*+{}-:=", c))
        buffer_add_char(regex, '\\');
    buffer_add_char(regex, c);
}

/* The length of [:alpha:] or the like at `at`, or 0. */
static size_t named_class_length(struct text glob, size_t at)
{
    if (at + 1 >= glob.length || glob.data[at] != '[' || glob.data[at + 1] != ':')
        return 0;
    size_t end = at + 2;
    while (end < glob.length && glob.data[end] >= 'a' && glob.data[end] <= 'z')
        end++;
    return end + 1 < glob.length && glob.data[end] == ':' && glob.data[end + 1] == ']'
               ? end + 2 - at
               : 0;
}

/* Adds the set that opens at `open`, and returns where it closes. If it never does, [ is plain. */
static size_t add_set(struct buffer *regex, struct text glob, size_t open)
{
    size_t length_before = regex->length, at = open + 1;
    buffer_add_char(regex, '[');
    if (at < glob.length && (glob.data[at] == '!' || glob.data[at] == '^')) {
        buffer_add_char(regex, '^');
        at++;
    }
    for (size_t first = at; at < glob.length; at++) {
        size_t named = named_class_length(glob, at);
        if (glob.data[at] == ']' && at > first) {
            buffer_add_char(regex, ']');
            return at;
        }
        if (named > 0) {
            buffer_add(regex, glob.data + at, named);
            at += named - 1;
        } else if (glob.data[at] == '-') {
            buffer_add_char(regex, '-');
        } else {
            at += glob.data[at] == '\\' && at + 1 < glob.length;
            add_literal(regex, glob.data[at]);
        }
    }
    regex->length = length_before;
    add_literal(regex, '[');
    return open;
}

/* Each piece after a star is atomic, so nothing is tried twice; the last includes the end. */
void glob_to_regex(struct buffer *regex, struct text glob)
{
    buffer_add_text(regex, TEXT("(?s)\\A(?>"));
    for (size_t at = 0; at < glob.length; at++) {
        if (glob.data[at] == '*') {
            buffer_add_text(regex, TEXT(")(?>.*?"));
        } else if (glob.data[at] == '?') {
            buffer_add_char(regex, '.');
        } else if (glob.data[at] == '[') {
            at = add_set(regex, glob, at);
        } else {
            at += glob.data[at] == '\\' && at + 1 < glob.length;
            add_literal(regex, glob.data[at]);
        }
    }
    buffer_add_text(regex, TEXT("\\z)"));
}
