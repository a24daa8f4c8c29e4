/* What an array says of its values, and what the loader does with those that are missing or wild.
 */
#include "tests/data/arrays.h"
#include "tests/data/fixtures.h"

enum { VALUES = 4 };
#define FILL 1000 /* the mean that the loader is given */

struct attribute {
    const char *name, *type; /* without a type, the text "true" */
    int count;
    double values[2];
};

static const struct {
    const char *type;
    double stored[VALUES];
    struct attribute attributes[3];
    double expected[VALUES];
    unsigned traits;
} declarations[] = {
    {"i2",
     {-2, 0, 4, -32767},
     {{"scale_factor", "f4", 1, {0.5}},
      {"add_offset", "f8", 1, {280}},
      {"_FillValue", "i2", 1, {-32767}}},
     {279, 280, 282, FILL},
     0},
    {">u2", {1, 2, 3, 4}, {{"add_offset", "f4", 1, {-1}}}, {0, 1, 2, 3}, 0},
    {"f4", {1, 1e20, 3, -9}, {{"missing_value", "f8", 2, {1e20, -9}}}, {1, FILL, 3, FILL}, 0},
    {"f8", {1, NAN, 3, 4}, {{"_FillValue", "f8", 1, {NAN}}}, {1, FILL, 3, 4}, 0},
    {"i4",
     {-2147483647, -2147483646, 0, 1},
     {{"_FillValue", "i4", 1, {-2147483647}}},
     {FILL, -2147483648.0, 0, 1},
     0},
    {"f4", {1, 9.96921e36, 3, 4}, {{0}}, {1, FILL, 3, 4}, NETCDF_FILL},
    {"i2",
     {-1, 0, 10, 11},
     {{"valid_range", "i2", 2, {0, 10}}, {"scale_factor", "f4", 1, {2}}},
     {FILL, 0, 20, FILL},
     0},
    {"i2",
     {-1, 0, 5, 6},
     {{"valid_range", "f4", 2, {0, 10}}, {"scale_factor", "f4", 1, {2}}},
     {FILL, 0, 10, FILL},
     0},
    {"f4",
     {0, 1, 2, 3},
     {{"valid_min", "f4", 1, {1}}, {"valid_max", "f4", 1, {2}}},
     {FILL, 1, 2, FILL},
     0},
    {"i2",
     {-2, -1, 0, 1},
     {{"_Unsigned", NULL, 0, {0}}, {"_FillValue", "i2", 1, {-1}}},
     {65534, FILL, 0, 1},
     0},
    {"i1", {-1, 0, 51, -2}, {{"valid_range", "i2", 2, {0, 254}}}, {FILL, 0, 0.2, 254 / 255.0}, 0},
    {"u1", {0, 51, 102, 255}, {{"_FillValue", "u1", 1, {255}}}, {0, 0.2, 0.4, FILL}, 0},
    {"u1", {0, 1, 2, 255}, {{"scale_factor", "f4", 1, {0.25}}}, {0, 0.25, 0.5, 63.75}, 0},
};

static const char *write_row(const char *name, const char *type, const double *values,
                             unsigned traits)
{
    const char *path = test_path("%s.h5", name);
    put_array(path, (struct test_array){
                        "/images", type, {1, 2, 2, 1}, .traits = traits, .values = values});
    put_array(path, (struct test_array){"/labels", "i4", .dims = {1}});
    return path;
}

static void expect_row(const char *path, const double *expected)
{
    rondo_dataset *dataset = open_data(path);
    ck_assert_int_eq(rondo_dataset_describe(dataset)->pixel_type, RONDO_PIXEL_FLOAT);
    const struct epoch epoch =
        read_epoch(dataset, (struct loader_options){.mean = (float[]){FILL}}, 0, 1);
    for (int i = 0; i < VALUES; i++)
        ck_assert_float_eq(((float *)epoch.images)[i], (float)expected[i]);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
}

START_TEST(values_are_what_the_file_says_also_once_packed)
{
    char name[32];
    snprintf(name, sizeof name, "declared-%d", _i);
    const char *path =
        write_row(name, declarations[_i].type, declarations[_i].stored, declarations[_i].traits);
    for (int i = 0; i < 3 && declarations[_i].attributes[i].name; i++) {
        const struct attribute *a = &declarations[_i].attributes[i];
        if (a->type)
            put_numbers_attribute(path, "/images", a->name, a->type, a->count, a->values);
        else
            put_text_attribute(path, "/images", a->name, "true");
    }
    expect_row(path, declarations[_i].expected);
    const rondo_pack_options options = packing(LIST(path), test_path("%s", name));
    ck_ok(rondo_pack(&options, NULL));
    expect_row(options.out, declarations[_i].expected);
}
END_TEST

START_TEST(missing_values_are_not_measured_unless_the_attributes_are_ignored)
{
    rondo_dataset_options options =
        options_for(write_row("measured", "f4", (double[]){-9, 2, 4, -9}, 0));
    put_attribute(options.path, "/images", "_FillValue", -9);
    options.cf_attributes = _i ? RONDO_METADATA_IGNORE : RONDO_METADATA_AUTO;
    rondo_dataset *dataset = open_with(options);
    float mean = 0, std = 0;
    ck_ok(rondo_dataset_measure(dataset, &mean, &std));
    ck_assert_float_eq(mean, _i ? -3 : 3);
    ck_assert_float_eq_tol(std, _i ? sqrtf(36.5F) : 1, 1e-6);
    rondo_dataset_close(dataset);
    remove(options.path);
}
END_TEST

START_TEST(attributes_that_make_no_sense_are_named)
{
    const char *text = write_row("text", "f4", NULL, 0), *zero = write_row("zero", "i2", NULL, 0);
    put_text_attribute(text, "/images", "missing_value", "-9999");
    expect_refusal(options_for(text), "missing_value is not", "--cf-attributes ignore");
    put_attribute(zero, "/images", "scale_factor", 0);
    expect_refusal(options_for(zero), "scale_factor 0", "zero.h5:/images");
    const char *label = write_row("label", "u1", NULL, 0);
    put_attribute(label, "/labels", "_FillValue", 0);
    expect_refusal(options_for(label), "/labels, row 0", "marks the label 0 as missing");
}
END_TEST

START_TEST(a_wild_value_that_nothing_declares_is_refused)
{
    rondo_dataset *dataset = open_data(write_row("wild", "f4", (double[]){1, 2, 1e20, 4}, 0));
    struct epoch epoch;
    ck_fails(try_epoch(dataset, (struct loader_options){.mean = (float[]){2}, .std = (float[]){1}},
                       0, 1, &epoch),
             RONDO_ERROR_INPUT, "row 0: a pixel is a million standard deviations");
    epoch_free(epoch);
    rondo_dataset_close(dataset);
}
END_TEST

/* Channel 0 is a pressure, and channel 1 lies near 0. Format 1 pads both with 0. */
START_TEST(a_crop_is_padded_with_the_mean_where_0_is_far_from_it)
{
    enum { SIDE = 9, PIXELS = SIDE * SIDE };
    double values[PIXELS][2];
    for (int i = 0; i < PIXELS; i++)
        memcpy(values[i], (double[]){101000, 0.75}, sizeof values[i]);
    const char *path = test_path("pressure-%d.h5", _i);
    put_array(path, (struct test_array){"/images", "f4", {1, SIDE, SIDE, 2}, .values = values[0]});
    put_array(path, (struct test_array){"/labels", "i4", .dims = {1}});
    rondo_dataset *dataset = open_data(path);
    if (_i)
        dataset_read_as_before(dataset, true);
    int padded = 0;
    for (int number = 0; number < 12; number++) {
        const struct epoch epoch =
            read_epoch(dataset,
                       SHUFFLED(.augment = RONDO_AUGMENT_CROP, .mean = (float[]){101325, 0.5F},
                                .std = (float[]){50, 0.25F}),
                       number, 1);
        for (const float *pixel = (float *)epoch.images;
             pixel < (float *)epoch.images + 2L * PIXELS; pixel += 2) {
            padded += pixel[1] == 0;
            ck_assert_float_eq(pixel[0], pixel[1] == 0.75F ? 101000 : _i ? 0 : 101325);
        }
        epoch_free(epoch);
    }
    ck_assert_int_gt(padded, PIXELS);
    rondo_dataset_close(dataset);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("values");
    TCase *tests = test_case(suite, "values");
    tcase_add_loop_test(tests, values_are_what_the_file_says_also_once_packed, 0,
                        COUNT_OF(declarations));
    tcase_add_loop_test(tests, missing_values_are_not_measured_unless_the_attributes_are_ignored, 0,
                        2);
    tcase_add_test(tests, attributes_that_make_no_sense_are_named);
    tcase_add_test(tests, a_wild_value_that_nothing_declares_is_refused);
    tcase_add_loop_test(tests, a_crop_is_padded_with_the_mean_where_0_is_far_from_it, 0, 2);
    return suite;
}
