#ifndef CLI_OUTPUT_PLACEMENT_H
#define CLI_OUTPUT_PLACEMENT_H

#include <rondo/context.h>

/* Notes the table of ranks, hosts, devices and threads. In a large job, neighbours that are alike
 * share a row, so that one that differs stands out. */
void print_placements(const rondo_placement *placements, int ranks);

#endif
