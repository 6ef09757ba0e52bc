# shellcheck shell=bash
# The set-up that the scripts share. Source it from bash.
# Nothing here reads standard input or writes to standard output: both belong to the caller.

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." >/dev/null && pwd -P)
build=$root/build
venv=$build/venv
js_tools=$build/js-tools

# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"

# Prints how many compilers fit: one for each core, as far as each gets 1.5 GB of memory.
job_count() {
  local kib limit=max jobs cores
  kib=$(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo)
  # In a container, /proc/meminfo describes the host.
  if [[ -r /sys/fs/cgroup/memory.max ]]; then limit=$(</sys/fs/cgroup/memory.max); fi
  if [[ $limit != max ]] && ((limit / 1024 < kib)); then kib=$((limit / 1024)); fi
  jobs=$((kib / 1500000))
  cores=$(nproc)
  echo $((jobs < 1 ? 1 : jobs < cores ? jobs : cores))
}

# Two scripts may start together, as in a pipeline, and neither Ninja nor pip takes a lock.
with_build_lock() {
  mkdir -p "$build"
  (
    flock 9
    "$@" 9>&-
  ) 9>"$build/setup.lock" </dev/null >&2
}

# configure [OPTION...]: makes sure that build/ is configured with these CMake options on.
configure() { with_build_lock configure_unlocked "$@"; }

configure_unlocked() {
  local option missing=()
  for option in "$@"; do
    grep -qsx "$option:BOOL=ON" "$build/CMakeCache.txt" || missing+=("-D$option=ON")
  done
  if [[ ! -f $build/build.ninja ]] || ((${#missing[@]})); then
    cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING "${missing[@]}"
  fi
}

# build_targets TARGET...: says nothing if they are up to date.
build_targets() { with_build_lock build_targets_unlocked "$@"; }

build_targets_unlocked() {
  ninja -C "$build" -j "$(job_count)" "$@" |
    sed -uE '/^ninja: (Entering directory|no work to do)|Re-checking globbed|Looking for system upgrades/d'
}

# Makes build/venv hold exactly the pinned tools.
install_python_tools() { with_build_lock install_python_tools_unlocked; }

install_python_tools_unlocked() {
  local wanted=$root/requirements-dev.txt installed=$venv/requirements.txt
  if cmp -s "$wanted" "$installed"; then return; fi
  echo "Installing the Python tools in $venv"
  /usr/bin/python3 -m venv --clear "$venv" &&
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$wanted" &&
    cp "$wanted" "$installed"
}

# Debian 12's Node.js is too old for E2B's SDKs and for the linters.
install_node_unlocked() {
  mkdir -p "$build/sdk"
  if [[ ! -e $build/sdk/node ]] && command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$build/sdk/node" --channel conda-forge nodejs=22
  fi
}

# Makes build/js-tools hold the pinned linters for JavaScript, and their settings.
install_js_tools() { with_build_lock install_js_tools_unlocked; }

install_js_tools_unlocked() {
  local pins=$root/scripts/js-tools PATH=$build/sdk/node/bin:$PATH
  install_node_unlocked || return
  if ! command -v npm >/dev/null; then
    echo "The linters for JavaScript need Node.js 22 with npm, or micromamba to install it."
    return 1
  fi
  if ! cmp -s {"$pins","$js_tools"}/package-lock.json; then
    rm -rf -- "$js_tools" "$js_tools.draft"
    cp -r "$pins" "$js_tools.draft"
    npm ci --prefix "$js_tools.draft" --silent --ignore-scripts --no-audit --no-fund || return
    mv -- "$js_tools.draft" "$js_tools"
  fi
  cp "$pins/eslint.config.js" "$js_tools"
}

# Installs the pinned versions of E2B's SDKs in build/sdk, and a Node.js that can run them all.
install_e2b_sdks() { with_build_lock install_e2b_sdks_unlocked; }

install_e2b_sdks_unlocked() {
  local age pins=$root/tests/e2b/sdks sdk=$build/sdk
  local PATH=$sdk/node/bin:$PATH
  install_node_unlocked || return
  for age in space old new; do
    if ! cmp -s "$pins/python-$age.txt" "$sdk/python-$age/requirements.txt"; then
      rm -rf -- "${sdk:?}/python-$age"
      "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps \
        --target "$sdk/python-$age" -r "$pins/python-$age.txt" || return
      cp "$pins/python-$age.txt" "$sdk/python-$age/requirements.txt"
    fi
    [[ -d $pins/js-$age ]] || continue
    if command -v npm >/dev/null && ! cmp -s {"$pins","$sdk"}/"js-$age/package-lock.json"; then
      rm -rf -- "${sdk:?}"/{draft,"js-$age"}
      cp -r "$pins/js-$age" "$sdk/draft"
      npm ci --prefix "$sdk/draft" --silent --ignore-scripts --no-audit --no-fund || return
      mv -- "$sdk/draft" "$sdk/js-$age"
    fi
  done
}

# Installs etcd and SeaweedFS in build/cluster-tools, for the tests of clusters.
install_cluster_tools() { with_build_lock install_cluster_tools_unlocked; }

install_cluster_tools_unlocked() {
  local tools=$build/cluster-tools
  if [[ -x $tools/bin/etcd && -x $tools/bin/weed ]]; then return; fi
  if ! command -v micromamba >/dev/null; then
    echo "The tests of clusters need micromamba, or else etcd and weed in $tools/bin."
    return 1
  fi
  micromamba create --yes --quiet --prefix "$tools" --channel conda-forge etcd=3.4 seaweedfs=4.18
}

# Installs actionlint in build/actionlint. Debian 12 has none.
install_actionlint() { with_build_lock install_actionlint_unlocked; }

install_actionlint_unlocked() {
  if [[ -x $build/actionlint/bin/actionlint ]] || command -v actionlint >/dev/null; then return; fi
  if ! command -v micromamba >/dev/null; then
    echo "Checking the workflows needs actionlint, or micromamba to install it."
    return 1
  fi
  micromamba create --yes --quiet --prefix "$build/actionlint" --channel conda-forge actionlint=1.7
}

# unpack_service PACKAGE NAME: unpacks a Debian package into build/NAME, since installing it would
# start a service.
unpack_service() { with_build_lock unpack_service_unlocked "$@"; }

unpack_service_unlocked() {
  local folder=$root/build/$2 draft=$build/$2.draft
  if [[ -d $folder ]] || command -v "$1" >/dev/null; then return; fi
  rm -rf -- "$draft" && mkdir "$draft" &&
    (cd "$draft" && apt-get download -qq "$1" && dpkg-deb -x ./*.deb . && rm ./*.deb) &&
    mv -- "$draft" "$folder"
}

# bundle_default_template AIRLOCK FOLDER: puts the parts of the default template into FOLDER.
# A new data directory gets exactly those that this version uses. The snapshot of the booted guest
# stays out: it fits only the CPU and accelerator that made it.
bundle_default_template() (
  data=$(mktemp -d "$build/template.XXXXXX")
  "$1" serve --data-dir "$data" --listen 127.0.0.1:0 --data-listen 127.0.0.1:0 --warm 0 \
    --vmm qemu --accel tcg --log-requests none &
  server=$!
  trap '{ kill "$server" && wait "$server"; } || true; rm -rf -- "$data"' EXIT
  until "$1" env --data-dir "$data" &>/dev/null; do
    kill -0 "$server"
    sleep 0.2
  done
  "$1" run --data-dir "$data" --template seed -- true
  mkdir -p -- "$2"
  cp -al -- "$data"/images/{kernel,initramfs,seed}-* "$2"
)

first_release=$build/airlock-0.1.0

# build_first_release TARGET: builds a program of Airlock 0.1.0, in $first_release/build.
build_first_release() {
  local commit=8f60460
  install_packages git
  if [[ ! -d $first_release ]]; then
    if ! git -C "$root" cat-file -e "$commit^{commit}" 2>/dev/null; then
      echo "0.1.0 is commit $commit, which is not here. Run: git fetch --unshallow" >&2
      return 1
    fi
    rm -rf -- "$first_release.draft"
    mkdir -p -- "$first_release.draft"
    git -C "$root" archive "$commit" | tar -xC "$first_release.draft"
    mv -- "$first_release.draft" "$first_release"
  fi
  # Its own scripts know what it needs.
  bash -euo pipefail -c 'source "$0/scripts/setup.sh"
    install_packages "${build_packages[@]}" "${runtime_packages[@]}" "${test_packages[@]}"
    configure AIRLOCK_TESTS
    build_targets "$1"' "$first_release" "$1"
}

# Builds every target, and the images for software emulation, which tests use.
build_everything() {
  install_packages "${build_packages[@]}" "${runtime_packages[@]}" "${test_packages[@]}"
  unpack_service docker-registry registry
  # Debian 13 has promtool in a package of its own.
  if [[ $debian_codename == bookworm ]]; then
    unpack_service prometheus prometheus
  else
    unpack_service promtool prometheus
  fi
  configure AIRLOCK_TESTS
  build_targets all
  "$build/airlock" doctor --build-images --template seed --template docker-host --accel tcg \
    </dev/null >&2
}

# The command that builds the other stock templates that tests use, which takes minutes.
# shellcheck disable=SC2034  # It is read by the scripts that source this file.
build_large_templates=(
  "$build/airlock" doctor --build-images --template base --template code-interpreter-v1
  --template browser --template seed:debian-13 --accel tcg
)
