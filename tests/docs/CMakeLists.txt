# The examples build against an installation, with no sanitizer's flags.
if(SHMQ_INSTALL AND NOT SHMQ_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  shmq_add_pytests()
endif()
