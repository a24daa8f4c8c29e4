! What the Fortran tests share. The first failure stops the program.
module checks
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use rondo
    implicit none

    integer :: stat = 0
    character(512) :: errmsg = ''

contains

    subroutine check(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what

        if (.not. holds) error stop what
    end subroutine

    ! False for a NaN.
    elemental logical function near(got, want)
        real(real64), intent(in) :: got, want

        near = abs(got - want) <= 1e-5_real64 * max(1.0_real64, abs(want))
    end function

    ! The call that was last given `stat` and `errmsg` refused its input, with these words.
    subroutine check_refused(words)
        character(*), intent(in) :: words

        call check(stat == RONDO_ERROR_INPUT .and. index(errmsg, words) > 0, &
                   'no refusal with "'//words//'", but "'//trim(errmsg)//'"')
        errmsg = ''
    end subroutine
end module
