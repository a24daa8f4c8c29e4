#include "layers/conv/cuda/cudnn/descriptors.h"

#include "util/memory.h"

#include <stdlib.h>

static rondo_status append(struct cudnn_descriptors *owner, unsigned kind)
{
    TRY(GROW(&owner->list, owner->count));
    TRY(CUDNN_CALL(cudnnBackendCreateDescriptor, kind, &owner->list[owner->count]));
    owner->count++;
    return RONDO_OK;
}

void *cudnn_create(struct cudnn_descriptors *owner, unsigned kind)
{
    if (owner->status == RONDO_OK)
        owner->status = append(owner, kind);
    return owner->status == RONDO_OK ? owner->list[owner->count - 1] : NULL;
}

static rondo_status fill(void *descriptor, const struct cudnn_attribute *attributes, int count)
{
    for (const struct cudnn_attribute *each = attributes; each < attributes + count; each++) {
        if (each->count > 0)
            TRY(CUDNN_CALL(cudnnBackendSetAttribute, descriptor, each->name, each->type,
                           each->count, each->values));
    }
    return CUDNN_CALL(cudnnBackendFinalize, descriptor);
}

void *cudnn_describe(struct cudnn_descriptors *owner, unsigned kind,
                     const struct cudnn_attribute *attributes, int count)
{
    void *descriptor = cudnn_create(owner, kind);
    if (descriptor)
        owner->status = fill(descriptor, attributes, count);
    return owner->status == RONDO_OK ? descriptor : NULL;
}

void cudnn_destroy(struct cudnn_descriptors *owner)
{
    for (int i = owner->count - 1; i >= 0; i--) {
        if (owner->list[i])
            cudnn_library()->cudnnBackendDestroyDescriptor(owner->list[i]);
    }
    free(owner->list);
    *owner = (struct cudnn_descriptors){0};
}
