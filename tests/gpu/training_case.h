/* Small training runs, which tests take on GPUs and on the CPU, and which
 * benchmarks/record/bf16_error.py repeats in PyTorch. */
#ifndef TESTS_GPU_TRAINING_CASE_H
#define TESTS_GPU_TRAINING_CASE_H

#include <rondo/graph.h>
#include <rondo/train.h>

/* Enough steps to run directly, to capture with both input buffers, and then to replay. */
enum { STEPS = 4 };

struct training_case {
    const char *name, *model;
    void (*build)(rondo_graph *graph); /* NULL if `model` is built in */
    rondo_status (*write_data)(const char *path);
};

/* resnet8 on made-up images of 6x6, and a network of 64 and 128 channels on Fashion-MNIST. */
extern const struct training_case patterns_case, fashion_case;

struct setup {
    const struct training_case *subject;
    const char *data; /* a file, which is written unless it exists */
    rondo_group *group;
    rondo_context_options context;
    rondo_train_options train;
};

/* With the recipe that all cases share, in fp32 on the CPU. */
struct setup setup_case(const struct training_case *subject, const char *data, rondo_group *group);

struct setup on_cpu(struct setup setup);

struct training {
    rondo_context *context;
    rondo_dataset *data;
    rondo_graph *graph;
    rondo_model *model;
    rondo_trainer *trainer;
};

/* Collective. End it also after a failure. */
rondo_status training_begin(const struct setup *setup, struct training *training);
void training_end(struct training *training);

/* Leaves each step in flight while the next is queued, as a real run does. */
rondo_status take_steps(rondo_trainer *trainer, double losses[STEPS]);

#endif
