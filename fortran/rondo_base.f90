! Strings, errors and the log.
module rondo_base
    use, intrinsic :: iso_c_binding
    use rondo_c, only: RONDO_OK, RONDO_LOG_INFO, rondo_error_message, rondo_set_log_callback, &
                       rondo_version
    implicit none
    private
    public :: c_string, fortran_string, decimal, tuple, report, version, rondo_set_log_unit

    integer, target :: log_unit

    interface
        pure integer(c_size_t) function strlen(string) bind(C)
            import
            type(c_ptr), value :: string
        end function
    end interface

contains

    ! Trailing blanks are padding, as in OPEN.
    pure function c_string(string)
        character(*), intent(in) :: string
        character(len_trim(string) + 1, c_char) :: c_string

        c_string = trim(string)//c_null_char
    end function

    function fortran_string(address) result(string)
        type(c_ptr), intent(in) :: address
        character(:), allocatable :: string
        character(kind=c_char), pointer :: characters(:)

        call c_f_pointer(address, characters, [strlen(address)])
        string = transfer(characters, repeat(' ', size(characters)))
    end function

    pure function decimal(number)
        integer, intent(in) :: number
        character(:), allocatable :: decimal
        character(24) :: line

        write (line, '(i0)') number
        decimal = trim(line)
    end function

    ! Such as "(16, 8, 2)".
    pure function tuple(extents)
        integer(c_int64_t), intent(in) :: extents(:)
        character(:), allocatable :: tuple
        character(24 * size(extents) + 1) :: line

        write (line, '(*(i0, :, ", "))') extents
        tuple = '('//trim(line)//')'
    end function

    ! Ends a public call as ALLOCATE does: without `stat`, a failure stops the program. A `message`
    ! that is not empty replaces the library's.
    subroutine report(status, stat, errmsg, message)
        integer(c_int), intent(in) :: status
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(*), intent(in), optional :: message
        character(:), allocatable :: text

        if (present(stat)) stat = status
        if (status == RONDO_OK) return
        text = ''
        if (present(message)) text = message
        if (text == '') text = fortran_string(rondo_error_message())
        if (present(errmsg)) errmsg = text
        if (present(stat)) return
        text = 'rondo: '//text
        error stop text
    end subroutine

    function version()
        character(:), allocatable :: version

        version = fortran_string(rondo_version())
    end function

    ! Has the library write its notes and warnings to this unit. Call it first.
    subroutine rondo_set_log_unit(unit)
        integer, intent(in) :: unit

        log_unit = unit
        call rondo_set_log_callback(c_funloc(write_log), c_loc(log_unit))
    end subroutine

    ! Any of the library's threads may call it.
    recursive subroutine write_log(level, message, user) bind(C, name='')
        integer(c_int), value :: level
        type(c_ptr), value :: message, user
        character(kind=c_char), pointer :: characters(:)
        integer, pointer :: unit

        call c_f_pointer(message, characters, [strlen(message)])
        call c_f_pointer(user, unit)
        if (level >= RONDO_LOG_INFO) write (unit, '(*(a))') 'rondo: ', characters
    end subroutine
end module
