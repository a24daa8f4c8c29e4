foreach(name resume stop damage)
    rondo_test_program(test_run_${name} test_${name}.c job.c)
    target_link_libraries(test_run_${name} PRIVATE test_shards)
endforeach()

set(devices cpu)
if(TARGET rondo_cuda_sim)
    list(APPEND devices cuda)
endif()
foreach(device IN LISTS devices)
    # The ranks share one GPU, since the simulated NCCL cannot connect only some of them.
    rondo_test(run.resume.${device} RANKS 4 ENVIRONMENT RONDO_TEST_DEVICE=${device} RONDO_SIM_GPUS=1
               COMMAND test_run_resume)
    rondo_test(run.stop.${device} ALONE RANKS 2 ENVIRONMENT RONDO_TEST_DEVICE=${device}
               COMMAND test_run_stop)
endforeach()
rondo_test(run.damage RANKS 2 ENVIRONMENT RONDO_TEST_DEVICE=cpu COMMAND test_run_damage)

rondo_test_program(test_run_lease test_lease.c)
rondo_test(run.lease COMMAND test_run_lease)
