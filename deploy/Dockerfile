# From the repository's root: docker build --file deploy/Dockerfile --tag YOUR-REGISTRY/gitops-gateway:0.2.0 .
FROM node:22.21.1-trixie-slim AS node
FROM python:3.11.14-slim-trixie AS base

FROM base AS renderers
# conda-forge's builds, which are the ones that the tests run. One prefix cannot hold two versions of a package.
COPY constraints.txt .
RUN pip install --no-cache-dir --constraint constraints.txt py-rattler \
 && for package in kustomize=5.8.1 kubernetes-helm=3 kubernetes-helm=4.2; do \
      python -c 'import asyncio, rattler, sys; \
packages = asyncio.run(rattler.solve(["conda-forge"], [sys.argv[1]], virtual_packages=rattler.VirtualPackage.detect())); \
asyncio.run(rattler.install(packages, "/opt/" + sys.argv[1].replace("=", "-"), show_progress=False))' "$package" \
      || exit 1; \
    done

FROM base AS build
# With npm on the PATH, the wheel's build bundles the board and GraphiQL.
COPY --from=node /usr/local /opt/node
ENV PATH=$PATH:/opt/node/bin PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY . .
RUN python -m venv /opt/gateway \
 && /opt/gateway/bin/pip install --constraint constraints.txt '.[jsonnet,otel,postgres]' \
 && /opt/gateway/bin/python -I -c 'from gateway.http import pages; assert pages.is_bundled()' \
 && /opt/gateway/bin/pip uninstall --yes pip setuptools

FROM base
# ssh will not run for a user that /etc/passwd lacks. tini reaps what a killed git leaves behind.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 gateway \
 && useradd --uid 10001 --gid 10001 --create-home gateway \
 && install --directory --owner gateway --group gateway /var/lib/gateway
COPY --from=build /opt/gateway /opt/gateway
COPY --from=renderers /opt/kustomize-5.8.1/bin/kustomize /usr/local/bin/kustomize
COPY --from=renderers /opt/kubernetes-helm-3/bin/helm /usr/local/bin/helm3
COPY --from=renderers /opt/kubernetes-helm-4.2/bin/helm /usr/local/bin/helm4
# The ledger is kept in the state folder. A new volume that is mounted there takes the folder's owner.
ENV PATH=/opt/gateway/bin:$PATH XDG_STATE_HOME=/var/lib/gateway
USER 10001:10001
WORKDIR /home/gateway
EXPOSE 8080
ENTRYPOINT ["tini", "--", "gitops-gateway"]
CMD ["serve", "--host=0.0.0.0"]
