# These run the real command, alone and under mpirun, as a user's shell would.
set(cli "${PROJECT_SOURCE_DIR}/cli")

add_executable(uneven_failure uneven_failure.c ${cli}/job/launch.c ${cli}/job/deadline.c
               ${cli}/job/stop.c ${cli}/job/supervisor.c ${cli}/output/console.c ${cli}/output/format.c)
target_link_libraries(uneven_failure PRIVATE rondo_internal)

set(survival_runs ALONE)
foreach(name bad_input data launch recorded restarts run_folder survival tasks usage)
    rondo_test_program(test_cli_${name} test_${name}.c shell.c)
    target_link_libraries(test_cli_${name} PRIVATE test_shards)
    add_dependencies(test_cli_${name} rondo_cli uneven_failure)
    rondo_test(cli.${name} ${${name}_runs} COMMAND test_cli_${name}
        ENVIRONMENT "RONDO=$<TARGET_FILE:rondo_cli>" "UNEVEN_FAILURE=$<TARGET_FILE:uneven_failure>"
                    "MPIEXEC=${MPIEXEC_EXECUTABLE}" "SOURCE=${PROJECT_SOURCE_DIR}")
endforeach()
target_link_libraries(test_cli_recorded PRIVATE test_data_fixtures)
target_link_libraries(test_cli_tasks PRIVATE test_data_fixtures)
if(TARGET rondo-sim)
    add_dependencies(test_cli_recorded rondo-sim)
    set_property(TEST cli.recorded APPEND PROPERTY
                 ENVIRONMENT "RONDO_SIMULATED=$<TARGET_FILE:rondo-sim>")
endif()
get_property(has_csv GLOBAL PROPERTY RONDO_HAS_CSV)
get_property(has_png GLOBAL PROPERTY RONDO_HAS_PNG)
target_compile_definitions(test_cli_tasks PRIVATE
    "HAS_TABLES=$<AND:$<BOOL:${has_csv}>,$<BOOL:${has_png}>>")

rondo_test_program(test_cli_display test_display.c ${cli}/output/placement.c
                   ${cli}/output/format.c)
rondo_test(cli.display COMMAND test_cli_display)

rondo_test(cli.manual COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/manual" $<TARGET_FILE:rondo_cli>
                              "${PROJECT_BINARY_DIR}/cli")
add_executable(print_option_rows print_option_rows.c)
target_link_libraries(print_option_rows PRIVATE rondo_internal)
rondo_test(cli.option_rows ENVIRONMENT "MPICC=${MPI_C_COMPILER}"
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/option-rows" $<TARGET_FILE:rondo_cli>
            $<TARGET_FILE:print_option_rows>)
