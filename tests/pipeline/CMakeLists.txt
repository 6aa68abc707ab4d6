shmq_add_test(callbacks)
