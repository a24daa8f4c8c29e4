/* Stream capture and graphs. As on a GPU, a graph keeps the arguments that it was captured with. */
#include "tests/sim/queue.h"
#include "tests/sim/sim.h"

#include <stdlib.h>
#include <string.h>

struct CUgraph_st {
    struct work_list nodes;
    bool spoiled;
};

struct CUgraphExec_st {
    struct work_list nodes;
};

static struct CUgraph_st *capturing;

cudaError_t capture_forbid(void)
{
    if (!capturing)
        return cudaSuccess;
    capturing->spoiled = true;
    return cudaErrorStreamCaptureUnsupported;
}

void capture_add(struct CUgraph_st *graph, struct work *work)
{
    work_append(&graph->nodes, work);
}

static struct work *clone_work(const struct work *work)
{
    struct work *clone = work_new(work->name, work->run, work->argument_bytes);
    memcpy(clone->arguments, work->arguments, work->argument_bytes);
    return clone;
}

static void free_nodes(struct work_list *nodes)
{
    while (nodes->first) {
        struct work *node = nodes->first;
        nodes->first = node->next;
        free(node);
    }
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    if (!stream)
        return cudaErrorStreamCaptureUnsupported;
    if (capturing)
        return cudaErrorIllegalState;
    capturing = stream->capture = sim_new(sizeof *capturing);
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
    if (!stream || !stream->capture)
        return cudaErrorIllegalState;
    *pGraph = stream->capture;
    capturing = stream->capture = NULL;
    if (!(*pGraph)->spoiled)
        return cudaSuccess;
    cudaGraphDestroy(*pGraph);
    *pGraph = NULL;
    return cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    if (!graph)
        return cudaErrorInvalidValue;
    free_nodes(&graph->nodes);
    free(graph);
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags)
{
    if (!graph)
        return cudaErrorInvalidValue;
    *pGraphExec = sim_new(sizeof **pGraphExec);
    for (const struct work *node = graph->nodes.first; node; node = node->next)
        work_append(&(*pGraphExec)->nodes, clone_work(node));
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
    if (!graphExec)
        return cudaErrorInvalidValue;
    if (stream && stream->capture)
        return capture_forbid();
    for (const struct work *node = graphExec->nodes.first; node; node = node->next)
        queue_submit_node(stream, clone_work(node));
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec)
{
    if (!graphExec)
        return cudaErrorInvalidValue;
    free_nodes(&graphExec->nodes);
    free(graphExec);
    return cudaSuccess;
}
