! Where a rank computes, and with which other ranks.
module rondo_contexts
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: real64
#ifdef RONDO_MPI_F08
    use mpi_f08, only: MPI_Comm
#endif
    use rondo_base, only: fortran_string, report
    use rondo_c
    implicit none
    private
    public :: rondo_context, context_handle, context_share

    ! The group must outlive all that was made on the context, so they count as its users.
    type :: shared_context
        type(c_ptr) :: group = c_null_ptr, handle = c_null_ptr
        integer :: users = 1
    end type

    type :: rondo_context
        private
        type(shared_context), pointer :: shared => null()
    contains
        procedure, private :: open_integer
        generic :: open => open_integer
#ifdef RONDO_MPI_F08
        procedure, private :: open_f08
        generic :: open => open_f08
#endif
        procedure :: rank => context_rank, size => context_size
        procedure :: device, set_stream, close
    end type

contains

    ! Collective. Without `comm`, this process is alone, and needs no MPI.
    subroutine open_integer(self, comm, device, precision, threads, gpu, cuda_graphs, cudnn, &
                            timeout, stat, errmsg)
        class(rondo_context), intent(inout) :: self
        integer, intent(in), optional :: comm, device, precision, threads, gpu
        logical, intent(in), optional :: cuda_graphs, cudnn
        real(real64), intent(in), optional :: timeout
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(rondo_context_options) :: options
        integer(c_int) :: status

        options%size = c_sizeof(options)
        if (present(device)) options%device = device
        if (present(precision)) options%precision = precision
        if (present(threads)) options%threads = threads
        if (present(gpu)) options%gpu = gpu
        if (present(cuda_graphs)) options%cuda_graphs = cuda_graphs
        if (present(cudnn)) options%cudnn = cudnn

        call self%close()
        allocate (self%shared)
        associate (group => self%shared%group, handle => self%shared%handle)
            status = RONDO_OK
            if (present(comm)) status = rondo_group_open_mpi_fortran(comm, group)
            if (status == RONDO_OK .and. present(timeout)) &
                status = rondo_group_set_timeout(group, timeout)
            if (status == RONDO_OK) status = rondo_context_open(options, group, handle)
        end associate
        call report(status, stat, errmsg)
        if (status /= RONDO_OK) call self%close()
    end subroutine

#ifdef RONDO_MPI_F08
    subroutine open_f08(self, comm, device, precision, threads, gpu, cuda_graphs, cudnn, timeout, &
                        stat, errmsg)
        class(rondo_context), intent(inout) :: self
        type(MPI_Comm), intent(in) :: comm
        integer, intent(in), optional :: device, precision, threads, gpu
        logical, intent(in), optional :: cuda_graphs, cudnn
        real(real64), intent(in), optional :: timeout
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call self%open_integer(comm%MPI_VAL, device, precision, threads, gpu, cuda_graphs, cudnn, &
                               timeout, stat, errmsg)
    end subroutine
#endif

    ! Null unless it is open.
    type(c_ptr) function context_handle(context)
        type(rondo_context), intent(in) :: context

        context_handle = c_null_ptr
        if (associated(context%shared)) context_handle = context%shared%handle
    end function

    type(c_ptr) function group_of(context)
        type(rondo_context), intent(in) :: context

        group_of = c_null_ptr
        if (associated(context%shared)) group_of = context%shared%group
    end function

    ! Makes `user` another reference, which must be closed too.
    subroutine context_share(context, user)
        type(rondo_context), intent(in) :: context
        type(rondo_context), intent(out) :: user

        user%shared => context%shared
        if (associated(user%shared)) user%shared%users = user%shared%users + 1
    end subroutine

    ! From 0, as in MPI.
    integer function context_rank(self)
        class(rondo_context), intent(in) :: self

        context_rank = rondo_group_rank(group_of(self))
    end function

    integer function context_size(self)
        class(rondo_context), intent(in) :: self

        context_size = rondo_group_size(group_of(self))
    end function

    ! Such as "cpu (avx2)" or "cuda:1 NVIDIA H100".
    function device(self)
        class(rondo_context), intent(in) :: self
        character(:), allocatable :: device
        type(rondo_placement), pointer :: placement

        device = ''
        if (.not. associated(self%shared)) return
        call c_f_pointer(rondo_context_placement(context_handle(self), self%rank()), placement)
        device = fortran_string(c_loc(placement%device))
    end function

    ! Orders its networks with a cudaStream_t of the caller's.
    subroutine set_stream(self, stream, stat, errmsg)
        class(rondo_context), intent(inout) :: self
        type(c_ptr), intent(in) :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(rondo_context_set_stream(context_handle(self), stream), stat, errmsg)
    end subroutine

    ! Collective, and so no finaliser, which could run after MPI_Finalize.
    subroutine close(self)
        class(rondo_context), intent(inout) :: self

        if (.not. associated(self%shared)) return
        self%shared%users = self%shared%users - 1
        if (self%shared%users == 0) then
            call rondo_context_close(self%shared%handle)
            call rondo_group_close(self%shared%group)
            deallocate (self%shared)
        end if
        nullify (self%shared)
    end subroutine
end module
