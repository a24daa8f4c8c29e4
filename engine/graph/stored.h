/* A graph as JSON text, which weights files store. docs/reference/formats.md describes it. */
#ifndef ENGINE_GRAPH_STORED_H
#define ENGINE_GRAPH_STORED_H

#include "engine/graph/graph.h"

#define GRAPH_KEY "graph" /* in a weights file's metadata */

/* Points *text at a new string, to be released with free. A graph that was made for a device gives
 * the text of the one that it was made from. */
rondo_status graph_to_text(const rondo_graph *graph, char **text);

/* Trusts nothing in `text`, and names `path` in messages. Unless `head_channels` is 0, a last layer
 * that is linear or a convolution gets so many. Destroy the graph also after a failure. */
rondo_status graph_from_text(const char *text, const char *path, int64_t head_channels,
                             rondo_graph **graph);

#endif
