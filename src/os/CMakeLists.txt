target_sources(shmq_objects PRIVATE
  cancel.c
  cond.c
  error.c
  lock.c
  options.c
  presence.c
  segment.c
  text.c)
