shmq_add_test(callbacks SOURCES scene.c)
shmq_add_test(failures SOURCES scene.c)
shmq_add_test(programs SOURCES scene.c)
