/* The input pipeline on a simulated GPU, against the host's. */
#include "tests/cli/shell.h"
#include "tests/data/pictures.h"

#include "core/tensor.h"
#include "data/dataset/state.h"
#include "data/loader/mixup.h"
#include "data/loader/staging.h"
#include "engine/program/prefetcher.h"
#include "engine/program/trial.h"

enum { BATCH = 7, SIDE = 16, ARRAYS = 30, BATCHES = 8 };
enum source { RESIDENT, RESIZED, GREY, PHOTOS, CACHED, DECODED, SOURCES };

static const char *pack_photos_as(bool decoded)
{
    write_photo_folder("photos");
    const char *from = test_path("photos"), *out = test_path("shards-%d", decoded);
    rondo_pack_options options = packing(LIST(from), out);
    options.decoded = decoded;
    options.overwrite = true;
    ck_ok(rondo_pack(&options, NULL));
    return out;
}

static rondo_dataset *open_source(enum source source)
{
    const char *path = source < PHOTOS ? test_path("arrays.h5") : pack_photos_as(source == DECODED);
    if (source < PHOTOS)
        write_numbered(path, 0, ARRAYS);
    rondo_dataset_options options = options_for(path);
    options.height = options.width = source == RESIDENT ? 0 : SIDE;
    options.channels = source == GREY ? 1 : 0;
    options.decoded_cache_bytes = source == CACHED ? 1 << 20 : 0;
    return open_with(options);
}

struct run {
    rondo_dataset *data;
    rondo_train_options train;
    int64_t requested;
    uint8_t *delivered; /* each batch's images, and then its targets */
    int64_t bytes, places[SOURCE_PLACES];
};

static bool next_request(void *user, struct loader_request *request)
{
    struct run *run = user;
    const int64_t samples = run->data->info.samples, each = ceil_div(samples, BATCH);
    const int64_t first = run->requested % each * BATCH;
    *request = (struct loader_request){
        .epoch = run->requested / each, .first = first, .count = min64(BATCH, samples - first)};
    return run->requested++ < BATCHES;
}

static rondo_status take_batches(struct run *run, struct prefetcher *prefetcher)
{
    const int64_t sizes[] = {prefetcher->sample_bytes, prefetcher->options.target_bytes};
    ck_ok(ALLOCATE(&run->delivered, (sizes[0] + sizes[1]) * BATCHES * BATCH));
    for (int i = 0; i < BATCHES; i++) {
        struct batch batch;
        TRY(prefetcher_next(prefetcher, &batch));
        const struct staging *staging = prefetcher_request(prefetcher, 0)->staging;
        for (int64_t job = 0; staging && job < batch.count; job++)
            run->places[staging_jobs(staging)[job].place]++;
        for (int input = 0; input < 2; run->bytes += batch.count * sizes[input++])
            ck_ok(device_copy_now(prefetcher->options.device, run->delivered + run->bytes,
                                  batch.inputs[input], batch.count * sizes[input]));
    }
    return RONDO_OK;
}

static rondo_status try_run(struct run *run, rondo_input_device where)
{
    static const float mean[] = {0.2F, 0.5F, 0.9F};
    struct device *device = NULL;
    ck_ok(cuda_device_open(0, RONDO_PRECISION_FP32, &device));
    device->threads = 2;
    const bool mixes = run->train.augment & AUGMENT_MIXING;
    const struct prefetcher_options options = {
        .device = device,
        .data = run->data,
        .loader = SHUFFLED(.augment = run->train.augment & ~(unsigned)AUGMENT_MIXING,
                           .seed = run->train.seed, .mean = mean,
                           .strengths = AUGMENT_STRENGTHS_OF(&run->train)),
        .batch = BATCH,
        .target_bytes = mixes ? sizeof(struct mixed_label) : sizeof(int32_t),
        .next = next_request,
        .user = run,
        .mixing = mixes ? &run->train : NULL,
        .input_device = where,
        .reproducible = run->train.reproducible};
    struct prefetcher prefetcher;
    ck_ok(prefetcher_open(&options, &prefetcher));
    const rondo_status status = take_batches(run, &prefetcher);
    device_drain(device);
    prefetcher_close(&prefetcher);
    device->ops->close(device);
    return status;
}

/* The largest difference of a byte. Afterwards, `gpu` says where its sources were. */
static int compare(struct run *gpu)
{
    struct run host = *gpu;
    ck_ok(try_run(&host, RONDO_INPUT_HOST));
    ck_ok(try_run(gpu, RONDO_INPUT_GPU));
    ck_assert_int_eq(gpu->bytes, host.bytes);
    int largest = 0;
    for (int64_t i = 0; i < host.bytes; i++)
        largest = (int)max64(largest, abs(gpu->delivered[i] - host.delivered[i]));
    free(host.delivered);
    free(gpu->delivered);
    return largest;
}

static struct run run_of(rondo_dataset *data, unsigned augment)
{
    struct run run = {.data = data, .train = RONDO_TRAIN_OPTIONS_INIT};
    run.train.augment = augment;
    run.train.micro_batch = BATCH;
    return run;
}

START_TEST(the_gpu_transforms_to_the_hosts_bytes)
{
    rondo_dataset *data = open_source(_i);
    struct random random = {(uint64_t)_i};
    const unsigned allowed = (AUGMENT_KNOWN | AUGMENT_MIXING) & ~(unsigned)RONDO_AUGMENT_ZFLIP &
                             ~(_i == RESIDENT ? (unsigned)RONDO_AUGMENT_ROT90 : 0);
    for (int round = 0; round < 6; round++) {
        const unsigned bits = round == 0 ? 0 : round == 1 ? ~0U : (unsigned)random_next(&random);
        struct run run = run_of(data, bits & allowed);
        run.train.seed = random_next(&random);
        run.train.micro_batch = BATCH - round % 2 * 3;
        run.train.hue_jitter = 0.3;
        run.train.reproducible = true;
        ck_assert_msg(compare(&run) == 0, "they differ with the bits 0x%x", run.train.augment);
        ck_assert_int_gt(run.places[_i == RESIDENT ? SOURCE_RESIDENT : SOURCE_STAGED], 0);
        ck_assert_int_eq(run.places[SOURCE_DECODED], 0);
    }
    rondo_dataset_close(data);
}
END_TEST

/* At this size the host decodes nothing reduced, so only the arithmetic differs. */
START_TEST(nvjpeg_takes_the_files_that_it_can)
{
    setenv("RONDO_SIM_NVJPEG_HARDWARE", _i ? "1" : "0", 1);
    rondo_dataset_options options = options_for(pack_photos_as(false));
    options.height = options.width = 100;
    struct run run = run_of(open_with(options), RONDO_AUGMENT_FLIP | RONDO_AUGMENT_CUTMIX);
    const int difference = compare(&run);
    ck_assert(difference >= 1 && difference <= 3);
    ck_assert_int_gt(run.places[SOURCE_DECODED], run.places[SOURCE_STAGED]);
    ck_assert_int_gt(run.places[SOURCE_STAGED], 0);
    rondo_dataset_close(run.data);
}
END_TEST

START_TEST(the_host_decodes_where_nvjpeg_is_missing_or_fails)
{
    setenv(_i ? "RONDO_SIM_NVJPEG_FAILS" : "RONDO_SIM_NVJPEG", _i ? "1" : "0", 1);
    struct run run = run_of(open_source(PHOTOS), RONDO_AUGMENT_RESIZED_CROP | RONDO_AUGMENT_MIXUP);
    ck_assert_int_eq(compare(&run), 0);
    ck_contains(test_take_log(), _i ? "from now on: nvJPEG failed" : "nvJPEG was not found");
    rondo_dataset_close(run.data);
    unsetenv(_i ? "RONDO_SIM_NVJPEG_FAILS" : "RONDO_SIM_NVJPEG");
}
END_TEST

/* A stray marker in the scan, the loss of its end, and a table that only a decoder trips over. */
static void damage_photo(const char *path, const struct shard *shard, int64_t row, int how)
{
    const struct bytes file = read_bytes(path);
    uint8_t *photo = file.data + shard->storage.offset + shard->offsets[row];
    const size_t bytes = (size_t)(shard->offsets[row + 1] - shard->offsets[row]);
    if (how == 0)
        memcpy(photo + bytes / 2, (uint8_t[]){0xff, 0xd3}, 2);
    else if (how == 1)
        memset(photo + bytes / 2, 0xff, bytes - bytes / 2);
    else
        ((uint8_t *)memmem(photo, bytes, "\xff\xda", 2))[6] = 0x33;
    write_bytes(path, file.data, file.count);
    free(file.data);
}

START_TEST(a_damaged_jpeg_is_named_by_either_side)
{
    rondo_dataset *sound = open_source(PHOTOS);
    const struct shard *shard = store_index(sound->store)->shards;
    damage_photo(shard->text[SHARD_PATH], shard, 3, _i / 2);
    rondo_dataset_options options = options_for(sound->info.path);
    options.height = options.width = SIDE;
    struct run run = run_of(open_with(options), 0);
    ck_fails(try_run(&run, _i % 2 ? RONDO_INPUT_GPU : RONDO_INPUT_HOST), RONDO_ERROR_INPUT,
             ".h5, row 3: the JPEG is");
    free(run.delivered);
    rondo_dataset_close(run.data);
    rondo_dataset_close(sound);
}
END_TEST

START_TEST(the_trial_keeps_the_faster_decoder)
{
    enum { AHEAD = PREFETCHER_AHEAD, ALL = TRIAL_BATCHES + 20 };
    static const double gpu_seconds[] = {0.5, 0.99, 2};
    struct trial trial = {0};
    bool on_gpu[ALL + AHEAD];
    double now = 100;
    int ended = 0;
    for (int batch = 0; batch < ALL + AHEAD; batch++) {
        on_gpu[batch] = trial_request(&trial);
        if (batch < AHEAD)
            continue;
        now += (on_gpu[batch - AHEAD] ? gpu_seconds[_i] : 1) + (batch == 25 ? 60 : 0);
        ended += trial_deliver(&trial, now);
    }
    ck_assert_int_eq(ended, 1);
    ck_assert_double_eq_tol(trial.seconds[1], gpu_seconds[_i], 1e-9);
    ck_assert_int_eq(on_gpu[ALL], _i == 0);
}
END_TEST

#define AUGMENTED                                                                               \
    RONDO "train --data %s --size 12 --model resnet8 --batch-size 4 --micro-batch 2 --steps 4 " \
          "--threads 1 --reproducible --augment resized-crop,flip,trivial,erase,mixup "

START_TEST(a_run_has_the_same_bits_on_every_path_and_across_a_resume)
{
    const char *shards = pack_photos_as(false);
    succeeds(shell(AUGMENTED "--input-device host --out host", shards));
    succeeds(shell(AUGMENTED "--input-device gpu --stop-after 2 --out mixed", shards));
    succeeds(shell(MPIRUN "-n 2 " AUGMENTED "--cache-decoded 1M --resume --out mixed", shards));
    succeeds(shell("cmp host/model.safetensors mixed/model.safetensors"));
    ck_contains(shell(AUGMENTED "--device cpu --input-device gpu --out cpu", shards)->err,
                "--input-device gpu needs a GPU");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("input");
    TCase *stage = test_case(suite, "stage");
    tcase_add_loop_test(stage, the_gpu_transforms_to_the_hosts_bytes, 0, SOURCES);
    tcase_add_loop_test(stage, nvjpeg_takes_the_files_that_it_can, 0, 2);
    tcase_add_loop_test(stage, the_host_decodes_where_nvjpeg_is_missing_or_fails, 0, 2);
    tcase_add_loop_test(stage, a_damaged_jpeg_is_named_by_either_side, 0, 6);
    tcase_add_loop_test(stage, the_trial_keeps_the_faster_decoder, 0, 3);
    tcase_add_test(shell_case(suite), a_run_has_the_same_bits_on_every_path_and_across_a_resume);
    return suite;
}
