# CPack reads this as it runs, so only making a package needs Debian's tools.
execute_process(COMMAND ${CPACK_AIRLOCK_DEPENDS_SCRIPT} OUTPUT_VARIABLE CPACK_DEBIAN_PACKAGE_DEPENDS
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
