get_property(has_png GLOBAL PROPERTY RONDO_HAS_PNG)
set(checks abi flags files)
if(NOT RONDO_SANITIZE) # a sanitized librondo needs a sanitized program
    list(APPEND checks examples)
endif()
file(GLOB releases RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS */soname.txt)
list(TRANSFORM releases REPLACE /soname.txt "")
foreach(release IN LISTS releases)
    foreach(check IN LISTS checks)
        rondo_test(compat.${release}.${check}
            COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check" ${release} ${check}
            ENVIRONMENT "RONDO=$<TARGET_FILE:rondo_cli>" "LIBRARY=$<TARGET_FILE:rondo>"
                        "MPICC=${MPI_C_COMPILER}" HAS_PNG=$<BOOL:${has_png}> CUDA_VISIBLE_DEVICES=)
    endforeach()
endforeach()

rondo_test_program(test_compat_formats test_formats.c ../run/job.c)
target_link_libraries(test_compat_formats PRIVATE test_shards)
target_compile_definitions(test_compat_formats PRIVATE
    "FIXTURES=\"${CMAKE_CURRENT_SOURCE_DIR}/074e142/run\"")
rondo_test(compat.formats RANKS 1 ENVIRONMENT RONDO_TEST_DEVICE=cpu COMMAND test_compat_formats)
