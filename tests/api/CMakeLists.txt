add_library(api_fixture OBJECT fixture.c)
target_link_libraries(api_fixture PUBLIC test_support test_shards)
set(devices cpu)
if(TARGET rondo_cuda_sim)
    list(APPEND devices cuda-fp32 cuda-bf16)
    # For the CUDA kernels of examples/custom_layer.cu.
    target_compile_definitions(api_fixture PRIVATE WITH_CUDA)
    target_link_libraries(api_fixture INTERFACE "$<TARGET_FILE:rondo_cuda_sim>")
endif()

foreach(name allocation custom misuse network own_loop ranks)
    rondo_test_program(test_api_${name} test_${name}.c)
    target_link_libraries(test_api_${name} PRIVATE api_fixture)
endforeach()

target_sources(test_api_allocation PRIVATE failing_memory.c)
set(allocators malloc calloc realloc reallocarray posix_memalign aligned_alloc strdup strndup
               vasprintf __vasprintf_chk free)
list(TRANSFORM allocators PREPEND LINKER:--wrap=)
target_link_options(test_api_allocation PRIVATE ${allocators})
# ld refuses a hidden wrapper of a function that a shared library also calls.
set_target_properties(test_api_allocation PROPERTIES C_VISIBILITY_PRESET default)

foreach(device IN LISTS devices)
    set(environment RONDO_TEST_DEVICE=${device} CK_FORK=no)
    rondo_test(api.network.${device} ENVIRONMENT ${environment} COMMAND test_api_network)
    rondo_test(api.custom.${device} ENVIRONMENT ${environment} COMMAND test_api_custom)
    if(NOT device STREQUAL cuda-fp32)
        rondo_test(api.ranks.${device} RANKS 3 ENVIRONMENT ${environment} COMMAND test_api_ranks)
        rondo_test(api.own_loop.${device} RANKS 3 ENVIRONMENT ${environment} COMMAND test_api_own_loop)
        rondo_test(api.allocation.${device} ENVIRONMENT ${environment} COMMAND test_api_allocation)
    endif()
endforeach()
rondo_test(api.misuse COMMAND test_api_misuse)
