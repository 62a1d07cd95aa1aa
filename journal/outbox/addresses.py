"""Which IP addresses are not on the public internet. `is_global` passes multicast, NAT64 and more, hence a table."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

# The first match names the reason.
_RANGES = {
    "cloud metadata": ["169.254.169.254", "169.254.170.2", "100.100.100.200", "168.63.129.16", "fd00:ec2::254"],
    "unspecified": ["0.0.0.0/8", "::"],
    "loopback": ["127.0.0.0/8", "::1"],
    "link-local": ["169.254.0.0/16", "fe80::/10"],
    "private": ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fec0::/10"],
    "shared": ["100.64.0.0/10"],
    "multicast": ["224.0.0.0/4", "ff00::/8"],
    "IPv4 inside IPv6": ["::/96", "::ffff:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48", "2001::/32", "2002::/16"],
    "reserved": [
        *("192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24"),
        *("240.0.0.0/4", "2001::/23", "2001:db8::/32", "3fff::/20"),
        *("::/3", "4000::/2", "8000::/1"),  # all of IPv6 outside 2000::/3
    ],
}
_TABLE = [(ip_network(network), name) for name, networks in _RANGES.items() for network in networks]


def reason(ip: Address | str) -> str | None:
    """None for a public address."""
    address = ip_address(ip)
    return next((name for network, name in _TABLE if address in network), None)
