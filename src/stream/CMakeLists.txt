target_sources(shmq_objects PRIVATE
  end.c
  handle.c
  log.c
  reader.c
  receive.c
  stat.c
  state.c
  stream.c
  subscription.c
  turn.c
  writer.c)
