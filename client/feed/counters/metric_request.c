#include "client/feed/counters/metric_request.h"

#include <ctype.h>

/* The name ends where the instances or the expression begin. */
static size_t name_length(const char *request)
{
    size_t length = 0;

    while (isalnum((unsigned char)request[length]) || request[length] == '_' ||
           request[length] == '.')
        length++;
    return length;
}

static const char *after_name(const char *request)
{
    request += name_length(request);
    return request + strspn(request, " ");
}

bool metric_request_check(const char *request, struct error *error)
{
    const char *rest = after_name(request);
    size_t length = strlen(rest);

    if (isalpha((unsigned char)*request) &&
        (length == 0 || (*rest == '=' && length > 1) ||
         (*rest == '[' && length > 2 && rest[length - 1] == ']')))
        return true;
    return error_set(error, "'%s' is not NAME, NAME[INSTANCE,...] or NAME=EXPRESSION", request);
}

bool metric_request_wants(const char *request, const char *name)
{
    const char *list = after_name(request), *end = list + strlen(list) - 1;

    if (*list != '[')
        return true;
    while (list < end) {
        list += 1 + strspn(list + 1, " ");
        const char *closing = *list == '"' || *list == '\'' ? strchr(list + 1, *list) : NULL;
        struct text word = {list, min_size(strcspn(list, ","), end - list)};
        if (closing)
            word = (struct text){list + 1, closing - list - 1};
        if (text_equal(word, text_of(name)) ||
            text_equal(word, (struct text){name, strcspn(name, " ")}))
            return true;
        list = strchrnul(word.data + word.length, ',');
    }
    return false;
}

struct text metric_request_name(const char *request)
{
    return (struct text){request, name_length(request)};
}

const char *metric_request_expression(const char *request)
{
    return *after_name(request) == '=' ? after_name(request) + 1 : NULL;
}

bool metric_request_lists_instances(const char *request)
{
    return *after_name(request) == '[';
}
