set(program "RONDO=$<TARGET_FILE:rondo_cli>")
rondo_test(cluster.soak ENVIRONMENT ${program} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/soak.sh" 6 1)
rondo_test(cluster.launch ALONE ENVIRONMENT ${program}
           COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/launch-soak.sh" 6 1 6)

# A sanitizer's runtime must be the first library that a process loads.
if(NOT RONDO_SANITIZE)
    add_library(strike MODULE strike.c)
    target_link_libraries(strike PRIVATE rondo_settings MPI::MPI_C)
    set_target_properties(strike PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
    set(script "${CMAKE_CURRENT_SOURCE_DIR}/elastic.sh")
    set(strikes "STRIKE_LIBRARY=$<TARGET_FILE:strike>" RUNS=4 SEED=1)
    rondo_test(cluster.elastic.cpu ALONE ENVIRONMENT ${strikes} ${program} COMMAND "${script}")
    if(TARGET rondo-sim)
        rondo_test(cluster.elastic.cuda COMMAND "${script}" six_of_eight gpu_faults
                   ENVIRONMENT ${strikes} "RONDO=$<TARGET_FILE:rondo-sim>" DEVICE=cuda)
    endif()
endif()
