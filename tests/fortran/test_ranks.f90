! On 3 ranks: both kinds of communicator, and one rank's mistake in a collective call.
program test_ranks
    use, intrinsic :: iso_fortran_env, only: int64
    use checks
    use mpi_f08
    implicit none

    type(rondo_context) :: context
    type(rondo_graph) :: graph
    type(rondo_network) :: network
    integer :: rank
    integer(int64) :: samples
    real(real64) :: x(2, 3), y(1, 3), bias

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call open_on_a_part()
    call check(context%size() == merge(2, 1, rank < 2), 'the size of an integer communicator')
    call context%open(MPI_COMM_WORLD, timeout=300.0_real64)
    call check(context%rank() == rank, 'the rank in a type(MPI_Comm)')

    call graph%create()
    call graph%output(graph%linear('fc', graph%input([2]), 1))
    call network%create(context, graph, batch=3)
    call context%close() ! the network keeps the group
    x = 1
    call network%forward(x(:, :rank + 1), y(:, :rank + 1))
    y = rank
    if (rank == 1) then
        call network%backward(x, last=.true., stat=stat, errmsg=errmsg)
        call check_refused('output_gradients(1) has the shape (2, 3)')
    else
        call network%backward(y(:, :rank + 1), last=.true., stat=stat, errmsg=errmsg)
        call check_refused('output gradient 0')
    end if

    call network%backward(y(:, :rank + 1))
    call network%all_reduce(samples)
    call network%get('fc.bias', bias, gradient=.true.)
    call check(samples == 6 .and. near(bias, 8.0_real64), 'the sum over the ranks')
    call network%destroy()
    call graph%destroy()
    call MPI_Finalize()

contains

    ! MPI_VAL is the handle that `use mpi` has.
    subroutine open_on_a_part()
        type(MPI_Comm) :: part

        call MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, part)
        call context%open(part%MPI_VAL)
        call MPI_Comm_free(part)
    end subroutine
end program
