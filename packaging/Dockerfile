# UNTESTED: no image has been built from this file.
#
#   docker build --file packaging/Dockerfile --tag ambit .
#   docker run --publish 8080:8080 --env AMBIT_KEY --volume ./config:/etc/ambit:ro --volume ambit:/var/lib/ambit ambit

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY crates crates
RUN cargo install --locked --path crates/ambit-cli --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates \
 && rm -r /var/lib/apt/lists/* \
 && useradd --system --uid 999 --create-home --home-dir /var/lib/ambit ambit
COPY --from=build /usr/local/bin/ambit /usr/local/bin/
USER 999
ENV AMBIT_CONFIG=/etc/ambit/ambit.toml AMBIT_PROFILE=production
EXPOSE 8080
ENTRYPOINT ["ambit"]
CMD ["serve", "--listen", "0.0.0.0:8080"]
