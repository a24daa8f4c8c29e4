! Prints what model.safetensors gives for two images, whose pixels test_programs.c knows too.
program predict
    use checks
    implicit none

    type(rondo_context) :: context
    type(rondo_predictor) :: predictor
    real(real64) :: images(0:7, 0:9, 3, 2), logits(4, 2)
    integer :: x, y, c, n

    call context%open()
    call predictor%load(context, 'model.safetensors')
    call check(all(predictor%input_shape() == [6, 8, 1, 3]), 'the input''s shape')
    call check(all(predictor%output_shape() == [1, 1, 1, 4]), 'the output''s shape')
    images = 0.5_real64
    call predictor%infer(images(1:6, 1:8, :, :), logits, stat, errmsg)
    call check_refused('whole numbers from 0 to 255')
    call predictor%infer(images(1:6, 1:8, :, :1), logits, stat, errmsg)
    call check_refused('the input has 1 samples, but the output has 2')

    do concurrent (x=1:6, y=1:8, c=1:3, n=1:2)
        images(x, y, c, n) = 3 * x + 11 * y + 29 * c + 31 * n
    end do
    call predictor%infer(images(1:6, 1:8, :, :), logits)
    print '(es24.16)', logits
    call predictor%destroy()
    call context%close()
end program
