# The back ends on which the library's tests run: the widest CPU kernels, and the simulated GPU.
set(devices cpu)
if(TARGET rondo_cuda_sim)
    list(APPEND devices cuda)
endif()

rondo_test_program(test_doctor test_doctor.c fixture.c)
target_link_libraries(test_doctor PRIVATE test_shards)
foreach(device IN LISTS devices)
    rondo_test(doctor.${device} RANKS 3 ENVIRONMENT RONDO_TEST_DEVICE=${device} COMMAND test_doctor)
endforeach()

rondo_test_program(test_doctor_rules test_doctor_rules.c fixture.c)
target_link_libraries(test_doctor_rules PRIVATE test_shards)
rondo_test(doctor.rules COMMAND test_doctor_rules)

rondo_test_program(test_deploy_commands test_commands.c ../cli/shell.c)
target_link_libraries(test_deploy_commands PRIVATE test_shards)
add_dependencies(test_deploy_commands rondo_cli)
rondo_test(deploy.commands COMMAND test_deploy_commands
    ENVIRONMENT "RONDO=$<TARGET_FILE:rondo_cli>" "MPIEXEC=${MPIEXEC_EXECUTABLE}")
