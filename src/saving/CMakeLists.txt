target_sources(shmq_objects PRIVATE
  archive.c
  channel_restore.c
  channel_save.c
  records.c
  saving.c
  stream_restore.c
  stream_save.c)
