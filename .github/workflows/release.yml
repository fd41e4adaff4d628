# Builds the wheels and the sdist for a version tag, tries each, and keeps them as artifacts.
name: Release

on:
  push:
    tags: ["v[0-9]+.*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # Every runner is native, so that it can run what it builds.
        include:
          - name: linux-x86_64
            runner: ubuntu-24.04
            maturin: build --release --locked --zig --compatibility manylinux2014
          - name: linux-aarch64
            runner: ubuntu-24.04-arm
            maturin: build --release --locked --zig --compatibility manylinux2014
          - name: macos-x86_64
            runner: macos-15-intel
            maturin: build --release --locked
          - name: macos-arm64
            runner: macos-15
            maturin: build --release --locked
          - name: windows-x64
            runner: windows-2025
            maturin: build --release --locked
          - name: sdist
            runner: ubuntu-24.04
            maturin: sdist
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # The oldest supported Python: an abi3 wheel serves every later one.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Install the build tools
        run: |
          rustup toolchain install stable --profile minimal --no-self-update
          rustup default stable
          python -m pip install 'pip>=25.1'
          python -m pip install --group dist

      - name: Build
        run: maturin ${{ matrix.maturin }} --out dist

      - name: Install
        run: python -m pip install dist/*

      - name: Fit every estimator, away from the checkout
        working-directory: ${{ runner.temp }}
        shell: python
        run: |
          import os

          import numpy as np

          import kentroid
          from kentroid import KMeans, KMedoids, KModes, KPrototypes

          if os.environ["GITHUB_REF_TYPE"] == "tag":
              assert os.environ["GITHUB_REF_NAME"] == f"v{kentroid.__version__}", "wrong tag"

          groups = np.arange(3000) % 3
          codes = np.column_stack([groups] * 4)
          numbers = 20.0 * codes + np.random.default_rng(0).normal(size=codes.shape)
          for model, X in [
              (KMeans(3, random_state=0), numbers),
              (KMedoids(3, random_state=0), numbers),
              (KModes(3, random_state=0), codes),
              (KPrototypes(3, categorical=[0], random_state=0), np.c_[groups, numbers]),
          ]:
              labels = model.fit(X).predict(X)
              assert len(set(labels)) == len(set(zip(labels, groups))) == 3, model
          print(kentroid.__version__, kentroid._kentroid.instruction_sets())

      - uses: actions/upload-artifact@v4
        with:
          name: kentroid-${{ matrix.name }}
          path: dist/
          if-no-files-found: error
