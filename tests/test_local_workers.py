"""Workers that druthers starts serve only their own client."""

from http.client import HTTPConnection

import pytest

from druthers.distributed.local import local_client

distributed = pytest.importorskip("distributed")


def test_a_client_needs_the_credentials_and_no_page_is_served():
    with local_client(distributed, 1) as client:
        assert client.submit(abs, -1).result() == 1
        plain = client.scheduler.address.replace("tls://", "tcp://")
        with pytest.raises(OSError):
            distributed.Client(plain, timeout=0.2, set_as_default=False)
        ports = client.run(lambda dask_worker: dask_worker.http_server.port).values()
        for port in (client.cluster.scheduler.http_server.port, *ports):
            connection = HTTPConnection("127.0.0.1", port)
            connection.request("GET", "/health")
            assert connection.getresponse().status == 404
            connection.close()
