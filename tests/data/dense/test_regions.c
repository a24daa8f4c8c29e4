/* Crops and tiles: which pixels they hold, that targets go with them, and what reading them costs.
 */
#include "tests/data/dense/grids.h"

#include "core/random.h"
#include "data/dataset/dense_predictions.h"

#include <stdio.h>

enum { RANDOM_CASES = 144, LAYOUTS = 12 };

static const struct {
    rondo_layout layout;
    const char *axes;
} layouts[LAYOUTS] = {
    {RONDO_LAYOUT_NLC, "nwc"},     {RONDO_LAYOUT_NCL, "ncw"},   {RONDO_LAYOUT_NHWC, "nhwc"},
    {RONDO_LAYOUT_NCHW, "nchw"},   {RONDO_LAYOUT_LC, "wc"},     {RONDO_LAYOUT_CL, "cw"},
    {RONDO_LAYOUT_NDHWC, "ndhwc"}, {RONDO_LAYOUT_HWC, "hwc"},   {RONDO_LAYOUT_CHW, "chw"},
    {RONDO_LAYOUT_NCDHW, "ncdhw"}, {RONDO_LAYOUT_DHWC, "dhwc"}, {RONDO_LAYOUT_CDHW, "cdhw"},
};

struct random_case {
    struct random random;
    struct grid size, target_size;
    struct axes_name target_axes;
    bool mask;
    rondo_dataset *dataset;
};

static int64_t draw(struct random_case *c, int64_t least, int64_t most)
{
    return least + random_below(&c->random, most - least + 1);
}

/* Contiguous, in chunks that rondo decodes, or in ones that HDF5 does. */
static struct test_array draw_storage(struct random_case *c, const char *path, const char *type)
{
    const int64_t kind = draw(c, 0, type[1] == 'i' ? 3 : 2);
    struct test_array array = {.path = path, type};
    array.traits = (unsigned[]){0, 0, GZIP | SHUFFLE, SCALE_OFFSET}[kind];
    for (int axis = 0; kind > 0 && axis < COUNT_OF(array.chunk); axis++)
        array.chunk[axis] = draw(c, 2, 7);
    return array;
}

/* Crops are square, and may be larger than the samples. */
static struct random_case open_random_case(const char *name, int seed)
{
    struct random_case c = {.random = random_stream(17, RANDOM_SPLIT, 0, (uint64_t)seed)};
    const char *axes = layouts[seed % LAYOUTS].axes, *path = test_path("%s%d.h5", name, seed);
    c.size.n = strchr(axes, 'n') ? draw(&c, 2, 3) : 0;
    c.size.d = strchr(axes, 'd') ? draw(&c, 2, 7) : 1;
    c.size.h = strchr(axes, 'h') ? draw(&c, 5, 12) : 1;
    c.size.w = draw(&c, 5, 20);
    c.size.c = draw(&c, 1, 4);
    c.mask = draw(&c, 0, 1);
    c.target_size = c.size;
    c.target_size.c = c.mask ? 1 : draw(&c, 1, 3);
    c.target_axes = axes_without(axes, c.target_size.c == 1 && draw(&c, 0, 1) ? 'c' : ' ');
    const char *type = LIST("<f4", ">f8", "<i4")[draw(&c, 0, 2)];
    put_grid(path, draw_storage(&c, "x", type), axes, c.size, place_code);
    put_grid(path, draw_storage(&c, "y", c.mask ? "<i2" : "<f4"), c.target_axes.letters,
             c.target_size, c.mask ? mask_at : field_at);
    rondo_dataset_options options = options_for(path);
    options.layout = layouts[seed % LAYOUTS].layout;
    options.task = c.mask ? RONDO_TASK_SEGMENT : RONDO_TASK_FIELD;
    options.mask_values = (const float[]){0, 1, 2};
    options.mask_value_count = c.mask ? 3 : 0;
    options.crop[AXIS_WIDTH] = draw(&c, 0, 3) ? draw(&c, 2, 9) : 0;
    options.cache_bytes = draw(&c, 0, 2) * 4096;
    c.dataset = open_with(options);
    return c;
}

static bool is_known(const struct random_case *c, struct dense_epoch epoch, int64_t pixel)
{
    return c->mask ? epoch.masks[pixel] != LABEL_IGNORED
                   : !isnan(epoch.fields[pixel * epoch.columns]);
}

/* The pixel's channels and targets are those of one place. Padding is NaN, and has no target. */
static bool is_whole(const struct random_case *c, struct dense_epoch epoch, int64_t pixel)
{
    const float *input = epoch.inputs + pixel * epoch.channels;
    if (isnan(input[0]))
        return !is_known(c, epoch, pixel);
    struct grid at = place_of(input[0]);
    bool whole = true;
    for (at.c = 0; at.c < epoch.channels; at.c++)
        whole &= input[at.c] == place_code(at);
    for (at.c = 0; at.c < epoch.columns && is_known(c, epoch, pixel); at.c++)
        whole &= c->mask ? epoch.masks[pixel] == mask_at(at)
                         : epoch.fields[pixel * epoch.columns + at.c] == field_at(at);
    return whole;
}

static bool are_neighbours(float first, float second)
{
    if (isnan(first) || isnan(second))
        return true;
    const struct grid a = place_of(first), b = place_of(second);
    return a.n == b.n && llabs(a.d - b.d) + llabs(a.h - b.h) + llabs(a.w - b.w) == 1;
}

static int64_t count_torn(const rondo_dataset_info *info, struct dense_epoch epoch)
{
    const int64_t sides[] = {info->width, info->height, info->depth};
    int64_t torn = 0;
    for (int64_t i = 0; i < epoch.samples * epoch.pixels; i++) {
        for (int64_t axis = 0, step = 1; axis < AXES; step *= sides[axis++])
            torn += i / step % sides[axis] > 0 &&
                    !are_neighbours(epoch.inputs[i * epoch.channels],
                                    epoch.inputs[(i - step) * epoch.channels]);
    }
    return torn;
}

START_TEST(targets_move_with_their_pixels)
{
    struct random_case c = open_random_case("moved", _i);
    const rondo_dataset_info *info = rondo_dataset_describe(c.dataset);
    unsigned augment = RONDO_AUGMENT_FLIP | (draw(&c, 0, 1) ? RONDO_AUGMENT_CROP : 0);
    augment |= info->spatial_dims > 1 ? RONDO_AUGMENT_VFLIP : 0;
    augment |= info->spatial_dims > 1 && info->height == info->width ? RONDO_AUGMENT_ROT90 : 0;
    augment |= info->spatial_dims > 2 ? RONDO_AUGMENT_ZFLIP : 0;
    const struct dense_epoch epoch = read_dense(c.dataset, SHUFFLED(.augment = augment, .seed = 5));
    int64_t wrong = 0, padding = 0;
    for (int64_t i = 0; i < epoch.samples * epoch.pixels; i++) {
        const bool padded = isnan(epoch.inputs[i * epoch.channels]);
        wrong += !is_whole(&c, epoch, i) || padded == is_known(&c, epoch, i);
        padding += padded;
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_int_eq(count_torn(info, epoch), 0);
    const int64_t inside =
        min64(info->depth, c.size.d) * min64(info->height, c.size.h) * min64(info->width, c.size.w);
    if (!(augment & RONDO_AUGMENT_CROP))
        ck_assert_int_eq(padding, epoch.samples * (epoch.pixels - inside));

    /* As another count of ranks, or a resumed run, would ask for them. */
    struct dense_epoch again;
    ck_ok(
        try_dense(c.dataset, SHUFFLED(.augment = augment, .seed = 5, .threads = 3), 0, 7, &again));
    const size_t bytes = (size_t)(epoch.samples * epoch.pixels) * sizeof(float);
    ck_assert(memcmp(again.inputs, epoch.inputs, bytes * (size_t)epoch.channels) == 0);
    ck_assert(memcmp(again.fields, epoch.fields, bytes * (size_t)epoch.columns) == 0);
    dense_free(again);
    dense_free(epoch);
    rondo_dataset_close(c.dataset);
}
END_TEST

static void check_covers_once(const struct random_case *c, struct dense_epoch epoch)
{
    struct grid size = c->size;
    size.n = max64(1, size.n);
    const int64_t pixels = grid_elements("ndhw", size);
    int *visits = NULL;
    ck_ok(ALLOCATE(&visits, pixels));
    int64_t wrong = 0;
    for (int64_t i = 0; i < epoch.samples * epoch.pixels; i++) {
        wrong += !is_whole(c, epoch, i);
        if (!is_known(c, epoch, i))
            continue;
        const struct grid at = place_of(epoch.inputs[i * epoch.channels]);
        visits[((at.n * size.d + at.d) * size.h + at.h) * size.w + at.w]++;
    }
    for (int64_t i = 0; i < pixels; i++)
        wrong += visits[i] != 1;
    ck_assert_int_eq(wrong, 0);
    free(visits);
}

static rondo_status read_predictions(const char *path, int rank, int64_t count, double *values)
{
    hid_t file = H5I_INVALID_HID, array = H5I_INVALID_HID;
    TRY(h5_open_file(path, &file));
    TRY(h5_open_object(file, path, "predictions", &array));
    const hid_t space = h5_hold(H5Dget_space(array));
    ck_assert_int_eq(H5Sget_simple_extent_ndims(space), rank);
    ck_assert_int_eq(H5Sget_simple_extent_npoints(space), count);
    ck_assert_int_ge(H5Dread(array, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), 0);
    return RONDO_OK;
}

/* Targets that are given as the predictions must come back as they were stored. */
static void check_written_back(const struct random_case *c, struct dense_epoch epoch,
                               const char *path)
{
    struct dense_predictions *file = NULL;
    ck_ok(dense_predictions_open(path, c->dataset, c->mask ? 0 : epoch.columns, &file));
    for (int64_t i = epoch.samples - 1; i >= 0; i--)
        ck_ok(dense_predictions_put(file, i, epoch.fields + i * epoch.pixels * epoch.columns));
    ck_assert(!file_exists(path));
    ck_ok(dense_predictions_finish(file));
    dense_predictions_free(file);
    const char *axes = c->target_axes.letters;
    const int64_t count = grid_elements(axes, c->target_size);
    double *values = NULL;
    ck_ok(ALLOCATE(&values, count));
    ck_ok(H5_SCOPE(read_predictions(path, (int)strlen(axes), count, values)));
    int64_t wrong = 0;
    for (int64_t i = 0; i < count; i++)
        wrong += values[i] != (c->mask ? mask_at : field_at)(grid_place(axes, c->target_size, i));
    ck_assert_int_eq(wrong, 0);
    free(values);
}

START_TEST(tiles_answer_for_each_pixel_once)
{
    const struct random_case c = open_random_case("tiled", _i);
    const struct dense_epoch epoch = read_dense(c.dataset, IN_ORDER);
    ck_assert_int_eq(count_torn(rondo_dataset_describe(c.dataset), epoch), 0);
    check_covers_once(&c, epoch);
    check_written_back(&c, epoch, test_path("predictions%d.h5", _i));
    dense_free(epoch);
    rondo_dataset_close(c.dataset);
}
END_TEST

/* The corners of a 4x4 sample that can come first, and that can follow each along the top row. Bit
 * 2 x corner is set for a walk along the width, and the next for one along the height. */
static const struct {
    unsigned augment, orientations;
} turnings[] = {
    {0, 0x01},
    {RONDO_AUGMENT_FLIP, 0x05},
    {RONDO_AUGMENT_VFLIP, 0x11},
    {RONDO_AUGMENT_ROT90, 0x69},
    {RONDO_AUGMENT_ROT90 | RONDO_AUGMENT_FLIP, 0xff},
};

START_TEST(each_step_gives_its_own_orientations)
{
    const struct grid size = {31, 1, 4, 4, 1};
    rondo_dataset *dataset =
        open_data(write_pair(format_short("turned%d.h5", _i).text, "nhwc", size, RONDO_TASK_FIELD));
    unsigned seen = 0;
    for (uint64_t seed = 0; seed < 4; seed++) {
        const struct dense_epoch epoch =
            read_dense(dataset, SHUFFLED(.augment = turnings[_i].augment, .seed = seed));
        for (int64_t i = 0; i < epoch.samples; i++) {
            const struct grid first = place_of(epoch.inputs[i * epoch.pixels]),
                              next = place_of(epoch.inputs[i * epoch.pixels + 1]);
            seen |= 1U << (4 * (first.h > 0) + 2 * (first.w > 0) + (next.h != first.h));
        }
        dense_free(epoch);
    }
    ck_assert_uint_eq(seen, turnings[_i].orientations);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(crops_reach_every_place)
{
    rondo_dataset_options options = options_for(
        write_pair("reached.h5", "ndhwc", (struct grid){31, 5, 6, 7, 1}, RONDO_TASK_SEGMENT));
    options.crop[AXIS_WIDTH] = 4;
    rondo_dataset *dataset = open_with(options);
    const struct dense_epoch epoch = read_dense(dataset, SHUFFLED(.seed = 1));
    uint32_t corners = 0;
    for (int64_t i = 0; i < epoch.samples; i++) {
        const struct grid at = place_of(epoch.inputs[i * epoch.pixels]);
        corners |= 1U << ((at.d * 3 + at.h) * 4 + at.w);
    }
    ck_assert_uint_eq(corners, (1U << 2 * 3 * 4) - 1);
    dense_free(epoch);
    rondo_dataset_close(dataset);
}
END_TEST

static double coordinate(struct grid at)
{
    return (double)(at.c == 0 ? at.d : at.c == 1 ? at.h : at.w);
}

/* Classes 0 and 2 never mix into 1. */
static double corner_mask(struct grid at)
{
    return at.d >= 4 && at.h >= 10 && at.w >= 12 ? 2 : 0;
}

/* The input holds its own coordinates, so it shows where each resampled pixel was taken. */
START_TEST(resampled_targets_stay_on_their_pixels)
{
    const bool mask = _i % 2;
    const struct grid size = {8, 8, 20, 24, 3};
    const char *path = test_path("resampled%d.h5", _i);
    put_grid(path, (struct test_array){.path = "images", "<f4"}, "ndhwc", size, coordinate);
    put_grid(path, (struct test_array){.path = "labels", mask ? "u1" : "<f4"},
             mask ? "ndhw" : "ndhwc", size, mask ? corner_mask : coordinate);
    rondo_dataset_options options = options_for(path);
    options.depth = _i < 2 ? 0 : 5;
    options.height = options.width = _i < 2 ? 0 : 31;
    options.crop[AXIS_WIDTH] = _i < 4 ? 0 : 5;
    rondo_dataset *dataset = open_with(options);
    const struct dense_epoch epoch =
        read_dense(dataset, SHUFFLED(.augment = RONDO_AUGMENT_RESIZED_CROP | RONDO_AUGMENT_FLIP));
    int64_t wrong = 0, inside = 0;
    for (int64_t i = 0; i < epoch.samples * epoch.pixels; i++) {
        const float *at = epoch.inputs + 3 * i;
        const double past = fmin(at[0] - 3.5, fmin(at[1] - 9.5, at[2] - 11.5));
        inside += past > 0;
        if (mask)
            wrong += !(fabs(past) < 0.1) && epoch.masks[i] != (past > 0 ? 2 : 0);
        for (int k = 0; !mask && k < 3; k++)
            wrong += !(fabsf(epoch.fields[3 * i + k] - at[k]) < 1e-4);
    }
    ck_assert_int_gt(inside, 0);
    ck_assert_int_eq(wrong, 0);
    dense_free(epoch);
    rondo_dataset_close(dataset);
}
END_TEST

/* The number after `key` in a file of /proc/self. */
static int64_t process_figure(const char *file, const char *key)
{
    char text[4096] = "";
    FILE *stream = fopen(format_short("/proc/self/%s", file).text, "re");
    ck_assert_ptr_nonnull(stream);
    ck_assert_int_gt(fread(text, 1, sizeof text - 1, stream), 0);
    fclose(stream);
    ck_contains(text, key);
    return strtoll(strstr(text, key) + strlen(key), NULL, 10);
}

/* Reads `count` samples into the same room. */
static void stream(rondo_dataset *dataset, int64_t count)
{
    static float images[64 * 64], targets[64 * 64];
    struct loader *loader = NULL;
    ck_ok(loader_open(dataset, &SHUFFLED(.threads = 1), &loader));
    for (int64_t i = 0; i < count; i++) {
        loader_submit(loader, (struct loader_request){
                                  .first = i, .count = 1, .images = images, .targets = targets});
        ck_ok(loader_wait(loader));
    }
    loader_close(loader);
}

START_TEST(a_crop_reads_little_more_than_itself)
{
    enum { SIDE = 96, CHUNK = 8, STORED_BYTES = 2 * SIDE * SIDE * SIDE };
    const char *path = test_path("large%d.h5", _i);
    const int64_t chunk = _i ? CHUNK : 0;
    put_array(path,
              (struct test_array){.path = "raw", "u1", {SIDE, SIDE, SIDE}, {chunk, chunk, chunk}});
    put_array(path,
              (struct test_array){.path = "mask", "u1", {SIDE, SIDE, SIDE}, {chunk, chunk, chunk}});
    rondo_dataset_options options = options_for(path);
    options.layout = RONDO_LAYOUT_DHWC;
    options.crop[AXIS_WIDTH] = CHUNK;
    options.cache_bytes = 0;
    rondo_dataset *dataset = open_with(options);
    const int64_t before = process_figure("io", "rchar:");
    stream(dataset, 1);
    const int64_t bytes = process_figure("io", "rchar:") - before;
    ck_assert_int_ge(bytes, (int64_t)2 * CHUNK * CHUNK * CHUNK);
    ck_assert_int_lt(bytes, STORED_BYTES / 30);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(memory_does_not_grow_with_the_samples)
{
    enum { FEW = 100, TARGET_KIB = sizeof(float) * 64 * 64 / 1024 };
    int64_t grown_kib[2];
    for (int64_t i = 0, samples = FEW; i < 2; i++, samples *= 10) {
        rondo_dataset_options options = options_for(test_path("many%d.h5", (int)i));
        put_array(options.path, (struct test_array){.path = "images", "u1", {samples, 64, 64, 1}});
        put_array(options.path, (struct test_array){.path = "labels", "<f4", {samples, 64, 64}});
        options.task = RONDO_TASK_FIELD;
        const int64_t before = process_figure("status", "VmRSS:");
        rondo_dataset *dataset = open_with(options);
        stream(dataset, samples);
        grown_kib[i] = process_figure("status", "VmRSS:") - before;
        rondo_dataset_close(dataset);
    }
    ck_assert_int_lt(grown_kib[1] - grown_kib[0], 9 * FEW * TARGET_KIB / 4);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("regions");
    TCase *tests = test_case(suite, "regions");
    tcase_add_loop_test(tests, targets_move_with_their_pixels, 0, RANDOM_CASES);
    tcase_add_loop_test(tests, tiles_answer_for_each_pixel_once, 0, RANDOM_CASES);
    tcase_add_loop_test(tests, each_step_gives_its_own_orientations, 0, COUNT_OF(turnings));
    tcase_add_test(tests, crops_reach_every_place);
    tcase_add_loop_test(tests, resampled_targets_stay_on_their_pixels, 0, 6);
    tcase_add_loop_test(tests, a_crop_reads_little_more_than_itself, 0, 2);
    tcase_add_test(tests, memory_does_not_grow_with_the_samples);
    return suite;
}
