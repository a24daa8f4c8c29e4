/* Writes a shard of patterns, for benchmarks/gpu-check. */
#include "tests/gpu/patterns.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 6) {
        fputs("usage: make_patterns FILE SAMPLES HEIGHT WIDTH SEED\n", stderr);
        return EXIT_FAILURE;
    }
    int64_t numbers[4];
    for (int i = 0; i < 4; i++)
        numbers[i] = strtoll(argv[2 + i], NULL, 10);
    if (patterns_write(argv[1], numbers[0], numbers[1], numbers[2], (uint64_t)numbers[3]) ==
        RONDO_OK)
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", rondo_error_message());
    return EXIT_FAILURE;
}
