/* struct device_ops on the CUDA runtime. */
#include "core/cuda/device.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>

/* A call's text up to its arguments. */
static int name_length(const char *call)
{
    return (int)strcspn(call + 1, "(") + 1;
}

rondo_status cuda_status(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return RONDO_OK;
    cudaGetLastError(); /* or the host program would find this error after its own next launch */
    if (error == cudaErrorMemoryAllocation)
        return FAIL(RONDO_ERROR_MEMORY, "out of GPU memory in %.*s", name_length(call), call);
    return FAIL(RONDO_ERROR_DEVICE, "CUDA failed in %.*s: %s (%s)", name_length(call), call,
                cudaGetErrorString(error), cudaGetErrorName(error));
}

rondo_status cublas_status(cublasStatus_t error, const char *call)
{
    if (error == CUBLAS_STATUS_SUCCESS)
        return RONDO_OK;
    if (error == CUBLAS_STATUS_ALLOC_FAILED)
        return cuda_status(cudaErrorMemoryAllocation, call);
    return FAIL(RONDO_ERROR_DEVICE, "cuBLAS failed in %.*s: %s", name_length(call), call,
                cublasGetStatusString(error));
}

rondo_status cuda_allow_shared_bytes(const void *kernel, size_t bytes)
{
    struct cudaFuncAttributes attributes;
    TRY(CUDA_CALL(cudaFuncGetAttributes(&attributes, kernel)));
    if (bytes <= (size_t)attributes.maxDynamicSharedSizeBytes)
        return RONDO_OK;
    return CUDA_CALL(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)bytes));
}

static cudaStream_t stream_of(struct device *device, enum stream stream)
{
    return cuda_device_of(device)->streams[stream];
}

/* For calls that name no stream, and so act on the current GPU. */
static void select_gpu(struct device *device)
{
    cuda_device_of(device);
}

/* Holds some back for what NCCL, graphs and lazily loaded kernels allocate after planning. */
static rondo_status available_bytes(struct device *device, int64_t *bytes)
{
    size_t available = 0, total = 0;
    select_gpu(device);
    TRY(CUDA_CALL(cudaMemGetInfo(&available, &total)));
    const int64_t reserve = min64((int64_t)total / 16, 1 << 30);
    *bytes = max64(0, (int64_t)available - reserve);
    return RONDO_OK;
}

static rondo_status allocate(struct device *device, enum memory_kind kind, int64_t bytes,
                             void **memory)
{
    const size_t size = (size_t)max64(bytes, 1);
    *memory = NULL;
    select_gpu(device);
    const rondo_status status = kind == MEMORY_DEVICE
                                    ? CUDA_CALL(cudaMalloc(memory, size))
                                    : CUDA_CALL(cudaHostAlloc(memory, size, cudaHostAllocDefault));
    if (status != RONDO_ERROR_MEMORY)
        return status;
    if (kind == MEMORY_STAGING)
        return FAIL(RONDO_ERROR_MEMORY, "out of pinned host memory for %s",
                    format_bytes(bytes).text);
    size_t available = 0, total = 0;
    TRY(CUDA_CALL(cudaMemGetInfo(&available, &total)));
    return FAIL(RONDO_ERROR_MEMORY,
                "out of GPU memory on %s: %s is needed and %s is free; nvidia-smi shows whether "
                "other programs hold some",
                device->name, format_bytes(bytes).text, format_bytes((int64_t)available).text);
}

static void release(struct device *device, enum memory_kind kind, void *memory)
{
    if (!memory || device->stuck)
        return;
    if (kind == MEMORY_DEVICE)
        cudaFree(memory);
    else
        cudaFreeHost(memory);
}

static rondo_status copy(struct device *device, enum stream stream, void *to, const void *from,
                         int64_t bytes)
{
    return CUDA_CALL(
        cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDefault, stream_of(device, stream)));
}

static rondo_status zero(struct device *device, enum stream stream, void *memory, int64_t bytes)
{
    return CUDA_CALL(cudaMemsetAsync(memory, 0, (size_t)bytes, stream_of(device, stream)));
}

static rondo_status synchronize(struct device *device, enum stream stream)
{
    if (device->stuck)
        return FAIL(RONDO_ERROR_DEVICE,
                    "%s is stuck behind an all-reduce that NCCL could not abort", device->name);
    return CUDA_CALL(cudaStreamSynchronize(stream_of(device, stream)));
}

static rondo_status event_create(struct device *device, struct event **event)
{
    cudaEvent_t created = NULL;
    select_gpu(device);
    TRY(CUDA_CALL(cudaEventCreateWithFlags(&created, cudaEventDisableTiming)));
    *event = (struct event *)created;
    return RONDO_OK;
}

static rondo_status timing_event_create(struct device *device, struct event **timing_event)
{
    cudaEvent_t created = NULL;
    select_gpu(device);
    TRY(CUDA_CALL(cudaEventCreate(&created)));
    *timing_event = (struct event *)created;
    return RONDO_OK;
}

static rondo_status seconds_between(struct device *device, struct event *first,
                                    struct event *second, double *seconds)
{
    float milliseconds = 0;
    TRY(CUDA_CALL(cudaEventElapsedTime(&milliseconds, (cudaEvent_t)first, (cudaEvent_t)second)));
    *seconds = milliseconds / 1e3;
    return RONDO_OK;
}

static void event_destroy(struct device *device, struct event *event)
{
    if (event)
        cudaEventDestroy((cudaEvent_t)event);
}

static rondo_status event_record(struct device *device, struct event *event, enum stream stream)
{
    return CUDA_CALL(cudaEventRecord((cudaEvent_t)event, stream_of(device, stream)));
}

static rondo_status event_query(struct device *device, struct event *event, bool *done)
{
    const cudaError_t state = cudaEventQuery((cudaEvent_t)event);
    *done = state == cudaSuccess;
    return state == cudaErrorNotReady ? RONDO_OK : cuda_status(state, "cudaEventQuery");
}

static rondo_status stream_wait(struct device *device, enum stream stream, struct event *event)
{
    return CUDA_CALL(cudaStreamWaitEvent(stream_of(device, stream), (cudaEvent_t)event, 0));
}

static rondo_status order_streams(void *earlier, void *later, struct event *event)
{
    TRY(CUDA_CALL(cudaEventRecord((cudaEvent_t)event, earlier ? earlier : cudaStreamLegacy)));
    return CUDA_CALL(cudaStreamWaitEvent(later, (cudaEvent_t)event, 0));
}

static rondo_status capture_begin(struct device *device)
{
    /* Thread-local, so that the host program's other threads may go on using CUDA. */
    return CUDA_CALL(
        cudaStreamBeginCapture(cuda_compute_stream(device), cudaStreamCaptureModeThreadLocal));
}

static rondo_status capture_end(struct device *device, struct cuda_graph **cuda_graph)
{
    cudaGraph_t graph = NULL;
    cudaGraphExec_t executable = NULL;
    TRY(CUDA_CALL(cudaStreamEndCapture(cuda_compute_stream(device), &graph)));
    const rondo_status status = CUDA_CALL(cudaGraphInstantiate(&executable, graph, 0));
    cudaGraphDestroy(graph);
    *cuda_graph = (struct cuda_graph *)executable;
    return status;
}

static rondo_status replay(struct device *device, struct cuda_graph *cuda_graph)
{
    return CUDA_CALL(cudaGraphLaunch((cudaGraphExec_t)cuda_graph, cuda_compute_stream(device)));
}

static void cuda_graph_destroy(struct device *device, struct cuda_graph *cuda_graph)
{
    if (cuda_graph)
        cudaGraphExecDestroy((cudaGraphExec_t)cuda_graph);
}

static void range_begin(const char *name)
{
    nvtxRangePushA(name);
}

static void range_end(void)
{
    nvtxRangePop();
}

/* Also takes a device that is only partly open. */
static void close_device(struct device *device)
{
    struct cuda_device *gpu = cuda_device_of(device);
    if (gpu->communicator)
        gpu->close_communicator(gpu);
    if (device->stuck) /* the calls below may wait for the GPU, and a thread may still use `gpu` */
        return;
    if (gpu->cudnn)
        gpu->close_cudnn(gpu->cudnn);
    if (gpu->cublas)
        cublasDestroy(gpu->cublas);
    release(device, MEMORY_DEVICE, gpu->cublas_workspace);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        if (gpu->streams[stream])
            cudaStreamDestroy(gpu->streams[stream]);
    }
    free(gpu);
}

const struct device_ops cuda_device_ops = {
    .allocate = allocate,
    .release = release,
    .available_bytes = available_bytes,
    .copy = copy,
    .zero = zero,
    .synchronize = synchronize,
    .event_create = event_create,
    .timing_event_create = timing_event_create,
    .seconds_between = seconds_between,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_query = event_query,
    .stream_wait = stream_wait,
    .order_streams = order_streams,
    .capture_begin = capture_begin,
    .capture_end = capture_end,
    .replay = replay,
    .cuda_graph_destroy = cuda_graph_destroy,
    .range_begin = range_begin,
    .range_end = range_end,
    .close = close_device,
};
