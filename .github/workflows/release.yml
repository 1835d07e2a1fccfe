name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        # The container, not the runner, sets which glibc the binary needs.
        include:
          - { os: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { os: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { os: macos-15 }
          - { os: macos-15-intel }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --no-self-update && rustup override set 1.95
      - run: scripts/package
      - name: Check that the tag names this version
        run: test "$(target/release/creel --version)" = "creel ${GITHUB_REF_NAME#v}"
      - name: Check the glibc that docs/getting-started.md promises
        if: runner.os == 'Linux'
        run: |
          needed=$(objdump -T target/release/creel | grep -oP 'GLIBC_2\.\K\d+' | sort -n | tail -1)
          echo "It needs glibc 2.$needed."
          test "$needed" -le 35
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.os }}
          path: target/package/*.tar.gz
          if-no-files-found: error

  publish:
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum creel-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --draft --notes "See CHANGELOG.md." creel-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
