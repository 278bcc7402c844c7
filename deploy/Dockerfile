# From the root of a checkout:
#   docker build -f deploy/Dockerfile -t retrial .
#   docker build -f deploy/Dockerfile -t retrial-runner --target runner --build-arg RUNNER_BASE=YOUR_CI_IMAGE .

# A runner needs the compilers and libraries of the projects that it tests. The base must have apt-get.
ARG RUNNER_BASE=nvidia/cuda:12.8.1-devel-ubuntu24.04

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=unknown
RUN CGO_ENABLED=1 go build -trimpath -tags=nomsgpack -ldflags "-s -w -X main.version=$VERSION" -o /retrial ./cmd/retrial

FROM $RUNNER_BASE AS runner
USER root
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap ca-certificates git git-lfs tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home retrial \
 && install -d -o retrial -g retrial /work
COPY --from=build /retrial /usr/local/bin/retrial
USER 10001:10001
ENV RETRIAL_WORK_DIR=/work NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["tini", "--", "retrial"]
CMD ["runner"]

FROM debian:bookworm-slim AS server
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 retrial \
 && install -d -o retrial -g retrial -m 700 /data
COPY --from=build /retrial /usr/local/bin/retrial
USER 10001:10001
ENV RETRIAL_DATA_DIR=/data RETRIAL_LISTEN=:8080 RETRIAL_METRICS_LISTEN=:9464
VOLUME /data
EXPOSE 8080
HEALTHCHECK CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8080/healthz"]
ENTRYPOINT ["retrial"]
CMD ["serve"]
