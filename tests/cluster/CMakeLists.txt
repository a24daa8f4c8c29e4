set(program "RONDO=$<TARGET_FILE:rondo_cli>")
rondo_test(cluster.soak ENVIRONMENT ${program} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/soak.sh" 6 1)
rondo_test(cluster.launch ALONE ENVIRONMENT ${program}
           COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/launch-soak.sh" 6 1 6)
