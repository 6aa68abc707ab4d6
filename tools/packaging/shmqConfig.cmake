# find_package(shmq) gives the targets shmq::shmq and shmq::shmq_static.
include("${CMAKE_CURRENT_LIST_DIR}/shmqTargets.cmake")
