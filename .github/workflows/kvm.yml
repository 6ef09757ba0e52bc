# Runs Airlock on real KVM with the official Firecracker. See docs/internals/testing.md.
name: KVM

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: kvm-${{ github.ref }}
  cancel-in-progress: true

jobs:
  kvm:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    # The scripts need Debian 12. The jail makes its cgroups below the root of the hierarchy, which
    # must be the host's: a container's own holds processes, and so cannot hand controllers down.
    # VMs outlive their servers, so PID 1 must reap them.
    container:
      image: debian:12
      options: --privileged --cgroupns=host --init
      # Guests' disks belong on the runner's ext4, and not on the container's overlay.
      volumes:
        - /mnt/airlock:/scratch
    env:
      TMPDIR: /scratch/tmp
      XDG_CACHE_HOME: /scratch/cache
      FIRECRACKER_BIN: /usr/local/bin/firecracker
      JAILER_BIN: /usr/local/bin/jailer
    defaults:
      run:
        shell: bash
    steps:
      - name: Prepare the container
        run: |
          install -d -m 1777 "$TMPDIR"
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates curl git

      # Without this, scripts/kvm-lab would quietly fall back to its emulated VM.
      - name: Require KVM
        run: |
          grep -qE '^flags.* (vmx|svm)( |$)' /proc/cpuinfo
          test -c /dev/kvm

      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install Firecracker
        env:
          DIGEST: ${{ vars.FIRECRACKER_SHA256 }}
        run: scripts/install-firecracker ${DIGEST:+--sha256 "$DIGEST"}

      - name: Build
        id: build
        run: |
          git config --global --add safe.directory "$PWD"
          mkdir figures
          source scripts/setup.sh
          build_everything

      - name: Self-test
        run: |
          for vmm in firecracker qemu; do
            build/airlock doctor --self-test --require-isolation --vmm "$vmm" --accel kvm \
              --data-dir /scratch/data | tee "figures/self-test-$vmm.txt"
          done

      - name: KVM tests
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: scripts/kvm-lab | tee figures/tests.txt

      - name: Benchmark
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: |
          scripts/bench --vmm firecracker --accel kvm --json figures/benchmark.json |
            tee figures/benchmark.txt

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        with:
          name: figures
          path: figures/
