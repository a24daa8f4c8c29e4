rondo_test_program(test_ring test_ring.c)
rondo_test(comm.ring RANKS 2 5 COMMAND test_ring)
rondo_test(comm.ring_polled RANKS 3 ENVIRONMENT RONDO_TEST_MPI_FUNNELED=1 COMMAND test_ring)
