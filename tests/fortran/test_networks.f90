! Parameters, updates and files.
program test_networks
    use checks
    implicit none

    type(rondo_context) :: context
    type(rondo_graph) :: graph
    type(rondo_network) :: network
    real(real64), parameter :: weight(3, 2) = reshape([1, 2, 3, 4, 5, 6], [3, 2])
    real(real64), parameter :: x(3) = [1, 0, -2], y(2) = matmul(x, weight), zeros(2) = 0

    call context%open(device=RONDO_DEVICE_CPU, threads=1)
    call check(context%size() == 1, 'one rank')
    call check(index(context%device(), 'cpu') == 1, 'the device')
    call check(verify(rondo_version(), '0123456789.') == 0, 'the version')
    call create_linear()
    call one_step()
    call files()
    call misuse()
    call context%close() ! the network keeps what it needs
    call network%clear()
    call network%destroy()
    call graph%destroy()

contains

    subroutine create_linear()
        type(rondo_value) :: prediction

        call graph%create()
        prediction = graph%linear('fc', graph%input([3]), 2)
        call graph%output(prediction)
        call graph%output(graph%mse_loss(prediction, graph%input([2])))
        call network%create(context, graph, batch=2)
        call network%set('fc.weight', weight)
        call network%set('fc.bias', [0.0_real32, 0.0_real32])
        call check(network%parameter_count() == 2, 'the number of parameters')
        call check(network%parameter_name(2) == 'fc.bias', 'a parameter''s name')
    end subroutine

    subroutine one_step()
        real(real64) :: got(2), loss, values(0:4, 2), gradient(3, 2)

        call network%forward(x, got, target=zeros, loss=loss)
        call check(all(near(got, y)) .and. near(loss, sum(y**2) / 2), 'forward')
        call network%backward()
        gradient = spread(x, 2, 2) * spread(y, 1, 3)
        call network%get('fc.weight', values(1:3, :), gradient=.true.)
        call check(all(near(values(1:3, :), gradient)), 'the gradient')
        call network%set('fc.weight', 2 * gradient, gradient=.true.)
        call network%update(lr=0.125_real64, weight_decay=0.5_real64)
        call network%get('fc.weight', values(1:3, :))
        call check(all(near(values(1:3, :), weight - (2 * gradient + weight / 2) / 8)), 'the update')
    end subroutine

    subroutine remove(path)
        character(*), intent(in) :: path
        integer :: unit

        open (newunit=unit, file=path, status='old')
        close (unit, status='delete')
    end subroutine

    subroutine files()
        character(64), parameter :: weights = 'fortran weights.safetensors', checkpoint = 'fortran.h5'
        type(rondo_network) :: other
        real(real64) :: want(2), got(2)

        call network%infer(x, want)
        call network%save(weights)
        call network%save_checkpoint(checkpoint)

        call other%create(context, graph, batch=1)
        call other%load_checkpoint(checkpoint)
        call other%infer(x, got)
        call check(all(near(got, want)), 'a checkpoint''s weights')
        call check(other%updates() == 1, 'a checkpoint''s step')

        call graph%load(weights)
        call other%create(context, graph, batch=1, training=.false.)
        call other%load(weights)
        got = 0
        call other%infer(x, got)
        call check(all(near(got, want)), 'inference from the weights alone')
        call other%destroy()
        call remove(weights)
        call remove(checkpoint)
    end subroutine

    subroutine misuse()
        type(rondo_context) :: other
        type(rondo_network) :: borrower

        call network%set('fc.weight', transpose(weight), stat=stat, errmsg=errmsg)
        call check_refused('has the shape (2, 3), but needs (3, 2)')
        call network%set('fc.wait', weight, stat=stat, errmsg=errmsg)
        call check_refused('fc.wait')
        call network%load('no such file', stat, errmsg)
        call check_refused('no such file')
        call network%backward(stat=stat, errmsg=errmsg)
        call check_refused('needs a rondo_network_forward')
        call other%open(comm=0, stat=stat, errmsg=errmsg)
        call check_refused('between MPI_Init and MPI_Finalize')
        call borrower%create(context, graph, batch=1, borrow_inputs=.true.)
        call borrower%forward(real(x, real32), stat=stat, errmsg=errmsg)
        call check_refused('with borrow_inputs')
        call borrower%destroy()
    end subroutine
end program
