# The rondo command. Its objects stand apart so that tests can link them with a simulated GPU.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS *.c)
add_library(rondo_cli_objects OBJECT ${cli_sources})
target_link_libraries(rondo_cli_objects
    PUBLIC rondo_serve rondo_util MPI::MPI_C PkgConfig::JANSSON Threads::Threads m)

add_executable(rondo_cli)
target_link_libraries(rondo_cli PRIVATE rondo_cli_objects rondo)
set_target_properties(rondo_cli PROPERTIES
    OUTPUT_NAME rondo RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# The man page and bash completion, which the command writes from its table of options.
set(completion "${CMAKE_CURRENT_SOURCE_DIR}/options/completion.bash")
set_target_properties(rondo_cli PROPERTIES LINK_DEPENDS "${completion}")
add_custom_command(TARGET rondo_cli POST_BUILD BYPRODUCTS rondo.1 rondo.bash VERBATIM
    COMMAND rondo_cli help --man > rondo.1
    COMMAND "${CMAKE_COMMAND}" -E cat "${completion}" > rondo.bash
    COMMAND rondo_cli help --bash-words >> rondo.bash)
