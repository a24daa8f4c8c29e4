# The CMakeLists.txt of a Fortran user's project; see routes.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES Fortran)
find_package(rondo REQUIRED)
add_executable(test_arrays checks.f90 test_arrays.f90)
target_link_libraries(test_arrays PRIVATE rondo::fortran)
