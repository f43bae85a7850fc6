"""The rules for names and addresses, as pure functions: nothing here opens a connection or asks a resolver."""

import asyncio
import socket
import threading
from ipaddress import ip_address, ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadhand_tools.network import routes
from threadhand_tools.network.addresses import address_problem
from threadhand_tools.network.hosts import host_allowed, normalize_host
from threadhand_tools.network.routes import AddressRefused, HostUnreachable, company_proxy, find_route

PUBLIC = "93.184.216.34"


@pytest.mark.parametrize(
    ("text", "host"),
    [
        (" Example.COM. ", "example.com"),
        ("*.Example.com:08443", "*.example.com:8443"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("exаmple.com", "xn--exmple-4nf.com"),
        ("my_mirror", "my_mirror"),
        ("10.0.0.1:81", "10.0.0.1:81"),
        ("2001:DB8:0::1", "[2001:db8::1]"),
        ("[::1]:8080", "[::1]:8080"),
    ],
)
def test_a_host_has_one_spelling(text, host):
    assert normalize_host(text) == host


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "letters, digits"),
        ("*", "start of a name"),
        ("a.*.com", "start of a name"),
        ("https://example.com/simple", "no scheme"),
        ("10.0.0.0/8", "address range"),
        ("example.com:0", "1 to 65535"),
        ("example.com:", "1 to 65535"),
        ("example.com:٨٠", "1 to 65535"),
        ("good.com@evil.com", "letters, digits"),
        ("evil.com\0.good.com", "letters, digits"),
        ("evil.com%2e.good.com", "letters, digits"),
        ("a..com", "letters, digits"),
        ("a\u202eb.com", "character"),
        ("2130706433", "four numbers"),
        ("0x7f.1", "four numbers"),
        ("010.0.0.1", "four numbers"),
        ("*.0.0.1", "four numbers"),
        ("fe80::1%eth0", "interface"),
        ("[example.com]", "IPv6"),
        ("a." * 200, "too long"),
    ],
)
def test_what_is_not_a_host_is_refused_with_cause_and_cure(text, cause):
    with pytest.raises(ValueError, match=f"{cause}.*Write name"):
        normalize_host(text)
    assert not host_allowed(text, [text])


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text("aZ09.:*[]-é。 ", max_size=10))
def test_a_normalised_host_is_stable_and_allows_itself(text):
    try:
        host = normalize_host(text)
    except ValueError:
        return
    assert normalize_host(host) == host
    assert host_allowed(text, [host])


@pytest.mark.parametrize(
    ("host", "patterns", "allowed"),
    [
        ("example.com", ["EXAMPLE.com."], True),
        ("example.com:443", ["example.com"], True),
        ("example.com:22", ["example.com"], False),
        ("example.com", ["example.com:443"], False),
        ("example.com", ["example.com:443", "example.com:80"], True),
        ("a.example.com", ["example.com"], False),
        ("a.b.example.com", ["*.example.com"], True),
        ("example.com", ["*.example.com"], False),
        ("badexample.com", ["*.example.com"], False),
        ("*.a.example.com", ["*.example.com"], True),
        ("*.example.com", ["a.example.com"], False),
        ("[::1]:80", ["not a host", "0::1"], True),
    ],
)
def test_patterns_match_by_label_and_port(host, patterns, allowed):
    assert host_allowed(host, patterns) is allowed


@pytest.mark.parametrize(
    ("kind", "addresses"),
    [
        ("own machine", "127.0.0.1 127.9.9.9 0.0.0.0 :: ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::"),
        ("link-local", "169.254.169.254 fe80::1 ::ffff:169.254.169.254"),
        ("private", "10.0.0.1 172.16.0.1 192.168.0.1 100.100.100.200 ::ffff:100.64.0.1 168.63.129.16 192.0.0.192"),
        ("private", "224.0.0.1 255.255.255.255 0.1.2.3 fd00:ec2::254 fec0::1 ff0e::1 ::10.0.0.1 64:ff9b:1::1 2001::1"),
    ],
)
def test_addresses_off_the_internet_are_refused(kind, addresses):
    for address in addresses.split():
        assert kind in address_problem(ip_address(address), (), ()), address


def test_public_addresses_pass_unless_they_are_the_machines_own():
    for address in (PUBLIC, "2606:2800:220:1::1", f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}"):
        assert address_problem(ip_address(address), (), ()) == ""
    assert "own machine" in address_problem(ip_address(f"::ffff:{PUBLIC}"), (), [ip_address(PUBLIC)])


def test_private_networks_open_their_own_range_only():
    opened = [ip_network("10.1.0.0/16"), ip_network("fd00:1::/32")]
    passing = ["10.1.2.3", "::ffff:10.1.2.3", "fd00:1::5"]
    tried = [*passing, "10.2.0.1", "fd00:2::5", "127.0.0.1"]
    assert [address for address in tried if not address_problem(ip_address(address), opened, ())] == passing


def route_to(lookup, environ=None):
    return find_route("a.test", 443, scheme="https", private_networks=(), environ=environ or {}, lookup=lookup)


def answering(*addresses):
    async def lookup(name):
        if not addresses:
            raise socket.gaierror
        return addresses

    return lookup


async def test_one_private_answer_refuses_the_host():
    assert (await route_to(answering(PUBLIC, PUBLIC))).addresses == (PUBLIC,)
    with pytest.raises(AddressRefused, match=r"a.test is at 10.0.0.1, a private address.*private_networks"):
        await route_to(answering(PUBLIC, "10.0.0.1"))


async def test_a_route_to_the_machines_public_address_is_refused(monkeypatch):
    assert ip_address("127.0.0.1") in routes.own_addresses()
    monkeypatch.setattr(routes, "own_addresses", lambda: {ip_address(PUBLIC)})
    with pytest.raises(AddressRefused, match="own machine"):
        await route_to(answering(PUBLIC))


async def test_only_a_company_proxy_is_given_a_name_that_does_not_resolve():
    environ = {"HTTPS_PROXY": "me:secret@proxy.test:8080"}
    with pytest.raises(HostUnreachable, match="could not be resolved"):
        await route_to(answering())
    route = await route_to(answering(), environ)
    assert route.proxy == "http://me:secret@proxy.test:8080"
    assert "secret" not in repr(route)
    with pytest.raises(AddressRefused):
        await route_to(answering("10.0.0.1"), environ)


def test_the_company_proxy_follows_the_usual_variables():
    environ = {"https_proxy": "http://lower:1", "HTTPS_PROXY": "http://upper:1", "NO_PROXY": "corp.test, b.test:81"}
    assert company_proxy("a.test", 443, "https", environ) == "http://lower:1"
    assert company_proxy("a.test", 80, "http", environ) == ""
    assert company_proxy("git.corp.test", 443, "https", environ) == ""
    assert company_proxy("b.test", 81, "https", environ) == ""
    for proxy in ("socks5://me:secret@proxy.test:1080", "http://me:secret@proxy.test:port"):
        with pytest.raises(HostUnreachable, match="HTTPS_PROXY in the form") as raised:
            company_proxy("a.test", 443, "https", {"ALL_PROXY": proxy})
        assert "secret" not in str(raised.value)


async def test_a_silent_resolver_is_asked_once_for_a_name_and_holds_up_no_other_work(monkeypatch):
    asked, answer = [], threading.Event()

    def getaddrinfo(name, port, **options):
        asked.append(name)
        answer.wait(60)
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (PUBLIC, 0))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    names = [f"host{number}.test" for number in range(40)]
    lookups = [asyncio.create_task(routes.system_lookup(name)) for name in names * 2]
    await asyncio.sleep(0)
    lookups.pop().cancel()
    await asyncio.to_thread(answer.set)
    assert await asyncio.gather(*lookups) == [[PUBLIC]] * len(lookups)
    assert sorted(asked) == sorted(names)
