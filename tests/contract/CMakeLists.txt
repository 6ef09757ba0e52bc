airlock_catch_test(airlock-vmm-contract
  disk_tracking_test.cpp fake_rig.cpp real_rig.cpp vmm_test.cpp)
target_link_libraries(airlock-vmm-contract PRIVATE airlock_fake_host airlock_images)

# tests/cluster/long runs it against real services.
airlock_catch_test(airlock-cluster-contract cluster_seams_test.cpp)
target_link_libraries(airlock-cluster-contract PRIVATE airlock_cluster)
set_target_properties(airlock-cluster-contract PROPERTIES EXCLUDE_FROM_ALL ON)
