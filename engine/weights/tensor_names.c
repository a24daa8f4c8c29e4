#include "engine/weights/tensor_names.h"

#include "util/numeric.h"

#include <stdlib.h>
#include <string.h>

/* Passes over `word` if *text begins with it. */
static bool skip(const char **text, const char *word)
{
    const bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

/* The same for a small number and its dot. */
static bool skip_number(const char **text, int *number)
{
    const size_t digits = strspn(*text, "0123456789");
    if (digits < 1 || digits > 4 || (*text)[digits] != '.')
        return false;
    *number = (int)strtol(*text, NULL, 10);
    *text += digits + 1;
    return true;
}

/* Each translator gets a name without its prefix, and sets an alias if it is part of the ResNet. */
#define SET_ALIAS(tensor, ...) snprintf((tensor)->alias, sizeof(tensor)->alias, __VA_ARGS__)

static void from_torchvision(const char *name, struct stored_tensor *tensor)
{
    const char *rest = name;
    if (skip(&rest, "conv1.") || skip(&rest, "bn1.") || skip(&rest, "layer"))
        SET_ALIAS(tensor, "%s", name);
}

/* conv1, bn1, relu, maxpool, and then the four stages. */
static void from_sequential(const char *name, struct stored_tensor *tensor)
{
    int child = 0;
    if (!skip_number(&name, &child))
        return;
    if (child < 2)
        SET_ALIAS(tensor, "%s.%s", child ? "bn1" : "conv1", name);
    else if (child >= 4 && child < 8)
        SET_ALIAS(tensor, "layer%d.%s", child - 3, name);
}

static void from_transformers(const char *name, struct stored_tensor *tensor)
{
    int stage = 0, block = 0, layer = 0;
    const bool stem = skip(&name, "embedder.embedder.");
    if (!stem && !(skip(&name, "encoder.stages.") && skip_number(&name, &stage) &&
                   skip(&name, "layers.") && skip_number(&name, &block)))
        return;
    const bool shortcut = !stem && skip(&name, "shortcut.");
    if (!stem && !shortcut && !(skip(&name, "layer.") && skip_number(&name, &layer)))
        return;
    const bool norm = skip(&name, "normalization.");
    if (!norm && !skip(&name, "convolution."))
        return;
    if (stem)
        SET_ALIAS(tensor, "%s1.%s", norm ? "bn" : "conv", name);
    else if (shortcut)
        SET_ALIAS(tensor, "layer%d.%d.downsample.%d.%s", stage + 1, block, norm, name);
    else
        SET_ALIAS(tensor, "layer%d.%d.%s%d.%s", stage + 1, block, norm ? "bn" : "conv", layer + 1,
                  name);
}

static const struct naming {
    const char *landmark; /* the first block's first convolution */
    void (*translate)(const char *name, struct stored_tensor *tensor);
} namings[] = {
    {"layer1.0.conv1.weight", from_torchvision},
    {"4.0.conv1.weight", from_sequential},
    {"encoder.stages.0.layers.0.layer.0.convolution.weight", from_transformers},
};

/* The length of what comes before `ending`, if that is the last parts of the name; or else -1. */
static int prefix_before(const char *name, const char *ending)
{
    const int64_t length = (int64_t)strlen(name) - (int64_t)strlen(ending);
    const bool ends = length >= 0 && strcmp(name + length, ending) == 0;
    return ends && (length == 0 || name[length - 1] == '.') ? (int)length : -1;
}

/* AveragedModel's counter and a loss's class weights have no part in the logits. */
bool tensor_serves_only_training(const char *name)
{
    return skip(&name, "n_averaged") || skip(&name, "criterion.") || skip(&name, "loss");
}

static void find_head(struct safetensors *file)
{
    struct stored_tensor *weight = NULL, *const end = file->tensors + file->count;
    for (struct stored_tensor *tensor = file->tensors; tensor < end; tensor++) {
        if (!tensor->beside || tensor->rank != 2 || tensor_serves_only_training(tensor->name) ||
            prefix_before(tensor->name, "weight") < 0)
            continue;
        if (weight)
            return;
        weight = tensor;
    }
    if (!weight)
        return;
    const int length = prefix_before(weight->name, "weight");
    for (struct stored_tensor *tensor = file->tensors; tensor < end; tensor++) {
        if (tensor == weight || (prefix_before(tensor->name, "bias") == length &&
                                 strncmp(tensor->name, weight->name, (size_t)length) == 0))
            SET_ALIAS(tensor, "fc.%s", tensor->name + length);
    }
}

/* The buffers of a network that normalises its own input. */
static void find_normalization(struct safetensors *file)
{
    struct stored_tensor *found[2] = {NULL, NULL};
    static const char *const names[2][2] = {{"mean", "pixel_mean"}, {"std", "pixel_std"}};
    for (struct stored_tensor *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++) {
        for (int i = 0; tensor->beside && i < 2; i++) {
            if (prefix_before(tensor->name, names[i][0]) < 0 &&
                prefix_before(tensor->name, names[i][1]) < 0)
                continue;
            if (found[i])
                return;
            found[i] = tensor;
        }
    }
    for (int i = 0; found[0] && found[1] && i < 2; i++)
        SET_ALIAS(found[i], "%s", i ? INPUT_STD : INPUT_MEAN);
}

void tensors_find_aliases(struct safetensors *file)
{
    const struct naming *naming = NULL;
    const char *prefix = NULL;
    int length = 0, networks = 0;
    for (int64_t i = 0; i < file->count; i++) {
        for (int n = 0; n < COUNT_OF(namings); n++) {
            const int found = prefix_before(file->tensors[i].name, namings[n].landmark);
            if (found < 0)
                continue;
            networks++;
            naming = &namings[n];
            prefix = file->tensors[i].name;
            length = found;
        }
    }
    if (networks != 1)
        return;
    for (struct stored_tensor *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++) {
        if (strncmp(tensor->name, prefix, (size_t)length) == 0)
            naming->translate(tensor->name + length, tensor);
        tensor->beside = !tensor->alias[0];
    }
    find_head(file);
    find_normalization(file);
}
