#include "images/oci/image_pull.hpp"

#include <fmt/core.h>

#include <unistd.h>

#include "base/crypto.hpp"
#include "base/untrusted_json.hpp"
#include "images/build/build_plan.hpp"
#include "images/build/disk_guard.hpp"
#include "images/catalog/layer_store.hpp"
#include "images/oci/tar.hpp"
#include "images/stock/host_program.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock {
namespace {

constexpr std::chrono::hours pull_time_max{1};
constexpr std::uintmax_t document_bytes_max = 4 * 1024 * 1024;
constexpr std::size_t image_layers_max = 256;
constexpr int index_depth_max = 4;

using Words = std::vector<std::string>;

void require_plain(const std::string& text, const char* what) {
  const bool plain = std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("._-:/@[]").find(static_cast<char>(letter)) != std::string_view::npos;
  });
  if (plain && !text.empty()) return;
  throw Failure(Errc::invalid_request, "'" + text.substr(0, 200) + "' is not " + what);
}

std::string registry_of(const std::string& reference) {
  const std::size_t slash = reference.find('/');
  const std::string first = reference.substr(0, slash);
  const bool is_host = first == "localhost" || first.find_first_of(".:") != std::string::npos;
  return slash != std::string::npos && is_host ? first : "docker.io";
}

// As for Docker, a registry on loopback needs no TLS.
bool is_loopback(const std::string& location) {
  const std::string host = location.substr(0, location.find_first_of(":/"));
  return host == "localhost" || host == "127.0.0.1" || location.starts_with("[::1]");
}

std::string registries_file(const std::string& registry, const RegistryAccess& access) {
  const auto section = [&](const char* name, const std::string& location, bool insecure) {
    require_plain(location, "a registry's address");
    return fmt::format("[[{}]]\nlocation = \"{}\"\ninsecure = {}\n", name, location,
                       insecure || access.insecure || is_loopback(location));
  };
  std::string text = section("registry", registry, false);
  for (std::string mirror : access.mirrors) {
    const bool plain_http = mirror.starts_with("http://");
    if (plain_http || mirror.starts_with("https://")) mirror.erase(0, mirror.find("//") + 2);
    if (mirror.ends_with('/')) mirror.pop_back();
    text += section("registry.mirror", mirror, plain_http);
  }
  return text;
}

/// skopeo's last line is `time="…" level=fatal msg="…"`.
std::string message_in(std::string line) {
  if (const std::size_t start = line.find("msg=\""); start != std::string::npos) {
    line.erase(0, start + 5);
    std::erase_if(line, [](char letter) { return letter == '\\' || letter == '"'; });
  }
  return line;
}

Json read_document(const Path& file) {
  if (!exists(file)) throw Failure(Errc::invalid_request, "the image has no index.json");
  if (file_size(file) > document_bytes_max) {
    throw Failure(Errc::invalid_request, "the image's manifest or configuration is too large");
  }
  return parse_untrusted_json(read_file(file).value_or(""));
}

Path blob_of(const Json& descriptor, const Path& blobs) {
  const std::string digest = descriptor.at("digest");
  if (!digest.starts_with("sha256:") || !from_hex(digest.substr(7))) {
    throw Failure(Errc::invalid_request, "the image has a digest that is not SHA-256");
  }
  const Path file = blobs / "sha256" / digest.substr(7);
  if (!is_regular_file(file)) {
    throw Failure(Errc::invalid_request,
                  "the image lacks its blob " + digest.substr(0, 71) + "; no URL is followed");
  }
  last_write_time(file, std::filesystem::file_time_type::clock::now());
  return file;
}

ImageConfig read_config(const Json& document) {
  const std::string platform =
      document.value("os", "linux") + '/' + document.value("architecture", "amd64");
  if (platform != "linux/amd64") {
    throw Failure(Errc::invalid_request,
                  "the image is for " + platform.substr(0, 40) + ", and a sandbox is linux/amd64");
  }
  const Json given = document.value("config", Json());
  const auto member = [&]<class Value>(const char* name, Value fallback) {
    return given.contains(name) && !given[name].is_null() ? given[name].get<Value>() : fallback;
  };
  ImageConfig config{.workdir = member("WorkingDir", std::string())};
  if (!config.workdir.empty()) config.workdir = Path("/") / config.workdir;
  if (const std::string user = member("User", std::string()); !user.empty()) config.user = user;
  for (const std::string& pair : member("Env", Words())) {
    const std::size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos) continue;
    config.env[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return config;
}

Json find_manifest(Json index, const Path& blobs) {
  for (int depth = 0; depth < index_depth_max && index.contains("manifests"); ++depth) {
    std::map<std::string, Json> fitting;
    for (const Json& listed : index.at("manifests")) {
      const Json platform = listed.value("platform", Json::object());
      if (platform.value("os", "linux") == "linux" &&
          platform.value("architecture", "amd64") == "amd64") {
        fitting[listed.at("digest").get<std::string>()] = listed;
      }
    }
    if (fitting.size() != 1) {
      throw Failure(Errc::invalid_request,
                    fmt::format("the layout must hold one image for linux/amd64, and holds {}",
                                fitting.size()));
    }
    index = read_document(blob_of(fitting.begin()->second, blobs));
  }
  return index;
}

PulledImage read_layout(const Path& layout, const Path& blobs) try {
  const Json manifest = find_manifest(read_document(layout / "index.json"), blobs);
  PulledImage image{.config = read_config(read_document(blob_of(manifest.at("config"), blobs)))};
  for (const Json& layer : manifest.at("layers")) image.layers.push_back(blob_of(layer, blobs));
  if (image.layers.size() > image_layers_max) {
    throw Failure(Errc::invalid_request, "an image may have at most 256 layers");
  }
  return image;
} catch (const Json::exception&) {
  throw Failure(Errc::invalid_request, "the image's manifest or configuration is malformed");
}

/// Runs `skopeo OPTIONS copy … SOURCE` into an OCI layout. `source` may start with copy flags.
Task<PulledImage> copy_image(Runtime runtime, Words options, Words source, PullPlace place,
                             int credentials) {
  co_await require_host_program(runtime, "skopeo", "skopeo");
  co_await blocking(runtime.pool, [&] {
    make_folder(place.blobs);
    if (!exists(Path("/etc/containers/policy.json"))) options.emplace_back("--insecure-policy");
  });
  // It runs in the scratch folder, since skopeo would cut a path at a colon.
  options.insert(options.begin(), {place.scratch, "--tmpdir", place.scratch, "--override-os=linux",
                                   "--override-arch=amd64"});
  options.insert(options.end(),
                 {"copy", "--quiet", "--remove-signatures", "--dest-oci-accept-uncompressed-layers",
                  "--dest-shared-blob-dir", place.blobs});
  options.insert(options.end(), source.begin(), source.end());
  options.emplace_back("oci:layout:image");
  const auto copy = [&]() -> Task<void> {
    const std::optional<std::string> complaint = co_await run_host_script(
        runtime, {"pull", R"(cd -- "$1" && exec skopeo "${@:2}")", options, credentials});
    if (!complaint) co_return;
    throw Failure(Errc::operation_failed, "cannot fetch the image: " + message_in(*complaint));
  };
  co_await runtime.clock.within(
      pull_time_max, while_disk_has_room(runtime, place.scratch, copy()),
      {Errc::operation_failed, "fetching the image took more than an hour"});
  co_return co_await blocking(runtime.pool,
                              [&] { return read_layout(place.scratch / "layout", place.blobs); });
}

/// Returns false for the older format of `docker save`, and throws for any other archive.
bool is_oci_layout(const Path& archive) {
  bool is_saved = false;
  TarReader reader(archive);
  while (archive_entry* entry = reader.next()) {
    const std::string name = clean_tar_name(archive_entry_pathname(entry));
    if (name == "oci-layout") return true;
    is_saved |= name == "manifest.json";
  }
  if (is_saved) return false;
  throw Failure(Errc::invalid_request,
                "the archive is neither from `docker save` nor an OCI layout");
}

// Not with skopeo, which would follow the archive's links on the host, and fetch its URLs.
void unpack_layout(const Path& archive, const Path& layout) {
  const std::string blobs = "blobs/sha256/";
  make_folder(layout / blobs);
  DiskGuard disk(layout);
  std::int64_t room = layer_bytes_max;
  TarReader reader(archive);
  while (archive_entry* entry = reader.next()) {
    const std::string name = clean_tar_name(archive_entry_pathname(entry));
    const std::string digest = name.starts_with(blobs) ? name.substr(blobs.size()) : "";
    const bool is_blob = digest.size() == 2 * sha256_bytes && from_hex(digest);
    if ((!is_blob && name != "index.json") || archive_entry_filetype(entry) != AE_IFREG ||
        archive_entry_hardlink(entry) != nullptr) {
      continue;
    }
    room -= archive_entry_size(entry);
    if (room < 0)
      throw Failure(Errc::invalid_request, "an image's archive may hold at most 32 GiB");
    const File file(layout / name, O_WRONLY | O_CREAT | O_TRUNC);
    Sha256 hash;
    reader.read_content([&](std::string_view content) {
      disk.admit(content.size());
      hash.update(content);
      file.write_at(file.size(), content);
    });
    // The build cache trusts this digest as the layer's key, so it must be verified.
    if (is_blob && to_hex(hash.digest()) != digest) {
      throw Failure(Errc::invalid_request, name + " does not match its digest");
    }
  }
}

}  // namespace

Task<PulledImage> pull_from_registry(Runtime runtime, std::string reference, RegistryAccess access,
                                     PullPlace place) {
  require_plain(reference, "an image's name");
  if (!access.is_permitted) {
    throw Failure(Errc::forbidden,
                  "only the operator's tenant may use a registry; start from a template, or make "
                  "one from `docker save` with `airlock template build NAME --image FILE`");
  }
  const std::string registry = registry_of(reference);
  // skopeo refuses a tag beside a digest, which Docker ignores.
  if (const std::size_t at = reference.find('@'); at != std::string::npos) {
    const std::size_t tag = reference.find_last_of(":/", at);
    if (tag != std::string::npos && reference[tag] == ':') reference.erase(tag, at - tag);
  }
  Words options;
  if (access.insecure || !access.mirrors.empty() || is_loopback(registry)) {
    options = {"--registries-conf", place.scratch / "registries.conf"};
    const std::string text = registries_file(registry, access);
    co_await blocking(runtime.pool, [&] { replace_file(options[1], text); });
  }

  Words source{"docker://" + reference};
  const CapturedOutput credentials;  // In memory, so that the password never reaches a disk.
  if (!access.username.empty()) {
    Json file;
    file["auths"][registry]["auth"] = to_base64(access.username + ':' + access.password);
    const std::string text = to_text(file);
    if (write(credentials.get(), text.data(), text.size()) != std::ssize(text)) {
      throw_system_failure("pass on the registry's credentials");
    }
    source.insert(source.begin(), "--src-authfile=/proc/self/fd/3");
  }
  co_return co_await copy_image(runtime, options, source, place, credentials.get());
}

Task<PulledImage> pull_from_archive(Runtime runtime, Path archive, Path scratch) {
  if (co_await blocking(runtime.pool, [&] { return is_oci_layout(archive); })) {
    co_return co_await blocking(runtime.pool, [&] {
      unpack_layout(archive, scratch / "layout");
      return read_layout(scratch / "layout", scratch / "layout" / "blobs");
    });
  }
  // skopeo reads this format in place.
  co_await blocking(runtime.pool, [&] { create_hard_link(archive, scratch / "image.tar"); });
  co_return co_await copy_image(runtime, {}, {"docker-archive:image.tar"},
                                {scratch, scratch / "blobs"}, -1);
}

}  // namespace airlock
