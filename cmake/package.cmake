# The Debian package, which scripts/package makes with CPack.
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "Airlock's maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "virtual machines for AI agents")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "\
Airlock gives each AI agent a virtual machine of its own, over the HTTP API of
Perplexity's SPACE or through E2B's SDKs. Whatever it acknowledges is on disk
first, in a log from which any sandbox's past can be replayed.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# For install-firecracker, and the examples.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS curl)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_AIRLOCK_DEPENDS_SCRIPT ${PROJECT_SOURCE_DIR}/deploy/debian/depends)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/package_depends.cmake)
include(CPack)
