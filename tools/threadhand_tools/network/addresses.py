"""Which addresses the bot may dial for a command or a tool. Nothing here touches the network."""

from collections.abc import Collection
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
AddressRange = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Ranges that `is_global` accepts, on some or all Python versions, although they are not on the internet.
_NOT_PUBLIC = (
    ip_network("168.63.129.16/32"),  # Azure's host agent
    ip_network("192.0.0.0/24"),  # protocol assignments, and Oracle Cloud's metadata service
    ip_network("192.88.99.0/24"),  # 6to4 relays
    ip_network("224.0.0.0/4"),  # multicast
)


def address_problem(address: Address, private_networks: Collection[AddressRange], own: Collection[Address]) -> str:
    """Empty if the address may be dialled. Otherwise what kind of address it is, such as "a private address"."""
    address = _embedded_ipv4(address) or address
    if any(address in network for network in private_networks):
        return ""
    if address.is_loopback or address.is_unspecified or address in own:
        return "an address of the bot's own machine"
    if address.is_link_local:
        return "a link-local address"
    return "" if _is_public(address) else "a private address"


def literal_problem(name: str, private_networks: Collection[AddressRange]) -> str:
    """As `address_problem`, for a name that needs no look-up. It spares people a card that could not help."""
    try:
        address = ip_address("127.0.0.1" if name == "localhost" else name)
    except ValueError:
        return ""
    return address_problem(address, private_networks, own=())


def _embedded_ipv4(address: Address) -> IPv4Address | None:
    """The IPv4 address that packets for an IPv6 address end up at."""
    if isinstance(address, IPv4Address):
        return None
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)
