// Package layer2 is what the virtual IP agent itself says on one network, beside keepalived. A [Segment] does two jobs:
//
//   - It asks whether another machine has an address, before the agent takes it and now and then after (duplicates.go).
//   - It serves the addresses of Services. The nodes send each other heartbeats (heartbeat.go), from which each works
//     out the same holder for every address (election.go). The holder answers ARP or NDP (neighbor.go, mld.go), and
//     kube-proxy does the rest, so no such address is ever added to an interface. It also answers for the IPv6
//     addresses that keepalived gives the node.
//
// speaker.go decides what to send, and one goroutine runs it (segment.go). That needs no API server, and nothing slow
// in the agent delays it.
package layer2
