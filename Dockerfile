FROM python:3.13-slim AS build
WORKDIR /src

# Dependencies first, so that a change to the source reuses this layer. pip compiles bytecode as it
# installs; on a read-only filesystem Python could not, and would start slower and larger.
COPY .lock/image.txt .lock/image.txt
RUN python -m venv /opt/ballast
RUN /opt/ballast/bin/pip install --no-cache-dir --compile --no-deps --only-binary=:all: --require-hashes -r .lock/image.txt

COPY pyproject.toml README.md LICENSE ./
COPY manifests manifests
COPY webhook webhook
RUN /opt/ballast/bin/pip install --no-cache-dir --compile --no-deps .

FROM python:3.13-slim
LABEL org.opencontainers.image.title="Ballast" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/ballast /opt/ballast
# The base image ships its standard library without bytecode.
RUN python -m compileall -q -x /test/ /usr/local/lib/python3.13
ENV PATH=/opt/ballast/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that a kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443 8080 8081
ENTRYPOINT ["/opt/ballast/bin/ballast"]
CMD ["serve"]
