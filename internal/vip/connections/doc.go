// Package connections makes the clients of a virtual IP reconnect when it moves. A client that only waits, as on a
// watch, sends nothing, and so would not learn for half a minute that its connection has ended.
//
// A [Tracker] runs on each network of each node, and needs no API server:
//
//  1. The holder of an address tells the other nodes of its TCP connections (message.go): of each new one as its first
//     packet arrives (capture.go), and of all of them now and then (sockets.go, conntrack.go).
//  2. A node that has an address wakes each client that another node has told it of (packets.go). The client answers,
//     and gets the reset that any packet of that connection would get. So a connection that still works is not harmed.
//     If the node's own firewall is in the way, both packets are sent past it (clientsocket.go, answers.go).
//  3. That node then claims the address, and the old holder destroys the sockets that it still has for it
//     (destroy.go). Only that reaches a client on the old holder itself.
//
// exchange.go decides all this, and tracker.go runs it.
package connections
