# Build it from the root of the repository.
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin plane

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home plane \
    && install --directory --owner plane --mode 700 /home/plane/.plane
COPY --from=build /source/target/release/plane /usr/local/bin/plane
USER plane
ENTRYPOINT ["plane"]
