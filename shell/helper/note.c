#include "shell/helper/note.h"

#include "pmda/libweave/emit.h"

#include <stdlib.h>

enum field {
    TYPE,
    TIME,
    PID,
    ID,
    PREVIOUS_PID,
    PREVIOUS_ID,
    DEPTH,
    LINE,
    STATUS,
    STAGES,
    LAST_BACKGROUND,
    OPTIONS,
    FUNCTION,
    DIRECTORY,
    FILE_NAME,
    FIELDS_BEFORE_TEXT
};

/* Seconds and a fraction, with whatever the script's locale puts between them; 0 for none. */
static int64_t parse_time(const char *text)
{
    char *at;
    long long seconds = strtoll(text, &at, 10);
    int64_t fraction = 0;

    at += strcspn(at, "0123456789");
    for (int64_t unit = 100000000; unit > 0 && *at >= '0' && *at <= '9'; unit /= 10)
        fraction += (*at++ - '0') * unit;
    return seconds > 0 && seconds < INT64_C(1) << 32 ? seconds * 1000000000 + fraction : 0;
}

static int parse_int(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

/* The script's IFS stands between them. */
static void parse_stages(char *at, struct spool_note *note)
{
    for (at += strcspn(at, "0123456789"); *at; at += strcspn(at, "0123456789")) {
        if (note->stage_count == NOTE_STAGES_MAX)
            memmove(note->stages, note->stages + 1, --note->stage_count * sizeof *note->stages);
        note->stages[note->stage_count++] = (int)strtol(at, &at, 10);
    }
    if (note->stage_count == 0)
        note->stages[note->stage_count++] = note->status;
}

/* Half a secret would escape the masks, so a word that was cut goes altogether. */
static bool drop_cut_word(char *text)
{
    size_t length = strlen(text);

    if (length < NOTE_TEXT_MAX)
        return false;
    while (length > 0 && !strchr(" \n" NOTE_SEPARATOR, text[length - 1]))
        length--;
    text[length] = '\0';
    return true;
}

bool note_parse(char *line, int64_t clock_offset, struct spool_note *note)
{
    char *fields[FIELDS_BEFORE_TEXT];

    for (char *at = line; (at = strchr(at, NOTE_NEWLINE));)
        *at = '\n';
    for (int i = 0; i < FIELDS_BEFORE_TEXT; i++)
        fields[i] = strsep(&line, NOTE_SEPARATOR);
    if (!line || strlen(fields[TYPE]) != 1 || parse_int(fields[PID]) <= 0)
        return false;

    int64_t time = parse_time(fields[TIME]);
    *note = (struct spool_note){
        .type = fields[TYPE][0],
        .time = time ? time + clock_offset : emit_now(),
        .pid = parse_int(fields[PID]),
        .id = strtoull(fields[ID], NULL, 16),
        .previous_pid = parse_int(fields[PREVIOUS_PID]),
        .previous_id = strtoull(fields[PREVIOUS_ID], NULL, 16),
        .depth = parse_int(fields[DEPTH]),
        .line = parse_int(fields[LINE]),
        .status = parse_int(fields[STATUS]),
        .last_background = parse_int(fields[LAST_BACKGROUND]),
        .options = fields[OPTIONS],
        .function = fields[FUNCTION],
        .directory = fields[DIRECTORY],
        .file = fields[FILE_NAME],
        .text = line,
    };
    /* With -c or -s, $0 may be any value. */
    if ((note->type == NOTE_BASH || note->type == NOTE_ZSH) && strpbrk(note->options, "cs"))
        note->file = note->type == NOTE_BASH ? "bash" : "zsh";
    parse_stages(fields[STAGES], note);
    note->is_cut = drop_cut_word(line);
    return true;
}
