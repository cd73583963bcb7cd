# shellcheck shell=bash disable=SC2016
# The side wrapper. The library and the programs here are stand-ins of our own, not libside: they
# use the wrapper's layouts, so they cannot show that those are libside's.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# side_program NAME [FLAG]...: builds NAME from standard input, with the stand-in for libside.
side_program() {
    cat >stand_in.c <<'END'
#include <stdio.h>
void *side_events_register(void *events, unsigned count) { return events; }
void side_call(void *state, void *arguments) { puts("passed on"); }
void side_call_variadic(void *state, void *arguments, void *more) { puts("passed on"); }
END
    cat >events.h <<'END'
#include "pmda/libweave/preload/side/layout.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
void *side_events_register(void *, unsigned);
void side_call(void *, void *), side_call_variadic(void *, void *, void *);
typedef struct side_type type;
typedef struct side_argument argument;
#define LIST(item, ...) {.items = (item[]){__VA_ARGS__}, .count = sizeof((item[]){__VA_ARGS__}) / sizeof(item)}
#define FIELDS(...) LIST(struct side_field, __VA_ARGS__)
#define FIELD(key, ...) {.name = key, .type = __VA_ARGS__}
#define ARGUMENTS(...) &(struct side_list)LIST(argument, __VA_ARGS__)
#define S8 {7, .scalar.integer = {.size = 1, .is_signed = 1}}
#define TEXT(width) {18, .scalar.string.unit = width}
#define EVENT(id, ...) \
    struct side_state id##_state; \
    struct side_description id = {sizeof id, .state = &id##_state, .provider = "shop", .name = #id, \
        .fields = __VA_ARGS__, .label_count = 51, .attribute_type_count = 17, .level = 6}; \
    id##_state = (struct side_state){.description = &id}
#define REGISTER(id) side_events_register((void *[]){&id, NULL}, 2)
#define FIRE(id, ...) if (id##_state.enabled) side_call(&id##_state, ARGUMENTS(__VA_ARGS__))
END
    [[ -e libside.so ]] || gcc -shared -fPIC stand_in.c -o libside.so
    gcc -I"$SOURCE_ROOT" -include events.h -x c - -o "$@" -L. -lside -Wl,-rpath,"$PWD"
}

record_side() {
    pmweave record -q -f -o archive --no-processes --preload side -- "$@" >output
    pmweave dump -a archive --json >dumped
}

side_events() {
    jq -cs "map(select(.source == \"marker\")) | $1" dumped
}

test_nested_values_are_nested_fields() {
    side_program order <<'END'
static int visit(const struct side_taker *taker, void *count)
{
    for (int i = 0; i < *(int *)count; i++)
        taker->take(taker, &(argument){7, .bytes = {i}});
    return 0;
}
int main(void)
{
    struct { uint8_t count, flags[2]; const char *name; } cart = {2, {0x12, 0xf0}, "big"};
    struct side_sequence of_s8 = {.element = &(type)S8};
    EVENT(order, FIELDS(
        FIELD("item", {LABEL_STRUCT, .details = &(struct side_list)FIELDS(
            FIELD("id", S8), FIELD("sizes", {LABEL_VLA, .details = &of_s8}))}),
        FIELD("note", TEXT(4)),
        FIELD("colour", {LABEL_ENUM, .element = &(type)S8, .details = &(struct side_list)LIST(
            struct side_named_range, {1, 3, "red", .unit = 1}, {4, 4, "blue", .unit = 1})}),
        FIELD("port", {3, .scalar.integer = {.size = 2, .is_big_endian = 1}}),
        FIELD("gift", {LABEL_OPTIONAL, .details = &of_s8}),
        FIELD("paid", {LABEL_VARIANT, .details = &(struct side_variant){
            LIST(struct side_choice, {0, 0, S8}, {1, 1, TEXT(1)}), S8}}),
        FIELD("seen", {LABEL_VLA_VISITOR, .details = &(struct side_visited_sequence){of_s8, visit}}),
        FIELD("cart", {LABEL_GATHER_STRUCT, .gather_struct.fields = &(struct side_list)FIELDS(
            FIELD("nibbles", {LABEL_GATHER_VLA, .gather = {1, .sequence = {
                .element = &(type){LABEL_GATHER_INTEGER, .gather_bits = {0, 4,
                    .scalar.integer = {.size = 1, .bits = 4, .is_signed = 1}}},
                .length = &(type){LABEL_GATHER_INTEGER, .gather_bits.scalar.integer.size = 1}}}}),
            FIELD("name", {LABEL_GATHER_STRING, .gather = {sizeof(void *), 1, .scalar.string.unit = 1}}))})));
    EVENT(extra, {0});
    REGISTER(order), REGISTER(extra);
    FIRE(order, {LABEL_STRUCT, .pointer = ARGUMENTS({7, .bytes = {-5}},
                     {LABEL_VLA, .pointer = ARGUMENTS({7, .bytes = {1}}, {7, .bytes = {2}})})},
         {18, .pointer = U"é\"\n😀"}, {7, .bytes = {4}}, {3, .bytes = {1, 2}},
         {LABEL_OPTIONAL, .pointer = &(struct side_optional_argument){0}},
         {LABEL_VARIANT, .pointer = (argument[]){{7, .bytes = {1}}, {18, .pointer = "cash"}}},
         {LABEL_VLA_VISITOR, .pointer = &(struct side_list){&(int){3}}},
         {LABEL_GATHER_STRUCT, .pointer = &cart});
    if (extra_state.enabled)
        side_call_variadic(&extra_state, &(struct side_list){0}, &(struct side_list)LIST(
            struct side_dynamic_field, {"level", .value = {LABEL_DYNAMIC_BYTE, .bytes[20] = 9}},
            {"list", .value = {LABEL_DYNAMIC_VLA, .pointer = ARGUMENTS({LABEL_DYNAMIC_NULL})}}));
}
END
    record_side ./order
    assert_equal '' "$(<output)"
    assert_equal '["shop.order",{"level":"info","item":{"id":-5,"sizes":[1,2]},"note":"é\"\n😀","colour":"blue","port":258,"gift":null,"paid":"cash","seen":[0,1,2],"cart":{"nibbles":[1,-1],"name":"big"}}]
["shop.extra",{"level":9,"list":[null]}]' "$(side_events '.[] | [.name, .fields]')"
    assert_contains "$(pmweave dump -a archive -x 'item.id == -5')" shop.order
}

test_floats_keep_their_values() {
    side_program floats <<'END'
int main(void)
{
    EVENT(real, FIELDS(FIELD("x", {16, .scalar.real.size = 8})));
    REGISTER(real);
    for (int i = 0; i < 2000; i++) {
        double x;
        argument value = {16};
        for (int j = 0; j < 8; j++)
            value.bytes[j] = i == 0 || (i < 9 && j >= i - 1) ? 0 : rand();
        memcpy(&x, value.bytes, 8);
        printf("%.17g\n", x);
        FIRE(real, value);
    }
}
END
    record_side ./floats
    python3 - <<'END'
import json
got = [float(e["fields"]["x"]) for e in map(json.loads, open("dumped")) if e.get("name") == "shop.real"]
assert list(map(repr, got)) == [repr(float(line)) for line in open("output")]
END
}

test_what_is_too_large_is_cut_and_what_is_wrong_is_lost() {
    side_program large <<'END'
int main(void)
{
    static char text[50000];
    argument loop = {LABEL_DYNAMIC_VLA, .pointer = &(struct side_list){&loop, .count = 1}};
    EVENT(note, FIELDS(FIELD("text", TEXT(1)), FIELD("after", S8)));
    EVENT(wide, FIELDS(FIELD("text", TEXT(2))));
    EVENT(deep, FIELDS(FIELD("list", {LABEL_DYNAMIC})));
    REGISTER(note), REGISTER(wide), REGISTER(deep);
    memset(text, 'x', sizeof text - 1);
    for (int i = 0; i < 40; i++)
        FIRE(note, {18, .pointer = text + sizeof text - 5001}, {7});
    FIRE(note, {18, .pointer = text}, {7});
    FIRE(note, {18, .pointer = "a\xff"}, {7});
    FIRE(wide, {18, .pointer = u"a\xd800"});
    FIRE(deep, loop);
    FIRE(note, {7}, {7});
    FIRE(note, {18, .pointer = "one is missing"});
}
END
    record_side ./large
    assert_equal '[[[5000,0,null]],[true,null,true],["a","a"],true]' "$(side_events 'map(select(.type == "point").fields) |
        [(.[:40] | map([(.text | length), .after, .cut]) | unique),
         (.[40] | [(.text | length) > 10000, .after, .cut]), [.[41, 42].text[:1]], .[43].cut]')"
    assert_equal 2 "$(jq -s 'map(select(.type == "loss").count) | add' dumped)"
}

test_it_steps_aside_from_a_layout_that_it_does_not_know() {
    side_program newer <<'END'
int main(void)
{
    EVENT(known, FIELDS(FIELD("n", S8)));
    EVENT(newer, FIELDS(FIELD("n", S8)));
    newer.label_count++;
    REGISTER(known), REGISTER(newer);
    printf("%d %d\n", (int)known_state.enabled, (int)newer_state.enabled);
    known_state.enabled++, newer_state.enabled++; /* as another tracer would */
    FIRE(known, {7});
    FIRE(newer, {7});
}
END
    record_side ./newer
    assert_equal '1 0 passed on passed on' "$(xargs <output)"
    assert_equal '["side.unrecognised","shop.known"]' "$(side_events 'map(select(.type == "point").name)')"
    assert_equal true "$(jq -s 'any(.type == "loss")' dumped)"
}

test_a_library_is_traced_early_or_late_and_can_be_switched() {
    side_program libplugin.so -shared -fPIC <<'END'
__attribute__((constructor)) static void start(void)
{
    EVENT(loaded, FIELDS(FIELD("n", S8)));
    EVENT(noisy, FIELDS(FIELD("n", S8)));
    REGISTER(loaded), REGISTER(noisy);
    FIRE(loaded, {7});
    FIRE(noisy, {7});
}
END
    cat >loader.c <<'END'
#include <dlfcn.h>
int main(int count, char **words)
{
    for (int i = 1; i < count; i++)
        dlclose(dlopen(words[i], RTLD_NOW | RTLD_LOCAL));
}
END
    gcc loader.c -o late
    echo | gcc -shared -x c - -o libmiddle.so -L. -Wl,--no-as-needed,-rpath,"$PWD" -lplugin
    gcc loader.c -o early -L. -Wl,--no-as-needed,-rpath,"$PWD" -lmiddle
    record_side ./early
    assert_equal '["shop.loaded","shop.noisy"]' "$(side_events 'map(.name)')"

    printf '[markers]\ndisable = shop.noisy\n' >weave.conf
    start_host host --config weave.conf
    LD_PRELOAD=$WEAVE_PREFIX/lib/weave/preload/side.so ./late ./libplugin.so ./libplugin.so
    assert_equal '["shop.loaded","shop.loaded"]' "$(events 'map(.name)')"
}
