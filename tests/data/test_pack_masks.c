/* Packing images with a folder of masks. The shards are read here as their format is documented. */
#include "tests/data/pictures.h"

#include "data/hdf5/h5.h"
#include "data/image/convert.h"
#include "data/image/encoded.h"
#include "tests/data/picture_formats.h"
#include "util/text.h"

#include <png.h>
#include <zlib.h>

enum { TALL = TIFF_HEIGHT, WIDE = TIFF_WIDTH, PIXELS = TALL * WIDE };

static const char *folder;

static void enter(const char *test, int round)
{
    folder = test_path("%s%d", test, round);
}

static const char *here(const char *name)
{
    return test_path("%s/%s", io_base_name(folder), name);
}

static void put(const char *name, struct bytes file)
{
    write_bytes(here(name), file.data, file.count);
    free(file.data);
}

static void put_image(const char *name)
{
    put(name, picture_file(JPEG_RGB, TALL, WIDE));
}

/* Every mask has three areas: the top rows are 0, and below them the left is 1 and the right 2. */
static int area(int64_t pixel)
{
    return pixel / WIDE < 6 ? 0 : pixel % WIDE < 8 ? 1 : 2;
}

struct look {
    int type, bits;
    uint32_t values[3]; /* of the areas; a colour is 0xRRGGBB */
    png_color palette[256];
    bool blended; /* the first row runs through the grey levels */
};

static struct bytes mask_png(const struct look *look)
{
    struct bytes file = {0};
    size_t size = 0;
    FILE *out = open_memstream((char **)&file.data, &size);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, out);
    png_set_IHDR(png, info, WIDE, TALL, look->bits, look->type, 0, 0, 0);
    if (look->type == PNG_COLOR_TYPE_PALETTE)
        png_set_PLTE(png, info, look->palette, 1 << look->bits);
    png_write_info(png, info);
    png_set_packing(png);
    const int bytes = look->type == PNG_COLOR_TYPE_RGB ? 3 : look->bits == 16 ? 2 : 1;
    for (int y = 0; y < TALL; y++) {
        uint8_t row[3 * WIDE];
        for (int i = 0; i < bytes * WIDE; i++)
            row[i] = (uint8_t)(look->blended && y == 0 ? 12U * (unsigned)i
                                                       : look->values[area(y * WIDE + i / bytes)] >>
                                                             8 * (bytes - 1 - i % bytes));
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    fclose(out);
    file.count = (int64_t)size;
    return file;
}

#define LOOK(kind, depth, ...) \
    (&(const struct look){PNG_COLOR_TYPE_##kind, depth, .values = __VA_ARGS__})

static void put_pair(const char *name, const struct look *look)
{
    put_image(format_short("images/%s.jpg", name).text);
    put(format_short("masks/%s.png", name).text, mask_png(look));
}

static rondo_status pack(rondo_pack_options options)
{
    wait_for_all();
    options.size = sizeof options;
    options.inputs = LIST(here("images"));
    options.input_count = 1;
    options.masks = options.masks ? options.masks : here("masks");
    options.out = here("shards");
    options.threads = 2;
    return rondo_pack(&options, test_group());
}

static rondo_status read_array(const char *path, const char *name, hid_t type, void *values)
{
    hid_t file = H5I_INVALID_HID, array = H5I_INVALID_HID;
    TRY(h5_open_file(path, &file));
    TRY(h5_open_object(file, path, name, &array));
    ck_assert_int_ge(H5Dread(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), 0);
    return RONDO_OK;
}

struct stored {
    int32_t height, width;
    float values[PIXELS];
};

static struct stored stored_mask(int64_t sample)
{
    const char *path = here("shards/shard-00000-of-00001.h5");
    static uint8_t masks[1 << 14], plain[4 * PIXELS];
    int64_t offsets[16] = {0};
    int32_t sizes[16][2] = {{0}};
    ck_ok(H5_SCOPE(read_array(path, "masks", H5T_NATIVE_UINT8, masks)));
    ck_ok(H5_SCOPE(read_array(path, "mask_offsets", H5T_NATIVE_INT64, offsets)));
    ck_ok(H5_SCOPE(read_array(path, "sizes", H5T_NATIVE_INT32, sizes)));
    uLongf bytes = sizeof plain;
    ck_assert_int_eq(uncompress(plain, &bytes, masks + offsets[sample],
                                (uLong)(offsets[sample + 1] - offsets[sample])),
                     Z_OK);
    struct stored mask = {sizes[sample][0], sizes[sample][1], {0}};
    const int64_t pixels = (int64_t)mask.height * mask.width;
    const int width = (int)((int64_t)bytes / max64(1, pixels));
    const struct number_type type = {width == 4 ? NUMBER_FLOAT : NUMBER_UNSIGNED, width,
                                     HOST_IS_BIG_ENDIAN};
    for (int64_t i = 0; i < pixels; i++)
        mask.values[i] = (float)stored_number(plain, type, i);
    return mask;
}

static void expect_areas(int64_t sample, const int *values)
{
    const struct stored mask = stored_mask(sample);
    ck_assert(mask.height == TALL && mask.width == WIDE);
    for (int64_t i = 0; i < PIXELS; i++)
        ck_assert_float_eq(mask.values[i], (float)values[area(i)]);
}

#define VOC .palette = {[1] = {128, 0, 0}, [15] = {192, 128, 128}, [255] = {224, 224, 192}}

/* Two masks, and what is stored for their areas. */
static const struct {
    const struct look *looks[2];
    int values[2][3];
} kinds[] = {
    {{LOOK(GRAY, 8, {0, 1, 2}), LOOK(GRAY, 16, {0, 300, 2})}, {{0, 1, 2}, {0, 300, 2}}},
    {{LOOK(GRAY, 1, {0, 1, 0}), LOOK(RGB, 8, {0xffffff})}, {{0, 255, 0}, {255, 0, 0}}},
    {{LOOK(PALETTE, 8, {0, 15, 255}, VOC), LOOK(PALETTE, 4, {1, 0, 15}, VOC)},
     {{0, 15, 255}, {1, 0, 15}}},
    {{LOOK(RGB, 8, {0xff0000, 0, 0xff}), LOOK(RGB, 8, {0xff00})}, {{3, 0, 1}, {2, 0, 0}}},
    /* Each with a palette of its own, so only the colours agree. */
    {{LOOK(PALETTE, 1, {0, 1, 0}, .palette = {[1] = {9, 0, 0}}),
      LOOK(PALETTE, 1, {0, 1, 0}, .palette = {[0] = {9, 0, 0}})},
     {{0, 1, 0}, {1, 0, 1}}},
};

START_TEST(each_kind_of_mask_gives_its_classes)
{
    enter("kind", _i);
    put_pair("10", kinds[_i].looks[1]);
    put_pair("9", kinds[_i].looks[0]);
    ck_ok(pack((rondo_pack_options){0}));
    expect_areas(0, kinds[_i].values[0]);
    expect_areas(1, kinds[_i].values[1]);
}
END_TEST

static const char *const namings[][4] = {
    {"images/1_12.jpg", "masks/1_12_mask.png", "images/11_2.jpg", "masks/11_2-Mask.PNG"},
    {"images/a/img1.jpg", "masks/a/mask1.png", "images/b/img1.jpg", "masks/b/mask1.png"},
    {"images/a.jpg", "masks/a.jpg.png", "images/b_leftImg8bit.jpg", "masks/b_gtFine_labelIds.png"},
    {"images/a.jpg", "images/a_mask.png", "images/b.jpg", "images/b_mask.png"},
};

START_TEST(files_are_paired_by_name)
{
    enter("naming", _i);
    for (uint32_t i = 0; i < 4; i += 2) {
        put_image(namings[_i][i]);
        put(namings[_i][i + 1], mask_png(LOOK(GRAY, 8, {0, i, 1})));
    }
    ck_ok(pack((rondo_pack_options){.masks = here(_i == 3 ? "images" : "masks")}));
    expect_areas(0, (int[]){0, 0, 1});
    expect_areas(1, (int[]){0, 2, 1});
}
END_TEST

START_TEST(masks_turn_and_shrink_with_their_images)
{
    enter("turn", 0);
    const struct image_shape shape = {TALL, WIDE, 3, RONDO_PIXEL_UINT8};
    put("images/a.jpg", add_exif(picture_file(JPEG_RGB, TALL, WIDE), shape, 6)); /* clockwise */
    put("masks/a.png", mask_png(LOOK(GRAY, 8, {0, 100, 200})));
    put("images/b.jpg", add_exif(picture_file(JPEG_RGB, WIDE, TALL), shape, 6));
    put("masks/b.png", mask_png(LOOK(GRAY, 8, {0, 100, 200}))); /* drawn upright */
    ck_ok(pack((rondo_pack_options){0}));
    expect_areas(1, (int[]){0, 100, 200});
    const struct stored turned = stored_mask(0);
    ck_assert(turned.height == WIDE && turned.width == TALL);
    for (int64_t i = 0; i < PIXELS; i++)
        ck_assert_float_eq(turned.values[i],
                           100.F * (float)area((TALL - 1 - i % TALL) * WIDE + i / TALL));

    ck_ok(pack((rondo_pack_options){.max_side = 7, .overwrite = true}));
    const struct stored small = stored_mask(1);
    ck_assert(small.height == 6 && small.width == 7);
    for (int i = 0; i < 6 * 7; i++)
        ck_assert_float_eq(small.values[i], i / 7 < 2 ? 0 : i % 7 < 3 ? 100 : 200);
}
END_TEST

START_TEST(floats_are_a_field)
{
    enter("field", 0);
    float values[PIXELS];
    for (int i = 0; i < PIXELS; i++)
        values[i] = i == 5 ? NAN : (float)i / 7 - 3;
    struct bytes file = {0};
    size_t size = 0;
    FILE *out = open_memstream((char **)&file.data, &size);
    ck_ok(encode_image((struct image){{TALL, WIDE, 1, RONDO_PIXEL_FLOAT}, values}, 0, FILE_TIFF,
                       out));
    fclose(out);
    put("masks/a.tif", (struct bytes){file.data, (int64_t)size});
    put_image("images/a.jpg");
    ck_ok(pack((rondo_pack_options){0}));
    const struct stored field = stored_mask(0);
    ck_assert_mem_eq(field.values, values, sizeof values);
    rondo_dataset *dataset = open_data(here("shards"));
    ck_assert_int_eq(rondo_dataset_describe(dataset)->task, RONDO_TASK_FIELD);
    ck_assert_int_eq(rondo_dataset_describe(dataset)->missing, 1);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(validation_data_keeps_to_the_training_classes)
{
    enter("train", _i);
    put_pair("a", _i ? LOOK(RGB, 8, {0, 0xff, 0xff00}) : LOOK(GRAY, 8, {0, 1, 2}));
    ck_ok(pack((rondo_pack_options){0}));
    const rondo_pack_options following = {.classes_from = here("shards")};
    enter("val", _i);
    put_pair("a", _i ? LOOK(RGB, 8, {0xff00}) : LOOK(GRAY, 8, {2}));
    ck_ok(pack(following));
    expect_areas(0, (int[]){2, 0, 0});
    enter("stray", _i);
    put_pair("a", LOOK(GRAY, 8, {0}));
    put_pair("b", _i ? LOOK(RGB, 8, {0x123456}) : LOOK(GRAY, 8, {7}));
    ck_fails(pack(following), RONDO_ERROR_INPUT, _i ? "holds #123456" : "holds 7");
    ck_contains(rondo_error_message(), "b.png");
}
END_TEST

static void expect_pack_refusal(const char *part, const char *other_part)
{
    ck_fails(pack((rondo_pack_options){0}), RONDO_ERROR_INPUT, part);
    ck_contains(rondo_error_message(), other_part);
    wait_for_all();
}

START_TEST(what_does_not_fit_is_named)
{
    enter("misfit", 0);
    put_pair("a", LOOK(RGB, 8, {0, 0xff}));
    put_image("images/b.jpg");
    expect_pack_refusal("b.jpg", "has no mask");
    put("masks/b.png", picture_file(JPEG_GREY, TALL, WIDE));
    expect_pack_refusal("b.png is a JPEG", "as PNG");
    put("masks/b.png", mask_png(LOOK(GRAY, 8, {0, 255, 255}, .blended = true)));
    expect_pack_refusal("b.png has blended edges", "anti-aliasing");
    put("masks/b.png", picture_file(PNG_RGB, TALL, WIDE));
    expect_pack_refusal("b.png looks like a photo", "--task field");
    put("masks/b.png", mask_png(LOOK(GRAY, 8, {0, 1})));
    expect_pack_refusal("b.png holds numbers", "a.png colours");
    put("masks/b.png", mask_png(LOOK(GRAY, 8, {0})));
    put("images/b.jpg", picture_file(JPEG_RGB, 8, 9));
    expect_pack_refusal("b.png is 19x21", "the image is 8x9");
    put("masks/b.tif", mask_png(LOOK(GRAY, 8, {0})));
    expect_pack_refusal("b.png and b.tif", "keep one");
    ck_assert(!file_exists(here("shards")));
}
END_TEST

START_TEST(shards_do_not_depend_on_ranks_or_threads)
{
    enter("ranks", 0);
    for (uint32_t i = 0; i < 7; i++)
        put_pair(format_short("%u", i).text, LOOK(RGB, 8, {0, 0xff - i, 0x100 * i}));
    ck_ok(pack((rondo_pack_options){.shard_samples = 2}));
    if (!is_writer())
        return;
    rondo_pack_options alone = packing(LIST(here("images")), here("alone"));
    alone.masks = here("masks");
    alone.shard_samples = 2;
    alone.threads = 1;
    ck_ok(rondo_pack(&alone, NULL));
    for (int i = 0; i < 4; i++) {
        const struct bytes a =
            read_bytes(here(format_short("alone/shard-0000%d-of-00004.h5", i).text));
        const struct bytes b =
            read_bytes(here(format_short("shards/shard-0000%d-of-00004.h5", i).text));
        ck_assert(a.count == b.count && memcmp(a.data, b.data, (size_t)a.count) == 0);
        free(a.data);
        free(b.data);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pack_masks");
    TCase *tests = test_case(suite, "pack_masks");
    tcase_add_loop_test(tests, each_kind_of_mask_gives_its_classes, 0, COUNT_OF(kinds));
    tcase_add_loop_test(tests, files_are_paired_by_name, 0, COUNT_OF(namings));
    tcase_add_test(tests, masks_turn_and_shrink_with_their_images);
    tcase_add_test(tests, floats_are_a_field);
    tcase_add_loop_test(tests, validation_data_keeps_to_the_training_classes, 0, 2);
    tcase_add_test(tests, what_does_not_fit_is_named);
    tcase_add_test(tests, shards_do_not_depend_on_ranks_or_threads);
    return suite;
}
