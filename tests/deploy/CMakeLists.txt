add_library(deploy_fixture STATIC fixture.c)
target_link_libraries(deploy_fixture PUBLIC test_shards test_support)

# deploy_test(<name> [<argument of rondo_test>...]): test_<name>.c, on the CPU and the simulated GPU.
function(deploy_test name)
    rondo_test_program(test_${name} test_${name}.c)
    target_link_libraries(test_${name} PRIVATE deploy_fixture)
    set(devices cpu)
    if(TARGET rondo_cuda_sim)
        list(APPEND devices cuda)
    endif()
    foreach(device IN LISTS devices)
        rondo_test(deploy.${name}.${device} ${ARGN}
                   ENVIRONMENT RONDO_TEST_DEVICE=${device} CK_FORK=no COMMAND test_${name})
    endforeach()
endfunction()

deploy_test(doctor RANKS 3)
deploy_test(latency)
deploy_test(predict RANKS 3)
deploy_test(weights)
target_compile_definitions(test_weights
    PRIVATE FORMAT_1="${PROJECT_SOURCE_DIR}/tests/compat/074e142/model.safetensors")
if(rondo_has_onnx)
    deploy_test(export)
    target_sources(test_export PRIVATE onnx_runner.c)
    set(features RONDO_HAS_ONNX=1)
endif()
get_property(has_png GLOBAL PROPERTY RONDO_HAS_PNG)
target_compile_definitions(test_predict PRIVATE HAS_PNG=$<BOOL:${has_png}>)

rondo_test_program(test_tuning test_tuning.c)
target_link_libraries(test_tuning PRIVATE deploy_fixture)
rondo_test(deploy.tuning ENVIRONMENT RONDO_TEST_DEVICE=cpu CK_FORK=no COMMAND test_tuning)

rondo_test_program(test_doctor_rules test_doctor_rules.c)
target_link_libraries(test_doctor_rules PRIVATE deploy_fixture)
rondo_test(deploy.doctor_rules COMMAND test_doctor_rules)

rondo_test_program(test_deploy_commands test_commands.c ../cli/shell.c)
target_link_libraries(test_deploy_commands PRIVATE test_shards)
add_dependencies(test_deploy_commands rondo_cli)
rondo_test(deploy.commands COMMAND test_deploy_commands
    ENVIRONMENT "RONDO=$<TARGET_FILE:rondo_cli>" "MPIEXEC=${MPIEXEC_EXECUTABLE}" ${features})

rondo_test_program(test_bench_infer test_bench_infer.c mock_server.c ../cli/shell.c)
target_link_libraries(test_bench_infer PRIVATE test_shards)
add_dependencies(test_bench_infer rondo_cli)
rondo_test(deploy.bench_infer COMMAND test_bench_infer
    ENVIRONMENT "RONDO=$<TARGET_FILE:rondo_cli>" "MPIEXEC=${MPIEXEC_EXECUTABLE}")
