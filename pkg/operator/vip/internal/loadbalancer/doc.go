// Package loadbalancer gives addresses to Services of type LoadBalancer, for the virtual IP controller.
//
// request.go reads what a Service asks for. allocate.go is a pure function that gives every Service its addresses, and
// endpoints.go finds the nodes that may serve those of externalTrafficPolicy Local. writer.go records the outcome in
// each Service's status, which is the only record of it.
package loadbalancer
