! A solver that trains a surrogate of itself as it runs, and then calls it:
!   mpirun -np 4 ./surrogate NETWORK.onnx [STEPS [CHECKPOINT]]
! It solves the FitzHugh-Nagumo equations for an ensemble, on a periodic domain of which each rank
! has one patch. The network maps a patch with its halo to the patch LEAP time steps later.
! docs/how-to/fortran.md makes the ONNX file. A run goes on from CHECKPOINT, if that exists.
program surrogate
    use, intrinsic :: iso_fortran_env, only: error_unit, real64
    use mpi_f08
    use rondo
    implicit none

    integer, parameter :: NX = 16, NY = 16, HALO = 2, SPECIES = 2, MEMBERS = 4, LEAP = 10
    real(real64), allocatable :: u(:, :, :, :)
    type(rondo_context) :: context
    type(rondo_network) :: network
    character(4096) :: onnx_file, checkpoint, argument
    integer :: steps, step, rank, ranks, provided
    logical :: resumes

    call get_command_argument(1, onnx_file)
    call get_command_argument(2, argument)
    call get_command_argument(3, checkpoint)
    if (onnx_file == '') error stop 'usage: surrogate NETWORK.onnx [STEPS [CHECKPOINT]]'
    steps = 300
    if (argument /= '') read (argument, *) steps

    call MPI_Init_thread(MPI_THREAD_SERIALIZED, provided)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    allocate (u(1 - HALO:NX + HALO, 1 - HALO:NY + HALO, SPECIES, MEMBERS))

    call rondo_set_log_unit(error_unit)
    call context%open(MPI_COMM_WORLD, precision=RONDO_PRECISION_FP32)
    call import_network()
    inquire (file=checkpoint, exist=resumes)
    call MPI_Bcast(resumes, 1, MPI_LOGICAL, 0, MPI_COMM_WORLD)
    if (resumes) call network%load_checkpoint(checkpoint)

    do step = int(network%updates()) + 1, steps
        call learn(step)
    end do
    if (checkpoint /= '') call network%save_checkpoint(checkpoint)
    call forecast(leaps=3)

    call network%destroy()
    call context%close()
    call MPI_Finalize()

contains

    ! The file's network, with a second input for the target, and a second output for the loss.
    subroutine import_network()
        type(rondo_graph) :: graph
        type(rondo_value) :: prediction, target

        call graph%create()
        prediction = graph%onnx(onnx_file)
        target = graph%input([NX, NY, SPECIES])
        call graph%output(prediction)
        call graph%output(graph%mse_loss(prediction, target))
        call network%create(context, graph, batch=MEMBERS)
        call graph%destroy()
    end subroutine

    subroutine learn(step)
        integer, intent(in) :: step
        real(real64), allocatable :: before(:, :, :, :)
        real(real64) :: losses(MEMBERS), loss

        call start(seed=step)
        allocate (before, source=u)
        call advance(u, LEAP)

        call network%forward(before, target=u(1:NX, 1:NY, :, :), loss=losses)
        call network%backward(last=.true.)
        call network%update(lr=0.02_real64 / (1 + step / 50.0_real64), &
                            optimizer=RONDO_OPTIMIZER_ADAMW)

        if (step > 1 .and. step < steps .and. mod(step, 100) /= 0) return
        loss = mean_over_ranks(sum(losses) / MEMBERS)
        if (rank == 0) print '(a, i0, a, es9.3)', 'step ', step, ': mean squared error ', loss
    end subroutine

    ! From a state that training has not seen, the surrogate runs beside the solver.
    subroutine forecast(leaps)
        integer, intent(in) :: leaps
        real(real64), allocatable :: initial(:, :, :, :), now(:, :, :, :), next(:, :, :, :)
        real(real64) :: error, change
        integer :: i

        call start(seed=0)
        allocate (initial, now, next, source=u)
        do i = 1, leaps
            call network%infer(now, next(1:NX, 1:NY, :, :))
            call exchange_halos(next)
            now(:, :, :, :) = next
        end do
        call advance(u, leaps * LEAP)

        error = mean_over_ranks(sum((now - u)**2) / size(u))
        change = mean_over_ranks(sum((initial - u)**2) / size(u))
        if (rank == 0) print '(a, i0, a, f5.3, a, i0, 2a)', 'forecast of ', leaps * LEAP, &
            ' time steps: relative error ', sqrt(error / change), ' on ', ranks, ' ranks, ', &
            context%device()
    end subroutine

    ! ---- The solver, which knows nothing of rondo.

    ! Smoothed noise that depends on the seed and the rank alone.
    subroutine start(seed)
        integer, intent(in) :: seed
        integer :: words, i

        call random_seed(size=words)
        call random_seed(put=[(seed * ranks + rank + 7919 * i, i=1, words)])
        call random_number(u)
        u(:, :, :, :) = 4 * u - 2
        call exchange_halos(u)
        call advance(u, LEAP)
    end subroutine

    subroutine advance(field, time_steps)
        real(real64), intent(inout) :: field(1 - HALO:, 1 - HALO:, :, :)
        integer, intent(in) :: time_steps
        real(real64), parameter :: DT = 0.05_real64, DIFFUSION = 0.5_real64
        real(real64) :: rate(NX, NY, SPECIES, MEMBERS)
        integer :: t

        do t = 1, time_steps
            rate = DIFFUSION * (field(0:NX - 1, 1:NY, :, :) + field(2:NX + 1, 1:NY, :, :) + &
                                field(1:NX, 0:NY - 1, :, :) + field(1:NX, 2:NY + 1, :, :) - &
                                4 * field(1:NX, 1:NY, :, :))
            associate (v => field(1:NX, 1:NY, 1, :), w => field(1:NX, 1:NY, 2, :))
                rate(:, :, 1, :) = rate(:, :, 1, :) + v - v**3 - w
                rate(:, :, 2, :) = rate(:, :, 2, :) + (v - w) / 2
            end associate
            field(1:NX, 1:NY, :, :) = field(1:NX, 1:NY, :, :) + DT * rate
            call exchange_halos(field)
        end do
    end subroutine

    ! The ranks' patches follow each other in y.
    subroutine exchange_halos(field)
        real(real64), intent(inout) :: field(1 - HALO:, 1 - HALO:, :, :)

        field(:0, 1:NY, :, :) = field(NX - HALO + 1:NX, 1:NY, :, :)
        field(NX + 1:, 1:NY, :, :) = field(1:HALO, 1:NY, :, :)
        field(:, :0, :, :) = shifted(field(:, NY - HALO + 1:NY, :, :), 1)
        field(:, NY + 1:, :, :) = shifted(field(:, 1:HALO, :, :), -1)
    end subroutine

    ! Sends these rows so many ranks on, and gives those that arrive.
    function shifted(rows, by)
        real(real64), intent(in) :: rows(:, :, :, :)
        integer, intent(in) :: by
        real(real64) :: shifted(NX + 2 * HALO, HALO, SPECIES, MEMBERS)

        shifted = rows
        call MPI_Sendrecv_replace(shifted, size(shifted), MPI_DOUBLE_PRECISION, &
                                  modulo(rank + by, ranks), 0, modulo(rank - by, ranks), 0, &
                                  MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    end function

    real(real64) function mean_over_ranks(own) result(mean)
        real(real64), intent(in) :: own

        call MPI_Allreduce(own / ranks, mean, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
    end function
end program
