if(NOT rondo_has_onnx)
    return()
endif()

# The ONNX files and recorded.json come from benchmarks/record/exported.py.
add_library(test_onnx_fixture STATIC fixture.c ../deploy/fixture.c)
target_link_libraries(test_onnx_fixture PUBLIC test_shards test_support)
target_compile_definitions(test_onnx_fixture PUBLIC FILES="${CMAKE_CURRENT_SOURCE_DIR}/")

foreach(name bad_files commands recorded round_trip)
    rondo_test_program(test_onnx_${name} test_${name}.c)
    target_link_libraries(test_onnx_${name} PRIVATE test_onnx_fixture)
endforeach()

set(devices cpu)
if(TARGET rondo_cuda_sim)
    list(APPEND devices cuda)
endif()
foreach(device IN LISTS devices)
    foreach(name recorded round_trip)
        rondo_test(onnx.${name}.${device} ENVIRONMENT RONDO_TEST_DEVICE=${device} CK_FORK=no
                   COMMAND test_onnx_${name})
    endforeach()
endforeach()

target_include_directories(test_onnx_bad_files SYSTEM PRIVATE "${PROJECT_BINARY_DIR}/generated")
add_dependencies(test_onnx_bad_files rondo_generated)
rondo_test(onnx.bad_files ENVIRONMENT RONDO_TEST_DEVICE=cpu COMMAND test_onnx_bad_files)

target_sources(test_onnx_commands PRIVATE ../cli/shell.c)
add_dependencies(test_onnx_commands rondo_cli)
rondo_test(onnx.commands COMMAND test_onnx_commands
    ENVIRONMENT "RONDO=$<TARGET_FILE:rondo_cli>" "MPIEXEC=${MPIEXEC_EXECUTABLE}")
