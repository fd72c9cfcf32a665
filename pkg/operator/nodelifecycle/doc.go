// Package nodelifecycle deletes the Nodes of machines that are gone, and never that of a live one.
//
// For each Node that is not Ready the controller asks a [Provider] about its machine. A stopped machine's Node gets
// the standard shutdown taint. A gone machine's is deleted, once that answer has held for a while, its Lease has
// stopped, the provider has shown that it can find a healthy node, and the deletion budget allows. Anything else
// keeps the Node, with a [Reason].
//
// This is not fencing: deleting a Node stops no machine. Turn upstream's cloud-node-lifecycle-controller off
// wherever this one runs, or it will delete first.
package nodelifecycle
