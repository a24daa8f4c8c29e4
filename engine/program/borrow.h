/* Running an open program on its user's memory, in place of the buffers of its inputs, its outputs
 * and their gradients. The user sets program->borrowed[buffer]; these say when that is safe. */
#ifndef ENGINE_PROGRAM_BORROW_H
#define ENGINE_PROGRAM_BORROW_H

#include "engine/program/program.h"

/* What the address of borrowed memory must be a multiple of. */
int64_t program_alignment(const struct program *program);

bool program_backward_reads(const struct program *program, int value_buffer);
bool program_backward_writes(const struct program *program, int gradient_buffer);

bool pass_uses_borrowed(const struct program *program, const struct pass *pass);

/* Puts every buffer back in the arena. */
void program_return_borrowed(struct program *program);

#endif
