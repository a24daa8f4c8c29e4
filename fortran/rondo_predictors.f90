! Inference from the weights that `rondo train` saved, with the normalisation that they store.
module rondo_predictors
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use rondo_base, only: c_string, decimal, report
    use rondo_c, c_tensor => rondo_tensor
    use rondo_contexts, only: rondo_context, context_handle, context_share
    use rondo_tensors
    implicit none
    private
    public :: rondo_predictor

    type :: rondo_predictor
        private
        type(c_ptr) :: model = c_null_ptr, handle = c_null_ptr
        type(rondo_context) :: context
        type(rondo_shape) :: input = rondo_shape(0, 0, 0, 0, 0), output = rondo_shape(0, 0, 0, 0, 0)
        logical :: takes_bytes = .false.
    contains
        procedure :: load, destroy, input_shape, output_shape
        generic :: infer => infer_tensors, infer_real32, infer_real64
        procedure, private :: infer_tensors, infer_real32, infer_real64
    end type

contains

    ! Collective. `batch` samples are computed at a time; the default is a number that fits.
    subroutine load(self, context, path, batch, stat, errmsg)
        class(rondo_predictor), intent(inout) :: self
        type(rondo_context), intent(in) :: context
        character(*), intent(in) :: path
        integer, intent(in), optional :: batch
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(len_trim(path) + 1, c_char), target :: weights
        type(rondo_model_options) :: options
        integer(c_int64_t) :: at_a_time
        integer(c_int) :: status

        weights = c_string(path)
        options%size = c_sizeof(options)
        options%weights = c_loc(weights)
        options%for_training = .false.
        at_a_time = 0
        if (present(batch)) at_a_time = batch

        call self%destroy()
        call context_share(context, self%context)
        status = rondo_model_create(context_handle(context), options, self%model)
        if (status == RONDO_OK) status = rondo_predictor_create(self%model, at_a_time, self%handle)
        call report(status, stat, errmsg)
        if (status == RONDO_OK) then
            call learn_shapes(self)
        else
            call self%destroy()
        end if
    end subroutine

    subroutine learn_shapes(self)
        class(rondo_predictor), intent(inout) :: self
        type(rondo_model_info), pointer :: info

        call c_f_pointer(rondo_model_describe(self%model), info)
        self%takes_bytes = info%pixel_type == RONDO_PIXEL_UINT8
        self%input = rondo_shape(0, info%depth, info%height, info%width, info%channels)
        self%output = rondo_shape(0, info%depth, info%height, info%width, info%classes)
        if (info%outputs == info%classes) self%output = rondo_shape(0, 1, 1, 1, info%classes)
    end subroutine

    subroutine destroy(self)
        class(rondo_predictor), intent(inout) :: self

        call rondo_predictor_destroy(self%handle)
        call rondo_model_destroy(self%model)
        self%handle = c_null_ptr
        self%model = c_null_ptr
        call self%context%close()
    end subroutine

    ! [nx, ny, nz, channels].
    function input_shape(self)
        class(rondo_predictor), intent(in) :: self
        integer :: input_shape(4)

        input_shape = int(extents_of(self%input))
    end function

    function output_shape(self)
        class(rondo_predictor), intent(in) :: self
        integer :: output_shape(4)

        output_shape = int(extents_of(self%output))
    end function

    ! `flaw` is empty if the tensors fit.
    subroutine make_views(self, input, output, x, y, flaw)
        class(rondo_predictor), intent(in) :: self
        type(rondo_tensor), intent(in) :: input, output
        type(rondo_view), intent(out) :: x, y
        character(:), allocatable, intent(out) :: flaw
        character(:), allocatable :: input_flaw, output_flaw

        call view_as_samples(input, self%input, x, input_flaw)
        call view_as_samples(output, self%output, y, output_flaw)
        flaw = ''
        if (.not. c_associated(self%handle)) then
            flaw = 'the predictor has loaded no weights'
        else if (input_flaw /= '') then
            flaw = 'the input '//input_flaw
        else if (output_flaw /= '') then
            flaw = 'the output '//output_flaw
        else if (any([x%type, y%type] == RONDO_TYPE_INT32)) then
            flaw = 'a predictor takes and gives real arrays'
        else if (x%sizes(RONDO_AXIS_BATCH) /= y%sizes(RONDO_AXIS_BATCH)) then
            flaw = 'the input has '//decimal(int(x%sizes(RONDO_AXIS_BATCH)))// &
                   ' samples, but the output has '//decimal(int(y%sizes(RONDO_AXIS_BATCH)))
        end if
    end subroutine

    elemental logical function is_byte(pixel)
        real(c_float), intent(in) :: pixel

        is_byte = pixel >= 0 .and. pixel <= 255 .and. .not. pixel > aint(pixel)
    end function

    ! For any number of samples in host memory, not normalised. Gives logits, or values in the
    ! targets' units.
    subroutine infer_tensors(self, input, output, stat, errmsg)
        class(rondo_predictor), intent(inout) :: self
        type(rondo_tensor), intent(in) :: input, output
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        real(c_float), allocatable, target :: pixels(:), results(:)
        character(kind=c_char), allocatable, target :: bytes(:)
        character(:), allocatable :: flaw
        type(rondo_view) :: x, y
        type(c_ptr) :: images
        integer(c_int) :: status

        call make_views(self, input, output, x, y, flaw)
        allocate (pixels(product(x%sizes)), results(product(y%sizes)))
        images = c_loc(pixels)
        status = RONDO_ERROR_INPUT
        if (flaw == '') status = rondo_view_pack(x, images)
        if (status == RONDO_OK .and. self%takes_bytes) then
            if (all(is_byte(pixels))) then
                allocate (bytes, source=char(nint(pixels), c_char))
                images = c_loc(bytes)
            else
                status = RONDO_ERROR_INPUT
                flaw = 'these weights take uint8 pixels; give whole numbers from 0 to 255'
            end if
        end if
        if (status == RONDO_OK) status = &
            rondo_predictor_run(self%handle, images, x%sizes(RONDO_AXIS_BATCH), c_loc(results))
        if (status == RONDO_OK) status = rondo_view_unpack(y, c_loc(results))
        call report(status, stat, errmsg, flaw)
    end subroutine

    subroutine infer_real32(self, input, output, stat, errmsg)
        class(rondo_predictor), intent(inout) :: self
        real(real32), target, intent(in) :: input(..)
        real(real32), target, intent(inout) :: output(..)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call self%infer(rondo_tensor(input), rondo_tensor(output), stat, errmsg)
    end subroutine

    subroutine infer_real64(self, input, output, stat, errmsg)
        class(rondo_predictor), intent(inout) :: self
        real(real64), target, intent(in) :: input(..)
        real(real64), target, intent(inout) :: output(..)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call self%infer(rondo_tensor(input), rondo_tensor(output), stat, errmsg)
    end subroutine
end module
