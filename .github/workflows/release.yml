# Publishes the packages, the archive and the image for a tag such as v0.2.0.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      matrix:
        debian: [12, 13]
    # mmdebstrap and the jail need to mount.
    container:
      image: debian:${{ matrix.debian }}
      options: --privileged --init
    env:
      DEBIAN: ${{ matrix.debian }}
    defaults:
      run:
        shell: bash
    steps:
      - name: Prepare the container
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git

      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Make the package
        run: |
          package=$(scripts/package)
          version=$(dpkg-deb --field "$package" Version)
          if [[ v$version != "$GITHUB_REF_NAME" ]]; then
            echo "The tag is $GITHUB_REF_NAME, but CMakeLists.txt has the version $version." >&2
            exit 1
          fi
          mkdir dist
          cp "$package" "dist/airlock_${version}_debian${DEBIAN}_amd64.deb"

      - name: Make the archive and the image
        if: matrix.debian == 13
        run: |
          cp "$(scripts/package --archive)" dist/
          cp "$(scripts/image dist/*.deb)" dist/

      - uses: actions/upload-artifact@v4
        with:
          name: debian-${{ matrix.debian }}
          path: dist/

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true

      - name: Push the image
        run: |
          skopeo login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          skopeo copy oci-archive:airlock-image.tar \
            "docker://ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"

      - name: Make the release
        run: |
          sha256sum -- *.deb *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag \
            --notes "CHANGELOG.md has the changes and the steps for an upgrade." \
            ./*.deb ./*.tar.gz SHA256SUMS
