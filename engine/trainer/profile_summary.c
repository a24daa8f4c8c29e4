/* A profile's tables of layers and buckets. */
#include "engine/trainer/profile.h"

static rondo_layer_time summarize_layer(const struct profile *profile,
                                        const struct operation *operation)
{
    const struct program *program = &profile->trainer->step.programs[0];
    const struct layer *layer = &operation->layer;
    const double steps = (double)profile->steps;
    const double flop = 2 * layer->multiply_adds * (double)profile->samples / steps;
    rondo_layer_time time = {.name = layer_label(layer),
                             .type = layer->type->name,
                             .kernel = layer->algorithm,
                             .forward_flop = flop,
                             .backward_flop = layer->needs_gradient[0] ? 2 * flop : flop};
    for (int i = 0; i < program->pass_count; i++) {
        if (program->passes[i].operation != operation)
            continue;
        const double seconds = profile->pass_seconds[i] / steps;
        const double bytes = (double)profile->pass_bytes[i] / steps;
        if (i < program->forward_begin) {
            time.prepare_seconds += seconds;
        } else if (i < program->backward_begin) {
            time.forward_seconds += seconds;
            time.forward_bytes += bytes;
        } else {
            time.backward_seconds += seconds;
            time.backward_bytes += bytes;
        }
    }
    return time;
}

static double seconds_from(const struct profile *profile, int first_pass)
{
    double seconds = 0;
    for (int i = first_pass; i < profile->trainer->step.programs[0].pass_count; i++)
        seconds += profile->pass_seconds[i];
    return seconds;
}

/* Of a bucket that ends at this float. Status flags are written last, and --sync-bn offers none
 * early. */
static double lead_of(const struct profile *profile, int64_t end)
{
    const struct program *program = &profile->trainer->step.programs[0];
    const double whole = seconds_from(profile, program->forward_begin);
    if (profile->trainer->options.sync_bn || end > program->parameters->status_flags || whole == 0)
        return 0;
    int finisher = program->backward_begin;
    while (finisher < program->pass_count && program->passes[finisher].gradients_ready < end)
        finisher++;
    return seconds_from(profile, finisher + 1) / whole;
}

void profile_summarize(struct profile *profile)
{
    const rondo_trainer *trainer = profile->trainer;
    const struct program *program = &trainer->step.programs[0];
    profile->layer_count = 0;
    for (int i = 0; i < program->operation_count; i++) {
        if (program->operations[i].layer.type)
            profile->layers[profile->layer_count++] =
                summarize_layer(profile, &program->operations[i]);
    }
    for (int64_t i = 0; i < profile->cuts.count; i++)
        profile->buckets[i] =
            (rondo_bucket_time){bucket_wire_bytes(&trainer->step.buckets, &profile->cuts, i),
                                lead_of(profile, bucket_end(&profile->cuts, i))};
}
