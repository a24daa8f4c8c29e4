/* What tensor cores make of an fp32 factor. */
#ifndef TESTS_SIM_TF32_H
#define TESTS_SIM_TF32_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* To 10 bits of fraction, with ties away from zero, as cvt.rna.tf32.f32 rounds. */
static inline float sim_round_to_tf32(float value)
{
    const uint32_t last_place = 1U << 13;
    uint32_t bits = 0;
    if (!isfinite(value))
        return value;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits + last_place / 2) & ~(last_place - 1);
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
