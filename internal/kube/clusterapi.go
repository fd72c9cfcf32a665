package kube

// These are Cluster API's names.
const (
	// ClusterAPIGroup is the API group of a Cluster.
	ClusterAPIGroup = "cluster.x-k8s.io"
	// ClusterNameLabel names the Cluster that an object belongs to, in the same namespace.
	ClusterNameLabel = "cluster.x-k8s.io/cluster-name"
	// PausedAnnotation pauses the object that has it, whatever its value.
	PausedAnnotation = "cluster.x-k8s.io/paused"
)
