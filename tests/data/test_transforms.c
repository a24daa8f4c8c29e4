/* Augmentation and resizing. */
#include "tests/data/fixtures.h"

#include "data/image/augment.h"
#include "data/image/resize.h"

enum { COPIES = 64 };

static rondo_dataset *open_copies(const char *name)
{
    static uint8_t images[COPIES][IMAGE_VALUES];
    static const int32_t labels[COPIES];
    for (int i = 0; i < COPIES * IMAGE_VALUES; i++)
        images[i / IMAGE_VALUES][i % IMAGE_VALUES] = numbered_pixel(0x010101, i % IMAGE_VALUES);
    const char *path = test_path("%s.h5", name);
    ck_ok(test_shard_write(path, &(struct test_shard){COPIES, HEIGHT, WIDTH, CHANNELS,
                                                      RONDO_PIXEL_UINT8, images, labels, 0, NULL}));
    return open_data(path);
}

/* Which of the 9 x 9 crops, unflipped or flipped, the image is; -1 if none. */
static int identify_crop(const uint8_t *image)
{
    for (int choice = 0; choice < 162; choice++) {
        bool same = true;
        for (int i = 0; i < IMAGE_VALUES && same; i++) {
            const int column = i / CHANNELS % WIDTH, y = i / CHANNELS / WIDTH + choice % 9 - 4;
            const int x = (choice >= 81 ? WIDTH - 1 - column : column) + choice / 9 % 9 - 4;
            const bool inside = y >= 0 && y < HEIGHT && x >= 0 && x < WIDTH;
            same =
                image[i] ==
                (inside ? numbered_pixel(0x010101, (y * WIDTH + x) * CHANNELS + i % CHANNELS) : 0);
        }
        if (same)
            return choice;
    }
    return -1;
}

START_TEST(crops_differ_by_sample_and_epoch)
{
    rondo_dataset *dataset = open_copies("crops");
    const struct loader_options options = {
        .training = true, .augment = RONDO_AUGMENT_CROP | RONDO_AUGMENT_FLIP, .threads = 3};
    int previous[COPIES] = {0}, repeats = 0, distinct = 0;
    bool seen[162] = {0};
    for (int number = 0; number < 25; number++) {
        const struct epoch epoch = read_epoch(dataset, options, number, 16);
        for (int64_t i = 0; i < COPIES; i++) {
            const int choice = identify_crop(epoch.images + i * IMAGE_VALUES);
            ck_assert_int_ge(choice, 0);
            repeats += (choice == previous[i]) + (i > 0 && choice == previous[i - 1]);
            distinct += !seen[choice];
            seen[choice] = true;
            previous[i] = choice;
        }
        epoch_free(epoch);
    }
    ck_assert_int_eq(distinct, 162);
    ck_assert_int_lt(repeats, 50); /* chance gives 20 */
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(evaluation_is_never_augmented)
{
    rondo_dataset *dataset = open_copies("plain");
    const struct epoch epoch = read_epoch(
        dataset, (struct loader_options){.shuffle = true, .augment = AUGMENT_KNOWN}, 0, 16);
    for (int64_t i = 0; i < COPIES; i++)
        ck_assert_int_eq(identify_crop(epoch.images + i * IMAGE_VALUES), 40);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
}
END_TEST

static void augment_image(struct image image, unsigned bits, const float *fill, double probability,
                          struct random *random)
{
    struct augmentation drawn;
    augmentation_draw(image.shape, bits, (struct augment_strengths){probability, 0, 0}, random,
                      &drawn);
    ck_ok(augmentation_apply(&drawn, image, fill, NULL, NULL));
}

START_TEST(an_image_smaller_than_the_padding_is_cropped)
{
    int black = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        float pixels[2] = {1, 1};
        struct random random = {seed};
        augment_image((struct image){{1, 2, 1, RONDO_PIXEL_FLOAT}, pixels},
                      AUGMENT_KNOWN & ~AUGMENT_EFFECTS, NULL, 0.5, &random);
        black += pixels[0] + pixels[1] == 0;
    }
    ck_assert(black > 170 && black < 200);
}
END_TEST

START_TEST(erasing_fills_one_rectangle_half_of_the_time)
{
    int erased = 0;
    for (uint64_t seed = 0; seed < 400; seed++) {
        uint8_t pixels[40][50][2] = {0};
        struct random random = {seed};
        augment_image((struct image){{40, 50, 2, RONDO_PIXEL_UINT8}, pixels}, RONDO_AUGMENT_ERASE,
                      (float[]){0.2F, 1}, 0.5, &random);
        int64_t filled = 0, top = 40, bottom = 0, left = 50, right = 0;
        for (int i = 0; i < 2000; i++) {
            if (pixels[i / 50][i % 50][0] != 51 || pixels[i / 50][i % 50][1] != 255)
                continue;
            filled++;
            top = min64(top, i / 50), bottom = i / 50 + 1;
            left = min64(left, i % 50), right = max64(right, i % 50 + 1);
        }
        erased += filled > 0;
        ck_assert(!filled ||
                  (filled == (bottom - top) * (right - left) && filled >= 30 && filled <= 700));
    }
    ck_assert(erased > 160 && erased < 240);
}
END_TEST

START_TEST(boxes_are_torchvisions)
{
    const struct image_shape photo = {375, 500, 3, RONDO_PIXEL_UINT8},
                             input = {224, 224, 3, RONDO_PIXEL_UINT8};
    /* Resize(256) gives 256x341, and CenterCrop(224) starts at (16, 58). */
    const struct box centre = centre_box(photo, input);
    ck_assert_double_eq_tol(centre.top, 16 * 375.0 / 256, 1e-9);
    ck_assert_double_eq_tol(centre.height, 224 * 375.0 / 256, 1e-9);
    ck_assert_double_eq_tol(centre.left, 58 * 500.0 / 341, 1e-9);
    ck_assert_double_eq_tol(centre.width, 224 * 500.0 / 341, 1e-9);

    struct random random = {1};
    double area = 0;
    bool inside = true;
    for (int i = 0; i < 20000; i++) {
        const struct box box = random_box(photo, &random);
        inside &= box.top >= 0 && box.left >= 0 && box.top + box.height <= 375 &&
                  box.left + box.width <= 500 && fabs(log(box.width / box.height)) < log(1.35);
        area += box.height * box.width / (375 * 500) / 20000;
    }
    ck_assert(inside);
    ck_assert_double_eq_tol(area, 0.433, 0.006); /* RandomResizedCrop.get_params' mean */

    const struct box strip =
        random_box((struct image_shape){3, 900, 1, RONDO_PIXEL_UINT8}, &random);
    ck_assert(strip.height == 3 && strip.width == 4 && strip.left == 448);
}
END_TEST

static double triangle(int64_t input, int64_t output, double start, double length, int64_t outputs)
{
    const double step = length / (double)outputs;
    const double centre = start + ((double)output + 0.5) * step;
    return fmax(0, 1 - fabs((double)input + 0.5 - centre) / fmax(1, step));
}

/* The definition: every input pixel, weighted by two triangles. */
static double resized_value(const float *from, struct image_shape shape, struct box box,
                            struct image_shape to, int64_t index)
{
    const int64_t column = index / to.channels % to.width, row = index / to.channels / to.width;
    double sum = 0, total = 0;
    for (int64_t i = 0; i < shape.height * shape.width; i++) {
        const double weight =
            triangle(i / shape.width, row, box.top, box.height, to.height) *
            triangle(i % shape.width, box.mirrored ? to.width - 1 - column : column, box.left,
                     box.width, to.width);
        sum += weight * from[i * shape.channels + index % to.channels];
        total += weight;
    }
    return sum / total;
}

START_TEST(resizing_matches_its_definition)
{
    struct random random = {(uint64_t)_i};
    struct image_shape from = {1 + random_below(&random, 30), 1 + random_below(&random, 30),
                               _i % 2 ? 3 : 1 + random_below(&random, 9), RONDO_PIXEL_FLOAT};
    struct image_shape to = {1 + random_below(&random, 14), 1 + random_below(&random, 14),
                             from.channels, RONDO_PIXEL_FLOAT};
    struct box box = _i % 3 ? random_box(from, &random) : centre_box(from, to);
    box.mirrored = _i % 5 < 2;
    static float floats[30 * 30 * 9], float_result[14 * 14 * 9];
    static uint8_t bytes[30 * 30 * 9], byte_result[14 * 14 * 9];
    for (int64_t i = 0; i < image_values(from); i++)
        floats[i] = bytes[i] = (uint8_t)(_i % 7 ? random_below(&random, 256) : 255);
    struct buffer scratch = {0};
    ck_ok(resize_image((struct image){from, floats}, box, (struct image){to, float_result},
                       &scratch));
    from.type = to.type = RONDO_PIXEL_UINT8;
    ck_ok(
        resize_image((struct image){from, bytes}, box, (struct image){to, byte_result}, &scratch));
    int64_t wrong = 0;
    for (int64_t i = 0; i < image_values(to); i++) {
        const double expected = resized_value(floats, from, box, to, i);
        wrong +=
            !(fabs(float_result[i] - expected) <= 1e-3 && fabs(byte_result[i] - expected) <= 0.501);
    }
    ck_assert_int_eq(wrong, 0);
    free(scratch.data);
}
END_TEST

START_TEST(arrays_are_resized_to_the_size_asked_for)
{
    uint8_t ramp[32][64];
    for (int i = 0; i < 32 * 64; i++)
        ramp[i / 64][i % 64] = (uint8_t)(i % 64 * 4);
    rondo_dataset_options options = options_for(test_path("ramp.h5"));
    ck_ok(test_shard_write(options.path, &(struct test_shard){1, 32, 64, 1, RONDO_PIXEL_UINT8, ramp,
                                                              &(int32_t){0}, 0, NULL}));
    options.height = 7;
    options.width = 14; /* so the image becomes 8x16, of which columns 1 to 14 are seen */
    rondo_dataset *dataset = open_with(options);
    const struct loader_options flipping = {.training = true, .augment = RONDO_AUGMENT_FLIP};
    int flipped = 0;
    for (int number = 0; number < 20; number++) {
        const struct epoch epoch = read_epoch(dataset, flipping, number, 1);
        const bool backwards = epoch.images[0] > epoch.images[1];
        for (int x = 0; x < 14; x++)
            ck_assert_int_eq(epoch.images[3 * 14 + (backwards ? 13 - x : x)], 22 + 16 * x);
        flipped += backwards;
        epoch_free(epoch);
    }
    ck_assert(flipped > 3 && flipped < 17);
    rondo_dataset_close(dataset);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("views");
    TCase *tests = test_case(suite, "views");
    tcase_add_test(tests, crops_differ_by_sample_and_epoch);
    tcase_add_test(tests, evaluation_is_never_augmented);
    tcase_add_test(tests, an_image_smaller_than_the_padding_is_cropped);
    tcase_add_test(tests, erasing_fills_one_rectangle_half_of_the_time);
    tcase_add_test(tests, boxes_are_torchvisions);
    tcase_add_loop_test(tests, resizing_matches_its_definition, 0, 60);
    tcase_add_test(tests, arrays_are_resized_to_the_size_asked_for);
    return suite;
}
