/* A dashboard with made-up hosts and no terminal. There is one scene at a time. */
#pragma once

#include "client/dashboard/input/keys.h"

/* 2026-12-25 14:02:07 UTC. Times given to a scene are in ms from here. */
#define SCENE_START (INT64_C(1798207327) * SECOND)

enum {
    SCENE_HOSTS_MAX = 3
};

extern struct scene {
    struct feed_host hosts[SCENE_HOSTS_MAX]; /* web1, db1 and db2 */
    struct series series[SCENE_HOSTS_MAX];   /* "load", one for each */
    struct model *model;
    struct view_state *view;
    struct grid grid;
    int width, height;
    int64_t clock;
} scene;

struct scene_options {
    size_t hosts; /* each 0 is a usual value */
    size_t memory;
    int width, height;
    bool is_live, is_ascii;
};

void scene_open(struct scene_options options);
/* A request on web1 waits for a commit on db1, which has `scene_slow_clock`: it is 200 ms slow. */
void scene_open_shop(struct scene_options options);
extern const struct clock_tag scene_slow_clock;
void scene_close(void);

struct sketch {
    const char *name;
    double start, end; /* ms */
    uint64_t id, parent;
    size_t host;
    int32_t pid, tid, status; /* the pid is 1 unless given */
    enum event_source source; /* a marker unless given */
    enum span_state state;
    const char *fields; /* JSON */
    struct clock_tag clock;
};

int64_t scene_time(double ms);
void scene_span(struct sketch sketch);
void scene_point(struct sketch sketch);
void scene_loss(size_t host, double start, double end, int64_t count);
void scene_sample(size_t host, double ms, double interval_ms, double value);

/* Does all the work that is waiting. */
void scene_settle(void);
void scene_input(struct user_input input);
/* ASCII keys, with "\n" for Enter and "\033" for Esc. */
void scene_type(const char *keys);

/* Uses the mouse where `part` is on the screen. */
void scene_click(int key, const char *part);

/* These draw a frame; the text lasts until the next call. */
const char *scene_screen(void);
/* The first line that has `part` in it, or "". */
const char *scene_line(const char *part);
/* Where `part` first is, in cells; y is -1 if it is not there. */
struct user_input scene_find(const char *part);
/* The selected event's name, or "". */
const char *scene_selected(void);

#define ASSERT_SHOWS(part) \
    ck_assert_msg(strstr(scene_screen(), part), "<%s> is not in\n%.3000s", part, scene_screen())
#define ASSERT_LACKS(part) \
    ck_assert_msg(!strstr(scene_screen(), part), "<%s> is in\n%.3000s", part, scene_screen())
#define ASSERT_LINE(label, part) \
    ck_assert_msg(strstr(scene_line(label), part), "<%s> is not beside <%s> in\n%.3000s", part, \
                  label, scene_screen())
