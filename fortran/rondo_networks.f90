! A graph with its parameters on a device, in the caller's own loop. include/rondo/network.h says
! what each call does, and which are collective.
!
! A pass takes lists of tensors, one for each input or output. Or it takes arrays of one kind: the
! first input and output, and the `target` and `loss` that are the last ones.
module rondo_networks
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: int64, real32, real64
    use rondo_base, only: c_string, decimal, fortran_string, report
    use rondo_c, c_tensor => rondo_tensor
    use rondo_contexts, only: rondo_context, context_handle, context_share
    use rondo_graphs, only: rondo_graph, graph_handle
    use rondo_tensors
    implicit none
    private
    public :: rondo_network

    type :: rondo_network
        private
        type(c_ptr) :: handle = c_null_ptr
        type(rondo_context) :: context
        logical :: borrows_inputs = .false.
    contains
        procedure :: create, destroy, input_shape, output_shape
        generic :: infer => infer_tensors, infer_real32, infer_real64
        generic :: forward => forward_tensors, forward_real32, forward_real64
        generic :: backward => backward_tensors, backward_real32, backward_real64
        procedure :: update, updates, all_reduce, clear, seek, swap_average
        procedure :: parameter_count, parameter_name, parameter_shape
        generic :: get => get_real32, get_real64
        generic :: set => set_real32, set_real64
        procedure :: save, load, save_checkpoint, load_checkpoint, export
        procedure, private :: infer_tensors, infer_real32, infer_real64
        procedure, private :: forward_tensors, forward_real32, forward_real64
        procedure, private :: backward_tensors, backward_real32, backward_real64
        procedure, private :: get_real32, get_real64, set_real32, set_real64
    end type

    ! A list of tensors as C takes it. It points into itself.
    type :: c_tensors
        type(rondo_view), allocatable :: views(:)
        type(c_tensor), allocatable :: items(:)
        type(c_ptr) :: address = c_null_ptr
        integer(c_int) :: count = 0
    end type

contains

    subroutine create(self, context, graph, batch, seed, training, input_gradients, ema, &
                      reproducible, batch_size, sync_bn, micro_batch, bucket_bytes, borrow_inputs, &
                      stat, errmsg)
        class(rondo_network), intent(inout) :: self
        type(rondo_context), intent(in) :: context
        type(rondo_graph), intent(in) :: graph
        integer, intent(in) :: batch
        integer, intent(in), optional :: seed, batch_size, micro_batch, bucket_bytes
        logical, intent(in), optional :: training, input_gradients, reproducible, sync_bn
        logical, intent(in), optional :: borrow_inputs
        real(real64), intent(in), optional :: ema
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(rondo_network_options) :: options
        integer(c_int) :: status

        options = rondo_network_options(c_sizeof(options), batch)
        if (present(seed)) options%seed = seed
        if (present(training)) options%training = training
        if (present(input_gradients)) options%input_gradients = input_gradients
        if (present(ema)) options%ema = ema
        if (present(reproducible)) options%reproducible = reproducible
        if (present(batch_size)) options%batch_size = batch_size
        if (present(sync_bn)) options%sync_bn = sync_bn
        if (present(micro_batch)) options%micro_batch = micro_batch
        if (present(bucket_bytes)) options%bucket_bytes = bucket_bytes
        if (present(borrow_inputs)) options%borrow_inputs = borrow_inputs

        call self%destroy()
        status = rondo_network_create(context_handle(context), graph_handle(graph), options, &
                                      self%handle)
        call report(status, stat, errmsg)
        if (status /= RONDO_OK) return
        call context_share(context, self%context)
        self%borrows_inputs = options%borrow_inputs
    end subroutine

    subroutine destroy(self)
        class(rondo_network), intent(inout) :: self

        call rondo_network_destroy(self%handle)
        self%handle = c_null_ptr
        call self%context%close()
    end subroutine

    ! Of one sample of each input or output; none before `create`.
    function samples_of(self, shape_of) result(samples)
        class(rondo_network), intent(in) :: self
        procedure(rondo_network_input_shape) :: shape_of
        type(rondo_shape), allocatable :: samples(:)
        type(rondo_shape), pointer :: sample

        allocate (samples(0))
        do while (c_associated(shape_of(self%handle, size(samples))))
            call c_f_pointer(shape_of(self%handle, size(samples)), sample)
            samples = [samples, sample]
        end do
    end function

    function shape_among(samples, index) result(extents)
        type(rondo_shape), intent(in) :: samples(:)
        integer, intent(in) :: index
        integer :: extents(4)

        extents = 0
        if (index >= 1 .and. index <= size(samples)) extents = int(extents_of(samples(index)))
    end function

    ! [nx, ny, nz, channels] of the input with this index, from 1. Zeros past the last.
    function input_shape(self, index)
        class(rondo_network), intent(in) :: self
        integer, intent(in) :: index
        integer :: input_shape(4)

        input_shape = shape_among(samples_of(self, rondo_network_input_shape), index)
    end function

    function output_shape(self, index)
        class(rondo_network), intent(in) :: self
        integer, intent(in) :: index
        integer :: output_shape(4)

        output_shape = shape_among(samples_of(self, rondo_network_output_shape), index)
    end function

    ! A tensor that does not fit sets `message`, and becomes a view of no samples. The library
    ! refuses that, and so fails a collective call on every rank.
    subroutine convert(tensors, samples, name, list, message)
        type(rondo_tensor), intent(in), optional :: tensors(:)
        type(rondo_shape), intent(in) :: samples(:)
        character(*), intent(in) :: name
        type(c_tensors), target, intent(out) :: list
        character(:), allocatable, intent(inout) :: message
        character(:), allocatable :: flaw
        integer :: i

        if (.not. present(tensors)) return
        list%count = size(tensors)
        allocate (list%views(size(tensors)), list%items(max(1, size(tensors))))
        list%address = c_loc(list%items)
        if (size(tensors) /= size(samples)) then
            if (size(samples) > 0 .and. message == '') message = &
                'the number of '//name//'s is '//decimal(size(tensors))// &
                ', but the network has '//decimal(size(samples))//'; RONDO_NONE leaves one out'
            return
        end if
        do i = 1, size(tensors)
            list%items(i)%data = c_loc(list%views(i))
            call view_as_samples(tensors(i), samples(i), list%views(i), flaw)
            if (flaw == '') cycle
            if (message == '') message = name//'s('//decimal(i)//') '//flaw
            list%views(i)%data = list%address
            list%views(i)%sizes = 0
        end do
    end subroutine

    subroutine run_forward(self, pass, inputs, outputs, stat, errmsg)
        class(rondo_network), intent(in) :: self
        procedure(rondo_network_forward) :: pass
        type(rondo_tensor), intent(in), optional :: inputs(:), outputs(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_tensors), target :: a, b
        character(:), allocatable :: message

        message = ''
        call convert(inputs, samples_of(self, rondo_network_input_shape), 'input', a, message)
        call convert(outputs, samples_of(self, rondo_network_output_shape), 'output', b, message)
        call report(pass(self%handle, a%address, a%count, b%address, b%count), stat, errmsg, &
                    message)
    end subroutine

    ! A list with these at its ends. If they need two places and it has one, it is too long.
    function ends(self, shape_of, first, last) result(tensors)
        class(rondo_network), intent(in) :: self
        procedure(rondo_network_input_shape) :: shape_of
        type(rondo_tensor), intent(in) :: first, last
        type(rondo_tensor), allocatable :: tensors(:)

        allocate (tensors(max(size(samples_of(self, shape_of)), count(is_given([first, last])), 1)))
        if (is_given(first)) tensors(1) = first
        if (is_given(last)) tensors(size(tensors)) = last
    end function

    subroutine run_forward_on_ends(self, pass, input, output, target, loss, stat, errmsg)
        class(rondo_network), intent(in) :: self
        procedure(rondo_network_forward) :: pass
        type(rondo_tensor), intent(in) :: input, output, target, loss
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call run_forward(self, pass, ends(self, rondo_network_input_shape, input, target), &
                         ends(self, rondo_network_output_shape, output, loss), stat, errmsg)
    end subroutine

    subroutine infer_tensors(self, inputs, outputs, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        type(rondo_tensor), intent(in) :: inputs(:), outputs(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call run_forward(self, rondo_network_infer, inputs, outputs, stat, errmsg)
    end subroutine

    subroutine infer_real32(self, input, output, target, loss, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        real(real32), target, intent(in) :: input(..)
        real(real32), target, intent(in), optional :: target(..)
        real(real32), target, intent(inout), optional :: output(..), loss(..)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call run_forward_on_ends(self, rondo_network_infer, tensor_if_real32(input), &
                                 tensor_if_real32(output), tensor_if_real32(target), &
                                 tensor_if_real32(loss), stat, errmsg)
    end subroutine

    subroutine infer_real64(self, input, output, target, loss, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        real(real64), target, intent(in) :: input(..)
        real(real64), target, intent(in), optional :: target(..)
        real(real64), target, intent(inout), optional :: output(..), loss(..)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call run_forward_on_ends(self, rondo_network_infer, tensor_if_real64(input), &
                                 tensor_if_real64(output), tensor_if_real64(target), &
                                 tensor_if_real64(loss), stat, errmsg)
    end subroutine

    ! With sync_bn, a rank that has no samples gives neither list.
    subroutine forward_tensors(self, inputs, outputs, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        type(rondo_tensor), intent(in), optional :: inputs(:), outputs(:)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call run_forward(self, rondo_network_forward, inputs, outputs, stat, errmsg)
    end subroutine

    subroutine forward_real32(self, input, output, target, loss, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        real(real32), target, intent(in) :: input(..)
        real(real32), target, intent(in), optional :: target(..)
        real(real32), target, intent(inout), optional :: output(..), loss(..)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (self%borrows_inputs) then ! these arrays may be copies, which die before backward
            call report(RONDO_ERROR_INPUT, stat, errmsg, &
                        'with borrow_inputs, give forward lists of rondo_tensor')
            return
        end if
        call run_forward_on_ends(self, rondo_network_forward, tensor_if_real32(input), &
                                 tensor_if_real32(output), tensor_if_real32(target), &
                                 tensor_if_real32(loss), stat, errmsg)
    end subroutine

    subroutine forward_real64(self, input, output, target, loss, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        real(real64), target, intent(in) :: input(..)
        real(real64), target, intent(in), optional :: target(..)
        real(real64), target, intent(inout), optional :: output(..), loss(..)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call run_forward_on_ends(self, rondo_network_forward, tensor_if_real64(input), &
                                 tensor_if_real64(output), tensor_if_real64(target), &
                                 tensor_if_real64(loss), stat, errmsg)
    end subroutine

    ! Without output_gradients, the last output is the loss. `last` marks a rank's last backward of
    ! a step, which is collective, and overlaps the all-reduce.
    subroutine backward_tensors(self, output_gradients, input_gradients, last, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        type(rondo_tensor), intent(in), optional :: output_gradients(:), input_gradients(:)
        logical, intent(in), optional :: last
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        procedure(rondo_network_forward), pointer :: pass
        type(c_tensors), target :: a, b
        character(:), allocatable :: message

        pass => rondo_network_backward
        if (is_true(last)) pass => rondo_network_last_backward
        message = ''
        call convert(output_gradients, samples_of(self, rondo_network_output_shape), &
                     'output_gradient', a, message)
        call convert(input_gradients, samples_of(self, rondo_network_input_shape), &
                     'input_gradient', b, message)
        call report(pass(self%handle, a%address, a%count, b%address, b%count), stat, errmsg, &
                    message)
    end subroutine

    subroutine backward_on_ends(self, output_gradient, input_gradient, last, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        type(rondo_tensor), intent(in) :: output_gradient, input_gradient
        logical, intent(in), optional :: last
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(rondo_tensor), allocatable :: wanted(:) ! absent while it is not allocated

        if (is_given(input_gradient)) &
            wanted = ends(self, rondo_network_input_shape, input_gradient, RONDO_NONE)
        call self%backward(ends(self, rondo_network_output_shape, output_gradient, RONDO_NONE), &
                           wanted, last, stat, errmsg)
    end subroutine

    subroutine backward_real32(self, output_gradient, input_gradient, last, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        real(real32), target, intent(in) :: output_gradient(..)
        real(real32), target, intent(inout), optional :: input_gradient(..)
        logical, intent(in), optional :: last
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call backward_on_ends(self, tensor_if_real32(output_gradient), &
                              tensor_if_real32(input_gradient), last, stat, errmsg)
    end subroutine

    subroutine backward_real64(self, output_gradient, input_gradient, last, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        real(real64), target, intent(in) :: output_gradient(..)
        real(real64), target, intent(inout), optional :: input_gradient(..)
        logical, intent(in), optional :: last
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call backward_on_ends(self, tensor_if_real64(output_gradient), &
                              tensor_if_real64(input_gradient), last, stat, errmsg)
    end subroutine

    pure logical function is_true(flag)
        logical, intent(in), optional :: flag

        is_true = .false.
        if (present(flag)) is_true = flag
    end function

    subroutine update(self, lr, optimizer, momentum, nesterov, weight_decay, decay_norm_bias, &
                      clip_norm, trust_coefficient, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        real(real64), intent(in) :: lr
        integer, intent(in), optional :: optimizer
        real(real64), intent(in), optional :: momentum, weight_decay, clip_norm, trust_coefficient
        logical, intent(in), optional :: nesterov, decay_norm_bias
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(rondo_update_options) :: options

        options = rondo_update_options(c_sizeof(options), lr=lr)
        if (present(optimizer)) options%optimizer = optimizer
        if (present(momentum)) options%momentum = momentum
        if (present(nesterov)) options%nesterov = nesterov
        if (present(weight_decay)) options%weight_decay = weight_decay
        if (present(decay_norm_bias)) options%decay_norm_bias = decay_norm_bias
        if (present(clip_norm)) options%clip_norm = clip_norm
        if (present(trust_coefficient)) options%trust_coefficient = trust_coefficient
        call report(rondo_network_update(self%handle, options), stat, errmsg)
    end subroutine

    integer(int64) function updates(self)
        class(rondo_network), intent(in) :: self

        updates = rondo_network_updates(self%handle)
    end function

    subroutine all_reduce(self, samples, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        integer(int64), intent(out), optional :: samples
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer(c_int64_t) :: total

        total = 0
        call report(rondo_network_all_reduce(self%handle, total), stat, errmsg)
        if (present(samples)) samples = total
    end subroutine

    subroutine seek(self, step, sample, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        integer(int64), intent(in) :: step, sample
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(rondo_network_seek(self%handle, step, sample), stat, errmsg)
    end subroutine

    subroutine clear(self, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(rondo_network_clear(self%handle), stat, errmsg)
    end subroutine

    subroutine swap_average(self, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(rondo_network_swap_average(self%handle), stat, errmsg)
    end subroutine

    subroutine save(self, path, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        character(*), intent(in) :: path
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(rondo_network_save(self%handle, c_string(path)), stat, errmsg)
    end subroutine

    subroutine load(self, path, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        character(*), intent(in) :: path
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(rondo_network_load(self%handle, c_string(path)), stat, errmsg)
    end subroutine

    subroutine save_checkpoint(self, path, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        character(*), intent(in) :: path
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(rondo_network_save_checkpoint(self%handle, c_string(path)), stat, errmsg)
    end subroutine

    subroutine load_checkpoint(self, path, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        character(*), intent(in) :: path
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(rondo_network_load_checkpoint(self%handle, c_string(path)), stat, errmsg)
    end subroutine

    subroutine export(self, path, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        character(*), intent(in) :: path
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(rondo_network_export(self%handle, c_string(path)), stat, errmsg)
    end subroutine

    integer function parameter_count(self)
        class(rondo_network), intent(in) :: self

        parameter_count = 0
        do while (c_associated(rondo_network_parameter(self%handle, parameter_count)))
            parameter_count = parameter_count + 1
        end do
    end function

    ! Such as "conv1.weight", from index 1. Empty past the last.
    function parameter_name(self, index) result(name)
        class(rondo_network), intent(in) :: self
        integer, intent(in) :: index
        character(:), allocatable :: name
        type(rondo_parameter_info), pointer :: info

        name = ''
        if (.not. c_associated(rondo_network_parameter(self%handle, index - 1))) return
        call c_f_pointer(rondo_network_parameter(self%handle, index - 1), info)
        name = fortran_string(info%name)
    end function

    ! PyTorch's, reversed. Empty if there is no such parameter.
    function parameter_shape(self, name) result(extents)
        class(rondo_network), intent(in) :: self
        character(*), intent(in) :: name
        integer, allocatable :: extents(:)
        type(rondo_parameter_info), pointer :: info
        integer(c_int64_t), pointer :: dims(:)
        integer :: i

        allocate (extents(0))
        do i = 1, self%parameter_count()
            if (self%parameter_name(i) /= name) cycle
            call c_f_pointer(rondo_network_parameter(self%handle, i - 1), info)
            call c_f_pointer(info%dims, dims, [info%rank])
            extents = int(dims(info%rank:1:-1))
        end do
    end function

    subroutine copy_parameter(self, name, values, storing, gradient, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        character(*), intent(in) :: name
        type(rondo_tensor), intent(in) :: values
        logical, intent(in) :: storing
        logical, intent(in), optional :: gradient
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        procedure(rondo_network_get), pointer :: get, set
        integer(c_int64_t), allocatable :: extents(:)
        real(c_float), allocatable, target :: dense(:)
        character(:), allocatable :: flaw
        type(rondo_view) :: view
        integer(c_int) :: status

        get => rondo_network_get
        set => rondo_network_set
        if (is_true(gradient)) get => rondo_network_get_gradient
        if (is_true(gradient)) set => rondo_network_set_gradient
        allocate (extents, source=int(self%parameter_shape(name), c_int64_t))
        allocate (dense(product(extents)))
        call view_as_parameter(values, extents, view, flaw)
        if (size(extents) > 0 .and. flaw /= '') then
            call report(RONDO_ERROR_INPUT, stat, errmsg, 'the array for '//trim(name)//' '//flaw)
            return
        end if
        if (storing .and. size(extents) > 0) then
            status = rondo_view_pack(view, c_loc(dense))
            if (status == RONDO_OK) &
                status = set(self%handle, c_string(name), c_loc(dense), product(extents))
        else ! which also refuses a name that is no parameter's
            status = get(self%handle, c_string(name), c_loc(dense), product(extents))
            if (status == RONDO_OK) status = rondo_view_unpack(view, c_loc(dense))
        end if
        call report(status, stat, errmsg)
    end subroutine

    subroutine get_real32(self, name, values, gradient, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        character(*), intent(in) :: name
        real(real32), target, intent(inout) :: values(..)
        logical, intent(in), optional :: gradient
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call copy_parameter(self, name, rondo_tensor(values), .false., gradient, stat, errmsg)
    end subroutine

    subroutine get_real64(self, name, values, gradient, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        character(*), intent(in) :: name
        real(real64), target, intent(inout) :: values(..)
        logical, intent(in), optional :: gradient
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call copy_parameter(self, name, rondo_tensor(values), .false., gradient, stat, errmsg)
    end subroutine

    subroutine set_real32(self, name, values, gradient, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        character(*), intent(in) :: name
        real(real32), target, intent(in) :: values(..)
        logical, intent(in), optional :: gradient
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call copy_parameter(self, name, rondo_tensor(values), .true., gradient, stat, errmsg)
    end subroutine

    subroutine set_real64(self, name, values, gradient, stat, errmsg)
        class(rondo_network), intent(inout) :: self
        character(*), intent(in) :: name
        real(real64), target, intent(in) :: values(..)
        logical, intent(in), optional :: gradient
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call copy_parameter(self, name, rondo_tensor(values), .true., gradient, stat, errmsg)
    end subroutine
end module
