#include "client/dashboard/state/palette.h"

#include "client/dashboard/terminal/grid.h"

void palette_set(struct palette *palette, const char *field)
{
    free(palette->field);
    table_clear(&palette->colours);
    buffer_free(&palette->value);
    buffer_free(&palette->scratch);
    *palette = (struct palette){.colours.value_size = sizeof(unsigned)};
    if (*field) {
        palette->field = must_strdup(field);
        palette->attribute = attribute_named(text_of(palette->field));
    }
}

struct text palette_value(struct palette *palette, const struct store *store, record_ref ref)
{
    return record_value(store, ref, palette->attribute, &palette->value, &palette->scratch);
}

unsigned name_style(struct text name)
{
    return STYLE_NAME + (text_hash(name) * UINT64_C(0x9e3779b97f4a7c15) >> 40) % NAME_COLOURS;
}

unsigned palette_style(struct palette *palette, struct text value)
{
    unsigned *known = table_value(&palette->colours, table_find(&palette->colours, value));
    unsigned colour = name_style(value) - STYLE_NAME;

    if (text_equal(value, NO_VALUE))
        return STYLE_FAINT;
    if (known || palette->colours.count == NAME_COLOURS)
        return STYLE_NAME + (known ? *known : colour);
    while (palette->taken & 1U << colour)
        colour = (colour + 1) % NAME_COLOURS;
    palette->taken |= 1U << colour;
    *(unsigned *)table_value(&palette->colours, table_add(&palette->colours, value, NULL)) = colour;
    return STYLE_NAME + colour;
}
