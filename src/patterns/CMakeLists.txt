target_sources(shmq_objects PRIVATE
  acquire.c
  call.c
  call_client.c
  call_descriptor.c
  call_inbox.c
  call_responder.c
  call_server.c
  limiter.c
  limiter_stat.c
  publish.c
  select.c
  subscribe.c
  topic.c
  topic_segment.c
  topic_stat.c)
