# cuDNN's double lives in the simulated module, whose calls of dlopen go to library.c.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(sim_cudnn OBJECT ${sources})
target_link_libraries(sim_cudnn PRIVATE rondo_cuda_headers)
target_compile_options(sim_cudnn PRIVATE -O3)
target_link_libraries(rondo_cuda_sim PRIVATE sim_cudnn)
target_link_options(rondo_cuda_sim PRIVATE LINKER:--wrap=dlopen)
