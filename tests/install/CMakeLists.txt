# A sanitized librondo needs a sanitized program. The other routes are a stage of .ci/run.
if(NOT RONDO_SANITIZE)
    rondo_test(install.prefix
               COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/routes" "${PROJECT_BINARY_DIR}" prefix)
endif()
