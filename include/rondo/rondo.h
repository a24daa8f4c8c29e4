/* rondo: data-parallel training in C. This header brings in the whole API except rondo/mpi.h. */
#ifndef RONDO_RONDO_H
#define RONDO_RONDO_H

#include <rondo/base.h>
#include <rondo/context.h>
#include <rondo/data.h>
#include <rondo/doctor.h>
#include <rondo/graph.h>
#include <rondo/layer.h>
#include <rondo/loader.h>
#include <rondo/measure.h>
#include <rondo/model.h>
#include <rondo/network.h>
#include <rondo/onnx.h>
#include <rondo/options.h>
#include <rondo/predict.h>
#include <rondo/report.h>
#include <rondo/tensor.h>
#include <rondo/train.h>

#endif
