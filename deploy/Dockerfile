# From the repository's root: docker build -f deploy/Dockerfile -t quorumq .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/quorumq && /opt/quorumq/bin/pip install --no-cache-dir /source

FROM python:3.13-slim
COPY --from=build /opt/quorumq /opt/quorumq
RUN install -d -o 10001 -g 10001 -m 700 /var/lib/quorumq
USER 10001:10001
ENV PATH=/opt/quorumq/bin:$PATH \
    QUORUMQ_DATA=/var/lib/quorumq \
    QUORUMQ_LISTEN=0.0.0.0:9324 \
    QUORUMQ_PEER_LISTEN=0.0.0.0:9325
VOLUME /var/lib/quorumq
EXPOSE 9324 9325
ENTRYPOINT ["quorumq"]
CMD ["serve"]
