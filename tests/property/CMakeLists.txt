shmq_add_test(sequences SOURCES reference.c sending.c receiving.c operating.c LIBRARIES test_simulation)
