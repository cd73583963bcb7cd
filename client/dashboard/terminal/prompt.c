#include "client/dashboard/terminal/prompt.h"

#include "client/dashboard/terminal/user_input.h"

enum {
    TEXT_MAX = 4096
};

static void set_text(struct prompt *prompt, const char *text)
{
    prompt->text.length = 0;
    buffer_add_text(&prompt->text, text_of(text));
    buffer_string(&prompt->text);
    prompt->cursor = prompt->text.length;
}

void prompt_open(struct prompt *prompt, const char *label, const char *command, const char *text)
{
    prompt->is_open = true;
    prompt->label = label;
    prompt->command = command;
    prompt->error.message[0] = '\0';
    prompt->recalled = prompt->history.count;
    set_text(prompt, text);
}

void prompt_free(struct prompt *prompt)
{
    for (size_t i = 0; i < prompt->history.count; i++)
        free(prompt->history.items[i].text);
    free(prompt->history.items);
    buffer_free(&prompt->text);
}

static bool is_continuation(const struct prompt *prompt, size_t at)
{
    return at < prompt->text.length && (prompt->text.data[at] & 0xc0) == 0x80;
}

static size_t before(const struct prompt *prompt, size_t at)
{
    while (at > 0 && is_continuation(prompt, --at))
        ;
    return at;
}

static size_t after(const struct prompt *prompt, size_t at)
{
    while (at < prompt->text.length && is_continuation(prompt, ++at))
        ;
    return at;
}

static size_t word_start(const struct prompt *prompt)
{
    size_t at = prompt->cursor;

    while (at > 0 && prompt->text.data[at - 1] == ' ')
        at--;
    while (at > 0 && prompt->text.data[at - 1] != ' ')
        at--;
    return at;
}

static void cut(struct prompt *prompt, size_t start, size_t end)
{
    memmove(prompt->text.data + start, prompt->text.data + end, prompt->text.length - end);
    prompt->text.length -= end - start;
    prompt->cursor = start;
}

static void insert(struct prompt *prompt, uint32_t character)
{
    size_t end = prompt->text.length;
    char bytes[4];

    buffer_add_code_point(&prompt->text, character);

    size_t length = prompt->text.length - end;
    char *place = prompt->text.data + prompt->cursor;
    memcpy(bytes, prompt->text.data + end, length);
    memmove(place + length, place, end - prompt->cursor);
    memcpy(place, bytes, length);
    prompt->cursor += length;
}

static void recall(struct prompt *prompt, int direction)
{
    for (size_t at = prompt->recalled + direction; at <= prompt->history.count; at += direction) {
        if (at < prompt->history.count && prompt->history.items[at].label != prompt->label)
            continue;
        prompt->recalled = at;
        set_text(prompt, at < prompt->history.count ? prompt->history.items[at].text : "");
        return;
    }
}

static void edit(struct prompt *prompt, int key)
{
    size_t at = prompt->cursor;

    if (key == INPUT_LEFT)
        prompt->cursor = before(prompt, at);
    else if (key == INPUT_RIGHT)
        prompt->cursor = after(prompt, at);
    else if (key == INPUT_HOME || key == INPUT_CONTROL('A'))
        prompt->cursor = 0;
    else if (key == INPUT_END || key == INPUT_CONTROL('E'))
        prompt->cursor = prompt->text.length;
    else if (key == INPUT_BACKSPACE)
        cut(prompt, before(prompt, at), at);
    else if (key == INPUT_DELETE || key == INPUT_CONTROL('D'))
        cut(prompt, at, after(prompt, at));
    else if (key == INPUT_CONTROL('U'))
        cut(prompt, 0, at);
    else if (key == INPUT_CONTROL('K'))
        cut(prompt, at, prompt->text.length);
    else if (key == INPUT_CONTROL('W'))
        cut(prompt, word_start(prompt), at);
    else if (key == INPUT_UP || key == INPUT_DOWN)
        recall(prompt, key == INPUT_UP ? -1 : 1);
    else if (key >= ' ' && key < INPUT_UP && prompt->text.length < TEXT_MAX)
        insert(prompt, key);
}

enum prompt_result prompt_key(struct prompt *prompt, int key)
{
    prompt->error.message[0] = '\0';
    if (key == INPUT_ESCAPE) {
        prompt->is_open = false;
        return PROMPT_CANCELLED;
    }
    edit(prompt, key);

    const char *text = buffer_string(&prompt->text);
    if (key != INPUT_ENTER)
        return PROMPT_EDITING;
    if (*text)
        *ARRAY_PUSH(prompt->history) = (struct past_line){prompt->label, must_strdup(text)};
    prompt->recalled = prompt->history.count;
    return PROMPT_ENTERED;
}

void prompt_refuse(struct prompt *prompt, const struct error *error)
{
    static const char column[] = "column ";

    prompt->error = *error;
    if (!prompt->command || strncmp(error->message, column, sizeof column - 1) != 0)
        return;
    prompt->cursor = 0;
    for (long n = strtol(error->message + sizeof column - 1, NULL, 10); n > 1; n--)
        prompt->cursor = after(prompt, prompt->cursor);
}

void prompt_draw(const struct prompt *prompt, struct area area)
{
    size_t start = 0, next = after(prompt, prompt->cursor);
    const char *text = prompt->text.data;

    area_text(&area, STYLE_ACCENT | STYLE_BOLD, text_of(prompt->label));
    for (int room = area_room(&area) - 2; start < prompt->cursor; start = after(prompt, start))
        if (grid_text_width(area.grid, (struct text){text + start, prompt->cursor - start},
                            room + 1) <= room)
            break;
    area_text(&area, STYLE_PLAIN, (struct text){text + start, prompt->cursor - start});
    area_text(&area, STYLE_REVERSE | (*prompt->error.message ? STYLE_FAILURE : STYLE_PLAIN),
              next > prompt->cursor ? (struct text){text + prompt->cursor, next - prompt->cursor}
                                    : TEXT(" "));
    area_text(&area, STYLE_PLAIN, (struct text){text + next, prompt->text.length - next});
}
