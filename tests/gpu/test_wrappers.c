/* What each PTX wrapper and shuffle gives every lane, exactly. CI runs this on the emulations, and
 * benchmarks/gpu-check on the instructions themselves: if both pass, they agree. */
#include "tests/gpu/hopper_wrappers.h"
#include "tests/gpu/wrapper_kernels.h"
#include "tests/support/test.h"

static struct warp_operands io;

/* Small integers, whose sums are exact in any order, in patterns without symmetry. */
static float a_at(int row, int k)
{
    return (float)((row * 16 + k) * 37 % 251 - 125);
}

static float b_at(int k, int column)
{
    return (float)((k * 8 + column) * 29 % 127 - 63);
}

static float c_at(int row, int column)
{
    return (float)(row * 8 + column);
}

static uint32_t pair(uint16_t first, uint16_t second)
{
    return first | (uint32_t)second << 16;
}

static uint32_t bf16_pair(float first, float second)
{
    return pair(bf16_from_float(first), bf16_from_float(second));
}

static void fill_lane(int lane)
{
    const int g = lane / 4, t = lane % 4;
    io.a[lane][0] = bf16_pair(a_at(g, 2 * t), a_at(g, 2 * t + 1));
    io.a[lane][1] = bf16_pair(a_at(g + 8, 2 * t), a_at(g + 8, 2 * t + 1));
    io.a[lane][2] = bf16_pair(a_at(g, 2 * t + 8), a_at(g, 2 * t + 9));
    io.a[lane][3] = bf16_pair(a_at(g + 8, 2 * t + 8), a_at(g + 8, 2 * t + 9));
    io.b[lane][0] = bf16_pair(b_at(2 * t, g), b_at(2 * t + 1, g));
    io.b[lane][1] = bf16_pair(b_at(2 * t + 8, g), b_at(2 * t + 9, g));
    for (int r = 0; r < 4; r++)
        io.sums[lane][r] = c_at(g + r / 2 * 8, 2 * t + r % 2);
    io.row_of[lane] = (uint32_t)(lane * 5 + 3) % LANES;
    for (int column = 0; column < 8; column++)
        io.rows[lane][column] = (uint16_t)(1 + lane * 8 + column);
}

static void run_wrappers(void)
{
    for (int lane = 0; lane < LANES; lane++)
        fill_lane(lane);
    struct device *gpu = NULL;
    void *operands = NULL;
    ck_ok(cuda_device_create(0, RONDO_PRECISION_BF16, NULL, &gpu));
    ck_ok(gpu->ops->allocate(gpu, MEMORY_DEVICE, sizeof io, &operands));
    ck_ok(device_copy_now(gpu, operands, &io, sizeof io));
    ck_ok(launch_wrappers(gpu, operands));
    ck_ok(device_copy_now(gpu, &io, operands, sizeof io));
    gpu->ops->release(gpu, MEMORY_DEVICE, operands);
    gpu->ops->close(gpu);
}

START_TEST(mma_multiplies_and_adds)
{
    for (int row = 0; row < 16; row++) {
        for (int column = 0; column < 8; column++) {
            float sum = c_at(row, column);
            for (int k = 0; k < 16; k++)
                sum += a_at(row, k) * b_at(k, column);
            ck_assert_float_eq(io.sums[row % 8 * 4 + column / 2][row / 8 * 2 + column % 2], sum);
        }
    }
}
END_TEST

static uint16_t matrix_at(int matrix, int row, int column)
{
    return io.rows[io.row_of[8 * matrix + row]][column];
}

START_TEST(ldmatrix_deals_out_rows_or_columns)
{
    for (int lane = 0; lane < LANES; lane++) {
        const int g = lane / 4, t = lane % 4;
        for (int m = 0; m < 4; m++) {
            ck_assert_uint_eq(io.x4[lane][m],
                              pair(matrix_at(m, g, 2 * t), matrix_at(m, g, 2 * t + 1)));
            ck_assert_uint_eq(io.x4_trans[lane][m],
                              pair(matrix_at(m, 2 * t, g), matrix_at(m, 2 * t + 1, g)));
        }
    }
}
END_TEST

START_TEST(cp_async_copies_or_zeroes_its_own_bytes)
{
    for (int group = 0; group < 2; group++) {
        for (int lane = 0; lane < LANES; lane++) {
            for (int i = 0; i < 8; i++) {
                const uint16_t brought = lane % 2 ? 0 : io.rows[lane][i];
                ck_assert_uint_eq(io.copied[group][lane][i], brought);
            }
        }
    }
}
END_TEST

START_TEST(shuffles_stay_within_their_width)
{
    for (unsigned lane = 0; lane < LANES; lane++) {
        const unsigned place = lane % SHUFFLE_WIDTH, step = SHUFFLE_DISTANCE;
        ck_assert_uint_eq(io.indexed[lane], lane - place + step);
        ck_assert_uint_eq(io.flipped[lane], lane ^ step);
        ck_assert_uint_eq(io.down[lane], place + step < SHUFFLE_WIDTH ? lane + step : lane);
        ck_assert_uint_eq(io.up[lane], place >= step ? lane - step : lane);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("wrappers");
    TCase *tests = test_case(suite, "lanes");
    tcase_add_checked_fixture(tests, run_wrappers, NULL);
    tcase_add_test(tests, mma_multiplies_and_adds);
    tcase_add_test(tests, ldmatrix_deals_out_rows_or_columns);
    tcase_add_test(tests, cp_async_copies_or_zeroes_its_own_bytes);
    tcase_add_test(tests, shuffles_stay_within_their_width);
    add_hopper_case(suite);
    return suite;
}
