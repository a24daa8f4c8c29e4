/* Running a graph's operations in turn, each on whole tensors in fp32. */
#include "core/tensor.h"
#include "tests/sim/cudnn/cudnn.h"
#include "tests/sim/memory.h"
#include "tests/sim/tf32.h"

#include <stdlib.h>

struct run {
    struct sim_graph graph;
    bool tensor_cores;
    void *pointers[MAX_TENSORS], *workspace;
    int64_t workspace_bytes;
};

static size_t tensor_bytes(const struct sim_tensor *tensor)
{
    return (size_t)tensor_elements(tensor) * (tensor->bf16 ? sizeof(uint16_t) : sizeof(float));
}

/* What an earlier operation has left in `values`, or else what is in memory. */
static float *read_tensor(const struct run *run, float **values, int index)
{
    const struct sim_tensor *tensor = &run->graph.tensors[index];
    const void *memory = run->pointers[index];
    if (values[index])
        return values[index];
    if (tensor->is_virtual)
        sim_fault("cuDNN's virtual tensor %lld is read before it is written",
                  (long long)tensor->id);
    memory_access(memory, tensor_bytes(tensor), ACCESS_READ);
    values[index] = sim_new((size_t)tensor_elements(tensor) * sizeof(float));
    for (int64_t i = 0; i < tensor_elements(tensor); i++)
        values[index][i] = tensor->bf16 ? bf16_to_float(((const uint16_t *)memory)[i])
                                        : ((const float *)memory)[i];
    return values[index];
}

static void write_tensor(const struct run *run, float **values, int index, const double *results)
{
    const struct sim_tensor *tensor = &run->graph.tensors[index];
    void *memory = run->pointers[index];
    if (!values[index])
        values[index] = sim_new((size_t)tensor_elements(tensor) * sizeof(float));
    if (memory)
        memory_access(memory, tensor_bytes(tensor), ACCESS_WRITE);
    for (int64_t i = 0; i < tensor_elements(tensor); i++) {
        const uint16_t rounded = bf16_from_float((float)results[i]);
        values[index][i] = tensor->bf16 ? bf16_to_float(rounded) : (float)results[i];
        if (memory && tensor->bf16)
            ((uint16_t *)memory)[i] = rounded;
        else if (memory)
            ((float *)memory)[i] = values[index][i];
    }
}

/* The products of one pixel of y with one tap: `at` holds the offsets of x, w and y. Nearly all of
 * the time goes here, on this file's own arrays, so it goes without sanitizers. */
__attribute__((no_sanitize("address", "undefined"), noinline)) static void
multiply_tap(const struct sim_graph *graph, const struct sim_operation *operation,
             const int64_t at[3], const float *a, const float *b, double *restrict sums)
{
    const struct sim_tensor *w = &graph->tensors[operation->w];
    const int64_t group_filters = w->n / (graph->tensors[operation->x].c / w->c);
    for (int64_t k = 0; k < w->n; k++) {
        const int64_t x_at = at[0] + k / group_filters * w->c, y_at = at[2] + k;
        const int64_t w_at = at[1] + k * w->h * w->w * w->c;
        if (operation->output == operation->y) {
            for (int64_t c = 0; c < w->c; c++)
                sums[y_at] += a[x_at + c] * b[w_at + c];
        } else if (operation->output == operation->x) {
            for (int64_t c = 0; c < w->c; c++)
                sums[x_at + c] += a[y_at] * b[w_at + c];
        } else {
            for (int64_t c = 0; c < w->c; c++)
                sums[w_at + c] += a[x_at + c] * b[y_at];
        }
    }
}

static void convolve(const struct sim_graph *graph, const struct sim_operation *operation,
                     const float *a, const float *b, double *sums)
{
    const struct sim_tensor *x = &graph->tensors[operation->x], *w = &graph->tensors[operation->w],
                            *y = &graph->tensors[operation->y];
    for (int64_t pixel = 0; pixel < y->n * y->h * y->w; pixel++) {
        const int64_t n = pixel / (y->h * y->w), p = pixel / y->w % y->h, q = pixel % y->w;
        for (int64_t tap = 0; tap < w->h * w->w; tap++) {
            const int64_t row = p * operation->stride[0] - operation->padding[0] +
                                tap / w->w * operation->dilation[0];
            const int64_t column = q * operation->stride[1] - operation->padding[1] +
                                   tap % w->w * operation->dilation[1];
            const int64_t at[] = {((n * x->h + row) * x->w + column) * x->c, tap * w->c,
                                  pixel * y->c};
            if (row >= 0 && row < x->h && column >= 0 && column < x->w)
                multiply_tap(graph, operation, at, a, b, sums);
        }
    }
    queue_time += (uint64_t)(tensor_elements(y) * w->h * w->w * w->c / 16);
}

static void run_convolution(const struct run *run, const struct sim_operation *operation,
                            float **values, double *results)
{
    const struct sim_tensor *tensors = run->graph.tensors;
    float *factors[2];
    for (int i = 0; i < 2; i++) {
        const int input = operation->inputs[i];
        factors[i] = read_tensor(run, values, input);
        for (int64_t j = 0; run->tensor_cores && j < tensor_elements(&tensors[input]); j++)
            factors[i][j] = sim_round_to_tf32(factors[i][j]);
    }
    convolve(&run->graph, operation, factors[0], factors[1], results);
    const float *old = operation->beta != 0 ? read_tensor(run, values, operation->output) : NULL;
    for (int64_t i = 0; i < tensor_elements(&tensors[operation->output]); i++)
        results[i] = operation->alpha * results[i] + (old ? operation->beta * old[i] : 0);
}

static float pointwise(const struct sim_operation *operation, float x, float b)
{
    switch (operation->mode) {
    case CUDNN_POINTWISE_ADD:
        return x + b;
    case CUDNN_POINTWISE_SUB:
        return x - b;
    case CUDNN_POINTWISE_MUL:
        return x * b;
    default:
        return x > 0 || (isnan(x) && operation->propagates_nan) ? x : 0;
    }
}

/* In NHWC, an element's channel is its offset modulo the channels. */
static void run_pointwise(const struct run *run, const struct sim_operation *operation,
                          float **values, double *results)
{
    const struct sim_tensor *tensors = run->graph.tensors;
    const int second = operation->inputs[1];
    const float *x = read_tensor(run, values, operation->inputs[0]);
    const float *b = second == NO_TENSOR ? NULL : read_tensor(run, values, second);
    for (int64_t i = 0; i < tensor_elements(&tensors[operation->output]); i++)
        results[i] = pointwise(operation, x[i], b ? b[i % tensor_elements(&tensors[second])] : 0);
}

static void run_reduction(const struct run *run, const struct sim_operation *operation,
                          float **values, double *results)
{
    const struct sim_tensor *tensor = &run->graph.tensors[operation->inputs[0]];
    const float *x = read_tensor(run, values, operation->inputs[0]);
    for (int64_t i = 0; i < tensor_elements(tensor); i++)
        results[i % tensor->c] += x[i];
}

static void run_operation(const struct run *run, const struct sim_operation *operation,
                          float **values)
{
    const int64_t count = tensor_elements(&run->graph.tensors[operation->output]);
    double *results = sim_new((size_t)count * sizeof *results);
    if (operation->kind == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        run_pointwise(run, operation, values, results);
    else if (operation->kind == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
        run_reduction(run, operation, values, results);
    else
        run_convolution(run, operation, values, results);
    write_tensor(run, values, operation->output, results);
    free(results);
}

/* The workspace is spoilt first, so that an operand that overlaps it is noticed. */
static bool run_graph(void *arguments)
{
    const struct run *run = arguments;
    float *values[MAX_TENSORS] = {0};
    if (run->workspace_bytes > 0) {
        memory_access(run->workspace, (size_t)run->workspace_bytes, ACCESS_WRITE);
        memset(run->workspace, POISON, (size_t)run->workspace_bytes);
    }
    for (int i = 0; i < run->graph.operation_count; i++)
        run_operation(run, &run->graph.operations[i], values);
    for (int i = 0; i < MAX_TENSORS; i++)
        free(values[i]);
    return true;
}

void graph_submit(cudaStream_t stream, const struct sim_graph *graph, bool tensor_cores,
                  void *const *pointers, void *workspace, int64_t workspace_bytes)
{
    struct work *work = work_new("cudnnBackendExecute", run_graph, sizeof(struct run));
    struct run *run = (struct run *)work->arguments;
    *run = (struct run){*graph, tensor_cores, {0}, workspace, workspace_bytes};
    memcpy(run->pointers, pointers, sizeof run->pointers);
    queue_submit(stream, work);
}
