# Writes the files that come from the program itself, or that name the prefix. It runs during the
# installation, since only then is the prefix known. install.cmake sets its variables.
cmake_policy(VERSION 3.25)

get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
if(prefix STREQUAL "/usr")
  set(config_folder /etc/airlock)
  set(zsh_folder vendor-completions)
else()
  set(config_folder "${prefix}/etc/airlock")
  set(zsh_folder site-functions)
endif()

# Not in the build folder, where `sudo cmake --install` would leave files of root's.
execute_process(COMMAND mktemp -d OUTPUT_VARIABLE drafts OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)

function(ask_airlock variable)
  execute_process(COMMAND "${airlock}" ${ARGN} OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()

# A macro, so that the file gets into install_manifest.txt.
macro(install_draft name folder)
  file(INSTALL "${drafts}/${name}" DESTINATION "${folder}"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
endmacro()

macro(install_completion shell name folder)
  ask_airlock(script completion ${shell})
  file(WRITE "${drafts}/${name}" "${script}")
  install_draft(${name} "${prefix}/share/${folder}")
endmacro()

install_completion(bash airlock bash-completion/completions)
install_completion(zsh _airlock zsh/${zsh_folder})
install_completion(fish airlock.fish fish/vendor_completions.d)

ask_airlock(commands __manual)
string(TIMESTAMP date %Y-%m-%d UTC)
configure_file("${templates}/airlock.1.in" "${drafts}/airlock.1" @ONLY)
execute_process(COMMAND gzip -9n "${drafts}/airlock.1" COMMAND_ERROR_IS_FATAL ANY)
install_draft(airlock.1.gz "${prefix}/share/man/man1")

configure_file("${templates}/airlock.service.in" "${drafts}/airlock.service" @ONLY)
install_draft(airlock.service "${prefix}/lib/systemd/system")

if(EXISTS "$ENV{DESTDIR}${config_folder}/airlock.toml")
  message(STATUS "Keeping: $ENV{DESTDIR}${config_folder}/airlock.toml")
else()
  ask_airlock(settings __settings)
  # The template sets these itself.
  string(REGEX REPLACE "\n#[^\n]*\n#(data-dir|require-isolation) = [^\n]*\n" "" settings "${settings}")
  string(REGEX REPLACE "\n$" "" settings "${settings}")
  configure_file("${templates}/airlock.toml.in" "${drafts}/airlock.toml" @ONLY)
  install_draft(airlock.toml "${config_folder}")
endif()

file(REMOVE_RECURSE "${drafts}")
