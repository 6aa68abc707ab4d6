target_sources(shmq_objects PRIVATE
  failure.c
  object.c
  participants.c)
