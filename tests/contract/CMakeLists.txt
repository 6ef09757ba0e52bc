airlock_catch_test(airlock-vmm-contract fake_rig.cpp real_rig.cpp vmm_test.cpp)
target_link_libraries(airlock-vmm-contract PRIVATE airlock_fake_host airlock_images)
