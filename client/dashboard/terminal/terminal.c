#define NCURSES_WIDECHAR 1

#include "client/dashboard/terminal/terminal.h"

#include "client/dashboard/terminal/keyboard.h"

#include <curses.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <termios.h>
#include <unistd.h>

enum {
    TEXT_ON_FILL = 16,
    FAILURE_FILL = 203,
};

/* The first are dealt with between frames; the rest end the process at once. */
static const int handled_signals[] = {
    SIGWINCH, SIGCONT, SIGTSTP, SIGINT, SIGTERM, SIGHUP,  SIGQUIT, SIGABRT, SIGSEGV, SIGBUS,
    SIGFPE,   SIGILL,  SIGTRAP, SIGSYS, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE, SIGXCPU, SIGXFSZ};
enum {
    DEFERRED_SIGNALS = 6
};

static struct {
    SCREEN *screen;
    pid_t owner; /* a child that exits leaves the terminal alone */
    int wakeup;
    int true_stderr;        /* while messages are held back; else -1 */
    bool was_in_background; /* in the background, when last looked at */
    struct sigaction old_actions[COUNT_OF(handled_signals)];
    struct termios modes;
    struct buffer reset; /* what endwin() would send, for when it cannot be called */
    attr_t attributes[STYLE_COLOURS];
    bool has_colours, is_rich;
} terminal;

static volatile sig_atomic_t is_resized, wants_stop, ending_signal;

static void note_signal(int number)
{
    int saved = errno;

    if (number == SIGWINCH || number == SIGCONT)
        is_resized = true;
    else if (number == SIGTSTP)
        wants_stop = true;
    else
        ending_signal = number;
    eventfd_write(terminal.wakeup, 1);
    errno = saved;
}

/* A job in the background that touches the terminal is stopped, even on its way out. */
static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return foreground > 0 && foreground != getpgrp();
}

/* What a library prints, or the last words of a failure, would spoil the screen and go with it. */
static void hold_messages(void)
{
    int held = isatty(STDERR_FILENO) ? memfd_create("messages", MFD_CLOEXEC) : -1;

    terminal.true_stderr = held < 0 ? -1 : fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (terminal.true_stderr >= 0)
        dup2(held, STDERR_FILENO);
    if (held >= 0)
        close(held);
}

/* Safe in a signal handler. */
static void release_messages(void)
{
    char text[512];
    ssize_t length;

    if (terminal.true_stderr < 0)
        return;
    for (off_t at = 0; (length = pread(STDERR_FILENO, text, sizeof text, at)) > 0 &&
                       (length = write(terminal.true_stderr, text, length)) > 0;)
        at += length;
    dup2(terminal.true_stderr, STDERR_FILENO);
    close(terminal.true_stderr);
    terminal.true_stderr = -1;
}

static void restore_abruptly(void)
{
    if (!terminal.screen || terminal.owner != getpid())
        return;
    if (!is_in_background() &&
        write(STDOUT_FILENO, terminal.reset.data, terminal.reset.length) >= 0)
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal.modes);
    release_messages();
}

static void die_of_signal(int number)
{
    restore_abruptly();
    signal(number, SIG_DFL);
    raise(number);
}

/* Before curses starts, or it would install handlers of its own. */
static void catch_signals(void)
{
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        struct sigaction action = {.sa_handler = i < DEFERRED_SIGNALS ? note_signal : die_of_signal,
                                   .sa_flags = SA_RESTART};
        sigaction(handled_signals[i], NULL, &terminal.old_actions[i]);
        if (terminal.old_actions[i].sa_handler != SIG_IGN)
            sigaction(handled_signals[i], &action, NULL);
    }
}

static void release_signals(void)
{
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        sigaction(handled_signals[i], &terminal.old_actions[i], NULL);
    close(terminal.wakeup);
}

static const char *capability(const char *name)
{
    const char *value = tigetstr(name);

    return value && value != (char *)-1 ? value : "";
}

static void prepare_reset(void)
{
    static const char *const names[] = {"sgr0", "cnorm", "rmkx", "rmcup"};

    if (*capability("kmous"))
        buffer_add_text(&terminal.reset, TEXT("\033[?1006;1000l"));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strstr(capability(names[i]), "$<"))
            buffer_add_text(&terminal.reset, text_of(capability(names[i])));
}

/* Mid tones, which can be read on dark and on light backgrounds. Red is kept for failure. */
static void choose_colours(void)
{
    static const short rich[STYLE_COLOURS] = {-1,  244, 196, 172, 33,  60, 146, 34, 68,  71,
                                              136, 134, 37,  101, 104, 73, 137, 74, 107, 139};
    static const short basic[STYLE_NAME] = {-1,         -1,         COLOR_RED,  COLOR_YELLOW,
                                            COLOR_CYAN, COLOR_CYAN, COLOR_CYAN, COLOR_GREEN};
    static const short basic_names[] = {COLOR_GREEN, COLOR_MAGENTA, COLOR_CYAN, COLOR_YELLOW,
                                        COLOR_BLUE};
    const char *no_colour = getenv("NO_COLOR");

    terminal.has_colours = !(no_colour && *no_colour) && has_colors() && start_color() == OK &&
                           use_default_colors() == OK && COLOR_PAIRS > STYLE_COLOURS;

    bool is_rich = terminal.has_colours && COLORS == 256 && COLOR_PAIRS > 2 * STYLE_COLOURS;
    terminal.is_rich = is_rich;
    for (short style = 1; is_rich && style < STYLE_COLOURS; style++)
        init_pair(STYLE_COLOURS + style, TEXT_ON_FILL,
                  style == STYLE_FAILURE ? FAILURE_FILL : rich[style]);
    for (short style = 1; terminal.has_colours && style < STYLE_COLOURS; style++)
        init_pair(style,
                  is_rich              ? rich[style]
                  : style < STYLE_NAME ? basic[style]
                                       : basic_names[style % COUNT_OF(basic_names)],
                  -1);
    terminal.attributes[STYLE_FAINT] = is_rich ? A_NORMAL : A_DIM;
    terminal.attributes[STYLE_CHART_PEAK] = is_rich ? A_NORMAL : A_DIM;
    terminal.attributes[STYLE_FAILURE] = terminal.has_colours ? A_NORMAL : A_BOLD;
}

bool terminal_open(struct error *error)
{
    const char *type = getenv("TERM");

    /* Started in the background, it stops here; the modes are a shell's own until it goes on. */
    if (tcdrain(STDOUT_FILENO) != 0 || tcgetattr(STDIN_FILENO, &terminal.modes) != 0)
        return error_set(error, "the dashboard needs a terminal; without one, use "
                                "--screenshot COLSxROWS or pmweave dump");
    terminal.wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (terminal.wakeup < 0)
        return error_set(error, "cannot make an eventfd: %s", strerror(errno));
    terminal.true_stderr = -1;
    catch_signals();
    terminal.screen = newterm(NULL, stdout, stdin);
    if (!terminal.screen || !*capability("cup")) {
        if (terminal.screen)
            terminal_close();
        else
            release_signals();
        return error_set(error, "cannot draw on a terminal of type \"%s\"; set TERM, say to xterm",
                         type ? type : "");
    }
    terminal.owner = getpid();
    prepare_reset();
    hold_messages();
    atexit(restore_abruptly);
    cbreak();
    noecho();
    nonl();
    curs_set(0);
    keyboard_start();
    choose_colours();
    /* Until it has once been suspended, ncurses makes a write() for every move of the cursor: some
     * hundreds a frame, and as many packets over ssh. */
    endwin();
    refresh();
    return true;
}

static void leave_curses(void)
{
    if (!isendwin() && !is_in_background())
        endwin();
}

int terminal_close(void)
{
    SCREEN *screen = terminal.screen;

    leave_curses();
    terminal.screen = NULL;
    delscreen(screen);
    release_messages();
    buffer_free(&terminal.reset);
    release_signals();
    return ending_signal;
}

bool terminal_has_fills(void)
{
    return terminal.is_rich;
}

void terminal_size(int *width, int *height)
{
    getmaxyx(stdscr, *height, *width);
}

static void show_cell(const struct grid_cell *cell, cchar_t *shown)
{
    const wchar_t characters[] = {cell->glyph, cell->accent, 0};
    unsigned colour = cell->style & STYLE_COLOUR_MASK;
    attr_t attributes = terminal.attributes[colour] | (cell->style & STYLE_BOLD ? A_BOLD : 0) |
                        (cell->style & STYLE_REVERSE ? A_REVERSE : 0) |
                        (cell->style & STYLE_UNDERLINE ? A_UNDERLINE : 0);

    if (cell->style & STYLE_FILLED)
        colour += STYLE_COLOURS;
    setcchar(shown, characters, attributes, terminal.has_colours ? colour : 0, NULL);
}

void terminal_show(const struct grid *grid)
{
    if (terminal.was_in_background || is_in_background())
        return;

    cchar_t *line = must_calloc(grid->width + 1, sizeof *line);
    for (int y = 0; y < grid->height; y++) {
        const struct grid_cell *cells = &grid->cells[y * grid->width];
        int count = 0;
        for (int x = 0; x < grid->width; x++)
            if (cells[x].glyph)
                show_cell(&cells[x], &line[count++]);
        mvadd_wchnstr(y, 0, line, count);
    }
    free(line);
    refresh();
}

static void stop_until_continued(void)
{
    struct sigaction ours;

    leave_curses();
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    raise(SIGTSTP);
    sigaction(SIGTSTP, &ours, NULL);
    is_resized = true;
}

static void adapt_to_size(void)
{
    struct winsize size;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resize_term(size.ws_row, size.ws_col);
    /* After SIGSTOP, a shell may have changed the modes without curses knowing. */
    if (!isendwin())
        reset_prog_mode();
    clearok(curscr, TRUE);
}

static bool is_lost(void)
{
    struct pollfd input = {.fd = STDIN_FILENO};

    return poll(&input, 1, 0) > 0;
}

enum terminal_event terminal_read(struct user_input *input)
{
    if (wants_stop && !ending_signal) {
        wants_stop = false;
        stop_until_continued();
    }
    if (ending_signal || is_lost())
        return TERMINAL_END;
    is_resized |= terminal.was_in_background;
    if ((terminal.was_in_background = is_in_background()))
        return TERMINAL_QUIET;
    if (!is_resized) {
        if (!keyboard_read(input))
            return TERMINAL_QUIET;
        if (input->key != INPUT_CONTROL('L'))
            return TERMINAL_INPUT;
    }
    is_resized = false;
    adapt_to_size();
    return TERMINAL_REDRAW;
}

void terminal_wait(int descriptor, int64_t timeout)
{
    struct pollfd watched[] = {
        {.fd = terminal.was_in_background ? -1 : STDIN_FILENO, .events = POLLIN},
        {.fd = terminal.wakeup, .events = POLLIN},
        {.fd = descriptor, .events = POLLIN}};
    eventfd_t count;

    if (poll(watched, COUNT_OF(watched), (timeout + MILLISECOND - 1) / MILLISECOND) > 0 &&
        watched[1].revents)
        eventfd_read(terminal.wakeup, &count);
}
