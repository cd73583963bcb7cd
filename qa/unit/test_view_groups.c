/* Lanes nested by several fields, colours by a field, and what a merged cell is made of. */
#include "client/dashboard/input/commands.h"
#include "qa/unit/scene.h"
#include "qa/unit/unit.h"

#include <unistd.h>

static void add_lock(const char *space, const char *resource, const char *mode, size_t host,
                     double start, double end)
{
    char *fields = must_format("{\"lockspace\":\"%s\",\"resource\":\"%s\",\"mode\":\"%s\"}", space,
                               resource, mode);

    scene_span((struct sketch){"dlm:lock", start, end, .host = host, .fields = fields});
    free(fields);
}

static void open_locks(size_t hosts)
{
    scene_open((struct scene_options){.hosts = hosts, .height = 40});
    add_lock("gfs", "inode", "EX", 0, 0, 300);
    add_lock("gfs", "inode", "PR", hosts - 1, 300, 500);
    add_lock("gfs", "journal", "EX", hosts - 1, 100, 500);
    add_lock("lvm", "inode", "CR", 0, 50, 750);
    scene_span((struct sketch){"other", 600, 700, .pid = 2});
}

/* The lanes' names, each after a dash for each level. */
static const char *tree(const char *keys)
{
    static char text[512];
    const struct outline *outline = &scene.view->outline;
    size_t length = 0;

    scene_type(keys);
    for (size_t i = 0; i < outline->lines.count; i++) {
        const struct outline_line *line = &outline->lines.items[i];
        if (line->kind == LINE_LANE && line->is_first)
            length += snprintf(text + length, sizeof text - length, "%s%.*s%s", length ? " " : "",
                               line->lane->level, "--------", line->lane->name);
    }
    return text;
}

static unsigned colour_at(const char *part)
{
    struct user_input place = scene_find(part);

    ck_assert_msg(place.y >= 0, "<%s> is not in\n%.3000s", part, scene_screen());
    return scene.grid.cells[place.y * scene.grid.width + place.x].style & STYLE_COLOUR_MASK;
}

START_TEST(lanes_nest_by_each_field_with_the_host_where_it_is_put)
{
    const char *nested = "gfs -inode --web1 --db1 -journal --db1 lvm -inode --web1 (none) -web1";

    open_locks(2);
    ck_assert_str_eq(tree(":group lockspace,resource,host\n"), nested);
    ck_assert_str_eq(tree(":group lockspace , resource\n"), nested);
    ck_assert_str_eq(
        tree(":group lockspace,host,resource\n"),
        "gfs -web1 --inode -db1 --journal --inode lvm -web1 --inode (none) -web1 --(none)");
    ck_assert_str_eq(tree(":group host,lockspace\n"), "gfs lvm (none) gfs");
    ck_assert_str_eq(tree(":group lockspace,resource\n:fold * value/gfs/inode\n:sort busy\n"),
                     "gfs -inode -journal --db1 lvm -inode --web1 (none) -web1");
    ASSERT_LINE("▸inode", "▓▓▓");
    ck_assert_str_eq(tree(":sort start\n/mode=PR\n"), nested);
    scene_close();

    open_locks(1);
    ck_assert_str_eq(tree(":group lockspace,resource\n"), "gfs -inode -journal lvm -inode (none)");
    scene_close();
}

START_TEST(values_with_slashes_and_fields_with_commas_stay_apart)
{
    static const char *const refused[] = {"a,", ",a", "a,,b", "a b", "a,b,c,d,e,f,g,h,i"};
    char path[] = "/tmp/weave-view.XXXXXX";
    FILE *old = fdopen(mkstemp(path), "w");
    struct error error;

    scene_open((struct scene_options){0});
    add_lock("a/b", "c", "EX", 0, 0, 10);
    add_lock("a", "b", "EX", 0, 20, 30);
    scene_span((struct sketch){"odd", 40, 50, .fields = "{\"x,y\":\"both\"}"});
    ck_assert_str_eq(tree(":group lockspace,resource\n"), "a/b -c a -b (none)");
    ck_assert_str_eq(tree(":group fields.\"x,y\",name\n"), "(none) -dlm:lock both -odd");
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        ck_assert_msg(!view_command_run(scene.view, "group", refused[i], &error), "%s", refused[i]);
    ck_assert(!view_command_run(scene.view, "colour", "a,b", &error));

    fputs("[view]\nversion = 1\ngroup = x,y\n", old);
    fclose(old);
    ck_assert(view_command_run(scene.view, "load", path, &error));
    ck_assert_str_eq(tree(""), "(none) both");
    unlink(path);
    scene_close();
}

START_TEST(a_field_gives_the_colours_and_the_legend)
{
    open_locks(2);
    scene_type(":group lockspace,resource\nBmode\n:pane legend\n");
    ASSERT_SHOWS("On screen, by mode");
    ASSERT_LINE("███ EX", "2       0    700ms  41%");
    ASSERT_LINE("███ PR", "1       0    200ms  12%");
    ck_assert_uint_eq(colour_at("[EX dlm:lock"), colour_at("███ EX"));
    ck_assert_uint_eq(colour_at("[PR dlm:lock"), colour_at("███ PR"));
    ck_assert_uint_ne(colour_at("[EX"), colour_at("[PR"));
    ck_assert_uint_eq(colour_at("[other"), STYLE_FAINT);
    scene_type("J\n");
    ASSERT_SHOWS("█CR dlm:lock");
    scene_type(":filter mode != \"PR\"\n");
    ASSERT_LACKS("███ PR");
    scene_type(":colour\n");
    ASSERT_SHOWS("[█] dlm:lock");
    scene_close();
}

START_TEST(a_field_that_no_event_has_is_named)
{
    open_locks(2);
    scene_type(":group resource,lokspace\n");
    ASSERT_SHOWS("No loaded event has the field \"lokspace\".");
    scene_type(":group lockspace,host\n");
    ASSERT_LACKS("No loaded event");
    scene_type("Bmod\n");
    ASSERT_SHOWS("No loaded event has the field \"mod\".");
    scene_type(":pane legend\n:color mode\n");
    ASSERT_SHOWS("On screen, by mode");
    ASSERT_LACKS("No loaded event");
    scene_close();
}

START_TEST(no_two_of_twelve_values_share_a_colour)
{
    unsigned seen = 0;

    scene_open((struct scene_options){.width = 160});
    for (int i = 0; i < NAME_COLOURS; i++)
        add_lock("s", "r", format_short("m%c", 'a' + i).text, 0, 10 * i, 10 * i + 10);
    scene_type(":colour mode\n");
    for (int i = 0; i < NAME_COLOURS; i++)
        seen |= 1U << (colour_at(format_short("[m%c", 'a' + i).text) - STYLE_NAME);
    ck_assert_uint_eq(seen, (1U << NAME_COLOURS) - 1);
    scene_close();
}

START_TEST(a_merged_cell_gives_its_proportions)
{
    scene_open((struct scene_options){.width = 80, .height = 24});
    for (int ms = 0; ms < 1000; ms++) {
        add_lock("s", "r", "EX", 0, ms, ms + 0.6);
        add_lock("s", "r", "PR", 0, ms + 0.7, ms + 0.9);
    }
    scene_type(":zoom 20ms\n:goto 14:02:07.5\nj");
    ASSERT_SHOWS("cell     40 events: 100% dlm:lock");
    scene_type(":colour mode\n");
    ASSERT_SHOWS("cell     40 events: 75% EX, 25% PR");
    scene_type("kz");
    ASSERT_SHOWS("cell     40 events: 75% EX, 25% PR");
    scene_type("z:zoom 10us\nj");
    ASSERT_LACKS("cell  ");
    for (int i = 0; i < 30000; i++)
        scene_point((struct sketch){i % 4 ? "tick" : "tock", .start = 500 + i / 1e4});
    scene_type(":colour\n:zoom 20ms\nj");
    ASSERT_SHOWS("the first 20k events: 75% tick, 25% tock");
    scene_close();
}

UNIT_SUITE("view_groups", lanes_nest_by_each_field_with_the_host_where_it_is_put,
           values_with_slashes_and_fields_with_commas_stay_apart,
           a_field_that_no_event_has_is_named, a_field_gives_the_colours_and_the_legend,
           no_two_of_twelve_values_share_a_colour, a_merged_cell_gives_its_proportions)
