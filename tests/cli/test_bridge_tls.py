"""rediss://, against a real Redis with certificates that are made here."""
import os
import signal
import socket
import struct
import subprocess

import pytest
from bridging import finish, lines, next_report, numbers, pull, push
from redis_server import DURABLE, reserved_port


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Gives the path of NAME.crt or NAME.key."""
    folder = tmp_path_factory.mktemp("certificates")

    def make(name, signer=None, names="DNS:unused", days=2):
        signing = ["-CA", f"{signer}.crt", "-CAkey", f"{signer}.key"] if signer else [
            "-signkey", f"{name}.key"]
        (folder / "extensions").write_text(
            f"subjectAltName={names}\nbasicConstraints=CA:{'FALSE' if signer else 'TRUE'}\n")
        for words in (["req", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                       "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", "request"],
                      ["x509", "-req", "-in", "request", *signing, "-days", str(days),
                       "-extfile", "extensions", "-out", f"{name}.crt"]):
            subprocess.run(["openssl", *words], cwd=folder, check=True, capture_output=True)

    make("authority")
    make("stranger")
    make("server", "authority", "IP:127.0.0.1")
    make("named", "authority", "DNS:localhost")
    make("expired", "authority", "IP:127.0.0.1", days=-1)
    make("client", "authority")
    return lambda file: str(folder / file)


@pytest.fixture
def serve(stopped_redis, pem):
    """Starts Redis, always on the same port, with a certificate."""
    with reserved_port() as port:
        def start(certificate="server", *options, host="127.0.0.1", clients="no"):
            stopped_redis.url = f"rediss://{host}:{port}"
            return stopped_redis.start(
                "--bind", "127.0.0.1", "--tls-port", port, "--tls-auth-clients", clients,
                "--tls-cert-file", pem(f"{certificate}.crt"),
                "--tls-key-file", pem(f"{certificate}.key"),
                "--tls-ca-cert-file", pem("authority.crt"), *options)

        yield start


@pytest.fixture
def trust(pem):
    return "--cacert", pem("authority.crt")


@pytest.fixture
def refused(run, name, stat):
    """Checks that both bridges end at once, with these words, and that nothing has moved."""

    def check(redis, words, *options):
        run("shmq-send", name, "--create", "kept")
        for command in (push(name, redis, *options), pull(redis, name, *options)):
            errors = run(*command, code=1, timeout=10).stderr.decode()
            assert words in errors.splitlines()[-1], errors
        assert (stat(name)["queued"], redis("DBSIZE")) == (1, 0)

    return check


@pytest.mark.parametrize("certificate, host", [("server", "127.0.0.1"), ("named", "localhost")])
def test_small_and_large_messages_cross(run, spawn, serve, trust, new_name, certificate, host):
    redis, source, sink = serve(certificate, host=host), new_name(), new_name()
    sizes = [16383, 16384, 16385, 20 << 20]
    payloads = numbers(3000) + [os.urandom(size).replace(b"\n", b".") for size in sizes]
    for channel in (source, sink):
        run("shmq-create", channel, "--max-size", "20M", "--memory", "24M")
    bridges = [spawn(*push(source, redis, *trust)), spawn(*pull(redis, sink, *trust))]
    run("shmq-send", source, "--complete", input=lines(payloads))
    assert run("shmq-recv", sink).stdout == lines(payloads)
    assert [finish(bridge) for bridge in bridges] == ["", ""]


def test_a_login_and_the_systems_authorities(run, serve, pem, name, monkeypatch):
    redis = serve()
    redis("ACL", "SETUSER", "alice", "on", ">secret", "~*", "+@all")
    redis.url = redis.url.replace("//", "//alice:secret@")
    monkeypatch.setenv("SSL_CERT_FILE", pem("authority.crt"))
    run("shmq-send", name, "--create", "--complete", "hello")
    assert b"not to be trusted" in run(*push(name, redis, "--cacert", pem("stranger.crt")),
                                       code=1).stderr
    run(*push(name, redis))
    assert redis.payloads("s") == [b"hello"]


@pytest.mark.parametrize("certificate, host, words", [
    ("stranger", "127.0.0.1", "self-signed"),
    ("expired", "127.0.0.1", "has expired"),
    ("named", "127.0.0.1", "IP address mismatch"),
    ("server", "localhost", "hostname mismatch"),
])
def test_a_wrong_certificate_is_final(serve, trust, refused, certificate, host, words):
    refused(serve(certificate, host=host), words, *trust)


def test_an_unknown_authority_is_final(serve, refused):
    refused(serve(), "its certificate is not to be trusted")


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
@pytest.mark.parametrize("shown", [None, "stranger"])
def test_a_missing_or_wrong_client_certificate_is_final(serve, trust, pem, refused, version, shown):
    redis = serve("server", "--tls-protocols", version, clients="yes")
    if shown:
        refused(redis, "does not accept the client certificate", *trust,
                "--cert", pem(f"{shown}.crt"), "--key", pem(f"{shown}.key"))
    else:
        refused(redis, "--cert" if version == "TLSv1.3" else "handshake failed", *trust)


def test_a_client_certificate_with_its_key_in_one_file(run, serve, trust, pem, name, tmp_path):
    redis = serve(clients="yes")
    both = tmp_path / "both.pem"
    both.write_bytes(run("cat", pem("client.crt"), pem("client.key")).stdout)
    run("shmq-send", name, "--create", "--complete", "hello")
    run(*push(name, redis, *trust, "--cert", both))
    assert redis.payloads("s") == [b"hello"]


@pytest.mark.parametrize("options, words", [
    ("--cacert missing.crt", "as --cacert: No such file"),
    ("--cacert client.key", "as --cacert: no certificate"),
    ("--cert client.key", "as --cert"),
    ("--cert client.crt", "--key of --cert"),
    ("--cert client.crt --key server.key", "--key of --cert"),
])
def test_a_bad_file_is_named(serve, pem, refused, options, words):
    refused(serve(), words, *(word if word[0] == "-" else pem(word) for word in options.split()))


def test_it_rides_out_a_killed_redis(run, spawn, serve, trust, new_name, stat, wait_for):
    redis, source, sink = serve("server", *DURABLE), new_name(), new_name()
    payloads = [number.ljust(5000, b".") for number in numbers(3000)]
    run("shmq-create", sink, "--capacity", 64)
    run("shmq-send", source, "--create", "--complete", "--capacity", 3000, "--memory", "16M",
        input=lines(payloads))
    bridges = [spawn(*push(source, redis, *trust, "--max-backlog", 500)),
               spawn(*pull(redis, sink, *trust))]
    first = run("shmq-recv", sink, "--count", 1000).stdout
    redis.kill()
    assert all("will keep trying" in next_report(bridge) for bridge in bridges)
    redis.mend_log()
    serve("server", *DURABLE)
    assert set((first + run("shmq-recv", sink).stdout).splitlines()) == set(payloads)
    for bridge in bridges:
        finish(bridge)


@pytest.fixture
def listener(run, spawn, name, stopped_redis):
    """A socket that is not Redis, and a pusher that speaks TLS to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        stopped_redis.url = f"rediss://127.0.0.1:{server.getsockname()[1]}"
        yield server, spawn(*push(name, stopped_redis, "--create", "--grace", "10ms"))


def test_a_server_that_answers_in_the_clear_is_final(listener):
    server, pusher = listener
    with server.accept()[0] as connection:
        connection.sendall(b"-ERR unknown command\r\n")
        assert "TLS handshake failed" in finish(pusher, 1)


def test_a_hang_up_in_the_handshake_is_an_outage(listener):
    server, pusher = listener
    for resets in (0, 1):
        with server.accept()[0] as connection:
            connection.recv(65536)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
    with server.accept()[0]:
        pusher.terminate()
        assert "will keep trying" in finish(pusher, 128 + signal.SIGTERM)


def test_a_build_without_tls_refuses_it_by_name(run, serve, name):
    program = os.path.join(os.environ["SHMQ_BIN"], "tests/bridge-without-tls")
    redis = serve()
    run("shmq-send", name, "--create", "--complete", "hello")
    errors = run(program, "push", name, redis.url, "s", code=1).stderr
    assert b"cannot use rediss://" in errors and b"built without TLS" in errors
    run(program, "push", name, f"unix://{redis.path}", "s")
    assert redis.payloads("s") == [b"hello"]
