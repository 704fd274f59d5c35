"""Which network addresses a skill or a remote server may send us to."""

import ipaddress

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# A cloud's host agent that sits in public address space.
_AZURE_WIRE_SERVER = ipaddress.ip_address("168.63.129.16")


def is_public(address: str) -> bool:
    """False for loopback, private, link-local, metadata and multicast addresses, also when wrapped in IPv6."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if inner:
            return is_public(str(inner))
        if ip.is_reserved or ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast and ip != _AZURE_WIRE_SERVER


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
