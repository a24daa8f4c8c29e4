/* The doctor's measurements. Each is collective, and lasts about `seconds`. */
#ifndef DIAGNOSTICS_DOCTOR_PROBES_H
#define DIAGNOSTICS_DOCTOR_PROBES_H

#include "diagnostics/allreduce_probe.h"

/* This rank's speed in a 3x3 convolution, which all ranks run at once and at one size. */
rondo_status probe_compute(const rondo_context *context, double seconds, double *gflops);

#endif
