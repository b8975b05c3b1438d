FROM python:3.11-slim

COPY pyproject.toml constraints.txt README.md /source/
COPY src /source/src
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[serve]" \
    && rm -r /source \
    && regretless warm \
    && install --directory --owner 10001 /data

USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["regretless"]
CMD ["serve", "--host", "0.0.0.0"]
