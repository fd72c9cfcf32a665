// Package kube contains small helpers over client-go and the Kubernetes API types. It imports nothing else of ours.
package kube
