# The rondo command. Its objects stand apart so that tests can link them with a simulated GPU.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS *.c)
add_library(rondo_cli_objects OBJECT ${cli_sources})
target_link_libraries(rondo_cli_objects
    PUBLIC rondo_serve rondo_util MPI::MPI_C PkgConfig::JANSSON Threads::Threads m)

add_executable(rondo_cli)
target_link_libraries(rondo_cli PRIVATE rondo_cli_objects rondo)
set_target_properties(rondo_cli PROPERTIES
    OUTPUT_NAME rondo RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
