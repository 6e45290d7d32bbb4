# Runs built plugins. It has no compilers, so build them outside it, or in a stage of your own.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin plane

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home plane \
    && install --directory --owner plane --mode 700 /var/lib/plane
COPY --from=build /source/target/release/plane /usr/local/bin/plane
USER plane
ENV PLANE_HOME=/var/lib/plane
VOLUME /var/lib/plane
WORKDIR /work
ENTRYPOINT ["plane"]
CMD ["runtime", "start", "--foreground"]
