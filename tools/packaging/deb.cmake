# "cpack" makes one .deb of all that is installed. dpkg-shlibdeps works out what it depends on.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "Shmq maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/deb_layout.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "\
Message queues in POSIX shared memory, for processes on one machine. Any
process may be killed at any moment. The surviving processes then deliver its
messages to another reader, with no daemon. This package holds the library, its
headers and the shmq tools.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, libbsd-dev, pkg-config, python3")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
include(CPack)
