shmq_add_test(storm TIMEOUT 900 SOURCES ledger.c)
