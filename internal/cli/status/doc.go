// Package status is the planeguard status command. It only reads.
//
// command.go has the flags, and repeats these steps for --watch:
//
//  1. snapshot.go reads the cluster, through the clients of package connection.
//  2. drain.go decides from the snapshot whether a node can be drained. What could not be read never counts as a yes.
//  3. report.go adds the guards, addresses, guests and node cleanup, unless --can-drain asks about one node.
//     etcd.go adds etcd, and maintenance.go the versions, the reboot units and the rolls.
//  4. text.go prints tables. With --output, the types in types.go are printed as they are.
package status
