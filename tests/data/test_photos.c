/* Decoding JPEG and PNG, whole and in part. */
#include "tests/data/mutate.h"
#include "tests/data/pictures.h"

#include "data/image/augment.h"
#include "data/image/encoded.h"
#include "data/image/resize.h"

static struct image new_image(int64_t height, int64_t width, int64_t channels)
{
    struct image image = {{height, width, channels, RONDO_PIXEL_UINT8}, NULL};
    ck_ok(allocate_zeroed(&image.pixels, image_bytes(image.shape), 1));
    return image;
}

static void decode(struct bytes file, struct box box, struct image out)
{
    struct image_decoder decoder = {.style.reduced = true};
    struct image_shape shape;
    ck_ok(decode_header(&decoder, file.data, file.count, &shape));
    ck_ok(decode_resized(&decoder, box, out));
    image_decoder_free(&decoder);
}

static int64_t largest_difference(struct image a, struct image b)
{
    int64_t largest = 0;
    for (int64_t i = 0; i < image_values(a.shape); i++)
        largest = max64(largest, abs(((uint8_t *)a.pixels)[i] - ((uint8_t *)b.pixels)[i]));
    return largest;
}

START_TEST(every_kind_of_file_gives_the_picture)
{
    enum { H = 45, W = 67 };
    const struct bytes file = picture_file(_i, H, W);
    const struct image rgb = new_image(H, W, 3), grey = new_image(H, W, 1);
    decode(file, whole_box(rgb.shape), rgb);
    decode(file, whole_box(rgb.shape), grey);
    double colour_error = 0, grey_error = 0;
    for (int64_t i = 0; i < image_values(grey.shape); i++) {
        double light = 0;
        for (int c = 0; c < 3; c++) {
            const int expected = picture_value(_i, H, W, 3 * i + c);
            colour_error = fmax(colour_error, abs(((uint8_t *)rgb.pixels)[3 * i + c] - expected));
            light += expected * (c == 0 ? 0.299 : c == 1 ? 0.587 : 0.114);
        }
        grey_error = fmax(grey_error, fabs(((uint8_t *)grey.pixels)[i] - light));
    }
    ck_assert_double_le(colour_error, _i < PNG_RGB ? 6 : 0);
    ck_assert_double_le(grey_error, _i < PNG_RGB ? 3 : 1.1);
    free(rgb.pixels);
    free(grey.pixels);
    free(file.data);
}
END_TEST

/* At full scale a region has the pixels of the whole; at a reduced one, nearly. */
START_TEST(a_region_is_decoded_as_the_whole_would_be)
{
    enum { H = 203, W = 341 };
    const struct bytes file = picture_file(_i, H, W);
    const struct image whole = new_image(H, W, 3);
    decode(file, whole_box(whole.shape), whole);
    struct random random = {(uint64_t)_i};
    struct buffer scratch = {0};
    for (int round = 0; round < 40; round++) {
        struct box box = round < 4 ? whole_box(whole.shape) : random_box(whole.shape, &random);
        box.mirrored = round % 3 == 0;
        const int64_t side = 128 >> round % 4;
        const struct image got = new_image(side, side + 3, 3),
                           expected = new_image(side, side + 3, 3);
        decode(file, box, got);
        ck_ok(resize_image(whole, box, expected, &scratch));
        ck_assert_int_le(largest_difference(got, expected), side == 128 || _i >= PNG_RGB ? 1 : 6);
        free(got.pixels);
        free(expected.pixels);
    }
    free(scratch.data);
    free(whole.pixels);
    free(file.data);
}
END_TEST

START_TEST(only_the_region_is_decoded_and_at_a_reduced_scale)
{
    const struct bytes file = picture_file(JPEG_RGB, 800, 1000);
    const struct image out = new_image(50, 50, 3);
    struct image_decoder decoder = {.style.reduced = true};
    struct image_shape shape;
    ck_ok(decode_header(&decoder, file.data, file.count, &shape));
    ck_ok(decode_resized(&decoder, (struct box){300, 400, 240, 240, false}, out));
    ck_assert_int_lt(decoder.pixels.capacity, 75L * 75 * 3);
    image_decoder_free(&decoder);
    free(out.pixels);
    free(file.data);
}
END_TEST

static rondo_status verify(struct image_decoder *decoder, const uint8_t *data, int64_t count)
{
    struct image_shape shape;
    TRY(decode_header(decoder, data, count, &shape));
    return verify_encoded(decoder);
}

START_TEST(a_cut_off_file_is_refused)
{
    const struct bytes file = picture_file(_i, 30, 40);
    struct image_decoder decoder = {0};
    for (int64_t count = 9; count < file.count; count += count + 40 < file.count ? 37 : 1)
        ck_fails(verify(&decoder, file.data, count), RONDO_ERROR_INPUT, "cut off");
    ck_ok(verify(&decoder, file.data, file.count));
    image_decoder_free(&decoder);
    free(file.data);
}
END_TEST

START_TEST(a_huge_image_is_refused_by_its_header)
{
    const struct bytes file = picture_file(JPEG_RGB, 8, 8);
    uint8_t *frame = memmem(file.data, (size_t)file.count, "\xff\xc0", 2);
    memset(frame + 5, 0x70, 4);
    struct image_decoder decoder = {0};
    ck_fails(verify(&decoder, file.data, file.count), RONDO_ERROR_INPUT,
             "28784x28784x3 is past the limit");
    image_decoder_free(&decoder);
    free(file.data);
}
END_TEST

/* What passes the pack's check must also decode in training, whatever the crop. */
START_TEST(damaged_files_are_refused_or_usable)
{
    const struct bytes seed = picture_file(_i, 40, 50);
    const struct image out = new_image(12, 9, 3);
    struct image_decoder decoder = {0};
    struct random random = {(uint64_t)_i};
    for (int64_t round = 0; round < fuzz_rounds() / 2; round++) {
        const struct bytes file = mutate(seed, &random);
        const rondo_status verified = verify(&decoder, file.data, file.count);
        ck_assert(verified == RONDO_OK || verified == RONDO_ERROR_INPUT);
        struct image_shape shape;
        rondo_status status = decode_header(&decoder, file.data, file.count, &shape);
        if (status == RONDO_OK)
            status = decode_resized(&decoder, random_box(shape, &random), out);
        ck_assert_msg(status == RONDO_OK || status == verified, "%s", rondo_error_message());
        free(file.data);
    }
    image_decoder_free(&decoder);
    free(out.pixels);
    free(seed.data);
}
END_TEST

START_TEST(the_sheet_shows_samples_above_their_labels)
{
    float ramps[2][4][4];
    for (int i = 0; i < 32; i++)
        ramps[i / 16][i / 4 % 4][i % 4] = (float)(i % 4 * 1000);
    ck_ok(test_shard_write(test_path("ramps.h5"),
                           &(struct test_shard){2, 4, 4, 1, RONDO_PIXEL_FLOAT, ramps,
                                                (int32_t[]){1, 0}, 2,
                                                LIST("é", "long name, far too long to fit")}));
    rondo_dataset *dataset = open_data(test_path("ramps.h5"));
    rondo_draw_options options = RONDO_DRAW_OPTIONS_INIT;
    options.samples = 3;
    options.shuffle = false;
    ck_fails(rondo_dataset_write_sheet(dataset, &options, test_path("ramps.h5")), RONDO_ERROR_INPUT,
             ".png");
    ck_ok(rondo_dataset_write_sheet(dataset, &options, test_path("sheet.png")));
    const struct bytes file = read_bytes(test_path("sheet.png"));
    const struct image page = new_image(272, 236, 1); /* 2 x 2 cells of 134 x 116, and a margin */
    decode(file, whole_box(page.shape), page);
    const uint8_t(*pixels)[236] = (const uint8_t(*)[236])page.pixels;
    for (int x = 0; x < 4; x++)
        ck_assert_int_eq(pixels[60][10 + 28 * x], 85L * x);
    ck_assert(pixels[120][4] == 255 && pixels[120][6] == 0);     /* the top of a 1 */
    ck_assert(pixels[124][120] == 0 && pixels[124][122] == 255); /* the middle of a 0 */
    ck_assert(pixels[200][10] == 0 && pixels[200][130] == 255);  /* a third sample, and no fourth */
    free(page.pixels);
    free(file.data);
    rondo_dataset_close(dataset);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("photos");
    TCase *tests = test_case(suite, "photos");
    tcase_add_loop_test(tests, every_kind_of_file_gives_the_picture, 0, PICTURE_KINDS);
    tcase_add_loop_test(tests, a_region_is_decoded_as_the_whole_would_be, 0, PNG_RGB + 1);
    tcase_add_test(tests, only_the_region_is_decoded_and_at_a_reduced_scale);
    tcase_add_loop_test(tests, a_cut_off_file_is_refused, 0, PICTURE_KINDS);
    tcase_add_test(tests, a_huge_image_is_refused_by_its_header);
    tcase_add_loop_test(tests, damaged_files_are_refused_or_usable, 0, PICTURE_KINDS);
    tcase_add_test(tests, the_sheet_shows_samples_above_their_labels);
    return suite;
}
