/* Finding a ResNet's tensors under the names that other programs save them with. */
#ifndef ENGINE_WEIGHTS_TENSOR_NAMES_H
#define ENGINE_WEIGHTS_TENSOR_NAMES_H

#include "engine/weights/safetensors.h"

/* Sets each tensor's `alias` and `beside`, if the file holds exactly one ResNet, behind any prefix:
 * under the names of torchvision and timm, of Hugging Face's transformers, or of its children in an
 * nn.Sequential. The only linear layer beside it is its fc. */
void tensors_find_aliases(struct safetensors *file);

bool tensor_serves_only_training(const char *name);

/* The aliases of buffers with which the network normalises its input. Both are set, or neither. */
#define INPUT_MEAN "input mean"
#define INPUT_STD "input std"

#endif
