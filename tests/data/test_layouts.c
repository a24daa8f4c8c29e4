/* One data set, written in every layout, type and storage that rondo reads, gives the same batches.
 */
#include "tests/data/arrays.h"
#include "tests/data/fixtures.h"

#include <errno.h>
#include <sys/file.h>

enum { N = 24, H = 9, W = 6, CLASSES = 4, MOST_CHANNELS = 13, NO_LOCKS = 524 };

static bool locks_fail;

/* Takes the place of the C library's for HDF5 too, to stand for a file system without locks. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
RONDO_API int flock(int descriptor, int operation)
{
    errno = NO_LOCKS;
    return locks_fail ? -1 : 0;
}

enum order { NHWC, NCHW, NCWH, NO_CHANNEL_AXIS, MATLAB_GREY, FLAT, FLAT_PLANES };
enum label_form { PLAIN, COLUMN, ROW, ONE_HOT, ONE_HOT_COLUMNS, FROM_ONE };
enum placing { TOGETHER, IN_GROUPS, LABELS_APART, LINKED, VIRTUAL };

static const struct variant {
    const char *type, *label_type; /* NULL: u1 and i8 */
    enum order order;
    enum label_form label_form;
    enum placing placing;
    int64_t channels; /* 0: 3 */
    int64_t chunk[6];
    unsigned traits;
    rondo_layout layout; /* the flag, where it is needed */
} variants[] = {
    {.order = NHWC},
    {.order = NCHW},
    {.order = NCWH, .traits = MATLAB, .label_type = "f8", .label_form = FROM_ONE},
    {.order = NCWH,
     .traits = MATLAB | GZIP,
     .chunk = {5, 2, 4, 9},
     .type = "f8",
     .label_form = ONE_HOT_COLUMNS},
    {.order = NCWH, .layout = RONDO_LAYOUT_NCWH},
    {.order = NO_CHANNEL_AXIS, .channels = 1},
    {.order = MATLAB_GREY, .channels = 1, .traits = MATLAB, .label_form = ROW},
    {.order = FLAT},
    {.order = FLAT,
     .channels = 1,
     .type = "f4",
     .chunk = {7, 16},
     .traits = GZIP,
     .label_form = ONE_HOT},
    {.order = FLAT_PLANES, .layout = RONDO_LAYOUT_NCHW},
    {.channels = 1},
    {.channels = 4, .order = NCHW},
    {.channels = MOST_CHANNELS, .layout = RONDO_LAYOUT_NHWC},
    {.channels = MOST_CHANNELS, .order = NCHW, .layout = RONDO_LAYOUT_NCHW, .type = ">i2"},
    {.type = "i1", .label_type = "u1"},
    {.type = "<u2", .label_type = ">i2"},
    {.type = ">u2", .label_type = ">f4", .label_form = COLUMN},
    {.type = "<i2", .label_type = "<f2"},
    {.type = "<u4", .label_type = "bool", .label_form = ONE_HOT},
    {.type = ">i4", .label_form = ROW},
    {.type = ">u8", .label_form = FROM_ONE},
    {.type = "<i8", .label_type = "f4", .label_form = ONE_HOT},
    {.type = "<f2"},
    {.type = ">f2", .order = NCHW},
    {.type = "<f4"},
    {.type = ">f4"},
    {.type = ">f8", .order = NCHW},
    {.type = "bf16"},
    {.type = "<i3"},
    {.traits = COMPACT},
    {.chunk = {1, H, W, 3}},
    {.chunk = {1, H, W, 3}, .traits = GZIP},
    {.chunk = {5, 4, W, 3}, .traits = GZIP | CHECKSUM},
    {.chunk = {N, 2, 5, 1}, .traits = GZIP | SHUFFLE | CHECKSUM, .type = ">f4"},
    {.chunk = {1, 3, 3, 3}, .traits = CHECKSUM},
    {.chunk = {4, H, W, 3}, .traits = LZF},
    {.chunk = {8, H, W, 3}, .traits = LZF, .type = "<i4"},
    {.chunk = {5, H, W, 3}, .traits = SCALE_OFFSET | GZIP},
    {.placing = IN_GROUPS},
    {.placing = LABELS_APART},
    {.placing = LINKED},
    {.placing = LINKED, .chunk = {2, H, W, 3}, .traits = GZIP},
    {.placing = VIRTUAL},
    {.placing = VIRTUAL, .chunk = {4, H, W, 3}, .traits = LZF, .type = ">i2"},
};

/* Below 128, so that every type holds it, and negative in places where the type can be. */
static double pixel(const struct variant *variant, int64_t n, int64_t y, int64_t x, int64_t c)
{
    const bool is_signed = variant->type && !strchr(variant->type, 'u');
    const int64_t value = y == 4 ? n : (n * 37 + y * 17 + x * 5 + c * 11) % 128;
    return (double)(is_signed && x == 2 ? -value : value);
}

static int32_t label_of(int64_t n)
{
    return (int32_t)(n * n % 7 % CLASSES + (n == 5 ? 3 : 0));
}

static struct test_array lay_out_images(const struct variant *variant, int64_t channels)
{
    static double values[N * H * W * MOST_CHANNELS];
    const enum order order = variant->order;
    for (int64_t i = 0; i < channels * N * H * W; i++) {
        const int64_t c = i % channels, x = i / channels % W, y = i / channels / W % H;
        const int64_t n = i / channels / W / H, plane = n * channels + c;
        const int64_t at = order == NCWH || order == MATLAB_GREY   ? (plane * W + x) * H + y
                           : order == NCHW || order == FLAT_PLANES ? (plane * H + y) * W + x
                                                                   : i;
        values[at] = pixel(variant, n, y, x, c);
    }
    const int64_t dims[][6] = {
        {N, H, W, channels}, {N, channels, H, W},   {N, channels, W, H},  {N, H, W},
        {N, W, H},           {N, channels * H * W}, {N, channels * H * W}};
    struct test_array array = {"/pics", variant->type ? variant->type : "u1",
                               .traits = variant->traits, .values = values};
    memcpy(array.dims, dims[order], sizeof array.dims);
    memcpy(array.chunk, variant->chunk, sizeof array.chunk);
    return array;
}

static struct test_array lay_out_labels(const struct variant *variant)
{
    static double values[N * CLASSES];
    const enum label_form form = variant->label_form;
    memset(values, 0, sizeof values);
    for (int64_t n = 0; n < N; n++) {
        const int64_t label = label_of(n);
        if (form == ONE_HOT || form == ONE_HOT_COLUMNS)
            values[form == ONE_HOT ? n * CLASSES + label : label * N + n] = 1;
        else
            values[n] = (double)(label + (form == FROM_ONE));
    }
    static const int64_t dims[][6] = {{N}, {N, 1, 1}, {1, N}, {N, CLASSES}, {CLASSES, N}, {1, N}};
    struct test_array array = {"/kind", variant->label_type ? variant->label_type : "i8",
                               .chunk = {variant->traits & LZF ? N / 2 : 0},
                               .traits = variant->traits & (MATLAB | LZF), .values = values};
    memcpy(array.dims, dims[form], sizeof array.dims);
    return array;
}

static void write_virtual(int index, const char *file, struct test_array images)
{
    const char *const *sources = LIST("first.h5", "parts/100%.h5", "third.h5");
    for (int64_t i = 0; i < 3; i++) {
        struct test_array part = images;
        part.path = "/part";
        part.dims[0] = N / 3;
        part.values += i * (N / 3) * H * W * 3;
        put_array(test_path("%d/%s", index, sources[i]), part);
    }
    put_virtual(file, images, N / 3,
                LIST("first.h5", "parts/100%%.h5", test_path("moved/third.h5")));
}

static rondo_dataset_options write_variant(int index, int64_t channels)
{
    const struct variant *variant = &variants[index];
    rondo_dataset_options options = options_for(test_path("%d/data.h5", index));
    struct test_array images = lay_out_images(variant, channels), labels = lay_out_labels(variant);
    if (variant->placing == IN_GROUPS) {
        images.path = "/run 1/camera/frames";
        labels.path = "/run 1/notes/kind";
    }
    if (variant->placing == VIRTUAL)
        write_virtual(index, options.path, images);
    else
        put_array(variant->placing == LINKED ? test_path("%d/other.h5", index) : options.path,
                  images);
    if (variant->placing == LINKED)
        put_external_link(options.path, "/linked", "other.h5", images.path);
    if (variant->placing == LABELS_APART)
        options.labels = test_path("%d/labels.h5", index);
    put_array(options.labels ? options.labels : options.path, labels);

    double identifiers[N];
    for (int n = 0; n < N; n++)
        identifiers[n] = 100 + n;
    put_array(options.path, (struct test_array){"/ids", "i4", .dims = {N}, .values = identifiers});
    put_array(options.path, (struct test_array){"/boxes", "f4", .dims = {N, 4}});
    put_array(options.path, (struct test_array){"/calibration/dark", "f4", .dims = {H, W, 3}});
    put_soft_link(options.path, "/calibration/up", "/");

    options.layout = variant->layout;
    if (variant->label_form == FROM_ONE && !(variant->traits & MATLAB))
        options.label_base = 1;
    if (variant->order == FLAT || variant->order == FLAT_PLANES)
        memcpy(options.shape, (int64_t[]){H, W, channels}, sizeof options.shape);
    return options;
}

/* The same samples as a plain shard, of the pixel type that the variant should give. */
static rondo_dataset *open_plain(int index, int64_t channels)
{
    static float floats[N * H * W * MOST_CHANNELS];
    static uint8_t bytes[N * H * W * MOST_CHANNELS];
    int32_t labels[N];
    for (int64_t i = 0; i < channels * N * H * W; i++) {
        const int64_t n = i / channels / W / H;
        floats[i] =
            (float)pixel(&variants[index], n, i / channels / W % H, i / channels % W, i % channels);
        bytes[i] = (uint8_t)fabsf(floats[i]);
        labels[n] = label_of(n);
    }
    const bool wide = variants[index].type;
    rondo_dataset_options options = options_for(test_path("%d/plain.h5", index));
    options.layout = RONDO_LAYOUT_NHWC;
    ck_ok(test_shard_write(options.path,
                           &(struct test_shard){N, H, W, channels,
                                                wide ? RONDO_PIXEL_FLOAT : RONDO_PIXEL_UINT8,
                                                wide ? (void *)floats : bytes, labels, 0, NULL}));
    return open_with(options);
}

START_TEST(every_layout_gives_the_same_batches)
{
    const int64_t channels = variants[_i].channels ? variants[_i].channels : 3;
    locks_fail = false;
    rondo_dataset_options options = write_variant(_i, channels);
    rondo_dataset *plain = open_plain(_i, channels);
    const struct loader_options loading = SHUFFLED(.augment = RONDO_AUGMENT_FLIP, .threads = 3);
    const struct epoch expected = read_epoch(plain, loading, 1, 5);
    locks_fail = true;
    /* With everything cached, a part, and nothing. */
    for (options.cache_bytes = 1 << 22; options.cache_bytes > 0; options.cache_bytes >>= 11) {
        rondo_dataset *dataset = open_with(options);
        ck_contains(test_take_log(), "kind");
        const rondo_dataset_info *info = rondo_dataset_describe(dataset);
        ck_assert(info->height == H && info->width == W && info->classes == CLASSES);
        const struct epoch epoch = read_epoch(dataset, loading, 1, 5);
        ck_assert(epochs_equal(epoch, expected));
        epoch_free(epoch);
        rondo_dataset_close(dataset);
    }
    epoch_free(expected);
    rondo_dataset_close(plain);
}
END_TEST

START_TEST(the_stand_in_does_break_locking)
{
    locks_fail = true;
    h5_enter();
    const hid_t file =
        h5_hold(H5Fcreate(test_path("locked.h5"), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    h5_leave(RONDO_OK);
    ck_assert(file < 0 || getenv("HDF5_USE_FILE_LOCKING"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("layouts");
    TCase *tests = test_case(suite, "layouts");
    tcase_add_loop_test(tests, every_layout_gives_the_same_batches, 0, COUNT_OF(variants));
    tcase_add_test(tests, the_stand_in_does_break_locking);
    return suite;
}
