/* Every step of decoding that can lose the signal: the format, the depth, the orientation and the
 * size. */
#include "data/image/encoded.h"
#include "data/image/resize.h"
#include "tests/data/arrays.h"
#include "tests/data/mutate.h"
#include "tests/data/picture_formats.h"
#include "tests/data/pictures.h"

#include <tiffio.h>
#include <zlib.h>

enum { H = TIFF_HEIGHT, W = TIFF_WIDTH, PIXELS = H * W };
enum { UINT = SAMPLEFORMAT_UINT, GREY = PHOTOMETRIC_MINISBLACK, RGB = PHOTOMETRIC_RGB };

static struct image new_image(struct image_shape shape)
{
    struct image image = {shape, NULL};
    ck_ok(allocate_zeroed(&image.pixels, image_bytes(shape), 1));
    return image;
}

static struct image noise(int64_t height, int64_t width)
{
    const struct image image = new_image((struct image_shape){height, width, 3, RONDO_PIXEL_UINT8});
    for (int64_t i = 0; i < image_values(image.shape); i++)
        ((uint8_t *)image.pixels)[i] = (uint8_t)random_mix((uint64_t)i);
    return image;
}

static struct bytes encode(struct image image, float white, enum file_kind kind)
{
    char *data = NULL;
    size_t count = 0;
    FILE *out = open_memstream(&data, &count);
    ck_ok(encode_image(image, white, kind, out));
    ck_assert_int_eq(fclose(out), 0);
    return (struct bytes){(uint8_t *)data, (int64_t)count};
}

static struct image decode_whole(struct bytes file, struct photo_style style)
{
    struct image_decoder decoder = {.style = style};
    struct image_shape shape;
    ck_ok(decode_header(&decoder, file.data, file.count, &shape));
    const struct image image = new_image(shape);
    ck_ok(photo_fit(&decoder, image));
    image_decoder_free(&decoder);
    return image;
}

static const struct {
    struct tiff_plan plan;
    int channels;
} tiffs[] = {
    {{8, UINT, RGB, 3, .pages = 1, .thumbnail = true}, 3},
    {{8, UINT, RGB, 4, .pages = 1, .alpha = true}, 3},
    {{8, UINT, RGB, 4, .pages = 1, .planar = true}, 4},
    {{8, UINT, PHOTOMETRIC_MINISWHITE, 1, .pages = 1}, 1},
    {{8, UINT, PHOTOMETRIC_PALETTE, 1, .pages = 1}, 3},
    {{16, UINT, GREY, 1, .pages = 5, .big_endian = true}, 5},
    {{16, UINT, RGB, 4, .pages = 1, .alpha = true, .tiled = true}, 4},
    {{16, SAMPLEFORMAT_INT, GREY, 7, .pages = 1, .planar = true, .tiled = true}, 7},
    {{32, SAMPLEFORMAT_IEEEFP, GREY, 2, .pages = 2, .big_endian = true}, 4},
};

START_TEST(a_tiff_gives_all_its_channels_at_full_depth_also_once_written_again)
{
    const struct tiff_plan plan = tiffs[_i].plan;
    const int channels = tiffs[_i].channels;
    const float white = plan.bits == 16 && plan.format == UINT ? UINT16_MAX : 1;
    const struct bytes file = tiff_file(plan);
    const struct image stored = decode_whole(file, (struct photo_style){.unscaled = true});
    const struct bytes again = encode(stored, white, FILE_TIFF);
    const struct image image = decode_whole(again, (struct photo_style){0});
    ck_assert(image.shape.height == H && image.shape.width == W &&
              image.shape.channels == channels);
    for (int64_t i = 0; i < image_values(image.shape); i++) {
        const float value = (float)tiff_value(
            plan, i / channels, plan.photometric == PHOTOMETRIC_PALETTE ? 0 : (int)(i % channels));
        ck_assert_float_eq(image_value(image, i), plan.photometric == PHOTOMETRIC_MINISWHITE
                                                      ? 255 - value
                                                      : value / white);
    }
    free(stored.pixels);
    free(image.pixels);
    free(file.data);
    free(again.data);
}
END_TEST

enum format { WEBP, BMP, BMP_TOP_DOWN, TIFF_STRIPS, TIFF_TILES, FORMATS };

static struct bytes file_of(enum format format, struct image image)
{
    return format == WEBP          ? webp_file(image)
           : format < TIFF_STRIPS  ? bmp_file(image, format == BMP_TOP_DOWN)
           : format == TIFF_STRIPS ? encode(image, UINT8_MAX, FILE_TIFF)
                                   : tiff_file(tiffs[7].plan);
}

static rondo_status verify(struct image_decoder *decoder, struct bytes file)
{
    struct image_shape shape;
    TRY(decode_header(decoder, file.data, file.count, &shape));
    return image_values(shape) > 1 << 20 ? RONDO_ERROR_INPUT : verify_encoded(decoder);
}

START_TEST(each_format_gives_its_pixels_and_refuses_damage)
{
    const struct image image = noise(H, W);
    const struct bytes file = file_of(_i, image);
    const struct image decoded = decode_whole(file, (struct photo_style){0});
    if (_i != TIFF_TILES)
        ck_assert_mem_eq(decoded.pixels, image.pixels, (size_t)image_bytes(image.shape));
    struct image_decoder decoder = {.style.upright = true};
    for (int64_t count = 20; count < file.count / 2; count += 97)
        ck_fails(verify(&decoder, (struct bytes){file.data, count}), RONDO_ERROR_INPUT, "cut off");
    struct random random = {(uint64_t)_i};
    for (int64_t round = 0; round < fuzz_rounds() / 4; round++) {
        const struct bytes damaged = mutate(file, &random);
        const rondo_status status = verify(&decoder, damaged);
        ck_assert_msg(status == RONDO_OK || status == RONDO_ERROR_INPUT, "%s",
                      rondo_error_message());
        free(damaged.data);
    }
    image_decoder_free(&decoder);
    free(image.pixels);
    free(decoded.pixels);
    free(file.data);
}
END_TEST

/* EXIF names, for each orientation, the sides of the upright image that the first stored row and
 * the first stored column lie on. */
static int64_t upright_place(int orientation, int64_t y, int64_t x)
{
    static const char *const sides[] = {"", "TL", "TR", "BR", "BL", "LT", "RT", "RB", "LB"};
    const char row = sides[orientation][0], column = sides[orientation][1];
    y = row == 'B' || row == 'R' ? H - 1 - y : y;
    x = column == 'B' || column == 'R' ? W - 1 - x : x;
    return row == 'T' || row == 'B' ? y * W + x : x * H + y;
}

static struct bytes oriented_file(int kind, int orientation)
{
    const struct image image = noise(H, W);
    struct tiff_plan plan = tiffs[kind == 3 ? 0 : 4].plan;
    plan.orientation = orientation;
    const struct bytes file =
        kind >= 3 ? tiff_file(plan)
                  : add_exif(kind == 2 ? webp_file(image)
                                       : encode(image, UINT8_MAX, kind ? FILE_PNG : FILE_JPEG),
                             image.shape, orientation);
    free(image.pixels);
    return file;
}

START_TEST(a_png_s_exif_may_follow_its_pixels)
{
    enum { HEADER = 33, EXIF = 38, END = 12 };
    const struct bytes file = oriented_file(1, 6);
    uint8_t exif[EXIF], *last = file.data + file.count - END - EXIF;
    memcpy(exif, file.data + HEADER, EXIF);
    ck_assert_mem_eq(exif + 4, "eXIf", 4);
    memmove(file.data + HEADER, file.data + HEADER + EXIF, (size_t)(last - file.data - HEADER));
    memcpy(last, exif, EXIF);
    const struct image image = decode_whole(file, (struct photo_style){.upright = true});
    ck_assert(image.shape.height == W && image.shape.width == H);
    free(image.pixels);
    free(file.data);
}
END_TEST

START_TEST(tifffile_s_arrays_keep_their_channels)
{
    enum { ROWS = 12, COLUMNS = 11, BANDS = 5 };
    const char *path = test_path("bands.tif");
    TIFF *tiff = TIFFOpen(path, "w");
    const struct image array = noise(ROWS, (int64_t)COLUMNS * BANDS);
    for (int64_t row = 0; row < ROWS; row++) {
        TIFFSetField(tiff, TIFFTAG_SOFTWARE, "tifffile.py");
        TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, COLUMNS);
        TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, BANDS);
        TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8);
        TIFFWriteEncodedStrip(tiff, 0, (uint8_t *)array.pixels + row * COLUMNS * BANDS,
                              (tmsize_t)COLUMNS * BANDS);
        ck_assert(TIFFWriteDirectory(tiff));
    }
    TIFFClose(tiff);
    const struct bytes last = read_bytes(path);
    const struct image image = decode_whole(last, (struct photo_style){0});
    ck_assert(image.shape.height == ROWS && image.shape.channels == BANDS);
    ck_assert_mem_eq(image.pixels, array.pixels, (size_t)ROWS * COLUMNS * BANDS);

    const struct bytes first =
        tiff_file((struct tiff_plan){8, SAMPLEFORMAT_UINT, PHOTOMETRIC_RGB, 4, 1, .planar = true,
                                     .alpha = true, .software = "tifffile.py"});
    const struct image four = decode_whole(first, (struct photo_style){0});
    ck_assert_int_eq(four.shape.channels, 4);
    free(array.pixels);
    free(image.pixels);
    free(four.pixels);
    free(last.data);
    free(first.data);
}
END_TEST

START_TEST(photos_are_turned_upright_whole_and_in_part)
{
    const int orientation = 1 + _i % 8;
    const struct bytes file = oriented_file(_i / 8, orientation);
    const struct image stored = decode_whole(file, (struct photo_style){0});
    const struct image upright = decode_whole(file, (struct photo_style){.upright = true});
    ck_assert(stored.shape.height == H && upright.shape.height == (orientation > 4 ? W : H));
    for (int64_t i = 0; i < PIXELS; i++)
        ck_assert_mem_eq((uint8_t *)stored.pixels + 3 * i,
                         (uint8_t *)upright.pixels + 3 * upright_place(orientation, i / W, i % W),
                         3);

    const struct box box = {2, 9, 8, 6, true};
    const struct image part = noise(4, 3), expected = noise(4, 3);
    struct image_decoder decoder = {.style.upright = true};
    ck_ok(resize_image(upright, box, expected, &decoder.scratch));
    ck_ok(decode_header(&decoder, file.data, file.count, &(struct image_shape){0}));
    ck_ok(decode_resized(&decoder, box, part));
    ck_assert_mem_eq(part.pixels, expected.pixels, (size_t)image_bytes(part.shape));
    image_decoder_free(&decoder);
    free(part.pixels);
    free(expected.pixels);
    free(stored.pixels);
    free(upright.pixels);
    free(file.data);
}
END_TEST

static struct bytes file_oriented_by_text(int kind, struct image image)
{
    static const char jpeg[] = "http://ns.adobe.com/xap/1.0/\0<a tiff:Orientation=\"6\"/>";
    static const char png[] =
        "iTXtXML:com.adobe.xmp\0\0\0\0\0<tiff:Orientation>6</tiff:Orientation>";
    static const char profile[] =
        "\nexif\n 32\n4578696600004d4d002a00000008\n000101120003000000010006000000000000\n";
    uint8_t chunk[256] = "zTXtRaw profile type exif";
    const int64_t head = (int64_t)strlen((char *)chunk) + 2;
    uLongf bytes = sizeof chunk - (size_t)head;
    ck_assert_int_eq(compress(chunk + head, &bytes, (const Bytef *)profile, sizeof profile), Z_OK);
    if (kind == 3)
        return tiff_file((struct tiff_plan){8, UINT, RGB, 3, 1, .xmp = "tiff:Orientation='6'"});
    const struct bytes file = encode(image, UINT8_MAX, kind ? FILE_PNG : FILE_JPEG);
    return kind == 0   ? add_chunk(file, jpeg, sizeof jpeg)
           : kind == 1 ? add_chunk(file, png, sizeof png)
                       : add_chunk(file, chunk, head + (int64_t)bytes);
}

/* The last case has EXIF too, which wins. */
START_TEST(an_orientation_in_xmp_or_png_text_is_applied)
{
    const struct image image = noise(H, W);
    struct bytes file = file_oriented_by_text(_i % 4, image);
    if (_i == 4)
        file = add_exif(file, image.shape, 1);
    const struct image stored = decode_whole(file, (struct photo_style){0});
    const struct image upright = decode_whole(file, (struct photo_style){.upright = true});
    for (int64_t i = 0; i < PIXELS; i++)
        ck_assert_mem_eq(
            (uint8_t *)stored.pixels + 3 * i,
            (uint8_t *)upright.pixels + 3 * upright_place(_i == 4 ? 1 : 6, i / W, i % W), 3);
    free(image.pixels);
    free(stored.pixels);
    free(upright.pixels);
    free(file.data);
}
END_TEST

/* Of tifffile's arrays [pages,19,21]; 0 channels stand for a refusal. */
static const struct {
    int pages, channels;
    const char *description;
} stacks[] = {{H, W, "{\"shape\": [19, 19, 21]}"},  {5, 5, "{\"shape\": [5, 19, 21]}"},
              {20, 0, "{\"shape\": [20, 19, 21]}"}, {20, W, "{\"axes\": \"YXC\"}"},
              {H, H, "{\"axes\": \"CYX\"}"},        {H, H, "ImageJ=1.11a\nimages=19\n"}};

START_TEST(an_array_s_channels_are_found_or_asked_for)
{
    const struct tiff_plan plan = {8,
                                   UINT,
                                   GREY,
                                   1,
                                   stacks[_i].pages,
                                   .software = "tifffile.py",
                                   .description = stacks[_i].description};
    const struct bytes file = tiff_file(plan);
    struct image_decoder decoder = {0};
    if (stacks[_i].channels == 0) {
        ck_fails(verify(&decoder, file), RONDO_ERROR_INPUT, "first or last");
    } else {
        const struct image image = decode_whole(file, (struct photo_style){0});
        const bool rows = stacks[_i].channels == W;
        ck_assert_int_eq(image.shape.channels, stacks[_i].channels);
        for (int i = 0; i < plan.pages * PIXELS; i++)
            ck_assert(image_value(image, i) ==
                      (rows ? tiff_value(plan, i % PIXELS, i / PIXELS)
                            : tiff_value(plan, i / plan.pages, i % plan.pages)));
        free(image.pixels);
    }
    image_decoder_free(&decoder);
    free(file.data);
}
END_TEST

START_TEST(an_imagej_stack_with_one_directory_gives_every_plane)
{
    enum { PLANES = 3, VALUES = 4 };
    const char *path = test_path("stack.tif");
    TIFF *tiff = TIFFOpen(path, "wb");
    TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION,
                 _i ? "ImageJ=1.53\nimages=900\n" : "ImageJ=1.53\nimages=3\n");
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, 2);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, 2);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 16);
    uint8_t planes[2 * PLANES * VALUES] = {0};
    for (int i = 0; i < PLANES * VALUES; i++)
        planes[2 * i + 1] = (uint8_t)i;
    TIFFWriteRawStrip(tiff, 0, planes, sizeof planes);
    TIFFClose(tiff);
    const struct bytes file = read_bytes(path);
    if (_i) {
        ck_fails(verify(&(struct image_decoder){0}, file), RONDO_ERROR_INPUT, "cut off");
    } else {
        const struct image image = decode_whole(file, (struct photo_style){.unscaled = true});
        ck_assert_int_eq(image.shape.channels, PLANES);
        for (int i = 0; i < PLANES * VALUES; i++)
            ck_assert_float_eq(image_value(image, i % VALUES * PLANES + i / VALUES), (float)i);
        free(image.pixels);
    }
    free(file.data);
}
END_TEST

START_TEST(gdal_s_nodata_is_missing)
{
    const struct tiff_plan plan = {_i ? 8 : 32, _i ? UINT : SAMPLEFORMAT_IEEEFP, GREY, 1,
                                   1,           .nodata = _i ? "0" : "-3"};
    const struct bytes file = tiff_file(plan);
    const struct image image = decode_whole(file, (struct photo_style){.fill = &(float){77}});
    for (int i = 0; i < PIXELS; i++)
        ck_assert_float_eq_tol(image_value(image, i),
                               i % 251 ? (float)tiff_value(plan, i, 0) / (_i ? 255 : 1) : 77, 1e-6);
    free(image.pixels);
    free(file.data);
}
END_TEST

static void store(const char *path, struct bytes file)
{
    write_bytes(path, file.data, file.count);
    free(file.data);
}

static struct epoch read_and_close(rondo_dataset *dataset)
{
    const struct epoch epoch = read_in_order(dataset);
    rondo_dataset_close(dataset);
    return epoch;
}

static int64_t format_of(const char *folder)
{
    hid_t file = H5I_INVALID_HID;
    h5_enter();
    ck_ok(h5_open_file(test_path("%s/shard-00000-of-00001.h5", folder), &file));
    const int64_t format = h5_integer_attribute(file, "rondo_format", 0);
    h5_leave(RONDO_OK);
    return format;
}

/* In format 1 they differ, as they did. */
START_TEST(a_large_jpeg_is_scored_as_a_png_of_its_pixels)
{
    const struct image image = noise(301, 403);
    const struct bytes jpeg = encode(image, UINT8_MAX, FILE_JPEG);
    const struct image decoded = decode_whole(jpeg, (struct photo_style){0});
    store(test_path("large/a/0.jpg"), jpeg);
    store(test_path("large/b/0.png"), encode(decoded, UINT8_MAX, FILE_PNG));
    const rondo_pack_options pack = packing(LIST(test_path("large")), test_path("large.out"));
    ck_ok(rondo_pack(&pack, NULL));
    ck_assert_int_eq(format_of("large.out"), 1);
    rondo_dataset_options options = options_for(pack.out);
    options.height = options.width = 32;
    for (int old = 0; old < 2; old++) {
        rondo_dataset *dataset = open_with(options);
        if (old)
            dataset_read_as_before(dataset, true);
        const struct epoch epoch = read_and_close(dataset);
        ck_assert_int_eq(
            memcmp(epoch.images, epoch.images + epoch.image_bytes, (size_t)epoch.image_bytes) != 0,
            old);
        epoch_free(epoch);
    }
    free(image.pixels);
    free(decoded.pixels);
}
END_TEST

START_TEST(deep_photos_keep_their_depth_beside_others_and_when_shrunk)
{
    float dim[16];
    uint8_t grey[16];
    for (int i = 0; i < 16; i++) {
        dim[i] = 37;
        grey[i] = 51;
    }
    store(test_path("deep/a/0.png"),
          encode((struct image){{4, 4, 1, RONDO_PIXEL_FLOAT}, dim}, UINT16_MAX, FILE_PNG));
    store(test_path("deep/b/0.png"),
          encode((struct image){{4, 4, 1, RONDO_PIXEL_UINT8}, grey}, UINT8_MAX, FILE_PNG));
    rondo_pack_options pack = packing(LIST(test_path("deep")), test_path("deep.out"));
    pack.overwrite = true;
    for (pack.max_side = 4; pack.max_side >= 2; pack.max_side -= 2) {
        ck_ok(rondo_pack(&pack, NULL));
        ck_assert_int_eq(format_of("deep.out"), 2);
        const struct epoch epoch = read_and_close(open_data(pack.out));
        ck_assert_int_eq(epoch.image_bytes, pack.max_side * pack.max_side * 4);
        ck_assert_float_eq(*(float *)epoch.images, 37.0F / 65535);
        ck_assert_float_eq(*(float *)(epoch.images + epoch.image_bytes), 0.2F);
        epoch_free(epoch);
    }
}
END_TEST

/* A shard without the attribute is one that rondo 0.1.0 packed. */
START_TEST(shards_say_whether_their_photos_are_turned)
{
    const struct bytes file = oriented_file(1, 6);
    double *values = NULL;
    ck_ok(ALLOCATE(&values, file.count));
    for (int64_t i = 0; i < file.count; i++)
        values[i] = file.data[i];
    const char *old = test_path("old.h5");
    put_array(old, (struct test_array){"/photos", "u1", {file.count}, .values = values});
    put_array(old, (struct test_array){
                       "/offsets", "i8", {2}, .values = (double[]){0, (double)file.count}});
    put_array(old, (struct test_array){"/labels", "i4", .dims = {1}});
    free(values);
    free(file.data);
    rondo_dataset_options preprocessing = options_for(NULL);
    rondo_pack_options pack = packing(LIST(old), test_path("turned"));
    pack.reading = &preprocessing;
    pack.overwrite = true;
    for (int turns = 0; turns < 2; turns++) {
        preprocessing.exif_rotation = turns ? RONDO_METADATA_APPLY : RONDO_METADATA_AUTO;
        ck_ok(rondo_pack(&pack, NULL));
        ck_assert_int_eq(format_of("turned"), 1 + turns);
        rondo_dataset *dataset = open_data(pack.out);
        ck_assert_int_eq(rondo_dataset_describe(dataset)->height, turns ? W : H);
        ck_ok(rondo_dataset_check(dataset, (float[]){0, 0, 0}, (float[]){1, 1, 1}));
        ck_assert_int_eq(strstr(test_take_log(), "EXIF rotation, which is not applied") == NULL,
                         turns);
        rondo_dataset_close(dataset);
    }
}
END_TEST

START_TEST(a_pack_keeps_file_names_and_knows_one_class_in_two_spellings)
{
    const char *const *files = LIST("cafe\xcc\x81/1.png", "caff/2.png", "caf\xc3\xa9/deep/3.png");
    for (int i = 0; i < 3; i++)
        write_picture(test_path("names/%s", files[i]), PNG_RGB, 4, 4);
    write_text(test_path("names/caff/1.png"), "unreadable");
    rondo_pack_options pack = packing(LIST(test_path("names")), test_path("names.out"));
    pack.skip_unreadable = true;
    pack.shard_samples = 2;
    ck_ok(rondo_pack(&pack, NULL));
    pack = packing(LIST(test_path("names.out")), test_path("names.again"));
    ck_ok(rondo_pack(&pack, NULL));
    rondo_dataset *dataset = open_data(pack.out);
    ck_assert_int_eq(rondo_dataset_describe(dataset)->classes, 2);
    ck_ok(dataset_match_classes(dataset, 2, LIST("cafe\xcc\x81", "caff")));
    for (int64_t i = 0, number = 0; i < 3; i++) {
        const char *name = NULL;
        ck_ok(rondo_dataset_identify(dataset, i, &number, &name));
        ck_assert_pstr_eq(name, files[i]);
        ck_assert_int_eq(dataset_label(dataset, i), i == 1);
    }
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(photos_whose_channels_disagree_are_refused)
{
    store(test_path("mixed/a/0.tif"), tiff_file(tiffs[0].plan));
    store(test_path("mixed/a/1.tif"), tiff_file(tiffs[5].plan));
    const rondo_pack_options pack = packing(LIST(test_path("mixed")), test_path("mixed.out"));
    ck_fails(rondo_pack(&pack, NULL), RONDO_ERROR_INPUT, "a/1.tif has 5 channels");
    ck_contains(test_take_log(), "are in one class, \"a\"");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("decoding");
    TCase *tests = test_case(suite, "decoding");
    tcase_add_loop_test(tests, a_tiff_gives_all_its_channels_at_full_depth_also_once_written_again,
                        0, COUNT_OF(tiffs));
    tcase_add_loop_test(tests, each_format_gives_its_pixels_and_refuses_damage, 0, FORMATS);
    tcase_add_loop_test(tests, photos_are_turned_upright_whole_and_in_part, 0, 5 * 8);
    tcase_add_test(tests, a_png_s_exif_may_follow_its_pixels);
    tcase_add_test(tests, tifffile_s_arrays_keep_their_channels);
    tcase_add_test(tests, a_large_jpeg_is_scored_as_a_png_of_its_pixels);
    tcase_add_test(tests, deep_photos_keep_their_depth_beside_others_and_when_shrunk);
    tcase_add_test(tests, shards_say_whether_their_photos_are_turned);
    tcase_add_test(tests, a_pack_keeps_file_names_and_knows_one_class_in_two_spellings);
    tcase_add_test(tests, photos_whose_channels_disagree_are_refused);
    tcase_add_loop_test(tests, an_orientation_in_xmp_or_png_text_is_applied, 0, 5);
    tcase_add_loop_test(tests, an_array_s_channels_are_found_or_asked_for, 0, COUNT_OF(stacks));
    tcase_add_loop_test(tests, an_imagej_stack_with_one_directory_gives_every_plane, 0, 2);
    tcase_add_loop_test(tests, gdal_s_nodata_is_missing, 0, 2);
    return suite;
}
