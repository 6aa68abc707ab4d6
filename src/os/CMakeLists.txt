target_sources(shmq_objects PRIVATE
  boot.c
  bytes.c
  cancel.c
  cond.c
  descriptor.c
  error.c
  framing.c
  lock.c
  options.c
  presence.c
  segment.c
  segment_create.c
  segment_names.c
  segment_orphans.c
  signaller.c
  text.c
  time_namespace.c)
