# These check the package and the build system, which sanitizers have nothing to say about.
if(SHMQ_INSTALL AND NOT SHMQ_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  shmq_add_pytests()
endif()

# Also built here, so that the project's warnings and linters cover it.
add_library(install_outside OBJECT outside/main.c)
target_link_libraries(install_outside PRIVATE shmq::shmq)
