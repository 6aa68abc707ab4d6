target_sources(shmq_objects PRIVATE
  acquire.c
  limiter.c
  limiter_stat.c
  object.c
  publish.c
  subscribe.c
  topic.c
  topic_stat.c)
