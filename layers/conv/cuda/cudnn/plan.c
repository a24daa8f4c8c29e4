#include "layers/conv/cuda/cudnn/plan.h"

enum { MAX_NOTES = 32 };

/* Sets a bit for each note. */
static rondo_status read_notes(void *engine, unsigned name, unsigned type, uint32_t *bits)
{
    unsigned notes[MAX_NOTES];
    int64_t count = 0;
    TRY(CUDNN_CALL(cudnnBackendGetAttribute, engine, name, type, MAX_NOTES, &count, notes));
    for (int64_t i = 0; i < min64(count, MAX_NOTES); i++)
        *bits |= notes[i] < MAX_NOTES ? 1U << notes[i] : 0;
    return RONDO_OK;
}

static bool notes_are_acceptable(const struct cudnn_convolution *convolution, uint32_t numerical,
                                 uint32_t behavior)
{
    /* Tensor cores would take fp32 as TF32. */
    const uint32_t inexact =
        1U << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC |
        1U << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION |
        1U << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS | 1U << CUDNN_NUMERICAL_NOTE_FFT |
        1U << CUDNN_NUMERICAL_NOTE_WINOGRAD |
        (convolution->tensor_cores ? 0 : 1U << CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    /* cuBLAS is an algorithm already. Compiling takes seconds, which only a fusion can repay. */
    const uint32_t needless =
        1U << CUDNN_BEHAVIOR_NOTE_CUBLASLT_DEPENDENCY |
        (cudnn_is_fused(convolution->steps) ? 0 : 1U << CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
    return !(numerical & inexact) && !(behavior & needless);
}

/* An engine whose notes cannot be read is not. */
static bool is_acceptable(const struct cudnn_convolution *convolution, void *config)
{
    struct cudnn_descriptors owner = {0};
    void *engine = cudnn_create(&owner, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    uint32_t numerical = 0, behavior = 0;
    const bool read =
        engine &&
        CUDNN_CALL(cudnnBackendGetAttribute, config, CUDNN_ATTR_ENGINECFG_ENGINE,
                   CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &(int64_t){0}, &engine) == RONDO_OK &&
        read_notes(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                   &numerical) == RONDO_OK &&
        read_notes(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, &behavior) ==
            RONDO_OK;
    cudnn_destroy(&owner);
    return read && notes_are_acceptable(convolution, numerical, behavior);
}

/* What one mode of the heuristics offers. */
struct offers {
    struct cudnn_descriptors heuristics, configs; /* the latter, best first */
    int64_t count;                                /* of those that cuDNN filled */
};

static rondo_status read_offers(struct offers *offers, void *heuristics, int64_t room)
{
    return CUDNN_CALL(cudnnBackendGetAttribute, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                      CUDNN_TYPE_BACKEND_DESCRIPTOR, room, &offers->count, offers->configs.list);
}

static rondo_status ask_heuristics(struct cudnn_target target, void *graph, unsigned mode,
                                   struct offers *offers)
{
    const struct cudnn_attribute attributes[] = {
        DESCRIPTOR_ATTRIBUTE(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph),
        ENUM_ATTRIBUTE(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode),
        DESCRIPTOR_ATTRIBUTE(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, target.properties),
    };
    void *heuristics =
        CUDNN_DESCRIBE(&offers->heuristics, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes);
    TRY(offers->heuristics.status);
    TRY(read_offers(offers, heuristics, 0)); /* an upper bound */
    for (int64_t i = 0; i < offers->count; i++)
        cudnn_create(&offers->configs, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    TRY(offers->configs.status);
    return offers->count > 0 ? read_offers(offers, heuristics, offers->count) : RONDO_OK;
}

/* Returns true to end the visits. A visitor may take the config, and leave NULL. */
typedef bool engine_visitor(void **config, void *context);

/* Visits each acceptable engine, best first. The fallback engines are slow, but take most shapes
 * with little workspace. */
static rondo_status visit_engines(struct cudnn_target target, const struct cudnn_plan *plan,
                                  engine_visitor *visit, void *context)
{
    static const unsigned modes[] = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
    const int mode_count = cudnn_is_fused(plan->convolution.steps) ? 1 : COUNT_OF(modes);
    bool done = false;
    for (int mode = 0; mode < mode_count && !done; mode++) {
        struct offers offers = {0};
        const rondo_status status =
            ask_heuristics(target, plan->graph.descriptor, modes[mode], &offers);
        const int64_t count = status == RONDO_OK ? min64(offers.count, offers.configs.count) : 0;
        for (int64_t i = 0; i < count && !done; i++)
            done = is_acceptable(&plan->convolution, offers.configs.list[i]) &&
                   visit(&offers.configs.list[i], context);
        cudnn_destroy(&offers.configs);
        cudnn_destroy(&offers.heuristics);
        if (status != RONDO_ERROR_UNAVAILABLE)
            TRY(status);
    }
    return RONDO_OK;
}

struct request {
    struct cudnn_target target;
    int rank;
    int64_t most_workspace_bytes;
    struct cudnn_plan *plan;
};

static bool build_with(const struct request *request, void *config)
{
    struct cudnn_plan *plan = request->plan;
    const struct cudnn_attribute attributes[] = {
        POINTER_ATTRIBUTE(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE,
                          request->target.handle),
        DESCRIPTOR_ATTRIBUTE(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, request->target.properties),
        DESCRIPTOR_ATTRIBUTE(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config),
    };
    void *descriptor =
        CUDNN_DESCRIBE(&plan->of_engine, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes);
    if (descriptor &&
        CUDNN_CALL(cudnnBackendGetAttribute, descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                   CUDNN_TYPE_INT64, 1, &(int64_t){0}, &plan->workspace_bytes) == RONDO_OK &&
        plan->workspace_bytes <= request->most_workspace_bytes)
        plan->descriptor = descriptor;
    else
        cudnn_destroy(&plan->of_engine);
    return plan->descriptor != NULL;
}

/* cuDNN may yet refuse an engine that its heuristics offered. A fused graph gets one try, since
 * each takes a compilation. */
static bool try_engine(void **config, void *context)
{
    struct request *request = context;
    if (request->rank-- > 0)
        return false;
    if (!build_with(request, *config))
        return cudnn_is_fused(request->plan->convolution.steps);
    request->plan->config = *config;
    *config = NULL;
    return true;
}

static rondo_status describe(struct cudnn_target target,
                             const struct cudnn_convolution *convolution, struct cudnn_plan *plan)
{
    *plan = (struct cudnn_plan){.convolution = *convolution};
    return cudnn_describe_graph(&plan->of_graph, target.handle, convolution, &plan->graph);
}

rondo_status cudnn_plan_build(struct cudnn_target target,
                              const struct cudnn_convolution *convolution, int rank,
                              int64_t most_workspace_bytes, struct cudnn_plan *plan)
{
    struct request request = {target, rank, most_workspace_bytes, plan};
    rondo_status status = describe(target, convolution, plan);
    if (status == RONDO_OK)
        status = visit_engines(target, plan, try_engine, &request);
    if (status == RONDO_OK && !plan->descriptor)
        status = FAIL(RONDO_ERROR_UNAVAILABLE, "cuDNN has no such engine");
    if (status != RONDO_OK)
        cudnn_plan_release(plan);
    return status;
}

static bool count_engine(void **config, void *count)
{
    ++*(int *)count;
    return false;
}

rondo_status cudnn_count_engines(struct cudnn_target target,
                                 const struct cudnn_convolution *convolution, int *count)
{
    struct cudnn_plan plan;
    *count = 0;
    rondo_status status = describe(target, convolution, &plan);
    if (status == RONDO_OK)
        status = visit_engines(target, &plan, count_engine, count);
    cudnn_plan_release(&plan);
    return status;
}

rondo_status cudnn_plan_execute(struct cudnnContext *handle, const struct cudnn_plan *plan,
                                const void *const operands[OPERAND_COUNT], void *workspace)
{
    const struct cudnn_graph *graph = &plan->graph;
    const void *pointers[OPERAND_COUNT];
    for (int i = 0; i < graph->operand_count; i++)
        pointers[i] = operands[graph->operands[i]];
    const struct cudnn_attribute attributes[] = {
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, graph->operand_count,
         graph->operands},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, graph->operand_count,
         pointers},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace},
    };
    struct cudnn_descriptors owner = {0};
    void *pack = CUDNN_DESCRIBE(&owner, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes);
    const rondo_status status =
        pack ? CUDNN_CALL(cudnnBackendExecute, handle, plan->descriptor, pack) : owner.status;
    cudnn_destroy(&owner);
    return status == RONDO_ERROR_UNAVAILABLE ? RONDO_ERROR_DEVICE : status;
}

void cudnn_plan_release(struct cudnn_plan *plan)
{
    cudnn_destroy(&plan->of_engine);
    if (plan->config)
        cudnn_library()->cudnnBackendDestroyDescriptor(plan->config);
    cudnn_destroy(&plan->of_graph);
    plan->config = plan->descriptor = plan->graph.descriptor = NULL;
}
