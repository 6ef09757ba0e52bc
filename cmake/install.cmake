# What `cmake --install` puts in place. package.cmake makes a .deb of the same files.
install(TARGETS airlock DESTINATION bin)
install(PROGRAMS scripts/install-firecracker DESTINATION share/airlock/scripts)
install(DIRECTORY deploy/monitoring DESTINATION share/airlock)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION share/doc/airlock)
install(FILES LICENSE DESTINATION share/doc/airlock RENAME copyright)
install(FILES third_party/xterm/LICENSE DESTINATION share/doc/airlock RENAME copyright.xterm)
install(FILES third_party/xterm/LICENSE.addon-fit DESTINATION share/doc/airlock
        RENAME copyright.xterm-addon-fit)
install(DIRECTORY docs examples DESTINATION share/doc/airlock USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE)

install(CODE "
  set(airlock \"$<TARGET_FILE:airlock>\")
  set(templates \"${PROJECT_SOURCE_DIR}/deploy/system\")
  set(version ${PROJECT_VERSION})")
install(SCRIPT cmake/install_generated.cmake)
