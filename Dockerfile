# The collector, with its API and dashboard. See "In a container" in docs/running.md.
FROM docker.io/library/debian:bookworm-slim AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
COPY . /source
RUN python3 -m venv /opt/cacheblame \
    && /opt/cacheblame/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[server]"

FROM python
COPY --from=build /opt/cacheblame /opt/cacheblame
RUN useradd --system --uid 8471 --home-dir /data cacheblame && install -d -o cacheblame -m 700 /data
ENV PATH=/opt/cacheblame/bin:$PATH CACHEBLAME_HOST=0.0.0.0 CACHEBLAME_DATABASE=/data/cacheblame.db
USER 8471
VOLUME /data
EXPOSE 8471
ENTRYPOINT ["cacheblame"]
CMD ["serve"]
