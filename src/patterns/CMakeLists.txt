target_sources(shmq_objects PRIVATE
  acquire.c
  limiter.c
  limiter_stat.c
  publish.c
  select.c
  subscribe.c
  topic.c
  topic_segment.c
  topic_stat.c)
