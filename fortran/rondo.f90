! rondo for Fortran: all that a program needs. docs/how-to/fortran.md is the guide.
module rondo
    use rondo_base, only: rondo_version => version, rondo_set_log_unit
    use rondo_c, only: &
        RONDO_OK, RONDO_ERROR_INPUT, RONDO_ERROR_MEMORY, RONDO_ERROR_UNAVAILABLE, RONDO_ERROR_IO, &
        RONDO_ERROR_DEVICE, RONDO_ERROR_COMM, RONDO_ERROR_DIVERGED, &
        RONDO_DEVICE_AUTO, RONDO_DEVICE_CPU, RONDO_DEVICE_CUDA, &
        RONDO_PRECISION_AUTO, RONDO_PRECISION_FP32, RONDO_PRECISION_BF16, RONDO_PRECISION_TF32, &
        RONDO_RESIZE_NEAREST, RONDO_RESIZE_LINEAR, &
        RONDO_PAD_ZEROS, RONDO_PAD_REFLECT, RONDO_PAD_CIRCULAR, &
        RONDO_OPTIMIZER_SGD, RONDO_OPTIMIZER_ADAMW, RONDO_OPTIMIZER_LARS
    use rondo_contexts, only: rondo_context
    use rondo_graphs, only: rondo_graph, rondo_value
    use rondo_networks, only: rondo_network
    use rondo_predictors, only: rondo_predictor
    use rondo_tensors, only: rondo_tensor, RONDO_NONE
    implicit none
end module
