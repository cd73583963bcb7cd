#include "client/dashboard/draw/chart.h"

#include "client/feed/value.h"
#include "metrics/util/format.h"

#include <math.h>

struct scale {
    double bottom, top;
};

/* 1, 2 or 5 times a power of ten, of whatever unit the value is shown in. */
static double round_up(double value, double base)
{
    double unit = 1;

    if (value <= 0)
        return 0;
    while (value / unit > 1000)
        unit *= base;

    double power = pow(10, floor(log10(value / unit))), digit = value / unit / power;
    double rounded = power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
    return unit * (rounded == 1000 ? base : rounded);
}

static struct scale scale_for(const struct series *series, struct curve_summary level)
{
    double base = series->units.dimSpace == 1 ? 1024 : 1000;
    struct scale scale = {-round_up(-level.least, base), round_up(level.most, base)};

    /* Samples jitter a little above a full load. */
    if (series->is_utilisation)
        scale.top = fmax(1, ceil(level.most * 0.9 * 2) / 2);
    if (scale.top == scale.bottom)
        scale.top = 1;
    return scale;
}

/* How many eighths of this line lie below the value. The topmost stays free, as a gap. */
static int eighths_below(const struct outline_line *line, struct scale scale, double value)
{
    double share = (value / 2 - scale.bottom / 2) / (scale.top / 2 - scale.bottom / 2);

    return (int)lround(fmin(fmax(share, 0), 1) * (line->height * 8 - 1)) -
           (line->height - 1 - line->row) * 8;
}

static struct curve_summary level_in(const struct canvas *canvas, const struct outline_line *line,
                                     struct time_range range)
{
    return curve_summarise(&line->chart->curve, model_corrected(canvas->model, line->host, range));
}

static void draw_column(struct area *area, const struct outline_line *line, struct scale scale,
                        struct curve_summary level)
{
    int most = eighths_below(line, scale, level.most);
    int least = eighths_below(line, scale, level.least);
    bool is_bottom = line->row == line->height - 1;

    if (level.count == 0 || (most <= 0 && !is_bottom))
        area_glyph(area, STYLE_PLAIN, ' ');
    else if (level.most == scale.bottom)
        area_glyph(area, STYLE_FAINT, block_glyph(1));
    else
        area_glyph(area, 2 * least < min_i64(most, 8) && most > 1 ? STYLE_CHART_PEAK : STYLE_CHART,
                   block_glyph(most));
}

void draw_chart(const struct canvas *canvas, const struct outline_line *line, struct strip *strip)
{
    const struct axis *axis = canvas->axis;
    const struct series *series = &line->chart->series;
    struct scale scale = scale_for(series, level_in(canvas, line, axis_range(axis)));
    struct area track = strip->track;

    for (int i = 0; i < axis->columns; i++)
        draw_column(&track, line, scale,
                    level_in(canvas, line,
                             (struct time_range){axis_time(axis, i), axis_time(axis, i + 1)}));
    if (line->is_first) {
        struct curve_summary level = chart_at_cursor(canvas->view, line->chart);
        area_format_right(&strip->label, STYLE_FAINT, " %s", format_value(series, scale.top).text);
        if (level.count)
            area_format_right(&strip->value, STYLE_PLAIN, "%s",
                              format_value(series, level.most).text);
    } else if (line->row == line->height - 1) {
        area_format_right(&strip->label, STYLE_FAINT, " %s",
                          scale.bottom ? format_value(series, scale.bottom).text : "0");
    }
}

struct curve_summary chart_at_cursor(const struct view_state *view, const struct chart *chart)
{
    struct time_range range =
        model_corrected(view->model, chart->series.host, view_cursor_range(view));
    int64_t last = curve_extent(&chart->curve).end;

    if (view->motion == MOTION_FOLLOWING && last > range.start - 3 * SECOND)
        range = (struct time_range){last, last};
    return curve_summarise(&chart->curve, range);
}
