shmq_add_test(backlogs LIBRARIES test_simulation)
shmq_add_test(latency LIBRARIES test_simulation)
shmq_add_test(sequences SOURCES reference.c sending.c receiving.c operating.c LIBRARIES test_simulation)
shmq_add_test(spin_budget LIBRARIES shmq_objects m)
shmq_add_test(spin_choice LIBRARIES test_simulation)

shmq_add_test(failures SOURCES injection.c LIBRARIES shmq_objects)
set(fallible aligned_alloc calloc eventfd fchmod fchown fcntl64 free fstat64 fstatvfs64 linkat madvise
  malloc mmap64 open64 posix_fallocate64 pthread_create reallocarray scandir64 lstat64
  stat64 unlink)
list(TRANSFORM fallible PREPEND LINKER:--wrap=)
target_link_options(property_failures PRIVATE ${fallible})
