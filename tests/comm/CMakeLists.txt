rondo_test_program(test_ring test_ring.c)
rondo_test(comm.ring RANKS 2 5 COMMAND test_ring)
rondo_test(comm.ring_on_hosts RANKS 10 ENVIRONMENT RANKS_A_HOST=2 COMMAND test_ring)
rondo_test(comm.ring_polled RANKS 3 ENVIRONMENT RONDO_TEST_MPI_FUNNELED=1 COMMAND test_ring)

if(NOT EXISTS /etc/nccl.conf) # whose bounds would count too
    rondo_test_program(test_nccl_settings test_nccl_settings.c)
    rondo_test(comm.nccl_settings COMMAND test_nccl_settings)
endif()

rondo_test_program(test_hops test_hops.c)
rondo_test(comm.hops COMMAND test_hops)
