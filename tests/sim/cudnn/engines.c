/* Engines, the heuristics that offer them, and running their plans. */
#include "tests/sim/cudnn/cudnn.h"

#define NUMERICAL(name) (1U << CUDNN_NUMERICAL_NOTE_##name)
#define BEHAVIOR(name) (1U << CUDNN_BEHAVIOR_NOTE_##name)

/* Those that rondo must pass over come first. */
static const struct sim_engine engines[] = {
    {CUDNN_HEUR_MODE_A, NUMERICAL(NONDETERMINISTIC), 0, 0},
    {CUDNN_HEUR_MODE_A, NUMERICAL(REDUCED_PRECISION_REDUCTION), 0, 0},
    {CUDNN_HEUR_MODE_A, NUMERICAL(DOWN_CONVERT_INPUTS), 0, 0},
    {CUDNN_HEUR_MODE_A, NUMERICAL(WINOGRAD), 0, 0},
    {CUDNN_HEUR_MODE_A, NUMERICAL(FFT), 0, 0},
    {CUDNN_HEUR_MODE_A, 0, BEHAVIOR(CUBLASLT_DEPENDENCY), 0},
    {CUDNN_HEUR_MODE_A, NUMERICAL(TENSOR_CORE), BEHAVIOR(RUNTIME_COMPILATION), 500},
    {CUDNN_HEUR_MODE_A, NUMERICAL(TENSOR_CORE), 0, 131},
    {CUDNN_HEUR_MODE_FALLBACK, 0, 0, 0},
};

/* As in the real library, only compiled engines fuse. */
static bool supports(const struct sim_engine *engine, const struct sim_graph *graph)
{
    if (engine->numerical & NUMERICAL(TENSOR_CORE) && sim_capability() < 80)
        return false;
    if (graph->operation_count == 1)
        return sim_setting("CUDNN_PLAIN", 1) != 0;
    return engine->behavior & BEHAVIOR(RUNTIME_COMPILATION);
}

/* Without room it gives a count that includes engines that do not support the graph. */
static int64_t offer(const struct sim_descriptor *heuristics, int64_t room,
                     struct sim_descriptor **configs)
{
    const unsigned mode = attribute_of(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE)->enumerator;
    int64_t count = 0;
    for (const struct sim_engine *each = engines; each < engines + COUNT_OF(engines); each++) {
        if (each->mode != mode ||
            (room > 0 && (count == room || !supports(each, &heuristics->graph))))
            continue;
        if (room > 0) {
            configs[count]->graph = heuristics->graph;
            configs[count]->engine = each;
            configs[count]->finalized = true;
        }
        count++;
    }
    return count;
}

static int64_t list_notes(uint32_t bits, int64_t room, unsigned *notes)
{
    int64_t count = 0;
    for (unsigned note = 0; bits >> note && count < room; note++) {
        if (bits >> note & 1)
            notes[count++] = note;
    }
    return count;
}

unsigned cudnnBackendGetAttribute(void *descriptor, unsigned name, unsigned type, int64_t room,
                                  int64_t *count, void *values)
{
    const struct sim_descriptor *source = descriptor;
#define ASKS(owner, attribute, of_type)                                         \
    (source->finalized && source->kind == CUDNN_BACKEND_##owner##_DESCRIPTOR && \
     name == CUDNN_ATTR_##owner##_##attribute && type == CUDNN_TYPE_##of_type)
    *count = 1;
    if (ASKS(ENGINEHEUR, RESULTS, BACKEND_DESCRIPTOR)) {
        *count = offer(source, room, values);
    } else if (ASKS(ENGINECFG, ENGINE, BACKEND_DESCRIPTOR) && room == 1) {
        struct sim_descriptor *engine = *(struct sim_descriptor **)values;
        engine->engine = source->engine;
        engine->finalized = true;
    } else if (ASKS(ENGINE, NUMERICAL_NOTE, NUMERICAL_NOTE)) {
        *count = list_notes(source->engine->numerical, room, values);
    } else if (ASKS(ENGINE, BEHAVIOR_NOTE, BEHAVIOR_NOTE)) {
        *count = list_notes(source->engine->behavior, room, values);
    } else if (ASKS(EXECUTION_PLAN, WORKSPACE_SIZE, INT64) && room == 1) {
        *(int64_t *)values = source->engine->workspace_bytes;
    } else {
        return CUDNN_STATUS_BAD_PARAM;
    }
    return CUDNN_STATUS_SUCCESS;
}

/* NULL if the pack has none that is aligned as the tensor's descriptor promised. */
static void *pointer_for(const struct sim_descriptor *pack, const struct sim_tensor *tensor)
{
    const struct sim_attribute *ids = attribute_of(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    void *const *pointers = attribute_of(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)->pointers;
    for (int64_t i = 0; i < ids->count; i++) {
        if (ids->integers[i] == tensor->id && (uintptr_t)pointers[i] % tensor->alignment == 0)
            return pointers[i];
    }
    return NULL;
}

static void refuse_unfit_engine(const struct sim_descriptor *plan)
{
    const struct sim_engine *engine = plan->engine;
    const bool fused = plan->graph.operation_count > 1;
    if (engine->numerical & ~NUMERICAL(TENSOR_CORE) ||
        engine->behavior != (fused ? BEHAVIOR(RUNTIME_COMPILATION) : 0))
        sim_fault("a cuDNN engine runs in spite of its notes: numerical %#x, behavior %#x",
                  engine->numerical, engine->behavior);
}

unsigned cudnnBackendExecute(struct cudnnContext *handle, void *plan, void *variant_pack)
{
    const struct sim_descriptor *built = plan, *pack = variant_pack;
    if (!handle || !built->finalized || !pack->finalized)
        return CUDNN_STATUS_BAD_PARAM;
    refuse_unfit_engine(built);
    void *pointers[MAX_TENSORS] = {0};
    for (int i = 0; i < built->graph.tensor_count; i++) {
        pointers[i] = pointer_for(pack, &built->graph.tensors[i]);
        if ((pointers[i] == NULL) != built->graph.tensors[i].is_virtual)
            return CUDNN_STATUS_BAD_PARAM;
    }
    graph_submit(handle->stream, &built->graph, built->engine->numerical & NUMERICAL(TENSOR_CORE),
                 pointers, attribute_of(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE)->pointers[0],
                 built->engine->workspace_bytes);
    return CUDNN_STATUS_SUCCESS;
}
