/* Times each pass of each distinct convolution of a ResNet in rondo and in oneDNN, on one thread.
 *
 *     onednn_bench MODEL HxWxC BATCH
 *
 * The two take turns, and each is credited with its best round. oneDNN is also credited with the
 * better layout for each pass, and never reorders anything. rondo packs in each call. */
#include "benchmarks/conv/onednn_conv.h"
#include "engine/context/isa.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>

/* Seconds of a whole network. */
struct totals {
    double rondo[PASS_COUNT], onednn[PASS_COUNT];
};

static bool has_pass(const struct conv_timing *timing, enum pass pass)
{
    return pass != DATA_GRADIENT || !timing->first;
}

static rondo_status take_turns(struct conv_timing *timing,
                               struct onednn_conv peers[PASS_COUNT][LAYOUT_COUNT])
{
    for (int round = 0; round < ROUNDS; round++) {
        TRY(conv_timing_round(timing));
        for (int i = 0; i < LAYOUT_COUNT * PASS_COUNT; i++) {
            const enum pass pass = i % PASS_COUNT;
            struct onednn_conv *peer = &peers[pass][i / PASS_COUNT];
            if (!has_pass(timing, pass))
                continue;
            if (round == 0)
                TRY(onednn_conv_open(peer, &timing->layer, pass, i / PASS_COUNT));
            TRY(onednn_conv_time(peer));
        }
    }
    return RONDO_OK;
}

static void print_times(double rondo, double onednn)
{
    if (rondo > 0)
        printf(" %9.2f %9.2f %6.2f", 1e3 * rondo, 1e3 * onednn, onednn / rondo);
    else
        printf(" %9s %9s %6s", "-", "-", "-");
}

static rondo_status compare(struct conv_timing *timing, void *state)
{
    struct totals *totals = state;
    struct onednn_conv peers[PASS_COUNT][LAYOUT_COUNT] = {0};
    const rondo_status status = take_turns(timing, peers);
    for (int i = 0; i < PASS_COUNT * LAYOUT_COUNT; i++)
        onednn_conv_close(&peers[i / LAYOUT_COUNT][i % LAYOUT_COUNT]);
    TRY(status);

    if (timing->first)
        puts(CONV_SHAPE_HEADING
             "  fprop_ms    oneDNN  ratio  dgrad_ms    oneDNN  ratio  wgrad_ms    oneDNN  ratio");
    conv_timing_print_shape(timing);
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        const double rondo = conv_timing_seconds(timing, pass);
        const double onednn =
            fmin(peers[pass][LAYOUT_OWN_CHOICE].seconds, peers[pass][LAYOUT_NHWC].seconds);
        print_times(rondo, onednn);
        totals->rondo[pass] += timing->count * rondo;
        totals->onednn[pass] += timing->count * onednn;
    }
    putchar('\n');
    return RONDO_OK;
}

static void print_totals(const char *model, const struct device *device,
                         const struct totals *totals)
{
    double rondo = 0, onednn = 0;
    printf("%-*s", (int)sizeof CONV_SHAPE_HEADING - 1, "# sum");
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        print_times(totals->rondo[pass], totals->onednn[pass]);
        rondo += totals->rondo[pass];
        onednn += totals->onednn[pass];
    }
    const dnnl_version_t *version = dnnl_version();
    printf("\n# %s on %s: rondo %.1f ms, oneDNN %d.%d.%d %.1f ms; rondo has %.2fx its speed\n",
           model, device->name, 1e3 * rondo, version->major, version->minor, version->patch,
           1e3 * onednn, onednn / rondo);
}

static rondo_status run(int argc, char **argv, struct device **device)
{
    if (argc != 4)
        return FAIL(RONDO_ERROR_INPUT, "usage: onednn_bench MODEL HxWxC BATCH");
    TRY(cpu_backend_open(cpu_backend_best(false), false, device));
    (*device)->threads = 1;
    omp_set_num_threads(1); /* oneDNN's */
    struct totals totals = {0};
    TRY(conv_timing_each(argv + 1, *device, compare, &totals));
    print_totals(argv[1], *device, &totals);
    return RONDO_OK;
}

int main(int argc, char **argv)
{
    return conv_timing_main(run, argc, argv);
}
