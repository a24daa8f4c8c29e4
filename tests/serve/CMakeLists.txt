get_property(has_server GLOBAL PROPERTY RONDO_HAS_SERVER)
if(NOT has_server)
    return()
endif()

rondo_test_program(test_serve_scheduler test_scheduler.c simulation.c)
rondo_test_program(test_serve_protocol test_protocol.c fuzz_request.c)
foreach(name scheduler protocol)
    target_link_libraries(test_serve_${name} PRIVATE rondo_serve rondo_internal)
    rondo_test(serve.${name} COMMAND test_serve_${name})
endforeach()

add_library(test_serve_client STATIC client.c served.c ../cli/shell.c)
target_link_libraries(test_serve_client PUBLIC test_data_fixtures test_shards test_support)

# server_test(<name> <program> <command under test> [<argument of rondo_test>...])
function(server_test name program command)
    add_dependencies(${program} ${command} rondo_cli)
    rondo_test(serve.${name} ${ARGN} COMMAND ${program}
        ENVIRONMENT "RONDO=$<TARGET_FILE:rondo_cli>" "SERVER=$<TARGET_FILE:${command}>"
                    "MPIEXEC=${MPIEXEC_EXECUTABLE}")
endfunction()

foreach(name answers limits faults)
    rondo_test_program(test_serve_${name} test_${name}.c)
    target_link_libraries(test_serve_${name} PRIVATE test_serve_client test_data_fixtures)
endforeach()

get_property(has_jpeg GLOBAL PROPERTY RONDO_HAS_JPEG)
get_property(has_png GLOBAL PROPERTY RONDO_HAS_PNG)
if(has_jpeg AND has_png)
    target_sources(test_serve_answers PRIVATE ../data/pictures.c)
    target_compile_definitions(test_serve_answers PRIVATE HAS_PHOTOS)
endif()

add_executable(rondo-faulty faulty_predictor.c)
target_link_libraries(rondo-faulty PRIVATE rondo_cli_objects rondo_serve rondo_internal)
target_link_options(rondo-faulty PRIVATE -Wl,--wrap=rondo_predictor_run,--wrap=doorbell_ring)

server_test(answers test_serve_answers rondo_cli)
server_test(limits test_serve_limits rondo_cli ALONE)
server_test(faults test_serve_faults rondo-faulty)
if(TARGET rondo_cuda_sim)
    server_test(cuda test_serve_answers rondo-sim ENVIRONMENT RONDO_TEST_DEVICE=cuda)
endif()
