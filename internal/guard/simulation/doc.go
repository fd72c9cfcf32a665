// Package simulation has only tests. They run the guard's controller, webhook and client in a model of a cluster.
//
// The model has an API server with admission and the Eviction API, the disruption controller, kubelets, etcd, the
// member agents, and people who drain and lock. A seed picks a scenario and an order of steps: faults, stale caches,
// kills, changes of config and damage to the budget, down to between two requests of one actor.
//
// The checker (checker_test.go) judges each drain and lock as it returns, by what is true of the machines and never by
// what the guard says. It accepts only the excuses in excuses_test.go. At the end everything is mended, and the guard
// has to let a member go again with nobody's help.
package simulation
