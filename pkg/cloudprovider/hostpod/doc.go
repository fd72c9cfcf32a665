// Package hostpod is a cloud provider for clusters whose machines are pods of another, the host, which it only reads.
//
// A Node's provider ID is hostpod://NAMESPACE/NAME, after its pod. It has no UID, so a successor of the same name is
// the same machine.
//
//	The pod is                                      The machine is
//	Pending, Running, Unknown or being deleted      present
//	missing or finished, but a StatefulSet wants it stopped
//	missing or finished otherwise                   gone
//	unreadable                                      unknown: an error
//
// A pod that was deleted by force may still be running on a host node that is cut off.
package hostpod
