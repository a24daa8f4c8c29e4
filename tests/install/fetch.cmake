# The CMakeLists.txt of a program that brings rondo in with FetchContent.
cmake_minimum_required(VERSION 3.22)
project(simulation LANGUAGES C)

include(FetchContent)
FetchContent_Declare(rondo GIT_REPOSITORY "${RONDO_URL}" GIT_TAG main)
FetchContent_MakeAvailable(rondo)
find_package(MPI REQUIRED COMPONENTS C)

add_executable(in_simulation in_simulation.c)
target_link_libraries(in_simulation PRIVATE rondo::rondo MPI::MPI_C)
