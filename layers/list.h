/* The layers that have kernels of their own. Each back end defines one struct layer_kernels a row,
 * NAME_cpu (once for each instruction set) and NAME_cuda, and builds its table from this list. */
#ifndef LAYERS_LIST_H
#define LAYERS_LIST_H

#define FOR_EACH_LAYER(ROW) \
    ROW(activation)         \
    ROW(add)                \
    ROW(avg_pool)           \
    ROW(batch_norm)         \
    ROW(broadcast)          \
    ROW(concatenate)        \
    ROW(conv)               \
    ROW(convert)            \
    ROW(cross_entropy)      \
    ROW(dropout)            \
    ROW(elementwise_loss)   \
    ROW(flatten)            \
    ROW(group_norm)         \
    ROW(max_pool)           \
    ROW(masked_loss)        \
    ROW(normalize)          \
    ROW(pad)                \
    ROW(per_channel)        \
    ROW(rearrange)          \
    ROW(resize)             \
    ROW(segmentation_loss)

#endif
