! Fortran's arrays as rondo's views. The elements stay where they are, and are never read here, so
! they may be in a GPU's memory.
module rondo_tensors
    use, intrinsic :: iso_c_binding
    use rondo_base, only: decimal, tuple
    use rondo_c, c_tensor => rondo_tensor
    implicit none
    private
    public :: rondo_tensor, RONDO_NONE, is_given, tensor_if_real32, tensor_if_real64
    public :: extents_of, view_as_samples, view_as_parameter

    integer, parameter :: LEFT_OUT = -1

    ! An array, by reference. Strides are in bytes.
    type, bind(C) :: rondo_tensor
        private
        type(c_ptr) :: data = c_null_ptr
        integer(c_int) :: type = RONDO_TYPE_FP32, rank = LEFT_OUT, channel_dim = 0
        integer(c_int64_t) :: extents(RONDO_AXES) = 1, strides(RONDO_AXES) = 0
    end type

    ! In a list of tensors, one that is left out.
    type(rondo_tensor), parameter :: RONDO_NONE = rondo_tensor()

    ! The arrays are pointers, so that the compiler asks for a TARGET, and can never pass a copy
    ! that dies before the tensor does. Without bind(C), gfortran 12 misplaces cells%density.
    interface rondo_tensor
        module procedure tensor_real32, tensor_real64, tensor_int32
    end interface

contains

    type(rondo_tensor) function tensor_real32(array, channel_dim) result(tensor) bind(C, name='')
        real(c_float), pointer, intent(in) :: array(..)
        integer(c_int), parameter :: element_type = RONDO_TYPE_FP32
        include 'describe_array.inc'
    end function

    type(rondo_tensor) function tensor_real64(array, channel_dim) result(tensor) bind(C, name='')
        real(c_double), pointer, intent(in) :: array(..)
        integer(c_int), parameter :: element_type = RONDO_TYPE_FP64
        include 'describe_array.inc'
    end function

    type(rondo_tensor) function tensor_int32(array, channel_dim) result(tensor) bind(C, name='')
        integer(c_int32_t), pointer, intent(in) :: array(..)
        integer(c_int), parameter :: element_type = RONDO_TYPE_INT32
        include 'describe_array.inc'
    end function

    ! From the addresses of the first element, and of its neighbour along each dimension.
    subroutine locate(tensor, addresses)
        type(rondo_tensor), intent(inout) :: tensor
        type(c_ptr), intent(in) :: addresses(0:)
        integer :: dim

        tensor%data = addresses(0)
        do dim = 1, tensor%rank
            tensor%strides(dim) = transfer(addresses(dim), 0_c_intptr_t) - &
                                  transfer(addresses(0), 0_c_intptr_t)
        end do
    end subroutine

    type(rondo_tensor) function tensor_if_real32(array) result(tensor)
        real(c_float), target, intent(in), optional :: array(..)

        if (present(array)) tensor = tensor_real32(array)
    end function

    type(rondo_tensor) function tensor_if_real64(array) result(tensor)
        real(c_double), target, intent(in), optional :: array(..)

        if (present(array)) tensor = tensor_real64(array)
    end function

    elemental logical function is_given(tensor)
        type(rondo_tensor), intent(in) :: tensor

        is_given = tensor%rank /= LEFT_OUT
    end function

    ! A sample's, in Fortran's order.
    pure function extents_of(sample)
        type(rondo_shape), intent(in) :: sample
        integer(c_int64_t) :: extents_of(4)

        extents_of = [sample%width, sample%height, sample%depth, sample%channels]
    end function

    ! What keeps any view from being made of the tensor, or nothing.
    function flaw_of(tensor) result(flaw)
        type(rondo_tensor), intent(in) :: tensor
        character(:), allocatable :: flaw

        flaw = ''
        if (tensor%rank > RONDO_AXES) then
            flaw = 'has the rank '//decimal(tensor%rank)//', but the most is 5'
        else if (.not. c_associated(tensor%data)) then
            flaw = 'is empty or not allocated'
        else if (any(mod(tensor%strides, element_bytes(tensor)) /= 0)) then
            flaw = 'has elements that are not aligned'
        else if (tensor%channel_dim < 0 .or. tensor%channel_dim > tensor%rank) then
            flaw = 'has no dimension '//decimal(tensor%channel_dim)//' for its channels'
        end if
    end function

    pure integer(c_int64_t) function element_bytes(tensor)
        type(rondo_tensor), intent(in) :: tensor

        element_bytes = merge(8, 4, tensor%type == RONDO_TYPE_FP64)
    end function

    ! Whose axis axes(i) is the array's dimension dims(i), or has the size 1 if that is 0.
    type(rondo_view) function view_along(tensor, axes, dims) result(view)
        type(rondo_tensor), intent(in) :: tensor
        integer, intent(in) :: axes(RONDO_AXES), dims(RONDO_AXES)
        integer :: i

        view = rondo_view(c_sizeof(view), tensor%data, tensor%type)
        do i = 1, RONDO_AXES
            if (dims(i) == 0) cycle
            view%sizes(axes(i)) = tensor%extents(dims(i))
            view%strides(axes(i)) = tensor%strides(dims(i)) / element_bytes(tensor)
        end do
    end function

    ! Finds the dimensions that are the width, height, depth, channels and batch. They come in that
    ! order, but for a channel_dim, and one of extent 1 may be missing.
    subroutine match(tensor, wanted, dims, matches)
        type(rondo_tensor), intent(in) :: tensor
        integer(c_int64_t), intent(in) :: wanted(4)
        integer, intent(out) :: dims(RONDO_AXES)
        logical, intent(out) :: matches
        integer, parameter :: CHANNELS = 4, BATCH = 5
        integer :: axis, dim

        dims = 0
        dims(CHANNELS) = tensor%channel_dim
        dim = 1
        do axis = 1, BATCH
            if (dim == tensor%channel_dim) dim = dim + 1
            if (dim > tensor%rank .or. dims(axis) /= 0) cycle
            if (axis < BATCH) then
                if (tensor%extents(dim) /= wanted(min(axis, CHANNELS))) cycle
            end if
            dims(axis) = dim
            dim = dim + 1
        end do
        if (dim == tensor%channel_dim) dim = dim + 1
        matches = dim > tensor%rank .and. &
                  all(merge(tensor%extents(max(dims(:4), 1)), 1_c_int64_t, dims(:4) > 0) == wanted)
    end subroutine

    ! The view's data is null for a tensor that is left out. `flaw` is empty unless it does not fit.
    subroutine view_as_samples(tensor, sample, view, flaw)
        type(rondo_tensor), intent(in) :: tensor
        type(rondo_shape), intent(in) :: sample
        type(rondo_view), intent(out) :: view
        character(:), allocatable, intent(out) :: flaw
        integer :: dims(RONDO_AXES)
        logical :: matches

        view%size = c_sizeof(view)
        flaw = ''
        if (.not. is_given(tensor)) return
        flaw = flaw_of(tensor)
        if (flaw /= '') return
        call match(tensor, extents_of(sample), dims, matches)
        if (matches) then
            view = view_along(tensor, [RONDO_AXIS_WIDTH, RONDO_AXIS_HEIGHT, RONDO_AXIS_DEPTH, &
                                       RONDO_AXIS_CHANNELS, RONDO_AXIS_BATCH], dims)
        else
            flaw = 'has the shape '//tuple(tensor%extents(:tensor%rank))// &
                   ', but a sample is (x, y, z, channels) = '//tuple(extents_of(sample))// &
                   '; the batch comes last, and dimensions of extent 1 may be left out'
        end if
    end subroutine

    ! A view that packs in the array's element order. The array has these extents, or is flat.
    subroutine view_as_parameter(tensor, extents, view, flaw)
        type(rondo_tensor), intent(in) :: tensor
        integer(c_int64_t), intent(in) :: extents(:)
        type(rondo_view), intent(out) :: view
        character(:), allocatable, intent(out) :: flaw
        logical :: fits

        flaw = flaw_of(tensor)
        if (flaw /= '') return
        fits = tensor%rank <= 1 .and. tensor%extents(1) == product(extents)
        if (tensor%rank == size(extents)) fits = all(tensor%extents(:tensor%rank) == extents)
        if (.not. fits) flaw = 'has the shape '//tuple(tensor%extents(:tensor%rank))// &
                               ', but needs '//tuple(extents)//', which is PyTorch''s reversed'
        view = view_along(tensor, [RONDO_AXIS_CHANNELS, RONDO_AXIS_WIDTH, RONDO_AXIS_HEIGHT, &
                                   RONDO_AXIS_DEPTH, RONDO_AXIS_BATCH], [1, 2, 3, 4, 5])
    end subroutine
end module
