/* What the engine needs from a processor. Work is queued on streams and ordered by events. The CPU
 * does each piece of work as it is queued, so one code path drives both kinds of device. */
#ifndef CORE_DEVICE_H
#define CORE_DEVICE_H

#include "core/heartbeat.h"
#include "core/tensor.h"
#include "util/status.h"

#include <rondo/context.h>

struct device;
struct event;      /* a cudaEvent_t on a GPU */
struct cuda_graph; /* captured work: a cudaGraphExec_t on a GPU */

/* Work on different streams may overlap. */
enum stream { STREAM_COMPUTE, STREAM_UPLOAD, STREAM_COMM, STREAM_COUNT };

enum memory_kind {
    MEMORY_DEVICE,
    MEMORY_STAGING, /* host memory that copies reach without blocking: pinned, on a GPU */
};

/* How a CPU multiplies in convolutions. Sums and tensors are fp32 either way. */
enum cpu_products { PRODUCTS_FP32, PRODUCTS_BF16, PRODUCTS_AMX /* bf16, on tiles */ };

struct device_ops {
    /* Aligned to TENSOR_ALIGNMENT and not cleared. Fails with RONDO_ERROR_MEMORY when there is
     * none. */
    rondo_status (*allocate)(struct device *, enum memory_kind, int64_t bytes, void **memory);
    void (*release)(struct device *, enum memory_kind, void *memory); /* accepts NULL */
    rondo_status (*available_bytes)(struct device *, int64_t *bytes);

    /* Between any two kinds of memory. */
    rondo_status (*copy)(struct device *, enum stream, void *to, const void *from, int64_t bytes);
    rondo_status (*zero)(struct device *, enum stream, void *memory, int64_t bytes);
    rondo_status (*synchronize)(struct device *, enum stream);

    /* An event that was never recorded counts as done. */
    rondo_status (*event_create)(struct device *, struct event **event);
    void (*event_destroy)(struct device *, struct event *event); /* accepts NULL */
    rondo_status (*event_record)(struct device *, struct event *event, enum stream);
    rondo_status (*event_query)(struct device *, struct event *event, bool *done);
    rondo_status (*stream_wait)(struct device *, enum stream, struct event *event);
    /* A timing event also notes the time, which can be read once it is done. */
    rondo_status (*timing_event_create)(struct device *, struct event **timing_event);
    rondo_status (*seconds_between)(struct device *, struct event *first, struct event *second,
                                    double *seconds);

    /* Orders later work on one cudaStream_t after the work now on another, which may be NULL for
     * CUDA's default stream. NULL on the CPU. */
    rondo_status (*order_streams)(void *earlier, void *later, struct event *event);

    /* Between begin and end, work for the compute stream is kept and not run. NULL on the CPU. */
    rondo_status (*capture_begin)(struct device *);
    rondo_status (*capture_end)(struct device *, struct cuda_graph **cuda_graph);
    rondo_status (*replay)(struct device *, struct cuda_graph *cuda_graph);
    void (*cuda_graph_destroy)(struct device *, struct cuda_graph *cuda_graph);

    /* Nested, named spans for a profiler. */
    void (*range_begin)(const char *name);
    void (*range_end)(void);

    void (*close)(struct device *);
};

/* A back end's code for one job, under that job's name: a layer's struct layer_kernels, the struct
 * optimizer_kernels under "optimizer", a struct collective_ops under "collective", and so on. */
struct kernel_entry {
    const char *name;
    const void *kernels;
};

/* A back end's own device struct begins with this one. */
struct device {
    const struct device_ops *ops;
    const struct kernel_entry *kernels; /* ends with a NULL name */
    rondo_device_kind kind;
    enum dtype activations; /* DTYPE_F32 or DTYPE_BF16 */
    bool tf32;              /* the factors of fp32 products may be rounded to TF32 */
    enum cpu_products products;
    int threads;
    int ordinal;          /* a GPU's number among those visible */
    void *compute_stream; /* its cudaStream_t, for the caller's kernels; NULL on the CPU */
    char name[96];
    unsigned char uuid[16]; /* tells GPUs and MIG slices apart across processes */
    bool partitioned;       /* a MIG slice, which NCCL does not support */
    char forced_kernel[32]; /* an algorithm to use wherever it applies, or "" */
    bool by_shape_alone;    /* the program being compiled times no kernel */
    bool unfused_norms;     /* no batch norm offers its readers a job */
    bool without_cudnn;     /* cuDNN is never loaded */
    int collective_blocks;  /* SMs that its persistent backward kernels leave to NCCL */
    /* A stream may never finish, as when NCCL cannot be aborted. Waiting for one then fails, and
     * memory is no longer released, since that waits for them all. */
    bool stuck;
    uint32_t disqualified;       /* a bit for each convolution algorithm that must not run */
    char warning[MESSAGE_BYTES]; /* the last about its kernels, for group_relay_warning */
    int64_t bytes_moved; /* by all the kernels queued so far, going by their operands; 0 on a CPU */
    struct heartbeat heartbeat; /* beats with each batch that it is given */
};

/* What librondo-cuda.so exports, under the name rondo_cuda_module. */
struct device_module {
    const char *version; /* must be the library's, since these interfaces are private */
    /* Opens GPU local_rank modulo those visible, and fills in all of struct device but `threads`
     * and `forced_kernel`. With no driver or no GPU it fails with RONDO_ERROR_UNAVAILABLE. */
    rondo_status (*open)(int local_rank, rondo_precision precision, struct device **device);
};

/* Makes a call within a named span for a profiler, and gives its status. */
#define IN_RANGE(device, name, call) \
    ((device)->ops->range_begin(name), device_end_range((device), (call)))

static inline rondo_status device_end_range(const struct device *device, rondo_status status)
{
    device->ops->range_end();
    return status;
}

/* NULL if the back end has nothing under that name. */
const void *device_find_kernels(const struct device *device, const char *name);

/* As ALLOCATE, in device memory. The zeros are queued on the compute stream. */
#define DEVICE_ALLOCATE(device, pointer, count) \
    device_allocate_zeroed((device), (void **)(pointer), (count) * (int64_t)sizeof **(pointer))
rondo_status device_allocate_zeroed(struct device *device, void **pointer, int64_t bytes);

/* Copies on the compute stream and waits for it: for set-up and saving, never within a step. */
rondo_status device_copy_now(struct device *device, void *to, const void *from, int64_t bytes);

/* Waits for all streams before a clean-up, keeping the message of any failure that led to it. */
void device_drain(struct device *device);

rondo_status cpu_device_open(const char *isa, const struct kernel_entry *kernels,
                             struct device **device);

/* Loads librondo-cuda.so from beside this library, and opens a GPU with it. */
rondo_status cuda_device_open(int local_rank, rondo_precision precision, struct device **device);

#endif
