FROM seed
USER root
RUN install -d -o user -g user /srv/work
USER user
WORKDIR /srv/work
ENV GREETING="hello from a sandbox"
