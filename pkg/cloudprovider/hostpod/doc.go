// Package hostpod is a cloud provider for clusters whose machines are pods of another, the host. It only reads the host.
//
// A Node's provider ID is hostpod://NAMESPACE/NAME, after its pod. It has no UID, so a successor of the same name is
// the same machine.
//
//	The pod is                                      The machine is
//	Pending, Running, Unknown or being deleted      present
//	missing or finished, and its StatefulSet's      stopped
//	missing or finished otherwise                   gone
//	not to be read                                  unknown: an error
//
// A pod that was deleted by force may still be running on a host node that is cut off.
package hostpod
