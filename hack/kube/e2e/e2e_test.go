// Package e2e compiles Kubernetes' own end-to-end tests of networking, without the rest of that suite.
// make e2e-loadbalancer runs those that are about LoadBalancer Services.
package e2e

import (
	"flag"
	"testing"

	"k8s.io/kubernetes/test/e2e"
	"k8s.io/kubernetes/test/e2e/framework"
	_ "k8s.io/kubernetes/test/e2e/network" // It registers its tests.
)

func TestMain(m *testing.M) {
	framework.RegisterCommonFlags(flag.CommandLine)
	framework.RegisterClusterFlags(flag.CommandLine)
	flag.Parse()
	framework.AfterReadingAllFlags(&framework.TestContext)
	m.Run()
}

func TestE2E(t *testing.T) { e2e.RunE2ETests(t) }
