/* Colour jitter and TrivialAugment, against what benchmarks/record/effects.py recorded. */
#include "tests/data/fixtures.h"

#include "data/image/augment.h"

#include <jansson.h>

enum { ROWS = 15, COLUMNS = 20, VALUES = ROWS * COLUMNS * 3 };

static const struct image_shape shape = {ROWS, COLUMNS, 3, RONDO_PIXEL_UINT8};

static void read_pixels(const json_t *object, uint8_t *pixels)
{
    const char *text = json_string_value(json_object_get(object, "pixels"));
    ck_assert_uint_eq(strlen(text), 2UL * VALUES);
    for (int64_t i = 0; i < VALUES; i++)
        pixels[i] = (uint8_t)strtol((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
}

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

START_TEST(each_effect_is_torchvisions_to_one_grey_level)
{
    json_auto_t *recorded = json_load_file(RECORDED, 0, NULL);
    const json_t *cases = json_object_get(recorded, "cases");
    ck_assert_uint_eq(json_array_size(cases), 26);
    struct buffer scratch = {0};
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *row = json_array_get(cases, i);
        struct effects effects = {0};
        if (json_object_get(row, "hue"))
            effects = (struct effects){
                1, {{.kind = EFFECT_HUE, .amount = (int32_t)(number(row, "hue") * EFFECT_ONE)}}};
        else
            effects_add_trivial(&effects, shape, (int)number(row, "operation"),
                                (int)number(row, "level"));
        uint8_t got[VALUES], wanted[VALUES];
        read_pixels(recorded, got);
        read_pixels(row, wanted);
        ck_assert(i == 0 || memcmp(got, wanted, VALUES) != 0);
        ck_ok(effects_apply(&effects, (struct image){shape, got}, &scratch));
        for (int at = 0; at < VALUES; at++)
            ck_assert_msg(abs(got[at] - wanted[at]) <= 1, "case %zu has %d at %d, not %d", i,
                          got[at], at, wanted[at]);
    }
    free(scratch.data);
}
END_TEST

START_TEST(draws_keep_to_their_strengths)
{
    enum { DRAWS = 4000 };
    int erased = 0, first[EFFECT_AFFINE + 1] = {0};
    double most[2] = {0};
    for (uint64_t seed = 0; seed < DRAWS; seed++) {
        struct augmentation drawn;
        augmentation_draw(shape, RONDO_AUGMENT_COLOR_JITTER | RONDO_AUGMENT_ERASE,
                          (struct augment_strengths){0.1, 0.4, 0.05}, &(struct random){seed},
                          &drawn);
        erased += drawn.erased.width > 0;
        ck_assert_int_eq(drawn.effects.count, 4);
        first[drawn.effects.items->kind]++;
        for (int i = 0; i < 4; i++) {
            const struct effect *effect = &drawn.effects.items[i];
            const bool hue = effect->kind == EFFECT_HUE;
            most[hue] = fmax(most[hue], fabs((double)effect->amount / EFFECT_ONE - !hue));
        }
    }
    ck_assert_double_eq_tol((double)erased / DRAWS, 0.1, 0.015);
    ck_assert_double_eq_tol((double)first[EFFECT_HUE] / DRAWS, 0.25, 0.02);
    ck_assert_double_eq_tol(most[0], 0.4, 1e-3);
    ck_assert_double_eq_tol(most[1], 0.05, 1e-3);
}
END_TEST

START_TEST(other_channels_are_refused)
{
    rondo_dataset *data = NULL;
    struct loader *loader = NULL;
    ck_ok(rondo_dataset_synthetic(8, 4, 4, 2, 2, &data));
    ck_fails(loader_open(data, &SHUFFLED(.augment = RONDO_AUGMENT_TRIVIAL), &loader),
             RONDO_ERROR_INPUT, "grey or RGB images of 8 bits");
    rondo_dataset_close(data);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("effects");
    TCase *all = test_case(suite, "all");
    tcase_add_test(all, each_effect_is_torchvisions_to_one_grey_level);
    tcase_add_test(all, draws_keep_to_their_strengths);
    tcase_add_test(all, other_channels_are_refused);
    return suite;
}
