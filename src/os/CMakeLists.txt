target_sources(shmq_objects PRIVATE
  error.c
  options.c)
