/* One convolution on the caller's arrays: an edge filter, forward and backward. */
#include <stdio.h>

#include <rondo/rondo.h>

enum { SIDE = 6, PIXELS = SIDE * SIDE };

static void print_row(const char *title, const float *image)
{
    printf("%-16s", title);
    for (int x = 0; x < SIDE; x++)
        printf("%3.0f", image[2 * SIDE + x] + 0.0);
    printf("\n");
}

static bool filter(rondo_network *network)
{
    const float sobel[] = {-1, 0, 1, -2, 0, 2, -1, 0, 1}; /* [out][in][height][width] */
    float image[PIXELS], edges[PIXELS], gradient[PIXELS];
    for (int i = 0; i < PIXELS; i++)
        image[i] = i % SIDE == 2 || i % SIDE == 3 ? 1 : 0;
    const rondo_tensor x = rondo_floats(image, 1, SIDE, SIDE, 1);
    const rondo_tensor y = rondo_floats(edges, 1, SIDE, SIDE, 1);
    const rondo_tensor dx = rondo_floats(gradient, 1, SIDE, SIDE, 1);

    /* For the loss sum(y^2) / 2, the output is its own gradient. */
    if (rondo_network_set(network, "edge.weight", sobel, 9) ||
        rondo_network_forward(network, &x, 1, &y, 1) ||
        rondo_network_backward(network, &y, 1, &dx, 1))
        return false;
    print_row("input", image);
    print_row("output", edges);
    print_row("input gradient", gradient);
    return true;
}

int main(void)
{
    rondo_graph *graph = NULL;
    rondo_graph_create(&graph);
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(1, 3, 1, 1);
    rondo_conv(graph, "edge", rondo_input(graph, SIDE, SIDE, 1), &conv);

    const rondo_context_options where = RONDO_CONTEXT_OPTIONS_INIT;
    rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(1);
    options.input_gradients = true;
    rondo_context *context = NULL;
    rondo_network *network = NULL;
    const bool failed = rondo_context_open(&where, NULL, &context) ||
                        rondo_network_create(context, graph, &options, &network) ||
                        !filter(network);
    if (failed)
        fprintf(stderr, "%s\n", rondo_error_message());
    rondo_network_destroy(network);
    rondo_context_close(context);
    rondo_graph_destroy(graph);
    return failed;
}
