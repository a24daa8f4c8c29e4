! The body of rondo_tensor(array, channel_dim), for any type of array.
integer(c_int), intent(in), optional :: channel_dim
integer(c_int64_t) :: a(rank(array)), b(rank(array)) ! each dimension's first and second index

tensor%type = element_type
tensor%rank = rank(array)
if (present(channel_dim)) tensor%channel_dim = channel_dim
if (.not. associated(array) .or. rank(array) > RONDO_AXES) return
if (size(array, kind=c_int64_t) == 0) return
tensor%extents(:rank(array)) = shape(array, c_int64_t)
a = lbound(array, kind=c_int64_t)
b = a + min(1_c_int64_t, tensor%extents(:rank(array)) - 1)
select rank (array)
rank (0)
    call locate(tensor, [c_loc(array)])
rank (1)
    call locate(tensor, [c_loc(array(a(1))), c_loc(array(b(1)))])
rank (2)
    call locate(tensor, [c_loc(array(a(1), a(2))), &
                         c_loc(array(b(1), a(2))), &
                         c_loc(array(a(1), b(2)))])
rank (3)
    call locate(tensor, [c_loc(array(a(1), a(2), a(3))), &
                         c_loc(array(b(1), a(2), a(3))), &
                         c_loc(array(a(1), b(2), a(3))), &
                         c_loc(array(a(1), a(2), b(3)))])
rank (4)
    call locate(tensor, [c_loc(array(a(1), a(2), a(3), a(4))), &
                         c_loc(array(b(1), a(2), a(3), a(4))), &
                         c_loc(array(a(1), b(2), a(3), a(4))), &
                         c_loc(array(a(1), a(2), b(3), a(4))), &
                         c_loc(array(a(1), a(2), a(3), b(4)))])
rank (5)
    call locate(tensor, [c_loc(array(a(1), a(2), a(3), a(4), a(5))), &
                         c_loc(array(b(1), a(2), a(3), a(4), a(5))), &
                         c_loc(array(a(1), b(2), a(3), a(4), a(5))), &
                         c_loc(array(a(1), a(2), b(3), a(4), a(5))), &
                         c_loc(array(a(1), a(2), a(3), b(4), a(5))), &
                         c_loc(array(a(1), a(2), a(3), a(4), b(5)))])
end select
