/* Writes out a training case for benchmarks/record/bf16_error.py. The working folder gets data.h5,
 * and the weights before and after rondo's run on the CPU. The recipe goes to standard output. */
#include "data/dataset/sampler.h"
#include "engine/trainer/trainer.h"
#include "tests/gpu/training_case.h"
#include "util/numeric.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

enum { RANKS = 2 }; /* of the tests, each of which takes one micro-batch */

static json_t *describe_step(const rondo_trainer *trainer, int64_t samples, int64_t step)
{
    const struct span batch = batch_schedule_step(&trainer->batch_schedule, step);
    const struct sampler sampler = sampler_make(
        samples, random_stream(trainer->options.seed, RANDOM_ORDER, (uint64_t)batch.epoch, 0));
    json_t *indices = json_array();
    for (int64_t i = 0; i < batch.count; i++)
        json_array_append_new(indices, json_integer(sampler_at(&sampler, batch.first + i)));
    return json_pack("{sf so}", "lr", trainer_lr(trainer, step), "samples", indices);
}

static json_t *describe(const struct training *training)
{
    const rondo_train_options *options = &training->trainer->options;
    const rondo_model_info *model = rondo_model_describe(training->model);
    const int64_t samples = rondo_dataset_describe(training->data)->samples;
    json_t *steps = json_array(), *mean = json_array(), *std = json_array();
    for (int64_t step = 1; step <= STEPS; step++)
        json_array_append_new(steps, describe_step(training->trainer, samples, step));
    for (int64_t c = 0; c < model->channels; c++) {
        json_array_append_new(mean, json_real(model->mean[c]));
        json_array_append_new(std, json_real(model->std[c]));
    }
    return json_pack("{ss sI so so sI sf sf so}", "model", model->name, "classes",
                     (json_int_t)model->classes, "mean", mean, "std", std, "micro_batch",
                     (json_int_t)options->micro_batch, "momentum", options->momentum,
                     "weight_decay", options->weight_decay, "steps", steps);
}

static rondo_status write_case(const struct training_case *subject, struct training *training)
{
    struct setup setup = setup_case(subject, "data.h5", NULL);
    setup.train.micro_batch = setup.train.batch_size / RANKS;
    TRY(training_begin(&setup, training));
    TRY(rondo_model_save(training->model, "start.safetensors"));
    TRY(take_steps(training->trainer, (double[STEPS]){0}));
    TRY(rondo_model_save(training->model, "end.safetensors"));
    json_t *recipe = describe(training);
    const int failed = json_dumpf(recipe, stdout, 0);
    json_decref(recipe);
    return failed ? FAIL(RONDO_ERROR_INPUT, "cannot print the recipe") : RONDO_OK;
}

static rondo_status run(int argc, char **argv, struct training *training)
{
    const struct training_case *const cases[] = {&patterns_case, &fashion_case};
    for (int i = 0; argc == 2 && i < COUNT_OF(cases); i++) {
        if (strcmp(argv[1], cases[i]->name) == 0)
            return write_case(cases[i], training);
    }
    return FAIL(RONDO_ERROR_INPUT, "usage: write_training_case patterns|fashion");
}

int main(int argc, char **argv)
{
    struct training training = {0};
    const rondo_status status = run(argc, argv, &training);
    if (status != RONDO_OK)
        fprintf(stderr, "%s\n", rondo_error_message());
    training_end(&training);
    return status == RONDO_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
