! Writes surrogate.onnx, with the network that docs/how-to/fortran.md makes in PyTorch.
program write_surrogate
    use rondo
    implicit none

    type(rondo_context) :: context
    type(rondo_graph) :: g
    type(rondo_network) :: network

    call context%open()
    call g%create()
    call g%output(g%conv('2', g%silu(g%conv('0', g%input([20, 20, 2]), 16, 3)), 2, 3))
    call network%create(context, g, batch=1, training=.false.)
    call network%export('surrogate.onnx')
    call network%destroy()
    call g%destroy()
    call context%close()
end program
