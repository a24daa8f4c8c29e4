! Every kind of array reaches the network with its axes in their places.
program test_arrays
    use, intrinsic :: iso_fortran_env, only: int32
    use checks
    implicit none

    type(rondo_context) :: context
    type(rondo_graph) :: graph
    type(rondo_network) :: network

    call context%open()
    call sections_of_volumes()
    call dimensions_of_extent_one()
    call components_and_interleaved_channels()
    call labels()
    call misuse()
    call network%destroy()
    call graph%destroy()
    call context%close()

contains

    ! Flatten numbers a sample's elements as PyTorch does, which is Fortran's element order.
    subroutine create_flatten(extents)
        integer, intent(in) :: extents(:)

        call graph%create()
        call graph%output(graph%flatten(graph%input(extents)))
        call network%create(context, graph, batch=3, input_gradients=.true.)
    end subroutine

    subroutine sections_of_volumes()
        real(real64), target :: u(0:5, -1:4, 4, 3, 3), du(0:5, -1:4, 4, 3, 3), want(0:5, -1:4, 4, 3, 3)
        real(real64) :: flat(48, 2)
        real(real32), target :: single(0:49, 2)

        call create_flatten([4, 3, 2, 2])
        call check(all(network%input_shape(1) == [4, 3, 2, 2]), 'the input''s shape')
        call random_number(u)
        call network%forward(u(1:4, 2:0:-1, ::2, 2:, ::2), flat)
        call check(all(near(flat, reshape(u(1:4, 2:0:-1, ::2, 2:, ::2), shape(flat)))), 'a section')

        du = -1
        want = -1
        want(4:1:-1, 1:3, 2:3, :2, 2:) = u(1:4, 2:0:-1, ::2, 2:, ::2)
        call network%backward(flat, du(4:1:-1, 1:3, 2:3, :2, 2:))
        call check(all(near(du, want)), 'a gradient within its halo')

        single = -1
        call network%infer([rondo_tensor(u(1:4, 2:0:-1, ::2, 2:, ::2))], [rondo_tensor(single(1:48, :))])
        call check(all(near(real(single(1:48, :), real64), flat)), 'two kinds in one call')
        call check(all(single(::49, :) < 0), 'the halo of an output')
    end subroutine

    subroutine dimensions_of_extent_one()
        real(real32) :: u(3, 2, 3), flat(6, 3)

        call create_flatten([3, 2, 1])
        call random_number(u)
        call network%infer(u, flat)
        call check(all(abs(flat - reshape(u, [6, 3])) <= 0), 'no dimension for one channel')
        call network%infer(u(:, :, 2), flat(:, 1))
        call check(all(abs(flat(:, 1) - flat(:, 2)) <= 0), 'no dimension for one sample')
        call network%infer(reshape(2 * u, [3, 2, 1, 1, 3]), flat)
        call check(all(abs(flat - 2 * reshape(u, [6, 3])) <= 0), 'an expression of full rank')
    end subroutine

    subroutine components_and_interleaved_channels()
        type :: cell
            real(real64) :: density, energy, pressure
        end type
        type(cell), target :: cells(0:4, 2)
        real(real64), allocatable, target :: q(:, :, :), flat(:)

        call create_flatten([3, 2])
        allocate (q(2, -1:5, 1), flat(6))
        call random_number(q)
        call network%infer([rondo_tensor(q(:, 1:3, :), channel_dim=1)], [rondo_tensor(flat)])
        call check(all(near(flat, [q(1, 1:3, 1), q(2, 1:3, 1)])), 'channels that vary fastest')

        cells = cell(-1, 0, -1)
        cells(1:3, :)%energy = reshape([1, 2, 3, 4, 5, 6], [3, 2])
        call network%infer([rondo_tensor(cells(1:3, :)%energy)], [rondo_tensor(flat)])
        call check(all(near(flat, real([1, 2, 3, 4, 5, 6], real64))), 'a component')
        flat(:) = 0
        call network%infer(cells(1:3, :)%energy, flat)
        call check(all(near(flat, real([1, 2, 3, 4, 5, 6], real64))), 'a component, given directly')
    end subroutine

    subroutine labels()
        type(rondo_value) :: logits
        real(real64), target :: x(2, 2), losses(2)
        integer(int32), target :: classes(3)

        call graph%create()
        logits = graph%input([2])
        call graph%output(graph%cross_entropy(logits, graph%label_input()))
        call network%create(context, graph, batch=2)
        x = reshape([0, 1, 0, 2], [2, 2])
        classes = [1, 99, 0]
        call network%infer([rondo_tensor(x), rondo_tensor(classes(::2))], [rondo_tensor(losses)])
        call check(all(near(losses, log(1 + exp([-1.0_real64, 2.0_real64])))), 'labels')
    end subroutine

    subroutine misuse()
        real(real64), target :: u(4, 3, 2, 4), flat(24, 4), deep(4, 3, 2, 1, 1, 1)
        real(real64), pointer :: nothing(:)

        u = 0
        deep = 0
        nothing => null()
        call create_flatten([4, 3, 2])
        call network%infer(u(:3, :, :, 1), flat(:, 1), stat=stat, errmsg=errmsg)
        call check_refused('inputs(1) has the shape (3, 3, 2), but a sample is '// &
                           '(x, y, z, channels) = (4, 3, 1, 2)')
        call network%infer(u(:, :, 1, 1), flat(:, 1), stat=stat, errmsg=errmsg)
        call check_refused('inputs(1) has the shape (4, 3),')
        call network%infer(u(:, :, :, :2), flat(:, :3), stat=stat, errmsg=errmsg)
        call check_refused('has 3 samples, but the batch has 2')
        call network%infer(u, flat, stat=stat, errmsg=errmsg)
        call check_refused('made for 1 to 3')
        call network%infer(u(:, :, :, 1), flat(:, :0), stat=stat, errmsg=errmsg)
        call check_refused('outputs(1) is empty')
        call network%infer(deep, flat(:, 1), stat=stat, errmsg=errmsg)
        call check_refused('has the rank 6')
        call network%infer([rondo_tensor(u(:, :, :, 1))], [rondo_tensor(nothing)], stat, errmsg)
        call check_refused('outputs(1) is empty or not allocated')
        call network%infer([rondo_tensor(u(:, :, :, 1), channel_dim=4)], [RONDO_NONE], stat, errmsg)
        call check_refused('has no dimension 4')
        call network%infer(u(:, :, :, 1), flat(:, 1), target=flat(:, 2), stat=stat, errmsg=errmsg)
        call check_refused('the number of inputs is 2, but the network has 1')
        call network%destroy()
        call network%infer(u, flat, stat=stat, errmsg=errmsg)
        call check_refused('network is NULL')
    end subroutine
end program
