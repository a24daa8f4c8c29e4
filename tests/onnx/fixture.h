/* What the tests of imported networks share. */
#ifndef TESTS_ONNX_FIXTURE_H
#define TESTS_ONNX_FIXTURE_H

#include "tests/deploy/fixture.h"

#include <stdlib.h>

enum { SAMPLES = 4 };

/* In fp32, on the device under test. It destroys the graph. */
rondo_network *network_of(rondo_graph *graph, bool training);

/* With an input of the file's own shape. */
rondo_graph *import_file(const char *path);

/* The first input's numbers, by a formula. Release their data with free. */
rondo_tensor inputs_for(const rondo_network *network);

/* The first output for those, to be released likewise. */
rondo_tensor infer(rondo_network *network);

/* Releases `got`. */
void check_same_output(rondo_tensor got, rondo_tensor wanted, double tolerance);

int count_layers(const rondo_graph *graph, const char *type);

#endif
