#pragma once

#include "cli/client/api_client.hpp"

namespace airlock::cli {

/// The id of the volume that has this name or id. Throws `not_found`.
inline std::string volume_id(ApiClient& client, const std::string& reference) {
  const Json listed = client.call({"GET", "/v1/volumes"});
  for (const Json& volume : listed.at("data")) {
    if (volume.at("name") == reference || volume.at("id") == reference) return volume.at("id");
  }
  throw Failure(Errc::not_found,
                "there is no volume '" + reference + "'; `airlock volume ls` lists them");
}

}  // namespace airlock::cli
