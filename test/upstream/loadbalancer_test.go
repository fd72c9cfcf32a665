// Package upstream runs Kubernetes' own tests of LoadBalancer Services on the kubeadm cluster. It needs root.
package upstream

import (
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/repo"
)

const (
	// The tag is the one that the tests of hack/kube's version of Kubernetes ask for.
	agnhostImage  = kubeadm.Registry + "/agnhost:2.63.0"
	upstreamTests = 17
)

var skip = flag.String("upstream-skip", "", "a regular expression of Kubernetes' tests to leave out")

var lab *kubeadm.Lab

// expectedFailures has a part of the failure's message for each test that does not pass. docs/services.md says why.
var expectedFailures = map[string]string{
	"should handle load balancer cleanup finalizer for service":                                    "hasFinalizer=true",
	"should be able to switch session affinity for LoadBalancer service with Local traffic policy": "Affinity shouldn't hold but did",
}

// The cluster has IPv4 alone. On a dual-stack one, a test asks kube-proxy about an IPv4 Service at the nodes' IPv6 addresses.
func TestMain(m *testing.M) {
	agnhost := []string{repo.Path("_output", "tools", "agnhost") + "=/agnhost", "/bin/sh=/bin/sh", "/usr/bin/curl", "/usr/bin/wget", "/bin/nc.openbsd=/usr/bin/nc"}
	kubeadm.Main(kubeadm.Options{
		DetectLocalPods: true, Images: map[string][]string{agnhostImage: agnhost}, Entrypoints: map[string]string{agnhostImage: "/agnhost"},
	}, func(started *kubeadm.Lab) int {
		lab = started
		return m.Run()
	})
}

func TestLoadBalancers(t *testing.T) {
	g := lab.Nodes[0].Guard(t, "kube-system", "control-plane")
	require.NoError(t, g.Install(t.Context(), repo.Path("bin", "planeguard"), "--image", kubeadm.Image))
	require.NoError(t, g.Apply(t.Context(), cluster.PlaneGuardWith()+"  defaultLoadBalancer: true\n"))
	pool := g.Pool(t, cluster.OperatorNamespace, "upstream")
	// Starting all the tests' pods at once could stall an agent for three adverts of the default interval.
	pool.Set(nil, "tolerations: [{operator: Exists}]", "advertIntervalMilliseconds: 500", cluster.ServiceRanges(kubeadm.Front4+"128/25"))
	pool.AwaitSettled(3)
	// The tests want nodes that take any pod, and one that looks like a worker.
	g.Run("taint", "nodes", "--all", "node-role.kubernetes.io/control-plane-")
	g.Run("label", "node", lab.Nodes[2].Name, "node-role.kubernetes.io/control-plane-")
	serveClusterDNS(t, g.Cluster)

	dir := t.TempDir()
	registries := filepath.Join(dir, "registries.yaml")
	require.NoError(t, os.WriteFile(registries, []byte("promoterE2eRegistry: "+kubeadm.Registry), 0o600))
	// All run at once, since the tests mostly wait: three of them for 15 minutes.
	suite := exec.CommandContext(t.Context(), repo.Path("_output", "tools", "ginkgo"), fmt.Sprint("--procs=", upstreamTests), "--no-color", "--silence-skips",
		"--label-filter=Feature: containsAny LoadBalancer", "--timeout=35m", "--output-dir", dir, "--json-report=report.json",
		repo.Path("_output", "tools", "e2e.test"), "--", "--kubeconfig", g.Kubeconfig, "--kubectl-path", g.KubectlPath(), "--provider=skeleton",
		fmt.Sprint("--num-nodes=", len(lab.Nodes)), "--dump-logs-on-failure=false")
	if *skip != "" {
		suite.Args = slices.Insert(suite.Args, 1, "--skip="+*skip)
	}
	suite.Env = append(os.Environ(), "KUBE_TEST_REPO_LIST="+registries)
	suite.Stdout, suite.Stderr = os.Stdout, os.Stderr
	t.Log("The suite ended with: ", suite.Run())

	report, err := os.ReadFile(filepath.Join(dir, "report.json"))
	require.NoError(t, err)
	var suites []struct {
		SpecReports []struct {
			LeafNodeType, LeafNodeText, State string
			Failure                           struct{ Message string }
		}
	}
	require.NoError(t, json.Unmarshal(report, &suites))
	var ran, passed int
	for _, spec := range suites[0].SpecReports {
		// The tests that the filter leaves out count as skipped, with no message.
		if spec.LeafNodeType != "It" || spec.State == "pending" || spec.State == "skipped" && spec.Failure.Message == "" {
			continue
		}
		ran++
		name, _, _ := strings.Cut(spec.LeafNodeText, " [")
		t.Log(spec.State, ": ", name)
		if spec.State == "passed" {
			passed++
		}
		if cause, isExpected := expectedFailures[name]; isExpected {
			assert.Contains(t, spec.Failure.Message, cause, "%s no longer fails as docs/services.md says", name)
		} else {
			assert.Equal(t, "passed", spec.State, "%s: %s", name, spec.Failure.Message)
		}
	}
	t.Logf("%d of %d pass", passed, ran)
	if *skip == "" {
		require.Equal(t, upstreamTests, ran)
	}
}

// serveClusterDNS stands in for CoreDNS, which the lab lacks. It knows only the Services' IPv4 cluster IPs.
func serveClusterDNS(t *testing.T, c *cluster.Cluster) {
	socket, err := net.ListenPacket("udp", kubeadm.SwitchIP+":53")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, socket.Close()) })
	answer := func(w dns.ResponseWriter, request *dns.Msg) {
		question, reply := request.Question[0], new(dns.Msg).SetRcode(request, dns.RcodeNameError)
		reply.Authoritative = true
		qualified, isService := strings.CutSuffix(question.Name, ".svc.cluster.local.")
		name, namespace, _ := strings.Cut(qualified, ".")
		if service, err := c.Kube.CoreV1().Services(namespace).Get(t.Context(), name, metav1.GetOptions{}); isService && err == nil {
			reply.Rcode = dns.RcodeSuccess
			if question.Qtype == dns.TypeA {
				header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
				reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.ParseIP(service.Spec.ClusterIP)}}
			}
		}
		_ = w.WriteMsg(reply) // The client asks again.
	}
	go dns.ActivateAndServe(nil, socket, dns.HandlerFunc(answer)) //nolint:errcheck // It ends when the socket is closed.
	require.NoError(t, c.Apply(t.Context(), fmt.Sprintf(`
{apiVersion: v1, kind: Service, metadata: {namespace: kube-system, name: dns}, spec: {clusterIP: 198.19.0.10, ports: [{protocol: UDP, port: 53}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {namespace: kube-system, name: dns, labels: {kubernetes.io/service-name: dns}},
 addressType: IPv4, endpoints: [{addresses: [%s]}], ports: [{name: "", protocol: UDP, port: 53}]}
`, kubeadm.SwitchIP)))
}
