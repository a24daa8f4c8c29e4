/* The order of an epoch, who reads what, statistics and the hold-out. */
#include "tests/data/fixtures.h"

#include "core/group.h"
#include "data/dataset/sampler.h"

START_TEST(order_is_a_permutation)
{
    static const int64_t counts[] = {1, 2, 3, 255, 256, 257, 1025, 70001};
    const int64_t count = counts[_i];
    const struct sampler sampler = sampler_make(count, random_stream(7, RANDOM_ORDER, 0, 0));
    bool *seen = NULL;
    ck_ok(ALLOCATE(&seen, count));
    int64_t distinct = 0;
    for (int64_t place = 0; place < count; place++) {
        const int64_t sample = sampler_at(&sampler, place);
        distinct += sample >= 0 && sample < count && !seen[sample];
        seen[sample % count] = true;
    }
    ck_assert_int_eq(distinct, count);
    free(seen);
}
END_TEST

static double chi_square(const int64_t *counts, int cells, double expected)
{
    double sum = 0;
    for (int i = 0; i < cells; i++)
        sum += ((double)counts[i] - expected) * ((double)counts[i] - expected) / expected;
    return sum;
}

/* The bounds lie over four standard deviations above the means of 23 and 99. */
START_TEST(order_is_well_mixed)
{
    int64_t orders[24] = {0}, neighbours[100] = {0};
    for (uint64_t epoch = 0; epoch < 2400; epoch++) {
        const struct sampler sampler = sampler_make(4, random_stream(0, RANDOM_ORDER, epoch, 0));
        const int64_t a = sampler_at(&sampler, 0), b = sampler_at(&sampler, 1);
        orders[a * 6 + (b - (b > a)) * 2 + (sampler_at(&sampler, 2) > sampler_at(&sampler, 3))]++;
    }
    ck_assert_double_lt(chi_square(orders, 24, 100), 55);

    /* Data sorted by class: one sample's tenth of it says nothing about the next one's. */
    const struct sampler sampler = sampler_make(50000, random_stream(1, RANDOM_ORDER, 0, 0));
    for (int64_t place = 0; place < 50000; place += 2)
        neighbours[sampler_at(&sampler, place) / 5000 * 10 +
                   sampler_at(&sampler, place + 1) / 5000]++;
    ck_assert_double_lt(chi_square(neighbours, 100, 250), 160);
}
END_TEST

static const char *write_uneven(const char *name)
{
    write_numbered(test_path("%s/a.h5", name), 0, 100);
    write_numbered(test_path("%s/b.HDF5", name), 100, 37);
    write_numbered(test_path("%s/c-empty.h5", name), 0, 0);
    write_numbered(test_path("%s/d.h5", name), 137, 1);
    write_numbered(test_path("%s/.hidden.h5", name), 500, 2);
    write_numbered(test_path("%s/a.h5.bak", name), 500, 2);
    write_text(test_path("%s/README.txt", name), "not a shard");
    return test_path("%s", name);
}

START_TEST(shards_are_read_in_name_order)
{
    rondo_dataset *dataset = open_data(write_uneven("in order"));
    if (is_writer())
        ck_contains(test_take_log(), "a.h5.bak");
    const rondo_dataset_info *info = rondo_dataset_describe(dataset);
    ck_assert(info->files == 4 && info->classes == 10 && !info->class_names);
    ck_assert(info->class_counts[7] == 14 && info->class_counts[8] == 13);
    expect_numbered(dataset, 138);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(ranks_together_see_each_sample_once)
{
    enum { SAMPLES = 138, BATCH = 16 };
    rondo_dataset *dataset = open_data(write_uneven("shared out"));
    struct loader *loader = NULL;
    ck_ok(loader_open(dataset, &SHUFFLED(.threads = 2, .depth = 1), &loader));
    const int rank = rondo_group_rank(test_group()), ranks = rondo_group_size(test_group());
    double seen[SAMPLES] = {0};
    for (int64_t first = 0; first < SAMPLES; first += BATCH) {
        uint8_t images[BATCH][IMAGE_VALUES];
        int32_t labels[BATCH];
        const int64_t batch = min64(BATCH, SAMPLES - first),
                      begin = share_begin(batch, ranks, rank);
        const int64_t count = share_begin(batch, ranks, rank + 1) - begin;
        loader_submit(loader,
                      (struct loader_request){3, first + begin, count, images, labels, NULL, NULL});
        ck_ok(loader_wait(loader));
        for (int64_t i = 0; i < count; i++) {
            ck_assert_int_eq(labels[i], image_number(images[i]) % 10);
            seen[image_number(images[i])]++;
        }
    }
    ck_ok(group_all_reduce(test_group(), seen, SAMPLES));
    for (int i = 0; i < SAMPLES; i++)
        ck_assert_double_eq(seen[i], 1);
    loader_close(loader);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(batches_depend_on_seed_and_epoch_alone)
{
    rondo_dataset *dataset = open_data(write_uneven("seeded"));
    const unsigned all =
        RONDO_AUGMENT_CROP | RONDO_AUGMENT_FLIP | RONDO_AUGMENT_RESIZED_CROP | RONDO_AUGMENT_ERASE;
    const struct epoch epochs[] = {
        read_epoch(dataset, SHUFFLED(.augment = all, .threads = 1), 1, 138),
        read_epoch(dataset, SHUFFLED(.augment = all, .threads = 4), 1, 7),
        read_epoch(dataset, SHUFFLED(.augment = all), 2, 16),
        read_epoch(dataset, SHUFFLED(.augment = all, .seed = 1), 1, 16),
    };
    ck_assert(epochs_equal(epochs[0], epochs[1]));
    for (int i = 2; i < 4; i++)
        ck_assert(memcmp(epochs[0].labels, epochs[i].labels, 138 * sizeof(int32_t)) != 0);
    for (int i = 0; i < 4; i++)
        epoch_free(epochs[i]);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(odd_requests_are_answered)
{
    rondo_dataset *dataset = NULL;
    ck_ok(rondo_dataset_synthetic(1000000000000, 3, 3, 1, 7, &dataset));
    struct loader *loader = NULL;
    ck_fails(loader_open(dataset, &SHUFFLED(.augment = 1 << 20), &loader), RONDO_ERROR_INPUT,
             "bits");
    ck_ok(loader_open(dataset, &SHUFFLED(.threads = 2, .depth = 2), &loader));
    uint8_t images[3][9];
    int32_t labels[3] = {-1, -1, -1};
    for (int i = 0; i < 50; i++) {
        loader_submit(loader, (struct loader_request){0});
        ck_ok(loader_wait(loader));
    }
    loader_submit(loader, (struct loader_request){0, 999999999999, 2, images, labels, NULL, NULL});
    loader_submit(loader, (struct loader_request){0, 999999999998, 2, images, labels, NULL, NULL});
    ck_fails(loader_wait(loader), RONDO_ERROR_INPUT, "which has 1000000000000");
    ck_ok(loader_wait(loader));
    ck_assert(labels[1] >= 0 && labels[1] < 7 && memcmp(images[0], images[1], 9) != 0);
    loader_submit(loader, (struct loader_request){0, 0, 3, images, labels, NULL, NULL});
    loader_close(loader);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(statistics_are_right_and_the_same_on_any_ranks)
{
    enum { SAMPLES = 5000 };
    static float images[SAMPLES][3];
    static const int32_t labels[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        images[i][0] = 1e6F + (float)(i % 2); /* squares of these would cancel */
        images[i][1] = 0.1F;
        images[i][2] = (float)i; /* a sample from the start alone would miss most of this */
    }
    const char *path = test_path("statistics.h5");
    if (is_writer())
        ck_ok(test_shard_write(path, &(struct test_shard){SAMPLES, 1, 1, 3, RONDO_PIXEL_FLOAT,
                                                          images, labels, 0, NULL}));
    const rondo_dataset_options options = options_for(path);
    rondo_dataset *together = open_with(options), *alone = NULL;
    ck_ok(rondo_dataset_open(&options, NULL, &alone));
    float mean[2][3], std[2][3];
    ck_ok(rondo_dataset_measure(together, mean[0], std[0]));
    ck_ok(rondo_dataset_measure(alone, mean[1], std[1]));
    ck_assert_mem_eq(mean[0], mean[1], sizeof mean[0]);
    ck_assert_mem_eq(std[0], std[1], sizeof std[0]);
    ck_assert_float_eq_tol(mean[0][0], 1000000.5F, 0.1F);
    ck_assert_float_eq_tol(std[0][0], 0.5F, 0.01F);
    ck_assert(mean[0][1] == 0.1F && std[0][1] == 1);
    ck_assert_float_eq_tol(mean[0][2], 2499.5F, 1);
    ck_assert_float_eq_tol(std[0][2], 1443.4F, 1);
    rondo_dataset_close(together);
    rondo_dataset_close(alone);
}
END_TEST

START_TEST(uint8_statistics_are_scaled)
{
    rondo_dataset *dataset = NULL;
    ck_ok(rondo_dataset_synthetic(500, 8, 8, 1, 2, &dataset));
    float mean = 0, std = 0;
    ck_ok(rondo_dataset_measure(dataset, &mean, &std));
    ck_assert_float_eq_tol(mean, 0.5F, 0.01F);
    ck_assert_float_eq_tol(std, 0.29F, 0.01F);
    rondo_dataset_close(dataset);
}
END_TEST

/* Sets held[number] for each sample that is held out, and checks that the rest stay. */
static void hold_out(const char *path, uint64_t seed, bool held[138])
{
    rondo_dataset *dataset = open_data(path), *part = NULL;
    ck_fails(rondo_dataset_split(dataset, 0.001, seed, &part), RONDO_ERROR_INPUT, "--val-split");
    ck_fails(rondo_dataset_split(dataset, NAN, seed, &part), RONDO_ERROR_INPUT, "--val-split");
    ck_ok(rondo_dataset_split(dataset, 0.25, seed, &part));
    const struct epoch kept = read_epoch(dataset, SHUFFLED(.threads = 2), 0, 16);
    rondo_dataset_close(dataset);
    const struct epoch out = read_in_order(part);
    ck_assert(out.samples == 35 && kept.samples == 103);
    int64_t zeros = 0, seen = 0;
    for (int64_t i = 0; i < out.samples; i++) {
        held[image_number(out.images + i * IMAGE_VALUES)] = true;
        zeros += out.labels[i] == 0;
    }
    ck_assert_int_eq(rondo_dataset_describe(part)->class_counts[0], zeros);
    for (int64_t i = 0; i < kept.samples; i++)
        ck_assert(!held[image_number(kept.images + i * IMAGE_VALUES)]);
    for (int i = 0; i < 138; i++)
        seen += held[i];
    ck_assert_int_eq(seen, 35);
    epoch_free(kept);
    epoch_free(out);
    rondo_dataset_close(part);
}

START_TEST(the_hold_out_is_apart_and_seeded)
{
    const char *path = write_uneven("split");
    bool held[3][138] = {0};
    for (int i = 0; i < 3; i++)
        hold_out(path, (uint64_t)i / 2, held[i]);
    ck_assert_mem_eq(held[0], held[1], sizeof held[0]);
    ck_assert_mem_ne(held[0], held[2], sizeof held[0]);
}
END_TEST

START_TEST(timing_cycles_through_the_data)
{
    const char *path = test_path("timed.h5");
    write_numbered(path, 0, 20);
    rondo_dataset *dataset = open_data(path);
    rondo_draw_options options = RONDO_DRAW_OPTIONS_INIT;
    options.samples = 75;
    options.batch_size = 8;
    double seconds = 0;
    ck_ok(rondo_dataset_time_loader(dataset, &options, &seconds));
    ck_assert_double_gt(seconds, 0);
    cut_file(path, 20 * IMAGE_VALUES - 1); /* so it does read */
    ck_fails(rondo_dataset_time_loader(dataset, &options, &seconds), RONDO_ERROR_INPUT, "cut off");
    rondo_dataset_close(dataset);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("loader");
    TCase *tests = test_case(suite, "loader");
    tcase_add_loop_test(tests, order_is_a_permutation, 0, 8);
    tcase_add_test(tests, order_is_well_mixed);
    tcase_add_test(tests, shards_are_read_in_name_order);
    tcase_add_test(tests, ranks_together_see_each_sample_once);
    tcase_add_test(tests, batches_depend_on_seed_and_epoch_alone);
    tcase_add_test(tests, odd_requests_are_answered);
    tcase_add_test(tests, statistics_are_right_and_the_same_on_any_ranks);
    tcase_add_test(tests, uint8_statistics_are_scaled);
    tcase_add_test(tests, the_hold_out_is_apart_and_seeded);
    tcase_add_test(tests, timing_cycles_through_the_data);
    return suite;
}
