! Each layer is the one that it is named for, and takes its axes in Fortran's order.
program test_graphs
    use checks
    implicit none

    type(rondo_context) :: context
    type(rondo_graph) :: g
    type(rondo_network) :: network
    type(rondo_value) :: x
    real(real64), parameter :: v(4) = [-2.0_real64, -0.5_real64, 1.0_real64, 4.0_real64]
    real(real64), parameter :: centred(4) = v - sum(v) / 4
    real(real64), parameter :: normalised(4) = centred / sqrt(sum(centred**2) / 4 + 1)

    call context%open()
    call activations()
    call joins_and_losses()
    call windows()
    call norms()
    call shapes()
    call misuse()
    call network%destroy()
    call g%destroy()
    call context%close()

contains

    subroutine begin(extents)
        integer, intent(in) :: extents(:)

        call g%create()
        x = g%input(extents)
    end subroutine

    ! Of the input v. Then begins a graph with the same input.
    subroutine check_values(y, want, what)
        type(rondo_value), intent(in) :: y
        real(real64), intent(in) :: want(:)
        character(*), intent(in) :: what
        real(real64) :: got(size(want))
        integer :: extents(4)

        extents = g%shape(x)
        call g%output(g%flatten(y))
        call network%create(context, g, batch=1, training=.false.)
        call network%infer(reshape(v, extents), got)
        call check(all(near(got, want)), what)
        call begin([extents(1), extents(4)])
    end subroutine

    subroutine activations()
        real(real64), parameter :: cubic(4) = sqrt(2 / acos(-1.0_real64)) * (v + 0.044715_real64 * v**3)

        call begin([4, 1])
        call check_values(g%relu(x), max(v, 0.0_real64), 'relu')
        call check_values(g%leaky_relu(x, 0.25_real64), max(v, v / 4), 'leaky_relu')
        call check_values(g%sigmoid(x), 1 / (1 + exp(-v)), 'sigmoid')
        call check_values(g%silu(x), v / (1 + exp(-v)), 'silu')
        call check_values(g%tanh(x), tanh(v), 'tanh')
        call check_values(g%gelu(x), v / 2 * (1 + erf(v / sqrt(2.0_real64))), 'gelu')
        call check_values(g%gelu_tanh(x), v / 2 * (1 + tanh(cubic)), 'gelu_tanh')
        call check_values(g%hard_swish(x), v * min(v + 3, 6.0_real64) / 6, 'hard_swish')
        call check_values(g%clip(x, v(2), v(3)), v([2, 2, 3, 3]), 'clip')
        call check_values(g%dropout(x, 0.5_real64), v, 'dropout')
    end subroutine

    subroutine joins_and_losses()
        call begin([4, 1])
        call check_values(g%add(x, g%tanh(x)), v + tanh(v), 'add')
        call check_values(g%multiply(x, g%tanh(x)), v * tanh(v), 'multiply')
        call check_values(g%broadcast_add(x, g%global_avg_pool(x)), v + sum(v) / 4, 'broadcast_add')
        call check_values(g%concatenate(x, g%tanh(x)), [v, tanh(v)], 'concatenate')
        call check_values(g%mse_loss(x, g%relu(x)), [sum(v(:2)**2) / 4], 'mse_loss')
        call check_values(g%elementwise_loss('mse', x, g%relu(x)), [sum(v(:2)**2) / 4], 'by name')
    end subroutine

    subroutine windows()
        call begin([4, 1])
        call check_values(g%max_pool(x, 2), v([2, 4]), 'max_pool')
        call check_values(g%max_pool(x, 3, ceil_mode=.true.), v([3, 4]), 'ceil_mode')
        call check_values(g%avg_pool(x, 2, padding=1, count_include_pad=.false.), &
                          [v(1), (v(2) + v(3)) / 2, v(4)], 'avg_pool')
        call check_values(g%pad(x, [1], [2], RONDO_PAD_CIRCULAR), v([4, 1, 2, 3, 4, 1, 2]), 'pad')
        call check_values(g%resize(x, [8]), v([1, 1, 2, 2, 3, 3, 4, 4]), 'resize')
        call check_values(g%resize(x, [2], RONDO_RESIZE_LINEAR), (v(::2) + v(2::2)) / 2, 'linear')
    end subroutine

    subroutine norms()
        call begin([4, 1])
        call check_values(g%batch_norm('n', x, epsilon=3.0_real64), v / 2, 'batch_norm')
        call check_values(g%group_norm('n', x, 1, epsilon=1.0_real64), normalised, 'group_norm')
        call check_values(g%instance_norm('', x, epsilon=1.0_real64), normalised, 'instance_norm')
        call check(network%parameter_count() == 0, 'instance_norm is not affine')
        call begin([4])
        call check_values(g%layer_norm('n', x, epsilon=1.0_real64), normalised, 'layer_norm')
    end subroutine

    subroutine check_shape(y, want, what)
        type(rondo_value), intent(in) :: y
        integer, intent(in) :: want(4)
        character(*), intent(in) :: what

        call g%check()
        call check(all(g%shape(y) == want), what)
    end subroutine

    subroutine shapes()
        call begin([12, 8, 6, 4])
        call check_shape(g%conv('a', x, 2, [5, 3, 1], stride=[1, 1, 2]), [8, 6, 3, 2], 'conv')
        call check_shape(g%conv('b', x, 6, 3, padding=[2, 1, 0], dilation=2, groups=2), &
                         [12, 6, 2, 6], 'a dilated conv')
        call check_shape(g%conv_transpose('c', x, 3, 2, stride=2, output_padding=[1, 0, 0]), &
                         [25, 16, 12, 3], 'conv_transpose')
        call check_shape(g%pad(x, [1, 0, 0], [1, 1, 0]), [14, 9, 6, 4], 'pad')
        call check_shape(g%resize(x, [3, 4, 5]), [3, 4, 5, 4], 'resize')
        call check_shape(g%linear('d', x, 7), [1, 1, 1, 7], 'linear')
        call begin([64, 32, 3])
        call check_shape(g%resnet('resnet8', x, 5), [1, 1, 1, 5], 'resnet')
        call begin([64, 32, 3])
        call check_shape(g%unet('resnet18', x, 2), [64, 32, 1, 2], 'unet')
    end subroutine

    subroutine misuse()
        call begin([8, 8, 1])
        x = g%conv('a', x, 2, [3, 3], stride=[1, 1, 1])
        call g%check(stat, errmsg)
        call check_refused('dimensions')
        call begin([2, 2, 2, 2, 2])
        call network%create(context, g, batch=1, stat=stat, errmsg=errmsg)
        call check_refused('dimensions')
    end subroutine
end program
