#include "engine/program/borrow.h"

#include "layers/custom/custom.h"

/* cuBLAS assumes the whole alignment and custom layers are promised it. The CPU's need none. */
int64_t program_alignment(const struct program *program)
{
    bool strict = program->device->kind != RONDO_DEVICE_CPU;
    for (int i = 0; i < program->operation_count; i++)
        strict |= program->operations[i].layer.type == &custom_layer;
    return strict ? TENSOR_ALIGNMENT : (int64_t)sizeof(float);
}

bool program_backward_reads(const struct program *program, int value_buffer)
{
    bool reads = false;
    for (int i = program->backward_begin; i < program->pass_count; i++) {
        const struct pass *pass = &program->passes[i];
        reads |= pass->output == value_buffer;
        for (int j = 0; j < LAYER_MAX_INPUTS; j++)
            reads |= pass->inputs[j] == value_buffer || pass->norms[j].x == value_buffer;
    }
    return reads;
}

bool program_backward_writes(const struct program *program, int gradient_buffer)
{
    bool writes = false;
    for (int i = program->backward_begin; i < program->pass_count; i++) {
        for (int j = 0; j < LAYER_MAX_INPUTS; j++)
            writes |= program->passes[i].input_gradients[j] == gradient_buffer;
    }
    return writes;
}

static bool is_borrowed(const struct program *program, int buffer)
{
    return buffer != NO_BUFFER && program->borrowed[buffer];
}

bool pass_uses_borrowed(const struct program *program, const struct pass *pass)
{
    bool uses = is_borrowed(program, pass->output) || is_borrowed(program, pass->output_gradient);
    for (int i = 0; i < LAYER_MAX_INPUTS; i++)
        uses |= is_borrowed(program, pass->inputs[i]) || is_borrowed(program, pass->norms[i].x) ||
                is_borrowed(program, pass->input_gradients[i]);
    return uses;
}

void program_return_borrowed(struct program *program)
{
    memset(program->borrowed, 0, (size_t)program->buffer_count * sizeof *program->borrowed);
}
