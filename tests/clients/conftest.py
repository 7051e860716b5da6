import pytest

from clients.programs import ROOT, listening, run
from support.servers import need


@pytest.fixture(scope="session")
def start_gateway(server, tmp_path_factory):
    """Builds the example gateway. The function starts one, with further flags, in front of an upstream."""
    binary = tmp_path_factory.mktemp("gateway") / "gateway"
    run(need("go"), "build", "-o", binary, ".", cwd=ROOT / "examples/gateway")

    def start(upstream, *flags, env=None):
        places = ["-listen", "127.0.0.1:0", "-dragoman", server.address, "-upstream", upstream]
        return listening(binary, *places, *flags, env=env)

    return start
