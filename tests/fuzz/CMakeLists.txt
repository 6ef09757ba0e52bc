foreach(name build_files guest_link request stored_text upload)
  add_executable(airlock-fuzz-${name} ${name}_fuzzer.cpp)
  target_link_libraries(airlock-fuzz-${name} PRIVATE airlock_cli)
  target_precompile_headers(airlock-fuzz-${name} REUSE_FROM airlock_precompiled)
  # Every build compiles them, so that they cannot rot. scripts/sanitize runs them.
  target_link_options(airlock-fuzz-${name} PRIVATE -fsanitize=fuzzer)
endforeach()
