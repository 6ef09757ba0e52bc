#pragma once

#include "base/clock.hpp"
#include "base/files.hpp"
#include "images/build/build_plan.hpp"

/// Fetches OCI images, and checks each blob against its digest.
namespace airlock {

struct PulledImage {
  std::vector<Path> layers;  ///< Archives, lowest first. Each is named by its digest.
  ImageConfig config;
};

struct PullPlace {
  Path scratch;
  Path blobs;  ///< A cache: blobs that are here already are not downloaded again.
};

Task<PulledImage> pull_from_registry(Runtime runtime, std::string reference, RegistryAccess access,
                                     PullPlace place);

/// Reads an image from the output of `docker save`, or from a tar archive of an OCI layout.
Task<PulledImage> pull_from_archive(Runtime runtime, Path archive, Path scratch);

}  // namespace airlock
