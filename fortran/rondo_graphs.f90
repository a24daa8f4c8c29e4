! Describing a network. Layers take the arguments and defaults of PyTorch's. Where one has a value
! for each spatial axis, that is a scalar for all of them, or an array in Fortran's order: x, y, z.
!
! A graph keeps its first error, which `check` reports, as does making a network of it.
module rondo_graphs
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: real64
    use rondo_base, only: c_string, report
    use rondo_c
    use rondo_tensors, only: extents_of
    implicit none
    private
    public :: rondo_graph, rondo_value, graph_handle

    type :: rondo_value
        private
        integer(c_int32_t) :: index = -1
    end type

    type :: rondo_graph
        private
        type(c_ptr) :: handle = c_null_ptr
    contains
        procedure :: create, load, check, destroy
        procedure :: shape => value_shape
        procedure :: input, label_input, output, onnx
        procedure :: conv, conv_transpose, linear, resnet, unet
        procedure :: batch_norm, group_norm, instance_norm, layer_norm, dropout
        procedure :: relu, leaky_relu, sigmoid, silu, gelu, gelu_tanh, hard_swish, clip
        procedure :: tanh => tanh_layer
        procedure :: max_pool, avg_pool, global_avg_pool, resize, pad, flatten
        procedure :: add, broadcast_add, multiply, concatenate
        procedure :: mse_loss, elementwise_loss, cross_entropy
    end type

contains

    subroutine create(self, stat, errmsg)
        class(rondo_graph), intent(inout) :: self
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call self%destroy()
        call report(rondo_graph_create(self%handle), stat, errmsg)
    end subroutine

    ! In place of `create`: the graph that a weights file stores.
    subroutine load(self, path, stat, errmsg)
        class(rondo_graph), intent(inout) :: self
        character(*), intent(in) :: path
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call self%destroy()
        call report(rondo_graph_load(c_string(path), self%handle), stat, errmsg)
    end subroutine

    subroutine check(self, stat, errmsg)
        class(rondo_graph), intent(in) :: self
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(rondo_graph_status(self%handle), stat, errmsg)
    end subroutine

    subroutine destroy(self)
        class(rondo_graph), intent(inout) :: self

        call rondo_graph_destroy(self%handle)
        self%handle = c_null_ptr
    end subroutine

    type(c_ptr) function graph_handle(graph)
        type(rondo_graph), intent(in) :: graph

        graph_handle = graph%handle
    end function

    ! [nx, ny, nz, channels] of one sample. Zeros after an error.
    function value_shape(self, x) result(extents)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x
        integer :: extents(4)
        type(rondo_shape) :: sample

        extents = 0
        sample%size = c_sizeof(sample)
        if (rondo_value_shape(self%handle, x%index, sample) == RONDO_OK) &
            extents = int(extents_of(sample))
    end function

    ! Appends the network in an ONNX file, whose weights become the initial ones. Without x, it gets
    ! a new input of the file's shape.
    type(rondo_value) function onnx(self, path, x) result(y)
        class(rondo_graph), intent(in) :: self
        character(*), intent(in) :: path
        type(rondo_value), intent(in), optional :: x
        integer(c_int32_t) :: index

        index = RONDO_NEW_INPUT
        if (present(x)) index = x%index
        y%index = rondo_onnx(self%handle, c_string(path), index)
    end function

    ! A sample's shape is [channels], [nx, channels], [nx, ny, channels] or [nx, ny, nz, channels].
    type(rondo_value) function input(self, shape) result(x)
        class(rondo_graph), intent(in) :: self
        integer, intent(in) :: shape(:)
        integer(c_int64_t) :: reversed(4)
        integer :: n

        n = min(size(shape), size(reversed))
        reversed = 1 ! a vector is an image of one pixel
        reversed(:n) = shape(n:1:-1)
        x%index = rondo_input_nd(self%handle, merge(2, size(shape) - 1, n == 1), reversed(2:), &
                                 reversed(1))
    end function

    ! One int32 a sample: its class, from 0.
    type(rondo_value) function label_input(self) result(x)
        class(rondo_graph), intent(in) :: self

        x%index = rondo_label_input(self%handle)
    end function

    ! Makes x the next output. A graph that never calls this has one, its last value.
    subroutine output(self, x)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x
        integer(c_int32_t) :: same

        same = rondo_output(self%handle, x%index)
    end subroutine

    ! Sets `values` in PyTorch's order. Arrays that disagree with `dimensions` make that negative,
    ! which the graph refuses.
    subroutine read_axes(given, values, dimensions)
        integer, intent(in), optional :: given(..)
        integer(c_int), intent(inout) :: values(3), dimensions

        if (.not. present(given)) return
        select rank (given)
        rank (0)
            values = given
        rank (1)
            if (dimensions == 0) dimensions = size(given)
            if (size(given) /= dimensions .or. dimensions < 1 .or. dimensions > 3) dimensions = -1
            if (dimensions > 0) values(:dimensions) = given(dimensions:1:-1)
        rank default
            dimensions = -1
        end select
    end subroutine

    type(rondo_window_nd) function window_of(kernel, stride, padding, dilation) result(window)
        integer, intent(in) :: kernel(..)
        integer, intent(in), optional :: stride(..), padding(..), dilation(..)

        window%padding_before = 0
        call read_axes(kernel, window%kernel, window%dimensions)
        call read_axes(stride, window%stride, window%dimensions)
        call read_axes(padding, window%padding_before, window%dimensions)
        call read_axes(dilation, window%dilation, window%dimensions)
        window%padding_after = window%padding_before
    end function

    function conv_options(channels, window, groups, bias) result(options)
        integer, intent(in) :: channels
        type(rondo_window_nd), intent(in) :: window
        integer, intent(in), optional :: groups
        logical, intent(in), optional :: bias
        type(rondo_conv_nd_options) :: options

        options = rondo_conv_nd_options(c_sizeof(options), channels, window, bias=.true.)
        if (present(groups)) options%groups = groups
        if (present(bias)) options%bias = bias
    end function

    type(rondo_value) function conv(self, name, x, channels, kernel, stride, padding, dilation, &
                                    groups, bias) result(y)
        class(rondo_graph), intent(in) :: self
        character(*), intent(in) :: name
        type(rondo_value), intent(in) :: x
        integer, intent(in) :: channels, kernel(..)
        integer, intent(in), optional :: stride(..), padding(..), dilation(..), groups
        logical, intent(in), optional :: bias
        type(rondo_conv_nd_options) :: options

        options = conv_options(channels, window_of(kernel, stride, padding, dilation), groups, bias)
        y%index = rondo_conv_nd(self%handle, c_string(name), x%index, options)
    end function

    type(rondo_value) function conv_transpose(self, name, x, channels, kernel, stride, padding, &
                                              output_padding, dilation, groups, bias) result(y)
        class(rondo_graph), intent(in) :: self
        character(*), intent(in) :: name
        type(rondo_value), intent(in) :: x
        integer, intent(in) :: channels, kernel(..)
        integer, intent(in), optional :: stride(..), padding(..), output_padding(..), dilation(..)
        integer, intent(in), optional :: groups
        logical, intent(in), optional :: bias
        type(rondo_conv_nd_options) :: options

        options = conv_options(channels, window_of(kernel, stride, padding, dilation), groups, bias)
        call read_axes(output_padding, options%output_padding, options%window%dimensions)
        y%index = rondo_conv_transpose(self%handle, c_string(name), x%index, options)
    end function

    type(rondo_pool_options) function pool_options(window, strided, ceil_mode) result(options)
        type(rondo_window_nd), intent(in) :: window
        logical, intent(in) :: strided
        logical, intent(in), optional :: ceil_mode

        options = rondo_pool_options(c_sizeof(options), window)
        if (.not. strided) options%window%stride = window%kernel
        if (present(ceil_mode)) options%ceil_mode = ceil_mode
    end function

    type(rondo_value) function max_pool(self, x, kernel, stride, padding, dilation, ceil_mode) &
        result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x
        integer, intent(in) :: kernel(..)
        integer, intent(in), optional :: stride(..), padding(..), dilation(..)
        logical, intent(in), optional :: ceil_mode
        type(rondo_pool_options) :: options

        options = pool_options(window_of(kernel, stride, padding, dilation), present(stride), &
                               ceil_mode)
        y%index = rondo_max_pool_nd(self%handle, x%index, options)
    end function

    type(rondo_value) function avg_pool(self, x, kernel, stride, padding, ceil_mode, &
                                        count_include_pad) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x
        integer, intent(in) :: kernel(..)
        integer, intent(in), optional :: stride(..), padding(..)
        logical, intent(in), optional :: ceil_mode, count_include_pad
        type(rondo_pool_options) :: options

        options = pool_options(window_of(kernel, stride, padding), present(stride), ceil_mode)
        if (present(count_include_pad)) options%count_include_pad = count_include_pad
        y%index = rondo_avg_pool_nd(self%handle, x%index, options)
    end function

    type(rondo_value) function batch_norm(self, name, x, epsilon, momentum) result(y)
        class(rondo_graph), intent(in) :: self
        character(*), intent(in) :: name
        type(rondo_value), intent(in) :: x
        real(real64), intent(in), optional :: epsilon, momentum
        type(rondo_batch_norm_options) :: options

        options%size = c_sizeof(options)
        if (present(epsilon)) options%epsilon = epsilon
        if (present(momentum)) options%momentum = momentum
        y%index = rondo_batch_norm_with(self%handle, c_string(name), x%index, options)
    end function

    type(rondo_norm_options) function norm_options(usually_affine, epsilon, affine) result(options)
        logical, intent(in) :: usually_affine
        real(real64), intent(in), optional :: epsilon
        logical, intent(in), optional :: affine

        options%size = c_sizeof(options)
        options%affine = usually_affine
        if (present(epsilon)) options%epsilon = epsilon
        if (present(affine)) options%affine = affine
    end function

    type(rondo_value) function group_norm(self, name, x, groups, epsilon, affine) result(y)
        class(rondo_graph), intent(in) :: self
        character(*), intent(in) :: name
        type(rondo_value), intent(in) :: x
        integer, intent(in) :: groups
        real(real64), intent(in), optional :: epsilon
        logical, intent(in), optional :: affine

        y%index = rondo_group_norm(self%handle, c_string(name), x%index, int(groups, c_int64_t), &
                                   norm_options(.true., epsilon, affine))
    end function

    type(rondo_value) function instance_norm(self, name, x, epsilon, affine) result(y)
        class(rondo_graph), intent(in) :: self
        character(*), intent(in) :: name
        type(rondo_value), intent(in) :: x
        real(real64), intent(in), optional :: epsilon
        logical, intent(in), optional :: affine

        y%index = rondo_instance_norm(self%handle, c_string(name), x%index, &
                                      norm_options(.false., epsilon, affine))
    end function

    type(rondo_value) function layer_norm(self, name, x, epsilon, affine) result(y)
        class(rondo_graph), intent(in) :: self
        character(*), intent(in) :: name
        type(rondo_value), intent(in) :: x
        real(real64), intent(in), optional :: epsilon
        logical, intent(in), optional :: affine

        y%index = rondo_layer_norm(self%handle, c_string(name), x%index, &
                                   norm_options(.true., epsilon, affine))
    end function

    ! {depth, height, width}, from one to three values in Fortran's order. More give -1.
    pure function three_axes(given, missing) result(values)
        integer, intent(in) :: given(:), missing
        integer(c_int) :: values(3)

        values = -1
        if (size(given) > 3) return
        values = [spread(missing, 1, 3 - size(given)), given(size(given):1:-1)]
    end function

    type(rondo_value) function resize(self, x, extents, mode) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x
        integer, intent(in) :: extents(:)
        integer, intent(in), optional :: mode
        integer(c_int64_t) :: sizes(3)
        integer(c_int) :: how

        how = RONDO_RESIZE_NEAREST
        if (present(mode)) how = mode
        sizes = three_axes(extents, missing=1)
        y%index = rondo_resize(self%handle, x%index, how, sizes(1), sizes(2), sizes(3))
    end function

    type(rondo_value) function pad(self, x, before, after, mode) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x
        integer, intent(in) :: before(:), after(:)
        integer, intent(in), optional :: mode
        integer(c_int) :: how

        how = RONDO_PAD_ZEROS
        if (present(mode)) how = mode
        y%index = rondo_pad(self%handle, x%index, how, three_axes(before, missing=0), &
                            three_axes(after, missing=0))
    end function

    type(rondo_value) function linear(self, name, x, outputs) result(y)
        class(rondo_graph), intent(in) :: self
        character(*), intent(in) :: name
        type(rondo_value), intent(in) :: x
        integer, intent(in) :: outputs

        y%index = rondo_linear(self%handle, c_string(name), x%index, int(outputs, c_int64_t))
    end function

    type(rondo_value) function resnet(self, model, x, classes) result(y)
        class(rondo_graph), intent(in) :: self
        character(*), intent(in) :: model
        type(rondo_value), intent(in) :: x
        integer, intent(in) :: classes

        y%index = rondo_resnet(self%handle, c_string(model), x%index, int(classes, c_int64_t))
    end function

    type(rondo_value) function unet(self, encoder, x, outputs) result(y)
        class(rondo_graph), intent(in) :: self
        character(*), intent(in) :: encoder
        type(rondo_value), intent(in) :: x
        integer, intent(in) :: outputs

        y%index = rondo_unet(self%handle, c_string(encoder), x%index, int(outputs, c_int64_t))
    end function

    type(rondo_value) function dropout(self, x, probability) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x
        real(real64), intent(in) :: probability

        y%index = rondo_dropout(self%handle, x%index, probability)
    end function

    type(rondo_value) function leaky_relu(self, x, negative_slope) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x
        real(real64), intent(in) :: negative_slope

        y%index = rondo_leaky_relu(self%handle, x%index, negative_slope)
    end function

    type(rondo_value) function clip(self, x, min, max) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x
        real(real64), intent(in) :: min, max

        y%index = rondo_clip(self%handle, x%index, min, max)
    end function

    type(rondo_value) function relu(self, x) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x

        y%index = rondo_relu(self%handle, x%index)
    end function

    type(rondo_value) function sigmoid(self, x) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x

        y%index = rondo_sigmoid(self%handle, x%index)
    end function

    type(rondo_value) function silu(self, x) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x

        y%index = rondo_silu(self%handle, x%index)
    end function

    type(rondo_value) function gelu(self, x) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x

        y%index = rondo_gelu(self%handle, x%index)
    end function

    type(rondo_value) function gelu_tanh(self, x) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x

        y%index = rondo_gelu_tanh(self%handle, x%index)
    end function

    type(rondo_value) function tanh_layer(self, x) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x

        y%index = rondo_tanh(self%handle, x%index)
    end function

    type(rondo_value) function hard_swish(self, x) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x

        y%index = rondo_hard_swish(self%handle, x%index)
    end function

    type(rondo_value) function global_avg_pool(self, x) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x

        y%index = rondo_global_avg_pool(self%handle, x%index)
    end function

    type(rondo_value) function flatten(self, x) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x

        y%index = rondo_flatten(self%handle, x%index)
    end function

    type(rondo_value) function add(self, a, b) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: a, b

        y%index = rondo_add(self%handle, a%index, b%index)
    end function

    type(rondo_value) function broadcast_add(self, a, b) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: a, b

        y%index = rondo_broadcast_add(self%handle, a%index, b%index)
    end function

    type(rondo_value) function multiply(self, a, b) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: a, b

        y%index = rondo_multiply(self%handle, a%index, b%index)
    end function

    type(rondo_value) function concatenate(self, a, b) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: a, b

        y%index = rondo_concatenate(self%handle, a%index, b%index)
    end function

    type(rondo_value) function mse_loss(self, x, target) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: x, target

        y%index = rondo_mse_loss(self%handle, x%index, target%index)
    end function

    type(rondo_value) function cross_entropy(self, logits, labels) result(y)
        class(rondo_graph), intent(in) :: self
        type(rondo_value), intent(in) :: logits, labels

        y%index = rondo_cross_entropy(self%handle, logits%index, labels%index)
    end function

    type(rondo_value) function elementwise_loss(self, loss, x, target) result(y)
        class(rondo_graph), intent(in) :: self
        character(*), intent(in) :: loss
        type(rondo_value), intent(in) :: x, target

        y%index = rondo_elementwise_loss(self%handle, c_string(loss), x%index, target%index)
    end function
end module
