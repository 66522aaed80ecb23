# A tag such as v0.2.0 publishes a release. Started by hand, it builds everything and publishes nothing.
#
# The repository variable REGISTRY says where the image and the chart go, as HOST/OWNER. Any registry
# but GitHub's own also needs the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: write
  packages: write

env:
  PUBLISH: ${{ github.event_name == 'push' }}
  REGISTRY: ${{ vars.REGISTRY }}

defaults:
  run:
    shell: bash

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Check the versions
        run: |
          : "${REGISTRY:?set this repository variable to HOST/OWNER}"
          version=$(python3 -c 'import tomllib; print(tomllib.load(open("pyproject.toml", "rb"))["project"]["version"])')
          if [[ $PUBLISH == true && $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::the tag is $GITHUB_REF_NAME, but pyproject.toml says $version"
            exit 1
          fi
          echo "VERSION=$version" >> "$GITHUB_ENV"

      - name: Build the wheel
        run: pipx run build --outdir dist

      - name: Build the chart
        run: |
          # The published chart pulls the published image. The wheel, built above, keeps the original.
          cp --recursive --dereference manifests/chart "$RUNNER_TEMP/chart"
          sed --in-place "s|^  repository: kube-ballast$|  repository: $REGISTRY/kube-ballast|" "$RUNNER_TEMP/chart/values.yaml"
          helm package "$RUNNER_TEMP/chart" --version "$VERSION" --app-version "$VERSION" --destination dist
          helm template dist/*.tgz | grep --fixed-strings "$REGISTRY/kube-ballast:$VERSION"

      - name: Log in
        if: env.PUBLISH == 'true'
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<< "$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<< "$PASSWORD"

      - name: Build the image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.REGISTRY }}/kube-ballast:${{ env.VERSION }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
            org.opencontainers.image.version=${{ env.VERSION }}
          sbom: true
          push: ${{ env.PUBLISH }}

      - name: Publish the chart and the wheel
        if: env.PUBLISH == 'true'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm push dist/*.tgz "oci://$REGISTRY/charts"
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
