/* What Hopper's wrappers and tensor maps do, exactly: the part of test_wrappers.c for sm_90a. */
#include "tests/gpu/hopper_wrappers.h"
#include "tests/gpu/hopper_kernels.h"
#include "util/numeric.h"

enum { N = 3, H = 6, W = 10, C = 72 };

static struct device *gpu;
static struct hopper_operands io, *operands;
static uint16_t tensor[N][H][W][C], *on_gpu;

/* Small whole numbers, in a pattern without symmetry. */
static uint16_t pattern(int index)
{
    return bf16_from_float((float)(index * 37 % 61 - 30));
}

static void upload(void)
{
    ck_ok(device_copy_now(gpu, operands, &io, sizeof io));
    ck_ok(device_copy_now(gpu, on_gpu, tensor, sizeof tensor));
}

static void open_gpu(void)
{
    ck_ok(cuda_device_create(0, RONDO_PRECISION_BF16, NULL, &gpu));
    ck_ok(gpu->ops->allocate(gpu, MEMORY_DEVICE, sizeof io, (void **)&operands));
    ck_ok(gpu->ops->allocate(gpu, MEMORY_DEVICE, sizeof tensor, (void **)&on_gpu));
    for (int i = 0; i < SHARED_VALUES; i++)
        io.shared[i] = pattern(i);
    for (int i = 0; i < N * H * W * C; i++)
        ((uint16_t *)tensor)[i] = (uint16_t)(1 + i);
    for (int i = 0; i < GROUP * 4; i++)
        io.a[i / 4][i % 4] = pattern(3 * i) | (uint32_t)pattern(5 * i + 1) << 16;
    for (int i = 0; i < GROUP * MOST_COLUMNS / 2; i++)
        io.sums[i % GROUP][i / GROUP] = (float)i;
    upload();
}

static void close_gpu(void)
{
    gpu->ops->release(gpu, MEMORY_DEVICE, on_gpu);
    gpu->ops->release(gpu, MEMORY_DEVICE, operands);
    gpu->ops->close(gpu);
}

static struct hopper_operands *download(void)
{
    static struct hopper_operands got;
    ck_ok(device_copy_now(gpu, &got, operands, sizeof got));
    return &got;
}

/* Bits 7 to 9 of an address flip bits 4 to 6. */
static int swizzled_index(int byte)
{
    return (byte ^ (byte >> 7 & 7) << 4) / 2;
}

/* Boxes of the tensor or, if `spread`, of its pixels with an odd row and an odd column. */
static const struct box_case {
    const char *name;
    bool im2col, stores, spread;
    int c, w, h, n, dw, dh;
    int width, rows;        /* a tiled box is `width` across */
    struct pixel_walk walk; /* of an im2col box */
} boxes[] = {
    {"past both ends", .c = 64, .w = -1, .h = -1, .n = 1, .width = 12, .rows = 12 * 8},
    {"clipped store", .stores = true, .c = 64, .w = 4, .h = 5, .n = 2, .width = 8, .rows = 16},
    {"padded taps", true, .w = 3, .h = 2, .dw = 2, .rows = 128, .walk = {{-1, -1}, {1, 1}, {W, H}}},
    {"strided, past the batch", true, .c = 64, .w = 1, .h = -1, .n = 1, .dw = 1, .dh = 2,
     .rows = 64, .walk = {{-1, -1}, {2, 2}, {W / 2, H / 2}}},
    {"wide pitches", true, .spread = true, .w = 2, .h = 1, .rows = 16,
     .walk = {{0, 0}, {1, 1}, {W / 2, H / 2}}},
    {"store with wide pitches, past the batch", true, true, true, .c = 64, .w = 2, .h = 1, .n = 2,
     .rows = 16, .walk = {{0, 0}, {1, 1}, {W / 2, H / 2}}},
};

/* The tensor's value that goes with a channel of the box's row, or NULL. */
static uint16_t *value_at(const struct box_case *box, int row, int channel)
{
    int w = box->w, h = box->h, n = box->n;
    if (box->im2col) {
        const struct pixel_walk *walk = &box->walk;
        const int across = walk->count[0], down = walk->count[1];
        const int pixel = row + (w - walk->first[0]) / walk->stride[0] +
                          across * ((h - walk->first[1]) / walk->stride[1] + down * n);
        w = walk->first[0] + pixel % across * walk->stride[0] + box->dw;
        h = walk->first[1] + pixel / across % down * walk->stride[1] + box->dh;
        n = pixel / across / down;
    } else {
        w += row % box->width;
        h += row / box->width;
    }
    w = box->spread ? 2 * w + 1 : w;
    h = box->spread ? 2 * h + 1 : h;
    const bool inside = w >= 0 && w < W && h >= 0 && h < H && n < N && box->c + channel < C;
    return inside ? &tensor[n][h][w][box->c + channel] : NULL;
}

static void move_box(const struct box_case *box)
{
    struct tma_probe probe = {.im2col = box->im2col,
                              box->stores,
                              box->c,
                              box->w,
                              box->h,
                              box->n,
                              box->dw,
                              box->dh,
                              box->rows * ROW_BYTES};
    const struct tensor_view spread = {on_gpu + (ptrdiff_t)(W + 1) * C,
                                       {C, W / 2, H / 2, N},
                                       {2L * C, 2L * W * C, 1L * H * W * C}};
    const struct tensor_view view = box->spread ? spread : dense_view(on_gpu, N, H, W, C);
    ck_ok(box->im2col ? tensor_map_im2col(view, box->walk, box->rows, &probe.map)
                      : tensor_map_tiled(view, box->width, box->rows / box->width, &probe.map));
    ck_ok(launch_tma(gpu, &probe, operands));
}

START_TEST(tma_moves_its_box_and_no_more)
{
    static uint16_t got[N][H][W][C];
    const struct box_case *box = &boxes[_i];
    move_box(box);
    for (int i = 0; i < box->rows * ROW_VALUES; i++) {
        uint16_t *global = value_at(box, i / ROW_VALUES, i % ROW_VALUES);
        uint16_t *shared = &io.shared[swizzled_index(2 * i)];
        if (!box->stores)
            *shared = global ? *global : 0;
        else if (global)
            *global = *shared;
    }
    ck_ok(device_copy_now(gpu, got, on_gpu, sizeof got));
    ck_assert_msg(memcmp(download()->shared, io.shared, sizeof io.shared) == 0, "%s", box->name);
    ck_assert_msg(memcmp(got, tensor, sizeof got) == 0, "%s", box->name);
}
END_TEST

struct layout {
    int start, leading, stride;
};

/* The last two start between multiples of 1024, and skip a halo, as hopper_halo does. */
static const struct product_case {
    struct wgmma_probe form;
    struct layout a, b;
} products[] = {
    {{256, A_K_MAJOR, K_MAJOR, 0, 0}, {32, 8192, 1024}, {8192 + 96, 8192, 1024}},
    {{128, A_K_MAJOR, MN_MAJOR, 0, 0}, {64, 8192, 1024}, {8192 + 2048, 8192, 1024}},
    {{256, A_MN_MAJOR, MN_MAJOR, 0, 0}, {4096, 8192, 1024}, {8192, 8192, 1024}},
    {{64, A_IN_REGISTERS, K_MAJOR, 0, 0}, {0}, {8192 + 32, 8192, 1024}},
    {{128, A_IN_REGISTERS, MN_MAJOR, 0, 0}, {0}, {8192 + 6144, 8192, 1024}},
    {{64, A_K_MAJOR, K_MAJOR, 0, 0}, {1280 + 256 + 32, 0, 1280}, {16384, 8192, 1024}},
    {{192, A_MN_MAJOR, MN_MAJOR, 0, 0}, {2048, 8192, 1024}, {8192 + 3 * 1280, 128, 1280}},
};

static float operand_at(struct layout at, bool k_major, int mn, int k)
{
    const int row = k_major ? mn : k, along = k_major ? k : mn;
    return bf16_to_float(
        io.shared[swizzled_index(at.start + row / 8 * at.stride + row % 8 * ROW_BYTES +
                                 along / 64 * at.leading + along % 64 * 2)]);
}

static float a_at(const struct product_case *product, int row, int k)
{
    if (product->form.a_form != A_IN_REGISTERS)
        return operand_at(product->a, product->form.a_form == A_K_MAJOR, row, k);
    const uint32_t pair = io.a[row / 16 * 32 + row % 8 * 4 + k % 8 / 2][row / 8 % 2 + k / 8 * 2];
    return bf16_to_float((uint16_t)(pair >> k % 2 * 16));
}

START_TEST(wgmma_multiplies_and_adds)
{
    const struct product_case *product = &products[_i];
    struct wgmma_probe probe = product->form;
    probe.a = WGMMA_DESCRIPTOR(product->a.start, product->a.leading, product->a.stride);
    probe.b = WGMMA_DESCRIPTOR(product->b.start, product->b.leading, product->b.stride);
    ck_ok(launch_wgmma(gpu, probe, operands));
    const struct hopper_operands *got = download();
    int wrong = 0;
    for (int i = 0; i < 64 * probe.n; i++) {
        const int row = i / probe.n, column = i % probe.n;
        const int thread = row / 16 * 32 + row % 8 * 4 + column % 8 / 2;
        const int index = column / 8 * 4 + row / 8 % 2 * 2 + column % 2;
        float sum = io.sums[thread][index];
        for (int k = 0; k < 16; k++)
            sum +=
                a_at(product, row, k) * operand_at(product->b, probe.b_major == K_MAJOR, column, k);
        wrong += got->sums[thread][index] != sum;
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(stmatrix_collects_rows)
{
    ck_ok(launch_stmatrix(gpu, operands));
    const struct hopper_operands *got = download();
    for (int i = 0; i < 32 * 8; i++) {
        const int pointing_lane = 31 - i / 8, column = i % 8;
        const uint32_t pair = io.a[pointing_lane % 8 * 4 + column / 2][pointing_lane / 8];
        ck_assert_uint_eq(got->shared[i], (uint16_t)(pair >> column % 2 * 16));
    }
}
END_TEST

START_TEST(mbarriers_pass_phases_between_warpgroups)
{
    enum { COUNT = 9 };
    ck_ok(launch_handover(gpu, COUNT, operands));
    const struct hopper_operands *got = download();
    for (int lane = 0; lane < 32; lane++)
        ck_assert_int_eq(got->shared[lane], COUNT);
}
END_TEST

void add_hopper_case(Suite *suite)
{
    int gpus = 0;
    struct cudaDeviceProp chip = {0};
    if (cudaGetDeviceCount(&gpus) == cudaSuccess)
        cudaGetDeviceProperties(&chip, 0);
    if (chip.major != 9)
        return;
    TCase *tests = test_case(suite, "hopper");
    tcase_add_checked_fixture(tests, open_gpu, close_gpu);
    tcase_add_loop_test(tests, tma_moves_its_box_and_no_more, 0, COUNT_OF(boxes));
    tcase_add_loop_test(tests, wgmma_multiplies_and_adds, 0, COUNT_OF(products));
    tcase_add_test(tests, stmatrix_collects_rows);
    tcase_add_test(tests, mbarriers_pass_phases_between_warpgroups);
}
