#pragma once

#include <string>

/// A VM's network namespace: one tap device, and no way out but the server's sockets.
namespace airlock::jail {

void make_tap(unsigned owner);

/// Has nftables send all TCP and DNS from the tap to the gate's ports, unless it does already.
void redirect_to_gate(const std::string& nft);

/// Enters the VMM's namespace, listens there, and hands the sockets to the server.
void open_gate(const std::string& nft);

}  // namespace airlock::jail
