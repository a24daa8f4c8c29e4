/* Files that rondo 0.1.0 wrote, which every later version must open. Never make them again: a new
 * format gets a folder of its own. They are a packed shard, and a run on it that was stopped after
 * step 6; unbroken/ has the records of the same run left alone. */
#include "data/hdf5/output/output.h"
#include "engine/checkpoint/checksum.h"
#include "tests/run/job.h"
#include "util/file.h"

#include <stdlib.h>

static struct job stored_job(void)
{
    struct job job = job_new();
    job.data = job.validation = FIXTURES "/shards";
    job.train.optimizer = RONDO_OPTIMIZER_ADAMW;
    job.train.lr = 0.01;
    job.train.ema = 0.8;
    job.train.micro_batch = 4;
    ck_ok(make_folders(job.run.folder));
    return job;
}

/* The shard must give the same fingerprint and samples, and the checkpoint the same state. */
START_TEST(a_format_1_run_goes_on)
{
    struct job job = stored_job(), unbroken = job;
    unbroken.run.folder = FIXTURES "/unbroken";
    ck_shell(&job, "cp -r '%s'/stopped/* .", FIXTURES);
    ck_ok(job_run(&job));
    job_check_log("resuming after step 6");
    job_check_same(&unbroken, &job, 1e-4);
    ck_shell(&job, "grep -aq '\"rondo_format\": *\"1\"' model.safetensors");
    rondo_preprocessing preprocessing = {""};
    ck_ok(rondo_run_preprocessing(job.run.folder, test_group(), &preprocessing));
    ck_contains(preprocessing.text, "{\"format\":1,");
}
END_TEST

/* They give the first batch the loss that they gave it then. */
START_TEST(format_1_weights_load)
{
    struct job job = stored_job();
    job.init = FIXTURES "/stopped/model.safetensors";
    job.run.stop_after = 1;
    job.train.lr = 0;
    ck_ok(job_run(&job));
    ck_shell(&job, "grep -q '\"step\":1,\"epoch\":1,\"loss\":1.3355' metrics.jsonl");
}
END_TEST

static rondo_status write_format_3(const char *path)
{
    hid_t file = H5I_INVALID_HID;
    TRY(h5_image_begin(path, &file));
    const hid_t attribute = H5Acreate2(file, "rondo_format", H5T_NATIVE_INT,
                                       h5_hold(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT);
    ck_assert(H5Awrite(attribute, H5T_NATIVE_INT, &(int){3}) >= 0 && H5Aclose(attribute) >= 0);
    struct buffer image = {0};
    ck_ok(h5_image_end(path, file, RONDO_OK, &image));
    const rondo_status status = checksum_write(path, image.data, image.capacity);
    free(image.data);
    return status;
}

START_TEST(a_newer_checkpoint_is_refused_and_not_taken_for_damaged)
{
    struct job job = job_new();
    job.run.folder = test_path("newer");
    ck_ok(make_folders(test_path("newer/checkpoints")));
    ck_ok(H5_SCOPE(write_format_3(test_path("newer/checkpoints/step-00000009.h5"))));
    ck_fails(job_run(&job), RONDO_ERROR_INPUT, "is in format 3, from a newer rondo");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("formats");
    TCase *tests = test_case(suite, "formats");
    tcase_add_test(tests, a_format_1_run_goes_on);
    tcase_add_test(tests, format_1_weights_load);
    tcase_add_test(tests, a_newer_checkpoint_is_refused_and_not_taken_for_damaged);
    return suite;
}
