rondo_test(docs.links COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/links")
rondo_test(docs.tutorial COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/tutorial" $<TARGET_FILE:rondo_cli>
                                 "${MPIEXEC_EXECUTABLE}")
