! The C API as iso_c_binding sees it, under the C names. tests/fortran/bindings reads this file, one
! declaration a line, and holds it to the headers. A struct that may grow may leave out its last
! fields. Default values are those of the _INIT macros.
module rondo_c
    use, intrinsic :: iso_c_binding
    implicit none

    enum, bind(C)
        enumerator :: RONDO_OK = 0
        enumerator :: RONDO_ERROR_INPUT = 1
        enumerator :: RONDO_ERROR_MEMORY = 2
        enumerator :: RONDO_ERROR_UNAVAILABLE = 3
        enumerator :: RONDO_ERROR_IO = 4
        enumerator :: RONDO_ERROR_DEVICE = 5
        enumerator :: RONDO_ERROR_COMM = 6
        enumerator :: RONDO_ERROR_DIVERGED = 7
        enumerator :: RONDO_INTERRUPTED = 8
        enumerator :: RONDO_ERROR_CORRUPT = 9
        enumerator :: RONDO_ERROR_LEFT_OUT = 10

        enumerator :: RONDO_LOG_DEBUG = 0
        enumerator :: RONDO_LOG_INFO = 1
        enumerator :: RONDO_LOG_WARNING = 2

        enumerator :: RONDO_DEVICE_AUTO = 0
        enumerator :: RONDO_DEVICE_CPU = 1
        enumerator :: RONDO_DEVICE_CUDA = 2

        enumerator :: RONDO_PRECISION_AUTO = 0
        enumerator :: RONDO_PRECISION_FP32 = 1
        enumerator :: RONDO_PRECISION_BF16 = 2
        enumerator :: RONDO_PRECISION_TF32 = 3

        enumerator :: RONDO_TYPE_FP32 = 0
        enumerator :: RONDO_TYPE_BF16 = 1
        enumerator :: RONDO_TYPE_INT32 = 2
        enumerator :: RONDO_TYPE_FP64 = 3
        enumerator :: RONDO_TYPE_VIEW = 4

        enumerator :: RONDO_AXIS_BATCH = 0
        enumerator :: RONDO_AXIS_CHANNELS = 1
        enumerator :: RONDO_AXIS_DEPTH = 2
        enumerator :: RONDO_AXIS_HEIGHT = 3
        enumerator :: RONDO_AXIS_WIDTH = 4
        enumerator :: RONDO_AXES = 5

        enumerator :: RONDO_RESIZE_NEAREST = 0
        enumerator :: RONDO_RESIZE_LINEAR = 1

        enumerator :: RONDO_PAD_ZEROS = 0
        enumerator :: RONDO_PAD_REFLECT = 1
        enumerator :: RONDO_PAD_CIRCULAR = 2

        enumerator :: RONDO_OPTIMIZER_SGD = 0
        enumerator :: RONDO_OPTIMIZER_ADAMW = 1
        enumerator :: RONDO_OPTIMIZER_LARS = 2

        enumerator :: RONDO_PIXEL_UINT8 = 0
        enumerator :: RONDO_PIXEL_FLOAT = 1
    end enum

    integer(c_int32_t), parameter :: RONDO_NEW_INPUT = ibset(0_c_int32_t, 31)

    type, bind(C) :: rondo_shape
        integer(c_size_t) :: size
        integer(c_int64_t) :: depth
        integer(c_int64_t) :: height
        integer(c_int64_t) :: width
        integer(c_int64_t) :: channels
    end type

    type, bind(C) :: rondo_tensor
        type(c_ptr) :: data = c_null_ptr
        integer(c_int) :: type = RONDO_TYPE_VIEW
        integer(c_int64_t) :: batch = 0
        integer(c_int64_t) :: height = 0
        integer(c_int64_t) :: width = 0
        integer(c_int64_t) :: channels = 0
    end type

    type, bind(C) :: rondo_view
        integer(c_size_t) :: size = 0
        type(c_ptr) :: data = c_null_ptr
        integer(c_int) :: type = RONDO_TYPE_FP32
        integer(c_int64_t) :: sizes(0:RONDO_AXES - 1) = 1
        integer(c_int64_t) :: strides(0:RONDO_AXES - 1) = 0
    end type

    type, bind(C) :: rondo_context_options
        integer(c_size_t) :: size = 0
        integer(c_int) :: device = RONDO_DEVICE_AUTO
        integer(c_int) :: precision = RONDO_PRECISION_AUTO
        integer(c_int) :: threads = 0
        logical(c_bool) :: cuda_graphs = .true.
        type(c_ptr) :: isa = c_null_ptr
        type(c_ptr) :: kernel = c_null_ptr
        integer(c_int) :: gpu = -1
        integer(c_int) :: reserved = 0
        logical(c_bool) :: cudnn = .true.
    end type

    type, bind(C) :: rondo_placement
        character(kind=c_char) :: host(64)
        character(kind=c_char) :: device(96)
    end type

    type, bind(C) :: rondo_window_nd
        integer(c_int) :: dimensions = 0
        integer(c_int) :: kernel(3) = 1
        integer(c_int) :: stride(3) = 1
        integer(c_int) :: dilation(3) = 1
        integer(c_int) :: padding_before(3) = 1
        integer(c_int) :: padding_after(3) = 1
    end type

    type, bind(C) :: rondo_conv_nd_options
        integer(c_size_t) :: size = 0
        integer(c_int64_t) :: channels = 1
        type(rondo_window_nd) :: window
        logical(c_bool) :: bias = .false.
        integer(c_int) :: groups = 1
        integer(c_int) :: output_padding(3) = 0
    end type

    type, bind(C) :: rondo_pool_options
        integer(c_size_t) :: size = 0
        type(rondo_window_nd) :: window
        logical(c_bool) :: ceil_mode = .false.
        logical(c_bool) :: count_include_pad = .true.
    end type

    type, bind(C) :: rondo_batch_norm_options
        integer(c_size_t) :: size = 0
        real(c_double) :: epsilon = 1e-5_c_double
        real(c_double) :: momentum = 0.1_c_double
    end type

    type, bind(C) :: rondo_norm_options
        integer(c_size_t) :: size = 0
        logical(c_bool) :: affine = .true.
        real(c_double) :: epsilon = 1e-5_c_double
    end type

    type, bind(C) :: rondo_network_options
        integer(c_size_t) :: size = 0
        integer(c_int64_t) :: batch = 1
        integer(c_int64_t) :: seed = 0
        logical(c_bool) :: training = .true.
        logical(c_bool) :: input_gradients = .false.
        integer(c_int64_t) :: bucket_bytes = 0
        real(c_double) :: ema = 0
        logical(c_bool) :: reproducible = .false.
        logical(c_bool) :: sync_bn = .false.
        integer(c_int64_t) :: batch_size = 0
        integer(c_int64_t) :: micro_batch = 0
        logical(c_bool) :: borrow_inputs = .false.
    end type

    type, bind(C) :: rondo_update_options
        integer(c_size_t) :: size = 0
        integer(c_int) :: optimizer = RONDO_OPTIMIZER_SGD
        logical(c_bool) :: nesterov = .false.
        logical(c_bool) :: decay_norm_bias = .true.
        real(c_double) :: lr = 1
        real(c_double) :: momentum = 0.9_c_double
        real(c_double) :: weight_decay = 0
        real(c_double) :: clip_norm = 0
        real(c_double) :: trust_coefficient = 0.001_c_double
    end type

    type, bind(C) :: rondo_parameter_info
        type(c_ptr) :: name
        integer(c_int) :: rank
        type(c_ptr) :: dims
        integer(c_int64_t) :: count
    end type

    type, bind(C) :: rondo_model_options
        integer(c_size_t) :: size = 0
        type(c_ptr) :: name = c_null_ptr
        type(c_ptr) :: graph = c_null_ptr
        type(c_ptr) :: weights = c_null_ptr
        integer(c_int64_t) :: seed = 0
        type(c_ptr) :: data = c_null_ptr
        logical(c_bool) :: for_training = .true.
    end type

    type, bind(C) :: rondo_model_info
        type(c_ptr) :: name
        integer(c_int64_t) :: height
        integer(c_int64_t) :: width
        integer(c_int64_t) :: channels
        integer(c_int) :: pixel_type
        integer(c_int64_t) :: classes
        type(c_ptr) :: class_names
        type(c_ptr) :: mean
        type(c_ptr) :: std
        integer(c_int64_t) :: parameters
        integer(c_int) :: task
        type(c_ptr) :: loss
        type(c_ptr) :: target_mean
        type(c_ptr) :: target_std
        integer(c_int64_t) :: depth
        integer(c_int64_t) :: spatial_dims
        integer(c_int64_t) :: outputs
    end type

    ! In the headers' order. Each is spelt out, since gfortran 12 can lose the VALUE attributes of a
    ! name that is declared by procedure(...), bind(C).
    interface
        type(c_ptr) function rondo_version() bind(C)
            import
        end function

        type(c_ptr) function rondo_error_message() bind(C)
            import
        end function

        subroutine rondo_set_log_callback(callback, user) bind(C)
            import
            type(c_funptr), value :: callback
            type(c_ptr), value :: user
        end subroutine

        integer(c_int) function rondo_group_rank(group) bind(C)
            import
            type(c_ptr), value :: group
        end function

        integer(c_int) function rondo_group_size(group) bind(C)
            import
            type(c_ptr), value :: group
        end function

        integer(c_int) function rondo_group_set_timeout(group, seconds) bind(C)
            import
            type(c_ptr), value :: group
            real(c_double), value :: seconds
        end function

        subroutine rondo_group_close(group) bind(C)
            import
            type(c_ptr), value :: group
        end subroutine

        integer(c_int) function rondo_group_open_mpi_fortran(communicator, group) bind(C)
            import
            integer(c_int), value :: communicator
            type(c_ptr), intent(inout) :: group
        end function

        integer(c_int) function rondo_context_open(options, group, context) bind(C)
            import
            type(rondo_context_options), intent(in) :: options
            type(c_ptr), value :: group
            type(c_ptr), intent(inout) :: context
        end function

        type(c_ptr) function rondo_context_placement(context, index) bind(C)
            import
            type(c_ptr), value :: context
            integer(c_int), value :: index
        end function

        integer(c_int) function rondo_context_set_stream(context, stream) bind(C)
            import
            type(c_ptr), value :: context, stream
        end function

        subroutine rondo_context_close(context) bind(C)
            import
            type(c_ptr), value :: context
        end subroutine

        integer(c_int) function rondo_view_pack(view, dense) bind(C)
            import
            type(rondo_view), intent(in) :: view
            type(c_ptr), value :: dense
        end function

        integer(c_int) function rondo_view_unpack(view, dense) bind(C)
            import
            type(rondo_view), intent(in) :: view
            type(c_ptr), value :: dense
        end function

        integer(c_int) function rondo_graph_create(graph) bind(C)
            import
            type(c_ptr), intent(inout) :: graph
        end function

        subroutine rondo_graph_destroy(graph) bind(C)
            import
            type(c_ptr), value :: graph
        end subroutine

        integer(c_int) function rondo_graph_status(graph) bind(C)
            import
            type(c_ptr), value :: graph
        end function

        integer(c_int32_t) function rondo_input_nd(graph, dimensions, extents, channels) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int), value :: dimensions
            integer(c_int64_t), intent(in) :: extents(*)
            integer(c_int64_t), value :: channels
        end function

        integer(c_int32_t) function rondo_label_input(graph) bind(C)
            import
            type(c_ptr), value :: graph
        end function

        integer(c_int32_t) function rondo_output(graph, x) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
        end function

        integer(c_int32_t) function rondo_conv_nd(graph, name, x, options) bind(C)
            import
            type(c_ptr), value :: graph
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int32_t), value :: x
            type(rondo_conv_nd_options), intent(in) :: options
        end function

        integer(c_int32_t) function rondo_conv_transpose(graph, name, x, options) bind(C)
            import
            type(c_ptr), value :: graph
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int32_t), value :: x
            type(rondo_conv_nd_options), intent(in) :: options
        end function

        integer(c_int32_t) function rondo_batch_norm_with(graph, name, x, options) bind(C)
            import
            type(c_ptr), value :: graph
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int32_t), value :: x
            type(rondo_batch_norm_options), intent(in) :: options
        end function

        integer(c_int32_t) function rondo_relu(graph, x) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
        end function

        integer(c_int32_t) function rondo_sigmoid(graph, x) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
        end function

        integer(c_int32_t) function rondo_silu(graph, x) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
        end function

        integer(c_int32_t) function rondo_add(graph, a, b) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: a, b
        end function

        integer(c_int32_t) function rondo_leaky_relu(graph, x, negative_slope) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
            real(c_double), value :: negative_slope
        end function

        integer(c_int32_t) function rondo_gelu(graph, x) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
        end function

        integer(c_int32_t) function rondo_gelu_tanh(graph, x) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
        end function

        integer(c_int32_t) function rondo_tanh(graph, x) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
        end function

        integer(c_int32_t) function rondo_hard_swish(graph, x) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
        end function

        integer(c_int32_t) function rondo_clip(graph, x, min, max) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
            real(c_double), value :: min, max
        end function

        integer(c_int32_t) function rondo_broadcast_add(graph, a, b) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: a, b
        end function

        integer(c_int32_t) function rondo_multiply(graph, a, b) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: a, b
        end function

        integer(c_int32_t) function rondo_group_norm(graph, name, x, groups, options) bind(C)
            import
            type(c_ptr), value :: graph
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int32_t), value :: x
            integer(c_int64_t), value :: groups
            type(rondo_norm_options), intent(in) :: options
        end function

        integer(c_int32_t) function rondo_instance_norm(graph, name, x, options) bind(C)
            import
            type(c_ptr), value :: graph
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int32_t), value :: x
            type(rondo_norm_options), intent(in) :: options
        end function

        integer(c_int32_t) function rondo_layer_norm(graph, name, x, options) bind(C)
            import
            type(c_ptr), value :: graph
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int32_t), value :: x
            type(rondo_norm_options), intent(in) :: options
        end function

        integer(c_int32_t) function rondo_resize(graph, x, mode, depth, height, width) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
            integer(c_int), value :: mode
            integer(c_int64_t), value :: depth, height, width
        end function

        integer(c_int32_t) function rondo_pad(graph, x, mode, before, after) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
            integer(c_int), value :: mode
            integer(c_int), intent(in) :: before(3), after(3)
        end function

        integer(c_int32_t) function rondo_max_pool_nd(graph, x, options) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
            type(rondo_pool_options), intent(in) :: options
        end function

        integer(c_int32_t) function rondo_avg_pool_nd(graph, x, options) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
            type(rondo_pool_options), intent(in) :: options
        end function

        integer(c_int32_t) function rondo_global_avg_pool(graph, x) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
        end function

        integer(c_int32_t) function rondo_dropout(graph, x, probability) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
            real(c_double), value :: probability
        end function

        integer(c_int32_t) function rondo_flatten(graph, x) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
        end function

        integer(c_int32_t) function rondo_concatenate(graph, a, b) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: a, b
        end function

        integer(c_int32_t) function rondo_linear(graph, name, x, outputs) bind(C)
            import
            type(c_ptr), value :: graph
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int32_t), value :: x
            integer(c_int64_t), value :: outputs
        end function

        integer(c_int32_t) function rondo_mse_loss(graph, a, b) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: a, b
        end function

        integer(c_int32_t) function rondo_elementwise_loss(graph, loss, x, target) bind(C)
            import
            type(c_ptr), value :: graph
            character(kind=c_char), intent(in) :: loss(*)
            integer(c_int32_t), value :: x, target
        end function

        integer(c_int32_t) function rondo_cross_entropy(graph, a, b) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: a, b
        end function

        integer(c_int32_t) function rondo_resnet(graph, name, x, outputs) bind(C)
            import
            type(c_ptr), value :: graph
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int32_t), value :: x
            integer(c_int64_t), value :: outputs
        end function

        integer(c_int32_t) function rondo_unet(graph, name, x, outputs) bind(C)
            import
            type(c_ptr), value :: graph
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int32_t), value :: x
            integer(c_int64_t), value :: outputs
        end function

        integer(c_int) function rondo_network_create(context, graph, options, network) bind(C)
            import
            type(c_ptr), value :: context, graph
            type(rondo_network_options), intent(in) :: options
            type(c_ptr), intent(inout) :: network
        end function

        subroutine rondo_network_destroy(network) bind(C)
            import
            type(c_ptr), value :: network
        end subroutine

        type(c_ptr) function rondo_network_input_shape(network, index) bind(C)
            import
            type(c_ptr), value :: network
            integer(c_int), value :: index
        end function

        type(c_ptr) function rondo_network_output_shape(network, index) bind(C)
            import
            type(c_ptr), value :: network
            integer(c_int), value :: index
        end function

        integer(c_int) function rondo_network_infer(network, a, a_count, b, b_count) bind(C)
            import
            type(c_ptr), value :: network, a
            integer(c_int), value :: a_count
            type(c_ptr), value :: b
            integer(c_int), value :: b_count
        end function

        integer(c_int) function rondo_network_forward(network, a, a_count, b, b_count) bind(C)
            import
            type(c_ptr), value :: network, a
            integer(c_int), value :: a_count
            type(c_ptr), value :: b
            integer(c_int), value :: b_count
        end function

        integer(c_int) function rondo_network_backward(network, a, a_count, b, b_count) bind(C)
            import
            type(c_ptr), value :: network, a
            integer(c_int), value :: a_count
            type(c_ptr), value :: b
            integer(c_int), value :: b_count
        end function

        integer(c_int) function rondo_network_last_backward(network, a, a_count, b, b_count) bind(C)
            import
            type(c_ptr), value :: network, a
            integer(c_int), value :: a_count
            type(c_ptr), value :: b
            integer(c_int), value :: b_count
        end function

        integer(c_int) function rondo_network_seek(network, step, sample) bind(C)
            import
            type(c_ptr), value :: network
            integer(c_int64_t), value :: step, sample
        end function

        integer(c_int) function rondo_network_update(network, options) bind(C)
            import
            type(c_ptr), value :: network
            type(rondo_update_options), intent(in) :: options
        end function

        integer(c_int) function rondo_network_all_reduce(network, samples) bind(C)
            import
            type(c_ptr), value :: network
            integer(c_int64_t), intent(inout) :: samples
        end function

        integer(c_int) function rondo_network_clear(network) bind(C)
            import
            type(c_ptr), value :: network
        end function

        integer(c_int) function rondo_network_swap_average(network) bind(C)
            import
            type(c_ptr), value :: network
        end function

        integer(c_int64_t) function rondo_network_updates(network) bind(C)
            import
            type(c_ptr), value :: network
        end function

        type(c_ptr) function rondo_network_parameter(network, index) bind(C)
            import
            type(c_ptr), value :: network
            integer(c_int), value :: index
        end function

        integer(c_int) function rondo_network_get(network, name, values, count) bind(C)
            import
            type(c_ptr), value :: network
            character(kind=c_char), intent(in) :: name(*)
            type(c_ptr), value :: values
            integer(c_int64_t), value :: count
        end function

        integer(c_int) function rondo_network_set(network, name, values, count) bind(C)
            import
            type(c_ptr), value :: network
            character(kind=c_char), intent(in) :: name(*)
            type(c_ptr), value :: values
            integer(c_int64_t), value :: count
        end function

        integer(c_int) function rondo_network_get_gradient(network, name, values, count) bind(C)
            import
            type(c_ptr), value :: network
            character(kind=c_char), intent(in) :: name(*)
            type(c_ptr), value :: values
            integer(c_int64_t), value :: count
        end function

        integer(c_int) function rondo_network_set_gradient(network, name, values, count) bind(C)
            import
            type(c_ptr), value :: network
            character(kind=c_char), intent(in) :: name(*)
            type(c_ptr), value :: values
            integer(c_int64_t), value :: count
        end function

        integer(c_int) function rondo_network_save(network, path) bind(C)
            import
            type(c_ptr), value :: network
            character(kind=c_char), intent(in) :: path(*)
        end function

        integer(c_int) function rondo_network_load(network, path) bind(C)
            import
            type(c_ptr), value :: network
            character(kind=c_char), intent(in) :: path(*)
        end function

        integer(c_int) function rondo_network_save_checkpoint(network, path) bind(C)
            import
            type(c_ptr), value :: network
            character(kind=c_char), intent(in) :: path(*)
        end function

        integer(c_int) function rondo_network_load_checkpoint(network, path) bind(C)
            import
            type(c_ptr), value :: network
            character(kind=c_char), intent(in) :: path(*)
        end function

        integer(c_int) function rondo_model_create(context, options, model) bind(C)
            import
            type(c_ptr), value :: context
            type(rondo_model_options), intent(in) :: options
            type(c_ptr), intent(inout) :: model
        end function

        type(c_ptr) function rondo_model_describe(model) bind(C)
            import
            type(c_ptr), value :: model
        end function

        subroutine rondo_model_destroy(model) bind(C)
            import
            type(c_ptr), value :: model
        end subroutine

        integer(c_int) function rondo_predictor_create(model, batch, predictor) bind(C)
            import
            type(c_ptr), value :: model
            integer(c_int64_t), value :: batch
            type(c_ptr), intent(inout) :: predictor
        end function

        integer(c_int) function rondo_predictor_run(predictor, images, count, logits) bind(C)
            import
            type(c_ptr), value :: predictor, images
            integer(c_int64_t), value :: count
            type(c_ptr), value :: logits
        end function

        subroutine rondo_predictor_destroy(predictor) bind(C)
            import
            type(c_ptr), value :: predictor
        end subroutine

        integer(c_int32_t) function rondo_onnx(graph, path, x) bind(C)
            import
            type(c_ptr), value :: graph
            character(kind=c_char), intent(in) :: path(*)
            integer(c_int32_t), value :: x
        end function

        integer(c_int) function rondo_network_export(network, path) bind(C)
            import
            type(c_ptr), value :: network
            character(kind=c_char), intent(in) :: path(*)
        end function

        integer(c_int) function rondo_graph_load(weights, graph) bind(C)
            import
            character(kind=c_char), intent(in) :: weights(*)
            type(c_ptr), intent(inout) :: graph
        end function

        integer(c_int) function rondo_value_shape(graph, x, shape) bind(C)
            import
            type(c_ptr), value :: graph
            integer(c_int32_t), value :: x
            type(rondo_shape), intent(inout) :: shape
        end function
    end interface
end module
