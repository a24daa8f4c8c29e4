#include "data/loader/mixup.h"

#include "core/parallel.h"
#include "core/random.h"
#include "core/tensor.h"
#include "data/loader/staging.h"
#include "data/targets.h"
#include "util/numeric.h"

/* The logarithm of a Gamma(shape) variate, by Marsaglia and Tsang's method for shape + 1. A small
 * shape's variates would underflow. */
static double random_log_gamma(struct random *random, double shape)
{
    const double d = shape + 1 - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (;;) {
        const double x = random_normal(random), v = pow(1 + c * x, 3);
        if (v > 0 && log(1 - random_uniform(random)) < x * x / 2 + d - d * v + d * log(v))
            return log(d * v) + log(1 - random_uniform(random)) / shape;
    }
}

static double random_beta(struct random *random, double alpha)
{
    const double own = random_log_gamma(random, alpha), other = random_log_gamma(random, alpha);
    return 1 / (1 + exp(other - own));
}

static void draw_side(struct random *random, int64_t length, double fraction, int64_t *begin,
                      int64_t *end)
{
    const int64_t centre = random_below(random, length),
                  half = (int64_t)(fraction * (double)length / 2);
    *begin = max64(centre - half, 0);
    *end = min64(centre + half, length);
}

struct mix mix_draw(const rondo_train_options *options, const rondo_dataset_info *data,
                    int64_t epoch, int64_t first)
{
    struct random random =
        random_stream(options->seed, RANDOM_MIXING, (uint64_t)epoch, (uint64_t)first);
    const unsigned asked = options->augment & AUGMENT_MIXING;
    struct mix mix = {.cut = asked == AUGMENT_MIXING ? random_below(&random, 2)
                                                     : asked == RONDO_AUGMENT_CUTMIX};
    double weight = random_beta(&random, mix.cut ? options->cutmix_alpha : options->mixup_alpha);
    if (mix.cut) { /* the image's edges may trim the box, so the weight follows from what is left */
        const int64_t dims = data->spatial_dims, depth = dims == 3 ? data->depth : 1;
        const double side = dims == 1   ? 1 - weight
                            : dims == 3 ? cbrt(1 - weight)
                                        : sqrt(1 - weight);
        mix.bottom = mix.back = 1;
        if (dims != 1)
            draw_side(&random, data->height, side, &mix.top, &mix.bottom);
        draw_side(&random, data->width, side, &mix.left, &mix.right);
        if (dims == 3)
            draw_side(&random, depth, side, &mix.front, &mix.back);
        const int64_t box =
            (mix.back - mix.front) * (mix.bottom - mix.top) * (mix.right - mix.left);
        weight = 1 - (double)box / (double)(depth * data->height * data->width);
    }
    mix.weight = (float)weight;
    return mix;
}

static void swap_bytes(char *a, char *b, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        const char kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }
}

static void blend_bytes(uint8_t *a, uint8_t *b, int64_t count, float weight)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        const float own = a[i], other = b[i], moved = (1 - weight) * (other - own);
        a[i] = (uint8_t)(own + moved + 0.5F);
        b[i] = (uint8_t)(other - moved + 0.5F);
    }
}

static void blend_floats(float *a, float *b, int64_t count, float weight)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        const float own = a[i], other = b[i];
        const bool known = !isnan(own) && !isnan(other);
        a[i] = known ? weight * own + (1 - weight) * other : own;
        b[i] = known ? weight * other + (1 - weight) * own : other;
    }
}

static void swap_boxes(const rondo_dataset_info *data, const struct mix *mix, int64_t pixel_bytes,
                       char *a, char *b)
{
    for (int64_t plane = mix->front; plane < mix->back; plane++) {
        for (int64_t row = mix->top; row < mix->bottom; row++) {
            const int64_t at =
                ((plane * data->height + row) * data->width + mix->left) * pixel_bytes;
            swap_bytes(a + at, b + at, (mix->right - mix->left) * pixel_bytes);
        }
    }
}

static void mix_images(const rondo_dataset_info *data, const struct mix *mix, void *a, void *b)
{
    const struct image_shape shape = image_shape_of(data);
    if (mix->cut)
        swap_boxes(data, mix, image_pixel_bytes(shape), a, b);
    else if (shape.type == RONDO_PIXEL_UINT8)
        blend_bytes(a, b, image_values(shape), mix->weight);
    else
        blend_floats(a, b, image_values(shape), mix->weight);
}

static void mix_targets(const rondo_dataset_info *data, const struct mix *mix, int64_t bytes,
                        void *a, void *b)
{
    if (mix->cut && task_is_dense(data->task))
        swap_boxes(data, mix, bytes / (data->depth * data->height * data->width), a, b);
    else
        blend_floats(a, b, bytes / (int64_t)sizeof(float), mix->weight);
}

static void pair_jobs(const struct mix *mix, struct transform_job *jobs, int64_t a, int64_t b)
{
    jobs[b].partner = (int)a;
    jobs[a].partner = (int)b;
    jobs[a].cuts = mix->cut;
    jobs[a].cut =
        (struct rectangle){(int)mix->top, (int)mix->bottom, (int)mix->left, (int)mix->right};
    jobs[a].own_weight = mix->weight;
}

void mix_request(const rondo_train_options *options, const rondo_dataset_info *data,
                 int64_t target_bytes, int threads, const struct loader_request *request)
{
    const bool has_classes = !task_is_dense(data->task) && !task_has_rows(data->task);
    struct mixed_label *labels = (struct mixed_label *)request->labels;
    for (int64_t i = request->count - 1; has_classes && i >= 0; i--) /* they spread out */
        labels[i].first = request->labels[i];
    char *images = request->images, *targets = request->targets ? request->targets : labels;
    const int64_t sample_bytes = image_bytes(image_shape_of(data));
    for (int64_t begin = 0; begin < request->count; begin += options->micro_batch) {
        const int64_t count = min64(options->micro_batch, request->count - begin);
        const struct mix mix = mix_draw(options, data, request->epoch, request->first + begin);
        PARALLEL_FOR(threads)
        for (int64_t i = 0; i < count / 2; i++) {
            const int64_t a = begin + i, b = begin + count - 1 - i;
            if (request->staging)
                pair_jobs(&mix, staging_jobs(request->staging), a, b);
            else
                mix_images(data, &mix, images + a * sample_bytes, images + b * sample_bytes);
            if (!has_classes)
                mix_targets(data, &mix, target_bytes, targets + a * target_bytes,
                            targets + b * target_bytes);
        }
        for (int64_t i = 0; has_classes && i < count; i++) {
            labels[begin + i].second = labels[begin + count - 1 - i].first;
            labels[begin + i].weight = mix.weight;
        }
    }
}
