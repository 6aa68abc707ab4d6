target_sources(shmq_objects PRIVATE
  pace.c
  pollable.c
  select.c
  wait.c
  waiter.c)
