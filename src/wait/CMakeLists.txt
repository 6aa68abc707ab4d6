target_sources(shmq_objects PRIVATE
  pace.c
  pollable.c
  select.c
  spin_budget.c
  wait.c
  waiter.c)
