#include "data/loader/mixup.h"

#include "core/parallel.h"
#include "core/random.h"
#include "core/tensor.h"
#include "data/image/image.h"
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
        draw_side(&random, data->height, sqrt(1 - weight), &mix.top, &mix.bottom);
        draw_side(&random, data->width, sqrt(1 - weight), &mix.left, &mix.right);
        weight = 1 - (double)((mix.bottom - mix.top) * (mix.right - mix.left)) /
                         (double)(data->height * data->width);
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
        a[i] = weight * own + (1 - weight) * other;
        b[i] = weight * other + (1 - weight) * own;
    }
}

static void mix_pair(struct image_shape shape, const struct mix *mix, void *a, void *b)
{
    const int64_t values = image_values(shape), pixel = image_pixel_bytes(shape);
    if (mix->cut) {
        for (int64_t row = mix->top; row < mix->bottom; row++) {
            const int64_t at = (row * shape.width + mix->left) * pixel;
            swap_bytes((char *)a + at, (char *)b + at, (mix->right - mix->left) * pixel);
        }
    } else if (shape.type == RONDO_PIXEL_UINT8) {
        blend_bytes(a, b, values, mix->weight);
    } else {
        blend_floats(a, b, values, mix->weight);
    }
}

void mix_request(const rondo_train_options *options, const rondo_dataset_info *data, int threads,
                 const struct loader_request *request)
{
    struct mixed_label *labels = (struct mixed_label *)request->labels;
    for (int64_t i = request->count - 1; i >= 0; i--) /* from the end, since they spread out */
        labels[i].first = request->labels[i];
    const int64_t sample_bytes = image_bytes(image_shape_of(data));
    for (int64_t begin = 0; begin < request->count; begin += options->micro_batch) {
        const int64_t count = min64(options->micro_batch, request->count - begin);
        const struct mix mix = mix_draw(options, data, request->epoch, request->first + begin);
        char *images = (char *)request->images + begin * sample_bytes;
        PARALLEL_FOR(threads)
        for (int64_t i = 0; i < count / 2; i++)
            mix_pair(image_shape_of(data), &mix, images + i * sample_bytes,
                     images + (count - 1 - i) * sample_bytes);
        for (int64_t i = 0; i < count; i++) {
            labels[begin + i].second = labels[begin + count - 1 - i].first;
            labels[begin + i].weight = mix.weight;
        }
    }
}
