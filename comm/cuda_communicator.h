/* A GPU's NCCL communicator, with a deadline on every call that can wait for other ranks. */
#ifndef COMM_CUDA_COMMUNICATOR_H
#define COMM_CUDA_COMMUNICATOR_H

#include "core/device.h"
#include "core/group.h"

struct communicator;

/* Collective. Making a communicator takes seconds, so the device keeps its first until it is
 * closed, and must always be given the same group. `timeout` is in seconds, here and below. */
rondo_status communicator_get(struct device *device, rondo_group *group, double timeout,
                              struct communicator **communicator);

/* Queues an all-reduce in place, of at least one value, on the communication stream. */
rondo_status communicator_all_reduce(struct communicator *self, void *data, int64_t count,
                                     enum dtype type, double timeout);

/* For each turn of a wait for queued all-reduces that began `since` then. */
rondo_status communicator_keep_waiting(struct communicator *self, double since, double timeout);

/* Reports an error in a queued all-reduce. Never waits. */
rondo_status communicator_check(struct communicator *self);

/* Ends the queued all-reduces without the other ranks; all later ones fail. If NCCL cannot do that
 * within a few seconds, the device is marked as stuck. */
void communicator_abort(struct communicator *self);

/* Aborts the device's communicator, if it has one, so that the next communicator_get makes another.
 */
void communicator_drop(struct device *device);

#endif
