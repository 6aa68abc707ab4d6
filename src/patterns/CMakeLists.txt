target_sources(shmq_objects PRIVATE
  acquire.c
  limiter.c
  limiter_stat.c)
