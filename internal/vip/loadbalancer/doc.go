// Package loadbalancer gives addresses to Services of type LoadBalancer, for the virtual IP controller.
//
// request.go reads what a Service asks for. allocate.go is a pure function that gives every Service its addresses:
// first those that it has (keep.go), and then new ones (choose.go), which it may have to share (sharing.go). A new one
// is only a candidate until an agent has found that no other machine has it. endpoints.go finds the nodes that may
// serve a Service with externalTrafficPolicy Local. writer.go records the outcome in each Service's status, which is
// the only record of it.
package loadbalancer
